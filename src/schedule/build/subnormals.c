/* An instruction for pairs of bf16 takes subnormal numbers as zeros, among its operands and its
 * results. So each block of an operand is searched for numbers that are small enough for that to
 * matter, and a block with one is multiplied in f32. */
#include "schedule/build/panels.h"

/* The bits of 2^-56. Products of such numbers, and so their sums, are multiples of 2^-126. */
enum { LEAST_SAFE = (127 - 56) << 7, SIGN = 1 << 15 };

static Expr *in_both_halves(Context *ctx, uint32_t half)
{
    return expr_const(ctx, TYPE_I32, value_decode(half << 16 | half, TYPE_I32));
}

/* Adding carries into the place of a half's sign if its magnitude is at least a threshold. */
static Expr *has_tiny_half(Context *ctx, Expr *word)
{
    Expr *magnitudes = expr_and(ctx, word, in_both_halves(ctx, SIGN - 1));
    Expr *is_nonzero = expr_add(ctx, magnitudes, in_both_halves(ctx, SIGN - 1));
    Expr *is_safe = expr_add(ctx, magnitudes, in_both_halves(ctx, SIGN - LEAST_SAFE));
    Expr *is_tiny =
        expr_and(ctx, expr_binary(ctx, OP_XOR, is_nonzero, is_safe), in_both_halves(ctx, SIGN));
    return expr_binary(ctx, OP_NE, is_tiny, expr_number(ctx, TYPE_I32, 0));
}

static Expr *any_over(Context *ctx, Range range, Expr *test)
{
    return expr_reduce(ctx, REDUCE_ANY, range.index, range.start, range.end, test);
}

Expr *find_tiny_operands(const Panels *tiler, Block *block, bool is_left)
{
    Context *ctx = tiler->s->ctx;
    Expr *found = expr_bool(ctx, false);
    Var *axis = is_left ? tiler->row : tiler->column;
    Spread lanes = {1, 1, tiler->lanes.width};
    for (int n = 0; tiler->has_pairs && n < tiler->count; n++) {
        Range across = range_to(ctx, axis->name, (is_left ? tiler->rows : tiler->panel).length,
                                is_left ? in_order : lanes);
        Range along =
            range_to(ctx, tiler->depth->name, tiler->k_block.length, is_left ? lanes : in_order);
        Expr *word =
            with_indices(ctx, map_get(&tiler->copies, operand_of(tiler, n, is_left)), axis,
                         expr_var(ctx, across.index), tiler->depth, expr_var(ctx, along.index));
        found = expr_binary(ctx, OP_OR, found,
                            any_over(ctx, across, any_over(ctx, along, has_tiny_half(ctx, word))));
    }
    return named_in(ctx, block, is_left ? "rows_are_tiny" : "columns_are_tiny", found);
}

static Expr *half_of(Context *ctx, Expr *word, bool is_high)
{
    Expr *bits = expr_convert(ctx, TYPE_U32, word);
    bits = is_high ? expr_and(ctx, bits, expr_number(ctx, TYPE_U32, 0xffff0000))
                   : expr_binary(ctx, OP_SHL, bits, expr_number(ctx, TYPE_U32, 16));
    return expr_bitcast(ctx, TYPE_F32, bits);
}

Expr *sum_of_halves(Context *ctx, Range depth, Expr *left, Expr *right)
{
    Expr *low = expr_mul(ctx, half_of(ctx, left, false), half_of(ctx, right, false));
    Expr *term =
        expr_ternary(ctx, OP_MAD, half_of(ctx, left, true), half_of(ctx, right, true), low);
    return expr_reduce(ctx, REDUCE_SUM, depth.index, depth.start, depth.end, term);
}
