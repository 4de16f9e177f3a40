/* Moves expressions from an axis to the positions of a tile, which may hang over its end.
 *
 * An axis's index carries the bounds of its range, and expressions are folded by those: with
 * j < 50, a test of j < 50 is simply true. So the tests are built on an index with the bounds of
 * the tile's position, which takes its place afterwards. */
#include "schedule/overhang.h"

typedef struct Widener {
    Rewriter widen; /* from the axes' indices to the wider ones */
    Rewriter place; /* from those to the positions */
    Range ranges[2];
} Widener;

/* C's division stands where the bounds ruled out a negative dividend and a zero divisor. */
static Expr *restore_division(Rewriter *rewriter, Expr *expr)
{
    const Range *ranges = rewriter->data;
    if (expr->op != OP_QUOT && expr->op != OP_REM)
        return expr;
    bool is_safe = true;
    for (int side = 0; side < 2; side++) {
        const Expr *operand = expr->args[side];
        if (expr_uses(operand, ranges[0].index) || expr_uses(operand, ranges[1].index))
            is_safe &= operand->low >= side;
    }
    return is_safe ? expr
                   : expr_binary(rewriter->ctx, expr->op == OP_QUOT ? OP_FLOORDIV : OP_MOD,
                                 expr->args[0], expr->args[1]);
}

static void start_widening(Context *ctx, Widener *widener, const Overhang overhangs[2])
{
    *widener = (Widener){{ctx, restore_division, widener->ranges}, {ctx}};
    for (int d = 0; d < 2; d++) {
        Range axis = overhangs[d].axis;
        Var *index = var_new(ctx, VAR_INDEX, axis.index->name, TYPE_I64);
        index->low = 0;
        index->high = overhangs[d].at->high;
        widener->ranges[d] = (Range){index, axis.start, axis.end};
        map_put(ctx, &widener->widen.done, expr_var(ctx, axis.index), expr_var(ctx, index));
        map_put(ctx, &widener->place.done, expr_var(ctx, index), overhangs[d].at);
    }
}

Expr *overhanging_value(Context *ctx, Expr *value, Overhang first, Overhang second)
{
    Widener widener;
    start_widening(ctx, &widener, (Overhang[]){first, second});
    value = past_edges(ctx, rewrite(&widener.widen, value), widener.ranges[0], widener.ranges[1]);
    return rewrite(&widener.place, value);
}

Block overhanging_body(Context *ctx, Block body, Overhang row, Overhang column)
{
    Widener widener;
    start_widening(ctx, &widener, (Overhang[]){row, column});
    body = block_rewrite(&widener.widen, body);
    body = within_edges(ctx, body, widener.ranges[0], widener.ranges[1]);
    return block_rewrite(&widener.place, body);
}
