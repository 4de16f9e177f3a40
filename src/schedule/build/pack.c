/* The operands of a CPU's matrix product: their copies, and prefetching the next panel's source. */
#include "schedule/build/panels.h"

#include "ir/packing.h"
#include "ir/runs.h"

/* The panels of a few rows are small, so the one to prefetch is this many ahead. */
enum { THIN_LEAD = 4 };

/* Of a product in which one constant is a multiple of `divisor`. */
static Expr *divided(Context *ctx, Expr *term, int64_t divisor)
{
    if (divisor == 1)
        return term;
    if (term->op == OP_CONST)
        return expr_int(ctx, term->low / divisor);
    int side = !index_is_multiple(ctx, term->args[0], divisor);
    return expr_mul(ctx, divided(ctx, term->args[side], divisor), term->args[!side]);
}

Expr *periods_in(Context *ctx, const Contraction *product)
{
    Expr *count = expr_int(ctx, 0);
    Exprs terms = index_terms(ctx, product->sum->args[2]);
    EACH (term, terms)
        count = expr_add(ctx, count, divided(ctx, *term, product->period));
    return count;
}

Expr *operand_of(const Panels *tiler, int number, bool is_left)
{
    Context *ctx = tiler->s->ctx;
    const Contraction *product = &tiler->products[number];
    return expr_substitute(ctx, is_left ? product->left : product->right, product->sum->var,
                           expr_var(ctx, tiler->depth));
}

/* An operand at `at` along its axis, and `deep` into the K-block. */
static Expr *operand_at(const Panels *tiler, Expr *operand, Var *axis, Expr *at, Expr *deep)
{
    Context *ctx = tiler->s->ctx;
    operand = with_indices(ctx, operand, axis, at, tiler->depth,
                           expr_add(ctx, tiler->k_block.start, deep));
    return axis == tiler->column ? rewrite(&(Rewriter){ctx, carry_digits}, operand) : operand;
}

/* Has the statement just added print as a function. */
static void name_packing(Context *ctx, const Block *block, const Tensor *local)
{
    block->items[block->count - 1]->text = format_text(ctx, "pack_%s", local->name);
}

/* Gives the element, at `index`, of a new table of `value` for each of a span's positions. */
static Expr *tabulated(Context *ctx, Block *block, const char *name, Var *index, Expr *value,
                       Span span, int64_t room)
{
    Tensor *table = local_new(ctx, name, TYPE_I64, 1, &room, 0);
    Range range = range_to(ctx, index->name, span.length, in_order);
    Expr *at = expr_var(ctx, range.index), *present = expr_var(ctx, index);
    assign_add(ctx, block, (Ranges){&range, 1, 1}, expr_load(ctx, table, &at, 0),
               expr_substitute(ctx, value, index, expr_add(ctx, span.start, at)));
    return expr_load(ctx, table, &present, 0);
}

/* The operand stays in place. Tables say where each row starts, and how far each step takes it. */
static Expr *by_offsets(const Panels *tiler, Block *block, Expr *load, const Contraction *product)
{
    Context *ctx = tiler->s->ctx;
    Expr *start = load_offset(ctx, expr_substitute(ctx, load, tiler->depth, expr_int(ctx, 0)));
    Expr *step =
        expr_substitute(ctx, product->offset, product->sum->var, expr_var(ctx, tiler->depth));
    start = tabulated(ctx, block, name_after(ctx, load, "rows"), tiler->row, start, tiler->rows,
                      tiler->m.length->high);
    step = tabulated(ctx, block, name_after(ctx, load, "steps"), tiler->depth, step, tiler->k_block,
                     tiler->k.length->high);
    Expr *subscripts[MAX_RANK];
    for (int d = 0; d < load->count; d++)
        subscripts[d] = d + 1 < load->count ? expr_int(ctx, 0) : expr_add(ctx, start, step);
    return expr_rebuild(ctx, load, subscripts);
}

