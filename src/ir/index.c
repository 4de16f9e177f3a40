/* The normal form of index arithmetic. It holds under wrapping too, since that is a ring. */
#include "ir/index.h"

#include "ir/fold.h"

#include <math.h>
#include <string.h>

/* A product that would expand past these stays one factor. */
enum { MOST_TERMS = 64, MOST_FACTORS = 16 };

typedef struct Term {
    uint64_t coefficient;
    Exprs factors;
} Term;

typedef struct Polynomial {
    Term *items; /* as in a LIST */
    int count, capacity;
    Expr *built; /* its normal form, once that has been asked for */
} Polynomial;

static int sign_of(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int64_t innermost_index(const Expr *expr)
{
    return expr->indices.count ? expr->indices.items[expr->indices.count - 1]->id : INT32_MAX;
}

/* By structure and not by age, so that what is printed does not depend on what was built before.
 * Indices come first, the outer before the inner, which gives the familiar i * N + j. */
static int compare_factors(const Expr *a, const Expr *b)
{
    if (a == b)
        return 0;
    int64_t keys[][2] = {
        {innermost_index(a), innermost_index(b)},
        {a->op, b->op},
        {a->var ? a->var->id : 0, b->var ? b->var->id : 0},
        {a->value.integer, b->value.integer},
        {a->count, b->count},
        {a->tensor && b->tensor ? strcmp(a->tensor->name, b->tensor->name) : 0, 0},
    };
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return sign_of(keys[i][0], keys[i][1]);
    for (int i = 0; i < a->count; i++)
        if (a->args[i] != b->args[i])
            return compare_factors(a->args[i], b->args[i]);
    return sign_of(a->id, b->id);
}

static int compare_terms(const Term *a, const Term *b)
{
    for (int i = 0; i < a->factors.count && i < b->factors.count; i++)
        if (a->factors.items[i] != b->factors.items[i])
            return compare_factors(a->factors.items[i], b->factors.items[i]);
    return sign_of(b->factors.count, a->factors.count);
}

static void add_term(Context *ctx, Polynomial *sum, Term term)
{
    int at = 0;
    while (at < sum->count && compare_terms(&sum->items[at], &term) < 0)
        at++;
    if (at == sum->count || compare_terms(&sum->items[at], &term) != 0) {
        PUSH(ctx, *sum, term);
        memmove(&sum->items[at + 1], &sum->items[at], (size_t)(sum->count - 1 - at) * sizeof term);
        sum->items[at] = (Term){0, term.factors};
    }
    sum->items[at].coefficient += term.coefficient;
    if (sum->items[at].coefficient == 0) {
        sum->count--;
        memmove(&sum->items[at], &sum->items[at + 1], (size_t)(sum->count - at) * sizeof term);
    }
}

static void add_scaled(Context *ctx, Polynomial *sum, const Polynomial *more, int64_t scale)
{
    EACH (term, *more)
        add_term(ctx, sum, (Term){term->coefficient * (uint64_t)scale, term->factors});
}

static Term multiply_terms(Context *ctx, const Term *a, const Term *b)
{
    Term product = {a->coefficient * b->coefficient};
    if (a->factors.count == 0 || b->factors.count == 0)
        return (Term){product.coefficient, a->factors.count ? a->factors : b->factors};
    Exprs left = a->factors;
    Exprs right = b->factors;
    for (int i = 0, j = 0; i < left.count || j < right.count;) {
        bool from_left = j == right.count ||
                         (i < left.count && compare_factors(left.items[i], right.items[j]) <= 0);
        Expr *next = from_left ? left.items[i++] : right.items[j++];
        PUSH(ctx, product.factors, next);
    }
    return product;
}

static int degree(const Polynomial *polynomial)
{
    int most = 0;
    EACH (term, *polynomial)
        most = term->factors.count > most ? term->factors.count : most;
    return most;
}

static Polynomial *polynomial_of(Context *ctx, Expr *expr);

static bool expand(Context *ctx, Expr *expr, Polynomial *sum)
{
    if (expr->op == OP_CONST) {
        add_term(ctx, sum, (Term){expr->value.bits});
        return true;
    }
    if (expr->op == OP_NEG || expr->op == OP_NAMED) {
        add_scaled(ctx, sum, polynomial_of(ctx, expr->args[0]), expr->op == OP_NEG ? -1 : 1);
        return true;
    }
    if (expr->op < OP_ADD || expr->op > OP_MUL || expr_wrapping(expr) == WRAPS_FREELY)
        return false;
    const Polynomial *a = polynomial_of(ctx, expr->args[0]);
    const Polynomial *b = polynomial_of(ctx, expr->args[1]);
    if (expr->op != OP_MUL) {
        if (a->count + b->count > MOST_TERMS)
            return false;
        add_scaled(ctx, sum, a, 1);
        add_scaled(ctx, sum, b, expr->op == OP_SUB ? -1 : 1);
        return true;
    }
    if (a->count * b->count > MOST_TERMS || degree(a) + degree(b) > MOST_FACTORS)
        return false;
    EACH (left, *a)
        EACH (right, *b)
            add_term(ctx, sum, multiply_terms(ctx, left, right));
    return true;
}

/* Normalises inside a factor, so that two ways to write N // 2 are one. */
static Expr *simplify_operands(Context *ctx, Expr *expr)
{
    bool is_open =
        expr->op == OP_MIN || expr->op == OP_MAX || (expr->op >= OP_FLOORDIV && expr->op <= OP_REM);
    if (!is_open)
        return expr;
    Expr *a = index_simplify(ctx, expr->args[0]);
    return expr_binary(ctx, expr->op, a, index_simplify(ctx, expr->args[1]));
}

static Polynomial *polynomial_of(Context *ctx, Expr *expr)
{
    Polynomial *sum = map_get(&ctx->exprs->polynomials, expr);
    if (sum)
        return sum;
    sum = NEW(ctx, Polynomial);
    Expr *factor = simplify_operands(ctx, expr);
    if (!expand(ctx, factor, sum)) {
        Term term = {1};
        PUSH(ctx, term.factors, factor);
        PUSH(ctx, *sum, term);
    }
    map_put(ctx, &ctx->exprs->polynomials, expr, sum);
    return sum;
}

/* A coefficient follows an index, as in p * 64, and leads a size, as in 2 * N. */
static Expr *build_term(Context *ctx, uint64_t coefficient, Exprs factors)
{
    Expr *scale = expr_int(ctx, (int64_t)coefficient);
    bool follows = factors.count && factors.items[0]->indices.count;
    Expr *product = follows ? expr_int(ctx, 1) : scale;
    EACH (factor, factors)
        product = expr_mul(ctx, product, *factor);
    return follows ? expr_mul(ctx, product, scale) : product;
}

static Expr *build(Context *ctx, const Polynomial *polynomial)
{
    Expr *sum = NULL;
    EACH (term, *polynomial) {
        if ((int64_t)term->coefficient > 0) {
            Expr *part = build_term(ctx, term->coefficient, term->factors);
            sum = sum ? expr_add(ctx, sum, part) : part;
        }
    }
    EACH (term, *polynomial) {
        if ((int64_t)term->coefficient < 0) {
            Expr *part = build_term(ctx, -term->coefficient, term->factors);
            sum = sum ? expr_sub(ctx, sum, part) : expr_unary(ctx, OP_NEG, part);
        }
    }
    return sum ? sum : expr_int(ctx, 0);
}

Expr *index_simplify(Context *ctx, Expr *expr)
{
    if (expr->lanes > 1)
        return expr;
    Polynomial *polynomial = polynomial_of(ctx, expr);
    if (!polynomial->built)
        polynomial->built = build(ctx, polynomial);
    return polynomial->built;
}

bool index_equal(Context *ctx, Expr *a, Expr *b)
{
    if (a->op == OP_VAR && b->op == OP_VAR)
        return a == b;
    return a == b || polynomial_of(ctx, expr_sub(ctx, a, b))->count == 0;
}

bool index_split_factor(Context *ctx, Expr *expr, const Expr *factor, Expr **step, Expr **rest)
{
    Polynomial with = {0};
    Polynomial without = {0};
    EACH (term, *polynomial_of(ctx, expr)) {
        Term others = {term->coefficient};
        EACH (item, term->factors)
            if (*item != factor)
                PUSH(ctx, others.factors, *item);
        int power = term->factors.count - others.factors.count;
        if (power > 1)
            return false;
        add_term(ctx, power ? &with : &without, others);
    }
    *step = build(ctx, &with);
    *rest = build(ctx, &without);
    return true;
}

bool index_split(Context *ctx, Expr *expr, Var *index, Expr **step, Expr **rest)
{
    if (expr->op == OP_VAR && expr->var == index) {
        *step = expr_int(ctx, 1);
        *rest = expr_int(ctx, 0);
        return true;
    }
    return index_split_factor(ctx, expr, expr_var(ctx, index), step, rest) &&
           !expr_uses(*step, index) && !expr_uses(*rest, index);
}

Exprs index_terms(Context *ctx, Expr *expr)
{
    Exprs terms = {0};
    EACH (term, *polynomial_of(ctx, expr))
        PUSH(ctx, terms, build_term(ctx, term->coefficient, term->factors));
    return terms;
}

Exprs index_factors(Context *ctx, Expr *expr)
{
    Exprs factors = {0};
    EACH (term, *polynomial_of(ctx, expr))
        APPEND(ctx, factors, term->factors);
    return factors;
}

static bool has_factors(const Term *term, Exprs factors)
{
    int found = 0;
    EACH (factor, term->factors)
        found += found < factors.count && *factor == factors.items[found];
    return found == factors.count;
}

static double magnitude_of(const Term *term)
{
    return fabs((double)(int64_t)term->coefficient);
}

double index_weight(Context *ctx, Expr *expr)
{
    double weight = 0;
    EACH (term, *polynomial_of(ctx, expr))
        weight += magnitude_of(term);
    return weight;
}

bool index_is_bounded_by(Context *ctx, Expr *expr, Expr *product, double scale)
{
    EACH (term, *polynomial_of(ctx, expr)) {
        bool is_bounded = false;
        EACH (bound, *polynomial_of(ctx, product))
            is_bounded |= has_factors(bound, term->factors) &&
                          magnitude_of(term) <= scale * magnitude_of(bound);
        if (!is_bounded)
            return false;
    }
    return true;
}

int64_t index_constant(Context *ctx, Expr *expr)
{
    EACH (term, *polynomial_of(ctx, expr))
        if (term->factors.count == 0)
            return (int64_t)term->coefficient;
    return 0;
}

bool index_is_multiple(Context *ctx, Expr *expr, int64_t factor)
{
    EACH (term, *polynomial_of(ctx, expr))
        if ((int64_t)term->coefficient % factor != 0)
            return false;
    return true;
}

Expr *index_divided(Context *ctx, Expr *expr, int64_t factor)
{
    if (!index_is_multiple(ctx, expr, factor))
        return expr_binary(ctx, OP_FLOORDIV, expr, expr_int(ctx, factor));
    Polynomial quotient = {0};
    EACH (term, *polynomial_of(ctx, expr))
        PUSH(ctx, quotient, (Term){(uint64_t)((int64_t)term->coefficient / factor), term->factors});
    return build(ctx, &quotient);
}

/* Of `unit` * x + c with 0 <= c < unit, where the unit divides the divisor: c carries nothing. */
static Expr *without_low_digits(Context *ctx, Op op, Expr *dividend, int64_t divisor)
{
    int64_t low = index_constant(ctx, dividend), unit = divisor & -divisor;
    Expr *high = index_simplify(ctx, expr_sub(ctx, dividend, expr_int(ctx, low)));
    while (!index_is_multiple(ctx, high, unit))
        unit /= 2;
    if (unit == 1 || low < 0 || high->low < 0)
        return expr_binary(ctx, op, dividend, expr_int(ctx, divisor));
    high = expr_add(ctx, index_divided(ctx, high, unit), expr_int(ctx, low / unit));
    high = expr_binary(ctx, op, high, expr_int(ctx, divisor / unit));
    if (op == OP_QUOT)
        return high;
    return expr_add(ctx, expr_mul(ctx, high, expr_int(ctx, unit)), expr_int(ctx, low % unit));
}

Expr *carry_digits(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    if ((expr->op != OP_QUOT && expr->op != OP_REM) || !expr->is_index ||
        expr->args[1]->op != OP_CONST || expr->args[1]->low < 1)
        return expr;
    int64_t divisor = expr->args[1]->low;
    Expr *rest = expr_int(ctx, 0);
    Expr *carried = rest;
    Exprs terms = index_terms(ctx, expr->args[0]);
    EACH (term, terms) {
        if (index_is_multiple(ctx, *term, divisor))
            carried = expr_add(ctx, carried, index_divided(ctx, *term, divisor));
        else
            rest = expr_add(ctx, rest, *term);
    }
    if (rest->low < 0)
        return expr;
    rest = without_low_digits(ctx, expr->op, rest, divisor);
    return expr->op == OP_REM ? rest : expr_add(ctx, carried, rest);
}

Expr *in_normal_form(Rewriter *rewriter, Expr *expr)
{
    return expr->is_index ? index_simplify(rewriter->ctx, expr) : expr;
}
