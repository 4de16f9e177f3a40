/* Products of narrow floats on CUDA's tensor cores.
 *
 * A warp's part of a result lies as those want it: its workers stand eight down and four across,
 * and each holds pairs of columns, eight apart. That is an ordinary Spread, so the statements
 * around a product share its registers. Only the sum itself is special; lower/matrix.c turns it
 * into instructions. Its operands wait in locals of the narrow type. */
#include "schedule/long_sum.h"
#include "schedule/overhang.h"

/* A fragment is a square of this side. A chunk is the 16 bytes that one worker copies. */
enum { WARP = 32, DOWN = 8, ACROSS = 4, PAIR = 2, FRAGMENT = 16, CHUNK = 8, LONGEST_SIDE = 256 };

/* Whether every value of `operand` is also a value of `type`. */
static bool is_exact_in(Expr *operand, Type type)
{
    operand = unnamed(operand);
    switch (operand->op) {
    case OP_LOAD:
    case OP_DECODE:
        return operand->stored == type || type_info[operand->stored].bytes == 1;
    case OP_CONVERT:
        return !type_is_float(operand->args[0]->type) && operand->args[0]->low >= -256 &&
               operand->args[0]->high <= 256;
    case OP_SELECT:
        return is_exact_in(operand->args[1], type) && is_exact_in(operand->args[2], type);
    default:
        return operand->op == OP_CONST && operand->value.real == 0;
    }
}

/* The narrow type that holds the right operand, and the left too if any does; else f32. */
static Type matrix_type(const Scheduler *s, const Contraction *product)
{
    if (!machine_multiply(s->machine, TYPE_F16, LAYOUT_FRAGMENTS) || product->sum->type != TYPE_F32)
        return TYPE_F32;
    bool has_f16 = is_exact_in(product->right, TYPE_F16);
    if (has_f16 && is_exact_in(product->left, TYPE_F16))
        return TYPE_F16;
    return is_exact_in(product->right, TYPE_BF16) ? TYPE_BF16 : has_f16 ? TYPE_F16 : TYPE_F32;
}

static Range range_of(Context *ctx, const char *name, int64_t count, Spread spread)
{
    Range range = range_new(ctx, name, expr_int(ctx, 0), expr_int(ctx, count));
    range.index->spread = spread;
    return range;
}

static Spread column_spread(int64_t columns)
{
    return (Spread){ACROSS, (int)((columns + DOWN - 1) / DOWN), PAIR};
}

/* ---- Operands ---- */

/* An operand, and the local that holds one or several stretches of it. */
typedef struct Staged {
    Expr *value;
    Range axis, depth; /* the indices of `value`, with their whole ranges */
    Expr *start;       /* of the program's part of the axis */
    int64_t sides[2];  /* of a stretch, along the axis and in depth */
    bool is_turned;    /* the local's rows run along the axis, as the operand's own do */
    Tensor *local;
} Staged;

static void give_local(Context *ctx, Staged *operand, Type type, int64_t stages)
{
    bool is_turned = !is_contiguous_in(ctx, operand->value, operand->depth.index);
    int64_t dims[] = {stages, operand->sides[is_turned], operand->sides[!is_turned]};
    operand->is_turned = is_turned;
    operand->local = local_new(ctx, name_after(ctx, operand->value, "tile"), type, 3, dims, CHUNK);
}

static Expr *staged_element(Context *ctx, const Staged *operand, Expr *stage, Expr *along,
                            Expr *depth)
{
    bool is_turned = operand->is_turned;
    Expr *place[] = {stage, is_turned ? depth : along, is_turned ? along : depth};
    return expr_load(ctx, operand->local, place, 0);
}

/* Whether the operand is a load whose tensor ends where the sum does. */
static bool ends_in_zeros(Context *ctx, const Staged *operand)
{
    const Expr *load = operand->value;
    for (int d = 0; d < load->count && load->op == OP_LOAD; d++)
        if (load->args[d] == expr_var(ctx, operand->depth.index) &&
            load->tensor->dims[d] == operand->depth.end)
            return true;
    return false;
}

