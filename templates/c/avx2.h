#define KILN_AVX2 KILN_TARGET("avx2,fma,f16c")
