/* The lengths of tiles, and which loops are short enough to unroll. */
#include "schedule/choose/choose.h"

/* Loops of constant length are written out up to these, such as a 5 x 5 window or four channels. */
enum { LONGEST_UNROLLED = 7, MOST_UNROLLED = 32 };

/* Lengths that give a CPU program about `work` points, from the last axis outwards. Only two axes
 * of unknown size take part, which keeps the arithmetic short. */
Expr **lengths_for_work(Context *ctx, Ranges axes, Expr *work)
{
    Expr **lengths = NEW_ARRAY(ctx, Expr *, axes.count);
    Expr *one = expr_int(ctx, 1);
    int unknown = 0;
    for (int a = axes.count - 1; a >= 0 && unknown < 2; a--) {
        Expr *end = axes.items[a].end;
        lengths[a] = work;
        work = expr_binary(ctx, OP_MAX,
                           expr_binary(ctx, OP_FLOORDIV, work, expr_binary(ctx, OP_MAX, end, one)),
                           one);
        unknown += end->op != OP_CONST;
    }
    return lengths;
}

/* At most `most`, and such that the tiles of a short axis are as even as whole steps allow. */
Expr *even_length(Context *ctx, Expr *end, int64_t most, int64_t step)
{
    end = at_least(ctx, end, 1);
    Expr *steps = expr_ceil_div(ctx, expr_ceil_div(ctx, end, expr_int(ctx, step)),
                                at_least(ctx, expr_ceil_div(ctx, end, expr_int(ctx, most)), 1));
    return at_most(ctx, expr_mul(ctx, at_least(ctx, steps, 1), expr_int(ctx, step)),
                   expr_int(ctx, most));
}

int tiles_within(int tiles, const Expr *extent, int64_t span)
{
    return (int)smaller_of(
        tiles, extent->high < 1 ? 1 : divide_up(smaller_of(extent->high, INT32_MAX), span));
}

static int unroll_range(Context *ctx, Range range, int inside, bool is_done)
{
    const Expr *extent = range_extent(ctx, range);
    if (extent->op != OP_CONST || extent->low < 1 || extent->low > LONGEST_UNROLLED)
        return MOST_UNROLLED + 1;
    if (is_done)
        range.index->spread.tiles = (int)extent->low;
    return (int)smaller_of(extent->low * inside, MOST_UNROLLED + 1);
}

/* How many copies of its innermost statement the body has with all its loops written out. That is
 * then done, if it `is_done`. */
static int unroll(Context *ctx, Block body, bool is_done)
{
    int most = 1;
    EACH (stmt, body) {
        int copies = unroll(ctx, (*stmt)->body, is_done);
        Exprs reductions = {0};
        if ((*stmt)->value)
            outer_reductions(ctx, (*stmt)->value, &(Map){0}, &reductions);
        EACH (reduction, reductions) {
            int inside = unroll(ctx, block_of(ctx, (*reduction)->args[0]), is_done);
            inside = is_position(*reduction)
                         ? MOST_UNROLLED + 1
                         : unroll_range(ctx, reduction_range(*reduction), inside, is_done);
            copies = inside > copies ? inside : copies;
        }
        EACH (range, (*stmt)->ranges)
            copies = (*stmt)->body.items[0]->mode != STORE_SET
                         ? MOST_UNROLLED + 1
                         : unroll_range(ctx, *range, copies, is_done);
        most = copies > most ? copies : most;
    }
    return most;
}

int unroll_small_loops(Context *ctx, Block body)
{
    return unroll(ctx, body, false) > MOST_UNROLLED ? 0 : unroll(ctx, body, true);
}
