/* What is known of a value's range, beyond the bounds that its node has. */
#include "lower/narrow/bundle.h"

enum { MOST_FACTORS = 8, MOST_OCCURRENCES = 24 };

Expr *bare(Expr *expr)
{
    while (expr->op == OP_NAMED ||
           (expr->op == OP_CONVERT && type_is_integer(expr->args[0]->type) &&
            bytes_needed(expr) <= 4 && expr->low == expr->args[0]->low &&
            expr->high == expr->args[0]->high))
        expr = expr->args[0];
    return expr;
}

bool may_have_wrapped(const Expr *expr)
{
    return !type_is_integer(expr->type) || expr->type == TYPE_U64 ||
           (expr->low == type_lowest(expr->type).integer &&
            expr->high == type_highest(expr->type).integer);
}

int bytes_needed(const Expr *expr)
{
    return type_info[type_holding(expr->low, expr->high, 1)].bytes;
}

Expr *known_within(Bundle *bundle, Expr *expr, int64_t low, int64_t high)
{
    Context *ctx = bundle->ctx;
    const int64_t limits[] = {low, high};
    for (int i = 0; i < 2; i++) {
        Expr *clamped = expr_binary(ctx, i ? OP_MIN : OP_MAX, expr,
                                    expr_const(ctx, expr->type, (Value){.integer = limits[i]}));
        if (clamped != expr && clamped->op != OP_CONST)
            map_put(ctx, &bundle->unclamped, clamped, expr);
        expr = clamped;
    }
    return expr;
}

Expr *is_as_declared(Context *ctx, Expr *expr)
{
    if (expr->op != OP_VAR || expr->var->kind != VAR_SCALAR || expr->type != TYPE_I32 ||
        !type_is_narrow(expr->var->declared))
        return NULL;
    Expr *low = expr_const(ctx, TYPE_I32, type_lowest(expr->var->declared));
    Expr *high = expr_const(ctx, TYPE_I32, type_highest(expr->var->declared));
    return expr_and(ctx, expr_binary(ctx, OP_LE, low, expr), expr_binary(ctx, OP_LE, expr, high));
}

/* ---- Tighter bounds ----
 *
 * Intervals take the two m in a * m + b * (255 - m) for different numbers, and so double the bound.
 * A polynomial that is linear in each of its factors has its extremes where they have theirs. */

typedef struct Polynomial {
    Context *ctx;
    Exprs factors;
    int occurrences;
    bool is_linear;
} Polynomial;

static bool is_polynomial(const Expr *expr)
{
    return expr->op >= OP_ADD && expr->op <= OP_MUL && !may_have_wrapped(expr) &&
           bytes_needed(expr) <= 4;
}

int number_among(Exprs list, const Expr *expr)
{
    int number = 0;
    while (number < list.count && list.items[number] != expr)
        number++;
    return number;
}

/* Gives a bit for each factor that `expr` has. */
static unsigned note_factors(Polynomial *polynomial, Expr *expr)
{
    expr = bare(expr);
    if (expr->op == OP_CONST || !polynomial->is_linear)
        return 0;
    if (is_polynomial(expr)) {
        unsigned left = note_factors(polynomial, expr->args[0]);
        unsigned right = note_factors(polynomial, expr->args[1]);
        polynomial->is_linear &= expr->op != OP_MUL || !(left & right);
        return left | right;
    }
    int number = number_among(polynomial->factors, expr);
    if (number == polynomial->factors.count)
        PUSH(polynomial->ctx, polynomial->factors, expr);
    polynomial->is_linear &= number < MOST_FACTORS && ++polynomial->occurrences <= MOST_OCCURRENCES;
    return 1U << number;
}

/* Bit k of `corner` says whether factor k is at its highest. */
static int64_t value_at(Exprs factors, Expr *expr, unsigned corner)
{
    expr = bare(expr);
    if (!is_polynomial(expr))
        return corner >> number_among(factors, expr) & 1 ? expr->high : expr->low;
    int64_t a = value_at(factors, expr->args[0], corner);
    int64_t b = value_at(factors, expr->args[1], corner);
    return expr->op == OP_ADD ? a + b : expr->op == OP_SUB ? a - b : a * b;
}

Expr *tightened(Bundle *bundle, Expr *expr)
{
    Polynomial polynomial = {bundle->ctx, .is_linear = true};
    if (!is_polynomial(expr) || bytes_needed(expr) <= 2)
        return expr;
    note_factors(&polynomial, expr);
    if (!polynomial.is_linear || polynomial.occurrences == polynomial.factors.count)
        return expr;
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (unsigned corner = 0; corner < 1U << polynomial.factors.count; corner++) {
        int64_t value = value_at(polynomial.factors, expr, corner);
        low = value < low ? value : low;
        high = value > high ? value : high;
    }
    return type_info[type_holding(low, high, 1)].bytes <= 2 ? known_within(bundle, expr, low, high)
                                                            : expr;
}
