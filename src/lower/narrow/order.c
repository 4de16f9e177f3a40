/* What depends on the order of values: minima and maxima, saturation, magnitudes and choices. */
#include "lower/narrow/bundle.h"

static const Words none = {0};

/* Longer conditions are computed tile by tile. */
enum { DEEPEST_CONDITION = 6 };

/* Of the narrowest lanes that the bundle has, and that hold both values; i64 if there are none. */
static Type common_type(const Bundle *bundle, const Expr *a, const Expr *b, int bytes)
{
    int least = 4 / bundle->tiles;
    Type type = type_holding(a->low < b->low ? a->low : b->low,
                             a->high > b->high ? a->high : b->high, bytes > least ? bytes : least);
    return type == TYPE_U32 ? TYPE_I64 : type;
}

static Words on_both(Bundle *bundle, const char *row, Type type, Expr *a, Expr *b)
{
    int bytes = type_info[type].bytes;
    if (type == TYPE_I64)
        return none;
    Words operands[] = {words_of(bundle, a, bytes), words_of(bundle, b, bytes)};
    return words_apply(bundle, row, type, 2, operands);
}

/* `x`, limited to the range of a narrow type. */
static Words saturated(Bundle *bundle, Expr *x, Type type)
{
    int bytes = type_info[type].bytes;
    if (fits_type(x, type))
        return words_of(bundle, x, bytes);
    Expr *sum = bare(x);
    if ((sum->op == OP_ADD || sum->op == OP_SUB) && !may_have_wrapped(sum) &&
        fits_type(sum->args[0], type) && fits_type(sum->args[1], type))
        return on_both(bundle, sum->op == OP_ADD ? "add_saturating" : "sub_saturating", type,
                       sum->args[0], sum->args[1]);
    Words product = type == TYPE_I16 ? words_of_saturated_product(bundle, sum) : none;
    if (product.count)
        return product;
    if (bytes == 2)
        return fits_type(x, TYPE_I32)
                   ? words_halved(bundle, "_saturating", type, words_of(bundle, x, 4))
                   : none;
    /* The instructions that narrow take signed lanes. */
    Words wider = fits_type(x, TYPE_U16) && !fits_type(x, TYPE_I16)
                      ? on_both(bundle, "min", TYPE_U16, x, expr_int(bundle->ctx, UINT8_MAX))
                      : saturated(bundle, x, TYPE_I16);
    return words_halved(bundle, "_saturating", type, wider);
}

/* What is inside the minima and maxima with constants. */
static Expr *inside_limits(const Bundle *bundle, Expr *expr)
{
    expr = bare(expr);
    if ((expr->op != OP_MIN && expr->op != OP_MAX) || map_get(&bundle->unclamped, expr))
        return expr;
    for (int i = 0; i < 2; i++)
        if (expr->args[i]->op == OP_CONST)
            return inside_limits(bundle, expr->args[!i]);
    return expr;
}

/* Any chain of limits clamps to the bounds of its result. Saturation does all or most of that. */
static Words of_clamp(Bundle *bundle, Expr *expr, int bytes)
{
    Context *ctx = bundle->ctx;
    Expr *x = inside_limits(bundle, expr);
    Type type = common_type(bundle, expr, expr, bytes);
    Expr *sum = bare(x);
    bool adds = sum->op == OP_ADD || sum->op == OP_SUB;
    if (type == TYPE_U8 && adds && fits_type(expr, TYPE_I8) && sum->args[0]->low < 0)
        type = TYPE_I8;
    if (x == expr || type_info[type].bytes > 2 || bytes_needed(x) <= type_info[type].bytes)
        return none;
    Words words = saturated(bundle, x, type);
    const int64_t limits[] = {expr->low, expr->high};
    const bool is_needed[] = {expr->low > x->low && expr->low > type_lowest(type).integer,
                              expr->high < x->high && expr->high < type_highest(type).integer};
    for (int i = 0; i < 2; i++) {
        Words operands[] = {words,
                            words_splat(bundle, expr_int(ctx, limits[i]), type_info[type].bytes)};
        words = is_needed[i] ? words_apply(bundle, i ? "min" : "max", type, 2, operands) : words;
    }
    return words;
}

Words words_of_extreme(Bundle *bundle, Expr *expr, int bytes)
{
    Words words = of_clamp(bundle, expr, bytes);
    Expr *a = expr->args[0], *b = expr->args[1];
    return words.count
               ? words
               : on_both(bundle, op_info[expr->op].name, common_type(bundle, a, b, 1), a, b);
}

