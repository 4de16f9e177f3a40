/* The true values of the special functions. What MPFR lacks is summed or solved for with its
 * arithmetic, by slow and plain methods. */
#include "subject.h"

#include <math.h>

enum { WANTED_BITS = 64, MOST_ORDER = 1000000, MOST_SHAPE = 10000 };

static bool is_negligible(Big term, Big total)
{
    return !mpfr_regular_p(term) || !mpfr_regular_p(total) ||
           mpfr_get_exp(term) < mpfr_get_exp(total) - WANTED_BITS;
}

/* ---- Inverses of the error function ---- */

/* The y >= 0 with erfc(y) = tail, by Newton's method on the logarithms. */
static double quick_inverse_erfc(double tail)
{
    double target = log(tail), y = sqrt(-target), step = 1;
    while (fabs(step) > 1e-6 && isfinite(y)) {
        double value = erfc(y);
        step = (log(value) - target) * value * exp(y * y) / M_2_SQRTPI;
        y += step;
    }
    return y;
}

static Big inverse_erfc(Big tail)
{
    if (!(rough(tail) > 0))
        return big(rough(tail) == 0 ? INFINITY : NAN);
    Big target = call(mpfr_log, tail), slope = over(call(mpfr_sqrt, big_pi()), big(2));
    Big y = big(quick_inverse_erfc(fmax(rough(tail), 1e-300))), step;
    do {
        Big value = call(mpfr_erfc, y);
        Big scaled = times(value, call(mpfr_exp, times(y, y)));
        step = times(minus(call(mpfr_log, value), target), times(scaled, slope));
        y = plus(y, step);
    } while (fabs(rough(step)) > 1e-10);
    return y;
}

static Big erfinv(const Operands *x)
{
    return call2(mpfr_copysign, inverse_erfc(minus(big(1), call(mpfr_abs, x->a))), x->a);
}

static Big ndtri(const Operands *x)
{
    Big nearer = rough(x->a) < 0.5 ? x->a : minus(big(1), x->a);
    Big y = times(call(mpfr_sqrt, big(2)), inverse_erfc(plus(nearer, nearer)));
    return rough(x->a) < 0.5 ? negated(y) : y;
}

static double quick_erfinv(double x)
{
    return copysign(quick_inverse_erfc(1 - fabs(x)), x);
}

static double quick_ndtri(double x)
{
    return copysign(M_SQRT2 * quick_inverse_erfc(2 * fmin(x, 1 - x)), x - 0.5);
}

/* ---- Gamma and zeta ---- */

static int log_gamma(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    int sign;
    return mpfr_lgamma(result, &sign, x, rounding);
}

static double quick_digamma(double x)
{
    if (x < 0)
        return x == floor(x) ? NAN : quick_digamma(1 - x) - M_PI / tan(M_PI * (x - rint(x)));
    double steps = 0;
    for (int k = 0; k < 8; k++)
        steps += 1 / (x + k);
    double w = x + 8, z = 1 / (w * w);
    return log(w) - 0.5 / w - z * (1.0 / 12 - z * (1.0 / 120 - z / 252)) - steps;
}

/* Euler-Maclaurin, for q > 0, with each Bernoulli number from Riemann's zeta. */
static Big zeta_of_positive(Big s, Big q)
{
    enum { TERMS = 14, CORRECTIONS = 12 };
    Big total = big(0), w = plus(q, big(TERMS));
    for (int k = 0; k < TERMS; k++)
        total = plus(total, call2(mpfr_pow, plus(q, big(k)), negated(s)));
    Big last = call2(mpfr_pow, w, negated(s));
    if (mpfr_zero_p(last))
        return total;
    total = plus(total, times(last, plus(over(w, minus(s, big(1))), big(0.5))));
    Big turn_squared = call(mpfr_sqr, times(times(big(2), big_pi()), w));
    Big term = over(times(times(last, w), plus(s, s)), turn_squared);
    for (int k = 2; k <= 2 * CORRECTIONS; k += 2) {
        static mpfr_t riemann[2 * CORRECTIONS + 1];
        if (!mpfr_get_prec(riemann[k])) {
            mpfr_init2(riemann[k], 2L * WANTED_BITS);
            mpfr_zeta_ui(riemann[k], k, MPFR_RNDN);
        }
        total = plus(total, times(term, riemann[k]));
        term =
            over(times(term, times(plus(s, big(k - 1)), plus(s, big(k)))), negated(turn_squared));
    }
    return total;
}

