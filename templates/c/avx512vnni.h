#if defined(KILN_X86) && defined(__has_include)
#if __has_include(<avx512vnniintrin.h>)
#define KILN_AVX512VNNI \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi2,fma,f16c,avx512vnni" \
                          KILN_AVX512_TUNING)))
#define kiln_has_avx512vnni() ((kiln_x86_dots() & 2) != 0)
#endif
#endif
