/* At least `bytes`, and enough for these parts. It is -1 once anything is too large. */
KILN_INLINE int64_t kiln_enough(int64_t bytes, const int64_t *parts, int count)
{
    const int64_t own = (int64_t)kiln_block_size(parts, count);
    return bytes < 0 || !own ? -1 : own > bytes ? own : bytes;
}
