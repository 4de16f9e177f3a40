/* The map tiler: the lanes go along the last axis, and any loops inside run in order. It accepts
 * anything. */
#include "schedule/overhang.h"

/* Bodies dearer than these have enough work in flight without being unrolled as far. */
enum { LIGHT_BODY = 40, HEAVY_BODY = 200, DEAR_ON_A_GPU = 100 };

/* Loops of constant length are written out up to these, such as a 5 x 5 window or four channels. */
enum { LONGEST_UNROLLED = 7, MOST_UNROLLED = 32, MOST_CHANNELS = 4 };

static void move_before_last(Ranges axes, int position)
{
    Range moved = axes.items[position];
    for (int i = position; i + 2 < axes.count; i++)
        axes.items[i] = axes.items[i + 1];
    axes.items[axes.count - 2] = moved;
}

static bool is_transposed(Context *ctx, const Expr *load, Var *lane, Var *row)
{
    const Expr *along = load_step(ctx, load, lane);
    const Expr *down = load_step(ctx, load, row);
    return along && down && expr_is_int(down, 1) && (along->low < -4 || along->high > 4);
}

/* Makes the axis along which some strided operand is contiguous the row axis, if there is one. */
static bool find_transposition(Context *ctx, Ranges axes, Block body)
{
    Accesses accesses = block_accesses(ctx, body);
    Exprs loads = all_accesses(ctx, accesses);
    for (int a = axes.count - 2; a >= 0; a--) {
        EACH (load, loads) {
            if (axes.items[a].end->high >= 8 &&
                is_transposed(ctx, *load, axes.items[axes.count - 1].index, axes.items[a].index)) {
                move_before_last(axes, a);
                return true;
            }
        }
    }
    return false;
}

/* Makes an axis that a vector load in an inner loop does not depend on the row axis: rows that go
 * through the loop together then share that load. */
static bool find_reuse(Context *ctx, Ranges axes, Block body)
{
    Exprs reads = block_accesses(ctx, body).reads;
    Var *lane = axes.items[axes.count - 1].index;
    for (int a = axes.count - 2; a >= 0; a--) {
        EACH (read, reads) {
            int own = 0;
            EACH (axis, axes)
                own += expr_uses(*read, axis->index);
            if ((*read)->indices.count > own && expr_uses(*read, lane) &&
                !expr_uses(*read, axes.items[a].index) &&
                is_rectangular(ctx, body, axes.items[a].index)) {
                move_before_last(axes, a);
                return true;
            }
        }
    }
    return false;
}

