/* Shared memory, alignment, cache hints and atomics. */
#ifndef KILN_SIM_MEMORY_H
#define KILN_SIM_MEMORY_H

#include <stdlib.h>
#include <string.h>

#include "block.h"
#include "intrinsics.h"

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

} // namespace kiln_sim

/* A macro cannot see the variable that follows it. So each gets a section of its own, and the
 * linker tells where that starts and ends. The declaration must begin with __shared__, and stand
 * within a function. */
#define __shared__ KILN_SIM_SHARED(__COUNTER__)
#define KILN_SIM_SHARED(number) KILN_SIM_SHARED_IN(number)
#define KILN_SIM_SHARED_IN(number)                                                 \
    extern char kiln_sim_start_##number[] __asm__("__start_kiln_shared_" #number); \
    extern char kiln_sim_end_##number[] __asm__("__stop_kiln_shared_" #number);    \
    static uint64_t kiln_sim_block_##number;                                       \
    kiln_sim::declare_shared(kiln_sim_start_##number, kiln_sim_end_##number,       \
                             &kiln_sim_block_##number);                            \
    static __attribute__((used, section("kiln_shared_" #number)))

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
