/* Sends clang down the branches that MSVC takes, once it has read its own headers. */
#include <immintrin.h>
#include <intrin.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#undef __clang__
#pragma GCC poison __attribute__ __asm__ __extension__ __auto_type __builtin_expect
#pragma GCC poison __builtin_prefetch __builtin_ctz __builtin_clz __atomic_load_n __atomic_load
