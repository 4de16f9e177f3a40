/* A matrix product on a CPU, blocked for the caches:
 *
 *     for each block of the result              one program each
 *         for each K-block of the sum
 *             for each panel of the block's columns
 *                 pack the right operand, however that is computed, into the panel
 *                 for each register tile of rows: accumulate, and prefetch the next panel;
 *                     after the last K-block, apply the rest of the group as the epilogue
 */
#include "schedule/build/panels.h"

#include "ir/long_sum.h"

static Expr *either(Context *ctx, Expr *condition, int64_t if_true, int64_t if_false)
{
    return expr_select(ctx, condition, expr_int(ctx, if_true), expr_int(ctx, if_false));
}

static void store_if(Context *ctx, Block *block, Expr *condition, Stmt store)
{
    if (!expr_is_int(condition, false))
        block_add(ctx, &block_add(ctx, block, (Stmt){STMT_IF, .value = condition})->body, store);
}

/* One way to multiply a tile, and when it is taken. */
typedef struct MicroKernel {
    const char *name;
    Expr *when;
    int height;
    bool is_tiny;
} MicroKernel;

/* Adds one K-block of a product to `total`, a load in the tile's row and column. Rows past the edge
 * repeat the last one, so that every tile has all its rows. */
static void multiply(const Panels *tiler, Block *block, int number, Expr *total, Range columns,
                     Range depth, MicroKernel kernel)
{
    Context *ctx = tiler->s->ctx;
    bool is_tiny = kernel.is_tiny;
    Range rows = range_to(ctx, tiler->row->name, either(ctx, kernel.when, kernel.height, 0),
                          is_tiny ? in_order : (Spread){1, kernel.height, 1});
    Expr *i = expr_var(ctx, rows.index);
    Expr *j = expr_var(ctx, columns.index);
    Expr *k = expr_var(ctx, depth.index);
    Expr *row = expr_add(ctx, tiler->tile_rows.start, i);
    if (!index_is_multiple(ctx, tiler->rows.length, tiler->tile_m))
        row = at_most(ctx, row, expr_sub(ctx, tiler->rows.length, expr_int(ctx, 1)));
    Expr *left = map_get(&tiler->copies, operand_of(tiler, number, true));
    Expr *right = map_get(&tiler->copies, operand_of(tiler, number, false));
    left = with_indices(ctx, left, tiler->row, row, tiler->depth, k);
    right = with_indices(ctx, right, tiler->column, j, tiler->depth, k);
    Block body = {0};
    Expr *part =
        named_in(ctx, &body, "part",
                 is_tiny ? sum_of_halves(ctx, depth, left, right)
                         : contraction_sum(ctx, &tiler->products[number], depth, left, right));
    Stmt store = {STMT_ASSIGN, .target = with_indices(ctx, total, tiler->row, i, tiler->column, j),
                  .value = part};
    store_if(ctx, &body, tiler->is_first, store);
    store.mode = STORE_ADD;
    store_if(ctx, &body, expr_not(ctx, tiler->is_first), store);
    nest_add(ctx, block, (Ranges){(Range[]){rows, columns}, 2, 2}, body)->text = kernel.name;
}

/* The panel's width, in whole vectors. */
static Expr *padded_width(const Panels *tiler)
{
    Context *ctx = tiler->s->ctx;
    Expr *width = expr_int(ctx, tiler->lanes.width);
    return expr_mul(ctx, expr_ceil_div(ctx, tiler->panel.length, width), width);
}

/* Hints slow a tile down, so only the whole panels of a large operand get them. */
static Range prefetching_depth(const Panels *tiler, Block *block, int number)
{
    Context *ctx = tiler->s->ctx;
    Range depth = range_to(ctx, tiler->depth->name, tiler->k_block.length, in_order);
    prefetch_next_panel(tiler, block, number, depth.index);
    if (depth.index->ahead.count) {
        Expr *is_whole =
            expr_binary(ctx, OP_EQ, tiler->panel.length, expr_int(ctx, spread_span(tiler->lanes)));
        depth.index->ahead_when =
            named_in(ctx, block, "prefetches", expr_and(ctx, tiler->is_large, is_whole));
    }
    return depth;
}