static Big hurwitz(Big s, Big q)
{
    if (!(rough(s) >= 1) || mpfr_nan_p(q))
        return big(NAN);
    if (rough(s) == 1 || (rough(q) <= 0 && rough(q) == floor(rough(q))))
        return big(INFINITY);
    if (rough(q) > 0)
        return zeta_of_positive(s, q);
    if (rough(s) != floor(rough(s)))
        return big(NAN);

    /* The terms to the right of 0, and those to the left as far as q. The two may cancel. */
    big_set_bits(2 * WANTED_BITS);
    Big right = zeta_of_positive(s, minus(q, call(mpfr_rint_floor, q)));
    Big left = zeta_of_positive(s, minus(call(mpfr_rint_ceil, q), q));
    Big beyond = zeta_of_positive(s, minus(big(1), q));
    if (fmod(rough(s), 2) != 1)
        return minus(plus(right, left), beyond);
    double past_half = rough(q) - floor(rough(q)) - 0.5;
    if (mpfr_inf_p(right) && mpfr_inf_p(left))
        return past_half == 0 ? beyond : big(copysign(INFINITY, -past_half));
    return plus(minus(right, left), beyond);
}

static Big zeta(const Operands *x)
{
    return hurwitz(x->a, x->b);
}

static Big polygamma(const Operands *x)
{
    double n = rough(x->a);
    if (n == 0)
        return call(mpfr_digamma, x->b);
    Big size = times(call(mpfr_gamma, big(n + 1)), hurwitz(big(n + 1), x->b));
    return fmod(n, 2) == 0 ? negated(size) : size;
}

/* By its series of positive terms, to this many bits. */
static Big lower_gamma(const Operands *x, int bits)
{
    double a = rough(x->a), at = rough(x->b);
    if (!(a >= 0 && at >= 0) || (a == 0 && at == 0))
        return big(NAN);
    if (a == 0 || at == 0 || at > 4 * MOST_SHAPE) /* there 1 - P is below every double */
        return big(at > 0);
    big_set_bits(bits + 24);
    Big total = big(1), term = big(1), above = plus(x->a, big(1));
    Big exponent = minus(times(x->a, call(mpfr_log, x->b)), call(log_gamma, above));
    while (mpfr_get_exp(term) > mpfr_get_exp(total) - bits) {
        term = over(times(term, x->b), above);
        total = plus(total, term);
        above = plus(above, big(1));
    }
    return times(call(mpfr_exp, minus(exponent, x->b)), total);
}

static Big gammainc(const Operands *x)
{
    return lower_gamma(x, WANTED_BITS);
}

/* What cancels is made up for with more bits, until the result is too small to matter. */
static Big gammaincc(const Operands *x)
{
    int most_lost = -ilogb(smallest_normal(x->type));
    for (int lost = 16;; lost = lost < 256 ? 4 * lost : most_lost) {
        Big lower = lower_gamma(x, WANTED_BITS + lost), upper = minus(big(1), lower);
        if (lost >= most_lost || !(rough(upper) < ldexp(1, -lost)))
            return upper;
    }
}

static Big times_unless_zero(const Operands *x, BigUnary logarithm)
{
    return mpfr_zero_p(x->a) && !mpfr_nan_p(x->b) ? big(0) : times(x->a, call(logarithm, x->b));
}

static Big xlogy(const Operands *x)
{
    return times_unless_zero(x, mpfr_log);
}

static Big xlog1py(const Operands *x)
{
    return times_unless_zero(x, mpfr_log1p);
}

/* ---- Bessel functions ---- */

