/* Products of narrow floats, or of words that hold four bytes, on tensor cores. With several
 * stages, each step has one barrier:
 *
 *     start to copy the first K-blocks of both operands into shared memory
 *     for each K-block of the sum
 *         wait until it has arrived, and every worker is done with the one before
 *         start to copy a later K-block into that one's stage
 *         multiply this one
 *
 * The layout of fragments is an ordinary Spread, so the statements around a product share its
 * registers. Only the sum itself is special; lower/matrix.c turns it into instructions. */
#include "schedule/build/tiling.h"

#include "ir/runs.h"

Spread fragment_columns(int64_t columns)
{
    return (Spread){ACROSS, (int)divide_up(columns, DOWN), PAIR};
}

Expr *matrix_sum(Context *ctx, Range depth, Expr *term, int terms)
{
    depth.index->matrix_terms = terms;
    depth.index->spread = fragment_columns(depth.end->low);
    return expr_reduce(ctx, REDUCE_SUM, depth.index, depth.start, depth.end, term);
}

/* ---- A product's own launch ---- */

/* Starts the copies of a K-block, if there is one. */
static Stmt *fetch_k_block(const Tiling *tiling, Block *out, Expr *k_block)
{
    Context *ctx = tiling->s->ctx;
    const Product *product = tiling->product;
    Expr *count = blocks_of_sum(ctx, product->sums.items->sum, product->block.k);
    Stmt *exists = block_add(ctx, out, (Stmt){STMT_IF, .value = expr_less(ctx, k_block, count)});
    EACH (operand, tiling->operands)
        add_copy(ctx, &exists->body, operand, stage_of(tiling, k_block), start_of(tiling, k_block),
                 tiling->schedule->workers, product->copy);
    return exists;
}

static Stmt *multiply_k_block(const Tiling *tiling, Block *out, int number, Expr *stage)
{
    Context *ctx = tiling->s->ctx;
    const Contraction *product = &tiling->product->sums.items[number];
    TileNest nest = tile_nest(tiling);
    Range depth =
        range_to(ctx, tiling->depth.index->name, expr_int(ctx, tiling->product->block.k), in_order);
    Expr *deep = expr_var(ctx, depth.index);
    Expr *left = staged_element(ctx, staged_side(tiling, product, true), stage, nest.row, deep);
    Expr *right =
        staged_element(ctx, staged_side(tiling, product, false), stage, nest.column, deep);
    Expr *part = tile_element(ctx, tiling->totals[number].parts, nest.ranges);
    const Multiply *of_words = matrix_of_dots(tiling->s, product);
    Expr *term = of_words ? expr_dot(ctx, of_words, left, right, expr_number(ctx, TYPE_I32, 0), 0)
                          : expr_mul(ctx, left, right);
    return assign_add(ctx, out, nest.ranges, part,
                      expr_add(ctx, part, matrix_sum(ctx, depth, term, 1)));
}

/* A worker can wait only for its own asynchronous copies, so it does that before the barrier. It
 * sees for itself when all of a batch of bulk copies is in, so it waits for those afterwards. */
void multiply_on_tensor_cores(const Tiling *tiling)
{
    Context *ctx = tiling->s->ctx;
    const Product *product = tiling->product;
    int ahead = product->stages - 1;
    bool is_bulk = product->copy == STORE_BULK;
    int unfinished = is_bulk ? ahead : ahead - 1;
    EACH (operand, tiling->operands)
        stage_for_fragments(ctx, operand, product->operand, product->stages,
                            product->copy == STORE_BULK);
    for (int k_block = 0; k_block < ahead; k_block++) {
        fetch_k_block(tiling, tiling->out, expr_int(ctx, k_block))->overlaps = true;
        add_wait(ctx, tiling->out, product->copy, unfinished);
    }
    SumLoops loops = add_k_loops(tiling);
    Expr *later = expr_add(ctx, loops.number, expr_int(ctx, ahead));
    fetch_k_block(tiling, loops.body, named_in(ctx, loops.body, "later", later));
    if (is_bulk)
        add_wait(ctx, loops.body, product->copy, unfinished);
    for (int i = 0; i < product->sums.count; i++)
        multiply_k_block(tiling, loops.body, i, stage_of(tiling, loops.number))->overlaps = ahead;
    if (!is_bulk)
        add_wait(ctx, loops.body, product->copy, unfinished);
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
    stage_for_fragments(ctx, &operand, type, 1, true);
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
        column.index->spread = fragment_columns(column.end->low);
        style = (Style){1, 0, PAIR, column.index};
    }
    if (!is_product)
        spread_inside(s, nest->body, style);
}
