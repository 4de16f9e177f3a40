/* Takes the next part of a block of memory, at a multiple of 64 bytes. */
KILN_INLINE void *kiln_carve(char **rest, int64_t bytes)
{
    char *part = *rest + (64 - (uintptr_t)*rest % 64) % 64;
    *rest = part + bytes;
    return part;
}
