#if defined(__GNUC__) && defined(__x86_64__)
#define KILN_X86 1
/* g++ 12 mistakes the header's deliberately undefined vectors for slips. */
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

/* clang's -ffp-contract=fast overrides its pragma, so an empty asm hides each product from it. */
#ifdef __clang__
#define KILN_UNFUSED(product) \
    __extension__({ __auto_type kiln_v = (product); __asm__("" : "+v"(kiln_v)); kiln_v; })
#define _mm256_mul_ps(a, b) KILN_UNFUSED(_mm256_mul_ps(a, b))
#define _mm256_mul_pd(a, b) KILN_UNFUSED(_mm256_mul_pd(a, b))
#define _mm512_mul_ps(a, b) KILN_UNFUSED(_mm512_mul_ps(a, b))
#define _mm512_mul_pd(a, b) KILN_UNFUSED(_mm512_mul_pd(a, b))
#else
#define KILN_UNFUSED(product) (product)
#endif
#endif
