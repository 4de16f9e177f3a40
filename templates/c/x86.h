#ifdef KILN_X86
#if defined(__GNUC__) && !defined(__clang__)
/* g++ 12 mistakes the header's deliberately undefined vectors for slips. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#else
#include <immintrin.h>
#endif

/* Before version 19, clang-cl's header leaves out what the whole file is not built for. */
#if defined(_MSC_VER) && defined(__clang__) && __clang_major__ < 19
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <bmi2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#include <avx512vlintrin.h>
#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
#include <avx512vlbwintrin.h>
#include <avx512vldqintrin.h>
#endif

/* On Windows, gcc spills vectors with aligned moves to a stack that it has not aligned. */
#if defined(_WIN32) && !defined(__clang__) && defined(__GNUC__)
__asm__(".ifndef kiln_moves_are_unaligned\n.set kiln_moves_are_unaligned, 1\n"
        ".macro vmovaps all:vararg\nvmovups \\all\n.endm\n"
        ".macro vmovapd all:vararg\nvmovupd \\all\n.endm\n"
        ".macro vmovdqa all:vararg\nvmovdqu \\all\n.endm\n"
        ".macro vmovdqa32 all:vararg\nvmovdqu32 \\all\n.endm\n"
        ".macro vmovdqa64 all:vararg\nvmovdqu64 \\all\n.endm\n.endif");
#endif

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 8
#define _mm256_setr_m128i(low, high) _mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1)
#endif

/* MSVC takes any intrinsic in any function. */
#ifdef KILN_GNU
#define KILN_TARGET(features) __attribute__((target(features)))
#else
#define KILN_TARGET(features)
#endif

#ifdef __clang__
#define KILN_UNFUSED(product) KILN_HIDDEN(product, "+v")
#define _mm256_mul_ps(a, b) KILN_UNFUSED(_mm256_mul_ps(a, b))
#define _mm256_mul_pd(a, b) KILN_UNFUSED(_mm256_mul_pd(a, b))
#define _mm512_mul_ps(a, b) KILN_UNFUSED(_mm512_mul_ps(a, b))
#define _mm512_mul_pd(a, b) KILN_UNFUSED(_mm512_mul_pd(a, b))
#else
#define KILN_UNFUSED(product) (product)
#endif
#endif
