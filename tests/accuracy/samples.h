/* The inputs on which a function is measured. */
#ifndef KILN_TESTS_SAMPLES_H
#define KILN_TESTS_SAMPLES_H

#include "subject.h"

/* How many samples it takes to pair every edge value of the first two operands. */
int64_t edge_count(int operands);

/* Sample number `index`, whose operands still need rounding to their types. The edge values come
 * first. Then it is seeded: any bit pattern, any moderate size, or one of the hard regions. */
void draw_sample(const Subject *subject, Type type, int operands, int64_t index, Random *random,
                 double *x);

#endif
