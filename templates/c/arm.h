#if defined(__aarch64__) && defined(__ARM_NEON) && !defined(__ARM_BIG_ENDIAN)
#define KILN_ARM 1
#include <arm_neon.h>
#endif
