/* The place of the highest bit that is set, and of the lowest. There must be one. */
KILN_INLINE int kiln_highest_bit(uint32_t bits)
{
#ifdef KILN_GNU
    return 31 - __builtin_clz(bits);
#else
    int place = (bits >> 16 != 0) * 16;
    place += (bits >> place >> 8 != 0) * 8;
    place += (bits >> place >> 4 != 0) * 4;
    place += (bits >> place >> 2 != 0) * 2;
    return place + (bits >> place >> 1 != 0);
#endif
}

KILN_INLINE int kiln_lowest_bit(uint32_t bits)
{
#ifdef KILN_GNU
    return __builtin_ctz(bits);
#else
    return kiln_highest_bit(bits & (0 - bits));
#endif
}
