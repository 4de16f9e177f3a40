#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#endif
