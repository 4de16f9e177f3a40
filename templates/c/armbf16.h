#if defined(KILN_ARM) && defined(__GNUC__) && \
    (__GNUC__ >= 10 || (defined(__clang__) && __clang_major__ >= 12))
#ifdef __clang__
#define KILN_ARMBF16 __attribute__((target("dotprod,i8mm,bf16")))
#else
#define KILN_ARMBF16 __attribute__((target(KILN_ARMV8_2 "+dotprod+i8mm+bf16")))
#endif
#define kiln_has_armbf16() (kiln_arm_dots() >= 3)
#endif
