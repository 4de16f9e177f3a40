/* The true values of the orthogonal polynomials. */
#include "subject.h"

#include <math.h>

enum { MOST_ORDER = 400 };

/* (1 + d1 k) p[k + 1] = ((x0 + x1 k) x + c0 + c1 k) p[k] - (p0 + p1 k) p[k - 1], from p[0] = 1 and
 * p[1] = slope x + offset. */
typedef struct Recurrence {
    int slope, offset;
    int x0, x1, c0, c1, p0, p1, d1;
    bool is_shifted; /* x stands for 2 x - 1 */
} Recurrence;

/* Gives p[n], or the largest magnitude up to there. */
static Big recur(Recurrence r, const Operands *operands, bool wants_largest)
{
    int n = (int)rough(operands->b);
    if (n <= 0)
        return big(n == 0);
    Big x = operands->a;
    if (mpfr_inf_p(x)) /* so that the highest power decides */
        x = times(big(copysign(1, rough(x))), call(mpfr_exp2, big(1e5)));
    if (r.is_shifted)
        x = minus(plus(x, x), big(1));
    Big previous = big(1), current = plus(times(big(r.slope), x), big(r.offset));
    Big largest = call2(mpfr_max, previous, call(mpfr_abs, current));
    for (int k = 1; k < n; k++) {
        Big factor = plus(times(big(r.x0 + r.x1 * k), x), big(r.c0 + r.c1 * k));
        Big next = minus(times(factor, current), times(big(r.p0 + r.p1 * k), previous));
        previous = current;
        current = r.d1 ? over(next, big(1 + r.d1 * k)) : next;
        if (mpfr_cmpabs(current, largest) > 0)
            largest = call(mpfr_abs, current);
    }
    return wants_largest ? largest : current;
}

#define FAMILY(name, ...)                                  \
    static Big name(const Operands *x)                     \
    {                                                      \
        return recur((Recurrence){__VA_ARGS__}, x, false); \
    }                                                      \
    static Big name##_largest(const Operands *x)           \
    {                                                      \
        return recur((Recurrence){__VA_ARGS__}, x, true);  \
    }

FAMILY(chebyshev_polynomial_t, 1, 0, .x0 = 2, .p0 = 1)
FAMILY(chebyshev_polynomial_u, 2, 0, .x0 = 2, .p0 = 1)
FAMILY(chebyshev_polynomial_v, 2, -1, .x0 = 2, .p0 = 1)
FAMILY(chebyshev_polynomial_w, 2, 1, .x0 = 2, .p0 = 1)
FAMILY(shifted_chebyshev_polynomial_t, 1, 0, .x0 = 2, .p0 = 1, .is_shifted = true)
FAMILY(shifted_chebyshev_polynomial_u, 2, 0, .x0 = 2, .p0 = 1, .is_shifted = true)
FAMILY(shifted_chebyshev_polynomial_v, 2, -1, .x0 = 2, .p0 = 1, .is_shifted = true)
FAMILY(shifted_chebyshev_polynomial_w, 2, 1, .x0 = 2, .p0 = 1, .is_shifted = true)
FAMILY(hermite_polynomial_h, 2, 0, .x0 = 2, .p1 = 2)
FAMILY(hermite_polynomial_he, 1, 0, .x0 = 1, .p1 = 1)
FAMILY(laguerre_polynomial_l, -1, 1, .x0 = -1, .c0 = 1, .c1 = 2, .p1 = 1, .d1 = 1)
FAMILY(legendre_polynomial_p, 1, 0, .x0 = 1, .x1 = 2, .p1 = 1, .d1 = 1)

static void modest_order(Random *random, double *x)
{
    if (x[1] > MOST_ORDER || (x[1] < 0 && random_below(random, 8)))
        x[1] = pow(MOST_ORDER, random_unit(random));
}

#define POLYNOMIAL(name, zeros_reach)                                                         \
    {                                                                                         \
        (#name), BOUND_RECURRENCE, .formula = (name), .second = name##_largest,               \
                                   .reach = (zeros_reach), .confine = modest_order, .cost = 8 \
    }

const Subject polynomial_subjects[] = {
    POLYNOMIAL(chebyshev_polynomial_t, 1),
    POLYNOMIAL(chebyshev_polynomial_u, 1),
    POLYNOMIAL(chebyshev_polynomial_v, 1),
    POLYNOMIAL(chebyshev_polynomial_w, 1),
    POLYNOMIAL(shifted_chebyshev_polynomial_t, 1),
    POLYNOMIAL(shifted_chebyshev_polynomial_u, 1),
    POLYNOMIAL(shifted_chebyshev_polynomial_v, 1),
    POLYNOMIAL(shifted_chebyshev_polynomial_w, 1),
    POLYNOMIAL(hermite_polynomial_h, 20),
    POLYNOMIAL(hermite_polynomial_he, 20),
    POLYNOMIAL(laguerre_polynomial_l, 200),
    POLYNOMIAL(legendre_polynomial_p, 1),
    {0},
};
