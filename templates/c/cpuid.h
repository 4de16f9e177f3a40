#if (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC) && \
    (defined(__GNUC__) || defined(__clang__) || defined(_MSC_VER))
#define KILN_X86 1
typedef struct {
    unsigned a, b, c, d;
} kiln_leaf;

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>

static inline kiln_leaf kiln_cpuid(unsigned number, unsigned part)
{
    int all[4];
    __cpuidex(all, (int)number, (int)part);
    const kiln_leaf leaf = {(unsigned)all[0], (unsigned)all[1], (unsigned)all[2], (unsigned)all[3]};
    return leaf;
}
#else
static inline __attribute__((unused)) kiln_leaf kiln_cpuid(unsigned number, unsigned part)
{
    kiln_leaf leaf = {number, 0, part, 0};
    __asm__ volatile("cpuid" : "+a"(leaf.a), "=b"(leaf.b), "+c"(leaf.c), "=d"(leaf.d));
    return leaf;
}
#endif
#endif
