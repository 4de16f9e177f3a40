/* Takes the term of a sum apart into the integers that a dot instruction multiplies, and scales. */
#include "schedule/normalise/dots.h"

#include <math.h>

/* Powers of two: how far f32's normal numbers reach from 1, and how far the finite ones of f16 do.
 */
enum { NORMAL_REACH = 126, HALF_REACH = 24, MOST_FLOATS = 4 };

/* Up to this, a float holds every integer. */
#define LARGEST_EXACT 0x1p24

double magnitude_of(Context *ctx, Expr *integer)
{
    Bounds bounds = bounds_by_bits(ctx, integer);
    return fmax(fabs((double)bounds.low), fabs((double)bounds.high));
}

static void add_factors(Context *ctx, Expr *term, Exprs *factors)
{
    Expr *bare = unnamed(term);
    bool keeps_value =
        bare->op == OP_CONVERT && type_is_integer(bare->args[0]->type) &&
        (bare->type == TYPE_F32 || (bare->type == TYPE_I64 && bare->args[0]->type == TYPE_I32));
    if (keeps_value) {
        add_factors(ctx, bare->args[0], factors);
    } else if (bare->op == OP_MUL && type_info[bare->type].is_signed) {
        add_factors(ctx, bare->args[0], factors);
        add_factors(ctx, bare->args[1], factors);
    } else {
        PUSH(ctx, *factors, term);
    }
}

Factors factors_of(Context *ctx, Expr *term, const Var *depth)
{
    Exprs all = {0};
    Factors factors = {.scale = expr_int(ctx, 1)};
    double largest = 1;
    add_factors(ctx, term, &all);
    EACH (item, all) {
        Expr *factor = *item;
        if (type_is_float(factor->type)) {
            PUSH(ctx, factors.floats, factor);
            largest = expr_uses(factor, depth) ? INFINITY : largest;
            continue;
        }
        largest *= fmax(1, magnitude_of(ctx, factor));
        if (expr_uses(factor, depth))
            PUSH(ctx, factors.varying, factor);
        else
            factors.scale = exactly(ctx, OP_MUL, factors.scale, factor);
    }
    bool is_exact = largest <= (term->type == TYPE_F32 ? LARGEST_EXACT : INT32_MAX);
    return is_exact && factors.floats.count <= MOST_FLOATS ? factors : (Factors){0};
}

static bool is_half(Expr *factor)
{
    factor = unnamed(factor);
    return (factor->op == OP_LOAD || factor->op == OP_DECODE) && factor->stored == TYPE_F16;
}

static Expr *within_reach(Context *ctx, Expr *factor, int reach)
{
    Expr *size = expr_unary(ctx, OP_ABS, factor);
    Expr *is_tiny = expr_and(ctx, expr_less(ctx, expr_number(ctx, TYPE_F32, 0), size),
                             expr_less(ctx, size, expr_number(ctx, TYPE_F32, ldexp(1, -reach))));
    Expr *is_huge = expr_less(ctx, expr_number(ctx, TYPE_F32, ldexp(1, reach)), size);
    return expr_select(ctx, expr_binary(ctx, OP_OR, is_tiny, is_huge),
                       expr_number(ctx, TYPE_F32, NAN), factor);
}

Expr *float_scale(Context *ctx, Exprs floats)
{
    int reach = NORMAL_REACH - 32, others = 0; /* the integers take those 32 */
    EACH (factor, floats) {
        reach -= is_half(*factor) ? HALF_REACH : 0;
        others += !is_half(*factor);
    }
    Expr *product = expr_number(ctx, TYPE_F32, 1);
    EACH (item, floats) {
        Expr *factor = *item;
        if (others && !is_half(factor))
            factor = within_reach(ctx, factor, reach / others);
        product = expr_mul(ctx, product, factor);
    }
    return product;
}
