#if defined(__aarch64__) && defined(__ARM_NEON) && !defined(__ARM_BIG_ENDIAN)
#define KILN_ARM 1
#include <arm_neon.h>

/* clang's -ffp-contract=fast overrides its pragma, so an empty asm hides each product from it. */
#ifdef __clang__
#define KILN_UNFUSED(product) \
    __extension__({ __auto_type kiln_v = (product); __asm__("" : "+w"(kiln_v)); kiln_v; })
#define vmulq_f32(a, b) KILN_UNFUSED(vmulq_f32(a, b))
#define vmulq_f64(a, b) KILN_UNFUSED(vmulq_f64(a, b))
#else
#define KILN_UNFUSED(product) (product)
#endif
#endif
