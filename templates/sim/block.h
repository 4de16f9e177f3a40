/* Runs the threads of one block, with its barriers and the meetings within its warps.
 *
 * Each warp runs as far as it can before the next one starts, and each thread likewise within its
 * warp. That is as far from lockstep as CUDA allows, so a missing barrier shows, in this order or
 * in the reverse one. A thread needs a stack of its own only while it waits: a kernel that never
 * waits runs as a plain loop on one fiber. */
#ifndef KILN_SIM_BLOCK_H
#define KILN_SIM_BLOCK_H

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include "fiber.h"
#include "vectors.h"

static uint3 threadIdx, blockIdx;
static dim3 blockDim, gridDim;
constexpr int warpSize = 32;

/* Weak, so that several simulated files link together. */
__attribute__((weak)) char kiln_sim_message[512];

/* Why the latest launch was refused, or "". */
extern "C" __attribute__((weak)) const char *kiln_sim_refusal()
{
    return kiln_sim_message;
}

namespace kiln_sim
{

constexpr int MAX_THREADS = 1024;
constexpr int MAX_WARPS = MAX_THREADS / warpSize;

/* A warp-wide operation: a shuffle, a vote, a matrix instruction. It runs once, when all its lanes
 * have come, on the record that each of them brought; a lane that takes no part has nullptr. */
using Collective = void (*)(void *const records[warpSize]);

struct Thread {
    uint3 index;
    Fiber *fiber; /* nullptr before it starts and after it ends */
    Collective collective;
    unsigned mask;
    void *record;
};

/* Sets of lanes. */
struct Warp {
    unsigned live, ready, meeting;
};

static struct {
    void (*kernel)(void *);
    void *arguments;
    bool is_running, is_reversed;
    int thread_count, warp_count;
    Thread threads[MAX_THREADS];

    uint64_t serial; /* counts the blocks of all launches */
    uint64_t rounds; /* counts their starts and the barriers that they pass */
    size_t shared_bytes, dynamic_bytes;
    Warp warps[MAX_WARPS];
    int warps_passed; /* since the latest barrier */
    int current;
    int at_barrier, barrier_line, ended;

