/* The memory of a call's tensors: its placement and guards, and the layout that strides ask for. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/system.h"
#include "tensor/arguments.h"
#include "tensor/fill.h"

enum {
    ALIGNMENT = 64,
    GUARD_LENGTH = 256,
    GUARD_BYTE = 0xfd, /* a huge float, so that reading one shows too */
    POISON_BYTE = 0x7b /* huge as well, and not a NaN, which many results rightly are */
};

/* Elements are apart if each stride steps over everything that the smaller ones reach. */
bool buffer_may_overlap(const Buffer *buffer, int rank)
{
    if (shape_count(rank, buffer->dims) == 0)
        return false;
    for (int d = 0; d < rank; d++) {
        if (buffer->dims[d] == 1)
            continue;
        int64_t reach = 0, stride = llabs(buffer->strides[d]);
        for (int other = 0; other < rank; other++)
            if (other != d && buffer->dims[other] > 1 && llabs(buffer->strides[other]) <= stride)
                reach += (buffer->dims[other] - 1) * llabs(buffer->strides[other]);
        if (stride <= reach)
            return true;
    }
    return false;
}

static size_t element_bytes(const Argument *argument)
{
    return (size_t)type_info[argument->tensor->type].bytes;
}

/* Sets `bytes`, and gives how many of them lie before element [0, 0...]. */
static size_t measure(Context *ctx, Argument *argument)
{
    Buffer *buffer = &argument->buffer;
    const double limit = 0x1p56;
    int64_t below = 0, above = 0;
    buffer->bytes = 0;
    if (shape_count(argument->tensor->rank, buffer->dims) == 0)
        return 0;
    for (int d = 0; d < argument->tensor->rank; d++) {
        double reach = (double)(buffer->dims[d] - 1) * (double)buffer->strides[d];
        if (reach > limit || reach < -limit)
            fail(ctx, NOWHERE, "'%s' spans more memory than can be addressed",
                 argument->tensor->name);
        *(reach < 0 ? &below : &above) += llabs((buffer->dims[d] - 1) * buffer->strides[d]);
    }
    buffer->bytes = (size_t)(below + above + 1) * element_bytes(argument);
    return (size_t)below * element_bytes(argument);
}

typedef struct Mapping {
    char *start;
    size_t bytes;
} Mapping;

static void unmap(void *resource)
{
    Mapping *mapping = resource;
    munmap(mapping->start, mapping->bytes);
}

/* Zeroed pages between two forbidden ones. Those that are never touched cost nothing. */
static Mapping map_pages(Context *ctx, const char *name, size_t wanted)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = (wanted + page - 1) / page * page;
    Mapping *whole = NEW(ctx, Mapping);
    whole->bytes = bytes + 2 * page;
    whole->start = reserve_pages(whole->bytes);
    if (whole->start)
        context_defer(ctx, unmap, whole);
    if (!whole->start || mprotect(whole->start + page, bytes, PROT_READ | PROT_WRITE) != 0)
        fail(ctx, NOWHERE, "cannot allocate %zu bytes for '%s': %s", wanted, name, strerror(errno));
    return (Mapping){whole->start + page, bytes};
}

static void place(Context *ctx, Argument *argument, Setup setup)
{
    Buffer *buffer = &argument->buffer;
    size_t origin = measure(ctx, argument);
    const Tensor *tensor = argument->tensor;
    int64_t element = tensor->layout ? tensor->layout->bytes : type_info[tensor->declared].bytes;
    size_t shift = (size_t)setup.misalign * (size_t)element + (size_t)setup.offset;
    size_t padding = (shift + ALIGNMENT - origin % ALIGNMENT) % ALIGNMENT;
    size_t guard = setup.guard == GUARD_NONE ? 0 : GUARD_LENGTH;
    Mapping pages = map_pages(ctx, argument->tensor->name, ALIGNMENT + 2 * guard + buffer->bytes);

    buffer->before = setup.guard == GUARD_PAGE_BEFORE ? 0 : guard;
    buffer->after = setup.guard == GUARD_PAGE_AFTER ? 0 : guard;
    if (setup.guard == GUARD_PAGE_AFTER)
        buffer->start = pages.start + pages.bytes - buffer->bytes;
    else
        buffer->start = pages.start + (setup.guard == GUARD_PAGE_BEFORE ? 0 : guard + padding);
    buffer->data = buffer->start + origin;
    if (guard)
        memset(buffer->start - buffer->before, GUARD_BYTE,
               buffer->before + buffer->bytes + buffer->after);
}

/* A tensor's elements in row-major order, as runs that are contiguous in memory. */
typedef struct Runs {
    const Argument *argument;
    int rank; /* of the dimensions outside a run */
    size_t bytes;
    int64_t left;
    int64_t subscripts[MAX_RANK];
} Runs;

static Runs runs_of(const Argument *argument)
{
    const Buffer *buffer = &argument->buffer;
    int rank = argument->tensor->rank;
    int64_t length = 1;
    while (rank > 0 && (buffer->strides[rank - 1] == length || buffer->dims[rank - 1] == 1))
        length *= buffer->dims[--rank];
    return (Runs){argument, rank, (size_t)length * element_bytes(argument),
                  length ? shape_count(rank, buffer->dims) : 0};
}

