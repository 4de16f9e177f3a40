/* Asynchronous copies: cp.async, and the bulk engine with its barriers. A copy spoils its target at
 * once and lands as late as is allowed, so a read that comes too soon or too late finds NaNs. */
#ifndef KILN_SIM_CUDA_PIPELINE_PRIMITIVES_H
#define KILN_SIM_CUDA_PIPELINE_PRIMITIVES_H

#include "memory.h"

namespace kiln_sim
{

struct Copy {
    void *to;
    const void *from;
    size_t bytes;
    uintptr_t batch; /* its number, or the address of its barrier */
};

/* The copies under way, of one thread or of the bulk engine. */
template <int ROOM> struct Copies {
    uint64_t serial; /* of the block that they belong to */
    uintptr_t batches;
    int count;
    Copy items[ROOM];

    Copies &current()
    {
        if (serial != block.serial)
            batches = count = 0;
        serial = block.serial;
        return *this;
    }

    void start(Copy copy, size_t alignment)
    {
        require_alignment(copy.to, alignment, "the target of an asynchronous copy");
        require_alignment(copy.from, alignment, "the source of an asynchronous copy");
        if (count == ROOM)
            refuse("the simulator has no room for more than %d copies under way", ROOM);
        memset(copy.to, POISON, copy.bytes);
        items[count++] = copy;
    }

    /* Lands the batches from `first` to before `end`, and gives their size. */
    size_t land(uintptr_t first, uintptr_t end)
    {
        size_t bytes = 0;
        int kept = 0;
        for (int i = 0; i < count; i++) {
            if (items[i].batch < first || items[i].batch >= end) {
                items[kept++] = items[i];
                continue;
            }
            memcpy(items[i].to, items[i].from, items[i].bytes);
            bytes += items[i].bytes;
        }
        count = kept;
        return bytes;
    }
};

static Copies<512> thread_copies[MAX_THREADS];
static Copies<4096> bulk_copies;

struct __attribute__((may_alias)) Barrier {
    uint32_t bytes : 31, parity : 1;
    uint16_t threads, missing;
};

static inline Barrier &barrier_at(uint64_t *word)
{
    return *reinterpret_cast<Barrier *>(word);
}

} // namespace kiln_sim

static inline void __pipeline_memcpy_async(void *to, const void *from, size_t bytes)
{
    if (bytes != 4 && bytes != 8 && bytes != 16)
        kiln_sim::refuse("cp.async copies 4, 8 or 16 bytes, not %zu", bytes);
    auto &copies = kiln_sim::thread_copies[kiln_sim::block.current].current();
    copies.start({to, from, bytes, copies.batches}, bytes);
}

static inline void __pipeline_commit()
{
    kiln_sim::thread_copies[kiln_sim::block.current].current().batches++;
}

static inline void __pipeline_wait_prior(size_t unfinished)
{
    auto &copies = kiln_sim::thread_copies[kiln_sim::block.current].current();
    if (copies.batches > unfinished)
        copies.land(0, copies.batches - unfinished);
}

/* The rest are as templates/cuda/async.h and bulk.h have them. */

static inline void kiln_cp_async(void *to, const void *from, uint32_t bytes)
{
    alignas(16) static const char zeros[16] = {};
    if (bytes != 0 && bytes != 16)
        kiln_sim::refuse("the simulator's cp.async reads 0 or 16 bytes, not %u", bytes);
    kiln_sim::require_alignment(from, 16, "the source of an asynchronous copy");
    __pipeline_memcpy_async(to, bytes ? from : zeros, 16);
}

static inline void kiln_mbarrier_init(uint64_t *barrier, uint32_t threads)
{
    const uint16_t count = static_cast<uint16_t>(threads);
    kiln_sim::barrier_at(barrier) = {0, 0, count, count};
    kiln_sim::watch_proxies();
}

static inline void kiln_mbarrier_expect(uint64_t *barrier, uint32_t bytes)
{
    kiln_sim::barrier_at(barrier).bytes += bytes;
}

static inline void kiln_mbarrier_arrive(uint64_t *barrier)
{
    if (kiln_sim::barrier_at(barrier).missing-- == 0)
        kiln_sim::refuse("too many threads arrive at an mbarrier before anyone waits for it");
}

/* Threads take turns here, so one cannot spin until others arrive. */
static inline bool kiln_mbarrier_try_wait(uint64_t *word, uint32_t parity)
{
    kiln_sim::Barrier &barrier = kiln_sim::barrier_at(word);
    if (barrier.parity != parity)
        return true;
    if (barrier.missing)
        kiln_sim::refuse("an mbarrier is awaited before %d of its threads arrive", barrier.missing);
    const uintptr_t batch = reinterpret_cast<uintptr_t>(word);
    const size_t bytes = kiln_sim::bulk_copies.current().land(batch, batch + 1);
    if (bytes != barrier.bytes)
        kiln_sim::refuse("an mbarrier expects %u bytes, but gets %zu", +barrier.bytes, bytes);
    barrier = {0, !parity, barrier.threads, barrier.threads};
    return true;
}

static inline void kiln_bulk_copy(void *to, const void *from, uint32_t bytes, uint64_t *barrier)
{
    if (bytes % 16)
        kiln_sim::refuse("a bulk copy takes a multiple of 16 bytes, not %u", bytes);
    kiln_sim::require_fence(to, bytes);
    kiln_sim::bulk_copies.current().start({to, from, bytes, reinterpret_cast<uintptr_t>(barrier)},
                                          16);
}

static inline void kiln_fence_proxy()
{
    kiln_sim::fence_proxies();
}

#endif