static bool any_wants_own_lanes(Scheduler *s, Block body, Var *lane)
{
    Map seen = {0};
    Exprs nodes = {0};
    block_collect(s->ctx, body, &seen, &nodes);
    EACH (node, nodes)
        if ((*node)->op == OP_REDUCE && wants_own_lanes(s, *node, lane))
            return true;
    return false;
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

/* Makes the row axis one of a few channels that lie side by side in some operand. */
static bool find_channels(Context *ctx, Ranges axes, Block body)
{
    Exprs loads = all_accesses(ctx, block_accesses(ctx, body));
    for (int a = axes.count - 2; a >= 0; a--) {
        Range axis = axes.items[a];
        EACH (load, loads) {
            if (axis.end->op == OP_CONST && axis.end->low <= MOST_CHANNELS && axis.end->low > 1 &&
                load_step(ctx, *load, axes.items[axes.count - 1].index) == axis.end &&
                is_contiguous(ctx, *load, axis.index) && is_rectangular(ctx, body, axis.index)) {
                move_before_last(axes, a);
                return true;
            }
        }
    }
    return false;
}

/* A square's stores should fill cache lines, with no more vectors than that to hold at once. */
static int tiles_in_a_line(Context *ctx, Block body, int width)
{
    Exprs writes = block_accesses(ctx, body).writes;
    return writes.count && width * type_info[writes.items[0]->stored].bytes >= LINE_BYTES ? 1 : 2;
}

static int tiles_with_loops(Scheduler *s, Block body, Var *lane, bool has_rows)
{
    int usual = any_wants_own_lanes(s, body, lane) ? 1 : has_rows ? 2 : 4;
    return (int)CHOOSE(s, "tiles", usual, 1, 2, 4, has_rows ? 3 : 8);
}

/* For a body with no loops, of which there are `copies` already. */
static int flat_tiles(Scheduler *s, Block body, Var *lane, int width, int copies)
{
    double cost = block_cost(s, body, lane) * (has_wide_values(s->ctx, body) ? 2 : 1);
    int64_t usual = cost <= LIGHT_BODY ? 4 : cost <= HEAVY_BODY ? 2 : 1;
    if (copies > 1)
        return (int)CHOOSE(s, "tiles", 1, 2, copies <= MOST_CHANNELS ? 4 : -1);
    if (width == 1)
        return (int)CHOOSE(s, "tiles", 1, usual);
    return (int)CHOOSE(s, "tiles", usual, 1, 2, 4, cost <= HEAVY_BODY ? 8 : -1);
}

/* A lone inner nest, as a scatter has, goes outside the axes, so that the lanes walk along rows. */
static void add_program(Scheduler *s, Stmt *pass, Ranges ranges, Block body, Var *lane)
{
    const Stmt *inner = body.items[0];
    bool swaps = body.count == 1 && inner->kind == STMT_NEST && !s->is_gpu && inner->ranges.count &&
                 inner->ranges.items[0].index->spread.tiles == 1;
    EACH (range, ranges)
        swaps = swaps && is_rectangular(s->ctx, body, range->index);
    spread_inside(s, body, (Style){1, 0, lane->spread.width, lane});
    if (!swaps) {
        nest_add(s->ctx, &pass->body, ranges, body);
        return;
    }
    Block along = {0};
    nest_add(s->ctx, &along, ranges, inner->body);
    nest_add(s->ctx, &pass->body, inner->ranges, along);
}

static int tiles_within(int tiles, const Expr *extent, int64_t span)
{
    return (int)smaller_of(
        tiles, extent->high < 1 ? 1 : (smaller_of(extent->high, INT32_MAX) + span - 1) / span);
}

static void map_on_cpu(Scheduler *s, Ranges axes, Block body)
{
    Context *ctx = s->ctx;
    Range lane = axes.items[axes.count - 1];
    int copies = unroll(ctx, body, false);
    bool has_loops = copies > MOST_UNROLLED || any_wants_own_lanes(s, body, lane.index);
    if (!has_loops)
        unroll(ctx, body, true);
    bool transposes = !has_inner_loops(body) && find_transposition(ctx, axes, body);
    bool has_channels = !has_loops && !transposes && find_channels(ctx, axes, body);
    bool has_rows =
        has_loops && !any_wants_own_lanes(s, body, lane.index) && find_reuse(ctx, axes, body);
    int64_t block =
        transposes ? CHOOSE(s, "edge", 64, 32, 128, 256) : CHOOSE(s, "block", 16384, 4096, 65536);
    int width = choose_width(s, body);
    int tiles = transposes  ? tiles_in_a_line(ctx, body, width)
                : has_loops ? tiles_with_loops(s, body, lane.index, has_rows)
                            : flat_tiles(s, body, lane.index, width, copies + has_channels);
    lane.index->spread = (Spread){1, tiles_within(tiles, lane.end, width), width};
    if (!transposes && !has_channels)
        offer_streaming(s, body, lane);

    /* Inner loops make a point dearer, but a short run along memory would waste cache lines. */
    int64_t points = has_loops && body.items[0]->kind != STMT_NEST ? block / 16 : block;
    int64_t span = spread_span(lane.index->spread);
    Expr *length = expr_int(ctx, (points + span - 1) / span * span);
    Expr **lengths = lengths_for_work(ctx, axes, length);
    if (transposes) {
        lengths = NEW_ARRAY(ctx, Expr *, axes.count);
        lengths[axes.count - 1] = lengths[axes.count - 2] = length;
        axes.items[axes.count - 2].index->spread.tiles = width;
    } else if (has_rows) {
        int rows = (int)smaller_of(CHOOSE(s, "rows", 4, 1, 2), 8);
        lengths = NEW_ARRAY(ctx, Expr *, axes.count);
        lengths[axes.count - 1] = length;
        lengths[axes.count - 2] = expr_int(ctx, rows);
        axes.items[axes.count - 2].index->spread.tiles = rows;
    } else if (has_channels) {
        Range channels = axes.items[axes.count - 2];
        lengths[axes.count - 2] = channels.end;
        channels.index->spread.tiles = (int)channels.end->low;
    }
    Stmt *pass = pass_add(s, 1);
    Ranges ranges = tile_axes(s, pass, axes, &body, lengths);
    offer_prefetching_blocks(s, body, lane.index);
    add_program(s, pass, ranges, body, lane.index);
}

/* A program's square of a transposition, by row and then column. */
typedef struct Square {
    int edge;
    Range axes[2];
    Expr *starts[2];
    Spread spreads[2];
} Square;

/* A nest over the whole square, in which the lanes go down its columns if it `is_turned`. */
static void add_square(Context *ctx, Stmt *pass, const Square *square, Block body, bool is_turned)
{
    Range ranges[2];
    Overhang places[2];
    for (int d = 0; d < 2; d++) {
        int side = d ^ is_turned;
        Range axis = square->axes[side];
        ranges[d] =
            range_to(ctx, axis.index->name, expr_int(ctx, square->edge), square->spreads[d]);
        places[side] =
            (Overhang){axis, expr_add(ctx, square->starts[side], expr_var(ctx, ranges[d].index))};
    }
    nest_add(ctx, &pass->body, (Ranges){ranges, 2, 2},
             overhanging_body(ctx, body, places[0], places[1]));
}

/* Copies each transposed input's square into a local, reading along its own rows. */
static Block stage_transposed(Scheduler *s, Stmt *pass, const Square *square, Block body)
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
        add_square(ctx, pass, square, copies, true);
    return block_rewrite(&rewriter, body);
}

