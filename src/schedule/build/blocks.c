/* A product on a CPU whose terms are more than one multiplication, as those of quantised blocks
 * are. The lanes go across the columns, so no sum is ever folded and each block's scale is a
 * vector:
 *
 *     for each block of rows, and each strip of columns     one program each
 *         for each K-block of the sum
 *             unless the right operand is packed, interleave the strip's part of it
 *             where that is costly, unpack it once for all the tiles
 *             for each register tile of rows, then for each row left over: add up the terms
 *         apply the rest of the group as the epilogue
 */
#include "schedule/build/build.h"

#include "ir/long_sum.h"
#include "ir/packing.h"

typedef struct Blocks {
    Context *ctx;
    const Product *product;
    Span rows;
    Strip strip;
} Blocks;

/* A program's rows, dealt out as `rows` says, by its columns up to `width`. */
static Ranges tile_ranges(const Blocks *blocks, Spread rows, Expr *width)
{
    Context *ctx = blocks->ctx;
    const Var *row = blocks->product->sums.items[0].row.index;
    Ranges ranges = {0};
    PUSH(ctx, ranges, range_to(ctx, row ? row->name : "row", blocks->rows.length, rows));
    PUSH(ctx, ranges, range_to(ctx, blocks->strip.column.index->name, width, blocks->strip.lanes));
    return ranges;
}

static Expr *element(Context *ctx, Tensor *totals, Ranges tile)
{
    Expr *place[] = {expr_var(ctx, tile.items[0].index), expr_var(ctx, tile.items[1].index)};
    return expr_load(ctx, totals, place, 0);
}

static Expr *strip_width(const Blocks *blocks)
{
    return expr_int(blocks->ctx, blocks->product->block.n);
}

/* The K-blocks of a float sum that may be long are added up in f64. */
static Tensor *add_totals(const Blocks *blocks, Block *block, const Stmt *let)
{
    Context *ctx = blocks->ctx;
    Blocking most = blocks->product->block;
    Type type = let->value->type;
    if (type == TYPE_F32 && let->value->args[2]->high > most.k * LONGEST_CHAIN)
        type = TYPE_F64;
    Tensor *totals = local_new(ctx, format_text(ctx, "%ss", let->var->name), type, 2,
                               (int64_t[]){most.m, most.n}, 0);
    Ranges tile = tile_ranges(blocks, in_order, strip_width(blocks));
    assign_add(ctx, block, tile, element(ctx, totals, tile), expr_number(ctx, type, 0));
    return totals;
}

/* One K-block of a sum, with the sums directly inside it as part of its loop. */
typedef struct Steps {
    Expr *term; /* in `step`, `column`, and the product's row */
    Range step;
    Var *column;
    int64_t each; /* steps for one of the outermost sum */
} Steps;

/* The rows' subscripts get the inner index as a difference, which then cancels from their offsets.
 */
static void merge_inner_sum(Context *ctx, Steps *steps, Var *row)
{
    const Expr *inner = steps->term;
    Expr *length = inner->args[2];
    Range both =
        range_to(ctx, steps->step.index->name, expr_mul(ctx, steps->step.end, length), in_order);
    Expr *step = expr_var(ctx, both.index), *outer = expr_binary(ctx, OP_QUOT, step, length);
    Rewriter digits = {ctx};
    Exprs loads = expr_find(ctx, inner->args[0], OP_LOAD);
    EACH (load, loads) {
        Expr *along = load_step(ctx, *load, inner->var);
        if (row && expr_uses(*load, row) && !expr_uses(*load, steps->column) && along &&
            expr_find(ctx, *load, OP_LOAD).count == 1)
            map_put(ctx, &digits.done, *load,
                    with_indices(ctx, *load, steps->step.index, outer, inner->var,
                                 expr_sub(ctx, step, expr_mul(ctx, outer, length))));
    }
    map_put(ctx, &digits.done, expr_var(ctx, steps->step.index), outer);
    map_put(ctx, &digits.done, expr_var(ctx, inner->var), expr_binary(ctx, OP_REM, step, length));
    *steps =
        (Steps){rewrite(&digits, inner->args[0]), both, steps->column, steps->each * length->low};
}

/* Has each step ask for its share of a packed operand's next strip. That is one run of memory, and
 * is asked for in order, however the fields of a record are read. */
