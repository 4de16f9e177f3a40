#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || defined(_M_FP_FAST)
#error "Build this file without -ffast-math: its formulas rely on exact rounding, NaN and infinity."
#elif defined(__clang__)
/* clang has no macros for the parts of -ffast-math, but each makes one of these tests constant. */
#define KILN_SAME(a, b) (__builtin_bit_cast(int, a) == __builtin_bit_cast(int, b))
__attribute__((used)) static void kiln_refuse_fast_math(float x)
{
    if (__builtin_constant_p(x != x) || __builtin_constant_p(x + 1.0f == __builtin_inff()) ||
        __builtin_constant_p(KILN_SAME(x + 0.0f, x)) ||
        __builtin_constant_p(KILN_SAME(x / 3.0f, x * (1.0f / 3.0f))))
        __asm__(".error \"Build this file without -ffast-math or any of its parts.\"");
}
#endif

/* A product is fused with a sum only where the code says so. */
#if defined(__clang__)
#ifdef __x86_64__
#pragma float_control(precise, on)
#endif
#pragma clang fp contract(off)
#elif defined(__GNUC__)
#pragma GCC push_options
#pragma GCC optimize("fp-contract=off", "signed-zeros")
#ifdef __powerpc__ /* gcc 12 gets partial stores wrong there when it vectorises the code again. */
#pragma GCC optimize("no-tree-vectorize")
#endif
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#endif

/* A masked access takes a whole vector when every lane is live. gcc cannot always see that a short
 * array never meets that case. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#pragma GCC diagnostic ignored "-Wstringop-overread"
/* Unoptimised, some intrinsics are macros that pass -1 as a mask. Old versions warn of casts. */
#if !defined(__OPTIMIZE__) || __GNUC__ < 9
#pragma GCC diagnostic ignored "-Wsign-conversion"
#endif
#endif

/* Each operation must round to its own type, which the x87 cannot do. */
#if (defined(__i386__) || defined(__x86_64__)) && \
    (!defined(__SSE2_MATH__) || __FLT_EVAL_METHOD__ < 0)
#define KILN_FORCES_SSE2 1
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("sse2"))), apply_to = function)
#else
#pragma GCC target("sse2,fpmath=sse")
#endif
#elif (defined(__FLT_EVAL_METHOD__) && (__FLT_EVAL_METHOD__ == 1 || __FLT_EVAL_METHOD__ == 2)) || \
    (defined(_M_IX86_FP) && _M_IX86_FP < 2)
#error "Build this file without excess precision: its formulas rely on exact rounding."
#endif
typedef char kiln_needs_double_constants[sizeof 0.1 == sizeof(double) ? 1 : -1];
