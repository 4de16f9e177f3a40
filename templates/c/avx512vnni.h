#if defined(KILN_X86) && defined(__has_include)
#if __has_include(<avx512vnniintrin.h>) || (!defined(KILN_GNU) && _MSC_VER >= 1930)
#if defined(_MSC_VER) && defined(__clang__)
#include <avx512vnniintrin.h>
#include <avx512vlvnniintrin.h>
#endif
#define KILN_AVX512VNNI KILN_AVX512_WITH(",avx512vnni")
#define kiln_has_avx512vnni() kiln_x86_has(8)
#endif
#endif
