/* A vector loop that divides its index by a constant, as grouped scales and upsampling do, would
 * gather. Two loops over the quotient and the remainder have plain subscripts instead. */
#include "schedule/choose/choose.h"

typedef struct IndexSplit {
    Var *whole;
    int64_t base;
    Range high, low;
} IndexSplit;

static bool is_quotient(const Expr *expr)
{
    return expr->op == OP_QUOT || expr->op == OP_FLOORDIV;
}

/* The constant by which this divides the index, or 0. */
static int64_t divisor_of(const Expr *expr, const Var *index)
{
    bool divides = is_quotient(expr) || expr->op == OP_REM || expr->op == OP_MOD;
    return divides && expr->args[0]->op == OP_VAR && expr->args[0]->var == index &&
                   expr->args[1]->op == OP_CONST && expr->args[1]->low > 1
               ? expr->args[1]->low
               : 0;
}

/* Sizes that the base does not divide are left to another schedule. */
static bool find_split(Chooser *c, Range range, Exprs nodes, IndexSplit *parts)
{
    Context *ctx = c->ctx;
    int64_t base = INT64_MAX;
    EACH (node, nodes)
        if (divisor_of(*node, range.index))
            base = smaller_of(base, divisor_of(*node, range.index));
    if (base == INT64_MAX || !is_fixed(ctx, range))
        return false;
    Expr *count = expr_binary(ctx, OP_MAX, range.end, range.start);
    Expr *divisor = expr_int(ctx, base);
    if (!index_is_multiple(ctx, range.end, base)) {
        Expr *divides =
            expr_binary(ctx, OP_EQ, expr_binary(ctx, OP_MOD, count, divisor), range.start);
        if (expr_is_int(divides, false) || !may_assume(c, ASSUME_DIVISIBLE) ||
            !CHOOSE(c, "digits", "an index that is divided by a constant would gather", 1))
            return false;
        assume(c, ASSUME_DIVISIBLE, divides);
    }
    const char *name = range.index->name;
    *parts = (IndexSplit){range.index, base,
                          range_new(ctx, format_text(ctx, "%s_group", name), range.start,
                                    expr_binary(ctx, OP_FLOORDIV, count, divisor)),
                          range_new(ctx, name, range.start, divisor)};
    return true;
}

static Rewriter in_two_indices(Context *ctx, const IndexSplit *parts, Exprs nodes)
{
    Rewriter rewriter = {ctx};
    Expr *high = expr_var(ctx, parts->high.index);
    Expr *low = expr_var(ctx, parts->low.index);
    map_put(ctx, &rewriter.done, expr_var(ctx, parts->whole),
            expr_add(ctx, expr_mul(ctx, high, parts->low.end), low));
    EACH (node, nodes) {
        int64_t divisor = divisor_of(*node, parts->whole);
        if (!divisor || divisor % parts->base)
            continue;
        Expr *part = expr_binary(ctx, is_quotient(*node) ? OP_FLOORDIV : OP_MOD, high,
                                 expr_int(ctx, divisor / parts->base));
        if (!is_quotient(*node))
            part = expr_add(ctx, expr_mul(ctx, part, parts->low.end), low);
        map_put(ctx, &rewriter.done, *node, part);
    }
    return rewriter;
}

static Expr *split_inner(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    if (expr->op != OP_REDUCE || expr->detail >= REDUCE_ARGMAX || expr->args[0]->reduces)
        return expr;
    Exprs nodes = block_nodes(ctx, block_of(ctx, expr->args[0]));
    IndexSplit parts;
    if (!find_split(rewriter->data, reduction_range(expr), nodes, &parts))
        return expr;
    Rewriter rename = in_two_indices(ctx, &parts, nodes);
    Reduction kind = (Reduction)expr->detail;
    Expr *inner = expr_reduce(ctx, kind, parts.low.index, parts.low.start, parts.low.end,
                              rewrite(&rename, expr->args[0]));
    return expr_reduce(ctx, kind, parts.high.index, parts.high.start, parts.high.end, inner);
}

static void split_last_range(Chooser *c, Ranges *ranges, Block *body)
{
    Context *ctx = c->ctx;
    Exprs nodes = block_nodes(ctx, *body);
    IndexSplit parts;
    if (!ranges->count || has_inner_loops(*body) ||
        !find_split(c, ranges->items[ranges->count - 1], nodes, &parts))
        return;
    Rewriter rename = in_two_indices(ctx, &parts, nodes);
    *body = block_rewrite(&rename, *body);
    Ranges split = {0};
    for (int i = 0; i < ranges->count - 1; i++)
        PUSH(ctx, split, ranges->items[i]);
    PUSH(ctx, split, parts.high);
    PUSH(ctx, split, parts.low);
    *ranges = split;
}

void split_indices(Chooser *c, Ranges *axes, Block *body)
{
    if (!has_vectors(c->s))
        return;
    *body = block_rewrite(&(Rewriter){c->ctx, split_inner, c}, *body);
    EACH (stmt, *body)
        split_last_range(c, &(*stmt)->ranges, &(*stmt)->body);
    split_last_range(c, axes, body);
}