static void prefetch_packed(const Blocks *blocks, const Contraction *product, Steps steps)
{
    Context *ctx = blocks->ctx;
    const Strip *strip = &blocks->strip;
    int64_t groups = divide_up(spread_span(strip->lanes), PACKED_GROUP);
    Expr *group = expr_binary(ctx, OP_QUOT, strip->first_column, expr_int(ctx, PACKED_GROUP));
    Map seen = {0};
    Exprs loads = strip->prefetches ? expr_find(ctx, product->sum, OP_LOAD) : (Exprs){0};
    EACH (item, loads) {
        Expr *load = *item, *record = load_step(ctx, load, product->sum->var);
        if (!runs_across_group(ctx, load, strip->column.index) || !record ||
            record->op != OP_CONST || record->low < 1 || !map_add(ctx, &seen, load->tensor->whole))
            continue;
        int64_t share = groups * record->low / steps.each;
        Expr *done =
            expr_add(ctx, expr_mul(ctx, strip->k_block.start, expr_int(ctx, groups * record->low)),
                     expr_mul(ctx, expr_var(ctx, steps.step.index), expr_int(ctx, share)));
        Expr *subscripts[MAX_RANK] = {expr_add(ctx, group, expr_int(ctx, groups))};
        for (int d = 1; d < load->count; d++)
            subscripts[d] = expr_int(ctx, 0);
        for (int64_t at = 0; at < share; at += LINE_BYTES / type_info[load->stored].bytes) {
            subscripts[load->count - 1] = expr_add(ctx, done, expr_int(ctx, at));
            PUSH(ctx, steps.step.index->ahead, expr_load(ctx, load->tensor, subscripts, 0));
        }
    }
    steps.step.index->is_far_ahead = true;
}

/* A single row's time goes into unpacking, which is far less work where the place in the record is
 * a constant. */
static Steps with_inner_steps_unrolled(Context *ctx, Steps steps)
{
    const Var *merged = steps.step.index;
    Expr *each = expr_int(ctx, steps.each);
    Range outer =
        range_to(ctx, merged->name,
                 index_simplify(ctx, expr_binary(ctx, OP_QUOT, steps.step.end, each)), in_order);
    Range inner = range_to(ctx, "s", each, (Spread){1, 1, 1, .is_unrolled = true});
    Expr *at =
        expr_add(ctx, expr_mul(ctx, expr_var(ctx, outer.index), each), expr_var(ctx, inner.index));
    EACH (load, merged->ahead)
        PUSH(ctx, inner.index->ahead, expr_substitute(ctx, *load, steps.step.index, at));
    inner.index->is_far_ahead = merged->is_far_ahead;
    Expr *term = expr_substitute(ctx, steps.term, steps.step.index, at);
    return (Steps){expr_reduce(ctx, REDUCE_SUM, inner.index, inner.start, inner.end, term), outer,
                   steps.column, 1};
}

/* For some of the program's rows, dealt out as their index says. */
static void add_micro_kernel(const Blocks *blocks, Block *block, const Contraction *product,
                             Steps steps, Range rows, Tensor *totals)
{
    Context *ctx = blocks->ctx;
    Ranges tile = tile_ranges(blocks, rows.index->spread, strip_width(blocks));
    bool is_tiled = rows.index->spread.tiles > 1;
    Range step = range_to(ctx, steps.step.index->name, steps.step.end, in_order);
    tile.items[0].start = rows.start;
    tile.items[0].end = rows.end;
    Expr *row = expr_var(ctx, tile.items[0].index);
    steps.term = with_indices(ctx, steps.term, steps.column, expr_var(ctx, tile.items[1].index),
                              steps.step.index, expr_var(ctx, step.index));
    if (product->row.index)
        steps.term = expr_substitute(ctx, steps.term, product->row.index,
                                     expr_add(ctx, blocks->rows.start, row));
    steps = (Steps){with_fresh_indices(ctx, steps.term), step, tile.items[1].index, steps.each};
    prefetch_packed(blocks, product, steps);
    if (is_tiled)
        step.index->ahead_when = expr_binary(ctx, OP_EQ, row, rows.start);
    if (!is_tiled && steps.each > 1)
        steps = with_inner_steps_unrolled(ctx, steps);
    step = steps.step;
    Block body = {0};
    Expr *part =
        named_in(ctx, &body, "part",
                 expr_reduce(ctx, REDUCE_SUM, step.index, step.start, step.end, steps.term));
    block_add(ctx, &body,
              (Stmt){STMT_ASSIGN, .target = element(ctx, totals, tile),
                     .value = expr_convert(ctx, totals->type, part), .mode = STORE_ADD});
    nest_add(ctx, block, tile, body)->text = is_tiled ? "micro_kernel" : "single_rows";
}