static void multiply_panel(const Panels *tiler, Block *block, int number, Expr *total)
{
    Context *ctx = tiler->s->ctx;
    const char *column = tiler->column->name;
    Expr *is_usual = expr_not(ctx, expr_binary(ctx, OP_OR, tiler->is_tiny, tiler->is_short));
    Range depth = prefetching_depth(tiler, block, number);
    multiply(tiler, block, number, total, range_to(ctx, column, padded_width(tiler), tiler->lanes),
             depth, (MicroKernel){"micro_kernel", is_usual, tiler->tile_m});
    if (tiler->short_m) {
        depth = prefetching_depth(tiler, block, number);
        multiply(tiler, block, number, total,
                 range_to(ctx, column, padded_width(tiler), tiler->lanes), depth,
                 (MicroKernel){"short_micro_kernel", tiler->is_short, tiler->short_m});
    }
    if (tiler->has_pairs)
        multiply(tiler, block, number, total,
                 range_to(ctx, column, padded_width(tiler), (Spread){1, 1, tiler->lanes.width}),
                 range_to(ctx, tiler->depth->name, tiler->k_block.length, in_order),
                 (MicroKernel){"multiply_in_f32", tiler->is_tiny, tiler->tile_m, true});
}

/* After each run of K-blocks, a long sum's tile moves to a second one, in the upper half of the
 * same local. The last run leaves the whole sum where the epilogue expects it. */
static void end_run(const Panels *tiler, Block *block, Expr *tile)
{
    Context *ctx = tiler->s->ctx;
    if (expr_is_int(tiler->is_long, false) || !type_is_float(tile->type))
        return;
    Expr *run = expr_int(ctx, LONGEST_CHAIN);
    Expr *is_full = expr_binary(ctx, OP_EQ, expr_binary(ctx, OP_REM, tiler->number, run),
                                expr_int(ctx, LONGEST_CHAIN - 1));
    Expr *is_long = named_in(ctx, block, "is_long", tiler->is_long);
    Expr *ends = expr_and(ctx, is_long, expr_binary(ctx, OP_OR, is_full, tiler->is_last));
    Expr *rows = expr_select(ctx, named_in(ctx, block, "ends_run", ends), tiler->tile_rows.length,
                             expr_int(ctx, 0));
    Range ranges[] = {range_to(ctx, tiler->row->name, rows, in_order),
                      range_to(ctx, tiler->column->name, padded_width(tiler),
                               (Spread){1, 1, tiler->lanes.width})};
    Expr *place[] = {tile->args[0], expr_var(ctx, ranges[0].index), expr_var(ctx, ranges[1].index)};
    Expr *part = expr_load(ctx, tile->tensor, place, 0);
    place[0] = expr_add(ctx, place[0], expr_int(ctx, tiler->most_tiles / 2));
    Expr *total = expr_load(ctx, tile->tensor, place, 0);
    Expr *is_first = named_in(ctx, block, "is_first_run", expr_less(ctx, tiler->number, run));
    Stmt *nest = nest_add(ctx, block, (Ranges){ranges, 2, 2}, (Block){0});
    nest->text = "end_run";
    Block *body = &nest->body;
    Expr *before = named_in(ctx, body, "before",
                            expr_select(ctx, is_first, expr_number(ctx, total->type, 0), total));
    move_to_total(ctx, body, total, before, part, tiler->is_last);
}

/* Stores that miss the cache would hold up the next tile, so each epilogue asks for the next's. */
static void prefetch_next_tile(const Panels *tiler, Block body, Var *row, Var *column)
{
    Context *ctx = tiler->s->ctx;
    Expr *below = expr_add(ctx, expr_var(ctx, row), expr_int(ctx, tiler->tile_m));
    Exprs writes = block_accesses(ctx, body).writes;
    column->is_far_ahead = true;
    EACH (write, writes)
        if ((*write)->tensor->role != ROLE_LOCAL && expr_uses(*write, row) &&
            is_contiguous(ctx, *write, column) && expr_find(ctx, *write, OP_LOAD).count == 1)
            PUSH(ctx, column->ahead, expr_substitute(ctx, *write, row, below));
}

