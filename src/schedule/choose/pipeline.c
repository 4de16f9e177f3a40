/* The tiles of a pipeline. A CPU's program steps down a strip of rows, and each stage keeps only
 * the rows that are still needed, in a line buffer as wide as the tile and its halo. */
#include "ir/narrow.h"
#include "schedule/choose/choose.h"

/* Line buffers should stay well inside the second cache. */
enum { BUFFER_BYTES = 256 << 10, WIDEST_TILE = 4096, MIDDLE_TILE = 32 };

/* The elements of a row that is needed whole, and whose length is open. */
enum { WHOLE_ROW = 1 << 14, WHOLE_BAND_BYTES = 1 << 20 };

/* In instructions. More expensive bodies have enough work in flight with fewer vectors. */
enum { LIGHT_STAGE = 24, HEAVY_STAGE = 120, SMALL_BAND_STAGE = 72 };

enum { WIDEST_VECTOR = 16, LARGEST_BAND = 8 };

/* A GPU's tile. A warp goes along each of its rows. */
enum { GPU_TILE_WIDTH = 64, GPU_TILE_HEIGHT = 16, GPU_TILE_DEPTH = 4, GPU_LINE = 1024 };

static bool has_halo_on(const Group *root, int axis)
{
    EACH (stage, root->inner)
        for (int a = 0; a < stage->axes.count; a++)
            if (stage->regions[a].axis == axis && !region_is_identity(stage->regions[a]))
                return true;
    return false;
}

static bool is_followed_by_all(const Group *root, int axis)
{
    EACH (stage, root->inner) {
        bool follows = false;
        for (int a = 0; a < stage->axes.count; a++)
            follows |= stage->regions[a].axis == axis;
        if (!follows)
            return false;
    }
    return true;
}

/* The first long axis with a halo, or else the last before the lanes. */
static int rolling_axis(const Group *root, int lane)
{
    int rolling = -1;
    for (int a = 0; a < lane; a++) {
        if (root->axes.items[a].end->high <= MOST_CHANNELS)
            continue;
        rolling = a;
        if (has_halo_on(root, a))
            break;
    }
    return rolling;
}

/* `counts` has how many positions of each of the root's axes are in hand at once; 0 is all. */
static int64_t *buffer_extents(Chooser *c, const Group *stage, const int64_t *counts)
{
    int64_t *extents = NEW_ARRAY(c->ctx, int64_t, stage->axes.count);
    for (int a = 0; a < stage->axes.count; a++) {
        Region region = stage->regions[a];
        bool is_whole = region.axis < 0 || !counts[region.axis];
        extents[a] =
            is_whole ? stage->axes.items[a].end->high : region_extent(region, counts[region.axis]);
        extents[a] = extents[a] < 1 ? 1 : smaller_of(extents[a], WHOLE_ROW);
    }
    return extents;
}

static Exprs results_of(Context *ctx, const Group *stage)
{
    Exprs results = {0};
    EACH (write, stage->accesses.writes)
        if (!map_get(&stage->own, (*write)->tensor))
            PUSH(ctx, results, *write);
    return results;
}

static double buffer_bytes(Chooser *c, const Group *root, const int64_t *counts)
{
    double total = 0;
    EACH (stage, root->inner) {
        const int64_t *extents = buffer_extents(c, stage, counts);
        Exprs results = results_of(c->ctx, stage);
        EACH (result, results) {
            double bytes = type_info[(*result)->stored].bytes;
            for (int a = 0; a < stage->axes.count; a++)
                bytes *= (double)extents[a];
            total += bytes;
        }
    }
    return total;
}

static bool needs_whole_rows(const Group *root)
{
    EACH (stage, root->inner)
        if (stage->regions[long_axis(stage->axes)].axis == REGION_WHOLE)
            return true;
    return false;
}

