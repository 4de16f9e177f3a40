KILN_INLINE int64_t kiln_mul(int64_t a, int64_t b)
{
    const bool lost = a == KILN_OVERFLOW || b == KILN_OVERFLOW;
    return lost || fabs((double)a * (double)b) > KILN_LIMIT ? KILN_OVERFLOW : a * b;
}
