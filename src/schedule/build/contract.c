/* A matrix product on a GPU without tensor cores, and a CPU's dot products. On a GPU:
 *
 *     for each block of the result              one program each
 *         for each K-block of the sum
 *             copy both operands, however they are computed, into shared memory
 *             multiply them through a tile of registers
 *         apply the rest of the group as the epilogue, as the block is stored
 *
 * A product of blocks has many operands: each part of its term that is a row's or a column's alone,
 * such as a scale or an unpacked word.
 */
#include "schedule/build/build.h"

#include "ir/long_sum.h"
#include "ir/runs.h"

typedef struct SharedTiles {
    Scheduler *s;
    Contractions products; /* one for each of the body's first statements */
    Range row, column;     /* the axes */
    Expr *row_start, *column_start;
    int64_t block_m, block_n, block_k;
    Spread row_spread, column_spread;
    Stmt *launch;
} SharedTiles;

static Expr *element(Context *ctx, Tensor *local, Range first, Range second)
{
    return expr_load(ctx, local,
                     (Expr *[]){expr_var(ctx, first.index), expr_var(ctx, second.index)}, 0);
}

/* The locals of one K-block of the sum. Products that share an operand share its copy. */
typedef struct KBlock {
    Block *body;
    Expr *start;
    Var *depth; /* stands for any product's own index */
    Map copies;
} KBlock;

/* The whole tile is filled, with zeros past any edge. */
static Tensor *stage_tile(const SharedTiles *builder, const KBlock *k_block, Expr *operand,
                          bool is_left)
{
    Scheduler *s = builder->s;
    Context *ctx = s->ctx;
    Range axis = is_left ? builder->row : builder->column;
    Range outer = range_to(ctx, axis.index->name,
                           expr_int(ctx, is_left ? builder->block_m : builder->block_n), in_order);
    Range depth = range_to(ctx, k_block->depth->name, expr_int(ctx, builder->block_k), in_order);
    Tensor *local = local_new(ctx, name_after(ctx, operand, "tile"), operand->type, 2,
                              (int64_t[]){builder->block_k, outer.end->low}, 4);
    Expr *at = expr_add(ctx, is_left ? builder->row_start : builder->column_start,
                        expr_var(ctx, outer.index));
    Expr *deep = expr_add(ctx, k_block->start, expr_var(ctx, depth.index));
    Range whole = reduction_range(builder->products.items[0].sum);
    Expr *value = overhanging_value(ctx, operand, (Overhang){axis, at}, (Overhang){whole, deep});
    value =
        expr_select(ctx, expr_less(ctx, deep, whole.end), value, expr_number(ctx, value->type, 0));
    bool along_depth = is_contiguous_in(ctx, operand, k_block->depth);
    Range ranges[] = {along_depth ? outer : depth, along_depth ? depth : outer};
    Stmt *nest = assign_add(ctx, k_block->body, (Ranges){ranges, 2, 2},
                            element(ctx, local, depth, outer), value);
    deal_nest(s, nest, (Style){builder->launch->workers, 1, builder->column_spread.width});
    return local;
}

static Tensor *copy_of(const SharedTiles *builder, KBlock *k_block, const Contraction *product,
                       bool is_left)
{
    Context *ctx = builder->s->ctx;
    Expr *operand = expr_substitute(ctx, is_left ? product->left : product->right,
                                    product->sum->var, expr_var(ctx, k_block->depth));
    Tensor *local = map_get(&k_block->copies, operand);
    if (!local) {
        local = stage_tile(builder, k_block, operand, is_left);
        map_put(ctx, &k_block->copies, operand, local);
    }
    return local;
}

static void block_ranges(const SharedTiles *builder, Range ranges[2])
{
    Context *ctx = builder->s->ctx;
    ranges[0] = range_to(ctx, builder->row.index->name, expr_int(ctx, builder->block_m),
                         builder->row_spread);
    ranges[1] = range_to(ctx, builder->column.index->name, expr_int(ctx, builder->block_n),
                         builder->column_spread);
}

/* The accumulators are in registers, so each product goes straight into them. */
static void multiply(const SharedTiles *builder, KBlock *k_block, const Contraction *product,
                     Tensor *totals)
{
    Context *ctx = builder->s->ctx;
    Range ranges[2];
    block_ranges(builder, ranges);
    Range depth = range_to(ctx, k_block->depth->name, expr_int(ctx, builder->block_k), in_order);
    Expr *left = element(ctx, copy_of(builder, k_block, product, true), depth, ranges[0]);
    Expr *right = element(ctx, copy_of(builder, k_block, product, false), depth, ranges[1]);
    Expr *total = element(ctx, totals, ranges[0], ranges[1]);
    Expr *term = contraction_term(ctx, product, left, right);
    Expr *value = term->type == total->type ? dot_onto(ctx, term, total) : NULL;
    if (!value)
        value = type_is_float(total->type)
                    ? expr_ternary(ctx, OP_MAD, left, right, total)
                    : expr_add(ctx, total, expr_convert(ctx, total->type, term));
    Stmt *loop = block_add(ctx, k_block->body, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, depth);
    assign_add(ctx, &loop->body, (Ranges){ranges, 2, 2}, total, value);
}