/* Gives the operand at the block's `row` and the K-block's `depth`. A copy keeps its own order. */
static Expr *pack_rows(const Panels *tiler, Block *block, Expr *operand, const Contraction *product)
{
    Context *ctx = tiler->s->ctx;
    Expr *row = expr_var(ctx, tiler->row);
    Expr *depth = expr_var(ctx, tiler->depth);
    if (product->offset)
        return by_offsets(tiler, block, unnamed(operand), product);
    Expr *source =
        operand_at(tiler, operand, tiler->row, expr_add(ctx, tiler->rows.start, row), depth);
    if (is_read_in_place(ctx, operand, tiler->depth))
        return source;
    int turn = runs_along(ctx, operand, tiler->row, tiler->depth);
    Range ranges[2];
    int64_t dims[2];
    Expr *place[2];
    ranges[turn] = range_to(ctx, tiler->row->name, tiler->rows.length, in_order);
    ranges[!turn] = range_to(ctx, tiler->depth->name, tiler->k_block.length, in_order);
    ranges[1].index->spread = (Spread){1, 2, tiler->lanes.width};
    dims[turn] = tiler->m.length->high;
    dims[!turn] = tiler->k.length->high;
    place[turn] = row;
    place[!turn] = depth;
    Tensor *local =
        local_new(ctx, name_after(ctx, operand, "block"), operand->type, 2, dims, LINE_FLOATS);
    local->is_padded = true;
    Expr *copy = expr_load(ctx, local, place, 0);
    Expr *i = expr_var(ctx, ranges[turn].index);
    Expr *k = expr_var(ctx, ranges[!turn].index);
    assign_add(ctx, block, (Ranges){ranges, 2, 2},
               with_indices(ctx, copy, tiler->row, i, tiler->depth, k),
               with_indices(ctx, source, tiler->row, i, tiler->depth, k));
    name_packing(ctx, block, local);
    return copy;
}

static bool is_packed_already(const Panels *tiler, const Expr *load)
{
    Context *ctx = tiler->s->ctx;
    return runs_across_group(ctx, load, tiler->column) && load->stored == load->type &&
           !load->detail && interleaved_column(load)->op == OP_VAR &&
           load_step(ctx, load, tiler->depth);
}

/* The digits of a convolution's depth are left whole, so that they cancel in the offset. */
static Expr *in_packed_panel(const Panels *tiler, Expr *load)
{
    Context *ctx = tiler->s->ctx;
    Expr *column = expr_add(ctx, tiler->panel.start, expr_var(ctx, tiler->column));
    Expr *depth = expr_add(ctx, tiler->k_block.start, expr_var(ctx, tiler->depth));
    load = expr_rewrite(ctx, expr_substitute(ctx, load, tiler->column, column), carry_digits, NULL);
    return expr_substitute(ctx, load, tiler->depth, depth);
}

/* Gives the operand at the panel's `column` and the K-block's `depth`. The last vector is stored
 * whole, so that the tile needs no masks. */
static Expr *pack_panel(const Panels *tiler, Block *block, Expr *operand)
{
    Context *ctx = tiler->s->ctx;
    if (is_packed_already(tiler, unnamed(operand)))
        return in_packed_panel(tiler, operand);
    Tensor *local = local_new(ctx, name_after(ctx, operand, "panel"), operand->type, 2,
                              (int64_t[]){tiler->k.length->high, spread_span(tiler->lanes)}, 0);
    local->is_padded = true;
    Expr *period = expr_int(ctx, tiler->products->period);
    Range column = range_to(ctx, tiler->column->name, tiler->panel.length, tiler->lanes);
    Range phase = range_to(ctx, "phase", period, in_order);
    Range depth = range_to(ctx, tiler->depth->name,
                           divided(ctx, tiler->k_block.length, period->low), in_order);
    if (runs_along(ctx, operand, tiler->depth, tiler->column)) {
        column.index->spread.tiles = 1;
        if (can_transpose(tiler->s->machine, operand->type) && period->low == 1)
            depth.index->spread.tiles = tiler->lanes.width;
    }
    Expr *j = expr_var(ctx, column.index);
    Expr *k = expr_add(ctx, expr_mul(ctx, expr_var(ctx, depth.index), period),
                       period->low > 1 ? expr_var(ctx, phase.index) : phase.start);
    Ranges ranges = {(Range[]){column, period->low > 1 ? phase : depth, depth},
                     2 + (period->low > 1), 3};
    assign_add(ctx, block, ranges, expr_load(ctx, local, (Expr *[]){k, j}, 0),
               operand_at(tiler, operand, tiler->column, expr_add(ctx, tiler->panel.start, j), k));
    name_packing(ctx, block, local);
    return expr_load(ctx, local,
                     (Expr *[]){expr_var(ctx, tiler->depth), expr_var(ctx, tiler->column)}, 0);
}

