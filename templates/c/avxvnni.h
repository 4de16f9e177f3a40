#if defined(KILN_X86) && defined(__has_include)
#if __has_include(<avxvnniintrin.h>) || (!defined(KILN_GNU) && _MSC_VER >= 1930)
#if defined(_MSC_VER) && defined(__clang__)
#include <avxvnniintrin.h>
#endif
#define KILN_AVXVNNI KILN_TARGET("avx2,fma,f16c,avxvnni")
#define kiln_has_avxvnni() kiln_x86_has(4)
#endif
#endif
