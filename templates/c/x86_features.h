#if defined(__GNUC__) && defined(__x86_64__)
/* Not every compiler's __builtin_cpu_supports knows F16C. cpuid is slow, so the answer is kept. */
static inline bool kiln_has_f16c(void)
{
    static int note = -1;
    int answer = __atomic_load_n(&note, __ATOMIC_RELAXED);
    if (answer < 0) {
        unsigned leaf = 1, features;
        __asm__ volatile("cpuid" : "+a"(leaf), "=c"(features) : : "rbx", "rdx");
        answer = features >> 29 & 1;
        __atomic_store_n(&note, answer, __ATOMIC_RELAXED);
    }
    return answer;
}

/* A virtual machine may hide any feature, so these test all that the section's target implies. The
 * built-in also tests that the system saves the registers. */
__attribute__((unused)) static inline bool kiln_has_avx2(void)
{
    __builtin_cpu_init();
    return __builtin_cpu_supports("sse3") && __builtin_cpu_supports("ssse3") &&
           __builtin_cpu_supports("sse4.1") && __builtin_cpu_supports("sse4.2") &&
           __builtin_cpu_supports("popcnt") && __builtin_cpu_supports("avx") &&
           __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && kiln_has_f16c();
}

__attribute__((unused)) static inline bool kiln_has_avx512(void)
{
    return kiln_has_avx2() && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
}
#endif
