KILN_INLINE bool kiln_fits_strided(const int64_t *shape, const int64_t *strides, int rank,
                                   int64_t bytes)
{
    int64_t span = 1;
    for (int d = 0; d < rank; d++) {
        const int64_t step = kiln_mul(strides[d], strides[d] < 0 ? -1 : 1);
        span = kiln_add(span, kiln_mul(step, shape[d] > 0 ? shape[d] - 1 : 0));
    }
    return kiln_fits(shape, rank, 1) && kiln_mul(span, bytes) != KILN_OVERFLOW;
}
