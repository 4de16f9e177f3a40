/* Sizes stay within 2^62. A result beyond that is KILN_OVERFLOW, as is all that follows from it. */
#define KILN_LIMIT 4611686018427387904.0
#define KILN_OVERFLOW INT64_MIN
