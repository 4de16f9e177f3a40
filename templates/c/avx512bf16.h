#if defined(KILN_X86) && defined(__has_include)
#if __has_include(<avx512bf16intrin.h>)
#define KILN_AVX512BF16 \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi2,fma,f16c,avx512vnni," \
                          "avx512bf16" KILN_AVX512_TUNING)))
#define kiln_has_avx512bf16() ((kiln_x86_dots() & 6) == 6)
#endif
#endif