/* Those of the tile's rows that the result has. */
static Span rows_inside(const Panels *tiler, Block *block)
{
    Context *ctx = tiler->s->ctx;
    Span own = tiler->tile_rows;
    if (!tiler->short_m)
        return part_of(ctx, block, "height", tiler->rows, tiler->tile, own.length);
    Expr *left = at_least(ctx, expr_sub(ctx, tiler->rows.length, own.start), 0);
    return (Span){expr_add(ctx, tiler->rows.start, own.start),
                  named_in(ctx, block, "height", at_most(ctx, left, own.length))};
}

/* `body` starts with the products, whose values become `totals`. */
static void add_epilogue(const Panels *tiler, Block *block, Exprs totals, Block body)
{
    Context *ctx = tiler->s->ctx;
    Span rows = rows_inside(tiler, block);
    Range ranges[] = {range_to(ctx, tiler->row->name,
                               expr_select(ctx, tiler->is_last, rows.length, expr_int(ctx, 0)),
                               in_order),
                      range_to(ctx, tiler->column->name, tiler->panel.length, tiler->lanes)};
    Expr *i = expr_var(ctx, ranges[0].index);
    Expr *j = expr_var(ctx, ranges[1].index);
    for (int n = 0; n < totals.count; n++)
        body.items[n]->value = with_indices(ctx, totals.items[n], tiler->row, i, tiler->column, j);
    body = substitute_in(ctx, body, tiler->row, expr_add(ctx, rows.start, i));
    body = substitute_in(ctx, body, tiler->column, expr_add(ctx, tiler->panel.start, j));
    if (tiler->prefetches_results)
        prefetch_next_tile(tiler, body, ranges[0].index, ranges[1].index);
    nest_add(ctx, block, (Ranges){ranges, 2, 2}, body)->text = "epilogue";
}

/* The last tiles are short ones, as many as waste fewer rows: 128 is 20 of 6 and 2 of 4. */
static void enter_tiles(Panels *tiler, Block **block)
{
    Context *ctx = tiler->s->ctx;
    Expr *height = expr_int(ctx, tiler->tile_m);
    Expr *count = expr_ceil_div(ctx, tiler->rows.length, height);
    if (!tiler->short_m) {
        tiler->tile = enter_loop(ctx, block, "tile", count);
        tiler->is_short = expr_bool(ctx, false);
        tiler->tile_rows = (Span){expr_mul(ctx, tiler->tile, height), height};
        return;
    }
    Expr *saving = expr_int(ctx, tiler->tile_m - tiler->short_m);
    Expr *spare = at_least(ctx, expr_sub(ctx, expr_mul(ctx, count, height), tiler->rows.length), 0);
    Expr *tall =
        named_in(ctx, *block, "tall_tiles",
                 at_least(ctx, expr_sub(ctx, count, expr_binary(ctx, OP_QUOT, spare, saving)), 0));
    Expr *tile = tiler->tile = enter_loop(ctx, block, "tile", count);
    Expr *saved = expr_mul(ctx, at_least(ctx, expr_sub(ctx, tile, tall), 0), saving);
    Expr *start = at_least(ctx, expr_sub(ctx, expr_mul(ctx, tile, height), saved), 0);
    tiler->is_short = named_in(ctx, *block, "is_short", expr_not(ctx, expr_less(ctx, tile, tall)));
    tiler->tile_rows = (Span){named_in(ctx, *block, "top", start),
                              either(ctx, tiler->is_short, tiler->short_m, tiler->tile_m)};
}

