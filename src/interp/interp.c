/* Running a kernel for its outputs, or for a reference that results are then compared with. */
#include <string.h>

#include "base/text.h"
#include "interp/action.h"
#include "interp/drift.h"
#include "interp/layer.h"
#include "interp/steps.h"
#include "ir/access.h"
#include "tensor/parts.h"

/* Mistakes gather at the edges, where tiles are ragged. */
enum { EDGE_LENGTH = 4 };

struct Reference {
    Expectation *parts; /* as arguments_parts() lists them */
};

typedef struct Job {
    const Arguments *arguments;
    ReferenceOptions options;
    Reference *reference;
    Probe probe;
    bool is_late;
} Job;

static int64_t element_count(const Argument *argument)
{
    return shape_count(argument->tensor->rank, argument->buffer.dims);
}

/* The outputs go to a copy first, since an element may be worked out from old values of others. */
static void run_and_store(Context *ctx, void *data)
{
    const Job *job = data;
    Interp interp = {ctx, job->arguments, job->options.config};
    run_kernel(&interp);
    Arguments results = *job->arguments;
    results.params =
        duplicate(ctx, results.params, (size_t)results.kernel->params.count * sizeof(Argument));
    EACH_ARGUMENT (result, &results) {
        Buffer *buffer = &result->buffer;
        if (!argument_is_written(result) || !buffer->bytes)
            continue;
        char *start = duplicate(ctx, buffer->start, buffer->bytes);
        buffer->data = start + (buffer->data - buffer->start);
        buffer->start = start;
    }
    Parts parts = arguments_parts(ctx, &results);
    EACH (result, parts) {
        if (!argument_is_written(result))
            continue;
        const Tensor *tensor = result->tensor;
        const Buffer *buffer = &result->buffer;
        Layer *layer = layer_top(&interp, tensor);
        int64_t count = element_count(result), at[MAX_RANK] = {0};
        for (int64_t i = 0; i < count; i++, shape_step(tensor->rank, buffer->dims, at))
            element_set(buffer->data, tensor->type, buffer_offset(buffer, tensor->rank, at),
                        layer_read(&interp, layer, at, tensor->type, false).value);
    }
    arguments_restore(job->arguments, &results);
}

void interp_run(Context *ctx, Arguments *arguments, Config config)
{
    Job job = {arguments, {config}};
    context_scoped(ctx, run_and_store, &job);
}

static void find_subscripts(const Argument *argument, int64_t element, int64_t *at)
{
    for (int d = argument->tensor->rank - 1; d >= 0; d--) {
        at[d] = element % argument->buffer.dims[d];
        element /= argument->buffer.dims[d];
    }
}

/* The first and the last, then any, but in each dimension often one near the end. */
static int64_t sample_element(Interp *interp, const Argument *argument, int64_t sample)
{
    if (sample < 2)
        return sample ? element_count(argument) - 1 : 0;
    int64_t element = 0;
    for (int d = 0; d < argument->tensor->rank; d++) {
        int64_t dim = argument->buffer.dims[d];
        bool at_edge = dim > EDGE_LENGTH && random_below(&interp->random, 4) == 0;
        element =
            (element + 1) * dim - 1 - random_below(&interp->random, at_edge ? EDGE_LENGTH : dim);
    }
    return element;
}

/* A fair sample of the elements that the programs that were run wrote. */
static void choose_written(Interp *interp, const Argument *argument, Expectation *expectation)
{
    const Layer *layer = layer_top(interp, argument->tensor);
    int64_t count = element_count(argument), seen = 0, at[MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++, shape_step(layer->tensor->rank, layer->buffer.dims, at)) {
        if (!layer_holds(layer, at))
            continue;
        int64_t slot = seen < expectation->count ? seen : random_below(&interp->random, seen + 1);
        if (slot < expectation->count)
            expectation->elements[slot].element = i;
        seen++;
    }
    expectation->count = seen < expectation->count ? seen : expectation->count;
}

static void fill_expectation(Interp *interp, const Argument *argument, Expectation *expectation)
{
    Layer *layer = layer_top(interp, argument->tensor);
    bool is_all = expectation->count == element_count(argument);
    if (layer->is_partial)
        choose_written(interp, argument, expectation);
    for (int64_t i = 0; i < expectation->count; i++) {
        Expected *expected = &expectation->elements[i];
        int64_t at[MAX_RANK];
        if (!layer->is_partial)
            expected->element = is_all ? i : sample_element(interp, argument, i);
        find_subscripts(argument, expected->element, at);
        expected->estimate = layer_read(interp, layer, at, layer->tensor->type, false);
    }
}

static bool stores_narrow_floats(Context *ctx, const Kernel *kernel)
{
    Exprs writes = block_accesses(ctx, kernel->body).writes;
    EACH (write, writes)
        if (type_is_float((*write)->tensor->type) && type_is_narrow((*write)->tensor->type))
            return true;
    return false;
}

static void probe_expectation(Interp *interp, const Argument *argument, Expectation *expectation)
{
    Layer *layer = layer_top(interp, argument->tensor);
    for (int64_t i = 0; type_is_float(argument->tensor->type) && i < expectation->count; i++) {
        int64_t at[MAX_RANK];
        find_subscripts(argument, expectation->elements[i].element, at);
        Estimate probed = layer_read(interp, layer, at, layer->tensor->type, false);
        if (interp->is_lost)
            probed = estimate_unknown(probed.value, TYPE_F64);
        note_drift(&expectation->elements[i], &probed);
    }
}

