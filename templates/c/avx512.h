/* With its generic costs, gcc loads a 512-bit vector again for each use. */
#if defined(__GNUC__) && __GNUC__ >= 9 && !defined(__clang__)
#define KILN_AVX512_TUNING ",tune=skylake-avx512"
#else
#define KILN_AVX512_TUNING
#endif
#define KILN_AVX512_WITH(more) \
    KILN_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi2,fma,f16c" more KILN_AVX512_TUNING)
#define KILN_AVX512 KILN_AVX512_WITH("")