/* With only one K-block, every tile's totals pass through the same place. */
static void add_k_block(Panels *tiler, Block *block, Block body)
{
    Context *ctx = tiler->s->ctx;
    int64_t span = spread_span(tiler->lanes);
    pack_operands(tiler, block, true);
    Expr *has_tiny_rows = find_tiny_operands(tiler, block, true);
    Expr *panel = enter_loop(ctx, &block, "panel",
                             expr_ceil_div(ctx, tiler->columns.length, expr_int(ctx, span)));
    tiler->panel = part_of(ctx, block, "width", tiler->columns, panel, expr_int(ctx, span));
    pack_operands(tiler, block, false);
    tiler->is_tiny =
        expr_binary(ctx, OP_OR, has_tiny_rows, find_tiny_operands(tiler, block, false));
    find_next_panel(tiler, block);
    enter_tiles(tiler, &block);
    Expr *tiles = expr_ceil_div(ctx, tiler->m.length, expr_int(ctx, tiler->tile_m));
    Expr *slot = expr_add(ctx, expr_mul(ctx, panel, tiles), tiler->tile);
    slot = named_in(
        ctx, block, "slot",
        expr_select(ctx, expr_less(ctx, expr_int(ctx, 1), tiler->k.count), slot, expr_int(ctx, 0)));
    Exprs totals = {0};
    for (int n = 0; n < tiler->count; n++) {
        Tensor *local = local_new(
            ctx, format_text(ctx, "%ss", body.items[n]->var->name), tiler->products[n].sum->type, 3,
            (int64_t[]){tiler->k.count->high > 1 ? tiler->most_tiles : 1, tiler->tile_m, span}, 0);
        local->is_padded = true;
        Expr *place[] = {slot, expr_var(ctx, tiler->row), expr_var(ctx, tiler->column)};
        PUSH(ctx, totals, expr_load(ctx, local, place, 0));
        multiply_panel(tiler, block, n, totals.items[n]);
        end_run(tiler, block, totals.items[n]);
    }
    add_epilogue(tiler, block, totals, body);
}

static Span span_of(Context *ctx, Expr *end)
{
    return (Span){expr_int(ctx, 0), at_least(ctx, end, 0)};
}

/* The K-blocks are cut in whole periods. An empty sum still has one, which gives zeros. */
static void add_k_blocks(Panels *tiler, Block *block, Block body)
{
    Context *ctx = tiler->s->ctx;
    Range outer = tiler->products->outer;
    Expr *zero = expr_int(ctx, 0);
    Expr *period = expr_int(ctx, tiler->products->period);
    Span whole = span_of(ctx, periods_in(ctx, tiler->products));
    Expr *count = named_in(ctx, block, "k_blocks", at_least(ctx, tiler->k.count, 1));
    Expr *length = named_in(ctx, block, "block_k", tiler->k.length);
    tiler->k = (Cut){count, expr_mul(ctx, length, period)};
    Expr *before = zero;
    if (outer.index) {
        tiler->k.count = expr_mul(ctx, outer.end, count);
        before = expr_mul(ctx, expr_var(ctx, outer.index), count);
        block = &nest_add(ctx, block, (Ranges){&outer, 1, 1}, (Block){0})->body;
    }
    Expr *number = enter_loop(ctx, &block, "k_block", count);
    Span part = part_of(ctx, block, "depth", whole, number, length);
    tiler->k_block = (Span){expr_mul(ctx, part.start, period), expr_mul(ctx, part.length, period)};
    number = tiler->number = expr_add(ctx, before, number);
    tiler->is_first = named_in(ctx, block, "is_first", expr_binary(ctx, OP_EQ, number, zero));
    tiler->is_last =
        named_in(ctx, block, "is_last",
                 expr_binary(ctx, OP_EQ, expr_add(ctx, number, expr_int(ctx, 1)), tiler->k.count));
    add_k_block(tiler, block, body);
}

/* `most` is a choice among constants, which are cheaper to divide by than its value. */
static Expr *parts_in(Context *ctx, Expr *end, Expr *most)
{
    if (most->op != OP_SELECT)
        return expr_ceil_div(ctx, end, most);
    return expr_select(ctx, most->args[0], parts_in(ctx, end, most->args[1]),
                       parts_in(ctx, end, most->args[2]));
}

/* As few parts as `most` allows, and as even as whole steps allow. */
static Cut cut_evenly(Context *ctx, Expr *end, int64_t step, Expr *most)
{
    end = at_least(ctx, end, 0);
    Expr *count = parts_in(ctx, end, most);
    Expr *steps =
        expr_ceil_div(ctx, expr_ceil_div(ctx, end, expr_int(ctx, step)), at_least(ctx, count, 1));
    return (Cut){count, at_most(ctx, expr_mul(ctx, steps, expr_int(ctx, step)), most)};
}

