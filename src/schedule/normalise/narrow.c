/* Gives the integers around a dot instruction no more bits than their ranges need. */
#include "schedule/normalise/codes.h"
#include "schedule/normalise/normalise.h"

/* Whether the operation gives in 32 bits what it does in 64, where all the numbers fit. */
static bool is_alike_in_32_bits(const Expr *expr)
{
    return (expr->op >= OP_ADD && expr->op <= OP_MAX) ||
           (expr->op >= OP_FLOORDIV && expr->op <= OP_NOT) || expr->op == OP_SELECT ||
           expr->op == OP_NAMED || (expr->op == OP_REDUCE && expr->detail == REDUCE_SUM);
}

Expr *node_in_32_bits(Context *ctx, Expr *expr)
{
    if (expr->type != TYPE_I64 || !expr->reads || !is_alike_in_32_bits(expr) ||
        !bounds_fit(bounds_by_bits(ctx, expr), TYPE_I32))
        return expr;
    Expr shape = *expr, *args[3];
    for (int i = 0; i < expr->count; i++) {
        args[i] = expr->args[i];
        if (args[i]->type != TYPE_I64 || (expr->op == OP_REDUCE && i > 0))
            continue;
        if (!bounds_fit(bounds_by_bits(ctx, args[i]), TYPE_I32))
            return expr;
        args[i] = expr_convert(ctx, TYPE_I32, args[i]);
    }
    shape.type = TYPE_I32;
    shape.args = args;
    shape.detail = expr->op == OP_REDUCE ? expr->detail : 0;
    return expr_convert(ctx, TYPE_I64, expr_make(ctx, shape));
}

static Expr *narrow_node(Rewriter *rewriter, Expr *expr)
{
    return node_in_32_bits(rewriter->ctx, expr);
}

Expr *in_32_bits(Context *ctx, Expr *value)
{
    return expr_rewrite(ctx, value, narrow_node, NULL);
}

static bool is_modular(const Expr *expr)
{
    return expr->op == OP_ADD || expr->op == OP_SUB || expr->op == OP_MUL || expr->op == OP_NEG ||
           expr->op == OP_NAMED || (expr->op == OP_REDUCE && expr->detail == REDUCE_SUM);
}

/* The low 32 bits of a sum or a product need only the low bits of its operands. */
static Expr *low_bits(Context *ctx, Expr *expr)
{
    if (expr->type != TYPE_I64 || !expr->reads || !is_modular(expr))
        return expr_convert(ctx, TYPE_I32, expr);
    Expr shape = *expr, *args[3];
    for (int i = 0; i < expr->count; i++)
        args[i] = expr->op == OP_REDUCE && i > 0 ? expr->args[i] : low_bits(ctx, expr->args[i]);
    shape.type = TYPE_I32;
    shape.args = args;
    shape.detail = expr->op == OP_REDUCE ? expr->detail : WRAPS_FREELY;
    return expr_make(ctx, shape);
}

/* A function of one formula is written out if that lets one of its arguments narrow. */
static Expr *narrow_call(Context *ctx, Expr *call)
{
    const Function *function = call->function;
    if (!call->reads || function->body.items[0]->kind != STMT_RETURN)
        return call;
    Rewriter arguments = {ctx};
    for (int i = 0; i < call->count; i++)
        map_put(ctx, &arguments.done, expr_var(ctx, function->params.items[i]), call->args[i]);
    Expr *formula = rewrite(&arguments, function->body.items[0]->value);
    Expr *narrowed = with_low_bits_only(ctx, formula);
    return narrowed == formula ? call : narrowed;
}

static Expr *narrow_wrapped(Rewriter *rewriter, Expr *expr)
{
    if (expr->op == OP_CALL && !expr->function->is_library)
        return narrow_call(rewriter->ctx, expr);
    bool wraps =
        expr->op == OP_CONVERT && expr->type == TYPE_I32 && expr->args[0]->type == TYPE_I64;
    return wraps ? low_bits(rewriter->ctx, expr->args[0]) : expr;
}

Expr *with_low_bits_only(Context *ctx, Expr *value)
{
    return expr_rewrite(ctx, value, narrow_wrapped, NULL);
}

/* The temporaries that sums read. */
static Map summed_tensors(Context *ctx, Block block)
{
    Map summed = {0};
    Exprs nodes = block_nodes(ctx, block);
    EACH (node, nodes) {
        if ((*node)->op != OP_REDUCE || (*node)->detail != REDUCE_SUM || (*node)->args[0]->reduces)
            continue;
        Exprs loads = expr_find(ctx, (*node)->args[0], OP_LOAD);
        EACH (load, loads)
            map_add(ctx, &summed, (*load)->tensor);
    }
    return summed;
}

/* The narrowest type that holds all that the block writes to a tensor, or else the tensor's own. */
static Type narrowest_type(Context *ctx, Block block, const Tensor *tensor)
{
    static const Type types[] = {TYPE_I8, TYPE_U8, TYPE_I16, TYPE_U16};
    Bounds all = {0, 0};
    EACH (stmt, block) {
        if (!touches(stmt_accesses(ctx, *stmt).writes, tensor))
            continue;
        if ((*stmt)->kind != STMT_ASSIGN || (*stmt)->mode != STORE_SET)
            return tensor->type;
        Bounds own = bounds_by_bits(ctx, (*stmt)->value);
        all = (Bounds){smaller_of(all.low, own.low), all.high > own.high ? all.high : own.high};
    }
    for (int i = 0; i < COUNT_OF(types); i++)
        if (bounds_fit(all, types[i]))
            return types[i];
    return tensor->type;
}

static Expr *to_narrow_copy(Rewriter *rewriter, Expr *expr)
{
    Tensor *copy = expr->op == OP_LOAD ? map_get(rewriter->data, expr->tensor) : NULL;
    if (!copy)
        return expr;
    return expr_convert(rewriter->ctx, expr->type,
                        expr_load(rewriter->ctx, copy, expr->args, expr->detail));
}

Block with_narrow_operands(Scheduler *s, Block block)
{
    Context *ctx = s->ctx;
    Map summed = summed_tensors(ctx, block), copies = {0};
    EACH (stmt, block) {
        const Tensor *tensor = (*stmt)->kind == STMT_ASSIGN ? (*stmt)->target->tensor : NULL;
        if (!tensor || !map_get(&summed, tensor) || !is_transient(s, tensor) ||
            (tensor->type != TYPE_I32 && tensor->type != TYPE_I64))
            continue;
        Tensor *copy = duplicate(ctx, tensor, sizeof *tensor);
        copy->type = copy->declared = narrowest_type(ctx, block, tensor);
        if (copy->type != tensor->type)
            map_put(ctx, &copies, tensor, copy);
    }
    if (!copies.count)
        return block;
    block = block_rewrite(&(Rewriter){ctx, to_narrow_copy, &copies}, block);
    EACH (item, block) {
        Stmt *stmt = *item;
        Tensor *copy = stmt->kind == STMT_ASSIGN ? map_get(&copies, stmt->target->tensor) : NULL;
        if (copy) {
            stmt->target = expr_load(ctx, copy, stmt->target->args, stmt->target->detail);
            stmt->value = expr_convert(ctx, TYPE_I32, stmt->value);
        }
    }
    return block;
}
