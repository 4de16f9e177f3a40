/* Builders for launches with no structure but their tiles:
 *
 *     for each tile of the axes                one program each
 *         for each point of the tile: the body, with any loops of its own
 *
 * A GPU first copies the square of a transposed operand into shared memory. */
#include "schedule/build/build.h"

static bool is_independent(Context *ctx, Block body, Ranges ranges)
{
    EACH (range, ranges)
        if (!is_rectangular(ctx, body, range->index))
            return false;
    return true;
}

/* A row's first tile also does its border, after the interior has brought that into the cache. */
static Block split_border(Context *ctx, const Schedule *schedule, Ranges ranges)
{
    Range *tile = &ranges.items[ranges.count - 1];
    Ranges rows = {ranges.items, ranges.count - 1, ranges.count - 1};
    Expr *is_first = expr_less(ctx, tile->start, expr_int(ctx, 1));
    PUSH(ctx, rows,
         range_new(ctx, "first_tile", expr_int(ctx, 0), expr_convert(ctx, TYPE_I64, is_first)));
    Block border = {0};
    nest_add(ctx, &border, rows, schedule->border);
    tile->start = expr_binary(ctx, OP_MAX, tile->start, schedule->interior.start);
    tile->end = at_most(ctx, tile->end, schedule->interior.end);
    border = with_own_indices(&(Rewriter){ctx}, border);
    border_channels(border.items[0]->body).index->spread =
        border_channels(schedule->border).index->spread;
    return border;
}

/* Rows that the lanes walk down go inside the lanes' own loop. */
static Ranges in_loop_order(Ranges ranges)
{
    if (ranges.count >= 2 && ranges.items[ranges.count - 2].index->walked_rows) {
        Range rows = ranges.items[ranges.count - 2];
        ranges.items[ranges.count - 2] = ranges.items[ranges.count - 1];
        ranges.items[ranges.count - 1] = rows;
    }
    return ranges;
}

void build_loops(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    int guards = launch->ranges.count;
    Ranges ranges = grid_tiles(ctx, launch, schedule);
    Block body = with_kept_rows(ctx, schedule, NULL);
    if (schedule->swaps_programs && launch->ranges.count >= guards + 2) {
        Range *last = &launch->ranges.items[launch->ranges.count - 1];
        Range before = last[-1];
        last[-1] = *last;
        *last = before;
    }
    if (schedule->border.count) {
        Block border = split_border(ctx, schedule, ranges);
        nest_add(ctx, &launch->body, in_loop_order(ranges), body);
        PUSH(ctx, launch->body, border.items[0]);
        return;
    }
    if (!schedule->turns_inside_out || !is_independent(ctx, body, ranges)) {
        nest_add(ctx, &launch->body, in_loop_order(ranges), body);
        return;
    }
    Block along = {0};
    nest_add(ctx, &along, ranges, body.items[0]->body);
    nest_add(ctx, &launch->body, body.items[0]->ranges, along)->kind = body.items[0]->kind;
}

/* A program's square of a transposition, by row and then column. */
typedef struct Square {
    int edge;
    Range axes[2];
    Expr *starts[2];
    Spread spreads[2];
} Square;

/* A nest over the whole square, in which the lanes go down its columns if it `is_swapped`. */
static void add_square(Context *ctx, Stmt *launch, const Square *square, Block body,
                       bool is_swapped)
{
    Range ranges[2];
    Overhang places[2];
    for (int d = 0; d < 2; d++) {
        int side = d ^ is_swapped;
        Range axis = square->axes[side];
        ranges[d] =
            range_to(ctx, axis.index->name, expr_int(ctx, square->edge), square->spreads[d]);
        places[side] =
            (Overhang){axis, expr_add(ctx, square->starts[side], expr_var(ctx, ranges[d].index))};
    }
    nest_add(ctx, &launch->body, (Ranges){ranges, 2, 2},
             overhanging_body(ctx, body, places[0], places[1]));
}

/* Copies each transposed input's square into a local, reading along its own rows. */
static Block stage_transposed(Scheduler *s, Stmt *launch, const Square *square, Block body)
{
    Context *ctx = s->ctx;
    Accesses accesses = block_accesses(ctx, body);
    Rewriter rewriter = {ctx};
    Block copies = {0};
    Expr *place[2];
    for (int d = 0; d < 2; d++)
        place[!d] = expr_sub(ctx, expr_var(ctx, square->axes[d].index), square->starts[d]);
    int64_t room = s->machine->local_bytes;
    EACH (read, accesses.reads) {
        Type stored = (*read)->stored;
        int64_t bytes = (int64_t)square->edge * (square->edge + 1) * type_info[stored].bytes;
        if (!is_transposed(ctx, *read, square->axes[1].index, square->axes[0].index) ||
            touches(accesses.writes, (*read)->tensor) || expr_find(ctx, *read, OP_LOAD).count > 1 ||
            uses_variables(ctx, *read) || bytes > room)
            continue;
        room -= bytes;
        Tensor *local = local_new(ctx, format_text(ctx, "%s_tile", (*read)->tensor->name), stored,
                                  2, (int64_t[]){square->edge, square->edge}, 1);
        Expr *staged = expr_load(ctx, local, place, 0);
        block_add(ctx, &copies, (Stmt){STMT_ASSIGN, .target = staged, .value = *read});
        map_put(ctx, &rewriter.done, *read, staged);
    }
    if (copies.count)
        add_square(ctx, launch, square, copies, true);
    return block_rewrite(&rewriter, body);
}

void build_transpose(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    int batches = schedule->axes.count - 2;
    Expr *edge = schedule->lengths[batches];
    Square square = {(int)edge->low, .spreads = {schedule->square[0], schedule->square[1]}};
    grid_each(ctx, launch, (Ranges){schedule->axes.items, batches, batches});
    for (int d = 0; d < 2; d++) {
        square.axes[d] = schedule->axes.items[batches + d];
        square.starts[d] = grid_tile(ctx, launch, square.axes[d], edge).start;
    }
    add_square(ctx, launch, &square, stage_transposed(s, launch, &square, schedule->body), false);
}
