/* The least time that a product can take: to read its weights, or to issue its multiplications. */
#include <omp.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__AVX512F__)
enum { BYTES = 64, CHAINS = 16 };
#elif defined(__AVX__)
enum { BYTES = 32, CHAINS = 12 };
#else
enum { BYTES = 16, CHAINS = 12 };
#endif

typedef float Vector __attribute__((vector_size(BYTES), aligned(1)));

/* Several streams at once can keep more of the memory's requests in flight. */
void read_bytes(const char *bytes, int64_t count, int streams, int calls)
{
    while (calls-- > 0) {
#pragma omp parallel
        {
            const int64_t each = count / BYTES / omp_get_num_threads() / streams;
            const volatile Vector *own =
                (const Vector *)bytes + omp_get_thread_num() * streams * each;
            for (int64_t i = 0; i < each; i++)
                for (int s = 0; s < streams; s++)
                    (void)own[s * each + i];
        }
    }
}

/* The widest instruction for each type, and how many products it makes in a lane. A processor that
 * lacks one multiplies in f32. */
#define F32_STEP(sum, a) ((sum) * (a) + (a))

#if defined(__AVX512VNNI__)
#define I8_STEP(sum, a) (Vector) _mm512_dpbusd_epi32((__m512i)(sum), (__m512i)(a), (__m512i)(a))
#elif defined(__AVX512BW__)
#define I8_STEP(sum, a) (Vector) _mm512_maddubs_epi16((__m512i)(sum), (__m512i)(a))
#elif defined(__AVXVNNI__)
#define I8_STEP(sum, a) (Vector) _mm256_dpbusd_avx_epi32((__m256i)(sum), (__m256i)(a), (__m256i)(a))
#elif defined(__AVX2__)
#define I8_STEP(sum, a) (Vector) _mm256_maddubs_epi16((__m256i)(sum), (__m256i)(a))
#elif defined(__ARM_FEATURE_DOTPROD)
#define I8_STEP(sum, a) (Vector) vdotq_s32((int32x4_t)(sum), (int8x16_t)(a), (int8x16_t)(a))
#endif

#if defined(__AVX512BF16__)
#define BF16_STEP(sum, a) (Vector) _mm512_dpbf16_ps((__m512)(sum), (__m512bh)(a), (__m512bh)(a))
#endif

/* Zeros that the compiler cannot see, or it would fold the chains away. */
static _Thread_local volatile Vector opaque;

#define MULTIPLY(name, step, in_a_lane)                                              \
    void name(int64_t products, int calls)                                           \
    {                                                                                \
        const int64_t turns = calls * products / (CHAINS * BYTES / 4 * (in_a_lane)); \
        _Pragma("omp parallel")                                                      \
        {                                                                            \
            Vector factor = opaque, sums[CHAINS];                                    \
            for (int k = 0; k < CHAINS; k++)                                         \
                sums[k] = opaque;                                                    \
            for (int64_t left = turns / omp_get_num_threads(); left > 0; left--)     \
                for (int k = 0; k < CHAINS; k++)                                     \
                    sums[k] = step(sums[k], factor);                                 \
            for (int k = 0; k < CHAINS; k++)                                         \
                opaque = sums[k];                                                    \
        }                                                                            \
    }

MULTIPLY(multiply_f32, F32_STEP, 1)

#ifdef I8_STEP
MULTIPLY(multiply_i8, I8_STEP, 4)
#else
MULTIPLY(multiply_i8, F32_STEP, 1)
#endif

#ifdef BF16_STEP
MULTIPLY(multiply_bf16, BF16_STEP, 2)
#else
MULTIPLY(multiply_bf16, F32_STEP, 1)
#endif
