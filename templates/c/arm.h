#if defined(__aarch64__) && defined(__ARM_NEON) && !defined(__ARM_BIG_ENDIAN)
#define KILN_ARM 1
#include <arm_neon.h>

#ifdef __clang__
#define KILN_UNFUSED(product) KILN_HIDDEN(product, "+w")
#define vmulq_f32(a, b) KILN_UNFUSED(vmulq_f32(a, b))
#define vmulq_f64(a, b) KILN_UNFUSED(vmulq_f64(a, b))
#else
#define KILN_UNFUSED(product) (product)
#endif
#endif
