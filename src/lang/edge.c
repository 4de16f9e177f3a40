/* What a subscript past the edge of an input stands for. Each form is its subscript wherever that
 * is in range, in a way that the lowering sees, so only the edges of a loop pay for it. */
#include "lang/elaborate.h"

static Expr *clamped(Context *ctx, Expr *subscript, Expr *last)
{
    return expr_binary(ctx, OP_MAX, expr_binary(ctx, OP_MIN, subscript, last), expr_int(ctx, 0));
}

/* How far past either edge the subscript can be, if that is only a little; else 0. A few steps then
 * bring it back, where a remainder would be a division in each lane. */
static int overshoot(Elaborator *el, Expr *subscript, Expr *extent, int most)
{
    Context *ctx = el->ctx;
    for (int reach = 1; reach <= most && subscript->is_index; reach *= 2) {
        Expr *past = expr_int(ctx, reach);
        Expr *wider = expr_add(ctx, extent, expr_add(ctx, past, past));
        if (index_prove(ctx, &el->facts, expr_within(ctx, expr_add(ctx, subscript, past), wider)))
            return reach;
    }
    return 0;
}

/* The edge element is not repeated, so the pattern comes round after 2 * last. */
static Expr *mirrored(Context *ctx, Expr *subscript, Expr *last, int reach)
{
    Expr *period = index_simplify(ctx, expr_mul(ctx, expr_int(ctx, 2), last));
    Expr *at =
        reach ? expr_unary(ctx, OP_ABS, subscript) : expr_binary(ctx, OP_MOD, subscript, period);
    for (; reach > 2; reach -= 2)
        at = expr_unary(ctx, OP_ABS, expr_binary(ctx, OP_MIN, at, expr_sub(ctx, period, at)));
    at = expr_binary(ctx, OP_MIN, at, expr_sub(ctx, period, at));
    return reach ? expr_unary(ctx, OP_ABS, at) : at;
}

static Expr *wrapped(Context *ctx, Expr *at, Expr *extent, int reach)
{
    for (; reach > 0; reach--)
        at = expr_select(
            ctx, expr_less(ctx, at, expr_int(ctx, 0)), expr_add(ctx, at, extent),
            expr_select(ctx, expr_less(ctx, at, extent), at, expr_sub(ctx, at, extent)));
    return at;
}

Expr *edge_subscript(Elaborator *el, Edge edge, Expr *subscript, Expr *extent)
{
    Context *ctx = el->ctx;
    Expr *last = index_simplify(ctx, expr_sub(ctx, extent, expr_int(ctx, 1)));
    if (edge == EDGE_ZERO || edge == EDGE_CLAMP)
        return edge == EDGE_ZERO ? subscript : clamped(ctx, subscript, last);
    int reach = overshoot(el, subscript, extent, edge == EDGE_MIRROR ? 8 : 2);
    if (edge == EDGE_WRAP && !reach)
        return expr_binary(ctx, OP_MOD, subscript, extent);
    Expr *far = edge == EDGE_MIRROR ? mirrored(ctx, subscript, last, reach)
                                    : wrapped(ctx, subscript, extent, reach);
    return clamped(ctx, expr_select(ctx, expr_within(ctx, subscript, extent), subscript, far),
                   last);
}
