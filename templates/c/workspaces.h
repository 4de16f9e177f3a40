/* A task whose arrays are too large for its stack borrows a workspace. A call allocates one for
 * each thread before it writes anything, so running out of memory cannot leave its work half
 * done. */
typedef struct {
    void *block;
    char *first;
    int64_t count, bytes;
} kiln_workspaces;

/* Stands in the 64 bytes before a workspace. */
typedef struct {
    void *own_block; /* of a workspace beyond those of the call */
    long is_taken;
} kiln_tag;

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#define KILN_TAKE(flag) (!_InterlockedExchange(&(flag), 1))
#define KILN_UNTAKE(flag) ((void)_InterlockedExchange(&(flag), 0))
#else
#define KILN_TAKE(flag) (!__atomic_exchange_n(&(flag), 1, __ATOMIC_ACQUIRE))
#define KILN_UNTAKE(flag) __atomic_store_n(&(flag), 0, __ATOMIC_RELEASE)
#endif

KILN_INLINE kiln_tag *kiln_tag_of(char *workspace)
{
    return (kiln_tag *)(void *)(workspace - 64);
}

/* Notes a launch whose tasks each need `bytes`, a multiple of 64. */
KILN_INLINE void kiln_need(kiln_workspaces *all, int64_t programs, int64_t bytes)
{
    if (programs > all->count)
        all->count = programs;
    if (programs > 0 && bytes + 64 > all->bytes)
        all->bytes = bytes + 64;
}

KILN_INLINE bool kiln_reserve(kiln_workspaces *all)
{
    if (!all->count)
        return true;
    const int64_t kiln_threads = all->count > 1 ? (int64_t)(KILN_THREAD_COUNT) : 1;
    if (kiln_threads < all->count)
        all->count = kiln_threads > 1 ? kiln_threads : 1;
    const int64_t bytes = all->count == 1 ? all->bytes : kiln_mul(all->count, all->bytes);
    void *start;
    all->block = kiln_allocate(&bytes, 1, &start);
    if (!all->block)
        return false;
    all->first = (char *)start + 64;
    for (int64_t i = 0; i < all->count; i++) {
        const kiln_tag unused = {NULL, 0};
        *kiln_tag_of(all->first + i * all->bytes) = unused;
    }
    return true;
}

KILN_INLINE void kiln_release(const kiln_workspaces *all)
{
    if (all->block)
        KILN_FREE(all->block);
}

/* All are taken only if more threads run than KILN_THREAD_COUNT says. Such a thread gets one of its
 * own, or else waits for another task to finish. */
static char *kiln_borrow(const kiln_workspaces *all)
{
    for (bool may_allocate = true;; may_allocate = false) {
        for (int64_t i = 0; i < all->count; i++)
            if (KILN_TAKE(kiln_tag_of(all->first + i * all->bytes)->is_taken))
                return all->first + i * all->bytes;
        void *start, *block = may_allocate ? kiln_allocate(&all->bytes, 1, &start) : NULL;
        if (block) {
            ((kiln_tag *)start)->own_block = block;
            return (char *)start + 64;
        }
    }
}

KILN_INLINE void kiln_give_back(char *workspace)
{
    kiln_tag *tag = kiln_tag_of(workspace);
    void *block = tag->own_block;
    if (block)
        KILN_FREE(block);
    else
        KILN_UNTAKE(tag->is_taken);
}