static Big spherical_j0(const Operands *x)
{
    if (mpfr_zero_p(x->a) || mpfr_inf_p(x->a))
        return big(mpfr_zero_p(x->a));
    return over(call(mpfr_sin, x->a), x->a);
}

static double quick_spherical_j0(double x)
{
    return sin(x) / x;
}

/* For J, the first two terms of Hankel's expansion. */
static double hankel(double x, double leading, double next)
{
    return (leading + next / (8 * x)) / sqrt(M_PI * fabs(x));
}

WAVE(j0, x > 0 ? hankel(x, cosine + sine, sine - cosine) : hankel(x, cosine - sine, sine + cosine))
WAVE(j1, x > 0 ? hankel(x, sine - cosine, 3 * (sine + cosine))
               : hankel(x, sine + cosine, 3 * (cosine - sine)))
WAVE(spherical_j0, sine / x)

/* e^-|x| I(x), by the power series or, where it gets close enough, the asymptotic one. */
static Big scaled_bessel_i(int order, Big x)
{
    Big a = call(mpfr_abs, x), term = big(1), total = big(0), factor;
    if (rough(a) < 40) {
        Big half = over(a, big(2)), square = times(half, half);
        for (int k = 1; k == 1 || !is_negligible(term, total); k++) {
            total = plus(total, term);
            term = over(times(term, square), big(k * (k + order)));
        }
        factor = times(call(mpfr_exp, negated(a)), order ? half : big(1));
    } else {
        for (int k = 1; k == 1 || !is_negligible(term, total); k++) {
            total = plus(total, term);
            term =
                over(times(term, big((2 * k - 1) * (2 * k - 1) - 4 * order)), times(big(8 * k), a));
        }
        factor = call(mpfr_rec_sqrt, times(times(big(2), big_pi()), a));
    }
    return order && rough(x) < 0 ? negated(times(total, factor)) : times(total, factor);
}

static Big bessel_i(int order, Big x)
{
    Big growth = call(mpfr_exp, call(mpfr_abs, x));
    return times(mpfr_inf_p(x) ? big(order ? rough(x) : 1) : scaled_bessel_i(order, x), growth);
}

static double quick_scaled_bessel_i(int order, double x)
{
    double a = fabs(x), term = 1, total = 0;
    bool is_near = a < 20;
    for (int k = 1; fabs(term) > 1e-13 * total; k++) {
        total += term;
        term *= is_near ? a * a / (4 * k * (k + order))
                        : ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * a);
    }
    total *= is_near ? exp(-a) * (order ? a / 2 : 1) : 1 / sqrt(2 * M_PI * a);
    return order ? copysign(total, x) : total;
}

#define BESSEL_I(order)                             \
    static Big i##order(const Operands *x)          \
    {                                               \
        return bessel_i(order, x->a);               \
    }                                               \
    static Big i##order##e(const Operands *x)       \
    {                                               \
        return scaled_bessel_i(order, x->a);        \
    }                                               \
    static double quick_i##order##e(double x)       \
    {                                               \
        return quick_scaled_bessel_i(order, x);     \
    }                                               \
    static double quick_i##order(double x)          \
    {                                               \
        return quick_i##order##e(x) * exp(fabs(x)); \
    }

BESSEL_I(0)
BESSEL_I(1)

/* ---- Hard operands ---- */

/* Half are low. A high one has a result that is neither 0 nor infinite only near x = n / e. */
static void modest_order(Random *random, double *x)
{
    if (x[0] >= -1 && x[0] <= MOST_ORDER)
        return;
    double most = random_below(random, 2) ? 20 : pow(MOST_ORDER, random_unit(random));
    x[0] = floor(random_between(random, 0, most + 1));
    if (most > 20 && random_below(random, 4))
        x[1] = x[0] / M_E * exp(random_between(random, -90, 20) / (x[0] + 1));
}

static void modest_shape(Random *random, double *x)
{
    if (x[0] > MOST_SHAPE)
        x[0] = random_between(random, 0, MOST_SHAPE);
}

