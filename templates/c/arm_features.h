#ifdef KILN_ARM
#ifdef __linux__
#include <sys/auxv.h>
#endif

/* The assembler wants Armv8.2 for these features, and GCC inlines only where nothing that the file
 * is built for is taken away. */
#if defined(__ARM_FEATURE_DOTPROD) || defined(__ARM_FEATURE_FP16_SCALAR_ARITHMETIC) || \
    defined(__ARM_FEATURE_JCVT)
#define KILN_ARMV8_2 ""
#else
#define KILN_ARMV8_2 "arch=armv8.2-a+crypto"
#endif

/* 1 with dotprod, 2 with i8mm as well, and 3 with bf16 too. Only Linux is asked; elsewhere they are
 * those that the file is built for. */
KILN_INLINE int kiln_arm_dots(void)
{
#if defined(__linux__)
    const unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
    return !(first >> 20 & 1) ? 0 : !(second >> 13 & 1) ? 1 : !(second >> 14 & 1) ? 2 : 3;
#elif !defined(__ARM_FEATURE_DOTPROD)
    return 0;
#elif !defined(__ARM_FEATURE_MATMUL_INT8)
    return 1;
#elif !defined(__ARM_FEATURE_BF16)
    return 2;
#else
    return 3;
#endif
}
#endif
