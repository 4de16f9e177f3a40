/* The frame of any product on a GPU:
 *
 *     for each block of the result              one program each
 *         set its totals to zero
 *         for each K-block of the sum
 *             (a builder's own statements)
 *         apply the rest of the group as the epilogue, as the block is stored
 */
#include "schedule/build/tiling.h"

static Range tile_range(Context *ctx, const char *name, int64_t count, Spread spread)
{
    return range_to(ctx, name, expr_int(ctx, count), spread);
}

/* `outer` counts whole ranges of `inner`. */
static Expr *position_in(Context *ctx, Range outer, Range inner)
{
    return expr_add(ctx, expr_mul(ctx, expr_var(ctx, outer.index), inner.end),
                    expr_var(ctx, inner.index));
}

/* On tensor cores the warps stand in panels, side by side, and each panel has all the block's rows.
 * Otherwise each worker has a band of neighbouring rows, whose operands one wide load reaches. */
TileNest tile_nest(const Tiling *tiling)
{
    Context *ctx = tiling->s->ctx;
    const Product *product = tiling->product;
    bool has_panels = tiling->schedule->form == FORM_TENSOR_CORES;
    int parts = has_panels ? product->panels : product->rows.workers;
    Spread rows = has_panels ? product->rows : (Spread){1, product->rows.tiles, 1};
    Spread columns = has_panels ? fragment_columns(product->block.n / parts) : product->columns;
    Range part = tile_range(ctx, has_panels ? "panel" : "band", parts, (Spread){parts, 1, 1});
    Range row = tile_range(ctx, tiling->row.index->name, spread_span(rows), rows);
    Range column = tile_range(ctx, tiling->column.index->name, spread_span(columns), columns);
    return (TileNest){{duplicate(ctx, (Range[]){part, row, column}, 3 * sizeof part), 3, 3},
                      has_panels ? expr_var(ctx, row.index) : position_in(ctx, part, row),
                      has_panels ? position_in(ctx, part, column) : expr_var(ctx, column.index)};
}

/* A local stays in registers if its subscripts are the indices that are dealt out, and no others.
 */
static bool is_dealt_out(Range range)
{
    return spread_span(range.index->spread) > 1;
}

Tensor *tile_local(Context *ctx, const char *name, Type type, Ranges ranges)
{
    int64_t dims[MAX_RANK];
    int rank = 0;
    EACH (range, ranges)
        if (is_dealt_out(*range))
            dims[rank++] = range->end->low;
    return local_new(ctx, name, type, rank, dims, 0);
}

Expr *tile_element(Context *ctx, Tensor *local, Ranges ranges)
{
    Exprs subscripts = {0};
    EACH (range, ranges)
        if (is_dealt_out(*range))
            PUSH(ctx, subscripts, expr_var(ctx, range->index));
    return expr_load(ctx, local, subscripts.items, 0);
}

static Tensor *add_zeros(const Tiling *tiling, const char *name, Type type)
{
    Context *ctx = tiling->s->ctx;
    Ranges ranges = tile_nest(tiling).ranges;
    Tensor *local = tile_local(ctx, name, type, ranges);
    assign_add(ctx, tiling->out, ranges, tile_element(ctx, local, ranges),
               expr_number(ctx, type, 0));
    return local;
}

static Totals start_totals(const Tiling *tiling, const char *name, const Expr *sum)
{
    Context *ctx = tiling->s->ctx;
    Tensor *local = add_zeros(tiling, format_text(ctx, "%ss", name), sum->type);
    if (!is_long_sum(sum))
        return (Totals){local, local};
    return (Totals){local, add_zeros(tiling, format_text(ctx, "%s_parts", name), sum->type)};
}

static Expr *side_of(const Tiling *tiling, const Contraction *product, bool is_left)
{
    Context *ctx = tiling->s->ctx;
    return expr_substitute(ctx, is_left ? product->left : product->right, product->sum->var,
                           expr_var(ctx, tiling->depth.index));
}

const Staged *staged_side(const Tiling *tiling, const Contraction *product, bool is_left)
{
    Expr *value = side_of(tiling, product, is_left);
    EACH (operand, tiling->operands)
        if (operand->value == value)
            return operand;
    return NULL;
}

