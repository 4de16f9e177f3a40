/* True values, and how far a result is from them. */
#include "error.h"

#include <math.h>

typedef long double Real;

/* Enough to tell a thousandth of an ULP. An exact function of several operands gets enough to hold
 * any a * b + c of doubles, and the complex logarithm enough for what cancels near the unit circle.
 */
enum { USUAL_BITS = 80, UNARY_EXACT_BITS = 128, COMPLEX_BITS = 224, EXACT_BITS = 4400 };

static int bits_for(const Sample *sample)
{
    switch (sample->subject->bound) {
    case BOUND_EXACT:
        return sample->operands == 1 ? UNARY_EXACT_BITS : EXACT_BITS;
    case BOUND_COMPLEX:
        return COMPLEX_BITS;
    default:
        return USUAL_BITS;
    }
}

static Real kept(const Sample *sample, Big value)
{
    if (sample->subject->bound != BOUND_EXACT)
        return mpfr_get_ld(value, MPFR_RNDN);
    return sample->type == TYPE_F64 ? rough(value) : mpfr_get_flt(value, MPFR_RNDN);
}

Truth true_values(const Sample *sample)
{
    const Subject *subject = sample->subject;
    big_restart();
    big_set_bits(USUAL_BITS);
    Operands x = {big(sample->x[0]), big(sample->x[1]), big(sample->x[2]), big(sample->x[3]),
                  sample->type};
    big_set_bits(bits_for(sample));
    Big first = subject->unary    ? call(subject->unary, x.a)
                : subject->binary ? call2(subject->binary, x.a, x.b)
                                  : subject->formula(&x);
    return (Truth){{kept(sample, first), subject->second ? kept(sample, subject->second(&x)) : 0}};
}

Truth screened_values(const Sample *sample, const double *screened)
{
    if (sample->subject->bound == BOUND_EXACT)
        return (Truth){{(float)screened[0], (float)screened[1]}};
    return (Truth){{screened[0]}};
}

double error_limit(Bound bound, Type type)
{
    static const double limits[BOUND_COUNT] = {
        [BOUND_ELEMENTARY] = 4,  [BOUND_ACTIVATION] = 8, [BOUND_RELATIVE] = 2e-5,
        [BOUND_CROSSING] = 2e-5, [BOUND_RECURRENCE] = 1, [BOUND_COMPLEX] = 4,
    };
    if (type_is_narrow(type) && bound != BOUND_EXACT)
        return 1;
    bool is_special = bound == BOUND_RELATIVE || bound == BOUND_CROSSING;
    return is_special && type == TYPE_F64 ? 1e-11 : limits[bound];
}

static double largest_operand(const Sample *sample)
{
    double largest = 0;
    for (int i = 0; i < sample->operands; i++)
        if (isfinite(sample->x[i]))
            largest = fmax(largest, fabs(sample->x[i]));
    return largest;
}

/* What the error is counted in, for the type that the function computes in. */
static Real wide_unit(const Sample *sample, const Truth *truth)
{
    Type type = type_info[sample->type].compute;
    Real size = fabsl(truth->values[0]);
    switch (sample->subject->bound) {
    case BOUND_ACTIVATION:
        return fmaxl(spacing(type, size), spacing(type, 1) * largest_operand(sample) / 2);
    case BOUND_RELATIVE:
        if (sample->subject->crosses_if_negative && sample->x[sample->operands - 1] < 0)
            return fmaxl(size, 1);
        return fmaxl(size, smallest_normal(type));
    case BOUND_CROSSING:
        return fmaxl(size, 1);
    case BOUND_RECURRENCE:
        /* Each of n steps rounds, and what one gets wrong can grow n times. */
        return pow(fmax(sample->x[1], 0) + 1, 2) * spacing(type, 1) * fmaxl(truth->values[1], 1);
    case BOUND_COMPLEX:
        return spacing(type, hypotl(size, truth->values[1]));
    default:
        return spacing(type, size);
    }
}

static Real unit(const Sample *sample, const Truth *truth)
{
    Real wide = wide_unit(sample, truth);
    if (!type_is_narrow(sample->type))
        return wide;
    Real own = spacing(sample->type, fabsl(truth->values[0]));
    return fmaxl(own, error_limit(sample->subject->bound, TYPE_F32) * wide + own / 2);
}

static double stored(Real value, Type type)
{
    return value_decode(value_encode((Value){.real = (double)value}, type), type).real;
}

static bool has_wrong_zero(const Subject *subject, double result, Real expected)
{
    bool is_signed = subject->bound <= BOUND_ELEMENTARY && !subject->has_any_zero;
    return is_signed && result == 0 && expected == 0 && !signbit(result) != !signbit(expected);
}

/* An overflow stands for every number from there on. */
static Real distance(const Sample *sample, double result, Real expected)
{
    const Subject *subject = sample->subject;
    if (isnan(result) || isnan(expected))
        return isnan(result) && isnan(expected) ? 0 : INFINITY;
    if (has_wrong_zero(subject, result, expected))
        return INFINITY;
    if (subject->bound == BOUND_EXACT || isinf(expected))
        return result == expected || result == stored(expected, sample->type) ? 0 : INFINITY;
    if (subject->bound == BOUND_RELATIVE && result == 0 &&
        fabsl(expected) < smallest_normal(type_info[sample->type].compute))
        return 0;
    if (fabs(result) == stored(INFINITY, sample->type))
        return fmaxl(type_info[sample->type].largest - (result < 0 ? -expected : expected), 0);
    return fabsl(result - expected);
}

/* The complex formulas give no true value at infinity or at a pole. */
static bool is_judged(const Sample *sample, const Truth *truth)
{
    if (sample->subject->reads_signs)
        return !isnan(sample->x[sample->operands - 1]);
    if (sample->subject->bound != BOUND_COMPLEX)
        return true;
    bool is_finite = isfinite(truth->values[0]) && isfinite(truth->values[1]);
    for (int i = 0; i < sample->operands; i++)
        is_finite &= isfinite(sample->x[i]);
    return is_finite;
}

double error_of(const Sample *sample, const Truth *truth, const double *results)
{
    if (!is_judged(sample, truth))
        return 0;
    Real miss = distance(sample, results[0], truth->values[0]);
    if (sample->results > 1)
        miss = hypotl(miss, distance(sample, results[1], truth->values[1]));
    return (double)(miss == 0 || isinf(miss) ? miss : miss / unit(sample, truth));
}
