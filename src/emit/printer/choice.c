/* Picks the cheapest operation of the tables for a primitive, from its operands and their bounds.
 */
#include "emit/printer/choice.h"

#include "ir/kernel.h"

#include <math.h>

static Expr *scalar_of(Expr *expr)
{
    return expr->op == OP_SPLAT ? expr->args[0] : expr;
}

static bool is_constant(Expr *expr)
{
    return scalar_of(expr)->op == OP_CONST;
}

static bool is_zero_bits(Expr *expr)
{
    return is_constant(expr) && scalar_of(expr)->value.bits == 0;
}

/* -0 is left out, since LLVM mistakes `b < a ? b : a` with it for the same with +0. */
static bool is_number(Expr *expr)
{
    double real = scalar_of(expr)->value.real;
    return is_constant(expr) && !isnan(real) && !(real == 0 && signbit(real));
}

static bool fits_i32(const Expr *expr)
{
    return expr->type == TYPE_I64 && expr->low >= INT32_MIN && expr->high <= INT32_MAX;
}

/* Whether the low halves of an i64 vector can be had with no 64-bit vector at all. */
static bool is_short_at_heart(const Expr *expr, int depth)
{
    if (expr->op == OP_ADD || expr->op == OP_SUB || expr->op == OP_MUL)
        return depth > 0 && is_short_at_heart(expr->args[0], depth - 1) &&
               is_short_at_heart(expr->args[1], depth - 1);
    return expr->op == OP_SPLAT || expr->op == OP_IOTA ||
           (expr->op == OP_CONVERT && expr->args[0]->type == TYPE_I32);
}

enum { SHORTENING_DEPTH = 4 };

/* The low 32 bits. */
static Expr *shorten(Context *ctx, Expr *expr)
{
    if (expr->op == OP_IOTA)
        return expr_make(ctx, (Expr){OP_IOTA, TYPE_I32, expr->lanes});
    if (expr->count != 2 || !is_short_at_heart(expr, SHORTENING_DEPTH))
        return expr_convert(ctx, TYPE_I32, expr);
    return expr_binary(ctx, expr->op, shorten(ctx, expr->args[0]), shorten(ctx, expr->args[1]));
}

static Expr *cheaper_conversion(Context *ctx, Expr *expr)
{
    Expr *x = expr->args[0];
    if (x->type != TYPE_I64)
        return expr;
    bool truncates = expr->type == TYPE_I32 || expr->type == TYPE_U32;
    if (truncates ? is_short_at_heart(x, SHORTENING_DEPTH)
                  : type_is_float(expr->type) && fits_i32(x))
        return expr_convert(ctx, expr->type, shorten(ctx, x));
    return expr;
}

static Expr *cheaper_division(Context *ctx, Expr *expr)
{
    Expr *a = expr->args[0];
    Expr *b = expr->args[1];
    bool is_remainder = expr->op == OP_MOD || expr->op == OP_REM;
    bool is_plain = expr->lanes == 1 && (expr->op == OP_QUOT || expr->op == OP_REM);
    Value divisor = scalar_of(b)->value;
    if (is_constant(b) && divisor.integer > 0 && !(divisor.bits & (divisor.bits - 1)) &&
        !is_plain) {
        Value operand = {.bits = is_remainder ? divisor.bits - 1
                                              : (uint64_t)__builtin_ctzll(divisor.bits)};
        return expr_binary(ctx, is_remainder ? OP_AND : OP_SHR, a,
                           expr_const(ctx, a->type, operand));
    }
    if (expr->lanes == 1 || !fits_i32(a) || !fits_i32(b) || (a->low == INT32_MIN && b->low < 0))
        return expr;
    return expr_convert(ctx, TYPE_I64,
                        expr_binary(ctx, expr->op, shorten(ctx, a), shorten(ctx, b)));
}

static Expr *cheaper_comparison(Context *ctx, Expr *expr)
{
    for (int i = 0; i < 2; i++)
        if (!fits_i32(expr->args[i]) || !is_short_at_heart(expr->args[i], SHORTENING_DEPTH))
            return expr;
    return expr_binary(ctx, expr->op, shorten(ctx, expr->args[0]), shorten(ctx, expr->args[1]));
}

/* Vector units compare integers for < and ==, and must invert that for the rest. */
static Expr *cheaper_selection(Context *ctx, Expr *expr)
{
    Expr *condition = expr->args[0];
    if ((condition->op != OP_NE && condition->op != OP_LE) ||
        type_is_float(condition->args[0]->type))
        return expr;
    return expr_select(ctx, expr_unary(ctx, OP_NOT, condition), expr->args[2], expr->args[1]);
}

static Expr *fold_of_mask(Context *ctx, Op combine, Expr *mask)
{
    if (combine == OP_XOR) {
        Expr *bits = expr_convert(ctx, TYPE_I32, mask);
        Expr parity = {OP_FOLD, TYPE_I32, .count = 1, .args = &bits, .detail = OP_XOR};
        return expr_convert(ctx, TYPE_BOOL, expr_make(ctx, parity));
    }
    if (combine == OP_OR || combine == OP_MAX || combine == OP_ADD)
        return expr_unary(ctx, OP_ANY, mask);
    return expr_unary(ctx, OP_NOT, expr_unary(ctx, OP_ANY, expr_unary(ctx, OP_NOT, mask)));
}

