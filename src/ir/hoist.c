/* Gives reductions statements of their own, over just the indices that they use, so that each is
 * computed once and fusion can see it. Two that differ only in their indices' names become one. */
#include "ir/assignment.h"
#include "ir/scan.h"

static const char *const result_names[REDUCE_COUNT] = {
    [REDUCE_SUM] = "total",       [REDUCE_PROD] = "product", [REDUCE_MAX] = "peak",
    [REDUCE_MIN] = "least",       [REDUCE_ANY] = "some",     [REDUCE_ALL] = "every",
    [REDUCE_XOR] = "parity",      [REDUCE_FIRST] = "first",  [REDUCE_ARGMAX] = "position",
    [REDUCE_ARGMIN] = "position",
};

typedef struct Hoister {
    Context *ctx;
    Role role;
    Block *out;
    Vars stand_ins;    /* the indices in which reductions are compared */
    Map hoisted;       /* reduction, in those indices -> its temporary */
    Map is_read;       /* the tensors that these read */
    Position position; /* of the statement in hand */
} Hoister;

static Var *stand_in(Hoister *hoister, int number)
{
    Context *ctx = hoister->ctx;
    while (hoister->stand_ins.count <= number)
        PUSH(ctx, hoister->stand_ins, var_new(ctx, VAR_INDEX, "i", TYPE_I64));
    return hoister->stand_ins.items[number];
}

static Expr *use_stand_in(Rewriter *rewriter, Expr *expr)
{
    if (expr->op != OP_REDUCE)
        return expr;
    Context *ctx = rewriter->ctx;
    Var *index = stand_in(rewriter->data, MAX_RANK + expr_find(ctx, expr, OP_REDUCE).count);
    Expr *body = expr_substitute(ctx, expr->args[0], expr->var, expr_var(ctx, index));
    return expr_reduce(ctx, (Reduction)expr->detail, index, expr->args[1], expr->args[2], body);
}

static Expr *canonical(Hoister *hoister, Expr *reduction, Ranges ranges)
{
    Context *ctx = hoister->ctx;
    Rewriter rewriter = {ctx, use_stand_in, hoister};
    for (int d = 0; d < ranges.count; d++)
        map_put(ctx, &rewriter.done, expr_var(ctx, ranges.items[d].index),
                expr_var(ctx, stand_in(hoister, d)));
    Expr *key = rewrite(&rewriter, reduction);
    for (int d = 0; d < ranges.count; d++)
        key = expr_reduce(ctx, REDUCE_SUM, stand_in(hoister, d), ranges.items[d].start,
                          ranges.items[d].end, key);
    return key;
}

static Expr *hoist_in(Hoister *hoister, Expr *expr, Ranges around, int own_count);

/* Hoists from the body. The end of the range is outside it, and has been done. */
static Expr *hoist_below(Hoister *hoister, Expr *reduction, Ranges around, int own_count)
{
    Context *ctx = hoister->ctx;
    Expr *args[] = {NULL, reduction->args[1], reduction->args[2]};
    around.capacity = around.count;
    PUSH(ctx, around, (Range){reduction->var, args[1], args[2]});
    args[0] = hoist_in(hoister, reduction->args[0], around, own_count);
    return expr_rebuild(ctx, reduction, args);
}

static Expr *with_end(Context *ctx, Expr *reduction, Expr *end)
{
    return expr_rebuild(ctx, reduction, (Expr *[]){reduction->args[0], reduction->args[1], end});
}

