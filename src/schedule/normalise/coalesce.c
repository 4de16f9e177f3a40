/* Merges adjacent loops that every operand steps through as one run.
 *
 * The outer index becomes 0 and the inner one runs on past its dimension. The offsets stay right,
 * but the subscripts do not, so a load is run through only once it is sure to stay a load. */
#include "schedule/normalise/normalise.h"

static bool uses_either(const Expr *expr, Range outer, Range inner)
{
    return expr_uses(expr, outer.index) || expr_uses(expr, inner.index);
}

static bool runs_through(Context *ctx, const Expr *load, Range outer, Range inner)
{
    for (int d = 0; d < load->count; d++)
        if ((load->detail >> d & 1) && uses_either(load->args[d], outer, inner))
            return false;
    Expr *outer_step = load_step(ctx, load, outer.index);
    Expr *inner_step = load_step(ctx, load, inner.index);
    return outer_step && inner_step && !uses_either(outer_step, outer, inner) &&
           index_equal(ctx, outer_step, expr_mul(ctx, inner_step, inner.end));
}

/* The two indices may appear nowhere but in the subscripts of loads that run through them. */
static bool expr_can_merge(Context *ctx, Expr *expr, Range outer, Range inner, Map *seen)
{
    if (!uses_either(expr, outer, inner) || map_get(seen, expr))
        return true;
    map_put(ctx, seen, expr, expr);
    if (expr->op == OP_LOAD)
        return runs_through(ctx, expr, outer, inner);
    for (int i = 0; i < expr->count; i++)
        if (!expr_can_merge(ctx, expr->args[i], outer, inner, seen))
            return false;
    return expr->op != OP_VAR;
}

static bool can_merge(Context *ctx, Block body, Range outer, Range inner, Map *seen)
{
    EACH (item, body) {
        const Stmt *stmt = *item;
        EACH (range, stmt->ranges)
            if (uses_either(range->end, outer, inner) || uses_either(range->start, outer, inner))
                return false;
        if ((stmt->target && !expr_can_merge(ctx, stmt->target, outer, inner, seen)) ||
            (stmt->value && !expr_can_merge(ctx, stmt->value, outer, inner, seen)) ||
            !can_merge(ctx, stmt->body, outer, inner, seen))
            return false;
    }
    return true;
}

bool merge_ranges(Context *ctx, Block *body, Range outer, Range inner, Range *merged)
{
    if (!is_fixed(ctx, inner) || !can_merge(ctx, *body, outer, inner, &(Map){0}))
        return false;
    Expr *run = at_least(ctx, inner.end, 0);
    *merged =
        range_new(ctx, inner.index->name, index_simplify(ctx, expr_mul(ctx, outer.start, run)),
                  index_simplify(ctx, expr_mul(ctx, at_least(ctx, outer.end, 0), run)));
    *body = substitute_in(ctx, substitute_in(ctx, *body, outer.index, expr_int(ctx, 0)),
                          inner.index, expr_var(ctx, merged->index));
    return true;
}

static bool try_merge(Context *ctx, Block *body, Range outer, Range inner, Range *merged)
{
    return is_fixed(ctx, outer) && merge_ranges(ctx, body, outer, inner, merged);
}

/* The ranges are all fixed. Those of one element are dropped. */
void coalesce_ranges(Context *ctx, Ranges *ranges, Block *body)
{
    Ranges result = {0};
    EACH (range, *ranges) {
        Range *last = result.count ? &result.items[result.count - 1] : NULL;
        if (expr_is_int(range->end, 1))
            *body = substitute_in(ctx, *body, range->index, range->start);
        else if (!last || !try_merge(ctx, body, *last, *range, last))
            PUSH(ctx, result, *range);
    }
    *ranges = result;
}

static bool reads_any(Context *ctx, Expr *expr, const Map *tensors)
{
    Exprs loads = expr_find(ctx, expr, OP_LOAD);
    EACH (load, loads)
        if (map_get(tensors, (*load)->tensor) && (*load)->indices.count)
            return true;
    return false;
}

static Expr *merge_nested(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    if (expr->op != OP_REDUCE || expr->detail >= REDUCE_ARGMAX)
        return expr;
    Expr *inner = expr->args[0];
    /* The extreme of one term, such as the pivot of a mean, needs no loop once it is hoisted. */
    if ((expr->detail == REDUCE_MAX || expr->detail == REDUCE_MIN) && expr_is_int(expr->args[2], 1))
        return expr_substitute(ctx, inner, expr->var, expr->args[1]);
    if (inner->op != OP_REDUCE || inner->detail != expr->detail ||
        reads_any(ctx, inner, rewriter->data))
        return expr;
    Block body = block_of(ctx, inner->args[0]);
    Range merged;
    if (!try_merge(ctx, &body, reduction_range(expr), reduction_range(inner), &merged))
        return expr;
    return expr_reduce(ctx, (Reduction)expr->detail, merged.index, merged.start, merged.end,
                       body.items[0]->value);
}

void coalesce_reductions(Context *ctx, Block block, Map *unsettled)
{
    EACH (stmt, block)
        if ((*stmt)->value && (*stmt)->value->reduces)
            (*stmt)->value = rewrite(&(Rewriter){ctx, merge_nested, unsettled}, (*stmt)->value);
}