Expr *cheaper_equivalent(Context *ctx, Expr *expr)
{
    switch (expr->op) {
    case OP_NAMED:
        return expr->args[0];
    case OP_FLOORDIV:
    case OP_MOD:
    case OP_QUOT:
    case OP_REM:
        return cheaper_division(ctx, expr);
    case OP_CONVERT:
        return expr->lanes > 1 ? cheaper_conversion(ctx, expr) : expr;
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE:
        return expr->lanes > 1 ? cheaper_comparison(ctx, expr) : expr;
    case OP_SELECT:
        return expr->lanes > 1 ? cheaper_selection(ctx, expr) : expr;
    case OP_FOLD:
        return expr->type == TYPE_BOOL ? fold_of_mask(ctx, (Op)expr->detail, expr->args[0]) : expr;
    default:
        return expr;
    }
}

/* A result that might wrap has the bounds of its whole type. */
static bool cannot_overflow(const Expr *expr)
{
    return type_info[expr->type].is_signed &&
           (expr->is_index || expr->low > type_lowest(expr->type).integer ||
            expr->high < type_highest(expr->type).integer);
}

static void swap_operands(Choice *choice)
{
    Expr *first = choice->args[0];
    choice->args[0] = choice->args[1];
    choice->args[1] = first;
}

static const char *integer_variant(Expr *expr, Choice *choice)
{
    if (expr->op == OP_MUL && expr->lanes > 1 && fits_i32(expr->args[0]) && fits_i32(expr->args[1]))
        return "mul_short";
    if (!cannot_overflow(expr))
        return choice->operation;
    static const char *const exact[OP_COUNT] = {[OP_ADD] = "add_exact",
                                                [OP_SUB] = "sub_exact",
                                                [OP_MUL] = "mul_exact",
                                                [OP_NEG] = "neg_exact"};
    return exact[expr->op];
}

static void choose_extreme(Expr *expr, Choice *choice)
{
    if (is_number(choice->args[0]))
        swap_operands(choice);
    if (is_number(choice->args[1]))
        choice->operation =
            expr->op == OP_MIN || expr->op == OP_LESSER ? "min_number" : "max_number";
}

static void choose_product_sum(Context *ctx, Choice *choice)
{
    for (int i = 0; i < 3; i++) {
        if (choice->args[i]->op != OP_NEG)
            continue;
        choice->args[i] = choice->args[i]->args[0];
        choice->operation =
            format_text(ctx, "%s_%s", choice->operation, i < 2 ? "negated" : "minus");
        return;
    }
}

static void choose_shift(Context *ctx, Choice *choice)
{
    Expr *count = choice->args[1];
    int64_t bits = 8 * type_info[choice->type].bytes;
    if (is_constant(count) && scalar_of(count)->value.bits < (uint64_t)bits) {
        choice->operation = format_text(ctx, "%s_by", choice->operation);
        choice->args[1] = expr_const(ctx, TYPE_I32, scalar_of(count)->value);
    } else if (count->low >= 0 && count->high < bits) {
        choice->operation = format_text(ctx, "%s_within", choice->operation);
    }
}

static void choose_division(Context *ctx, const Expr *expr, Choice *choice)
{
    Expr *divisor = scalar_of(choice->args[1]);
    if (expr->lanes == 1 || type_info[expr->type].bytes != 4 || !is_constant(divisor) ||
        divisor->low < 2)
        return;
    choice->operation = format_text(ctx, "%s_by", choice->operation);
    choice->args[1] = divisor;
}

static void choose_and(Choice *choice)
{
    if (choice->args[0]->op == OP_NOT)
        swap_operands(choice);
    if (choice->args[1]->op != OP_NOT)
        return;
    choice->operation = "and_not";
    choice->args[1] = choice->args[1]->args[0];
}

static void choose_selection(Choice *choice)
{
    bool keeps = is_zero_bits(choice->args[2]);
    if (!keeps && !is_zero_bits(choice->args[1]))
        return;
    choice->operation = keeps ? "keep" : "drop";
    choice->args[1] = choice->args[keeps ? 1 : 2];
    choice->count = 2;
}

Choice choose_operation(Context *ctx, Expr *expr)
{
    Expr *last = expr->args[expr->count - 1];
    Choice choice = {op_info[expr->op].name, last->type, expr->count, {last, last, last}};
    for (int i = 0; i < expr->count; i++)
        choice.args[i] = expr->args[i];
    switch (expr->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_NEG:
        if (type_is_integer(expr->type))
            choice.operation = integer_variant(expr, &choice);
        break;
    case OP_MIN:
    case OP_MAX:
        if (type_is_float(expr->type))
            choose_extreme(expr, &choice);
        break;
    case OP_LESSER:
    case OP_GREATER:
        /* A NaN in second place wins, and only zeros compare equal with different bits. */
        if (is_number(expr->args[0]) && !is_zero_bits(expr->args[0]))
            choose_extreme(expr, &choice);
        break;
    case OP_FMA:
    case OP_MAD:
        choose_product_sum(ctx, &choice);
        break;
    case OP_FLOORDIV:
    case OP_MOD:
    case OP_QUOT:
    case OP_REM:
        choose_division(ctx, expr, &choice);
        break;
    case OP_SHL:
    case OP_SHR:
        choose_shift(ctx, &choice);
        break;
    case OP_AND:
        if (expr->lanes > 1)
            choose_and(&choice);
        break;
    case OP_LT:
    case OP_LE:
        if (is_constant(expr->args[0])) {
            swap_operands(&choice);
            choice.operation = expr->op == OP_LT ? "gt" : "ge";
        }
        break;
    case OP_SELECT:
        if (expr->lanes > 1)
            choose_selection(&choice);
        break;
    case OP_CONVERT:
    case OP_BITCAST:
        choice.operation =
            format_text(ctx, "%s_%s", expr->op == OP_CONVERT ? "to" : "as", type_name(expr->type));
        break;
    case OP_ENCODE:
    case OP_DECODE:
        choice.type = expr->stored;
        break;
    default:
        break;
    }
    return choice;
}
