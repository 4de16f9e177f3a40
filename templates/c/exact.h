/* clang can overrule the pragmas above, which would leave the formulas of plain C inexact. The
 * square of 1 + 2^-12 shows it: a product must round its last bit away, and an fma must keep it. */
KILN_INLINE bool kiln_rounds_exactly(void)
{
#ifdef __clang__
    const volatile float factor = 1.000244140625f, square = 1.00048828125f;
#ifndef __OPTIMIZE__ /* Nothing is folded then, so kiln_refuse_fast_math() lets all through. */
    if (fmaf(factor, factor, -square) == 0)
        return false;
#endif
    return factor * factor - square == 0;
#else
    return true;
#endif
}
