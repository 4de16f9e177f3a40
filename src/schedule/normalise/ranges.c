/* Integers get no wider a type than their values need:
 *
 *     across[i] = sum(k < 3: x[i + k])       is an i64, but of bytes it is stored as an i16
 *     y[i] = (across[i] + across[i + 1]) // 6     and this is then done in i32
 *
 * A temporary keeps the bounds of its formula, so they pass from one stencil to the next. */
#include "ir/assignment.h"
#include "ir/narrow.h"
#include "schedule/normalise/normalise.h"

typedef struct Narrower {
    Context *ctx;
    Map tensors; /* a temporary -> its narrower twin */
    Map done;
} Narrower;

/* Subscripts and the terms of reductions stay as they are, for the analyses that look at them. */
static Expr *narrowed(Narrower *narrower, Expr *expr)
{
    Context *ctx = narrower->ctx;
    Expr *result = map_get(&narrower->done, expr);
    if (result || !expr->reads || expr->op == OP_REDUCE)
        return result ? result : expr;
    if (expr->op == OP_LOAD) {
        Tensor *twin = map_get(&narrower->tensors, expr->tensor);
        return twin ? expr_convert(ctx, expr->type, expr_load(ctx, twin, expr->args, expr->detail))
                    : expr;
    }
    Expr **args = NEW_ARRAY(ctx, Expr *, expr->count);
    for (int i = 0; i < expr->count; i++)
        args[i] = narrowed(narrower, expr->args[i]);
    result = node_in_32_bits(ctx, expr_rebuild(ctx, expr, args));
    map_put(ctx, &narrower->done, expr, result);
    return result;
}

static void pin_loads(Context *ctx, Map *pinned, Expr *expr)
{
    Exprs loads = expr->reads ? expr_find(ctx, expr, OP_LOAD) : (Exprs){0};
    EACH (load, loads)
        map_add(ctx, pinned, (*load)->tensor);
}

/* The tensors that are written twice, read too soon, or read where narrowed() does not go. */
static Map find_pinned(Context *ctx, Block block)
{
    Map pinned = {0}, touched = {0};
    EACH (stmt, block) {
        EACH (range, (*stmt)->ranges)
            pin_loads(ctx, &pinned, range->end);
        Exprs nodes = block_nodes(ctx, (Block){stmt, 1, 1});
        EACH (item, nodes) {
            const Expr *node = *item;
            for (int i = 0; i < node->count && (node->op == OP_LOAD || node->op == OP_REDUCE); i++)
                pin_loads(ctx, &pinned, node->args[i]);
            if (node->op == OP_LOAD && node->stored != node->tensor->type)
                map_add(ctx, &pinned, node->tensor);
        }
        Exprs reads = stmt_accesses(ctx, *stmt).reads;
        EACH (read, reads)
            map_add(ctx, &touched, (*read)->tensor);
        if (!map_add(ctx, &touched, (*stmt)->target->tensor))
            map_add(ctx, &pinned, (*stmt)->target->tensor);
    }
    return pinned;
}

/* Its bounds take in 0, which is what a read past its edge gives. */
static void narrow_target(Narrower *narrower, Stmt *stmt)
{
    Context *ctx = narrower->ctx;
    const Tensor *tensor = stmt->target->tensor;
    Expr *value = stmt->value;
    int64_t low = value->low < 0 ? value->low : 0, high = value->high > 0 ? value->high : 0;
    Type type = type_holding(low, high, 1);
    bool is_bounded = low > INT32_MIN && high < INT32_MAX;
    if (!type_is_integer(tensor->type) || type_is_narrow(tensor->type) || !value->reads ||
        value->reduces || !is_bounded || !sets_every_element(ctx, stmt))
        return;
    Tensor *twin = duplicate(ctx, tensor, sizeof *tensor);
    twin->type = twin->declared = type;
    twin->low = low;
    twin->high = high;
    map_put(ctx, &narrower->tensors, tensor, twin);
    stmt->target = expr_load(ctx, twin, stmt->target->args, stmt->target->detail);
    stmt->value = expr_convert(ctx, TYPE_I32, value);
}

Block narrow_integers(Scheduler *s, Block block)
{
    Context *ctx = s->ctx;
    bool has_narrow_integers = false;
    EACH (stmt, block) {
        if ((*stmt)->kind != STMT_ASSIGN)
            return block;
        Exprs reads = stmt_accesses(ctx, *stmt).reads;
        EACH (read, reads)
            has_narrow_integers |=
                type_is_integer((*read)->stored) && type_is_narrow((*read)->stored);
    }
    if (!has_narrow_integers || !machine_has(s->machine, CAN_PUN_LANES))
        return block;
    Narrower narrower = {ctx};
    Map pinned = find_pinned(ctx, block);
    Block out = {0};
    EACH (item, block) {
        Stmt *stmt = block_add(ctx, &out, **item);
        const Tensor *tensor = stmt->target->tensor;
        stmt->value = narrowed(&narrower, stmt->value);
        if (!stmt->value->reduces)
            stmt->value = with_low_bits_only(ctx, stmt->value);
        if (is_transient(s, tensor) && !map_get(&pinned, tensor))
            narrow_target(&narrower, stmt);
    }
    return out;
}
