/* What a subscript past the edge of an input stands for. Each form is its subscript wherever that
 * is in range, in a way that the lowering sees, so only the edges of a loop pay for it. */
#include "lang/elaborate.h"

static Expr *clamped(Context *ctx, Expr *subscript, Expr *last)
{
    return expr_binary(ctx, OP_MAX, expr_binary(ctx, OP_MIN, subscript, last), expr_int(ctx, 0));
}

/* The edge element is not repeated, so the pattern comes round after 2 * last. */
static Expr *mirrored(Context *ctx, Expr *subscript, Expr *extent, Expr *last)
{
    Expr *period = index_simplify(ctx, expr_mul(ctx, expr_int(ctx, 2), last));
    Expr *turn = expr_binary(ctx, OP_MOD, subscript, period);
    Expr *far = expr_binary(ctx, OP_MIN, turn, expr_sub(ctx, period, turn));
    return clamped(ctx, expr_select(ctx, expr_within(ctx, subscript, extent), subscript, far),
                   last);
}

Expr *edge_subscript(Context *ctx, Edge edge, Expr *subscript, Expr *extent)
{
    Expr *last = index_simplify(ctx, expr_sub(ctx, extent, expr_int(ctx, 1)));
    switch (edge) {
    case EDGE_CLAMP:
        return clamped(ctx, subscript, last);
    case EDGE_MIRROR:
        return mirrored(ctx, subscript, extent, last);
    case EDGE_WRAP:
        return expr_binary(ctx, OP_MOD, subscript, extent);
    default:
        return subscript;
    }
}
