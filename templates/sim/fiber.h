/* Stacks, and switching between them. swapcontext() would make a system call at every switch. */
#ifndef KILN_SIM_FIBER_H
#define KILN_SIM_FIBER_H

#include <stddef.h>
#include <sys/mman.h>

#include "sections.h"

#if defined(__SANITIZE_ADDRESS__)
#define KILN_SIM_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define KILN_SIM_ASAN 1
#endif
#endif

#ifdef KILN_SIM_ASAN
#include <sanitizer/asan_interface.h>
#endif

/* Pushes the registers that a call preserves, saves the stack pointer in `*from`, and pops the
 * registers from the stack `to`. */
extern "C" __attribute__((visibility("hidden"))) void kiln_sim_switch(void **from, void *to);

__asm__(KILN_SIM_FUNCTION("kiln_sim_switch")
#if defined(__x86_64__)
        R"(
    push %rbp
    push %rbx
    push %r12
    push %r13
    push %r14
    push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15
    pop %r14
    pop %r13
    pop %r12
    pop %rbx
    pop %rbp
    ret)"
#define KILN_SIM_SAVED_WORDS 8 /* with the return address, and a word to align the stack */
#define KILN_SIM_RETURN_WORD 6
#elif defined(__aarch64__)
        R"(
    stp x29, x30, [sp, #-160]!
    stp x19, x20, [sp, #16]
    stp x21, x22, [sp, #32]
    stp x23, x24, [sp, #48]
    stp x25, x26, [sp, #64]
    stp x27, x28, [sp, #80]
    stp d8, d9, [sp, #96]
    stp d10, d11, [sp, #112]
    stp d12, d13, [sp, #128]
    stp d14, d15, [sp, #144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x19, x20, [sp, #16]
    ldp x21, x22, [sp, #32]
    ldp x23, x24, [sp, #48]
    ldp x25, x26, [sp, #64]
    ldp x27, x28, [sp, #80]
    ldp d8, d9, [sp, #96]
    ldp d10, d11, [sp, #112]
    ldp d12, d13, [sp, #128]
    ldp d14, d15, [sp, #144]
    ldp x29, x30, [sp], #160
    ret)"
#define KILN_SIM_SAVED_WORDS 20
#define KILN_SIM_RETURN_WORD 1
#else
#error "The CUDA simulator runs on x86-64 and 64-bit Arm."
#endif
        "\n    .popsection");

namespace kiln_sim
{

constexpr size_t STACK_BYTES = 256 << 10;
constexpr size_t STACK_GUARD_BYTES = 64 << 10; /* a whole number of pages on any machine */

struct Fiber {
    void *stack_pointer; /* while it is not running */
    const void *stack;
    size_t stack_bytes;
    Fiber *next_idle;
};

/* The new fiber runs `entry` when first switched to. That must call fiber_arrive() and never
 * return. */
static inline bool fiber_create(Fiber *fiber, void (*entry)())
{
    void *memory = mmap(nullptr, STACK_GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    mprotect(memory, STACK_GUARD_BYTES, PROT_NONE);
    char *stack = static_cast<char *>(memory) + STACK_GUARD_BYTES;
    void **saved = reinterpret_cast<void **>(stack + STACK_BYTES) - KILN_SIM_SAVED_WORDS;
    saved[KILN_SIM_RETURN_WORD] = reinterpret_cast<void *>(entry);
    *fiber = {saved, stack, STACK_BYTES, nullptr};
    return true;
}

static inline void fiber_destroy(Fiber *fiber)
{
    char *stack = static_cast<char *>(const_cast<void *>(fiber->stack));
#ifdef KILN_SIM_ASAN
    __asan_unpoison_memory_region(stack, STACK_BYTES);
#endif
    munmap(stack - STACK_GUARD_BYTES, STACK_GUARD_BYTES + STACK_BYTES);
}

/* Completes a switch from `origin`. This is how ASan tells us where the caller's own stack is. */
static inline void fiber_arrive([[maybe_unused]] void *locals, [[maybe_unused]] Fiber *origin)
{
#ifdef KILN_SIM_ASAN
    __sanitizer_finish_switch_fiber(locals, &origin->stack, &origin->stack_bytes);
#endif
}

/* Returns when `to` switches back. */
static inline void fiber_switch(Fiber *from, Fiber *to)
{
    void *locals = nullptr;
#ifdef KILN_SIM_ASAN
    __sanitizer_start_switch_fiber(&locals, to->stack, to->stack_bytes);
#endif
    kiln_sim_switch(&from->stack_pointer, to->stack_pointer);
    fiber_arrive(locals, to);
}

} // namespace kiln_sim

#endif