/* Products that share an operand share its copy. */
void pack_operands(Panels *tiler, Block *block, bool is_left)
{
    for (int i = 0; i < tiler->count; i++) {
        Expr *operand = operand_of(tiler, i, is_left);
        if (!map_get(&tiler->copies, operand))
            map_put(tiler->s->ctx, &tiler->copies, operand,
                    is_left ? pack_rows(tiler, block, operand, &tiler->products[i])
                            : pack_panel(tiler, block, operand));
    }
}

/* After a K-block's last panel comes the next K-block, and after the last of those, the next
 * program. */
void find_next_panel(Panels *tiler, Block *block)
{
    Context *ctx = tiler->s->ctx;
    int64_t span = spread_span(tiler->lanes);
    Expr *lead =
        expr_select(ctx, tiler->is_thin, expr_int(ctx, THIN_LEAD * span), expr_int(ctx, span));
    Expr *column = named_in(ctx, block, format_text(ctx, "%s_ahead", tiler->column->name),
                            expr_add(ctx, tiler->panel.start, lead));
    Expr *has_more = named_in(
        ctx, block, "has_more",
        expr_less(ctx, column, expr_add(ctx, tiler->columns.start, tiler->columns.length)));
    Expr *later = expr_select(ctx, tiler->is_last, expr_int(ctx, 0),
                              expr_add(ctx, tiler->k_block.start, tiler->k_block.length));
    later = named_in(ctx, block, format_text(ctx, "%s_later", tiler->depth->name), later);
    tiler->next_depth = named_in(ctx, block, format_text(ctx, "next_%s", tiler->depth->name),
                                 expr_select(ctx, has_more, tiler->k_block.start, later));
    tiler->next_column =
        named_in(ctx, block, format_text(ctx, "next_%s", tiler->column->name),
                 expr_select(ctx, expr_binary(ctx, OP_OR, has_more, tiler->is_last), column,
                             expr_sub(ctx, column, tiler->columns.length)));
}

/* Whether a load moves with both indices, and along memory with one. */
static bool is_stream(const Panels *tiler, Expr *load)
{
    Context *ctx = tiler->s->ctx;
    const Expr *down = load_step(ctx, load, tiler->depth);
    const Expr *along = load_step(ctx, load, tiler->column);
    return down && along && !expr_is_int(down, 0) && !expr_is_int(along, 0) &&
           (expr_is_int(down, run_length(load)) || expr_is_int(along, 1)) &&
           expr_find(ctx, load, OP_LOAD).count == 1;
}

/* Whether a load is of a packed operand, in which each group of columns is one run of memory. */
static bool is_packed_stream(const Panels *tiler, Expr *load)
{
    Context *ctx = tiler->s->ctx;
    return runs_across_group(ctx, load, tiler->column) && !load->tensor->whole->layout &&
           load->count > 2 && expr_uses(load->args[load->count - 2], tiler->depth) &&
           expr_find(ctx, load, OP_LOAD).count == 1;
}

static Expr *tiles_in_a_panel(const Panels *tiler, Block *block)
{
    Context *ctx = tiler->s->ctx;
    Expr *rows = at_least(ctx, tiler->m.length, 1);
    return named_in(ctx, block, "tiles", expr_ceil_div(ctx, rows, expr_int(ctx, tiler->tile_m)));
}

