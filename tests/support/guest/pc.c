/* Runs a job on a bare PC, and stands in for the little of libc that generated code calls. */
#include <stddef.h>

#include "job.h"
#include "pc.h"

enum { CONSOLE_PORT = 0xe9, HEAP_ALIGNMENT = 16 };

_Static_assert(JOB_TENSOR_BYTES == PC_PAGE_BYTES, "a tensor has one page");
_Static_assert(PC_TENSORS + 2 * JOB_MAX_ARGUMENTS * PC_PAGE_BYTES <= PC_JOB, "too many tensors");

static size_t heap_used;
static int heap_blocks;

__attribute__((section(".text.entry"))) void pc_start(void)
{
    job_run((Job *)PC_JOB);
}

char *machine_tensor_end(int argument)
{
    return (char *)PC_TENSORS + (2 * argument + 1) * PC_PAGE_BYTES;
}

void machine_say(const char *text, int length)
{
    for (int i = 0; i < length; i++)
        __asm__ volatile("outb %0, %1" : : "a"(text[i]), "N"(CONSOLE_PORT));
}

void *malloc(size_t bytes)
{
    if (bytes > PC_TENSORS - PC_HEAP - heap_used)
        return NULL;
    char *block = (char *)PC_HEAP + heap_used;
    heap_used += (bytes + HEAP_ALIGNMENT - 1) / HEAP_ALIGNMENT * HEAP_ALIGNMENT;
    heap_blocks++;
    return block;
}

void free(void *block)
{
    if (block && --heap_blocks == 0)
        heap_used = 0;
}

void *memcpy(void *target, const void *source, size_t bytes)
{
    void *next = target;
    __asm__ volatile("rep movsb" : "+D"(next), "+S"(source), "+c"(bytes) : : "memory");
    return target;
}

void *memmove(void *target, const void *source, size_t bytes)
{
    volatile char *to = target;
    const char *from = source;
    for (size_t i = 0; i < bytes; i++) {
        size_t at = (const char *)target < from ? i : bytes - 1 - i;
        to[at] = from[at];
    }
    return target;
}

void *memset(void *target, int value, size_t bytes)
{
    void *next = target;
    __asm__ volatile("rep stosb" : "+D"(next), "+c"(bytes) : "a"(value) : "memory");
    return target;
}
