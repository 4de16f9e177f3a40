/* The size of a block that holds these parts, each at a multiple of 64 bytes; 0 if too large. */
KILN_INLINE size_t kiln_block_size(const int64_t *bytes, int count)
{
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total = kiln_add(total, kiln_add(bytes[i], 64));
    return total > 0 && (int64_t)(size_t)total == total ? (size_t)total : 0;
}