/* Whether K-blocks of up to `most` periods are too many to add up in a row. */
static Expr *is_long_with(const Panels *tiler, Expr *most)
{
    Context *ctx = tiler->s->ctx;
    const Contraction *first = tiler->products;
    bool has_floats = false;
    for (int n = 0; n < tiler->count; n++)
        has_floats |= type_is_float(tiler->products[n].sum->type);
    if (!has_floats)
        return expr_bool(ctx, false);
    Expr *periods = periods_in(ctx, first);
    Expr *chain = expr_int(ctx, LONGEST_CHAIN);
    if (!first->outer.index)
        return expr_less(ctx, expr_mul(ctx, most, chain), periods);
    Expr *k_blocks = at_least(ctx, parts_in(ctx, at_least(ctx, periods, 0), most), 1);
    return expr_less(ctx, chain, expr_mul(ctx, first->outer.end, k_blocks));
}

/* A long sum holds each tile twice, so its blocks are half the usual size, unless they are thin. */
static void cut_result(Panels *tiler, Blocking usual, Blocking thin, Expr *is_halved)
{
    Context *ctx = tiler->s->ctx;
    int64_t span = spread_span(tiler->lanes);
    Blocking half = usual;
    if (half.n > span)
        half.n = half.n / span / 2 * span;
    else if (half.m > tiler->tile_m)
        half.m = half.m / tiler->tile_m / 2 * tiler->tile_m;
    tiler->m = cut_evenly(ctx, tiler->products->row.end, tiler->tile_m,
                          either(ctx, is_halved, half.m, usual.m));
    tiler->n = cut_evenly(ctx, tiler->products->column.end, span,
                          expr_select(ctx, tiler->is_thin, expr_int(ctx, thin.n),
                                      either(ctx, is_halved, half.n, usual.n)));
    int64_t copies = 1 + tiler->is_long->high;
    int64_t needs[] = {usual.m * usual.n, copies * half.m * half.n,
                       tiler->is_thin->high * copies * thin.m * thin.n};
    for (int i = 0; i < COUNT_OF(needs); i++) {
        int64_t tiles = needs[i] / (tiler->tile_m * span);
        tiler->most_tiles = tiles > tiler->most_tiles ? tiles : tiler->most_tiles;
    }
}

static void cut_into_blocks(Panels *tiler, const Product *product)
{
    Context *ctx = tiler->s->ctx;
    const Contraction *first = tiler->products;
    int64_t periods = product->block.k < first->period ? 1 : product->block.k / first->period;
    Expr *most = either(ctx, product->is_thin, product->thin.k, periods);
    tiler->k = cut_evenly(ctx, periods_in(ctx, first), first->period > 1 ? 1 : LINE_FLOATS, most);
    tiler->is_long = is_long_with(tiler, most);
    cut_result(tiler, product->block, product->thin, is_long_with(tiler, expr_int(ctx, periods)));
}

static Span block_along(Context *ctx, Stmt *launch, Range axis, Cut *cut, const char *setting,
                        const char *name)
{
    Expr *number =
        grid_index(ctx, launch, format_text(ctx, "%s_block", axis.index->name), cut->count);
    cut->length = named_in(ctx, &launch->body, setting, cut->length);
    return part_of(ctx, &launch->body, name, span_of(ctx, axis.end), number, cut->length);
}

void build_panels(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    const Product *product = &schedule->product;
    const Contraction *first = product->sums.items;
    Panels tiler = {s,
                    first,
                    product->sums.count,
                    first->row.index,
                    first->column.index,
                    first->sum->var,
                    product->rows.tiles,
                    product->short_rows,
                    product->columns,
                    .has_pairs = product->has_pairs,
                    .prefetches_results = product->prefetches_results,
                    .is_thin = product->is_thin,
                    .is_large = product->prefetches};
    cut_into_blocks(&tiler, product);
    tiler.is_thin = named_in(ctx, &launch->body, "is_thin", tiler.is_thin);
    grid_batches(ctx, launch, schedule);
    tiler.rows = block_along(ctx, launch, first->row, &tiler.m, "block_m", "rows");
    tiler.columns = block_along(ctx, launch, first->column, &tiler.n, "block_n", "columns");
    add_k_blocks(&tiler, &launch->body, block_rewrite(&(Rewriter){ctx}, schedule->body));
}
