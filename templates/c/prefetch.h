#if defined(KILN_GNU)
#define KILN_PREFETCH(address, nearness) __builtin_prefetch(address, 0, nearness)
#elif defined(_M_X64)
#include <intrin.h>
#define KILN_PREFETCH(address, nearness) \
    _mm_prefetch((const char *)(address), (nearness) == 3 ? _MM_HINT_T0 : _MM_HINT_T1)
#else
#define KILN_PREFETCH(address, nearness) ((void)(address))
#endif
