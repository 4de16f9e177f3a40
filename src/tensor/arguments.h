/* The arguments of one call of a kernel: its sizes, its scalars and the memory of its tensors.
 *
 * Start with arguments_new(), give what is known, and let arguments_complete() work out the rest.
 */
#ifndef KILN_TENSOR_ARGUMENTS_H
#define KILN_TENSOR_ARGUMENTS_H

#include "ir/target.h"
#include "tensor/array.h"

typedef enum Guard {
    GUARD_NONE,
    GUARD_BYTES,      /* known bytes on both sides, for arguments_damage() */
    GUARD_PAGE_AFTER, /* the same, but the memory ends where a forbidden page begins */
    GUARD_PAGE_BEFORE /* or begins where one ends */
} Guard;

typedef enum Fill {
    FILL_NOTHING, /* an input that was not given is an error */
    FILL_PLAIN,   /* made up: floats near 1 in size, and subscripts that are in range */
    FILL_SPECIAL  /* some of them zeros, infinities, NaNs, extremes and subscripts out of range */
} Fill;

/* All zeros is what `kiln run` wants. */
typedef struct Setup {
    Guard guard;
    int misalign; /* elements past a multiple of 64 bytes; guard pages overrule it */
    bool poison;  /* outputs start as a telltale pattern, not as zeros */
    Fill fill;
    uint64_t seed;
    int offset; /* bytes to add to `misalign`, a multiple of any element's */
} Setup;

/* Where a tensor's elements lie. Its rank and dimensions are the Tensor's, so a complex pair is one
 * more dimension. */
typedef struct Buffer {
    char *data;   /* element [0, 0...]: what the kernel is passed */
    char *start;  /* the lowest element, which negative strides put before `data` */
    size_t bytes; /* from `start` to past the highest element; 0 if there is none */
    int64_t dims[MAX_RANK], strides[MAX_RANK];
    size_t before, after; /* guard bytes on each side */
} Buffer;

/* In elements from `data`. */
static inline int64_t buffer_offset(const Buffer *buffer, int rank, const int64_t *subscripts)
{
    int64_t offset = 0;
    for (int d = 0; d < rank; d++)
        offset += subscripts[d] * buffer->strides[d];
    return offset;
}

/* False only if no two elements share memory. */
bool buffer_may_overlap(const Buffer *buffer, int rank);

typedef struct Argument {
    const Tensor *tensor; /* or else */
    const Var *scalar;
    const Array *given; /* NULL if it was not */
    Buffer buffer;
    Value value; /* a scalar's, of its compute type */
} Argument;

typedef struct Arguments {
    const Kernel *kernel;
    Argument *params; /* one for each of the kernel's */
    int64_t *sizes;   /* likewise */
    bool *is_sized;   /* which of those are known so far */
} Arguments;

#define EACH_ARGUMENT(argument, arguments)         \
    for (Argument *argument = (arguments)->params; \
         argument < (arguments)->params + (arguments)->kernel->params.count; argument++)

Arguments *arguments_new(Context *ctx, const Kernel *kernel);

const char *argument_name(const Argument *argument);
bool argument_is_written(const Argument *argument);

/* NULL if the kernel has no such parameter. */
Argument *arguments_find(const Arguments *arguments, const char *name);

/* The memory of a checked kernel's record. */
int64_t *arguments_record(const Arguments *arguments);

/* Gives a tensor its contents, in its logical shape and declared type, or a scalar or size its
 * value, of rank 0. The data must last until arguments_complete(). Fails on an unknown name. */
void arguments_give(Context *ctx, Arguments *arguments, const char *name, const Array *array);

/* The same for a size or stride. */
void arguments_set_size(Context *ctx, Arguments *arguments, const char *name, int64_t size);

/* Infers the sizes left from the arrays given, and run-time strides as if dense. Scalars left take
 * their defaults. Fails, saying why, on a shape that disagrees, a size that nothing settles or a
 * requirement that does not hold. It allocates no tensor, so it also serves to ask for sizes. */
void arguments_resolve(Context *ctx, Arguments *arguments, Setup setup);

/* Resolves, then allocates and fills every tensor. The memory lasts as long as the context, and
 * forked children get private copies. */
void arguments_complete(Context *ctx, Arguments *arguments, Setup setup);

/* The same call on memory of its own, placed as `guard` and `misalign` say. */
Arguments *arguments_copy(Context *ctx, const Arguments *arguments, Setup setup);

/* Puts back what a kernel may have written, from the original of a copy or another copy of it. */
void arguments_restore(const Arguments *arguments, const Arguments *original);

/* Of a size or scalar, once they are resolved, or of an expression of those. A `tune` constant has
 * its default, and any other variable is 0. */
Value arguments_value(const Arguments *arguments, const Var *var);
Value arguments_evaluate(const Arguments *arguments, const Expr *expr);

/* The sizes and strides by name, once they are resolved. */
Config arguments_sizes(Context *ctx, const Arguments *arguments);

/* The source's first subscript along dimension `d` of a temporary, which now has `rank` dimensions:
 * batches come before its own. */
int64_t arguments_start(const Arguments *arguments, const Temporary *temporary, int rank, int d);

/* A tensor's contents, in its logical shape and declared type, under its name. */
Array arguments_read(Context *ctx, const Argument *argument);

/* NULL, or which tensor's guard bytes or gaps between elements were written. */
const char *arguments_damage(Context *ctx, const Arguments *arguments);

#endif
