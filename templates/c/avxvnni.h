#if defined(KILN_X86) && defined(__has_include)
#if __has_include(<avxvnniintrin.h>)
#define KILN_AVXVNNI __attribute__((target("avx2,fma,f16c,avxvnni")))
#define kiln_has_avxvnni() ((kiln_x86_dots() & 1) != 0)
#endif
#endif
