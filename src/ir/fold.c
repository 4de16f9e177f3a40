/* The rewrites that every expression gets as it is built. None changes a value. */
#include "ir/fold.h"

#include <math.h>

static const Expr *constant(const Expr *expr)
{
    if (expr->op == OP_SPLAT)
        expr = expr->args[0];
    return expr->op == OP_CONST ? expr : NULL;
}

static bool is_real(const Expr *expr, double real)
{
    const Expr *known = constant(expr);
    return known && known->value.bits == (Value){.real = real}.bits;
}

/* An integer or bool with the type and lanes of `like`. */
static Expr *number_like(Context *ctx, const Expr *like, int64_t integer)
{
    return expr_splat(ctx, expr_const(ctx, like->type, (Value){.integer = integer}), like->lanes);
}

static Expr *fold_constants(Context *ctx, const Expr *expr)
{
    Value operands[3];
    for (int i = 0; i < expr->count; i++) {
        if (expr->args[i]->op != OP_CONST)
            return NULL;
        operands[i] = expr->args[i]->value;
    }
    return expr_const(ctx, expr->type, op_evaluate(expr, operands));
}

/* Only a power of two has an exact reciprocal. */
static Expr *fold_division(Context *ctx, Expr *a, const Expr *b)
{
    const Expr *divisor = constant(b);
    int exponent;
    if (!divisor || fabs(frexp(divisor->value.real, &exponent)) != 0.5 || exponent < -100 ||
        exponent > 100)
        return NULL;
    return expr_mul(ctx, a, expr_number(ctx, a->type, 1 / divisor->value.real));
}

static Expr *fold_floats(Context *ctx, Op op, Expr *a, Expr *b)
{
    switch (op) {
    case OP_MUL:
        return is_real(b, 1) ? a : is_real(a, 1) ? b : NULL;
    case OP_SUB:
        return is_real(b, 0) ? a : NULL;
    case OP_DIV:
        return fold_division(ctx, a, b);
    case OP_MIN:
        return is_real(b, INFINITY) ? a : NULL;
    case OP_MAX:
        return is_real(b, -INFINITY) ? a : NULL;
    default:
        return NULL;
    }
}

/* As x <= y and y < x are, for integers. */
static bool are_opposites(const Expr *a, const Expr *b)
{
    return ((a->op == OP_LT && b->op == OP_LE) || (a->op == OP_LE && b->op == OP_LT)) &&
           !type_is_float(a->args[0]->type) && a->args[0] == b->args[1] && a->args[1] == b->args[0];
}

static Expr *fold_logic(Context *ctx, Op op, Expr *a, Expr *b)
{
    switch (op) {
    case OP_AND:
    case OP_OR: {
        bool neutral = op == OP_AND;
        if (a == b || expr_is_int(b, neutral) || expr_is_int(a, !neutral))
            return a;
        if (are_opposites(a, b))
            return number_like(ctx, a, !neutral);
        return expr_is_int(a, neutral) || expr_is_int(b, !neutral) ? b : NULL;
    }
    case OP_XOR:
        return expr_is_int(b, 0) ? a : expr_is_int(a, 0) ? b : NULL;
    case OP_ADD:
    case OP_MAX:
        return expr_binary(ctx, OP_OR, a, b);
    case OP_MUL:
    case OP_MIN:
        return expr_and(ctx, a, b);
    case OP_NE:
        return expr_binary(ctx, OP_XOR, a, b);
    case OP_EQ:
        return expr_unary(ctx, OP_NOT, expr_binary(ctx, OP_XOR, a, b));
    case OP_LT:
        return expr_and(ctx, expr_unary(ctx, OP_NOT, a), b);
    case OP_LE:
        return expr_binary(ctx, OP_OR, expr_unary(ctx, OP_NOT, a), b);
    default:
        return NULL;
    }
}

/* Whether a < b, or a <= b, for all that the bounds allow. */
static bool is_below(const Expr *a, const Expr *b, bool or_equal)
{
    if (a == b || a->type == TYPE_U64)
        return or_equal && (a == b || expr_is_int(a, 0));
    return or_equal ? a->high <= b->low : a->high < b->low;
}

static Expr *fold_comparison(Context *ctx, const Expr *expr, const Expr *a, const Expr *b)
{
    if (expr->op == OP_EQ || expr->op == OP_NE) {
        bool is_known = a == b || is_below(a, b, false) || is_below(b, a, false);
        return is_known ? number_like(ctx, expr, (a == b) == (expr->op == OP_EQ)) : NULL;
    }
    if (is_below(a, b, expr->op == OP_LE))
        return number_like(ctx, expr, true);
    return is_below(b, a, expr->op == OP_LT) ? number_like(ctx, expr, false) : NULL;
}

