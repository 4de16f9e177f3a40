/* Products of narrow floats, or of words that hold four bytes, on tensor cores:
 *
 *     for each block of the result              one program each
 *         for each K-block of the sum
 *             start to copy a later K-block of both operands into shared memory
 *             multiply this one
 *         apply the rest of the group as the epilogue
 *
 * The layout of fragments is an ordinary Spread, so the statements around a product share its
 * registers. Only the sum itself is special; lower/matrix.c turns it into instructions. */
#include "schedule/build/build.h"

#include "ir/long_sum.h"
#include "ir/runs.h"

/* Workers side by side, where their stores go to different rows and so share banks. */
enum { ACROSS_ROWS = 8 };

/* The elements in the 16 bytes that one worker copies. */
static int chunk_of(Type type)
{
    return 16 / type_info[type].bytes;
}

static Range range_of(Context *ctx, const char *name, int64_t count, Spread spread)
{
    return range_to(ctx, name, expr_int(ctx, count), spread);
}

static Spread column_spread(int64_t columns)
{
    return (Spread){ACROSS, (int)((columns + DOWN - 1) / DOWN), PAIR};
}

/* ---- Operands ---- */

/* An operand, and the local that holds one or several K-blocks of it. */
typedef struct Staged {
    Expr *value;
    Range axis, depth;  /* the indices of `value`, with their whole ranges */
    Expr *start;        /* of the program's part of the axis */
    int64_t sides[2];   /* of a K-block, along the axis and in depth */
    bool is_turned;     /* the operand's own rows run along the axis */
    bool is_transposed; /* so do the local's, which only 16-bit elements allow */
    Tensor *local;
} Staged;

static void give_local(Context *ctx, Staged *operand, Type type, int64_t stages)
{
    operand->is_turned =
        type == TYPE_I32
            ? runs_along(ctx, operand->value, operand->axis.index, operand->depth.index)
            : !is_contiguous_in(ctx, operand->value, operand->depth.index);
    bool is_transposed = operand->is_turned && type != TYPE_I32;
    int64_t dims[] = {stages, operand->sides[is_transposed], operand->sides[!is_transposed]};
    operand->is_transposed = is_transposed;
    operand->local =
        local_new(ctx, name_after(ctx, operand->value, "tile"), type, 3, dims, chunk_of(type));
}

static Expr *staged_element(Context *ctx, const Staged *operand, Expr *stage, Expr *along,
                            Expr *depth)
{
    bool is_transposed = operand->is_transposed;
    Expr *place[] = {stage, is_transposed ? depth : along, is_transposed ? along : depth};
    return expr_load(ctx, operand->local, place, 0);
}

static bool run_ends_in_zeros(Context *ctx, const Expr *run, Range depth)
{
    Expr *length = expr_int(ctx, run_length(run)), *dim = run->tensor->dims[run->count - 1];
    Expr *start = expr_mul(ctx, expr_var(ctx, depth.index), length);
    return index_equal(ctx, run->args[run->count - 1], start) &&
           (index_equal(ctx, expr_mul(ctx, depth.end, length), dim) ||
            depth.end == expr_ceil_div(ctx, at_least(ctx, dim, 0), length));
}

/* Whether the operand is a load whose tensor ends where the sum does. */
static bool ends_in_zeros(Context *ctx, const Staged *operand)
{
    const Expr *load = operand->value;
    if (is_run(load))
        return run_ends_in_zeros(ctx, load, operand->depth);
    for (int d = 0; d < load->count && load->op == OP_LOAD; d++)
        if (load->args[d] == expr_var(ctx, operand->depth.index) &&
            load->tensor->dims[d] == operand->depth.end)
            return true;
    return false;
}

