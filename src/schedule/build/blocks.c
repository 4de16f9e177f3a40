/* A product on a CPU whose terms are more than one multiplication, as those of quantised blocks
 * are. The lanes go across the columns, so no sum is ever folded and each block's scale is a
 * vector:
 *
 *     for each block of rows, and each strip of columns     one program each
 *         for each K-block of the sum
 *             unless the right operand is packed, interleave the strip's part of it
 *             for each register tile of rows, then for each row left over: add up the terms
 *         apply the rest of the group as the epilogue
 */
#include "schedule/build/build.h"

#include "ir/long_sum.h"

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

/* Each step asks for the part of a packed operand that is this many steps on. */
static void prefetch_packed(Context *ctx, Expr *term, Var *depth)
{
    enum { DISTANCE_BYTES = 1024 };
    Map seen = {0};
    Exprs loads = expr_find(ctx, term, OP_LOAD);
    EACH (item, loads) {
        Expr *load = *item, *step = load_step(ctx, load, depth);
        if (!load->tensor->is_interleaved || !step || step->op != OP_CONST || step->low < 1 ||
            !map_add(ctx, &seen, load->tensor->whole))
            continue;
        int64_t size = type_info[load->stored].bytes, bytes = step->low * size;
        Expr **subscripts = duplicate(ctx, load->args, (size_t)load->count * sizeof(Expr *));
        for (int d = 1; d + 1 < load->count; d++)
            if (!expr_uses(subscripts[d], depth))
                subscripts[d] = expr_int(ctx, 0);
        for (int64_t at = 0; at < bytes; at += LINE_BYTES) {
            subscripts[load->count - 1] = expr_int(ctx, (DISTANCE_BYTES + at) / size);
            Expr *ahead = expr_rebuild(ctx, load, subscripts);
            if (ahead->indices.count <= 2)
                PUSH(ctx, depth->ahead, ahead);
        }
    }
}

static void add_k_block(Blocks *blocks, Block *block, const Contraction *product, Tensor *totals)
{
    Context *ctx = blocks->ctx;
    Ranges tile = tile_ranges(blocks, blocks->product->rows, strip_width(blocks));
    Range steps = range_to(ctx, product->sum->var->name, blocks->strip.k_block.length, in_order);
    Expr *term = expr_substitute(ctx, product->sum->args[0], product->sum->var,
                                 expr_var(ctx, blocks->strip.depth));
    term = interleave_operand(ctx, block, &blocks->strip, term, expr_var(ctx, tile.items[1].index),
                              expr_var(ctx, steps.index));
    if (product->row.index)
        term =
            expr_substitute(ctx, term, product->row.index,
                            expr_add(ctx, blocks->rows.start, expr_var(ctx, tile.items[0].index)));
    if (blocks->strip.prefetches)
        prefetch_packed(ctx, term, steps.index);
    Block body = {0};
    Expr *part = named_in(ctx, &body, "part",
                          expr_reduce(ctx, REDUCE_SUM, steps.index, steps.start, steps.end, term));
    block_add(ctx, &body,
              (Stmt){STMT_ASSIGN, .target = element(ctx, totals, tile),
                     .value = expr_convert(ctx, totals->type, part), .mode = STORE_ADD});
    nest_add(ctx, block, tile, body)->text = "micro_kernel";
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
