/* The tensor cores' products of bytes, for each pair of PTX's types. Their totals wrap. */
#ifndef KILN_SIMULATOR
#define KILN_MMA_K16(types, c, a, b)                                 \
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32." types ".s32 " \
                 "{%0, %1}, {%2}, {%3}, {%0, %1};"                   \
                 : "+r"((c)[0]), "+r"((c)[1])                        \
                 : "r"((a)[0]), "r"((b)[0]))

#define KILN_MMA_K32(types, c, a, b)                                               \
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32." types ".s32 "            \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+r"((c)[0]), "+r"((c)[1]), "+r"((c)[2]), "+r"((c)[3])          \
                 : "r"((a)[0]), "r"((a)[1]), "r"((a)[2]), "r"((a)[3]), "r"((b)[0]), "r"((b)[1]))
#endif

/* A 16 x 32 fragment times a 32 x 16 one. Before sm_80 that takes each 8 x 8 quarter in turn. */
#if KILN_ARCH >= 800
#define KILN_MMA_BYTES(types, c, a, b) \
    _Pragma("unroll") for (int n = 0; n < 2; n++) KILN_MMA_K32(types, (c) + 4 * n, a, (b) + 2 * n)
#else
#define KILN_MMA_BYTES(types, c, a, b)                 \
    _Pragma("unroll") for (int n = 0; n < 8; n++)      \
        KILN_MMA_K16(types, (c) + n % 4 * 2, (a) + n % 2 + n / 4 * 2, (b) + (n & 2) + n / 4)
#endif
