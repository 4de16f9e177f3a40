/* Seeded pseudo-random numbers, the same on every machine. */
#ifndef KILN_BASE_RANDOM_H
#define KILN_BASE_RANDOM_H

#include <stdint.h>

/* Start one as `Random random = {seed};`. */
typedef struct Random {
    uint64_t state;
} Random;

uint64_t random_next(Random *random);

/* From 0 up to a positive `limit`, or up to 1, neither included. */
int64_t random_below(Random *random, int64_t limit);
double random_unit(Random *random);

#endif
