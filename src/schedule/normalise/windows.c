/* A small reduction over a window is the same as its terms written out:
 *
 *     y[i] = sum(k < 3: t[k] * x[i + k])
 *
 * becomes
 *
 *     y[i] = mad(t[2], x[i + 2], mad(t[1], x[i + 1], t[0] * x[i]))
 *
 * which can then be inlined or fused like any pointwise formula. */
#include "schedule/normalise/normalise.h"

enum { MOST_TERMS = 32, LARGEST_TREE = 4096, LARGEST_STRIDE = 2 };

/* Of a reduction and those directly inside it; more than the most if it cannot be written out. */
static int64_t count_terms(const Expr *reduction)
{
    const Expr *end = reduction->args[2], *term = reduction->args[0];
    if (reduction->detail > REDUCE_XOR || !expr_is_int(reduction->args[1], 0) ||
        end->op != OP_CONST || end->low < 1 || end->low > MOST_TERMS)
        return MOST_TERMS + 1;
    if (term->op == OP_REDUCE && term->detail == reduction->detail)
        return smaller_of(end->low * count_terms(term), MOST_TERMS + 1);
    return term->reduces || term->tree_size > LARGEST_TREE / MOST_TERMS ? MOST_TERMS + 1 : end->low;
}

/* Whether the subscript slides with one of the statement's indices, by a small step or by none that
 * can be told, as at a clamped edge. */
static bool slides(Context *ctx, Expr *subscript, Ranges ranges)
{
    EACH (range, ranges) {
        Expr *step, *rest;
        if (expr_uses(subscript, range->index) && !subscript->reads &&
            (!index_split(ctx, subscript, range->index, &step, &rest) ||
             (step->low >= -LARGEST_STRIDE && step->high <= LARGEST_STRIDE)))
            return true;
    }
    return false;
}

static bool is_window(Context *ctx, Expr *reduction, Ranges ranges)
{
    Exprs loads = expr_find(ctx, reduction, OP_LOAD);
    EACH (load, loads)
        for (int d = 0; d < (*load)->count; d++)
            if (expr_uses((*load)->args[d], reduction->var) &&
                slides(ctx, (*load)->args[d], ranges))
                return true;
    return false;
}

/* Whether the index only slides the window, and picks no weight. */
static bool only_slides(Context *ctx, Expr *reduction)
{
    Exprs loads = expr_find(ctx, reduction, OP_LOAD);
    EACH (load, loads)
        for (int d = 0; d < (*load)->count; d++)
            if (expr_uses((*load)->args[d], reduction->var) && (*load)->args[d]->indices.count < 2)
                return false;
    return true;
}

static Expr *written_out(Context *ctx, Expr *reduction, Type type);

/* The rows of a window without weights have subtotals, which neighbouring results then share. */
static void list_terms(Context *ctx, Expr *reduction, Type type, Exprs *terms)
{
    bool has_subtotals = only_slides(ctx, reduction);
    for (int64_t at = 0; at < reduction->args[2]->low; at++) {
        Expr *term = expr_substitute(ctx, reduction->args[0], reduction->var, expr_int(ctx, at));
        if (term->op == OP_REDUCE && !has_subtotals)
            list_terms(ctx, term, type, terms);
        else
            PUSH(ctx, *terms,
                 term->op == OP_REDUCE ? written_out(ctx, term, type)
                                       : expr_convert(ctx, type, term));
    }
}

/* Small integers are added in 32 bits, if their total fits. */
static Type total_type(const Expr *reduction)
{
    const Expr *term = reduction;
    while (term->op == OP_REDUCE)
        term = term->args[0];
    bool fits = term->low >= INT32_MIN / MOST_TERMS && term->high <= INT32_MAX / MOST_TERMS;
    return reduction->detail == REDUCE_SUM && term->type == TYPE_I64 && fits ? TYPE_I32
                                                                             : term->type;
}

static Expr *with_term(Context *ctx, Op combine, Expr *total, Expr *term)
{
    const Expr *product = unnamed(term);
    if (combine == OP_ADD && type_is_float(term->type) && product->op == OP_MUL)
        return expr_ternary(ctx, OP_MAD, product->args[0], product->args[1], total);
    bool may_wrap = term->type == TYPE_I64 && (combine == OP_ADD || combine == OP_MUL);
    return may_wrap ? expr_arithmetic(ctx, combine, total, term, WRAPS_PERHAPS)
                    : expr_binary(ctx, combine, total, term);
}

static Expr *written_out(Context *ctx, Expr *reduction, Type type)
{
    Exprs terms = {0};
    list_terms(ctx, reduction, type, &terms);
    Expr *total = NULL;
    EACH (term, terms)
        total =
            total ? with_term(ctx, reduction_info[reduction->detail].combine, total, *term) : *term;
    return total;
}

void unroll_windows(Scheduler *s, Block block)
{
    Context *ctx = s->ctx;
    EACH (item, block) {
        Stmt *stmt = *item;
        if (stmt->kind != STMT_ASSIGN || !stmt->value->reduces)
            continue;
        Exprs reductions = {0};
        outer_reductions(ctx, stmt->value, &(Map){0}, &reductions);
        Rewriter rewriter = {ctx};
        EACH (reduction, reductions) {
            Contraction product;
            bool is_wanted = count_terms(*reduction) <= MOST_TERMS &&
                             is_window(ctx, *reduction, stmt->ranges) &&
                             !find_nested_contraction(ctx, stmt->ranges, *reduction, &product);
            Expr *total =
                is_wanted ? written_out(ctx, *reduction, total_type(*reduction)) : *reduction;
            map_put(ctx, &rewriter.done, *reduction, expr_convert(ctx, (*reduction)->type, total));
        }
        stmt->value = rewrite(&rewriter, stmt->value);
    }
}