static int64_t choose_tile_width(Chooser *c, const Group *root, int64_t *counts, int lane)
{
    double room = (double)smaller_of(BUFFER_BYTES, c->machine->local_bytes / 2);
    for (counts[lane] = WIDEST_TILE; counts[lane] > WIDEST_VECTOR; counts[lane] /= 2)
        if (buffer_bytes(c, root, counts) <= room)
            break;
    int64_t usual = counts[lane];
    return CHOOSE(c, "columns", "the widest tile whose line buffers stay in the second cache",
                  usual, usual >= 4 * WIDEST_VECTOR ? usual / 4 : -1,
                  usual >= 8 * WIDEST_VECTOR ? usual / 8 : -1);
}

/* Of the most expensive stage, with the result's channels unrolled. */
static int64_t highest_cost(Chooser *c, const Group *root)
{
    Groups members = group_members(c->ctx, root);
    int64_t highest = 0;
    EACH (member, members) {
        int64_t cost = 0;
        EACH (stmt, member->statements)
            cost += expr_cost(c->s, (*stmt)->value);
        EACH (axis, member->axes)
            cost *= axis->end->high <= MOST_CHANNELS ? axis->end->high : 1;
        highest = cost > highest ? cost : highest;
    }
    return highest;
}

/* Whole rows are long, so a band of them may take more memory than it is worth. */
static int choose_band_of_whole_rows(Chooser *c, const Group *root, int64_t *counts, int rolling)
{
    counts[rolling] = 4;
    bool fits = buffer_bytes(c, root, counts) <=
                (double)smaller_of(WHOLE_BAND_BYTES, c->machine->local_bytes / 2);
    bool is_light = highest_cost(c, root) <= 4 * SMALL_BAND_STAGE;
    int64_t band = CHOOSE(c, "band", "rows that are computed together share their tables",
                          fits && is_light ? 4 : 1, 1, fits ? 4 : -1);
    return (int)smaller_of(band, LARGEST_BAND);
}

static int choose_band(Chooser *c, const Group *root, int64_t *counts, int rolling)
{
    if (rolling != long_axis(root->axes) - 1 || !has_vectors(c->s))
        return 1;
    if (!has_halo_on(root, rolling))
        return needs_whole_rows(root) ? choose_band_of_whole_rows(c, root, counts, rolling) : 1;
    int64_t cost = highest_cost(c, root);
    int64_t usual = cost <= SMALL_BAND_STAGE ? 4 : cost <= 4 * SMALL_BAND_STAGE ? 2 : 1;
    int64_t band = CHOOSE(
        c, "band", "rows that are computed together share their loads, if they fit the registers",
        usual, 4, 2, 1, usual == 4 ? 6 : -1);
    return (int)smaller_of(band, LARGEST_BAND);
}

/* Gives how many positions of each axis are in hand at once. */
static int64_t *choose_tiles(Chooser *c, const Group *root, Schedule *schedule)
{
    Context *ctx = c->ctx;
    int lane = long_axis(root->axes), rolling = rolling_axis(root, lane);
    int64_t *counts = NEW_ARRAY(ctx, int64_t, root->axes.count);
    Expr **lengths = schedule->lengths = NEW_ARRAY(ctx, Expr *, root->axes.count);
    for (int a = 0; a < root->axes.count; a++) {
        int64_t most = root->axes.items[a].end->high;
        if (a < rolling && is_followed_by_all(root, a) && !has_halo_on(root, a))
            counts[a] = 1;
        else
            counts[a] = a == rolling || most < 1 ? 1 : smaller_of(most, MIDDLE_TILE);
        lengths[a] = expr_int(ctx, counts[a]);
    }
    Pipeline *pipeline = &schedule->pipeline;
    pipeline->rolling = rolling;
    pipeline->band = 1;
    if (rolling >= 0) {
        pipeline->band = choose_band(c, root, counts, rolling);
        counts[rolling] = pipeline->band;
        int64_t rows = CHOOSE(
            c, "rows", "each strip computes its halo again, and threads share out the strips", 128,
            32, 512);
        lengths[rolling] = expr_int(ctx, round_up(rows, pipeline->band));
        pipeline->prefetches = choose_prefetching(c);
    }
    Expr *end = root->axes.items[lane].end;
    if (needs_whole_rows(root)) {
        for (int a = lane; a < root->axes.count; a++)
            counts[a] = 0;
        lengths[lane] = at_least(ctx, end, 1);
    } else {
        counts[lane] = smaller_of(choose_tile_width(c, root, counts, lane), end->high);
        lengths[lane] = expr_int(ctx, counts[lane]);
    }
    return counts;
}

