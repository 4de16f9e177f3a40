/* A pipeline of stencils, with a line buffer for each stage:
 *
 *     for each strip of rows, and tile of columns          one program each
 *         for each band of a few rows
 *             for each stage
 *                 compute the rows that the band needs and the buffer lacks
 *             compute the band, and prefetch the inputs of the next
 *
 * The first band of a strip fills the buffers, and each later one replaces their oldest rows. */
#include "schedule/build/pipeline.h"

#include "ir/narrow.h"

#include <assert.h>

/* The part of one of a stage's axes that is computed in this step. */
static Range needed_part(const Piper *piper, Range axis, Region region)
{
    Context *ctx = piper->ctx;
    if (region.axis < 0)
        return axis;
    Range tile = piper->tiles[region.axis];
    Expr *one = expr_int(ctx, 1);
    if (region_is_identity(region) &&
        index_equal(ctx, axis.end, piper->schedule->axes.items[region.axis].end))
        return (Range){axis.index, tile.start, tile.end};
    Expr *start = region_start(ctx, region, tile.start);
    if (rolls(piper, region) && region.high - region.low + 1 > region.scale)
        start = expr_select(ctx, piper->is_first, start,
                            region_end(ctx, region, expr_sub(ctx, tile.start, one)));
    Expr *end = region_end(ctx, region, expr_sub(ctx, tile.end, one));
    return (Range){axis.index, at_least(ctx, start, 0), at_most(ctx, end, axis.end)};
}

/* Adds the loops over `ranges`, with the lanes innermost. A range of one position needs no loop,
 * and channels are merged with the lanes or else unrolled, as the rows of a band are. */
static void add_loops(const Piper *piper, Block *out, Ranges ranges, int lane, int row, Block body)
{
    Context *ctx = piper->ctx;
    Range lanes = ranges.items[lane];
    Spread spread = lanes.index->spread;
    Block border = {0};
    if (lane == ranges.count - 2 &&
        (merge_ranges(ctx, &body, lanes, ranges.items[lane + 1], &lanes) ||
         (spread.workers == 1 &&
          merge_inside_border(ctx, &body, lanes, ranges.items[lane + 1], &lanes, &border))))
        ranges.count--;
    lanes.index->spread = spread;
    Ranges loops = {0}, channels = {0};
    for (int a = 0; a < ranges.count; a++) {
        Range range = ranges.items[a];
        const Expr *extent = range_extent(ctx, range);
        if (a == lane)
            continue;
        if (a == row && piper->schedule->pipeline.band > 1) {
            range.index->spread.tiles = piper->schedule->pipeline.band;
            PUSH(ctx, loops, range);
        } else if (expr_is_int(extent, 1)) {
            body = substitute_in(ctx, body, range.index, range.start);
            EACH (hint, lanes.index->ahead)
                *hint = expr_substitute(ctx, *hint, range.index, range.start);
        } else if (extent->op == OP_CONST && extent->low > 1 && extent->low <= MOST_CHANNELS &&
                   !channels.count) {
            range.index->spread.tiles = (int)extent->low;
            lanes.index->spread.tiles =
                spread.width == 1 ? 1 : narrow_tiles(ctx, piper->machine, body, lanes.index);
            PUSH(ctx, channels, range);
        } else {
            PUSH(ctx, loops, range);
        }
    }
    APPEND(ctx, loops, channels);
    PUSH(ctx, loops, lanes);
    nest_add(ctx, out, loops, body);
    if (border.count) {
        Block rows = {0};
        nest_add(ctx, &rows, (Ranges){ranges.items, lane, lane}, border);
        PUSH(ctx, *out, with_own_indices(&(Rewriter){ctx}, rows).items[0]);
    }
}

