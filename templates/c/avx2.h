#define KILN_AVX2 __attribute__((target("avx2,fma,f16c")))
