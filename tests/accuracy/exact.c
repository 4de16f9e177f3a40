/* The true values of the functions that are exact or correctly rounded. */
#include "subject.h"

#include <math.h>

/* Comparisons, logic and choices round nothing, so C's own are as true as MPFR's. */
#define PLAIN(name, value)                                        \
    static Big name(const Operands *x)                            \
    {                                                             \
        double a = rough(x->a), b = rough(x->b), c = rough(x->c); \
        (void)a;                                                  \
        (void)b;                                                  \
        (void)c;                                                  \
        return big(value);                                        \
    }

#define SCREEN(name, value)              \
    static double quick_##name(double a) \
    {                                    \
        return (value);                  \
    }

#define PLAIN_UNARY(name, value) PLAIN(name, value) SCREEN(name, value)

static double larger(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}

static double smaller(double a, double b)
{
    return a < b || isnan(a) ? a : b;
}

PLAIN_UNARY(sign, (a > 0) - (a < 0))
PLAIN(maximum, larger(a, b))
PLAIN(minimum, smaller(a, b))
PLAIN_UNARY(has_sign_bit, signbit(a) != 0)
PLAIN_UNARY(is_nan, isnan(a) != 0)
PLAIN_UNARY(is_infinite, isinf(a) != 0)
PLAIN_UNARY(is_finite, isfinite(a) != 0)
PLAIN(equal, a == b)
PLAIN(unequal, a != b)
PLAIN(less, a < b)
PLAIN(at_most, a <= b)
PLAIN(greater, a > b)
PLAIN(at_least, a >= b)
PLAIN(both, a != 0 && b != 0)
PLAIN(either, a != 0 || b != 0)
PLAIN(just_one, (a != 0) != (b != 0))
PLAIN_UNARY(is_zero, a == 0)
PLAIN(chosen, a != 0 ? b : c)
PLAIN(filled, b != 0 ? c : a)
PLAIN(clamped, smaller(larger(a, b), c))
PLAIN_UNARY(made_finite, isnan(a) ? 3 : isinf(a) ? copysign(2, a) : a)
PLAIN_UNARY(relu, larger(a, 0))
PLAIN_UNARY(hardtanh, smaller(larger(a, -1), 1))
PLAIN(first, a)
PLAIN(second, b)
PLAIN(with_sign, copysign(a, b))

static Big leaky_relu(const Operands *x)
{
    return rough(x->a) > 0 ? x->a : times(x->a, big(0.375));
}

static Big reciprocal(const Operands *x)
{
    return over(big(1), x->a);
}

static Big fused(const Operands *x)
{
    return plus(times(x->a, x->b), x->c);
}

static Big floored_remainder(const Operands *x)
{
    Big rest = call2(mpfr_fmod, x->a, x->b);
    return rough(rest) * copysign(1, rough(x->b)) < 0 ? plus(rest, x->b) : rest;
}

/* As in PyTorch, this is the quotient that goes with that remainder, even at infinity. */
static Big floor_divide(const Operands *x)
{
    double a = rough(x->a), b = rough(x->b);
    if (isinf(a) && b != 0)
        return big(NAN);
    if (isinf(b) && a * b < 0)
        return big(-1);
    return call(mpfr_rint_floor, over(x->a, x->b));
}

static Big truncdiv(const Operands *x)
{
    return call(mpfr_rint_trunc, over(x->a, x->b));
}

static Big neighbour(const Operands *x)
{
    double a = rough(x->a), b = rough(x->b);
    if (isnan(a) || isnan(b) || a == b)
        return isnan(a) ? x->a : x->b;
    if (isinf(a))
        return big(copysign(type_info[x->type].largest, a));
    bool is_outward = a == 0 || (a < b) == (a > 0);
    long double size = fabs(a);
    size += is_outward ? spacing(x->type, size) : -spacing(x->type, nextafterl(size, 0));
    return big(copysign((double)size, a == 0 ? b : a));
}

static Big scaled(const Operands *x)
{
    return times(x->a, call(mpfr_exp2, big(fmax(-1e4, fmin(rough(x->b), 1e4)))));
}

static Big exponent(const Operands *x)
{
    return big(mpfr_regular_p(x->a) ? (double)mpfr_get_exp(x->a) : 0);
}

static Big mantissa(const Operands *x)
{
    return over(x->a, call(mpfr_exp2, exponent(x)));
}

static Big whole(const Operands *x)
{
    return call(mpfr_rint_trunc, x->a);
}

static Big real_angle(const Operands *x)
{
    return call2(mpfr_atan2, big(0), x->a);
}

SCREEN(neg, -a)
SCREEN(square, (a) * (a))
SCREEN(reciprocal, 1 / a)
SCREEN(leaky_relu, a > 0 ? a : 0.375 * a)
SCREEN(real_angle, isnan(a) ? a : signbit(a) ? M_PI : 0)
SCREEN(exponent, isnormal(a) ? logb(a) + 1 : 0)
SCREEN(mantissa, frexp(a, &(int){0}))
SCREEN(fraction, modf(a, &(double){0}))

/* ---- Hard operands ---- */

static void cancelling(Random *random, Type type, double *x)
{
    if (random_below(random, 2))
        x[1] = random_near(random, type, random_below(random, 2) ? x[0] : -x[0]);
}

static void cancelling_product(Random *random, Type type, double *x)
{
    if (random_below(random, 2))
        x[2] = random_near(random, type, -x[0] * x[1]);
}