static void add_packed_hints(const Panels *tiler, Block *block, Expr *load, Expr *done,
                             Exprs *hints)
{
    Context *ctx = tiler->s->ctx;
    int64_t span = spread_span(tiler->lanes);
    Expr *speed =
        named_in(ctx, block, "speed",
                 expr_ceil_div(ctx, expr_int(ctx, PACKED_GROUP), tiles_in_a_panel(tiler, block)));
    for (int64_t at = 0; at < span; at += PACKED_GROUP) {
        Expr *last = expr_int(ctx, smaller_of(at + PACKED_GROUP, span) - 1);
        Expr *start =
            with_indices(ctx, load, tiler->column, expr_add(ctx, tiler->next_column, last),
                         tiler->depth, tiler->next_depth);
        Expr **subscripts = duplicate(ctx, start->args, (size_t)start->count * sizeof(Expr *));
        subscripts[start->count - 1] = expr_mul(ctx, done, speed);
        PUSH(ctx, *hints, expr_load(ctx, start->tensor, subscripts, 0));
    }
}

/* Adds the hints for the step that has `done` before it, among those of all the panel's tiles.
 * They walk evenly through the next panel's runs of memory; a burst would stall the tile's loads.
 */
static void add_hints(const Panels *tiler, Block *block, Expr *load, Expr *done, Exprs *hints)
{
    enum { FRACTION_BITS = 16 };
    Context *ctx = tiler->s->ctx;
    int64_t span = spread_span(tiler->lanes);
    int64_t line = smaller_of(LINE_BYTES / type_info[load->stored].bytes, span);
    bool is_transposed = !is_contiguous(ctx, load, tiler->column);
    Expr *tiles = tiles_in_a_panel(tiler, block);
    Expr *whole = expr_int(ctx, 1 << FRACTION_BITS);
    Expr *speed =
        named_in(ctx, block, "speed",
                 at_most(ctx, expr_ceil_div(ctx, expr_int(ctx, span), tiles), expr_int(ctx, line)));
    Expr *pace = is_transposed ? expr_binary(ctx, OP_QUOT, expr_mul(ctx, speed, whole),
                                             at_least(ctx, tiler->k.length, 1))
                               : expr_binary(ctx, OP_QUOT, whole, tiles);
    Expr *run = expr_binary(ctx, OP_SHR, expr_mul(ctx, done, named_in(ctx, block, "pace", pace)),
                            expr_int(ctx, FRACTION_BITS));
    Expr *ahead = with_indices(
        ctx, load, tiler->column, expr_add(ctx, tiler->next_column, expr_var(ctx, tiler->column)),
        tiler->depth, expr_add(ctx, tiler->next_depth, expr_var(ctx, tiler->depth)));
    if (is_transposed) {
        Expr *across = index_divided(ctx, load_step(ctx, load, tiler->column), run_length(load));
        Expr *gap = named_in(ctx, block, "gap", expr_sub(ctx, across, tiler->k.length));
        PUSH(ctx, *hints,
             with_indices(ctx, ahead, tiler->column, expr_int(ctx, 0), tiler->depth,
                          expr_add(ctx, expr_mul(ctx, done, speed), expr_mul(ctx, run, gap))));
    }
    for (int64_t at = 0; !is_transposed && at < span; at += line)
        PUSH(ctx, *hints,
             with_indices(ctx, ahead, tiler->column, expr_int(ctx, smaller_of(at + line, span) - 1),
                          tiler->depth, run));
}

void prefetch_next_panel(const Panels *tiler, Block *block, int number, Var *depth)
{
    Context *ctx = tiler->s->ctx;
    Expr *done = expr_add(ctx, expr_mul(ctx, tiler->tile, tiler->k.length), expr_var(ctx, depth));
    Exprs loads = expr_find(ctx, operand_of(tiler, number, false), OP_LOAD);
    if (expr_is_int(tiler->is_large, false))
        return;
    EACH (load, loads) {
        if (is_packed_stream(tiler, *load))
            add_packed_hints(tiler, block, *load, done, &depth->ahead);
        else if (is_stream(tiler, *load))
            add_hints(tiler, block, *load, done, &depth->ahead);
    }
}
