#if defined(__GNUC__) && defined(__x86_64__)
#define KILN_X86 1
/* g++ 12 mistakes the header's deliberately undefined vectors for slips. */
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif
