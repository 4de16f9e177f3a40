/* Whether a dense tensor can have this shape and element size. */
KILN_INLINE bool kiln_fits(const int64_t *shape, int rank, int64_t bytes)
{
    for (int d = 0; d < rank; d++) {
        if (shape[d] < 0)
            return false;
        bytes = kiln_mul(bytes, shape[d] ? shape[d] : 1);
    }
    return bytes != KILN_OVERFLOW;
}