static Expr *fold_quotient(Context *ctx, const Expr *expr, Expr *a, Expr *b)
{
    bool is_remainder = expr->op == OP_MOD || expr->op == OP_REM;
    if (expr_is_int(b, 1))
        return is_remainder ? number_like(ctx, expr, 0) : a;
    if (a->low < 0 || b->low <= 0)
        return NULL;
    if (a->high < b->low)
        return is_remainder ? a : number_like(ctx, expr, 0);
    /* Idle lanes and prefetches take an index past its range, where it may give a zero divisor. */
    if (expr->op == OP_QUOT || expr->op == OP_REM || b->indices.count)
        return NULL;
    return expr_binary(ctx, is_remainder ? OP_REM : OP_QUOT, a, b);
}

/* Decides whether a user's arithmetic can wrap, as soon as that can be told. */
static Expr *fold_wrapping(Context *ctx, const Expr *expr, Expr *a, Expr *b)
{
    if (expr_wrapping(expr) != WRAPS_PERHAPS || !a->is_index || !b->is_index)
        return NULL;
    bool is_bounded = expr->low > INT64_MIN || expr->high < INT64_MAX;
    return expr_arithmetic(ctx, expr->op, a, b,
                           expr->is_index || is_bounded ? WRAPS_NEVER : WRAPS_FREELY);
}

static Expr *fold_integers(Context *ctx, const Expr *expr, Expr *a, Expr *b)
{
    switch (expr->op) {
    case OP_ADD:
    case OP_OR:
    case OP_XOR:
        return expr_is_int(b, 0) ? a : expr_is_int(a, 0) ? b : NULL;
    case OP_SUB:
        return expr_is_int(b, 0) ? a : a == b ? number_like(ctx, expr, 0) : NULL;
    case OP_SHL:
    case OP_SHR:
        return expr_is_int(b, 0) ? a : NULL;
    case OP_MUL:
        if (expr_is_int(b, 1) || expr_is_int(a, 0))
            return a;
        return expr_is_int(a, 1) || expr_is_int(b, 0) ? b : NULL;
    case OP_MIN:
        return is_below(a, b, true) ? a : is_below(b, a, true) ? b : NULL;
    case OP_MAX:
        return is_below(a, b, true) ? b : is_below(b, a, true) ? a : NULL;
    case OP_FLOORDIV:
    case OP_MOD:
    case OP_QUOT:
    case OP_REM:
        return fold_quotient(ctx, expr, a, b);
    default:
        return expr->type == TYPE_BOOL ? fold_comparison(ctx, expr, a, b) : NULL;
    }
}

static Expr *fold_not(Context *ctx, const Expr *x)
{
    static const Op opposite[OP_COUNT] = {
        [OP_EQ] = OP_NE, [OP_NE] = OP_EQ, [OP_LT] = OP_LE, [OP_LE] = OP_LT};
    if (x->op == OP_NOT)
        return x->args[0];
    if (x->op == OP_EQ || x->op == OP_NE)
        return expr_binary(ctx, opposite[x->op], x->args[0], x->args[1]);
    if ((x->op == OP_LT || x->op == OP_LE) && !type_is_float(x->args[0]->type))
        return expr_binary(ctx, opposite[x->op], x->args[1], x->args[0]);
    return NULL;
}

static Expr *fold_select(Context *ctx, Expr *condition, Expr *a, Expr *b)
{
    if (a == b || expr_is_int(condition, true))
        return a;
    if (expr_is_int(condition, false))
        return b;
    if (condition->op == OP_NOT)
        return expr_select(ctx, condition->args[0], b, a);
    if (a->type == TYPE_BOOL)
        return expr_binary(ctx, OP_OR, expr_and(ctx, condition, a),
                           expr_and(ctx, expr_unary(ctx, OP_NOT, condition), b));
    if (condition->op != OP_LT)
        return NULL;
    bool is_float = type_is_float(a->type);
    if (condition->args[0] == a && condition->args[1] == b)
        return expr_binary(ctx, is_float ? OP_LESSER : OP_MIN, a, b);
    if (condition->args[0] == b && condition->args[1] == a)
        return expr_binary(ctx, is_float ? OP_GREATER : OP_MAX, a, b);
    return NULL;
}

