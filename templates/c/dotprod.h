#if defined(KILN_ARM) && defined(__GNUC__) && \
    (__GNUC__ >= 10 || (defined(__clang__) && __clang_major__ >= 12))
#ifdef __clang__
#define KILN_DOTPROD __attribute__((target("dotprod")))
#else
#define KILN_DOTPROD __attribute__((target(KILN_ARMV8_2 "+dotprod")))
#endif
#define kiln_has_dotprod() (kiln_arm_dots() >= 1)
#endif
