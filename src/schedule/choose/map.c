/* Schedules in which the lanes go along the last axis, and any loops inside run in order. */
#include "ir/narrow.h"
#include "schedule/choose/choose.h"

/* Bodies more expensive than these have enough work in flight without being unrolled as far. */
enum { LIGHT_BODY = 40, HEAVY_BODY = 200, EXPENSIVE_ON_A_GPU = 100 };

enum { MOST_PIXELS_AT_ONCE = 256, MOST_CHANNELS_AT_ONCE = 2048 };

static void move_before_last(Ranges axes, int position)
{
    Range moved = axes.items[position];
    for (int i = position; i + 2 < axes.count; i++)
        axes.items[i] = axes.items[i + 1];
    axes.items[axes.count - 2] = moved;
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

static bool any_wants_own_lanes(Chooser *c, Block body, Var *lane)
{
    Map seen = {0};
    Exprs nodes = {0};
    block_collect(c->ctx, body, &seen, &nodes);
    EACH (node, nodes)
        if ((*node)->op == OP_REDUCE && wants_own_lanes(c->s, *node, lane))
            return true;
    return false;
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

/* A lone inner nest, as a scatter has, goes outside the axes, so that the lanes walk along rows. */
static bool has_lone_nest(Context *ctx, Ranges axes, Block body)
{
    const Stmt *inner = body.items[0];
    bool is_lone = body.count == 1 && inner->kind == STMT_NEST && inner->ranges.count &&
                   inner->ranges.items[0].index->spread.tiles == 1;
    return is_lone && is_rectangular(ctx, body, axes.items[axes.count - 1].index);
}

static int tiles_with_loops(Chooser *c, Block body, Var *lane, bool has_rows)
{
    int usual = any_wants_own_lanes(c, body, lane) ? 1 : has_rows ? 2 : 4;
    return (int)CHOOSE(c, "tiles", "enough accumulators to hide their latency", usual, 1, 2, 4,
                       has_rows ? 3 : 8);
}

/* For a body with no loops, of which there are `copies` already. */
static int flat_tiles(Chooser *c, Block body, Var *lane, int width, int copies)
{
    double cost = block_cost(c->s, body, lane) * (has_wide_values(c->ctx, body) ? 2 : 1);
    int64_t usual = cost <= LIGHT_BODY ? 4 : cost <= HEAVY_BODY ? 2 : 1;
    if (copies > 1)
        return (int)CHOOSE(c, "tiles", "the body is unrolled already", 1, 2,
                           copies <= MOST_CHANNELS ? 4 : -1);
    if (width == 1)
        return (int)CHOOSE(c, "tiles", "the C compiler unrolls scalar loops", 1, usual);
    return (int)CHOOSE(c, "tiles", "a lighter body needs more vectors in flight", usual, 1, 2, 4,
                       cost <= HEAVY_BODY ? 8 : -1);
}

/* Tiles of the last two axes alone. */
static Expr **last_lengths(Context *ctx, Ranges axes, int64_t rows, int64_t columns)
{
    Expr **lengths = NEW_ARRAY(ctx, Expr *, axes.count);
    lengths[axes.count - 1] = expr_int(ctx, columns);
    if (axes.count > 1)
        lengths[axes.count - 2] = expr_int(ctx, rows);
    return lengths;
}

static void transpose_on_cpu(Chooser *c, Schedule *schedule)
{
    Ranges axes = schedule->axes;
    Range lane = axes.items[axes.count - 1];
    int64_t edge =
        CHOOSE(c, "edge", "a square of each operand fits the first cache", 64, 32, 128, 256);
    int width = choose_width(c, schedule->body);
    int tiles = tiles_in_a_line(c->ctx, schedule->body, width);
    lane.index->spread = (Spread){1, tiles_within(tiles, lane.end, width), width};
    axes.items[axes.count - 2].index->spread.tiles = width;
    edge = round_up(edge, spread_span(lane.index->spread));
    schedule->lengths = last_lengths(c->ctx, axes, edge, edge);
}

/* A depthwise window reads memory in order, and a few neighbouring pixels take each vector of
 * channels together. */
static bool choose_window(Chooser *c, Schedule *schedule)
{
    Context *ctx = c->ctx;
    Ranges axes = schedule->axes;
    if (!has_vectors(c->s) || has_inner_loops(schedule->body) ||
        !is_depthwise(ctx, axes, block_accesses(ctx, schedule->body).reads))
        return false;
    Range lane = axes.items[axes.count - 1], pixel = axes.items[axes.count - 2];
    int64_t pixels = CHOOSE(c, "rows", "neighbouring pixels share their loads", 4, 2, 1);
    pixel.index->spread.tiles = (int)smaller_of(pixels, 8);
    lane.index->spread.width = choose_width(c, schedule->body);
    schedule->lengths = last_lengths(ctx, axes, MOST_PIXELS_AT_ONCE, MOST_CHANNELS_AT_ONCE);
    return true;
}

static void unroll_channels(Schedule *schedule)
{
    Range channels = schedule->axes.items[schedule->axes.count - 2];
    schedule->lengths[schedule->axes.count - 2] = channels.end;
    channels.index->spread.tiles = (int)channels.end->low;
}

/* The rows that the lanes of a stencil walk down before they move along; 1 if they do not. */
static int choose_walk(Chooser *c, Ranges axes, Block body)
{
    if (axes.count < 2 || axes.items[axes.count - 2].end->high <= MOST_CHANNELS)
        return 1;
    Range row = axes.items[axes.count - 2];
    Accesses accesses = block_accesses(c->ctx, body);
    EACH (write, accesses.writes)
        if (touches(accesses.reads, (*write)->tensor))
            return 1;
    if (!is_fixed(c->ctx, row) || !is_fixed(c->ctx, axes.items[axes.count - 1]) ||
        !has_window_along(c->ctx, accesses.reads, row.index))
        return 1;
    return (int)CHOOSE(c, "band",
                       "rows share their subtotals, and more at once would defeat the prefetcher",
                       8, 4, 16, 1);
}

/* Rows that are whole pages apart share their sets in the first cache, which then holds only a few.
 */
static Expr *rows_in_band(Context *ctx, Block body, Var *row, int band)
{
    enum { PAGE_BYTES = 4096, ROWS_IN_A_SET = 3 };
    const Expr *write = block_accesses(ctx, body).writes.items[0];
    Expr *step = load_step(ctx, write, row);
    if (!step || !is_known_on_entry(ctx, step) || band <= ROWS_IN_A_SET)
        return expr_int(ctx, band);
    Expr *rest =
        expr_binary(ctx, OP_MOD, step, expr_int(ctx, PAGE_BYTES / type_info[write->stored].bytes));
    return expr_select(ctx, expr_binary(ctx, OP_EQ, rest, expr_int(ctx, 0)),
                       expr_int(ctx, ROWS_IN_A_SET), expr_int(ctx, band));
}

static bool is_interleaved(Context *ctx, Block body, Var *lane)
{
    Exprs loads = all_accesses(ctx, block_accesses(ctx, body));
    EACH (load, loads) {
        const Expr *step = load_step(ctx, *load, lane);
        if (step && is_close_step(step))
            return true;
    }
    return false;
}

/* For integers that a register holds `packed` times as many of. */
static void map_narrow(Chooser *c, Schedule *schedule, int packed, int width)
{
    Context *ctx = c->ctx;
    Ranges axes = schedule->axes;
    Block body = schedule->body;
    Range lane = axes.items[axes.count - 1];
    unroll_small_loops(ctx, body);
    bool has_channels = find_channels(ctx, axes, body);
    int band = has_channels ? 1 : choose_walk(c, axes, body);
    int64_t vectors =
        band == 1 && is_interleaved(ctx, body, lane.index)
            ? CHOOSE(c, "tiles", "a second vector hides the latency of the shuffles", 2, 1)
            : CHOOSE(c, "tiles", "one vector holds many narrow integers", 1, 2, band > 1 ? -1 : 4);
    lane.index->spread = (Spread){1, tiles_within(packed * (int)vectors, lane.end, width), width};
    int64_t points = round_up(choose_block(c, 4096), spread_span(lane.index->spread));
    if (band > 1) {
        Var *row = axes.items[axes.count - 2].index;
        row->walked_rows = band;
        schedule->lengths = last_lengths(ctx, axes, band, points);
        if (block_cost(c->s, body, lane.index) <= LIGHT_BODY)
            schedule->lengths[axes.count - 2] = rows_in_band(ctx, body, row, band);
        return;
    }
    schedule->lengths = lengths_for_work(ctx, axes, expr_int(ctx, points));
    if (has_channels)
        unroll_channels(schedule);
    else
        offer_streaming(c, body, lane, (Ranges){0});
}

static void map_on_cpu(Chooser *c, Schedule *schedule)
{
    Context *ctx = c->ctx;
    Ranges axes = schedule->axes;
    Block body = schedule->body;
    Range lane = axes.items[axes.count - 1];
    int packed = has_vectors(c->s) ? narrow_tiles(ctx, c->machine, body, lane.index) : 1;
    if (packed > 1 && choose_width(c, body) > 1) {
        map_narrow(c, schedule, packed, choose_width(c, body));
        return;
    }
    bool has_own_lanes = any_wants_own_lanes(c, body, lane.index);
    int copies = has_own_lanes ? 0 : unroll_small_loops(ctx, body);
    bool has_loops = copies == 0;
    bool has_channels = !has_loops && find_channels(ctx, axes, body);
    bool has_rows = has_loops && !has_own_lanes && find_reuse(ctx, axes, body);
    int64_t block = choose_block(c, 4096);
    int width = choose_width(c, body);
    int tiles = has_loops ? tiles_with_loops(c, body, lane.index, has_rows)
                          : flat_tiles(c, body, lane.index, width, copies + has_channels);
    lane.index->spread = (Spread){1, tiles_within(tiles, lane.end, width), width};
    if (!has_channels)
        offer_streaming(c, body, lane, (Ranges){0});

    /* Inner loops make a point expensive, but a short run along memory would waste cache lines. */
    int64_t points = has_loops && body.items[0]->kind != STMT_NEST ? block / 16 : block;
    points = round_up(points < 1 ? 1 : points, spread_span(lane.index->spread));
    schedule->lengths = lengths_for_work(ctx, axes, expr_int(ctx, points));
    if (has_rows) {
        int rows = (int)smaller_of(
            CHOOSE(c, "rows", "rows that go together share their loads", 4, 1, 2), 8);
        schedule->lengths = last_lengths(ctx, axes, rows, points);
        axes.items[axes.count - 2].index->spread.tiles = rows;
    } else if (has_channels) {
        unroll_channels(schedule);
    }
    offer_prefetching_blocks(c, body, lane.index);
}

/* The largest square that local memory holds of any one operand. */
static int largest_edge(const Chooser *c, Block body)
{
    Exprs reads = block_accesses(c->ctx, body).reads;
    int64_t edge = 64;
    EACH (read, reads)
        while (edge > 8 &&
               edge * (edge + 1) * type_info[(*read)->stored].bytes > c->machine->local_bytes)
            edge /= 2;
    return (int)edge;
}

static void transpose_on_gpu(Chooser *c, Schedule *schedule)
{
    int workers = choose_workers(c);
    int edge = (int)smaller_of(CHOOSE(c, "edge", "the larger square makes longer runs",
                                      largest_edge(c, schedule->body), 32),
                               64);
    int width = (int)smaller_of(choose_width(c, schedule->body), edge);
    int along = (int)smaller_of(workers, edge / width);
    int down = (int)smaller_of(workers / along, edge);
    schedule->form = FORM_TRANSPOSE;
    schedule->workers = along * down;
    schedule->lengths = last_lengths(c->ctx, schedule->axes, edge, edge);
    schedule->square[0] = (Spread){down, (int)smaller_of(4, edge / down), 1};
    schedule->square[1] = (Spread){along, 1, width};
}

/* Without fast local memory, a worker shares loads among rows in its own registers. */
static int rows_of_a_worker(Chooser *c, Ranges axes, Block body)
{
    bool shares = machine_processor(c->machine)->lacks_sram && axes.count > 1 &&
                  find_reuse(c->ctx, axes, body);
    return shares ? (int)CHOOSE(c, "tile_m", "rows that go together share their loads", 4, 2, 1)
                  : 1;
}

static void map_on_gpu(Chooser *c, Schedule *schedule)
{
    static const char bound[] = "an expensive formula gains nothing from more elements a worker";
    Ranges axes = schedule->axes;
    Block body = schedule->body;
    Range lane = axes.items[axes.count - 1];
    int workers = choose_workers(c);
    bool has_loops = has_inner_loops(body);
    bool is_expensive = !has_loops && block_cost(c->s, body, lane.index) > EXPENSIVE_ON_A_GPU;
    int width = is_expensive ? (int)CHOOSE(c, "width", bound, 1, 2, 4) : choose_width(c, body);
    width = (int)smaller_of(width, power_of_two_above(lane.end->high));
    int tiles = has_loops      ? 1
                : is_expensive ? (int)CHOOSE(c, "tiles", bound, 1, 2)
                               : (int)CHOOSE(c, "tiles", "each worker has several loads in flight",
                                             width > 1 ? 2 : 4, 1, 2, 4);
    int along = (int)power_of_two_above(tiles_within(workers, lane.end, width));
    if (axes.count > 1 && lane.end->op != OP_CONST)
        along = workers /
                (int)smaller_of(workers,
                                CHOOSE(c, "rows", "rows of open length may be short", 4, 1, 16));
    lane.index->spread =
        (Spread){along, tiles_within(tiles, lane.end, (int64_t)along * width), width};
    Spread down = in_order;
    if (axes.count > 1) {
        down = (Spread){
            workers / along,
            has_loops ? rows_of_a_worker(c, axes, body) : tiles / lane.index->spread.tiles, 1};
        axes.items[axes.count - 2].index->spread = down;
    }
    schedule->workers = along * down.workers;
    schedule->lengths =
        last_lengths(c->ctx, axes, spread_span(down), spread_span(lane.index->spread));
}

void choose_map(Chooser *c, Schedule *schedule)
{
    Ranges axes = schedule->axes;
    Block body = schedule->body;
    if (axes.count == 0) {
        spread_inside(c->s, body, (Style){1, 0, 1});
        return;
    }
    bool may_swap = !schedule->border.count;
    bool transposes = may_swap && !has_inner_loops(body) && find_transposition(c->ctx, axes, body);
    if (may_swap && !transposes && choose_window(c, schedule))
        return;
    if (transposes && machine_processor(c->machine)->lacks_sram)
        transposes = CHOOSE(c, "pack", "local memory is no faster than the cache", 0, 1);
    if (c->s->is_gpu)
        (transposes ? transpose_on_gpu : map_on_gpu)(c, schedule);
    else
        (transposes ? transpose_on_cpu : map_on_cpu)(c, schedule);
    Var *lane = axes.items[axes.count - 1].index;
    spread_inside(c->s, body, (Style){1, 0, lane->spread.width, lane});
    schedule->turns_inside_out = !c->s->is_gpu && has_lone_nest(c->ctx, axes, body);
}