/* Copies the stretch that starts at the depth `from`, with zeros past any edge. */
static void add_copy(Context *ctx, Block *out, const Staged *operand, Expr *stage, Expr *from,
                     int workers, StoreMode mode)
{
    bool is_turned = operand->is_turned;
    Var *indices[] = {operand->axis.index, operand->depth.index};
    int64_t rows = operand->sides[is_turned];
    int chunks = (int)operand->sides[!is_turned] / CHUNK;
    int across = (int)smaller_of(chunks & -chunks, WARP);
    int down = workers / across;
    Range ranges[] = {range_of(ctx, indices[is_turned]->name, rows,
                               (Spread){down, (int)((rows + down - 1) / down), 1}),
                      range_of(ctx, indices[!is_turned]->name, (int64_t)chunks * CHUNK,
                               (Spread){across, chunks / across, CHUNK})};
    Expr *along = expr_var(ctx, ranges[is_turned].index);
    Expr *depth = expr_var(ctx, ranges[!is_turned].index);

    Expr *deep = expr_add(ctx, from, depth);
    Expr *value = overhanging_value(ctx, operand->value,
                                    (Overhang){operand->axis, expr_add(ctx, operand->start, along)},
                                    (Overhang){operand->depth, deep});
    if (!ends_in_zeros(ctx, operand))
        value = expr_select(ctx, expr_less(ctx, deep, operand->depth.end), value,
                            expr_number(ctx, TYPE_F32, 0));
    Stmt *nest = assign_add(ctx, out, (Ranges){ranges, 2, 2},
                            staged_element(ctx, operand, stage, along, depth), value);
    nest->body.items[0]->mode = mode;
}

static void add_wait(Context *ctx, Block *out, StoreMode mode, int64_t unfinished)
{
    if (mode != STORE_SET)
        block_add(ctx, out, (Stmt){STMT_AWAIT, .step = expr_int(ctx, unfinished), .mode = mode});
}

static Expr *matrix_sum(Context *ctx, Range depth, Expr *left, Expr *right, int terms)
{
    depth.index->matrix_terms = terms;
    depth.index->spread = column_spread(depth.end->low);
    return expr_reduce(ctx, REDUCE_SUM, depth.index, depth.start, depth.end,
                       expr_mul(ctx, left, right));
}

/* ---- The contract tiler's pass ---- */

/* The warps stand in panels, side by side, and each panel has all the block's rows. */
typedef struct Tiler {
    Scheduler *s;
    Type type;
    int workers, panels;
    Spread row_spread;
    int64_t panel_columns, block_k, stages;
    StoreMode mode;
    Range row, column, depth;
    Expr *row_start, *column_start;
    LIST(Staged) operands;
} Tiler;

static void choose_blocks(Tiler *tiler, int products)
{
    Scheduler *s = tiler->s;
    int warps = tiler->workers / WARP;
    tiler->panels = warps >= 8 ? 4 : 2;
    int64_t tile_m = CHOOSE(s, "tile_m", products > 2 ? 4 : 8, 4, 2);
    tiler->row_spread = (Spread){warps / tiler->panels * DOWN, (int)round_up(tile_m, 2), 1};
    int64_t tile_n = CHOOSE(s, "tile_n", products > 1 ? 2 : 4, products > 1 ? 4 : 8, 2);
    tiler->panel_columns = round_up(tile_n * DOWN, FRAGMENT);
    tiler->block_k = round_up(CHOOSE(s, "block_k", 32, 64, 16), FRAGMENT);
    tiler->stages = CHOOSE(s, "stages", 2, 3, 1);
    tiler->mode = tiler->stages > 1 ? STORE_ASYNC : STORE_SET;
    if (tiler->stages > 1 && machine_has(s->machine, CAN_COPY_IN_BULK) && CHOOSE(s, "bulk", 0, 1))
        tiler->mode = STORE_BULK;
}

/* Gives the operand's number. Products that share an operand share its copy. */
static int add_operand(Tiler *tiler, const Contraction *product, bool is_left)
{
    Context *ctx = tiler->s->ctx;
    Expr *value = expr_substitute(ctx, is_left ? product->left : product->right, product->sum->var,
                                  expr_var(ctx, tiler->depth.index));
    for (int i = 0; i < tiler->operands.count; i++)
        if (tiler->operands.items[i].value == value)
            return i;
    Staged operand = {
        value,
        is_left ? tiler->row : tiler->column,
        tiler->depth,
        is_left ? tiler->row_start : tiler->column_start,
        {is_left ? spread_span(tiler->row_spread) : tiler->panels * tiler->panel_columns,
         tiler->block_k}};
    give_local(ctx, &operand, tiler->type, tiler->stages);
    PUSH(ctx, tiler->operands, operand);
    return tiler->operands.count - 1;
}

/* The indices of a nest over the whole block. */
typedef struct Place {
    Ranges ranges;
    Expr *subscripts[3]; /* of a total: the panel, the row, and the column within the panel */
    Expr *row, *column;  /* within the block */
} Place;