static Range named_tile(Context *ctx, Block *block, Range tile)
{
    const char *name = tile.index->name;
    if (range_extent(ctx, tile)->op == OP_CONST)
        return tile;
    Expr *start = named_in(ctx, block, format_text(ctx, "%s_start", name), tile.start);
    return (Range){tile.index, start,
                   named_in(ctx, block, format_text(ctx, "%s_end", name), tile.end)};
}

/* Opens the loop over a strip's bands, and gives the rows of one. */
static Range enter_band(Piper *piper, Block **block, Range strip)
{
    Context *ctx = piper->ctx;
    Expr *rows = expr_int(ctx, piper->schedule->pipeline.band);
    Expr *count = expr_ceil_div(ctx, at_least(ctx, range_extent(ctx, strip), 0), rows);
    Range band = range_to(ctx, "band", count, in_order);
    Stmt *loop = block_add(ctx, *block, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, band);
    *block = &loop->body;
    piper->is_first = expr_binary(ctx, OP_EQ, expr_var(ctx, band.index), band.start);
    Expr *top =
        named_in(ctx, *block, "top",
                 expr_add(ctx, strip.start, expr_mul(ctx, expr_var(ctx, band.index), rows)));
    Expr *bottom = expr_add(ctx, top, rows);
    if (rows->low > 1)
        bottom = named_in(ctx, *block, "bottom", at_most(ctx, bottom, strip.end));
    return (Range){strip.index, top, bottom};
}

static void add_programs(Piper *piper, Stmt *launch)
{
    Context *ctx = piper->ctx;
    const Schedule *schedule = piper->schedule;
    for (int a = 0; a < schedule->axes.count; a++) {
        Range tile = schedule->axes.items[a];
        Expr *length = schedule->lengths[a];
        if (length != at_least(ctx, tile.end, 1))
            tile = grid_tile(ctx, launch, tile, length);
        if (expr_is_int(length, 1) && tile.end != schedule->axes.items[a].end)
            tile.end = expr_add(ctx, tile.start, length);
        piper->tiles[a] = named_tile(ctx, &launch->body, tile);
    }
}

/* Whether two loads differ only by constant shifts along the axes. `is_later` then says whether the
 * first is the further on. */
static bool are_neighbours(Context *ctx, const Expr *a, const Expr *b, bool *is_later)
{
    int64_t order = 0;
    for (int d = 0; d < a->count && a->tensor == b->tensor; d++) {
        const Expr *gap = index_simplify(ctx, expr_sub(ctx, a->args[d], b->args[d]));
        if (gap->op != OP_CONST || (gap->low && !a->args[d]->indices.count))
            return false;
        order = order ? order : gap->low;
    }
    *is_later = order > 0;
    return a->tensor == b->tensor;
}

/* Of neighbours in a window that slides with the rows, only the last is new. */
static void add_hint(Context *ctx, Exprs *hints, Expr *load, Var *row)
{
    EACH (hint, *hints) {
        bool is_later;
        if (load_step(ctx, load, row) && are_neighbours(ctx, load, *hint, &is_later)) {
            *hint = is_later ? load : *hint;
            return;
        }
    }
    PUSH(ctx, *hints, load);
}

/* The position on an axis that is as far along it as the lanes are along theirs. */
static Expr *as_far_along(Context *ctx, Range axis, Range lanes)
{
    enum { FRACTION_BITS = 16 };
    Expr *scaled = expr_mul(ctx, axis.end, expr_int(ctx, 1 << FRACTION_BITS));
    Expr *pace =
        expr_named(ctx, "pace", expr_binary(ctx, OP_QUOT, scaled, at_least(ctx, lanes.end, 1)));
    return expr_binary(ctx, OP_SHR, expr_mul(ctx, expr_var(ctx, lanes.index), pace),
                       expr_int(ctx, FRACTION_BITS));
}

/* Where on one of its axes a stage is in the next step, by the result's indices; NULL if there is
 * no telling. The result's lanes go through a whole row at its own pace. */
