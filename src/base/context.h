/* One compilation's memory and its error.
 *
 * Everything is allocated from the context and freed with it. fail() records an error and unwinds
 * to the nearest context_try(), so code in between needs no error paths. Whatever is not memory (a
 * mapping, a handle) registers its release with context_defer(). */
#ifndef KILN_BASE_CONTEXT_H
#define KILN_BASE_CONTEXT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct Source {
    const char *name;
    const char *text;
    size_t length;
} Source;

typedef struct Position {
    const Source *source; /* NULL where no source is to blame */
    int offset;
} Position;

#define NOWHERE ((Position){NULL, 0})

typedef struct Diagnostic {
    Position position;
    char message[2048];
    char note[1024]; /* the likely fix, or empty */
    bool is_usage;   /* the command line was wrong, not the work */
} Diagnostic;

typedef struct Context {
    Diagnostic error;
    jmp_buf *escape;
    void (*uncaught)(struct Context *ctx); /* outside any context_try(); must not return */
    struct Chunk *chunks;
    struct Deferred *deferred;
    struct MapSlots *spare_slots[32]; /* belongs to base/map.c */
    struct ExprTable *exprs;          /* belongs to ir/expr.c */
    struct Library *library;          /* belongs to lang/ */
    int next_id;
    bool verifies; /* the IR after every stage; debug builds start with it set */
} Context;

/* NULL if there is no memory. */
Context *context_create(void);
void context_destroy(Context *ctx);

/* Runs `release(resource)` when the context is destroyed, the latest first. */
void context_defer(Context *ctx, void (*release)(void *), void *resource);

/* Runs `body`, and gives false if it failed; ctx->error then says why. Calls may nest. */
bool context_try(Context *ctx, void (*body)(Context *, void *), void *data);

/* Runs `body` with a context of its own, which is destroyed afterwards; its failure becomes this
 * context's. What it builds may point into `ctx`, but expressions of two contexts never mix. */
void context_scoped(Context *ctx, void (*body)(Context *, void *), void *data);

/* The same, but it gives false if `body` failed. */
bool context_try_scoped(Context *ctx, void (*body)(Context *, void *), void *data);

_Noreturn void fail(Context *ctx, Position position, const char *format, ...) PRINTF_LIKE(3);
_Noreturn void fail_with_note(Context *ctx, Position position, const char *note, const char *format,
                              ...) PRINTF_LIKE(4);
_Noreturn void fail_usage(Context *ctx, const char *format, ...) PRINTF_LIKE(2);

/* Passes on the error that context_try() caught. */
_Noreturn void fail_again(Context *ctx);

/* Zeroed, and aligned for any type. */
void *allocate(Context *ctx, size_t count, size_t size);
void *duplicate(Context *ctx, const void *data, size_t size);
#define NEW(ctx, Type) ((Type *)allocate(ctx, 1, sizeof(Type)))
#define NEW_ARRAY(ctx, Type, count) ((Type *)allocate(ctx, (size_t)(count), sizeof(Type)))

char *copy_text(Context *ctx, const char *text, size_t length);
char *copy_string(Context *ctx, const char *string);
char *format_text(Context *ctx, const char *format, ...) PRINTF_LIKE(2);
char *format_list(Context *ctx, const char *format, va_list arguments);
bool same_text(const char *a, const char *b);
bool starts_with(const char *text, const char *start);

/* A growing array; all zeros is an empty one. */
#define LIST(Type)           \
    struct {                 \
        Type *items;         \
        int count, capacity; \
    }

void *list_grow(Context *ctx, void *items, int count, int *capacity, size_t size);

/* The value must not itself push onto the same list. */
#define PUSH(ctx, list, ...)                                                                 \
    ((list).items =                                                                          \
         list_grow(ctx, (list).items, (list).count, &(list).capacity, sizeof *(list).items), \
     (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)

/* EACH (item, list): `item` points at each element in turn. */
#define EACH(item, list)                                   \
    for (__typeof__((list).items + 0) item = (list).items; \
         item && item < (list).items + (list).count; item++)

/* Pushes all of another list's elements. */
#define APPEND(ctx, list, more) \
    EACH (appended, more)       \
    PUSH(ctx, list, *appended)

void list_sort(void *items, int count, size_t size, int (*compare)(const void *, const void *));
#define SORT(list, compare) \
    list_sort((void *)(list).items, (list).count, sizeof *(list).items, compare)

typedef LIST(const char *) Names;

#endif