static Place place_new(const Tiler *tiler)
{
    Context *ctx = tiler->s->ctx;
    Range ranges[] = {
        range_of(ctx, "panel", tiler->panels, (Spread){tiler->panels, 1, 1}),
        range_of(ctx, tiler->row.index->name, spread_span(tiler->row_spread), tiler->row_spread),
        range_of(ctx, tiler->column.index->name, tiler->panel_columns,
                 column_spread(tiler->panel_columns))};
    Place place = {{duplicate(ctx, ranges, sizeof ranges), 3, 3}};
    for (int d = 0; d < 3; d++)
        place.subscripts[d] = expr_var(ctx, ranges[d].index);
    place.row = place.subscripts[1];
    place.column =
        expr_add(ctx, expr_mul(ctx, place.subscripts[0], ranges[2].end), place.subscripts[2]);
    return place;
}

static Expr *stage_of(const Tiler *tiler, Expr *stretch)
{
    Context *ctx = tiler->s->ctx;
    return expr_binary(ctx, OP_REM, stretch, expr_int(ctx, tiler->stages));
}

/* Starts the copies of a stretch, if there is one, and waits for all but the latest few. */
static void fetch_stretch(const Tiler *tiler, Block *out, Expr *stretch, Expr *count)
{
    Context *ctx = tiler->s->ctx;
    Stmt *exists = block_add(ctx, out, (Stmt){STMT_IF, .value = expr_less(ctx, stretch, count)});
    EACH (operand, tiler->operands)
        add_copy(ctx, &exists->body, operand, stage_of(tiler, stretch),
                 expr_mul(ctx, stretch, expr_int(ctx, tiler->block_k)), tiler->workers,
                 tiler->mode);
    add_wait(ctx, out, tiler->mode, tiler->stages - 1);
}

/* One product's totals, and the numbers of its operands. Tensor cores truncate, so a long sum
 * gives them only its `parts`; in a short one those are the totals. */
typedef struct Totals {
    Tensor *local, *parts;
    int left, right;
} Totals;

static void multiply_stretch(const Tiler *tiler, Block *out, const Totals *totals, Expr *stage)
{
    Context *ctx = tiler->s->ctx;
    Place place = place_new(tiler);
    Range depth = range_of(ctx, tiler->depth.index->name, tiler->block_k, (Spread){1, 1, 1});
    Expr *deep = expr_var(ctx, depth.index);
    const Staged *operands = tiler->operands.items;
    Expr *left = staged_element(ctx, &operands[totals->left], stage, place.row, deep);
    Expr *right = staged_element(ctx, &operands[totals->right], stage, place.column, deep);
    Expr *part = expr_load(ctx, totals->parts, place.subscripts, 0);
    assign_add(ctx, out, place.ranges, part,
               expr_add(ctx, part, matrix_sum(ctx, depth, left, right, 1)));
}

static void end_run(const Tiler *tiler, Block *out, const Totals *totals)
{
    Context *ctx = tiler->s->ctx;
    Place place = place_new(tiler);
    Expr *total = expr_load(ctx, totals->local, place.subscripts, 0);
    move_to_total(ctx, &nest_add(ctx, out, place.ranges, (Block){0})->body, total, total,
                  expr_load(ctx, totals->parts, place.subscripts, 0), expr_bool(ctx, false));
}

/* While one stretch is multiplied, the next `stages - 1` are on their way. */
static void add_stretches(const Tiler *tiler, Block *out, const Expr *sum, const Totals *totals,
                          int count)
{
    Context *ctx = tiler->s->ctx;
    Expr *stretches = blocks_of_sum(ctx, sum, tiler->block_k);
    for (int64_t ahead = 0; ahead < tiler->stages - 1; ahead++)
        fetch_stretch(tiler, out, expr_int(ctx, ahead), stretches);
    SumLoops loops = add_sum_loops(ctx, out, sum, tiler->block_k);
    fetch_stretch(tiler, loops.body, expr_add(ctx, loops.number, expr_int(ctx, tiler->stages - 1)),
                  stretches);
    for (int i = 0; i < count; i++) {
        multiply_stretch(tiler, loops.body, &totals[i], stage_of(tiler, loops.number));
        if (loops.after_run)
            end_run(tiler, loops.after_run, &totals[i]);
    }
}

/* A value for each element of the block, in registers, that starts at zero. */
static Tensor *add_zeros(const Tiler *tiler, Block *out, const char *name)
{
    Context *ctx = tiler->s->ctx;
    int64_t dims[] = {tiler->panels, spread_span(tiler->row_spread), tiler->panel_columns};
    Tensor *local = local_new(ctx, name, TYPE_F32, 3, dims, 0);
    Place place = place_new(tiler);
    assign_add(ctx, out, place.ranges, expr_load(ctx, local, place.subscripts, 0),
               expr_number(ctx, TYPE_F32, 0));
    return local;
}

