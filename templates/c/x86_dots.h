#if defined(__GNUC__) && defined(__x86_64__)
/* Bit 0 is AVX-VNNI, bit 1 AVX-512 VNNI and bit 2 AVX-512 BF16. The answer is kept. */
static inline int kiln_x86_dots(void)
{
    static int note = -1;
    int dots = __atomic_load_n(&note, __ATOMIC_RELAXED);
    if (dots < 0) {
        unsigned last = 7, first = 0, second = 7, subleaf = 1;
        __asm__ volatile("cpuid" : "+a"(last), "+c"(first) : : "rbx", "rdx");
        __asm__ volatile("cpuid" : "+a"(second), "+c"(subleaf) : : "rbx", "rdx");
        second = last >= 1 ? second : 0;
        dots = (int)((second >> 4 & 1) | (first >> 11 & 1) << 1 | (second >> 5 & 1) << 2);
        __atomic_store_n(&note, dots, __ATOMIC_RELAXED);
    }
    return dots;
}
#endif