static void add_k_block(Blocks *blocks, Block *block, const Contraction *product, Tensor *totals)
{
    Context *ctx = blocks->ctx;
    Strip *strip = &blocks->strip;
    Steps steps = {.step = range_to(ctx, product->sum->var->name, strip->k_block.length, in_order),
                   index_new(ctx, product->column.index->name, strip_width(blocks)),
                   1};
    steps.term = interleave_operand(
        ctx, block, strip,
        expr_substitute(ctx, product->sum->args[0], product->sum->var, expr_var(ctx, strip->depth)),
        expr_var(ctx, steps.column), expr_var(ctx, steps.step.index));
    while (is_short_sum(steps.term))
        merge_inner_sum(ctx, &steps, product->row.index);

    Expr *zero = expr_int(ctx, 0), *whole = zero;
    Spread tiles = blocks->product->rows;
    if (tiles.tiles > 1) {
        Expr *height = expr_int(ctx, tiles.tiles);
        Expr *count =
            named_in(ctx, block, "tiles", expr_binary(ctx, OP_QUOT, blocks->rows.length, height));
        Steps unpacked = steps;
        if (blocks->product->unpacks)
            unpacked.term = unpack_ahead(ctx, block, strip, steps.term, steps.step, steps.column,
                                         expr_less(ctx, zero, count));
        whole = expr_mul(ctx, count, height);
        add_micro_kernel(blocks, block, product, unpacked, range_to(ctx, "row", whole, tiles),
                         totals);
    }
    Range rest = range_new(ctx, "row", whole, blocks->rows.length);
    if (tiles.tiles == 1 || !index_is_multiple(ctx, rest.end, tiles.tiles))
        add_micro_kernel(blocks, block, product, steps, rest, totals);
}

/* `body` starts with the products. */
static void add_epilogue(const Blocks *blocks, Block *block, Tensor **totals, Span columns,
                         Block body)
{
    Context *ctx = blocks->ctx;
    const Contraction *first = blocks->product->sums.items;
    Ranges tile = tile_ranges(blocks, in_order, columns.length);
    tile.items[1].index->spread.tiles = 1;
    for (int n = 0; n < blocks->product->sums.count; n++)
        body.items[n]->value = expr_convert(ctx, first[n].sum->type, element(ctx, totals[n], tile));
    if (first->row.index)
        body = substitute_in(ctx, body, first->row.index,
                             expr_add(ctx, blocks->rows.start, expr_var(ctx, tile.items[0].index)));
    body = substitute_in(ctx, body, first->column.index,
                         expr_add(ctx, columns.start, expr_var(ctx, tile.items[1].index)));
    nest_add(ctx, block, tile, body)->text = "epilogue";
}

static Span program_span(Context *ctx, Stmt *launch, Range axis, int64_t most, const char *name)
{
    if (!axis.index)
        return (Span){expr_int(ctx, 0), expr_int(ctx, 1)};
    Span whole = {expr_int(ctx, 0), at_least(ctx, axis.end, 0)};
    Expr *length = expr_int(ctx, most);
    Expr *number = grid_index(ctx, launch, format_text(ctx, "%s_block", axis.index->name),
                              expr_ceil_div(ctx, whole.length, length));
    return part_of(ctx, &launch->body, name, whole, number, length);
}

void build_blocks(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    const Product *product = &schedule->product;
    const Contraction *first = product->sums.items;
    Block body = block_rewrite(&(Rewriter){ctx}, schedule->body), *block = &launch->body;
    grid_batches(ctx, launch, schedule);
    Blocks blocks = {ctx, product, program_span(ctx, launch, first->row, product->block.m, "rows")};
    Span columns = program_span(ctx, launch, first->column, product->block.n, "columns");
    blocks.strip = (Strip){first->row.index,
                           first->column,
                           columns.start,
                           product->columns,
                           first->sum->var,
                           first->sum->args[2],
                           .most_steps = product->block.k,
                           .prefetches = expr_is_int(product->prefetches, true)};
    Tensor **totals = NEW_ARRAY(ctx, Tensor *, product->sums.count);
    for (int n = 0; n < product->sums.count; n++)
        totals[n] = add_totals(&blocks, block, body.items[n]);

    Span whole = {expr_int(ctx, 0), at_least(ctx, first->sum->args[2], 0)};
    Expr *most = expr_int(ctx, product->block.k);
    Expr *number = enter_loop(ctx, &block, "k_block", expr_ceil_div(ctx, whole.length, most));
    blocks.strip.k_block = part_of(ctx, block, "depth", whole, number, most);
    for (int n = 0; n < product->sums.count; n++)
        add_k_block(&blocks, block, &first[n], totals[n]);
    add_epilogue(&blocks, &launch->body, totals, columns, body);
}