static Totals start_totals(Tiler *tiler, Block *out, const Stmt *let)
{
    Context *ctx = tiler->s->ctx;
    Contraction product;
    find_contraction(ctx, (Ranges){(Range[]){tiler->row, tiler->column}, 2, 2}, let->value,
                     &product);
    Totals totals = {add_zeros(tiler, out, format_text(ctx, "%ss", let->var->name))};
    totals.parts = is_long_sum(product.sum)
                       ? add_zeros(tiler, out, format_text(ctx, "%s_parts", let->var->name))
                       : totals.local;
    totals.left = add_operand(tiler, &product, true);
    totals.right = add_operand(tiler, &product, false);
    return totals;
}

static void add_epilogue(const Tiler *tiler, Block *out, const Totals *totals, int count,
                         Block body)
{
    Context *ctx = tiler->s->ctx;
    Place place = place_new(tiler);
    for (int i = 0; i < count; i++)
        body.items[i]->value = expr_load(ctx, totals[i].local, place.subscripts, 0);
    Overhang row = {tiler->row, expr_add(ctx, tiler->row_start, place.row)};
    Overhang column = {tiler->column, expr_add(ctx, tiler->column_start, place.column)};
    nest_add(ctx, out, place.ranges, overhanging_body(ctx, body, row, column));
}

bool tile_matrix(Scheduler *s, const Contraction *products, int count, Ranges axes, Block body,
                 Expr *when)
{
    Context *ctx = s->ctx;
    Tiler tiler = {s, matrix_type(s, products), .row = products->row, .column = products->column};
    for (int i = 0; i < count; i++)
        if (tiler.type == TYPE_F32 || products[i].sum->type != TYPE_F32 ||
            !is_exact_in(products[i].left, tiler.type) ||
            !is_exact_in(products[i].right, tiler.type))
            return false;
    if (!CHOOSE(s, "matrix", 1, 0))
        return false;
    tiler.workers = choose_workers(s);
    if (tiler.workers < 2 * WARP)
        return false;
    choose_blocks(&tiler, count);

    Stmt *pass = pass_add(s, tiler.workers);
    pass_only_when(s, pass, when);
    EACH (axis, axes)
        if (axis->index != tiler.row.index && axis->index != tiler.column.index)
            grid_each(s, pass, *axis, &body);
    tiler.column_start =
        grid_tile(s, pass, tiler.column, expr_int(ctx, tiler.panels * tiler.panel_columns)).start;
    tiler.row_start =
        grid_tile(s, pass, tiler.row, expr_int(ctx, spread_span(tiler.row_spread))).start;
    tiler.depth = reduction_range(products->sum);
    Totals *totals = NEW_ARRAY(ctx, Totals, count);
    for (int i = 0; i < count; i++)
        totals[i] = start_totals(&tiler, &pass->body, body.items[i]);
    add_stretches(&tiler, &pass->body, products->sum, totals, count);
    add_epilogue(&tiler, &pass->body, totals, count, body);
    return true;
}

/* ---- A user's grid ---- */

static bool is_short_constant(const Expr *length)
{
    return length->op == OP_CONST && length->low > 0 && length->low <= LONGEST_SIDE;
}

static bool is_whole_fragments(const Expr *length)
{
    return is_short_constant(length) && length->low % FRAGMENT == 0;
}

static bool find_matrix_product(const Scheduler *s, const Stmt *stmt, Contraction *product)
{
    Exprs sums = expr_find(s->ctx, stmt->value, OP_REDUCE);
    return stmt->ranges.count == 2 && sums.count == 1 && !stmt->target->reduces &&
           !is_scatter(s->ctx, stmt) &&
           find_contraction(s->ctx, stmt->ranges, sums.items[0], product) &&
           matrix_type(s, product) != TYPE_F32 && is_whole_fragments(product->row.end) &&
           is_whole_fragments(product->column.end) && is_whole_fragments(product->sum->args[2]);
}

/* The rows of the first product of two narrow operands, or 0. */
static int64_t first_product_rows(const Scheduler *s, Block block)
{
    EACH (stmt, block) {
        Contraction product;
        if ((*stmt)->kind == STMT_ASSIGN && find_matrix_product(s, *stmt, &product) &&
            is_exact_in(product.left, matrix_type(s, &product)))
            return product.row.end->low;
        int64_t rows = first_product_rows(s, (*stmt)->body);
        if (rows)
            return rows;
    }
    return 0;
}