/* The magnitude of a type's lowest value wraps, and is right again as an unsigned number. */
Words words_of_magnitude(Bundle *bundle, Expr *expr, int bytes)
{
    Expr *x = bare(expr->args[0]);
    if (x->op == OP_SUB && !may_have_wrapped(x)) {
        Type type = common_type(bundle, x->args[0], x->args[1], 1);
        if (type_info[type].bytes < bytes_needed(x) && type_info[type].bytes <= 2 &&
            (type_info[type].bytes >= bytes || bytes_needed(x) > 2))
            return on_both(bundle, "distance", type, x->args[0], x->args[1]);
    }
    Type type = common_type(bundle, x, expr_int(bundle->ctx, -1), 1);
    if (type == TYPE_I64)
        return none;
    Words words = words_of(bundle, expr->args[0], type_info[type].bytes);
    return words_apply(bundle, "abs", type, 1, &words);
}

/* A scalar compares the same if it is brought to just outside the other operand's bounds. */
static Expr *brought_near(const Bundle *bundle, Expr *x, const Expr *other)
{
    Context *ctx = bundle->ctx;
    if (bytes_needed(x) <= 2 || bytes_needed(other) > 2 || x->type == TYPE_U64 ||
        !is_uniform(bundle, x))
        return x;
    x = expr_binary(ctx, OP_MAX, expr_convert(ctx, TYPE_I64, x), expr_int(ctx, other->low - 1));
    return expr_binary(ctx, OP_MIN, x, expr_int(ctx, other->high + 1));
}

/* A condition as `a < b` or `a == b`, or the opposite of that. */
typedef struct Test {
    const char *row;
    Expr *a, *b;
    bool is_inverted;
} Test;

/* A stored bool is any byte but 0. */
static Expr *as_number(Context *ctx, Expr *condition)
{
    if (condition->op != OP_LOAD)
        return NULL;
    Expr raw = *condition;
    raw.type = TYPE_I32;
    raw.stored = TYPE_U8;
    return raw.tensor->values ? NULL : expr_make(ctx, raw);
}

/* Gives no row for a condition that only the tiles can work out. */
static Test test_of(const Bundle *bundle, Expr *condition)
{
    Context *ctx = bundle->ctx;
    Expr *number = is_uniform(bundle, condition) ? expr_convert(ctx, TYPE_I32, condition)
                                                 : as_number(ctx, condition);
    if (number)
        return (Test){"if_equal", number, expr_int(ctx, 0), true};
    Op op = condition->op;
    if (op < OP_EQ || op > OP_LE)
        return (Test){0};
    Expr *a = condition->args[op == OP_LE], *b = condition->args[op != OP_LE];
    return (Test){op == OP_EQ || op == OP_NE ? "if_equal" : "if_less", brought_near(bundle, a, b),
                  brought_near(bundle, b, a), op == OP_NE || op == OP_LE};
}

/* Of the lanes that all the comparisons in a condition need; 8 if there is no rule for one. */
static int bytes_to_test(const Bundle *bundle, Expr *condition, int depth)
{
    condition = unnamed(condition);
    Test test = test_of(bundle, condition);
    if (test.row)
        return type_info[common_type(bundle, test.a, test.b, 1)].bytes;
    if (condition->op < OP_AND || condition->op > OP_NOT || depth == DEEPEST_CONDITION)
        return 8;
    int left = bytes_to_test(bundle, condition->args[0], depth + 1);
    int right = bytes_to_test(bundle, condition->args[condition->count - 1], depth + 1);
    return left > right ? left : right;
}

/* Logic becomes choices within choices, so that no mask need be a value. */
static Words chosen(Bundle *bundle, Expr *condition, Words a, Words b)
{
    condition = unnamed(condition);
    if (!a.count || !b.count)
        return none;
    Test test = test_of(bundle, condition);
    if (test.row) {
        Words operands[] = {words_of(bundle, test.a, a.bytes), words_of(bundle, test.b, a.bytes),
                            test.is_inverted ? b : a, test.is_inverted ? a : b};
        return words_apply(bundle, test.row, common_type(bundle, test.a, test.b, a.bytes), 4,
                           operands);
    }
    Expr *left = condition->args[0], *right = condition->args[condition->count - 1];
    switch (condition->op) {
    case OP_AND:
        return chosen(bundle, left, chosen(bundle, right, a, b), b);
    case OP_OR:
        return chosen(bundle, left, a, chosen(bundle, right, a, b));
    case OP_XOR:
        return chosen(bundle, left, chosen(bundle, right, b, a), chosen(bundle, right, a, b));
    default:
        return chosen(bundle, left, b, a);
    }
}

Words words_of_choice(Bundle *bundle, Expr *condition, Expr *a, Expr *b, int bytes)
{
    int needed = bytes_to_test(bundle, condition, 0);
    if (needed > 4)
        return none;
    bytes = needed > bytes ? needed : bytes;
    Words first = words_of(bundle, a, bytes);
    return chosen(bundle, condition, first, words_of(bundle, b, bytes));
}
