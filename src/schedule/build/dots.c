/* A product of few rows on a CPU, with its operands in place:
 *
 *     for each block of the result              one program each
 *         for each register tile of dot products, then for each row left over
 */
#include "schedule/build/build.h"

static void add_dots(Context *ctx, Stmt *launch, const Dots *dots, Range columns, Range rows)
{
    Range ranges[] = {{dots->column, columns.start, columns.end},
                      {dots->row, rows.start, rows.end}};
    if (range_extent(ctx, rows)->high > 0)
        nest_add(ctx, &launch->body, (Ranges){ranges, 2, 2}, dots->body);
}

void build_dots(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    const Product *product = &schedule->product;
    grid_batches(ctx, launch, schedule);
    Range columns =
        grid_tile(ctx, launch, product->sums.items[0].column, expr_int(ctx, product->block.n));
    Range rows =
        grid_tile(ctx, launch, product->sums.items[0].row, expr_int(ctx, product->block.m));
    Expr *height = expr_int(ctx, product->dots[0].row->spread.tiles);
    Expr *tiles = expr_binary(ctx, OP_FLOORDIV, range_extent(ctx, rows), height);
    Expr *whole = expr_add(ctx, rows.start, expr_mul(ctx, tiles, height));
    add_dots(ctx, launch, &product->dots[0], columns, (Range){NULL, rows.start, whole});
    add_dots(ctx, launch, &product->dots[1], columns, (Range){NULL, whole, rows.end});
}
