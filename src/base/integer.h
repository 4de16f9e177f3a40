/* Arithmetic on counts and sizes. */
#ifndef KILN_BASE_INTEGER_H
#define KILN_BASE_INTEGER_H

#include <stdint.h>

static inline int64_t smaller_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* These two take a count that is not negative, and a positive step. */
static inline int64_t divide_up(int64_t count, int64_t step)
{
    return (count + step - 1) / step;
}

static inline int64_t round_up(int64_t count, int64_t step)
{
    return divide_up(count, step) * step;
}

#endif