static Expr *hoist(Hoister *hoister, Expr *reduction, Ranges used)
{
    Context *ctx = hoister->ctx;
    reduction = hoist_below(hoister, reduction, used, used.count);
    Expr *key = canonical(hoister, reduction, used);
    Expr *load =
        tensor_over(ctx, result_names[reduction->detail], hoister->role, reduction->type, used);
    Tensor *earlier = map_get(&hoister->hoisted, key);
    if (earlier)
        return expr_load(ctx, earlier, load->args, 0);
    map_put(ctx, &hoister->hoisted, key, load->tensor);
    Exprs reads = expr_find(ctx, reduction, OP_LOAD);
    EACH (read, reads)
        map_put(ctx, &hoister->is_read, (*read)->tensor, *read);

    Block own = {0};
    Position position = reduction->position.source ? reduction->position : hoister->position;
    Stmt *stmt =
        block_add(ctx, &own, (Stmt){STMT_ASSIGN, position, .target = load, .value = reduction});
    Rewriter rename = {ctx};
    EACH (range, used) {
        Range fresh = range_like(ctx, *range, range->end);
        map_put(ctx, &rename.done, expr_var(ctx, range->index), expr_var(ctx, fresh.index));
        PUSH(ctx, stmt->ranges, fresh);
    }
    PUSH(ctx, *hoister->out, block_rewrite(&rename, own).items[0]);
    return load;
}

/* The first `own_count` ranges are the statement's; the rest belong to reductions. Inside a grid,
 * only what would be computed again is worth a local. */
static bool should_hoist(const Hoister *hoister, Expr *reduction, Ranges around, int own_count,
                         Ranges *used)
{
    Context *ctx = hoister->ctx;
    bool is_inner = false;
    for (int i = 0; i < around.count; i++) {
        Range range = around.items[i];
        if (!expr_uses(reduction, range.index))
            continue;
        if (!has_one_size(ctx, range) || (hoister->role == ROLE_LOCAL && range.end->op != OP_CONST))
            return false;
        is_inner |= i >= own_count;
        PUSH(ctx, *used, range);
    }
    if (used->count >= MAX_RANK)
        return false;
    if (used->count < around.count)
        return true;
    bool is_scan = false;
    EACH (range, *used)
        is_scan |= as_scan(ctx, reduction, *range).term != NULL;
    return (!is_inner || is_scan) && hoister->role != ROLE_LOCAL;
}

static Expr *hoist_in(Hoister *hoister, Expr *expr, Ranges around, int own_count)
{
    Context *ctx = hoister->ctx;
    Map seen = {0};
    Exprs reductions = {0};
    outer_reductions(ctx, expr, &seen, &reductions);
    Rewriter rewriter = {ctx};
    EACH (reduction, reductions) {
        Ranges used = {0};
        Expr *own = with_end(ctx, *reduction, rewrite(&rewriter, (*reduction)->args[2]));
        Expr *replacement = should_hoist(hoister, own, around, own_count, &used)
                                ? hoist(hoister, own, used)
                                : hoist_below(hoister, own, around, own_count);
        map_put(ctx, &rewriter.done, *reduction, replacement);
    }
    return reductions.count ? rewrite(&rewriter, expr) : expr;
}

/* Whether the statement is already what hoisting would make of it. */
static bool is_bare_reduction(const Stmt *stmt)
{
    return stmt->value->op == OP_REDUCE && stmt->mode == STORE_SET &&
           !tensor_is_param(stmt->target->tensor) &&
           stmt->target->indices.count == stmt->value->indices.count;
}

static Expr *hoist_in_value(Hoister *hoister, const Stmt *stmt)
{
    Ranges ranges = stmt->ranges;
    if (!is_bare_reduction(stmt))
        return hoist_in(hoister, stmt->value, ranges, ranges.count);
    Expr *end = hoist_in(hoister, stmt->value->args[2], ranges, ranges.count);
    return hoist_below(hoister, with_end(hoister->ctx, stmt->value, end), ranges, ranges.count);
}

Block hoist_reductions(Context *ctx, Block block, Role role)
{
    Block out = {0};
    Hoister hoister = {ctx, role, &out};
    EACH (item, block) {
        Stmt stmt = **item;
        hoister.position = stmt.position;
        if (stmt.kind == STMT_ASSIGN) {
            stmt.target = hoist_in(&hoister, stmt.target, stmt.ranges, stmt.ranges.count);
            stmt.value = hoist_in_value(&hoister, &stmt);
        }
        if (stmt.kind != STMT_ASSIGN || map_get(&hoister.is_read, stmt.target->tensor))
            hoister.hoisted = hoister.is_read = (Map){0};
        block_add(ctx, &out, stmt);
    }
    return out;
}