static void fill_reference(Context *ctx, void *data)
{
    Job *job = data;
    const Arguments *arguments = job->arguments;
    ReferenceOptions options = job->options;
    Leeway leeway = {true, options.flushes, stores_narrow_floats(ctx, arguments->kernel)};
    Interp interp = {ctx,
                     arguments,
                     options.config,
                     leeway,
                     job->probe ? 0 : options.samples,
                     {options.seed},
                     job->probe,
                     .deadline = options.deadline,
                     .is_late = &job->is_late};
    run_kernel(&interp);
    Expectation *expectations = job->reference->parts;
    Parts parts = arguments_parts(ctx, arguments);
    for (int i = 0; i < parts.count; i++)
        if (argument_is_written(&parts.items[i]))
            (job->probe ? probe_expectation : fill_expectation)(&interp, &parts.items[i],
                                                                &expectations[i]);
    for (int i = 0; interp.is_lost && !job->probe && i < parts.count; i++)
        expectations[i].count = 0;
}

static bool needs_probes(const Job *job, Parts parts)
{
    bool has_loop = false, is_wide = false;
    EACH (stmt, job->arguments->kernel->body)
        has_loop |= (*stmt)->kind == STMT_FOR;
    for (int i = 0; has_loop && i < parts.count; i++)
        is_wide |= is_too_wide(&job->reference->parts[i], parts.items[i].tensor->type);
    return is_wide;
}

static void work_out_reference(Context *ctx, void *data)
{
    Job *job = data;
    Parts parts = arguments_parts(ctx, job->arguments);
    context_scoped(ctx, fill_reference, job);
    if (job->options.is_hurried || !needs_probes(job, parts))
        return;
    for (job->probe = PROBE_LOW; job->probe < PROBE_COUNT; job->probe++)
        context_scoped(ctx, fill_reference, job);
    for (int i = 0; i < parts.count; i++)
        if (type_is_float(parts.items[i].tensor->type))
            narrow_to_drift(&job->reference->parts[i], parts.items[i].tensor->type);
}

Reference *reference_new(Context *ctx, const Arguments *arguments, ReferenceOptions options)
{
    Job job = {arguments, options, NEW(ctx, Reference)};
    Parts parts = arguments_parts(ctx, arguments);
    job.reference->parts = NEW_ARRAY(ctx, Expectation, parts.count);
    EACH (part, parts) {
        Expectation *expectation = &job.reference->parts[part - parts.items];
        if (argument_is_written(part)) {
            int64_t all = element_count(part);
            expectation->count =
                options.samples > 0 && options.samples < all ? options.samples : all;
            expectation->elements = NEW_ARRAY(ctx, Expected, expectation->count);
        } else if (options.samples == 0) {
            expectation->input = arguments_read(ctx, part);
        }
    }
    if (!context_try(ctx, work_out_reference, &job) && !job.is_late)
        fail_again(ctx);
    return job.is_late ? NULL : job.reference;
}

static const char *describe(Context *ctx, const Argument *argument, const int64_t *at, Value actual,
                            const Estimate *estimate)
{
    const Tensor *tensor = argument->tensor;
    Type type = tensor->type;
    int rank = tensor_declared_rank(argument->tensor);
    Text text = {ctx};
    if (rank < tensor->rank)
        text_add(&text, at[rank] ? "the imaginary part of " : "the real part of ");
    text_format(&text, "%s%s is %s, but should be %s", tensor->name, shape_text(ctx, rank, at),
                value_text(ctx, actual, type == TYPE_BOOL ? TYPE_U8 : type),
                value_text(ctx, estimate->value, type));
    if (!estimate->is_exact)
        text_format(&text, " (or from %s to %s%s)", value_text(ctx, estimate->low, type),
                    value_text(ctx, estimate->high, type), estimate->may_be_nan ? ", or nan" : "");
    return text_string(&text);
}

static const char *compare_elements(Context *ctx, const Argument *argument,
                                    const Expectation *expectation)
{
    const char *first = NULL;
    long long wrong = 0;
    for (int64_t i = 0; i < expectation->count; i++) {
        const Expected *expected = &expectation->elements[i];
        Type type = argument->tensor->type;
        int64_t at[MAX_RANK] = {0};
        find_subscripts(argument, expected->element, at);

        /* A bool is read as its byte, which must be 0 or 1. */
        Value actual = element_get(argument->buffer.data, type == TYPE_BOOL ? TYPE_U8 : type,
                                   buffer_offset(&argument->buffer, argument->tensor->rank, at));
        if (!estimate_allows(&expected->estimate, type_info[type].compute, actual) && !wrong++)
            first = describe(ctx, argument, at, actual, &expected->estimate);
    }
    if (wrong <= 1)
        return first;
    return format_text(ctx, "%s; %lld of the %lld elements checked are wrong", first, wrong,
                       (long long)expectation->count);
}

const char *reference_mismatch(Context *ctx, const Reference *reference, const Arguments *result)
{
    Parts parts = arguments_parts(ctx, result);
    EACH (argument, parts) {
        const Expectation *expectation = &reference->parts[argument - parts.items];
        const Array *input = &expectation->input;
        if (input->data &&
            memcmp(arguments_read(ctx, argument).data, input->data, array_bytes(input)) != 0)
            return format_text(ctx, "the input '%s' was written", input->name);
        const char *mismatch = compare_elements(ctx, argument, expectation);
        if (mismatch)
            return mismatch;
    }
    return arguments_damage(ctx, result);
}
