#define KILN_AVX2 __attribute__((target("avx2,fma,f16c")))

/* Every processor with these two has F16C. */
KILN_INLINE bool kiln_has_avx2(void)
{
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
