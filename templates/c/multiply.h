/* Sizes stay within 2^62. A result beyond that is KILN_OVERFLOW, as is all that follows from it. */
#define KILN_LIMIT 4611686018427387904.0
#define KILN_OVERFLOW INT64_MIN

KILN_INLINE int64_t kiln_mul(int64_t a, int64_t b)
{
    const bool lost = a == KILN_OVERFLOW || b == KILN_OVERFLOW;
    return lost || fabs((double)a * (double)b) > KILN_LIMIT ? KILN_OVERFLOW : a * b;
}