/* A GPU's program holds a whole tile of each stage in shared memory. */
static int64_t *choose_gpu_tiles(Chooser *c, const Group *root, Schedule *schedule)
{
    static const char reason[] = "the halo is a small part of a tile that fits in shared memory";
    int lane = long_axis(root->axes);
    int64_t *counts = NEW_ARRAY(c->ctx, int64_t, root->axes.count);
    bool has_rows = false;
    schedule->workers = choose_workers(c);
    schedule->pipeline = (Pipeline){.rolling = -1, .band = 1};
    schedule->lengths = NEW_ARRAY(c->ctx, Expr *, root->axes.count);
    for (int a = root->axes.count - 1; a >= 0; a--) {
        int64_t most = root->axes.items[a].end->high;
        if (a == lane)
            counts[a] = CHOOSE(c, "columns", reason, lane ? GPU_TILE_WIDTH : GPU_LINE,
                               GPU_TILE_WIDTH / 2, 2 * GPU_TILE_WIDTH);
        else if (most <= MOST_CHANNELS)
            counts[a] = a > lane || has_halo_on(root, a) || !is_followed_by_all(root, a) ? most : 1;
        else if (has_rows)
            counts[a] = has_halo_on(root, a) ? GPU_TILE_DEPTH : 1;
        else
            counts[a] = CHOOSE(c, "rows", reason, GPU_TILE_HEIGHT, GPU_TILE_HEIGHT / 4,
                               2 * GPU_TILE_HEIGHT);
        has_rows |= a < lane && most > MOST_CHANNELS;
        counts[a] = most < 1 ? 1 : smaller_of(counts[a], most);
        schedule->lengths[a] = expr_int(c->ctx, counts[a]);
    }
    return counts;
}

/* The workers go along the lanes' axis, and down the long one before it. */
static void deal_to_workers(Chooser *c, Ranges axes, Block body, int workers)
{
    int lane = long_axis(axes), row = long_axis((Ranges){axes.items, lane, lane});
    int along = row < 0 ? workers : (int)smaller_of(workers, WARP);
    axes.items[lane].index->spread.workers = along;
    if (row >= 0)
        axes.items[row].index->spread.workers = workers / along;
    spread_inside(c->s, body, (Style){1, 0, 1, axes.items[lane].index});
}

/* `most` is the setting, which a more expensive body takes less of. */
static void deal_stage(Chooser *c, Ranges axes, Block body, int most, int width)
{
    Range lane = axes.items[long_axis(axes)];
    bool has_loops = !unroll_small_loops(c->ctx, body);
    double cost = has_loops ? 0 : block_cost(c->s, body, lane.index);
    int tiles = cost <= LIGHT_STAGE ? most : cost <= HEAVY_STAGE ? most / 2 : most / 4;
    int packed = width > 1 ? narrow_tiles(c->ctx, c->machine, body, lane.index) : 1;
    tiles = packed > 1 ? packed * (tiles > 4 ? tiles / 4 : 1) : tiles < 1 ? 1 : tiles;
    lane.index->spread = (Spread){1, tiles_within(tiles, lane.end, width), width};
    spread_inside(c->s, body, (Style){1, 0, width, lane.index});
}

static Stage stage_of(Chooser *c, const Group *group, const int64_t *counts)
{
    Context *ctx = c->ctx;
    int64_t *extents = buffer_extents(c, group, counts);
    Region *regions = duplicate(ctx, group->regions, (size_t)group->axes.count * sizeof(Region));
    for (int a = 0; a < group->axes.count; a++) {
        if (regions[a].axis >= 0 && counts[regions[a].axis])
            continue;
        regions[a].axis = REGION_WHOLE;
        assume(c, ASSUME_FUSED, is_at_most(ctx, group->axes.items[a].end, extents[a]));
    }
    Block body = group_body(c->s, group);
    return (Stage){group->axes, regions, extents, block_accesses(ctx, body).writes, body};
}

