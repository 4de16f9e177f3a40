/* Loads from `const` tables. A table that fits a few vectors is looked up by shuffles:
 *
 *     LEVELS[q]    becomes    permute(load(LEVELS), q)
 *
 * A longer one is read lane by lane. Either way the offsets have 32 bits, since tables are short.
 */
#include "lower/table.h"

enum { MOST_VECTORS = 4, DEEPEST = 8 };

int table_vectors(const Tensor *table, int lanes)
{
    for (int vectors = 1; vectors <= MOST_VECTORS; vectors *= 2)
        if (table_length(table) <= (int64_t)vectors * lanes && type_info[table->type].bytes <= 4)
            return vectors;
    return 0;
}

static bool fits_word(const Expr *expr)
{
    return expr->low > INT32_MIN && expr->high <= INT32_MAX;
}

/* Whether the low 32 bits of the result follow from those of the operands. */
static bool works_on_words(const Expr *expr)
{
    Op op = expr->op;
    if (op == OP_ADD || op == OP_SUB || op == OP_MUL || (op >= OP_AND && op <= OP_XOR))
        return true;
    bool needs_all_bits = op == OP_MIN || op == OP_MAX || (op >= OP_FLOORDIV && op <= OP_REM);
    return needs_all_bits && fits_word(expr->args[0]) && fits_word(expr->args[1]);
}

/* The divisor of a remainder by a power of two, or 0. */
static int64_t binary_modulus(const Expr *expr)
{
    if (expr->op != OP_MOD && expr->op != OP_REM)
        return 0;
    int64_t divisor = expr->args[1]->low;
    bool is_power = divisor > 0 && divisor <= INT32_MAX && !(divisor & (divisor - 1));
    return is_power && divisor == expr->args[1]->high ? divisor : 0;
}

/* A count that shifts an i32 as `count` shifts the same value in 64 bits. */
static Expr *short_count(Context *ctx, Expr *count)
{
    if (fits_word(count))
        return count;
    Expr *is_short =
        expr_less(ctx, expr_convert(ctx, TYPE_U64, count), expr_number(ctx, TYPE_U64, 32));
    return expr_select(ctx, is_short, count, expr_int(ctx, 31));
}

/* The low 32 bits of an i64, with as little 64-bit arithmetic as can be. */
static Expr *low_word(Context *ctx, Expr *expr, int depth)
{
    if (expr->op == OP_IOTA)
        return expr_make(ctx, (Expr){OP_IOTA, TYPE_I32, expr->lanes});
    if (expr->lanes == 1 || depth == 0)
        return expr_convert(ctx, TYPE_I32, expr);
    int64_t modulus = binary_modulus(expr);
    if (modulus)
        return expr_and(ctx, low_word(ctx, expr->args[0], depth - 1),
                        expr_number(ctx, TYPE_I32, (double)(modulus - 1)));
    if (expr->op == OP_SHR && fits_word(expr->args[0]))
        return expr_binary(ctx, OP_SHR, low_word(ctx, expr->args[0], depth - 1),
                           low_word(ctx, short_count(ctx, expr->args[1]), depth - 1));
    if (!works_on_words(expr))
        return expr_convert(ctx, TYPE_I32, expr);
    return expr_binary(ctx, expr->op, low_word(ctx, expr->args[0], depth - 1),
                       low_word(ctx, expr->args[1], depth - 1));
}

static Expr *read_as(Context *ctx, const Expr *load, Access access, Expr *args[3])
{
    int lanes = args[0]->lanes > args[1]->lanes ? args[0]->lanes : args[1]->lanes;
    if (!expr_is_int(args[2], true))
        args[2] = expr_splat(ctx, args[2], lanes);
    return expr_make(ctx, (Expr){OP_READ, load->type, lanes, 3, args, (int)access, load->stored,
                                 .tensor = load->tensor});
}

static Expr *zero_outside(Context *ctx, Expr *mask, Expr *value)
{
    return expr_select(ctx, mask, value, expr_number(ctx, value->type, 0));
}

/* Every table has an entry 0, so no read needs a mask. */
Expr *table_entries(Context *ctx, const Expr *load, Expr *offsets, Expr *mask)
{
    Expr *at = low_word(ctx, offsets, DEEPEST);
    bool is_small = table_vectors(load->tensor, offsets->lanes);
    Expr *args[] = {expr_int(ctx, 0), is_small ? at : zero_outside(ctx, mask, at),
                    expr_bool(ctx, true)};
    return zero_outside(ctx, mask,
                        read_as(ctx, load, is_small ? ACCESS_LOOKUP : ACCESS_INDEXED, args));
}

/* One unsigned comparison tests both ends. */
static Expr *is_within(Context *ctx, Expr *subscript, Expr *extent)
{
    if (subscript->low >= 0 && subscript->high < extent->low)
        return expr_bool(ctx, true);
    Type type = fits_word(subscript) ? TYPE_U32 : TYPE_U64;
    Expr *bits = type == TYPE_U32 ? low_word(ctx, subscript, DEEPEST) : subscript;
    return expr_less(ctx, expr_convert(ctx, type, bits), expr_convert(ctx, type, extent));
}

/* The load's `checked` bits do not count, since an idle lane may have run past its loop's end. */
Expr *table_read(Context *ctx, const Expr *load, bool can_shuffle)
{
    const Tensor *table = load->tensor;
    Expr *offset = expr_int(ctx, 0), *mask = expr_bool(ctx, true);
    for (int d = 0; d < load->count; d++) {
        mask = expr_and(ctx, mask, is_within(ctx, load->args[d], table->dims[d]));
        Expr *term = expr_arithmetic(ctx, OP_MUL, load->args[d], table->strides[d], WRAPS_PERHAPS);
        offset = expr_arithmetic(ctx, OP_ADD, offset, term, WRAPS_PERHAPS);
    }
    if (offset->lanes > 1 && can_shuffle)
        return table_entries(ctx, load, offset, mask);
    return read_as(ctx, load, offset->lanes > 1 ? ACCESS_GATHERED : ACCESS_SCALAR,
                   (Expr *[]){offset, expr_int(ctx, 0), mask});
}

static Expr *read_scalar(Rewriter *rewriter, Expr *expr)
{
    return expr->op == OP_LOAD ? table_read(rewriter->ctx, expr, false) : expr;
}

Block with_table_reads(Context *ctx, Block body)
{
    Rewriter rewriter = {ctx, read_scalar};
    body = block_rewrite(&rewriter, body);
    map_clear(ctx, &rewriter.done);
    return body;
}
