/* The true values of the functions of complex numbers: a + b i, and c + d i. */
#include "subject.h"

#include <math.h>

#define PART(name, value)              \
    static Big name(const Operands *x) \
    {                                  \
        return (value);                \
    }

static Big norm(Big re, Big im)
{
    return plus(times(re, re), times(im, im));
}

/* The part of the square root that does not cancel, and the other. */
static Big root_part(const Operands *x, bool is_larger)
{
    Big sum = plus(call2(mpfr_hypot, x->a, x->b), call(mpfr_abs, x->a));
    Big larger = call(mpfr_sqrt, over(sum, big(2)));
    if (is_larger || mpfr_zero_p(larger))
        return larger;
    return over(call(mpfr_abs, x->b), plus(larger, larger));
}

PART(first, x->a)
PART(second, x->b)
PART(first_negated, negated(x->a))
PART(second_negated, negated(x->b))
PART(sum_re, plus(x->a, x->c))
PART(sum_im, plus(x->b, x->d))
PART(difference_re, minus(x->a, x->c))
PART(difference_im, minus(x->b, x->d))
PART(product_re, minus(times(x->a, x->c), times(x->b, x->d)))
PART(product_im, plus(times(x->a, x->d), times(x->b, x->c)))
PART(quotient_re, over(plus(times(x->a, x->c), times(x->b, x->d)), norm(x->c, x->d)))
PART(quotient_im, over(minus(times(x->b, x->c), times(x->a, x->d)), norm(x->c, x->d)))
PART(square_re, minus(times(x->a, x->a), times(x->b, x->b)))
PART(square_im, times(plus(x->a, x->a), x->b))
PART(inverse_re, over(x->a, norm(x->a, x->b)))
PART(inverse_im, over(negated(x->b), norm(x->a, x->b)))
PART(exp_re, times(call(mpfr_exp, x->a), call(mpfr_cos, x->b)))
PART(exp_im, times(call(mpfr_exp, x->a), call(mpfr_sin, x->b)))
PART(log_re, over(call(mpfr_log, norm(x->a, x->b)), big(2)))
PART(angle, call2(mpfr_atan2, x->b, x->a))
PART(root_re, root_part(x, rough(x->a) >= 0))
PART(root_im, call2(mpfr_copysign, root_part(x, rough(x->a) < 0), x->b))

/* Parts of similar sizes, and numbers next to the unit circle. */
static void any_direction(Random *random, Type type, double *x)
{
    for (int i = 0; i < MOST_OPERANDS; i += 2) {
        double size = random_below(random, 4) ? x[i] : random_near(random, type, 1);
        double direction = x[i + 1];
        if (random_below(random, 2)) {
            x[i] = size * cos(direction);
            x[i + 1] = size * sin(direction);
        }
    }
}

#define PAIR(name, re, im)                                                            \
    {                                                                                 \
        name, BOUND_COMPLEX, .formula = (re), .second = (im), .relate = any_direction \
    }

const Subject complex_subjects[] = {
    PAIR("add", sum_re, sum_im),
    PAIR("sub", difference_re, difference_im),
    PAIR("mul", product_re, product_im),
    PAIR("div", quotient_re, quotient_im),
    PAIR("neg", first_negated, second_negated),
    PAIR("square", square_re, square_im),
    PAIR("reciprocal", inverse_re, inverse_im),
    PAIR("sqrt", root_re, root_im),
    PAIR("log", log_re, angle),
    PAIR("conj", first, second_negated),
    {"exp", BOUND_COMPLEX, .formula = exp_re, .second = exp_im, .reach = 750, .step = M_PI_2},
    {"abs", BOUND_COMPLEX, .binary = mpfr_hypot, .relate = any_direction},
    {"angle", BOUND_COMPLEX, .formula = angle, .relate = any_direction},
    {"real", BOUND_COMPLEX, .formula = first},
    {"imag", BOUND_COMPLEX, .formula = second},
    {0},
};
