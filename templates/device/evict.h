/* Takes memory out of every cache of a CPU. */
#include <stdint.h>
#include <stdlib.h>

#if defined(__GNUC__) && defined(__x86_64__)
#include <cpuid.h>

/* The older instruction waits for each line, and is tens of times slower. */
static inline void kiln_evict(const char *start, size_t bytes)
{
    static int is_quick = -1;
    unsigned leaves, features = 0, more, most;
    if (is_quick < 0)
        is_quick = __get_cpuid_count(7, 0, &leaves, &features, &more, &most) && features >> 23 & 1;
    for (const char *at = start; at < start + bytes; at += 64 - (uintptr_t)at % 64) {
        if (is_quick)
            __asm__ volatile("clflushopt %0" : : "m"(*at));
        else
            __asm__ volatile("clflush %0" : : "m"(*at));
    }
    __asm__ volatile("mfence" : : : "memory");
}
#elif defined(__GNUC__) && defined(__aarch64__) && defined(__linux__)
static inline void kiln_evict(const char *start, size_t bytes)
{
    for (const char *at = start; at < start + bytes; at += 64 - (uintptr_t)at % 64)
        __asm__ volatile("dc civac, %0" : : "r"(at) : "memory");
    __asm__ volatile("dsb sy" : : : "memory");
}
#else
/* With no instruction for it, other memory crowds it out. */
static inline void kiln_evict(const char *start, size_t bytes)
{
    enum { CROWD_BYTES = 64 << 20 };
    static volatile char *crowd;
    (void)start, (void)bytes;
    crowd = crowd ? crowd : (volatile char *)calloc(CROWD_BYTES, 1);
    for (size_t at = 0; crowd && at < CROWD_BYTES; at += 32)
        crowd[at]++;
}
#endif
