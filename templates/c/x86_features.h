#if defined(__GNUC__) && defined(__x86_64__)
/* 2 if the AVX-512 section can run, else 1 if the AVX2 section can. A virtual machine may hide any
 * feature, so this tests all that their targets imply. The built-in also tests that the system
 * saves the registers, but not every compiler's knows F16C. */
static int kiln_find_x86_level(void)
{
    unsigned leaf = 1, features;
    __asm__ volatile("cpuid" : "+a"(leaf), "=c"(features) : : "rbx", "rdx");
    const bool has_f16c = features >> 29 & 1;
    __builtin_cpu_init();
    if (!(__builtin_cpu_supports("sse3") && __builtin_cpu_supports("ssse3") &&
          __builtin_cpu_supports("sse4.1") && __builtin_cpu_supports("sse4.2") &&
          __builtin_cpu_supports("popcnt") && __builtin_cpu_supports("avx") &&
          __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c))
        return 0;
    return 1 + (__builtin_cpu_supports("bmi2") && __builtin_cpu_supports("avx512f") &&
                __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512vl"));
}

/* Asking the processor is slow, so the answer is kept. */
static inline int kiln_x86_level(void)
{
    static int note = -1;
    int level = __atomic_load_n(&note, __ATOMIC_RELAXED);
    if (level < 0) {
        level = kiln_find_x86_level();
        __atomic_store_n(&note, level, __ATOMIC_RELAXED);
    }
    return level;
}

#define kiln_has_avx2() (kiln_x86_level() >= 1)
#define kiln_has_avx512() (kiln_x86_level() >= 2)
#endif
