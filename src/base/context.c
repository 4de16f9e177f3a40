/* The arena and the unwinding of errors. */
#include "base/context.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ASan sees only whole chunks, unless it is told of each allocation and the gap after it. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HAS_ASAN
#endif
#endif
#if defined(HAS_ASAN) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) ((void)0)
enum { GAP_BYTES = 0 };
#endif

enum { CHUNK_BYTES = 64 << 10 };

typedef struct Chunk {
    struct Chunk *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
} Chunk;

typedef struct Deferred {
    struct Deferred *next;
    void (*release)(void *);
    void *resource;
} Deferred;

Context *context_create(void)
{
    Context *ctx = calloc(1, sizeof(Context));
#ifdef KILN_DEBUG
    if (ctx)
        ctx->verifies = true;
#endif
    return ctx;
}

void context_destroy(Context *ctx)
{
    if (!ctx)
        return;
    for (Deferred *deferred = ctx->deferred; deferred; deferred = deferred->next)
        deferred->release(deferred->resource);
    while (ctx->chunks) {
        Chunk *chunk = ctx->chunks;
        ctx->chunks = chunk->next;
        free(chunk);
    }
    free(ctx);
}

void context_defer(Context *ctx, void (*release)(void *), void *resource)
{
    Deferred *deferred = NEW(ctx, Deferred);
    *deferred = (Deferred){ctx->deferred, release, resource};
    ctx->deferred = deferred;
}

bool context_try(Context *ctx, void (*body)(Context *, void *), void *data)
{
    jmp_buf here;
    jmp_buf *outer = ctx->escape;
    ctx->escape = &here;
    if (setjmp(here)) {
        ctx->escape = outer;
        return false;
    }
    body(ctx, data);
    ctx->escape = outer;
    return true;
}

/* The source that an error points into, copied so that it outlives the context that read it. */
static const Source *copy_source(Context *ctx, const Source *source)
{
    Source *copy = NEW(ctx, Source);
    copy->name = copy_string(ctx, source->name);
    copy->text = copy_text(ctx, source->text, source->length);
    copy->length = source->length;
    return copy;
}

bool context_try_scoped(Context *ctx, void (*body)(Context *, void *), void *data)
{
    Context *inner = context_create();
    if (!inner)
        fail(ctx, NOWHERE, "out of memory");
    inner->verifies = ctx->verifies;
    bool ok = context_try(inner, body, data);
    if (!ok) {
        ctx->error = inner->error;
        if (ctx->error.position.source)
            ctx->error.position.source = copy_source(ctx, ctx->error.position.source);
    }
    context_destroy(inner);
    return ok;
}

void context_scoped(Context *ctx, void (*body)(Context *, void *), void *data)
{
    if (!context_try_scoped(ctx, body, data))
        fail_again(ctx);
}

/* Goes through a copy, because an argument may be the previous message. */
static void record(Context *ctx, Position position, const char *note, const char *format,
                   va_list arguments)
{
    Diagnostic error = {.position = position};
    vsnprintf(error.message, sizeof error.message, format, arguments);
    snprintf(error.note, sizeof error.note, "%s", note ? note : "");
    ctx->error = error;
}

void fail_again(Context *ctx)
{
    if (!ctx->escape)
        ctx->uncaught(ctx);
    longjmp(*ctx->escape, 1);
}

void fail(Context *ctx, Position position, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    record(ctx, position, NULL, format, arguments);
    va_end(arguments);
    fail_again(ctx);
}

void fail_with_note(Context *ctx, Position position, const char *note, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    record(ctx, position, note, format, arguments);
    va_end(arguments);
    fail_again(ctx);
}

void fail_usage(Context *ctx, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    record(ctx, NOWHERE, NULL, format, arguments);
    va_end(arguments);
    ctx->error.is_usage = true;
    fail_again(ctx);
}

/* A large request gets a chunk of its own, behind the one being filled. */
static Chunk *add_chunk(Context *ctx, size_t bytes)
{
    bool is_large = bytes > CHUNK_BYTES / 4;
    size_t size = is_large ? bytes : CHUNK_BYTES;
    Chunk *chunk = calloc(1, sizeof(Chunk) + size);
    if (!chunk)
        fail(ctx, NOWHERE, "out of memory (%zu bytes wanted)", bytes);
    Chunk **link = is_large && ctx->chunks ? &ctx->chunks->next : &ctx->chunks;
    ASAN_POISON_MEMORY_REGION(chunk->bytes, size);
    chunk->size = size;
    chunk->next = *link;
    *link = chunk;
    return chunk;
}

void *allocate(Context *ctx, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        fail(ctx, NOWHERE, "out of memory (%zu items of %zu bytes wanted)", count, size);
    bytes = (bytes + GAP_BYTES + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    Chunk *chunk = ctx->chunks;
    if (!chunk || chunk->size - chunk->used < bytes)
        chunk = add_chunk(ctx, bytes);
    void *memory = chunk->bytes + chunk->used;
    chunk->used += bytes;
    ASAN_UNPOISON_MEMORY_REGION(memory, count * size);
    return memory;
}

void *duplicate(Context *ctx, const void *data, size_t size)
{
    void *copy = allocate(ctx, 1, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *copy_text(Context *ctx, const char *text, size_t length)
{
    char *copy = allocate(ctx, 1, length + 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *copy_string(Context *ctx, const char *string)
{
    return copy_text(ctx, string, strlen(string));
}

/* Most texts are short, and are formatted only once. */
char *format_list(Context *ctx, const char *format, va_list arguments)
{
    char brief[256];
    va_list again;
    va_copy(again, arguments);
    size_t length = (size_t)vsnprintf(brief, sizeof brief, format, again);
    va_end(again);
    if (length < sizeof brief)
        return copy_text(ctx, brief, length);
    char *text = allocate(ctx, 1, length + 1);
    vsnprintf(text, length + 1, format, arguments);
    return text;
}

char *format_text(Context *ctx, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(ctx, format, arguments);
    va_end(arguments);
    return text;
}

bool same_text(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

void *list_grow(Context *ctx, void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 4;
    void *larger = allocate(ctx, (size_t)*capacity, size);
    return count ? memcpy(larger, items, (size_t)count * size) : larger;
}

/* An empty list's items are NULL, which qsort() does not allow. */
void list_sort(void *items, int count, size_t size, int (*compare)(const void *, const void *))
{
    if (count)
        qsort(items, (size_t)count, size, compare);
}
