/* Intervals forget that two errors are the same error. In y + a * (x - y) the width of y counts
 * 1 + a times where the true error shrinks by 1 - a, so after enough turns anything is allowed.
 *
 * A probe runs the kernel again, and each turn carries on from one end of what the last one
 * allowed: always the low end, always the high end, or either. That makes the greatest error that a
 * turn may make, and passes it through the recurrence itself. A result must then lie in its
 * interval, and also within a wide margin of where the probes land. */
#include "interp/drift.h"

#include <math.h>

enum { MARGIN = 32, SPARE_ULPS = 4, WIDEST_SHARE = 256, CHAOTIC_SHARE = 1024 };

static bool is_bounded(const Estimate *estimate)
{
    return !estimate->may_be_nan && isfinite(estimate->low.real) && isfinite(estimate->high.real);
}

static bool is_chaotic(double drift, double value, Type stored)
{
    return drift > fabs(value) * fmax(1.0 / CHAOTIC_SHARE, MARGIN * float_epsilon(stored));
}

/* Points may all miss a turn that blows a rounding error up. An interval of one ULP does not. */
static Estimate nearest_neighbours(const Estimate *estimate, Type stored)
{
    double value = estimate->value.real, ulp = fabs(value) * float_epsilon(stored);
    if (is_chaotic(estimate->high.real - estimate->low.real, value, stored))
        return *estimate;
    Hull hull = {type_info[stored].compute};
    hull_add(&hull, float_rounded(fmax(value - ulp, estimate->low.real), hull.type));
    hull_add(&hull, float_rounded(fmin(value + ulp, estimate->high.real), hull.type));
    return hull_estimate(hull, estimate->value);
}

Estimate probe_point(Probe probe, const Estimate *estimate, Type stored, int64_t offset)
{
    if (estimate->is_exact || !type_is_float(stored) || !is_bounded(estimate))
        return *estimate;
    if (probe == PROBE_NEAR)
        return nearest_neighbours(estimate, stored);
    /* Every load of one value makes the same choice. */
    Random random = {estimate->value.bits + (uint64_t)offset * PROBE_COUNT + probe};
    bool is_high = probe >= PROBE_MIXED ? random_below(&random, 2) : probe == PROBE_HIGH;
    return estimate_exact(is_high ? estimate->high : estimate->low);
}

/* The means, over the elements where they are finite. */
typedef struct Typical {
    double size, drift;
} Typical;

static Typical typical_of(const Expectation *expectation)
{
    Typical typical = {0};
    for (int64_t i = 0; i < expectation->count; i++) {
        const Expected *expected = &expectation->elements[i];
        double size = fabs(expected->estimate.value.real), count = (double)expectation->count;
        typical.size += isfinite(size) ? size / count : 0;
        typical.drift += isfinite(expected->drift) ? expected->drift / count : 0;
    }
    return typical;
}

static bool is_wide(const Estimate *estimate, Typical typical, Type stored)
{
    double size = fmax(fabs(estimate->value.real), typical.size);
    double share = fmax(1.0 / WIDEST_SHARE, 2 * SPARE_ULPS * float_epsilon(stored));
    return !estimate->is_exact && isfinite(estimate->value.real) &&
           !(estimate->high.real - estimate->low.real <= share * size);
}

bool is_too_wide(const Expectation *expectation, Type stored)
{
    if (!type_is_float(stored))
        return false;
    Typical typical = typical_of(expectation);
    for (int64_t i = 0; i < expectation->count; i++)
        if (is_wide(&expectation->elements[i].estimate, typical, stored))
            return true;
    return false;
}

void note_drift(Expected *expected, const Estimate *probed)
{
    double value = expected->estimate.value.real;
    double drift = fmax(probed->high.real - value, value - probed->low.real);
    expected->drift = is_bounded(probed) ? fmax(expected->drift, drift) : INFINITY;
}

/* Every probe may land near one element by chance, so none is held closer than is typical. */
void narrow_to_drift(Expectation *expectation, Type stored)
{
    Typical typical = typical_of(expectation);
    for (int64_t i = 0; i < expectation->count; i++) {
        Expected *expected = &expectation->elements[i];
        Estimate *estimate = &expected->estimate;
        if (!is_wide(estimate, typical, stored) || !isfinite(expected->drift))
            continue;
        double value = estimate->value.real, size = fmax(fabs(value), typical.size);
        double drift = fmax(expected->drift, typical.drift);
        /* In a chaotic recurrence, where one probe lands says nothing of the next. */
        if (expected->drift >
            fabs(value) * fmax(1.0 / CHAOTIC_SHARE, MARGIN * float_epsilon(stored)))
            continue;
        double radius = MARGIN * drift + SPARE_ULPS * float_epsilon(stored) * size;
        Hull hull = {type_info[stored].compute};
        hull_add(&hull, float_rounded(fmax(value - radius, estimate->low.real), hull.type));
        hull_add(&hull, float_rounded(fmin(value + radius, estimate->high.real), hull.type));
        if (radius > 0)
            *estimate = hull_estimate(hull, estimate->value);
    }
}