static Expr *in_next_step(const Piper *piper, const Stage *stage, int a)
{
    Context *ctx = piper->ctx;
    const Schedule *schedule = piper->schedule;
    Region region = stage->regions[a];
    Range axis = stage->axes.items[a], lanes = schedule->axes.items[schedule->axes.count - 1];
    int along = long_axis(stage->axes);
    if (a >= along && stage->regions[along].axis < 0 && schedule->pipeline.table_room)
        return a == along ? as_far_along(ctx, axis, lanes) : axis.start;
    if (region.axis < 0 || region.axis >= schedule->axes.count || region.scale != region.divisor)
        return NULL;
    Expr *at = expr_var(ctx, schedule->axes.items[region.axis].index);
    if (!rolls(piper, region))
        return at;
    return region_end(ctx, region, expr_add(ctx, at, expr_int(ctx, schedule->pipeline.band - 1)));
}

/* Has the result's loop ask for the last rows that a stage will read in the next step. */
static void prefetch_inputs(const Piper *piper, const Stage *stage)
{
    Context *ctx = piper->ctx;
    const Schedule *schedule = piper->schedule;
    Rewriter next = {ctx};
    for (int a = 0; a < stage->axes.count; a++) {
        Expr *at = in_next_step(piper, stage, a);
        if (!at)
            return;
        map_put(ctx, &next.done, expr_var(ctx, stage->axes.items[a].index), at);
    }
    Var *last = stage->axes.items[stage->axes.count - 1].index;
    Var *lane = schedule->axes.items[schedule->axes.count - 1].index;
    Var *row = schedule->axes.items[schedule->pipeline.rolling].index;
    Exprs reads = block_accesses(ctx, stage->body).reads;
    EACH (read, reads) {
        Expr *inside = away_from_edges(ctx, *read), *hint = rewrite(&next, inside);
        int followed = 0;
        EACH (axis, schedule->axes)
            followed += expr_uses(hint, axis->index);
        if (hint->op == OP_LOAD && tensor_is_param(hint->tensor) &&
            followed == hint->indices.count && expr_uses(hint, row) &&
            (schedule->pipeline.table_room
                 ? expr_uses(hint, lane) && is_contiguous(ctx, inside, last)
                 : is_contiguous(ctx, hint, lane)) &&
            expr_find(ctx, hint, OP_LOAD).count == 1 && !uses_variables(ctx, hint))
            add_hint(ctx, &lane->ahead, hint, row);
    }
}

static void add_stage(Piper *piper, Block *step, const Stage *stage)
{
    add_buffers(piper, stage);
    Ranges parts = {0};
    int row = -1;
    for (int a = 0; a < stage->axes.count; a++) {
        PUSH(piper->ctx, parts, needed_part(piper, stage->axes.items[a], stage->regions[a]));
        row = rolls(piper, stage->regions[a]) ? a : row;
    }
    assert(parts.count);
    add_loops(piper, step, parts, long_axis(stage->axes), row, in_buffers(piper, stage->body));
    if (piper->schedule->pipeline.prefetches)
        prefetch_inputs(piper, stage);
}

void build_pipeline(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    int count = schedule->axes.count;
    Piper piper = {ctx, s->machine, schedule, NEW_ARRAY(ctx, Range, count)};
    add_programs(&piper, launch);
    Block bands = {0}, *step = &bands;
    int rolling = schedule->pipeline.rolling, lane = long_axis(schedule->axes);
    if (rolling >= 0)
        piper.tiles[rolling] = enter_band(&piper, &step, piper.tiles[rolling]);
    EACH (stage, schedule->pipeline.stages)
        add_stage(&piper, step, stage);
    Block body = in_buffers(&piper, schedule->body);
    if (schedule->pipeline.table_room)
        body = with_tables(&piper, body, piper.tiles[lane]);
    add_loops(&piper, step, (Ranges){piper.tiles, count, count}, lane, rolling, body);
    APPEND(ctx, launch->body, piper.setup);
    APPEND(ctx, launch->body, bands);
}
