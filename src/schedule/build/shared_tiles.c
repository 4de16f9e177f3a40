/* A matrix product on a GPU, without tensor cores. With two stages, each step has one barrier:
 *
 *     load the first K-block of both operands into registers
 *     for each K-block of the sum
 *         store it into one stage of shared memory, while others may still read the other
 *         load the next one
 *         multiply this one, through a tile of registers
 */
#include "schedule/build/tiling.h"

#include "ir/runs.h"

/* The accumulators are in registers, so each product goes straight into them. */
static void multiply_step(const Tiling *tiling, Block *out, int number, Expr *stage, Expr *depth)
{
    Context *ctx = tiling->s->ctx;
    const Contraction *product = &tiling->product->sums.items[number];
    TileNest nest = tile_nest(tiling);
    Expr *left = staged_element(ctx, staged_side(tiling, product, true), stage, nest.row, depth);
    Expr *right =
        staged_element(ctx, staged_side(tiling, product, false), stage, nest.column, depth);
    Expr *total = tile_element(ctx, tiling->totals[number].parts, nest.ranges);
    Expr *term = contraction_term(ctx, product, left, right);
    Expr *value = term->type == total->type ? dot_onto(ctx, term, total) : NULL;
    if (!value)
        value = type_is_float(total->type)
                    ? expr_ternary(ctx, OP_MAD, left, right, total)
                    : expr_add(ctx, total, expr_convert(ctx, total->type, term));
    assign_add(ctx, out, nest.ranges, total, value);
}

static void multiply_k_block(const Tiling *tiling, Block *out, Expr *k_block)
{
    Context *ctx = tiling->s->ctx;
    const Product *product = tiling->product;
    Range depth = range_to(ctx, tiling->depth.index->name, expr_int(ctx, product->block.k),
                           (Spread){1, 1, 1, product->is_unrolled});
    Stmt *loop = block_add(ctx, out, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, depth);
    for (int i = 0; i < product->sums.count; i++)
        multiply_step(tiling, &loop->body, i, stage_of(tiling, k_block),
                      expr_var(ctx, depth.index));
}

static void load_k_block(const Tiling *tiling, Block *out, Expr *k_block)
{
    EACH (operand, tiling->operands)
        add_loads(tiling->s->ctx, out, operand, start_of(tiling, k_block),
                  tiling->schedule->workers);
}

/* A compiler may put loads off until shortly before their stores, so those wait for the next turn.
 * Past the end of the sum the loads give zeros, which nothing reads. */
static void add_double_buffered(const Tiling *tiling)
{
    Context *ctx = tiling->s->ctx;
    load_k_block(tiling, tiling->out, expr_int(ctx, 0));
    SumLoops loops = add_k_loops(tiling);
    Expr *stage = stage_of(tiling, loops.number);
    EACH (operand, tiling->operands)
        add_stores(ctx, loops.body, operand, stage, tiling->schedule->workers)->overlaps = true;
    Expr *next = expr_add(ctx, loops.number, expr_int(ctx, 1));
    load_k_block(tiling, loops.body, named_in(ctx, loops.body, "next", next));
    multiply_k_block(tiling, loops.body, loops.number);
}

void multiply_in_registers(const Tiling *tiling)
{
    const Product *product = tiling->product;
    EACH (operand, tiling->operands)
        stage_for_vectors(tiling->s->ctx, operand, product->columns.width, product->stages);
    if (product->stages > 1) {
        add_double_buffered(tiling);
        return;
    }
    SumLoops loops = add_k_loops(tiling);
    EACH (operand, tiling->operands)
        add_copy(tiling->s->ctx, loops.body, operand, stage_of(tiling, loops.number),
                 start_of(tiling, loops.number), tiling->schedule->workers, STORE_SET);
    multiply_k_block(tiling, loops.body, loops.number);
}