/* Copies the K-block that starts at the depth `from`, with zeros past any edge. */
static void add_copy(Context *ctx, Block *out, const Staged *operand, Expr *stage, Expr *from,
                     int workers, StoreMode mode)
{
    bool is_turned = operand->is_turned;
    Var *indices[] = {operand->axis.index, operand->depth.index};
    int64_t rows = operand->sides[is_turned];
    int chunk = chunk_of(operand->local->type), chunks = (int)operand->sides[!is_turned] / chunk;
    int across = (int)smaller_of(chunks & -chunks, WARP);
    if (is_turned != operand->is_transposed)
        across =
            (int)smaller_of(across, workers > ACROSS_ROWS * rows ? workers / rows : ACROSS_ROWS);
    int down = workers / across;
    Range ranges[] = {range_of(ctx, indices[is_turned]->name, rows,
                               (Spread){down, (int)((rows + down - 1) / down), 1}),
                      range_of(ctx, indices[!is_turned]->name, (int64_t)chunks * chunk,
                               (Spread){across, chunks / across, chunk})};
    Expr *along = expr_var(ctx, ranges[is_turned].index);
    Expr *depth = expr_var(ctx, ranges[!is_turned].index);

    Expr *deep = expr_add(ctx, from, depth);
    Expr *value = overhanging_value(ctx, operand->value,
                                    (Overhang){operand->axis, expr_add(ctx, operand->start, along)},
                                    (Overhang){operand->depth, deep});
    if (!ends_in_zeros(ctx, operand))
        value = expr_select(ctx, expr_less(ctx, deep, operand->depth.end), value,
                            expr_number(ctx, value->type, 0));
    Stmt *nest = assign_add(ctx, out, (Ranges){ranges, 2, 2},
                            staged_element(ctx, operand, stage, along, depth), value);
    nest->body.items[0]->mode = mode;
}

static void add_wait(Context *ctx, Block *out, StoreMode mode, int64_t unfinished)
{
    if (mode != STORE_SET)
        block_add(ctx, out, (Stmt){STMT_AWAIT, .step = expr_int(ctx, unfinished), .mode = mode});
}

static Expr *matrix_sum(Context *ctx, Range depth, Expr *term, int terms)
{
    depth.index->matrix_terms = terms;
    depth.index->spread = column_spread(depth.end->low);
    return expr_reduce(ctx, REDUCE_SUM, depth.index, depth.start, depth.end, term);
}

/* ---- A product's own launch ---- */

/* The warps stand in panels, side by side, and each panel has all the block's rows. */
typedef struct Warps {
    Scheduler *s;
    Type type;
    int workers, panels;
    Spread row_spread;
    int64_t panel_columns, block_k, stages;
    StoreMode mode;
    Range row, column, depth;
    Expr *row_start, *column_start;
    LIST(Staged) operands;
} Warps;

/* Gives the operand's number. Products that share an operand share its copy. */
static int add_operand(Warps *warps, const Contraction *product, bool is_left)
{
    Context *ctx = warps->s->ctx;
    Expr *value = expr_substitute(ctx, is_left ? product->left : product->right, product->sum->var,
                                  expr_var(ctx, warps->depth.index));
    for (int i = 0; i < warps->operands.count; i++)
        if (warps->operands.items[i].value == value)
            return i;
    Staged operand = {
        value,
        is_left ? warps->row : warps->column,
        warps->depth,
        is_left ? warps->row_start : warps->column_start,
        {is_left ? spread_span(warps->row_spread) : warps->panels * warps->panel_columns,
         warps->block_k}};
    give_local(ctx, &operand, warps->type, warps->stages);
    PUSH(ctx, warps->operands, operand);
    return warps->operands.count - 1;
}

/* The indices of a nest over the whole block. */
typedef struct Place {
    Ranges ranges;
    Expr *subscripts[3]; /* of a total: the panel, the row, and the column within the panel */
    Expr *row, *column;  /* within the block */
} Place;

static Place place_new(const Warps *warps)
{
    Context *ctx = warps->s->ctx;
    Range ranges[] = {
        range_of(ctx, "panel", warps->panels, (Spread){warps->panels, 1, 1}),
        range_of(ctx, warps->row.index->name, spread_span(warps->row_spread), warps->row_spread),
        range_of(ctx, warps->column.index->name, warps->panel_columns,
                 column_spread(warps->panel_columns))};
    Place place = {{duplicate(ctx, ranges, sizeof ranges), 3, 3}};
    for (int d = 0; d < 3; d++)
        place.subscripts[d] = expr_var(ctx, ranges[d].index);
    place.row = place.subscripts[1];
    place.column =
        expr_add(ctx, expr_mul(ctx, place.subscripts[0], ranges[2].end), place.subscripts[2]);
    return place;
}

static Expr *stage_of(const Warps *warps, Expr *k_block)
{
    Context *ctx = warps->s->ctx;
    return expr_binary(ctx, OP_REM, k_block, expr_int(ctx, warps->stages));
}

/* Starts the copies of a K-block, if there is one, and waits for all but the latest few. */
static void fetch_k_block(const Warps *warps, Block *out, Expr *k_block, Expr *count)
{
    Context *ctx = warps->s->ctx;
    Stmt *exists = block_add(ctx, out, (Stmt){STMT_IF, .value = expr_less(ctx, k_block, count)});
    EACH (operand, warps->operands)
        add_copy(ctx, &exists->body, operand, stage_of(warps, k_block),
                 expr_mul(ctx, k_block, expr_int(ctx, warps->block_k)), warps->workers,
                 warps->mode);
    add_wait(ctx, out, warps->mode, warps->stages - 1);
}

