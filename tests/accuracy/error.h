/* True values, and how far a result is from them. */
#ifndef KILN_TESTS_ERROR_H
#define KILN_TESTS_ERROR_H

#include "subject.h"

/* One call. Floats have `type`; for a complex function, that is the type of the parts. */
typedef struct Sample {
    const Subject *subject;
    Type type;
    int operands, results;
    double x[MOST_OPERANDS];
} Sample;

/* An exact function's are already rounded to the type in which it computes. */
typedef struct Truth {
    long double values[MOST_RESULTS];
} Truth;

Truth true_values(const Sample *sample);

/* The same from the subject's screen. */
Truth screened_values(const Sample *sample, const double *screened);

/* In the unit of error_limit(). It is infinite for a wrong NaN, infinity, sign of zero or exact
 * result. */
double error_of(const Sample *sample, const Truth *truth, const double *results);

/* The bound. For a narrow type it is 1, of its own ULP or of the f32 bound plus one rounding. */
double error_limit(Bound bound, Type type);

#endif