    Fiber scheduler, fibers[MAX_THREADS];
    Fiber *idle;
    int fiber_count;
} block;

static inline bool is_refused()
{
    return kiln_sim_message[0] != '\0';
}

static inline void note_refusal(const char *place, const char *format, va_list arguments)
{
    int length = snprintf(kiln_sim_message, sizeof kiln_sim_message, "%s", place);
    vsnprintf(kiln_sim_message + length, sizeof kiln_sim_message - length, format, arguments);
}

__attribute__((format(printf, 1, 2))) static inline void refuse_launch(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    note_refusal("", format, arguments);
    va_end(arguments);
}

/* From within a kernel. The launch ends here. */
[[noreturn]] __attribute__((format(printf, 1, 2), cold)) static inline void
refuse(const char *format, ...)
{
    char place[64];
    snprintf(place, sizeof place, "block %u, thread %d: ", blockIdx.x, block.current);
    va_list arguments;
    va_start(arguments, format);
    note_refusal(place, format, arguments);
    va_end(arguments);
    for (;;)
        fiber_switch(block.threads[block.current].fiber, &block.scheduler);
}

static inline void require_alignment(const void *pointer, size_t alignment, const char *what)
{
    if (const size_t excess = reinterpret_cast<uintptr_t>(pointer) % alignment)
        refuse("%s is %zu bytes past a multiple of %zu", what, excess, alignment);
}

static inline unsigned lane_bit(int thread)
{
    return 1U << thread % warpSize;
}

/* The thread whose turn it is, or -1 if none can run. */
static inline int next_thread()
{
    for (; block.warps_passed < block.warp_count; block.warps_passed++) {
        int passed = block.warps_passed;
        int warp = block.is_reversed ? block.warp_count - 1 - passed : passed;
        if (unsigned ready = block.warps[warp].ready)
            return warp * warpSize +
                   (block.is_reversed ? warpSize - 1 - __builtin_clz(ready) : __builtin_ctz(ready));
    }
    return -1;
}

static inline void make_current(int thread, Fiber *fiber)
{
    block.warps[thread / warpSize].ready &= ~lane_bit(thread);
    block.threads[thread].fiber = fiber;
    block.current = thread;
    threadIdx = block.threads[thread].index;
}

/* Holds the meeting that `thread` waits for, if every lane of its mask has come or has ended. */
static inline void try_meeting(int thread)
{
    Warp &warp = block.warps[thread / warpSize];
    const Thread &caller = block.threads[thread];
    const unsigned lanes = caller.mask & warp.live;
    if ((warp.meeting & lanes) != lanes)
        return;
    void *records[warpSize] = {};
    for (int lane = 0; lane < warpSize; lane++) {
        const Thread &other = block.threads[thread - thread % warpSize + lane];
        if (!(lanes & lane_bit(lane)))
            continue;
        if (other.mask != caller.mask || other.collective != caller.collective)
            return;
        records[lane] = other.record;
    }
    caller.collective(records);
    warp.meeting &= ~lanes;
    warp.ready |= lanes;
}

static inline void wait_for_turn()
{
    fiber_switch(block.threads[block.current].fiber, &block.scheduler);
}

/* Waits for the lanes of `mask`, and for `collective` to have run on all their records. */
static inline void meet(unsigned mask, Collective collective, void *record)
{
    if (!(mask & lane_bit(block.current)))
        refuse("its own lane is not in the mask %#x of a warp-wide operation", mask);
    Thread &thread = block.threads[block.current];
    thread.collective = collective;
    thread.mask = mask;
    thread.record = record;
    block.warps[block.current / warpSize].meeting |= lane_bit(block.current);
    try_meeting(block.current);
    wait_for_turn();
}

static inline void wait_at_barrier(int line)
{
    if (block.at_barrier++ && line != block.barrier_line)
        refuse("divergent barrier: this __syncthreads() is on line %d, but others wait on line %d",
               line, block.barrier_line);
    block.barrier_line = line;
    wait_for_turn();
}

static inline void end_thread()
{
    const int first = block.current - block.current % warpSize;
    Warp &warp = block.warps[first / warpSize];
    warp.live &= ~lane_bit(block.current);
    for (int lane = 0; warp.meeting && lane < warpSize; lane++)
        if (warp.meeting & lane_bit(lane))
            try_meeting(first + lane);
    block.threads[block.current].fiber = nullptr;
    block.ended++;
}

static inline void fiber_main()
{
    fiber_arrive(nullptr, &block.scheduler);
    Fiber *self = block.threads[block.current].fiber;
    for (;;) {
        block.kernel(block.arguments);
        end_thread();
        const int next = next_thread();
        if (next >= 0 && !block.threads[next].fiber) {
            make_current(next, self);
        } else {
            self->next_idle = block.idle;
            block.idle = self;
            fiber_switch(self, &block.scheduler);
        }
    }
}

static inline Fiber *take_fiber()
{
    if (Fiber *fiber = block.idle) {
        block.idle = fiber->next_idle;
        return fiber;
    }
    if (fiber_create(&block.fibers[block.fiber_count], fiber_main))
        return &block.fibers[block.fiber_count++];
    refuse_launch("the simulator has no memory for a thread's stack");
    return nullptr;
}

__attribute__((destructor)) static void drop_fibers()
{
    while (block.fiber_count)
        fiber_destroy(&block.fibers[--block.fiber_count]);
    block.idle = nullptr;
}

static inline void run_until_all_wait()
{
    block.at_barrier = block.warps_passed = 0;
    block.rounds++;
    for (int warp = 0; warp < block.warp_count; warp++)
        block.warps[warp].ready = block.warps[warp].live;
    for (int thread; !is_refused() && (thread = next_thread()) >= 0;) {
        Fiber *fiber = block.threads[thread].fiber ? block.threads[thread].fiber : take_fiber();
        if (fiber) {
            make_current(thread, fiber);
            fiber_switch(&block.scheduler, fiber);
        }
    }
}

static inline void refuse_stuck_block()
{
    for (int warp = 0; warp < block.warp_count; warp++) {
        if (unsigned meeting = block.warps[warp].meeting) {
            const int thread = warp * warpSize + __builtin_ctz(meeting);
            refuse_launch("block %u, thread %d: divergent shuffle or vote: some lanes of its mask "
                          "%#x wait elsewhere",
                          blockIdx.x, thread, block.threads[thread].mask);
            return;
        }
    }
    refuse_launch("block %u: divergent barrier: %d threads wait at the __syncthreads() on line %d, "
                  "but %d have ended",
                  blockIdx.x, block.at_barrier, block.barrier_line, block.ended);
}

static inline void run_block()
{
    block.serial++;
    block.shared_bytes = block.dynamic_bytes;
    block.ended = 0;
    for (int warp = 0; warp < block.warp_count; warp++) {
        const int lanes = block.thread_count - warp * warpSize;
        block.warps[warp] = {lanes < warpSize ? lane_bit(lanes) - 1 : ~0U, 0, 0};
    }
    do
        run_until_all_wait();
    while (!is_refused() && block.at_barrier == block.thread_count);
    if (!is_refused() && block.ended < block.thread_count)
        refuse_stuck_block();
}

} // namespace kiln_sim

static inline void __syncthreads(int line = __builtin_LINE())
{
    kiln_sim::wait_at_barrier(line);
}

#endif