/* Results of every size, and the whole exponents that a negative q needs. */
static void convergent_sum(Random *random, Type type, double *x)
{
    if (random_below(random, 8))
        x[0] = 1 + fabs(x[0]);
    if (random_below(random, 4) == 0)
        x[0] = 1 + random_between(random, 0, log(type_info[type].largest)) / fabs(log(fabs(x[1])));
    if (x[1] < 0 && random_below(random, 8))
        x[0] = rint(x[0]);
}

/* Both tails down to underflow, and the middle, where the methods meet and are slowest. */
static void near_the_mean(Random *random, Type type, double *x)
{
    if (random_below(random, 16)) {
        x[0] = fabs(x[0]);
        x[1] = fabs(x[1]);
    }
    modest_shape(random, x);
    double depth = -log(smallest_normal(type_info[type].compute)) * pow(random_unit(random), 3);
    double spread = sqrt(2 * depth * x[0]);
    if (random_below(random, 2))
        x[1] = random_below(random, 2) ? x[0] + spread + depth / 2 : x[0] * exp(-spread / x[0]);
}

const Subject special_subjects[] = {
    {"erfc", BOUND_RELATIVE, mpfr_erfc, .screen = erfc, .reach = 28, .cost = 8,
     .hardest = 0x1.0477dcp3F},
    {"erfinv", BOUND_CROSSING, .formula = erfinv, .screen = quick_erfinv, .reach = 1, .cost = 4,
     .hardest = 0x1.fff422p-1F},
    {"ndtri", BOUND_CROSSING, .formula = ndtri, .screen = quick_ndtri, .reach = 1, .cost = 8,
     .hardest = 0x1.953bfcp-18F},
    {"lgamma", BOUND_CROSSING, log_gamma, .screen = lgamma, .reach = 30, .cost = 8,
     .hardest = -0x1.ffffacp2F},
    {"digamma", BOUND_CROSSING, mpfr_digamma, .screen = quick_digamma, .reach = 1e3, .cost = 16,
     .hardest = -0x1.717fa2p14F},
    {"polygamma", BOUND_CROSSING, .formula = polygamma, .reach = 200, .confine = modest_order,
     .cost = 8},
    {"zeta", BOUND_RELATIVE, .formula = zeta, .reach = 200, .relate = convergent_sum,
     .crosses_if_negative = true, .cost = 16},
    {"gammainc", BOUND_RELATIVE, .formula = gammainc, .reach = MOST_SHAPE, .relate = near_the_mean,
     .confine = modest_shape, .cost = 8},
    {"gammaincc", BOUND_RELATIVE, .formula = gammaincc, .reach = MOST_SHAPE,
     .relate = near_the_mean, .confine = modest_shape, .cost = 16},
    {"xlogy", BOUND_CROSSING, .formula = xlogy},
    {"xlog1py", BOUND_CROSSING, .formula = xlog1py},
    {"bessel_j0", BOUND_CROSSING, mpfr_j0, .screen = j0, .wave = j0_wave, .reach = 1e8, .cost = 4,
     .hardest = 0x1.3fe00ep2F},
    {"bessel_j1", BOUND_CROSSING, mpfr_j1, .screen = j1, .wave = j1_wave, .reach = 1e8, .cost = 4,
     .hardest = 0x1.3ffa06p2F},
    {"spherical_bessel_j0", BOUND_CROSSING, .formula = spherical_j0, .screen = quick_spherical_j0,
     .wave = spherical_j0_wave, .hardest = 0x1.9353ecp0F},
    {"i0", BOUND_RELATIVE, .formula = i0, .screen = quick_i0, .reach = 720, .cost = 2,
     .hardest = 0x1.22d13cp3F},
    {"i1", BOUND_CROSSING, .formula = i1, .screen = quick_i1, .reach = 720, .cost = 2,
     .hardest = 0x1.0afb22p3F},
    {"i0e", BOUND_RELATIVE, .formula = i0e, .screen = quick_i0e, .reach = 50, .cost = 2,
     .hardest = 0x1.249ae8p3F},
    {"i1e", BOUND_CROSSING, .formula = i1e, .screen = quick_i1e, .reach = 50, .cost = 2,
     .hardest = 0x1.7c282ap2F},
    {0},
};
