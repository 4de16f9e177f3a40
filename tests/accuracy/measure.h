/* Builds the catalogue's functions for this CPU, and finds their worst errors against MPFR. */
#ifndef KILN_TESTS_MEASURE_H
#define KILN_TESTS_MEASURE_H

#include "error.h"

typedef LIST(const Subject *) Subjects;

Subjects all_subjects(Context *ctx);

typedef struct Effort {
    int64_t samples; /* for each function that is not given every input */
    bool sweeps_f32; /* unary functions get every f32 input, as they do in the narrow types */
    bool is_hasty;   /* optimises less, and runs fp8 only on the portable section, and f16 and bf16
                        only on the others */
} Effort;

/* The worst error over every section that was run. */
typedef struct Finding {
    Sample sample;
    double error;
    double results[MOST_RESULTS];
    const char *section;
    int64_t inputs; /* 0 if the function does not take the type */
} Finding;

/* One finding for each subject. Complex functions are measured with parts of `type`. */
Finding *measure(Context *ctx, Subjects subjects, Type type, Effort effort);

bool is_within_bound(const Finding *finding);

/* "exp f32 on avx2: error 1.9 at (5.25), giving 190.566 for 190.566" */
const char *finding_text(Context *ctx, const Finding *finding);

#endif