/* NULL after the last. */
static char *next_run(Runs *runs)
{
    if (runs->left-- <= 0)
        return NULL;
    const Buffer *buffer = &runs->argument->buffer;
    int64_t offset = buffer_offset(buffer, runs->rank, runs->subscripts);
    shape_step(runs->rank, buffer->dims, runs->subscripts);
    return buffer->data + offset * (int64_t)element_bytes(runs->argument);
}

static void set_bytes(const Argument *argument, int byte)
{
    Runs runs = runs_of(argument);
    for (char *run = next_run(&runs); run; run = next_run(&runs))
        memset(run, byte, runs.bytes);
}

Array arguments_read(Context *ctx, const Argument *argument)
{
    Array array = array_new(ctx, argument->tensor->declared, tensor_declared_rank(argument->tensor),
                            argument->buffer.dims);
    array.name = argument->tensor->name;
    char *to = array.data;
    Runs runs = runs_of(argument);
    for (char *run = next_run(&runs); run; run = next_run(&runs), to += runs.bytes)
        memcpy(to, run, runs.bytes);
    return array;
}

static void lay_out(Context *ctx, const Argument *argument)
{
    const Array *given = argument->given;
    const char *from = given->data;
    Runs runs = runs_of(argument);
    for (char *run = next_run(&runs); run; run = next_run(&runs), from += runs.bytes)
        memcpy(run, from, runs.bytes);
    if (buffer_may_overlap(&argument->buffer, argument->tensor->rank) &&
        memcmp(arguments_read(ctx, argument).data, given->data, array_bytes(given)) != 0)
        fail(ctx, NOWHERE,
             "the strides %s make elements of '%s' share memory, but their values differ",
             shape_text(ctx, given->rank, argument->buffer.strides), argument->tensor->name);
}

static void fill(Context *ctx, const Arguments *arguments, const Argument *argument, Setup setup)
{
    /* A bool has no value to spare for poison. */
    bool is_bool = argument->tensor->type == TYPE_BOOL;
    if (argument->given)
        lay_out(ctx, argument);
    else if (argument->tensor->role != ROLE_OUTPUT || (setup.poison && is_bool))
        fill_made_up(ctx, arguments, argument, setup);
    else if (setup.poison || setup.guard != GUARD_NONE)
        set_bytes(argument, setup.poison ? POISON_BYTE : 0);
}

void arguments_complete(Context *ctx, Arguments *arguments, Setup setup)
{
    arguments_resolve(ctx, arguments, setup);
    EACH_ARGUMENT (argument, arguments) {
        if (argument->tensor) {
            place(ctx, argument, setup);
            fill(ctx, arguments, argument, setup);
        }
    }
}

static void copy_elements(const Argument *to, const Argument *from)
{
    Runs runs = runs_of(from);
    for (char *run = next_run(&runs); run; run = next_run(&runs))
        memcpy(to->buffer.data + (run - from->buffer.data), run, runs.bytes);
}

Arguments *arguments_copy(Context *ctx, const Arguments *arguments, Setup setup)
{
    int count = arguments->kernel->params.count;
    Arguments *copy = duplicate(ctx, arguments, sizeof *arguments);
    copy->params = duplicate(ctx, arguments->params, (size_t)count * sizeof(Argument));
    for (int i = 0; i < count; i++) {
        if (copy->params[i].tensor) {
            place(ctx, &copy->params[i], setup);
            copy_elements(&copy->params[i], &arguments->params[i]);
        }
    }
    return copy;
}

void arguments_restore(const Arguments *arguments, const Arguments *original)
{
    for (int i = 0; i < arguments->kernel->params.count; i++)
        if (argument_is_written(&arguments->params[i]))
            copy_elements(&arguments->params[i], &original->params[i]);
}

static bool is_untouched(const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)bytes[i] != GUARD_BYTE)
            return false;
    return true;
}

/* Blanks the elements in a copy, which leaves only the gaps. */
static bool gaps_are_untouched(Context *ctx, const Argument *argument)
{
    const Buffer *buffer = &argument->buffer;
    if (runs_of(argument).bytes == buffer->bytes)
        return true;
    Argument copy = *argument;
    copy.buffer.start = duplicate(ctx, buffer->start, buffer->bytes);
    copy.buffer.data = copy.buffer.start + (buffer->data - buffer->start);
    set_bytes(&copy, GUARD_BYTE);
    return is_untouched(copy.buffer.start, buffer->bytes);
}

const char *arguments_damage(Context *ctx, const Arguments *arguments)
{
    EACH_ARGUMENT (argument, arguments) {
        const Buffer *buffer = &argument->buffer;
        const char *where = NULL;
        if (!buffer->before && !buffer->after)
            continue;
        if (!is_untouched(buffer->start - buffer->before, buffer->before))
            where = "before";
        else if (!is_untouched(buffer->start + buffer->bytes, buffer->after))
            where = "after";
        else if (!gaps_are_untouched(ctx, argument))
            where = "between the elements of";
        if (where)
            return format_text(ctx, "memory %s '%s' was written", where, argument->tensor->name);
    }
    return NULL;
}
