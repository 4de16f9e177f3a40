#if defined(KILN_ARM) && defined(__GNUC__) && \
    (__GNUC__ >= 10 || (defined(__clang__) && __clang_major__ >= 12))
#ifdef __clang__
#define KILN_I8MM __attribute__((target("dotprod,i8mm")))
#else
#define KILN_I8MM __attribute__((target(KILN_ARMV8_2 "+dotprod+i8mm")))
#endif
#define kiln_has_i8mm() (kiln_arm_dots() >= 2)
#endif
