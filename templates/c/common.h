#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__) || defined(__clang__)
#define KILN_GNU 1
#define KILN_INLINE static inline __attribute__((always_inline, unused))
#elif defined(_MSC_VER)
#define KILN_INLINE static __forceinline
#else
#define KILN_INLINE static inline
#endif

/* Define these to time or trace the calls. */
#ifndef KILN_PROFILE_BEGIN
#define KILN_PROFILE_BEGIN(name) ((void)0)
#endif
#ifndef KILN_PROFILE_END
#define KILN_PROFILE_END(name) ((void)0)
#endif
