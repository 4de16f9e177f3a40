/* How a reduction changes with each of its terms. */
#include <math.h>

#include "transform/derivative.h"

Terms terms_of(Context *ctx, Expr *reduction)
{
    Terms terms = {.body = reduction};
    while (terms.body->op == OP_REDUCE && terms.body->detail == reduction->detail &&
           (terms.ranges.count == 0 || !is_position(reduction))) {
        PUSH(ctx, terms.ranges, reduction_range(terms.body));
        terms.body = terms.body->args[0];
    }
    return terms;
}

Expr *reduce_over(Context *ctx, Reduction reduction, Ranges ranges, Expr *body)
{
    for (int r = ranges.count - 1; r >= 0; r--) {
        Range range = ranges.items[r];
        body = expr_reduce(ctx, reduction, range.index, range.start, range.end, body);
    }
    return body;
}

bool depends_on_order(const Expr *reduction)
{
    return type_is_float(reduction->type) &&
           (reduction->detail == REDUCE_SUM || reduction->detail == REDUCE_PROD);
}

/* The product with this factor left out. As a product again, it has derivatives of every order,
 * at zeros too. others.c gives it a faster form once they have all been taken. */
static Expr *other_factors(Context *ctx, Expr *product)
{
    Terms others = terms_of(ctx, with_fresh_indices(ctx, product));
    Expr *is_own = expr_bool(ctx, true);
    Expr *level = product;
    EACH (other, others.ranges) {
        Expr *own = expr_var(ctx, reduction_range(level).index);
        is_own = expr_and(ctx, is_own, expr_binary(ctx, OP_EQ, expr_var(ctx, other->index), own));
        level = level->args[0];
    }
    Expr *factor = expr_select(ctx, is_own, expr_number(ctx, product->type, 1), others.body);
    return reduce_over(ctx, REDUCE_PROD, others.ranges, factor);
}

static bool may_round_differently(Context *ctx, Expr *term)
{
    Exprs reductions = expr_find(ctx, term, OP_REDUCE);
    EACH (reduction, reductions)
        if (depends_on_order(*reduction))
            return true;
    return false;
}

/* Whether the indices `own` are at the position of the first extreme. */
static Expr *is_first_winner(Context *ctx, Expr *extreme, Ranges own)
{
    Reduction search = extreme->detail == REDUCE_MAX ? REDUCE_ARGMAX : REDUCE_ARGMIN;
    Expr *is_there = expr_bool(ctx, true);
    Expr *rest = with_fresh_indices(ctx, extreme);
    EACH (range, own) {
        Expr *position = with_fresh_indices(
            ctx, expr_reduce(ctx, search, rest->var, rest->args[1], rest->args[2], rest->args[0]));
        is_there =
            expr_and(ctx, is_there, expr_binary(ctx, OP_EQ, expr_var(ctx, range->index), position));
        Expr *inner = with_checked_loads(ctx, rest->args[0], (Vars){&rest->var, 1, 1});
        rest = expr_substitute(ctx, inner, rest->var, position);
    }
    return is_there;
}

/* The terms that tie for an extreme share it evenly, and a NaN extreme gives NaN to every term. A
 * term with a sum that compared.c could not store may miss its own extreme when computed again, so
 * there the winner's position counts too. */
static Link extreme_link(Context *ctx, Expr *extreme, Terms terms)
{
    Type type = extreme->type;
    Expr *wins = expr_binary(ctx, OP_EQ, terms.body, extreme);
    if (may_round_differently(ctx, terms.body))
        wins = expr_binary(ctx, OP_OR, wins, is_first_winner(ctx, extreme, terms.ranges));
    Expr *one_each = change_where(ctx, wins, expr_number(ctx, type, 1));
    Expr *count = with_fresh_indices(ctx, reduce_over(ctx, REDUCE_SUM, terms.ranges, one_each));
    Expr *is_nan = expr_binary(ctx, OP_NE, extreme, extreme);
    return (Link){terms.body, expr_select(ctx, is_nan, expr_number(ctx, type, NAN), count),
                  expr_binary(ctx, OP_OR, wins, is_nan), SCALING_OVER, .ranges = terms.ranges};
}

Link reduction_link(Context *ctx, Expr *reduction)
{
    Terms terms = terms_of(ctx, reduction);
    if (reduction->detail == REDUCE_SUM)
        return (Link){terms.body, .ranges = terms.ranges};
    if (reduction->detail == REDUCE_PROD)
        return (Link){terms.body, other_factors(ctx, reduction), .ranges = terms.ranges};
    return extreme_link(ctx, reduction, terms);
}