/* The largest parts of a term that are not both a row's and a column's: the left ones, then the
 * right. Those that are the same for the whole block need no copy. */
static void find_operands(const SharedTiles *builder, Expr *expr, const Var *depth, Map *seen,
                          Exprs operands[2])
{
    Context *ctx = builder->s->ctx;
    bool has_row = expr_uses(expr, builder->row.index);
    bool has_column = expr_uses(expr, builder->column.index);
    if (!map_add(ctx, seen, expr))
        return;
    if (has_row && has_column)
        for (int i = 0; i < expr->count; i++)
            find_operands(builder, expr->args[i], depth, seen, operands);
    else if (has_row || has_column || expr_uses(expr, depth))
        PUSH(ctx, operands[has_column], expr);
}

static Expr *clamped(Context *ctx, Expr *start, Range tile, Range whole)
{
    return at_most(ctx, expr_add(ctx, start, expr_var(ctx, tile.index)),
                   expr_sub(ctx, whole.end, expr_int(ctx, 1)));
}

/* One nest copies all of one side's operands, which share their loads. Past an edge it repeats the
 * last elements, so no load needs a test and neighbouring ones can be joined. */
static void stage_operands(const SharedTiles *builder, KBlock *k_block, Exprs operands,
                           bool is_left)
{
    Context *ctx = builder->s->ctx;
    Range axis = is_left ? builder->row : builder->column;
    Range ranges[] = {
        range_to(ctx, axis.index->name,
                 expr_int(ctx, is_left ? builder->block_m : builder->block_n), in_order),
        range_to(ctx, k_block->depth->name, expr_int(ctx, builder->block_k), in_order)};
    Range depth = reduction_range(builder->products.items[0].sum);
    Rewriter place = {ctx};
    map_put(ctx, &place.done, expr_var(ctx, axis.index),
            clamped(ctx, is_left ? builder->row_start : builder->column_start, ranges[0], axis));
    map_put(ctx, &place.done, expr_var(ctx, depth.index),
            clamped(ctx, k_block->start, ranges[1], depth));
    Block copies = {0};
    EACH (operand, operands) {
        Tensor *local = local_new(ctx, name_after(ctx, *operand, "tile"), (*operand)->type, 2,
                                  (int64_t[]){builder->block_k, ranges[0].end->low}, 8);
        map_put(ctx, &k_block->copies, *operand, local);
        block_add(ctx, &copies,
                  (Stmt){STMT_ASSIGN, .target = element(ctx, local, ranges[1], ranges[0]),
                         .value = rewrite(&place, *operand)});
    }
    if (copies.count)
        deal_nest(builder->s, nest_add(ctx, k_block->body, (Ranges){ranges, 2, 2}, copies),
                  (Style){builder->launch->workers, 1, 1});
}

/* The tiles have no zeros past the sum's end, so the loop stops there. */
static void multiply_blocks(const SharedTiles *builder, KBlock *k_block, const Contraction *product,
                            Tensor *totals)
{
    Context *ctx = builder->s->ctx;
    Expr *term = expr_substitute(ctx, product->sum->args[0], product->sum->var,
                                 expr_var(ctx, k_block->depth));
    Exprs operands[2] = {{0}};
    find_operands(builder, term, k_block->depth, &(Map){0}, operands);
    Range ranges[2];
    block_ranges(builder, ranges);
    Expr *left = expr_sub(ctx, product->sum->args[2], k_block->start);
    Range depth = range_to(ctx, k_block->depth->name,
                           at_most(ctx, left, expr_int(ctx, builder->block_k)), in_order);
    Rewriter from_tiles = {ctx};
    for (int side = 0; side < 2; side++) {
        Exprs fresh = {0};
        EACH (operand, operands[side])
            if (!map_get(&k_block->copies, *operand))
                PUSH(ctx, fresh, *operand);
        stage_operands(builder, k_block, fresh, side == 0);
        EACH (operand, operands[side])
            map_put(ctx, &from_tiles.done, *operand,
                    element(ctx, map_get(&k_block->copies, *operand), depth, ranges[side]));
    }
    term = unnamed(rewrite(&from_tiles, term));
    Expr *total = element(ctx, totals, ranges[0], ranges[1]);
    Expr *value = type_is_float(total->type) && term->op == OP_MUL
                      ? expr_ternary(ctx, OP_MAD, term->args[0], term->args[1], total)
                      : expr_add(ctx, total, term);
    Stmt *loop = block_add(ctx, k_block->body, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, depth);
    assign_add(ctx, &loop->body, (Ranges){ranges, 2, 2}, total, value);
}

/* A value for each element of the block, in registers, that starts at zero. */
static Tensor *add_zeros(const SharedTiles *builder, const char *name, Type type)
{
    Context *ctx = builder->s->ctx;
    Tensor *local =
        local_new(ctx, name, type, 2, (int64_t[]){builder->block_m, builder->block_n}, 0);
    Range ranges[2];
    block_ranges(builder, ranges);
    assign_add(ctx, &builder->launch->body, (Ranges){ranges, 2, 2},
               element(ctx, local, ranges[0], ranges[1]), expr_number(ctx, type, 0));
    return local;
}

