/* Float sums and products in higher precision, with the error that any order of them may have.
 *
 * Each addition errs by at most half an epsilon of a partial sum, and no partial sum exceeds the
 * total of the positive terms or of the negative ones. So the error is within that, times the
 * number of additions that a term passes through. */
#include "interp/accumulate.h"

#include <float.h>
#include <math.h>

/* Long sums are blocked, so a term passes through few additions however many terms there are. */
enum { LONGEST_CHAIN = 512 };

/* For the roundings of unfused products. */
enum { SPARE_ROUNDINGS = 2 };

static void add_bounds(Sum *sum, long double low, long double high)
{
    sum->low += low;
    sum->high += high;
    sum->positive += high > 0 ? high : 0;
    sum->negative += low < 0 ? -low : 0;
}

void sum_add(Sum *sum, const Estimate *term, Leeway leeway)
{
    sum->total += term->value.real;
    sum->count++;
    if (!leeway.is_tracked)
        return;
    add_bounds(sum, term->low.real, term->high.real);
    sum->may_be_nan |= term->may_be_nan;
}

void sum_add_product(Sum *sum, const Estimate *a, const Estimate *b, Type type, Leeway leeway)
{
    long double product = (long double)a->value.real * b->value.real;
    sum->total += product;
    sum->count++;
    if (!leeway.is_tracked)
        return;
    long double low = product, high = product;
    if (!a->is_exact || !b->is_exact) {
        Corners corners;
        corners_start(&corners, 2, (const Estimate *[]){a, b}, type);
        for (Value corner[2]; corners_next(&corners, corner);) {
            product = (long double)corner[0].real * corner[1].real;
            sum->may_be_nan |= isnan(product);
            low = product < low || isnan(low) ? product : low;
            high = product > high || isnan(high) ? product : high;
        }
    }
    add_bounds(sum, low, high);
}

static double least_normal(Type type)
{
    return type == TYPE_F32 ? FLT_MIN : DBL_MIN;
}

static long double sum_error(const Sum *sum, Type type, Leeway leeway)
{
    double count = (double)sum->count;
    double roundings = fmin(count, LONGEST_CHAIN + sqrt(count)) + SPARE_ROUNDINGS;
    double underflow = leeway.flushes ? least_normal(type) : float_tiniest(type);
    long double reach = sum->positive > sum->negative ? sum->positive : sum->negative;
    return (roundings * float_epsilon(type) / 2 + sum->slack) * reach + 2 * count * underflow;
}

Estimate sum_estimate(const Sum *sum, Type type, Leeway leeway)
{
    Value value = float_rounded(sum->total, type);
    if (!leeway.is_tracked || sum->count == 0 || (isnan(sum->low) && isnan(sum->high)))
        return estimate_exact(value);
    long double error = sum_error(sum, type, leeway), limit = type_info[type].largest;
    bool may_rise = sum->positive * (1 + LONGEST_CHAIN * float_epsilon(type)) > limit;
    bool may_sink = sum->negative * (1 + LONGEST_CHAIN * float_epsilon(type)) > limit;
    Hull hull = {type, .has_nan = sum->may_be_nan || (may_rise && may_sink)};
    if (isnan(sum->low) || sum->low == INFINITY) {
        hull_add(&hull, type_highest(type));
    } else if (isnan(sum->high) || sum->high == -INFINITY) {
        hull_add(&hull, type_lowest(type));
    } else {
        long double low = may_sink ? -INFINITY : sum->low - error;
        long double high = may_rise ? INFINITY : sum->high + error;
        hull_add(&hull, float_rounded(sum->negative == 0 && low < 0 ? -0.0 : low, type));
        hull_add(&hull, float_rounded(sum->positive == 0 && high > 0 ? 0 : high, type));
    }
    return hull_estimate(hull, value);
}

Product product_start(void)
{
    return (Product){.total = 1, .large = 1, .small = 1, .spread = 1};
}

void product_multiply(Product *product, const Estimate *factor)
{
    long double size = fabsl(factor->value.real);
    product->total *= factor->value.real;
    product->count++;
    product->has_nan |= factor->is_exact && isnan(size);
    if (size > 0)
        *(size > 1 ? &product->large : &product->small) *= size;
    if (!factor->is_exact)
        product->spread *=
            factor->may_be_nan ? INFINITY : 1 + (factor->high.real - factor->low.real) / size;
}

Estimate product_estimate(const Product *product, Type type, Leeway leeway)
{
    Value value = float_rounded(product->total, type);
    if (!leeway.is_tracked || product->count == 0 || product->has_nan)
        return estimate_exact(value);
    long double growth = product->spread * powl(1 + float_epsilon(type), product->count);
    if (!(growth < 2 && product->large * growth < type_info[type].largest))
        return estimate_unknown(value, type);

    /* What underflow loses on the way, the large factors then magnify. */
    bool may_underflow = product->small * (2 - growth) < least_normal(type);
    long double lost = may_underflow ? 2 * least_normal(type) * product->large : 0;
    Hull hull = {type};
    hull_add_around(&hull, product->total, (growth - 1) * fabsl(product->total) + lost);
    return hull_estimate(hull, value);
}
