/* Shared memory and its proxies, alignment, cache hints and atomics. */
#ifndef KILN_SIM_MEMORY_H
#define KILN_SIM_MEMORY_H

#include <stdlib.h>
#include <string.h>

#include "block.h"
#include "intrinsics.h"
#include "sections.h"

namespace kiln_sim
{

/* In every byte, this makes a NaN of any float type. */
constexpr int POISON = 0xff;
constexpr size_t SHARED_LIMIT = 48 << 10;

/* The first thread of a block to pass a declaration poisons the variable and counts its size. */
static inline void declare_shared(char *start, char *end, uint64_t *latest_block)
{
    if (*latest_block == block.serial)
        return;
    *latest_block = block.serial;
    size_t bytes = reinterpret_cast<uintptr_t>(end) - reinterpret_cast<uintptr_t>(start);
#ifdef KILN_SIM_ASAN
    if (void *red_zone = __asan_region_is_poisoned(start, bytes))
        bytes = static_cast<size_t>(static_cast<char *>(red_zone) - start);
#endif
    memset(start, POISON, bytes);
    block.shared_bytes += bytes;
    if (block.shared_bytes > SHARED_LIMIT)
        refuse("the block needs %zu bytes of shared memory, and the limit is %zu",
               block.shared_bytes, SHARED_LIMIT);
}

/* The bulk copy engine reaches shared memory through another proxy than ldmatrix does, and only a
 * fence orders the two. The reader may run it after its ldmatrix, or the thread that starts the
 * copy may run it after a barrier. A copy over a row that had neither is refused. */
constexpr int ROW_BYTES = 16, MOST_UNFENCED = 256;

/* The rows that a thread has read since its latest fence, and the round of each. */
struct Unfenced {
    uint64_t fence_round;
    int count;
    struct {
        uintptr_t start;
        uint64_t round;
    } rows[MOST_UNFENCED];
};

static Unfenced unfenced[MAX_THREADS];

/* Only a block with an mbarrier can start bulk copies, so others keep no record. */
static uint64_t watched_block;

static inline void watch_proxies()
{
    for (int thread = 0; watched_block != block.serial && thread < block.thread_count; thread++)
        unfenced[thread].count = 0;
    watched_block = block.serial;
}

static inline void note_row(const void *row)
{
    if (watched_block != block.serial)
        return;
    Unfenced &own = unfenced[block.current];
    const uintptr_t start = reinterpret_cast<uintptr_t>(row);
    int i = 0;
    while (i < own.count && own.rows[i].start != start)
        i++;
    if (i == MOST_UNFENCED)
        refuse("the simulator has no room for more than %d rows read without a proxy fence", i);
    own.rows[i] = {start, block.rounds};
    own.count += i == own.count;
}

static inline void fence_proxies()
{
    unfenced[block.current].fence_round = block.rounds;
    unfenced[block.current].count = 0;
}

static inline void require_fence(const void *to, size_t bytes)
{
    const uintptr_t start = reinterpret_cast<uintptr_t>(to);
    for (int thread = 0; thread < block.thread_count; thread++) {
        for (int i = 0; i < unfenced[thread].count; i++) {
            const auto &row = unfenced[thread].rows[i];
            if (row.start < start + bytes && start < row.start + ROW_BYTES &&
                row.round >= unfenced[block.current].fence_round)
                refuse("a bulk copy overwrites a row that thread %d read with ldmatrix, and no "
                       "proxy fence is between them",
                       thread);
        }
    }
}

} // namespace kiln_sim

/* A macro cannot see the variable that follows it. So each gets a section of its own, and the
 * linker tells where that starts and ends. The declaration must begin with __shared__, and stand
 * within a function. */
#define __shared__ KILN_SIM_SHARED(__COUNTER__)
#define KILN_SIM_SHARED(number) KILN_SIM_SHARED_IN(number)
#define KILN_SIM_SHARED_IN(number)                                                      \
    extern char kiln_sim_start_##number[] KILN_SIM_START(DATA, "kiln_shared_" #number); \
    extern char kiln_sim_end_##number[] KILN_SIM_STOP(DATA, "kiln_shared_" #number);    \
    static uint64_t kiln_sim_block_##number;                                            \
    kiln_sim::declare_shared(kiln_sim_start_##number, kiln_sim_end_##number,            \
                             &kiln_sim_block_##number);                                 \
    static __attribute__((used)) KILN_SIM_DATA("kiln_shared_" #number)

/* With -fsanitize=alignment the compiler tests each access against its type, and calls this in
 * place of UBSan's own handler. That covers vectors that the file declares for itself. */
struct kiln_sim_access {
    const char *file;
    unsigned line, column;
    const void *type;
    unsigned char alignment_log2;
};

extern "C" __attribute__((weak, used, visibility("hidden"), no_sanitize("undefined"))) void
__ubsan_handle_type_mismatch_v1(void *description, void *pointer)
{
    const kiln_sim_access *access = static_cast<const kiln_sim_access *>(description);
    const unsigned alignment = 1U << access->alignment_log2;
    const unsigned excess = reinterpret_cast<uintptr_t>(pointer) % alignment;
    if (!kiln_sim::block.is_running) {
        fprintf(stderr, "%s:%u: bad pointer %p in host code\n", access->file, access->line,
                pointer);
        abort();
    }
    if (!excess)
        kiln_sim::refuse("bad pointer %p on line %u", pointer, access->line);
    kiln_sim::refuse("misaligned address on line %u: %u bytes past a multiple of %u", access->line,
                     excess, alignment);
}

template <typename T> static inline T __ldg(const T *place)
{
    return *place;
}

template <typename T> static inline T __ldcs(const T *place)
{
    return *place;
}

template <typename T> static inline void __stcs(T *place, T value)
{
    *place = value;
}

/* Only one thread runs at a time, so plain accesses are atomic and in order. */
static inline void __threadfence()
{
}

template <typename T, typename U> static inline T atomicCAS(T *place, U expected, U value)
{
    const T old = *place;
    if (old == static_cast<T>(expected))
        *place = static_cast<T>(value);
    return old;
}

template <typename T, typename U> static inline T atomicAdd(T *place, U value)
{
    const T old = *place;
    __builtin_add_overflow(old, static_cast<T>(value), place);
    return old;
}

template <typename U> static inline double atomicAdd(double *place, U value)
{
    const double old = *place;
    *place = old + value;
    return old;
}

/* The hardware flushes subnormals here, whatever it does elsewhere. */
template <typename U> static inline float atomicAdd(float *place, U value)
{
    const float old = *place;
    *place = kiln_sim::flush(kiln_sim::flush(old) + kiln_sim::flush(static_cast<float>(value)));
    return old;
}

#endif