static void add_operand(Tiling *tiling, const Contraction *product, bool is_left)
{
    Blocking block = tiling->product->block;
    if (!product->left || staged_side(tiling, product, is_left))
        return;
    Staged operand = {side_of(tiling, product, is_left),
                      is_left ? tiling->row : tiling->column,
                      tiling->depth,
                      is_left ? tiling->row_start : tiling->column_start,
                      {is_left ? block.m : block.n, block.k}};
    PUSH(tiling->s->ctx, tiling->operands, operand);
}

Tiling start_tiling(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    const Product *product = &schedule->product;
    const Contraction *sums = product->sums.items;
    Tiling tiling = {
        s, schedule, product, &launch->body, sums->row, sums->column, reduction_range(sums->sum)};
    tiling.epilogue = block_rewrite(&(Rewriter){ctx}, schedule->body);
    grid_batches(ctx, launch, schedule);
    tiling.column_start =
        grid_tile(ctx, launch, tiling.column, expr_int(ctx, product->block.n)).start;
    tiling.row_start = grid_tile(ctx, launch, tiling.row, expr_int(ctx, product->block.m)).start;
    tiling.totals = NEW_ARRAY(ctx, Totals, product->sums.count);
    for (int i = 0; i < product->sums.count; i++) {
        tiling.totals[i] = start_totals(&tiling, tiling.epilogue.items[i]->var->name, sums[i].sum);
        add_operand(&tiling, &sums[i], true);
        add_operand(&tiling, &sums[i], false);
    }
    return tiling;
}

static void end_run(const Tiling *tiling, Block *out, Totals totals)
{
    Context *ctx = tiling->s->ctx;
    Ranges ranges = tile_nest(tiling).ranges;
    Expr *total = tile_element(ctx, totals.local, ranges);
    move_to_total(ctx, &nest_add(ctx, out, ranges, (Block){0})->body, total, total,
                  tile_element(ctx, totals.parts, ranges), expr_bool(ctx, false));
}

SumLoops add_k_loops(const Tiling *tiling)
{
    Contractions sums = tiling->product->sums;
    const Expr *longest = sums.items->sum;
    EACH (product, sums)
        longest = is_long_sum(product->sum) ? product->sum : longest;
    SumLoops loops = add_sum_loops(tiling->s->ctx, tiling->out, longest, tiling->product->block.k);
    tiling->out->items[tiling->out->count - 1]->overlaps = true;
    if (loops.after_run)
        loops.after_run->items[0]->overlaps = true;
    for (int i = 0; i < sums.count; i++)
        if (tiling->totals[i].parts != tiling->totals[i].local)
            end_run(tiling, loops.after_run, tiling->totals[i]);
    return loops;
}

Expr *stage_of(const Tiling *tiling, Expr *k_block)
{
    Context *ctx = tiling->s->ctx;
    return expr_binary(ctx, OP_REM, k_block, expr_int(ctx, tiling->product->stages));
}

Expr *start_of(const Tiling *tiling, Expr *k_block)
{
    Context *ctx = tiling->s->ctx;
    return expr_mul(ctx, k_block, expr_int(ctx, tiling->product->block.k));
}

/* It covers the whole block, so that each worker meets its own totals. It is a small part of the
 * work, so it tests its addresses and leaves the choice of a kernel to the operands. */
void add_epilogue(const Tiling *tiling)
{
    Context *ctx = tiling->s->ctx;
    TileNest nest = tile_nest(tiling);
    Block body = tiling->epilogue;
    nest.ranges.items[nest.ranges.count - 1].index->alignment = ALIGNMENT_TESTED;
    for (int i = 0; i < tiling->product->sums.count; i++)
        body.items[i]->value = expr_convert(
            ctx, body.items[i]->var->type, tile_element(ctx, tiling->totals[i].local, nest.ranges));
    Overhang row = {tiling->row, expr_add(ctx, tiling->row_start, nest.row)};
    Overhang column = {tiling->column, expr_add(ctx, tiling->column_start, nest.column)};
    nest_add(ctx, tiling->out, nest.ranges, overhanging_body(ctx, body, row, column));
}