static void end_run(const SharedTiles *builder, Block *out, Tensor *totals, Tensor *parts)
{
    Context *ctx = builder->s->ctx;
    Range ranges[2];
    block_ranges(builder, ranges);
    Expr *total = element(ctx, totals, ranges[0], ranges[1]);
    move_to_total(ctx, &nest_add(ctx, out, (Ranges){ranges, 2, 2}, (Block){0})->body, total, total,
                  element(ctx, parts, ranges[0], ranges[1]), expr_bool(ctx, false));
}

/* Gives the totals of the products that `body` starts with. */
static Tensor **add_k_blocks(const SharedTiles *builder, Block body)
{
    Context *ctx = builder->s->ctx;
    const Contraction *products = builder->products.items;
    int count = builder->products.count;
    Tensor **totals = NEW_ARRAY(ctx, Tensor *, count);
    Tensor **parts = NEW_ARRAY(ctx, Tensor *, count);
    const Expr *longest = products->sum;
    for (int i = 0; i < count; i++) {
        const Expr *sum = products[i].sum;
        const char *name = body.items[i]->var->name;
        parts[i] = totals[i] = add_zeros(builder, format_text(ctx, "%ss", name), sum->type);
        if (is_long_sum(sum)) {
            parts[i] = add_zeros(builder, format_text(ctx, "%s_parts", name), sum->type);
            longest = sum;
        }
    }
    SumLoops loops = add_sum_loops(ctx, &builder->launch->body, longest, builder->block_k);
    KBlock k_block = {loops.body, expr_mul(ctx, loops.number, expr_int(ctx, builder->block_k)),
                      .depth = products->sum->var};
    for (int i = 0; i < count; i++) {
        (products[i].left ? multiply : multiply_blocks)(builder, &k_block, &products[i], parts[i]);
        if (parts[i] != totals[i])
            end_run(builder, loops.after_run, totals[i], parts[i]);
    }
    return totals;
}

/* The epilogue covers the whole block, so that each worker meets its own totals. */
static void add_epilogue(const SharedTiles *builder, Tensor **totals, Block body)
{
    Context *ctx = builder->s->ctx;
    Range ranges[2];
    block_ranges(builder, ranges);
    Expr *row = expr_add(ctx, builder->row_start, expr_var(ctx, ranges[0].index));
    Expr *column = expr_add(ctx, builder->column_start, expr_var(ctx, ranges[1].index));
    for (int i = 0; i < builder->products.count; i++)
        body.items[i]->value = expr_convert(ctx, body.items[i]->var->type,
                                            element(ctx, totals[i], ranges[0], ranges[1]));
    body = overhanging_body(ctx, body, (Overhang){builder->row, row},
                            (Overhang){builder->column, column});
    nest_add(ctx, &builder->launch->body, (Ranges){ranges, 2, 2}, body);
}

void build_shared_tiles(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    const Product *product = &schedule->product;
    SharedTiles builder = {s,
                           product->sums,
                           product->sums.items[0].row,
                           product->sums.items[0].column,
                           .block_m = product->block.m,
                           .block_n = product->block.n,
                           .block_k = product->block.k,
                           .row_spread = product->rows,
                           .column_spread = product->columns,
                           .launch = launch};
    Block body = block_rewrite(&(Rewriter){ctx}, schedule->body);
    grid_batches(ctx, launch, schedule);
    builder.column_start =
        grid_tile(ctx, launch, builder.column, expr_int(ctx, builder.block_n)).start;
    builder.row_start = grid_tile(ctx, launch, builder.row, expr_int(ctx, builder.block_m)).start;
    add_epilogue(&builder, add_k_blocks(&builder, body), body);
}

static void add_dots(Context *ctx, Stmt *launch, const Dots *dots, Range columns, Range rows)
{
    Range ranges[] = {{dots->column, columns.start, columns.end},
                      {dots->row, rows.start, rows.end}};
    if (range_extent(ctx, rows)->high > 0)
        nest_add(ctx, &launch->body, (Ranges){ranges, 2, 2}, dots->body);
}

/*     for each block of the result              one program each
 *         for each register tile of dot products, then for each row left over
 */
void build_dots(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    const Product *product = &schedule->product;
    grid_batches(ctx, launch, schedule);
    Range columns =
        grid_tile(ctx, launch, product->sums.items[0].column, expr_int(ctx, product->block.n));
    Range rows =
        grid_tile(ctx, launch, product->sums.items[0].row, expr_int(ctx, product->block.m));
    Expr *height = expr_int(ctx, product->dots[0].row->spread.tiles);
    Expr *tiles = expr_binary(ctx, OP_FLOORDIV, range_extent(ctx, rows), height);
    Expr *whole = expr_add(ctx, rows.start, expr_mul(ctx, tiles, height));
    add_dots(ctx, launch, &product->dots[0], columns, (Range){NULL, rows.start, whole});
    add_dots(ctx, launch, &product->dots[1], columns, (Range){NULL, whole, rows.end});
}
