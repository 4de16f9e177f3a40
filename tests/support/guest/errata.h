/* Comes before code that runs under Bochs. Version 2.7 gets three instructions wrong for some
 * operands; these wrappers steer round those, so that its results can be held to the same standard
 * as a real CPU's. On a correct machine they change nothing. */
#ifndef KILN_TESTS_GUEST_ERRATA_H
#define KILN_TESTS_GUEST_ERRATA_H

#include <immintrin.h>

/* It rounds ties away from zero when converting to f16. So a tie whose even neighbour is the
 * smaller one moves a hair towards it. */
__attribute__((noinline, unused)) static void errata_break_ties(void *floats, unsigned bytes)
{
    enum { LEAST_NORMAL = 127 - 14, DROPPED_BITS = 13, FRACTION_BITS = 23 };
    for (char *place = floats; place < (char *)floats + bytes; place += sizeof(float)) {
        unsigned bits;
        __builtin_memcpy(&bits, place, sizeof bits);
        int exponent = (int)(bits >> FRACTION_BITS & 0xff);
        int dropped = DROPPED_BITS + (exponent < LEAST_NORMAL ? LEAST_NORMAL - exponent : 0);
        unsigned significand = 1U << FRACTION_BITS | (bits & ((1U << FRACTION_BITS) - 1));
        if (exponent != 0xff && dropped <= FRACTION_BITS + 1 &&
            significand % (2U << dropped) == 1U << (dropped - 1))
            bits--;
        __builtin_memcpy(place, &bits, sizeof bits);
    }
}

#define ERRATA_UNTIED(floats)                      \
    __extension__({                                \
        __typeof__((floats)*1) untied = (floats);  \
        errata_break_ties(&untied, sizeof untied); \
        untied;                                    \
    })

#define _mm_cvtps_ph(a, mode) _mm_cvtps_ph(ERRATA_UNTIED(a), mode)
#define _mm256_cvtps_ph(a, mode) _mm256_cvtps_ph(ERRATA_UNTIED(a), mode)
#define _mm512_cvtps_ph(a, mode) _mm512_cvtps_ph(ERRATA_UNTIED(a), mode)

/* It saturates from 2^63 on, not 2^64, when converting to u64. */
__attribute__((target("avx512f,avx512dq"))) static inline __m512i errata_to_u64(__m512d a)
{
    const __m512d top_bit = _mm512_set1_pd(0x1p63);
    const __mmask8 is_large = _mm512_cmp_pd_mask(a, top_bit, _CMP_GE_OQ) &
                              _mm512_cmp_pd_mask(a, _mm512_set1_pd(0x1p64), _CMP_LT_OQ);
    const __m512i rest = _mm512_cvttpd_epu64(_mm512_mask_sub_pd(a, is_large, a, top_bit));
    return _mm512_mask_or_epi64(rest, is_large, rest, _mm512_slli_epi64(_mm512_set1_epi64(1), 63));
}

#define _mm512_cvttpd_epu64 errata_to_u64

/* It does not shift at all by exactly 64. */
#define _mm512_srav_epi64(a, counts) \
    _mm512_srav_epi64(a, _mm512_min_epu64(counts, _mm512_set1_epi64(63)))

#endif
