/* Define both to supply scratch memory yourself. Any alignment will do. */
#ifndef KILN_MALLOC
#include <stdlib.h>
#define KILN_MALLOC(bytes) malloc(bytes)
#define KILN_FREE(block) free(block)
#endif

/* Gives the one block that holds all the parts, or NULL. */
KILN_INLINE void *kiln_allocate(const int64_t *bytes, int count, void **parts)
{
    const size_t size = kiln_block_size(bytes, count);
    void *block = size ? (void *)KILN_MALLOC(size) : NULL;
    char *rest = (char *)block;
    if (block)
        kiln_divide(&rest, bytes, count, parts);
    return block;
}
