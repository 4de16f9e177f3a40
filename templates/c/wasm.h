/* An engine cannot be asked what it has, so this section needs -msimd128. */
#if defined(__wasm_simd128__) && defined(__clang__) && __clang_major__ >= 13
#define KILN_WASM 1
#include <wasm_simd128.h>
#endif