Fragments plan_fragments(Scheduler *s, const Stmt *grid)
{
    Fragments fragments = {first_product_rows(s, grid->body), .terms = 2};
    fragments.workers = (int)fragments.rows / FRAGMENT * WARP;
    if (!fragments.rows || fragments.workers > s->machine->max_workers ||
        !CHOOSE(s, "matrix", 1, 0))
        return (Fragments){0};
    Exprs writes = block_accesses(s->ctx, grid->body).writes;
    EACH (write, writes)
        if ((*write)->tensor->role != ROLE_LOCAL && !type_is_narrow((*write)->stored))
            fragments.terms = 3;
    fragments.mode = CHOOSE(s, "async", 1, 0) ? STORE_ASYNC : STORE_SET;
    return fragments;
}

static Expr *stage_whole(Scheduler *s, const Fragments *fragments, Block *out, Staged operand,
                         Type type)
{
    Context *ctx = s->ctx;
    Expr *zero = expr_int(ctx, 0);
    operand.start = zero;
    operand.sides[0] = operand.axis.end->low;
    operand.sides[1] = operand.depth.end->low;
    give_local(ctx, &operand, type, 1);
    add_copy(ctx, out, &operand, zero, zero, fragments->workers, fragments->mode);
    add_wait(ctx, out, fragments->mode, 0);
    return staged_element(ctx, &operand, zero, expr_var(ctx, operand.axis.index),
                          expr_var(ctx, operand.depth.index));
}

/* A left operand that is not narrow stays in its registers, and is split into narrow terms. */
static Expr *with_matrix_sum(Scheduler *s, const Fragments *fragments, const Level *level,
                             Expr *value, const Contraction *product)
{
    Context *ctx = s->ctx;
    Type type = matrix_type(s, product);
    Range depth = reduction_range(product->sum);
    Expr *left = product->left;
    bool is_narrow = is_exact_in(left, type);
    if (is_narrow)
        left = stage_whole(s, fragments, invariant_block(ctx, level, left),
                           (Staged){left, product->row, depth}, type);
    Expr *right = stage_whole(s, fragments, invariant_block(ctx, level, product->right),
                              (Staged){product->right, product->column, depth}, type);
    /* Tensor cores would truncate a value that the sum is added to. A name keeps the two apart. */
    Expr *sum = matrix_sum(ctx, depth, left, right, is_narrow ? 1 : fragments->terms);
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, product->sum, is_narrow ? expr_named(ctx, "product", sum) : sum);
    return rewrite(&rewriter, value);
}

static bool can_lie_in_fragments(Context *ctx, const Fragments *fragments, const Stmt *stmt)
{
    Ranges ranges = stmt->ranges;
    if (ranges.count < 1 || ranges.count > 2 ||
        !expr_is_int(ranges.items[0].end, fragments->rows) ||
        !is_short_constant(ranges.items[ranges.count - 1].end) || stmt->target->reduces ||
        is_scatter(ctx, stmt))
        return false;
    Exprs reductions = expr_find(ctx, stmt->value, OP_REDUCE);
    EACH (reduction, reductions)
        if (!is_short_constant((*reduction)->args[2]))
            return false;
    return true;
}

bool add_in_fragments(Scheduler *s, const Fragments *fragments, const Level *level,
                      const Stmt *stmt)
{
    Context *ctx = s->ctx;
    if (!can_lie_in_fragments(ctx, fragments, stmt))
        return false;
    Contraction product;
    bool is_product = find_matrix_product(s, stmt, &product);
    Expr *value =
        is_product ? with_matrix_sum(s, fragments, level, stmt->value, &product) : stmt->value;
    bool adds = stmt->mode == STORE_ADD && !type_is_narrow(stmt->target->stored);
    Stmt *nest = assign_add(ctx, level->out, stmt->ranges, stmt->target,
                            adds ? expr_add(ctx, stmt->target, value) : value);
    nest->body.items[0]->mode = adds ? STORE_SET : stmt->mode;
    stmt->ranges.items[0].index->spread = (Spread){fragments->workers / ACROSS, 2, 1};
    Style style = {ACROSS, LONGEST_SIDE / DOWN, PAIR};
    if (stmt->ranges.count == 2) {
        Range column = stmt->ranges.items[1];
        column.index->spread = column_spread(column.end->low);
        style = (Style){1, 0, PAIR, column.index};
    }
    if (!is_product)
        spread_inside(s, nest->body, style);
    return true;
}
