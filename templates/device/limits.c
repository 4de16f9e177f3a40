/* The loops that measure a CPU. They are built when they are needed, with the compiler that builds
 * the kernels, so that the result does not depend on how kiln was built. */
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, CHAINS = 16 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32, CHAINS = 12 };
#elif defined(__aarch64__)
enum { VECTOR_BYTES = 16, CHAINS = 24 };
#else
enum { VECTOR_BYTES = 16, CHAINS = 12 };
#endif

enum { LANES = VECTOR_BYTES / sizeof(float), UNROLL = 8, STEPS = 1 << 14 };

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

typedef struct Span {
    char *source, *target;
    int64_t granule_bytes;
} Span;

static int64_t vectors_in(const Span *span, int64_t granules)
{
    return granules * span->granule_bytes / VECTOR_BYTES;
}

void read_all(void *data, int64_t begin, int64_t end)
{
    const Span *span = data;
    const volatile Vector *source = (const Vector *)span->source;
    for (int64_t i = vectors_in(span, begin), stop = vectors_in(span, end); i < stop; i += UNROLL) {
#pragma GCC unroll 8
        for (int k = 0; k < UNROLL; k++) {
            Vector unused = source[i + k];
            (void)unused;
        }
    }
}

void copy_by_vectors(void *data, int64_t begin, int64_t end)
{
    const Span *span = data;
    const Vector *source = (const Vector *)span->source;
    volatile Vector *target = (Vector *)span->target; /* or the compiler would call memcpy */
    for (int64_t i = vectors_in(span, begin), stop = vectors_in(span, end); i < stop; i += UNROLL) {
#pragma GCC unroll 8
        for (int k = 0; k < UNROLL; k++)
            target[i + k] = source[i + k];
    }
}

void copy_by_memcpy(void *data, int64_t begin, int64_t end)
{
    const Span *span = data;
    int64_t offset = begin * span->granule_bytes;
    memcpy(span->target + offset, span->source + offset, (end - begin) * span->granule_bytes);
}

static inline void store_past_caches(Vector *target, Vector value)
{
#if defined(__AVX__)
    __asm__ volatile("vmovntps %1, %0" : "=m"(*target) : "x"(value));
#elif defined(__x86_64__)
    __asm__ volatile("movntps %1, %0" : "=m"(*target) : "x"(value));
#else
    *target = value; /* Arm cores notice a streaming copy by themselves */
#endif
}

void copy_past_caches(void *data, int64_t begin, int64_t end)
{
    const Span *span = data;
    const Vector *source = (const Vector *)span->source;
    Vector *target = (Vector *)span->target;
    for (int64_t i = vectors_in(span, begin), stop = vectors_in(span, end); i < stop; i++)
        store_past_caches(&target[i], source[i]);
    __sync_synchronize();
}

const double flops_of_a_round = 2.0 * LANES * CHAINS * STEPS;

/* There are enough independent chains to hide the latency, and few enough to stay in registers. */
void multiply_and_add(void *data, int64_t begin, int64_t end)
{
    (void)data;
    volatile Vector opaque = {0};
    Vector factor = opaque;
    Vector sums[CHAINS];
#pragma GCC unroll 24
    for (int k = 0; k < CHAINS; k++)
        sums[k] = opaque;
    for (int64_t step = begin * STEPS; step < end * STEPS; step++) {
#pragma GCC unroll 24
        for (int k = 0; k < CHAINS; k++)
            sums[k] += sums[k] * factor;
    }
#pragma GCC unroll 24
    for (int k = 0; k < CHAINS; k++)
        opaque = sums[k];
}
