/* Running a kernel for its outputs, or for a reference that results are then compared with. */
#include <string.h>

#include "base/text.h"
#include "interp/action.h"
#include "interp/layer.h"
#include "interp/steps.h"

/* Mistakes gather at the edges, where tiles are ragged. */
enum { EDGE_LENGTH = 4 };

typedef struct Expected {
    int64_t element; /* in row-major order */
    Estimate estimate;
} Expected;

/* For one parameter. */
typedef struct Expectation {
    Expected *elements;
    int64_t count;
    Array input; /* a copy of what must not change; without data if that goes unchecked */
} Expectation;

struct Reference {
    Expectation *params;
};

typedef struct Job {
    const Arguments *arguments;
    ReferenceOptions options;
    Reference *reference;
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
        if (!argument_is_written(result))
            continue;
        const Tensor *tensor = result->tensor;
        Buffer *buffer = &result->buffer;
        Layer *layer = layer_top(&interp, tensor);
        buffer->data = (char *)allocate(ctx, 1, buffer->bytes) + (buffer->data - buffer->start);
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

static bool stores_narrow_floats(const Arguments *arguments)
{
    EACH_ARGUMENT (argument, arguments)
        if (argument_is_written(argument) && type_is_float(argument->tensor->type) &&
            type_is_narrow(argument->tensor->type))
            return true;
    return false;
}

static void fill_reference(Context *ctx, void *data)
{
    const Job *job = data;
    const Arguments *arguments = job->arguments;
    Leeway leeway = {true, job->options.flushes, stores_narrow_floats(arguments)};
    Interp interp = {
        ctx, arguments, job->options.config, leeway, job->options.samples, {job->options.seed}};
    run_kernel(&interp);
    Expectation *expectations = job->reference->params;
    for (int i = 0; i < arguments->kernel->params.count; i++)
        if (argument_is_written(&arguments->params[i]))
            fill_expectation(&interp, &arguments->params[i], &expectations[i]);
    for (int i = 0; interp.is_lost && i < arguments->kernel->params.count; i++)
        expectations[i].count = 0;
}

Reference *reference_new(Context *ctx, const Arguments *arguments, ReferenceOptions options)
{
    Job job = {arguments, options, NEW(ctx, Reference)};
    job.reference->params = NEW_ARRAY(ctx, Expectation, arguments->kernel->params.count);
    EACH_ARGUMENT (argument, arguments) {
        Expectation *expectation = &job.reference->params[argument - arguments->params];
        if (argument_is_written(argument)) {
            int64_t all = element_count(argument);
            expectation->count =
                options.samples > 0 && options.samples < all ? options.samples : all;
            expectation->elements = NEW_ARRAY(ctx, Expected, expectation->count);
        } else if (argument->tensor && options.samples == 0) {
            expectation->input = arguments_read(ctx, argument);
        }
    }
    context_scoped(ctx, fill_reference, &job);
    return job.reference;
}

static const char *describe(Context *ctx, const Argument *argument, const int64_t *at, Value actual,
                            const Estimate *estimate)
{
    const Tensor *tensor = argument->tensor;
    Type type = tensor->type;
    int rank = argument_rank(argument);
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
    EACH_ARGUMENT (argument, result) {
        const Expectation *expectation = &reference->params[argument - result->params];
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
