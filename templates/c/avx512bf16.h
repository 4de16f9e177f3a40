#if defined(KILN_X86) && defined(__has_include)
#if __has_include(<avx512bf16intrin.h>)
#if defined(_MSC_VER) && defined(__clang__)
#include <avx512bf16intrin.h>
#include <avx512vlbf16intrin.h>
#endif
#define KILN_AVX512BF16 KILN_AVX512_WITH(",avx512vnni,avx512bf16")
#define kiln_has_avx512bf16() kiln_x86_has(8 | 16)
#endif
#endif
