#ifdef KILN_X86
/* The registers that the system saves. macOS adds AVX-512's when a program first uses them. */
static inline unsigned kiln_saved_registers(void)
{
#if defined(_MSC_VER) && !defined(__clang__)
    unsigned saved = (unsigned)_xgetbv(0);
#else
    unsigned saved;
    __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "rdx");
#endif
#ifdef __APPLE__
    saved |= 0xe0;
#endif
    return saved;
}

/* Bits 0 and 1: the AVX2 and AVX-512 sections can run. A virtual machine may hide any feature, so
 * this tests all that they imply. Bits 2 to 4: AVX-VNNI, AVX-512 VNNI and AVX-512 BF16. */
static inline int kiln_find_x86_features(void)
{
    const unsigned basics = 0x38981201; /* SSE3 to SSE4.2, POPCNT, FMA, XSAVE, AVX and F16C */
    const unsigned wide = 0xc0030100;   /* BMI2, and AVX-512 F, DQ, BW and VL */
    if (kiln_cpuid(0, 0).a < 7 || (kiln_cpuid(1, 0).c & basics) != basics)
        return 0;
    const kiln_leaf first = kiln_cpuid(7, 0);
    const unsigned saved = kiln_saved_registers(), second = first.a ? kiln_cpuid(7, 1).a : 0;
    if (!(first.b >> 5 & 1) || (saved & 6) != 6)
        return 0;
    const unsigned has_wide = (first.b & wide) == wide && (saved & 0xe0) == 0xe0;
    return (int)(1 | has_wide << 1 | (second >> 4 & 1) << 2 | (first.c >> 11 & 1) << 3 |
                 (second >> 5 & 1) << 4);
}

/* Asking the processor is slow, so the answer is kept. */
static inline bool kiln_x86_has(int wanted)
{
    static int note = -1;
    int features = KILN_LOAD(note);
    if (features < 0) {
        features = kiln_find_x86_features();
        KILN_STORE(note, features);
    }
    return (features & wanted) == wanted;
}

#define kiln_has_avx2() kiln_x86_has(1)
#define kiln_has_avx512() kiln_x86_has(2)
#endif
