/* Arithmetic intrinsics. The exact ones give the hardware's bits. The approximate ones are more
 * accurate than the hardware's, but flush and overflow as those do. */
#ifndef KILN_SIM_INTRINSICS_H
#define KILN_SIM_INTRINSICS_H

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>

namespace kiln_sim
{

template <typename To, typename From> static inline To bits_as(From value)
{
    static_assert(sizeof(To) == sizeof(From), "the sizes differ");
    To result;
    __builtin_memcpy(&result, &value, sizeof result);
    return result;
}

static inline float flush(float x)
{
    return fabsf(x) < FLT_MIN ? copysignf(0, x) : x;
}

/* Conversions saturate. NaN gives 0 only from f32 to 32 bits; otherwise it gives the top bit. */
template <typename To, typename From> static inline To truncate(From x, To lowest, To highest)
{
    if (x != x)
        return sizeof(From) == 4 && sizeof(To) == 4 ? 0
                                                    : static_cast<To>(1ULL << (8 * sizeof(To) - 1));
    if (x <= static_cast<From>(lowest))
        return lowest;
    return x >= static_cast<From>(highest) ? highest : static_cast<To>(x);
}

/* Byte `number` of a word, counted from the lowest. */
static inline int byte_of(uint32_t word, int number, bool is_signed)
{
    const int bits = static_cast<int>(word >> 8 * number & 0xff);
    return is_signed && bits > 127 ? bits - 256 : bits;
}

/* dp4a: the four products of two words' bytes are added to the total, which wraps. */
static inline uint32_t dp4a(uint32_t a, bool is_a_signed, uint32_t b, bool is_b_signed,
                            uint32_t total)
{
    for (int k = 0; k < 4; k++)
        total += static_cast<uint32_t>(byte_of(a, k, is_a_signed) * byte_of(b, k, is_b_signed));
    return total;
}

} // namespace kiln_sim

#define KILN_SIM_DEFINE(Result, name, parameters, value) \
    static inline Result name parameters                 \
    {                                                    \
        return value;                                    \
    }

KILN_SIM_DEFINE(float, __fadd_rn, (float a, float b), a + b)
KILN_SIM_DEFINE(float, __fsub_rn, (float a, float b), a - b)
KILN_SIM_DEFINE(float, __fmul_rn, (float a, float b), a *b)
KILN_SIM_DEFINE(float, __fdiv_rn, (float a, float b), a / b)
KILN_SIM_DEFINE(float, __frcp_rn, (float x), 1 / x)
KILN_SIM_DEFINE(float, __fsqrt_rn, (float x), sqrtf(x))
KILN_SIM_DEFINE(float, __fmaf_rn, (float a, float b, float c), fmaf(a, b, c))
KILN_SIM_DEFINE(double, __dadd_rn, (double a, double b), a + b)
KILN_SIM_DEFINE(double, __dsub_rn, (double a, double b), a - b)
KILN_SIM_DEFINE(double, __dmul_rn, (double a, double b), a *b)
KILN_SIM_DEFINE(double, __ddiv_rn, (double a, double b), a / b)
KILN_SIM_DEFINE(double, __dsqrt_rn, (double x), sqrt(x))
KILN_SIM_DEFINE(double, __fma_rn, (double a, double b, double c), fma(a, b, c))

/* glibc declares the first two names for its own use. */
#define __expf kiln_sim_expf
#define __log2f kiln_sim_log2f
KILN_SIM_DEFINE(float, __expf, (float x), exp2f(x *static_cast<float>(M_LOG2E)))
KILN_SIM_DEFINE(float, __log2f, (float x), log2f(x))
KILN_SIM_DEFINE(float, __fdividef, (float a, float b), a *kiln_sim::flush(1 / b))

KILN_SIM_DEFINE(int, __float_as_int, (float x), kiln_sim::bits_as<int>(x))
KILN_SIM_DEFINE(unsigned, __float_as_uint, (float x), kiln_sim::bits_as<unsigned>(x))
KILN_SIM_DEFINE(float, __int_as_float, (int x), kiln_sim::bits_as<float>(x))
KILN_SIM_DEFINE(float, __uint_as_float, (unsigned x), kiln_sim::bits_as<float>(x))
KILN_SIM_DEFINE(long long, __double_as_longlong, (double x), kiln_sim::bits_as<long long>(x))
KILN_SIM_DEFINE(double, __longlong_as_double, (long long x), kiln_sim::bits_as<double>(x))

KILN_SIM_DEFINE(int, __float2int_rz, (float x), kiln_sim::truncate(x, INT_MIN, INT_MAX))
KILN_SIM_DEFINE(int, __double2int_rz, (double x), kiln_sim::truncate(x, INT_MIN, INT_MAX))
KILN_SIM_DEFINE(unsigned, __float2uint_rz, (float x), kiln_sim::truncate(x, 0U, UINT_MAX))
KILN_SIM_DEFINE(unsigned, __double2uint_rz, (double x), kiln_sim::truncate(x, 0U, UINT_MAX))
KILN_SIM_DEFINE(long long, __float2ll_rz, (float x), kiln_sim::truncate(x, LLONG_MIN, LLONG_MAX))
KILN_SIM_DEFINE(long long, __double2ll_rz, (double x), kiln_sim::truncate(x, LLONG_MIN, LLONG_MAX))
KILN_SIM_DEFINE(unsigned long long, __float2ull_rz, (float x),
                kiln_sim::truncate(x, 0ULL, ULLONG_MAX))
KILN_SIM_DEFINE(unsigned long long, __double2ull_rz, (double x),
                kiln_sim::truncate(x, 0ULL, ULLONG_MAX))

KILN_SIM_DEFINE(unsigned, __umulhi, (unsigned a, unsigned b), static_cast<uint64_t>(a) * b >> 32)
KILN_SIM_DEFINE(int, __ffs, (int x), __builtin_ffs(x))
KILN_SIM_DEFINE(int, __popc, (unsigned x), __builtin_popcount(x))

KILN_SIM_DEFINE(int, __dp4a, (int a, int b, int c), kiln_sim::dp4a(a, true, b, true, c))
KILN_SIM_DEFINE(unsigned, __dp4a, (unsigned a, unsigned b, unsigned c),
                kiln_sim::dp4a(a, false, b, false, c))
/* As templates/cuda/dots.h has it. */
KILN_SIM_DEFINE(int, kiln_dp4a_u8_i8, (int a, int b, int c), kiln_sim::dp4a(a, false, b, true, c))

static inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selectors)
{
    const uint64_t bytes = static_cast<uint64_t>(y) << 32 | x;
    unsigned result = 0;
    for (int k = 0; k < 4; k++)
        result |= static_cast<unsigned>(bytes >> 8 * (selectors >> 4 * k & 7) & 0xff) << 8 * k;
    return result;
}

/* For integers. */
template <typename A, typename B> static inline auto min(A a, B b) -> decltype(a | b)
{
    return a < b ? a : b;
}

template <typename A, typename B> static inline auto max(A a, B b) -> decltype(a | b)
{
    return a > b ? a : b;
}

#endif