/* One product's totals, and the numbers of its operands. Tensor cores truncate, so a long sum
 * gives them only its `parts`; in a short one those are the totals. */
typedef struct Totals {
    Tensor *local, *parts;
    int left, right;
    const Multiply *of_words; /* NULL for floats */
} Totals;

static void multiply_k_block(const Warps *warps, Block *out, const Totals *totals, Expr *stage)
{
    Context *ctx = warps->s->ctx;
    Place place = place_new(warps);
    Range depth = range_of(ctx, warps->depth.index->name, warps->block_k, (Spread){1, 1, 1});
    Expr *deep = expr_var(ctx, depth.index);
    const Staged *operands = warps->operands.items;
    Expr *left = staged_element(ctx, &operands[totals->left], stage, place.row, deep);
    Expr *right = staged_element(ctx, &operands[totals->right], stage, place.column, deep);
    Expr *part = expr_load(ctx, totals->parts, place.subscripts, 0);
    Expr *term = totals->of_words ? expr_dot(ctx, totals->of_words, left, right,
                                             expr_number(ctx, TYPE_I32, 0), 0)
                                  : expr_mul(ctx, left, right);
    assign_add(ctx, out, place.ranges, part, expr_add(ctx, part, matrix_sum(ctx, depth, term, 1)));
}

static void end_run(const Warps *warps, Block *out, const Totals *totals)
{
    Context *ctx = warps->s->ctx;
    Place place = place_new(warps);
    Expr *total = expr_load(ctx, totals->local, place.subscripts, 0);
    move_to_total(ctx, &nest_add(ctx, out, place.ranges, (Block){0})->body, total, total,
                  expr_load(ctx, totals->parts, place.subscripts, 0), expr_bool(ctx, false));
}

/* While one K-block is multiplied, the next `stages - 1` are on their way. */
static void add_k_blocks(const Warps *warps, Block *out, const Expr *sum, const Totals *totals,
                         int count)
{
    Context *ctx = warps->s->ctx;
    Expr *k_blocks = blocks_of_sum(ctx, sum, warps->block_k);
    for (int64_t ahead = 0; ahead < warps->stages - 1; ahead++)
        fetch_k_block(warps, out, expr_int(ctx, ahead), k_blocks);
    SumLoops loops = add_sum_loops(ctx, out, sum, warps->block_k);
    fetch_k_block(warps, loops.body, expr_add(ctx, loops.number, expr_int(ctx, warps->stages - 1)),
                  k_blocks);
    for (int i = 0; i < count; i++) {
        multiply_k_block(warps, loops.body, &totals[i], stage_of(warps, loops.number));
        if (loops.after_run)
            end_run(warps, loops.after_run, &totals[i]);
    }
}

/* A value for each element of the block, in registers, that starts at zero. */
static Tensor *add_zeros(const Warps *warps, Block *out, const char *name)
{
    Context *ctx = warps->s->ctx;
    int64_t dims[] = {warps->panels, spread_span(warps->row_spread), warps->panel_columns};
    Type type = type_info[warps->type].compute;
    Tensor *local = local_new(ctx, name, type, 3, dims, 0);
    Place place = place_new(warps);
    assign_add(ctx, out, place.ranges, expr_load(ctx, local, place.subscripts, 0),
               expr_number(ctx, type, 0));
    return local;
}

static Totals start_totals(Warps *warps, Block *out, const Stmt *let, const Contraction *product)
{
    Context *ctx = warps->s->ctx;
    Totals totals = {add_zeros(warps, out, format_text(ctx, "%ss", let->var->name))};
    totals.parts = is_long_sum(product->sum)
                       ? add_zeros(warps, out, format_text(ctx, "%s_parts", let->var->name))
                       : totals.local;
    totals.left = add_operand(warps, product, true);
    totals.right = add_operand(warps, product, false);
    totals.of_words = matrix_of_dots(warps->s, product);
    return totals;
}

static void add_epilogue(const Warps *warps, Block *out, const Totals *totals, int count,
                         Block body)
{
    Context *ctx = warps->s->ctx;
    Place place = place_new(warps);
    for (int i = 0; i < count; i++)
        body.items[i]->value = expr_convert(ctx, body.items[i]->var->type,
                                            expr_load(ctx, totals[i].local, place.subscripts, 0));
    Overhang row = {warps->row, expr_add(ctx, warps->row_start, place.row)};
    Overhang column = {warps->column, expr_add(ctx, warps->column_start, place.column)};
    nest_add(ctx, out, place.ranges, overhanging_body(ctx, body, row, column));
}

