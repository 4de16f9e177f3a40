#include <stdio.h>
#if defined(__GNUC__) && defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

/* Names this CPU as "family/model". */
static void kiln_identify(char *key, size_t size)
{
    snprintf(key, size, "unknown/0");
#if defined(__wasm__)
    snprintf(key, size, "wasm/0");
#elif defined(KILN_X86)
    const kiln_leaf first = kiln_cpuid(0, 0);
    const unsigned vendor[] = {first.b, first.d, first.c, 0}, version = kiln_cpuid(1, 0).a;
    unsigned family = version >> 8 & 0xf;
    unsigned model = version >> 4 & 0xf;
    if (family == 6 || family == 15)
        model += version >> 12 & 0xf0;
    if (family == 15)
        family += version >> 20 & 0xff;
    snprintf(key, size, "%s/%u/%u", (const char *)vendor, family, model);
#elif defined(__GNUC__) && defined(__aarch64__) && defined(__linux__)
    /* Linux lets a program read the register only where it says so. */
    const unsigned long has_cpuid = 1UL << 11;
    if (getauxval(AT_HWCAP) & has_cpuid) {
        unsigned long midr;
        __asm__ volatile("mrs %0, midr_el1" : "=r"(midr));
        snprintf(key, size, "arm/0x%lx/0x%lx", midr >> 24 & 0xff, midr >> 4 & 0xfff);
    }
#endif
}