static void transpose_on_gpu(Scheduler *s, Ranges axes, Block body, int workers)
{
    Context *ctx = s->ctx;
    int edge = (int)smaller_of(CHOOSE(s, "edge", 64, 32), 64);
    int width = (int)smaller_of(choose_width(s, body), edge);
    int along = (int)smaller_of(workers, edge / width);
    int down = (int)smaller_of(workers / along, edge);
    Square square = {edge,
                     .spreads = {{down, (int)smaller_of(4, edge / down), 1}, {along, 1, width}}};
    Stmt *pass = pass_add(s, along * down);
    for (int a = 0; a < axes.count - 2; a++)
        grid_each(s, pass, axes.items[a], &body);
    for (int d = 0; d < 2; d++) {
        square.axes[d] = axes.items[axes.count - 2 + d];
        square.starts[d] = grid_tile(s, pass, square.axes[d], expr_int(ctx, edge)).start;
    }
    add_square(ctx, pass, &square, stage_transposed(s, pass, &square, body), false);
}

static void map_on_gpu(Scheduler *s, Ranges axes, Block body)
{
    Context *ctx = s->ctx;
    int workers = choose_workers(s);
    bool has_loops = has_inner_loops(body);
    if (!has_loops && find_transposition(ctx, axes, body)) {
        transpose_on_gpu(s, axes, body, workers);
        return;
    }
    Range lane = axes.items[axes.count - 1];
    /* A dear formula is bound by arithmetic, and several elements at once would only take
     * registers. */
    bool is_dear = !has_loops && block_cost(s, body, lane.index) > DEAR_ON_A_GPU;
    int width = is_dear ? (int)CHOOSE(s, "width", 1, 2, 4) : choose_width(s, body);
    width = (int)smaller_of(width, power_of_two_above(lane.end->high));
    int tiles = has_loops ? 1
                : is_dear ? (int)CHOOSE(s, "tiles", 1, 2)
                          : (int)CHOOSE(s, "tiles", width > 1 ? 2 : 4, 1, 2, 4);
    int along = (int)power_of_two_above(tiles_within(workers, lane.end, width));
    if (axes.count > 1 && lane.end->op != OP_CONST)
        along = workers / (int)smaller_of(workers, CHOOSE(s, "rows", 4, 1, 16));
    lane.index->spread =
        (Spread){along, tiles_within(tiles, lane.end, (int64_t)along * width), width};
    Expr **lengths = NEW_ARRAY(ctx, Expr *, axes.count);
    lengths[axes.count - 1] = expr_int(ctx, spread_span(lane.index->spread));
    int down = axes.count > 1 ? workers / along : 1;
    if (axes.count > 1) {
        Var *row = axes.items[axes.count - 2].index;
        row->spread = (Spread){down, has_loops ? 1 : tiles / lane.index->spread.tiles, 1};
        lengths[axes.count - 2] = expr_int(ctx, spread_span(row->spread));
    }
    Stmt *pass = pass_add(s, along * down);
    Ranges ranges = tile_axes(s, pass, axes, &body, lengths);
    add_program(s, pass, ranges, body, lane.index);
}

void tile_map(Scheduler *s, Ranges axes, Block body)
{
    if (axes.count == 0) {
        spread_inside(s, body, (Style){1, 0, 1});
        pass_add(s, 1)->body = body;
    } else if (s->is_gpu) {
        map_on_gpu(s, axes, body);
    } else if (!tile_columns(s, axes, body)) {
        map_on_cpu(s, axes, body);
    }
}