/* Next to a whole number, or to the midpoint of two neighbours in the type. */
static void whole_quotient(Random *random, Type type, double *x)
{
    double bits = random_between(random, 0, type_info[type].fraction_bits + 8);
    if (random_below(random, 2))
        x[0] = copysign(x[1] * floor(exp2(bits)), x[0]);
    if (random_below(random, 8) == 0) {
        double below_one = (double)random_below(random, 8) * (double)spacing(type, 0.5);
        x[0] = copysign(exp2(floor(2 * bits)), x[0]);
        x[1] = copysign(1 - below_one, x[1]);
    }
}

static void any_exponent(Random *random, Type type, double *x)
{
    double reach = 2.2 * log2(type_info[type].largest);
    if (random_below(random, 2))
        x[1] = random_between(random, -reach, reach);
}

const Subject exact_subjects[] = {
    {"add", BOUND_EXACT, .binary = mpfr_add, .relate = cancelling},
    {"sub", BOUND_EXACT, .binary = mpfr_sub, .relate = cancelling},
    {"mul", BOUND_EXACT, .binary = mpfr_mul},
    {"div", BOUND_EXACT, .binary = mpfr_div},
    {"neg", BOUND_EXACT, mpfr_neg, .screen = quick_neg},
    {"abs", BOUND_EXACT, mpfr_abs, .screen = fabs},
    {"sign", BOUND_EXACT, .formula = sign, .screen = quick_sign},
    {"square", BOUND_EXACT, mpfr_sqr, .screen = quick_square},
    {"reciprocal", BOUND_EXACT, .formula = reciprocal, .screen = quick_reciprocal},
    {"sqrt", BOUND_EXACT, mpfr_sqrt, .screen = sqrt},
    {"fma", BOUND_EXACT, .formula = fused, .relate = cancelling_product},
    {"maximum", BOUND_EXACT, .formula = maximum, .has_any_zero = true},
    {"minimum", BOUND_EXACT, .formula = minimum, .has_any_zero = true},
    {"fmod", BOUND_EXACT, .binary = mpfr_fmod, .relate = whole_quotient},
    {"remainder", BOUND_EXACT, .formula = floored_remainder, .relate = whole_quotient},
    {"floor_divide", BOUND_EXACT, .formula = floor_divide, .relate = whole_quotient},
    {"truncdiv", BOUND_EXACT, .formula = truncdiv, .relate = whole_quotient},
    {"floor", BOUND_EXACT, mpfr_rint_floor, .screen = floor, .reach = 1 << 24},
    {"ceil", BOUND_EXACT, mpfr_rint_ceil, .screen = ceil, .reach = 1 << 24},
    {"trunc", BOUND_EXACT, mpfr_rint_trunc, .screen = trunc, .reach = 1 << 24},
    {"round", BOUND_EXACT, mpfr_rint_roundeven, .screen = rint, .reach = 1 << 24},
    {"copysign", BOUND_EXACT, .formula = with_sign, .reads_signs = true},
    {"nextafter", BOUND_EXACT, .formula = neighbour, .relate = cancelling},
    {"ldexp", BOUND_EXACT, .formula = scaled, .relate = any_exponent},
    {"signbit", BOUND_EXACT, .formula = has_sign_bit, .screen = quick_has_sign_bit,
     .reads_signs = true},
    {"isnan", BOUND_EXACT, .formula = is_nan, .screen = quick_is_nan},
    {"isinf", BOUND_EXACT, .formula = is_infinite, .screen = quick_is_infinite},
    {"isfinite", BOUND_EXACT, .formula = is_finite, .screen = quick_is_finite},
    {"frexp", BOUND_EXACT, .formula = mantissa, .screen = quick_mantissa, .second = exponent,
     .second_screen = quick_exponent},
    {"modf", BOUND_EXACT, mpfr_frac, .second = whole, .screen = quick_fraction,
     .second_screen = trunc},
    {"eq", BOUND_EXACT, .formula = equal, .relate = cancelling},
    {"ne", BOUND_EXACT, .formula = unequal, .relate = cancelling},
    {"lt", BOUND_EXACT, .formula = less, .relate = cancelling},
    {"le", BOUND_EXACT, .formula = at_most, .relate = cancelling},
    {"gt", BOUND_EXACT, .formula = greater, .relate = cancelling},
    {"ge", BOUND_EXACT, .formula = at_least, .relate = cancelling},
    {"logical_and", BOUND_EXACT, .formula = both},
    {"logical_or", BOUND_EXACT, .formula = either},
    {"logical_xor", BOUND_EXACT, .formula = just_one},
    {"logical_not", BOUND_EXACT, .formula = is_zero, .screen = quick_is_zero},
    {"where", BOUND_EXACT, .formula = chosen},
    {"masked_fill", BOUND_EXACT, .formula = filled, .bindings = "value = [N]"},
    {"clamp", BOUND_EXACT, .formula = clamped, .bindings = "min = [N], max = [N]",
     .has_any_zero = true},
    {"nan_to_num", BOUND_EXACT, .formula = made_finite, .screen = quick_made_finite,
     .bindings = "nan = 3, posinf = 2, neginf = -2"},
    {"relu", BOUND_EXACT, .formula = relu, .screen = quick_relu, .has_any_zero = true},
    {"hardtanh", BOUND_EXACT, .formula = hardtanh, .screen = quick_hardtanh},
    {"leaky_relu", BOUND_EXACT, .formula = leaky_relu, .screen = quick_leaky_relu,
     .bindings = "negative_slope = 0.375"},
    {"complex", BOUND_EXACT, .formula = first, .second = second},
    {"angle", BOUND_EXACT, .formula = real_angle, .screen = quick_real_angle},
    {0},
};