/* The lanes run along the channels too, so that stores are contiguous and the elements that
 * neighbouring lanes gather lie close together. */
static void merge_channels(Context *ctx, Schedule *schedule)
{
    Range *lane = &schedule->axes.items[schedule->axes.count - 2], channels = lane[1];
    Range both = range_to(ctx, lane->index->name,
                          expr_mul(ctx, at_least(ctx, lane->end, 0), channels.end), in_order);
    Expr *at = expr_var(ctx, both.index);
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, expr_var(ctx, lane->index),
            expr_binary(ctx, OP_FLOORDIV, at, channels.end));
    map_put(ctx, &rewriter.done, expr_var(ctx, channels.index),
            expr_binary(ctx, OP_MOD, at, channels.end));
    schedule->body = block_rewrite(&rewriter, schedule->body);
    schedule->lengths[lane - schedule->axes.items] = at_least(ctx, both.end, 1);
    *lane = both;
    schedule->axes.count--;
}

/* Where the result gathers from whole rows, the subscripts and weights are the same in each. */
static void choose_tables(Chooser *c, const Group *group, Schedule *schedule)
{
    if (!needs_whole_rows(group) || schedule->pipeline.rolling < 0 || !has_vectors(c->s) ||
        !CHOOSE(c, "tables", "what is the same in every row is computed once for a strip", 1, 0))
        return;
    int lane = long_axis(schedule->axes);
    Range last = schedule->axes.items[schedule->axes.count - 1];
    int64_t room = WHOLE_ROW;
    if (lane == schedule->axes.count - 2 && last.end->op == OP_CONST && last.end->low > 0) {
        merge_channels(c->ctx, schedule);
        room *= last.end->low;
    }
    Expr *end = schedule->axes.items[lane].end;
    schedule->pipeline.table_room = smaller_of(room, end->high);
    assume(c, ASSUME_FUSED, is_at_most(c->ctx, end, room));
}

static void choose_for_gpu(Chooser *c, const Group *group, Schedule *schedule)
{
    int64_t *counts = choose_gpu_tiles(c, group, schedule);
    EACH (inner, group->inner) {
        Stage stage = stage_of(c, inner, counts);
        deal_to_workers(c, stage.axes, stage.body, schedule->workers);
        PUSH(c->ctx, schedule->pipeline.stages, stage);
    }
    deal_to_workers(c, schedule->axes, schedule->body, schedule->workers);
}

static void choose_for_cpu(Chooser *c, const Group *group, Schedule *schedule)
{
    Context *ctx = c->ctx;
    int64_t *counts = choose_tiles(c, group, schedule);
    if (buffer_bytes(c, group, counts) > (double)c->machine->local_bytes / 2)
        assume(c, ASSUME_FUSED, expr_bool(ctx, false));
    choose_tables(c, group, schedule);
    int width = choose_vector_width(c, schedule->body);
    int tiles = schedule->pipeline.band > 1
                    ? 1
                    : (int)CHOOSE(c, "tiles", "enough vectors to hide the latency of a light stage",
                                  4, 2, 8);
    EACH (inner, group->inner) {
        Stage stage = stage_of(c, inner, counts);
        deal_stage(c, stage.axes, stage.body, tiles, width);
        PUSH(ctx, schedule->pipeline.stages, stage);
    }
    deal_stage(c, schedule->axes, schedule->body, tiles, width);
    Ranges axes = schedule->axes;
    int lane = long_axis(axes);
    if (lane == axes.count - 1)
        offer_streaming(c, schedule->body, axes.items[lane], (Ranges){axes.items, lane, lane});
}

void choose_pipeline(Chooser *c, const Group *group, Schedule *schedule)
{
    schedule->form = FORM_PIPELINE;
    schedule->axes = group->axes;
    schedule->axes.items =
        duplicate(c->ctx, group->axes.items, (size_t)group->axes.count * sizeof(Range));
    schedule->body = group_body(c->s, group);
    (c->s->is_gpu ? choose_for_gpu : choose_for_cpu)(c, group, schedule);
}