void build_tensor_cores(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    const Product *product = &schedule->product;
    const Contraction *products = product->sums.items;
    int count = product->sums.count;
    Warps warps = {s,
                   product->operand,
                   schedule->workers,
                   product->panels,
                   product->rows,
                   product->block.n / product->panels,
                   product->block.k,
                   product->stages,
                   product->copy,
                   products->row,
                   products->column};
    Block body = block_rewrite(&(Rewriter){ctx}, schedule->body);
    grid_batches(ctx, launch, schedule);
    warps.column_start =
        grid_tile(ctx, launch, warps.column, expr_int(ctx, warps.panels * warps.panel_columns))
            .start;
    warps.row_start =
        grid_tile(ctx, launch, warps.row, expr_int(ctx, spread_span(warps.row_spread))).start;
    warps.depth = reduction_range(products->sum);
    Totals *totals = NEW_ARRAY(ctx, Totals, count);
    for (int i = 0; i < count; i++)
        totals[i] = start_totals(&warps, &launch->body, body.items[i], &products[i]);
    add_k_blocks(&warps, &launch->body, products->sum, totals, count);
    add_epilogue(&warps, &launch->body, totals, count, body);
}

/* ---- A user's grid ---- */

static Expr *stage_whole(Scheduler *s, const Schedule *schedule, Block *out, Staged operand,
                         Type type)
{
    Context *ctx = s->ctx;
    Expr *zero = expr_int(ctx, 0);
    operand.start = zero;
    operand.sides[0] = operand.axis.end->low;
    operand.sides[1] = operand.depth.end->low;
    give_local(ctx, &operand, type, 1);
    add_copy(ctx, out, &operand, zero, zero, schedule->workers, schedule->grid.copy);
    add_wait(ctx, out, schedule->grid.copy, 0);
    return staged_element(ctx, &operand, zero, expr_var(ctx, operand.axis.index),
                          expr_var(ctx, operand.depth.index));
}

/* A left operand that is not narrow stays in its registers, and is split into narrow terms. */
static Expr *with_matrix_sum(Scheduler *s, const Schedule *schedule, const Level *level,
                             Expr *value, const Contraction *product)
{
    Context *ctx = s->ctx;
    Type type = matrix_type(s, product);
    Range depth = reduction_range(product->sum);
    Expr *left = product->left;
    bool is_narrow = is_exact_in(left, type);
    if (is_narrow)
        left = stage_whole(s, schedule, invariant_block(ctx, level, left),
                           (Staged){left, product->row, depth}, type);
    Expr *right = stage_whole(s, schedule, invariant_block(ctx, level, product->right),
                              (Staged){product->right, product->column, depth}, type);
    /* Tensor cores would truncate a value that the sum is added to. A name keeps the two apart. */
    Expr *sum =
        matrix_sum(ctx, depth, expr_mul(ctx, left, right), is_narrow ? 1 : schedule->grid.terms);
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, product->sum, is_narrow ? expr_named(ctx, "product", sum) : sum);
    return rewrite(&rewriter, value);
}

void add_in_fragments(Scheduler *s, const Schedule *schedule, const Level *level, const Stmt *stmt)
{
    Context *ctx = s->ctx;
    Contraction product;
    bool is_product = find_matrix_product(s, stmt, &product);
    Expr *value =
        is_product ? with_matrix_sum(s, schedule, level, stmt->value, &product) : stmt->value;
    bool adds = stmt->mode == STORE_ADD && !type_is_narrow(stmt->target->stored);
    Stmt *nest = assign_add(ctx, level->out, stmt->ranges, stmt->target,
                            adds ? expr_add(ctx, stmt->target, value) : value);
    nest->body.items[0]->mode = adds ? STORE_SET : stmt->mode;
    stmt->ranges.items[0].index->spread = (Spread){schedule->workers / ACROSS, 2, 1};
    Style style = {ACROSS, LONGEST_SIDE / DOWN, PAIR};
    if (stmt->ranges.count == 2) {
        Range column = stmt->ranges.items[1];
        column.index->spread = column_spread(column.end->low);
        style = (Style){1, 0, PAIR, column.index};
    }
    if (!is_product)
        spread_inside(s, nest->body, style);
}
