/* A pipeline of stencils, with a line buffer for each stage:
 *
 *     for each strip of rows, and tile of columns          one program each
 *         for each band of a few rows
 *             for each stage
 *                 compute the rows that the band needs and the buffer lacks
 *             compute the band, and prefetch the inputs of the next
 *
 * The first band of a strip fills the buffers, and each later one replaces their oldest rows. */
#include "schedule/build/build.h"

/* The rows of a buffer start on cache lines, and do not share their sets. */
enum { ROW_STEP = 16 };

/* Where a stage's elements lie, along each of its axes. */
typedef struct Buffer {
    const Stage *stage;
    const Expr *result;
    Expr **starts; /* the first position that the buffer holds; NULL where it rolls */
    Tensor *local;
} Buffer;

typedef struct Piper {
    Context *ctx;
    const Schedule *schedule;
    Range *tiles;   /* of each axis: what is in hand at once */
    Expr *is_first; /* band of the strip */
    Map buffers;    /* by tensor */
} Piper;

static bool rolls(const Piper *piper, Region region)
{
    return region.axis >= 0 && region.axis == piper->schedule->pipeline.rolling;
}

/* A subscript of -1 reads 0, as one outside the temporary does. */
static Expr *only_if(Context *ctx, Expr *a, Expr *b, Expr *subscript)
{
    return expr_select(ctx, expr_less(ctx, a, b), subscript, expr_int(ctx, -1));
}

static Expr *in_buffer(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    const Piper *piper = rewriter->data;
    const Buffer *buffer = expr->op == OP_LOAD ? map_get(&piper->buffers, expr->tensor) : NULL;
    if (!buffer)
        return expr;
    const Stage *stage = buffer->stage;
    Expr *subscripts[MAX_RANK];
    int checked = 0;
    for (int a = 0; a < stage->axes.count; a++) {
        int d = axis_position(buffer->result, stage->axes.items[a].index);
        Expr *at = expr->args[d];
        subscripts[a] = buffer->starts[a]
                            ? index_simplify(ctx, expr_sub(ctx, at, buffer->starts[a]))
                            : expr_binary(ctx, OP_MOD, at, buffer->local->dims[a]);
        if (!(expr->detail >> d & 1))
            continue;
        checked |= 1 << a;
        subscripts[a] = only_if(ctx, at, expr->tensor->dims[d], subscripts[a]);
        if (stage->regions[a].axis >= 0)
            subscripts[a] = only_if(ctx, expr_int(ctx, -1), at, subscripts[a]);
    }
    return expr_load(ctx, buffer->local, subscripts, checked);
}

static void add_buffers(Piper *piper, const Stage *stage)
{
    Context *ctx = piper->ctx;
    int count = stage->axes.count, lane = long_axis(stage->axes);
    Expr **starts = NEW_ARRAY(ctx, Expr *, count);
    int64_t *dims = duplicate(ctx, stage->extents, (size_t)count * sizeof(int64_t));
    dims[lane] = round_up(dims[lane], 2 * ROW_STEP) + ROW_STEP;
    for (int a = 0; a < count; a++) {
        Region region = stage->regions[a];
        if (region.axis < 0)
            starts[a] = expr_int(ctx, 0);
        else if (!rolls(piper, region))
            starts[a] = region_start(ctx, region, piper->tiles[region.axis].start);
    }
    EACH (result, stage->results) {
        const Tensor *tensor = (*result)->tensor;
        Buffer buffer = {stage, *result, starts,
                         local_new(ctx, format_text(ctx, "%s_rows", tensor->name), tensor->type,
                                   count, dims, 0)};
        map_put(ctx, &piper->buffers, tensor, duplicate(ctx, &buffer, sizeof buffer));
    }
}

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
    body = move_accesses(&(Rewriter){ctx, in_buffer, (void *)piper}, body);
    Range lanes = ranges.items[lane];
    Spread spread = lanes.index->spread;
    if (lane == ranges.count - 2 && merge_ranges(ctx, &body, lanes, ranges.items[lane + 1], &lanes))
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
            lanes.index->spread.tiles = 1;
            PUSH(ctx, channels, range);
        } else {
            PUSH(ctx, loops, range);
        }
    }
    EACH (range, channels)
        PUSH(ctx, loops, *range);
    PUSH(ctx, loops, lanes);
    nest_add(ctx, out, loops, body);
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

/* Gives the block for one step along the rolling axis. */
static Block *add_programs(Piper *piper, Stmt *launch)
{
    Context *ctx = piper->ctx;
    const Schedule *schedule = piper->schedule;
    for (int a = 0; a < schedule->axes.count; a++) {
        Range tile = grid_tile(ctx, launch, schedule->axes.items[a], schedule->lengths[a]);
        if (expr_is_int(schedule->lengths[a], 1))
            tile.end = expr_add(ctx, tile.start, schedule->lengths[a]);
        piper->tiles[a] = named_tile(ctx, &launch->body, tile);
    }
    Block *step = &launch->body;
    int rolling = schedule->pipeline.rolling;
    if (rolling >= 0)
        piper->tiles[rolling] = enter_band(piper, &step, piper->tiles[rolling]);
    return step;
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

static void add_hint(Context *ctx, Exprs *hints, Expr *load)
{
    EACH (hint, *hints) {
        bool is_later;
        if (are_neighbours(ctx, load, *hint, &is_later)) {
            *hint = is_later ? load : *hint;
            return;
        }
    }
    PUSH(ctx, *hints, load);
}

/* Has the result's loop ask for the last rows that a stage will read in the next step. */
static void prefetch_inputs(const Piper *piper, const Stage *stage)
{
    Context *ctx = piper->ctx;
    const Schedule *schedule = piper->schedule;
    Rewriter next = {ctx};
    for (int a = 0; a < stage->axes.count; a++) {
        Region region = stage->regions[a];
        if (region.axis < 0 || region.scale != region.divisor)
            return;
        Expr *at = expr_var(ctx, schedule->axes.items[region.axis].index);
        if (rolls(piper, region))
            at = region_end(ctx, region,
                            expr_add(ctx, at, expr_int(ctx, schedule->pipeline.band - 1)));
        map_put(ctx, &next.done, expr_var(ctx, stage->axes.items[a].index), at);
    }
    Var *lane = schedule->axes.items[schedule->axes.count - 1].index;
    Var *row = schedule->axes.items[schedule->pipeline.rolling].index;
    Exprs reads = block_accesses(ctx, stage->body).reads;
    EACH (read, reads) {
        Expr *hint = rewrite(&next, *read);
        int followed = 0;
        EACH (axis, schedule->axes)
            followed += expr_uses(hint, axis->index);
        if (tensor_is_param(hint->tensor) && followed == hint->indices.count &&
            expr_uses(hint, row) && is_contiguous(ctx, hint, lane) &&
            expr_find(ctx, hint, OP_LOAD).count == 1 && !uses_variables(ctx, hint))
            add_hint(ctx, &lane->ahead, hint);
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
    add_loops(piper, step, parts, long_axis(stage->axes), row, stage->body);
    if (piper->schedule->pipeline.prefetches)
        prefetch_inputs(piper, stage);
}

void build_pipeline(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    int count = schedule->axes.count;
    Piper piper = {ctx, schedule, NEW_ARRAY(ctx, Range, count)};
    Block *step = add_programs(&piper, launch);
    EACH (stage, schedule->pipeline.stages)
        add_stage(&piper, step, stage);
    add_loops(&piper, step, (Ranges){piper.tiles, count, count}, long_axis(schedule->axes),
              schedule->pipeline.rolling, schedule->body);
}