static Expr *fold_convert(Context *ctx, Type type, Expr *x)
{
    if (x->type == type)
        return x;
    if (type == TYPE_BOOL)
        return expr_binary(ctx, OP_NE, x, expr_number(ctx, x->type, 0));
    if (x->op != OP_CONVERT)
        return NULL;
    Expr *source = x->args[0];
    if (source->type == type && type == TYPE_I32 && x->type == TYPE_U32)
        return source;
    bool was_exact = type_is_float(source->type) ? x->type == TYPE_F64
                                                 : x->type == TYPE_I64 && source->type != TYPE_U64;
    return was_exact ? expr_convert(ctx, type, source) : NULL;
}

/* The bits of a loaded element are loaded as they are. */
static Expr *fold_encode(Context *ctx, Type stored, const Expr *x)
{
    if (x->op == OP_DECODE && x->stored == stored &&
        x->args[0]->high <= type_highest(type_info[stored].raw).integer)
        return x->args[0];
    if (x->op != OP_LOAD || x->stored != stored)
        return NULL;
    Expr raw = *x;
    raw.type = TYPE_I32;
    raw.stored = type_info[stored].raw;
    return expr_convert(ctx, TYPE_U32, expr_make(ctx, raw));
}

static Expr *fold_unary(Context *ctx, const Expr *expr, Expr *x)
{
    switch (expr->op) {
    case OP_NEG:
        return x->op == OP_NEG ? x->args[0] : NULL;
    case OP_ABS:
        return x->low >= 0 || x->type == TYPE_U64 || x->op == OP_ABS ? x : NULL;
    case OP_NOT:
        return fold_not(ctx, x);
    case OP_CONVERT:
        return fold_convert(ctx, expr->type, x);
    case OP_BITCAST:
        if (x->type == expr->type)
            return x;
        return x->op == OP_BITCAST ? expr_bitcast(ctx, expr->type, x->args[0]) : NULL;
    case OP_ENCODE:
        return fold_encode(ctx, expr->stored, x);
    case OP_NAMED:
        return x->op == OP_CONST || x->op == OP_VAR || x->op == OP_NAMED ? x : NULL;
    case OP_ANY:
    case OP_FOLD:
        return x->lanes == 1 ? x : NULL;
    case OP_FIRST_TRUE:
        return x->lanes == 1 ? expr_int(ctx, 0) : NULL;
    case OP_FIRST_LANES:
        if (x->low >= expr->lanes || x->high <= 0)
            return number_like(ctx, expr, x->high > 0);
        return expr->lanes == 1 ? expr_less(ctx, expr_int(ctx, 0), x) : NULL;
    default:
        return NULL;
    }
}

static Expr *fold_table(Context *ctx, const Expr *load)
{
    const Tensor *table = load->tensor;
    if (!table->values || load->stored != table->type)
        return NULL;
    int64_t offset = 0;
    for (int d = 0; d < load->count; d++) {
        if (load->args[d]->op != OP_CONST)
            return NULL;
        int64_t at = load->args[d]->value.integer, length = table->dims[d]->value.integer;
        if (at < 0 || at >= length)
            return expr_number(ctx, load->type, 0);
        offset = offset * length + at;
    }
    return expr_const(ctx, load->type, table->values[offset]);
}

Expr *fold(Context *ctx, const Expr *expr)
{
    if (expr->op == OP_LOAD)
        return fold_table(ctx, expr);
    bool is_arithmetic = expr->op >= OP_ADD && expr->op <= OP_DECODE;
    Expr *value = is_arithmetic ? fold_constants(ctx, expr) : NULL;
    if (value)
        return value;
    if (expr->op == OP_SELECT)
        return fold_select(ctx, expr->args[0], expr->args[1], expr->args[2]);
    if (op_info[expr->op].arity == 1)
        return fold_unary(ctx, expr, expr->args[0]);
    if (op_info[expr->op].arity != 2 || !is_arithmetic)
        return NULL;
    Expr *a = expr->args[0];
    Expr *b = expr->args[1];
    if (type_is_float(a->type))
        return fold_floats(ctx, expr->op, a, b);
    if (a->type == TYPE_BOOL)
        return fold_logic(ctx, expr->op, a, b);
    value = fold_integers(ctx, expr, a, b);
    return value || !a || !b ? value : fold_wrapping(ctx, expr, a, b);
}

Expr *fold_verbatim(Context *ctx, const Expr *expr)
{
    if (expr->op == OP_LOAD)
        return fold_table(ctx, expr);
    if (expr->op < OP_ADD || expr->op > OP_DECODE)
        return NULL;
    Expr *value = fold_constants(ctx, expr);
    Expr *x = expr->args[0];
    if (value || expr->op != OP_CONVERT)
        return value;
    if (x->type == expr->type)
        return x;
    return expr->type == TYPE_BOOL ? expr_binary(ctx, OP_NE, x, expr_number(ctx, x->type, 0))
                                   : NULL;
}
