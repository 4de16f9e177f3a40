/* Runs random cases in a child process, which tells its parent what it is about to do. */
#include "random_cases.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/process.h"
#include "interp/interp.h"
#include "ir/assignment.h"
#include "kernel_checks.h"
#include "language.h"
#include "schedule/schedule.h"
#include "sections.h"
#include "tensor/parts.h"
#include "transform/transform.h"

/* For each step: one compilation, or one call and its reference. */
enum { SECONDS = 600, ALL = -1 };

enum { LONGEST_STRIDE = 1 << 20 };

typedef enum News { NEWS_BEGUN, NEWS_CONFIG, NEWS_COMPARED, NEWS_FAULT } News;

typedef struct Message {
    News news;
    int test, run; /* or ALL */
    char text[];
} Message;

typedef struct Batch {
    const Platform *platform;
    RandomCase *cases;
    int count;
    bool only_generates;
    Channel *channel;
    int test, run; /* what is under way */

    /* In the child. */
    EntryPoints entries;
    int *first_entry; /* of each case, or -1; a twin with the default settings may follow it */
    bool *has_twin;
    const Loaded *loaded;
} Batch;

static void tell(const Batch *batch, News news, const char *text)
{
    size_t length = strlen(text) + 1, size = sizeof(Message) + length;
    Message *message = malloc(size);
    assert_non_null(message);
    *message = (Message){news, batch->test, batch->run};
    memcpy(message->text, text, length);
    channel_send(batch->channel, message, size);
    free(message);
}

/* False if the step failed. */
static bool attempt(Context *ctx, Batch *batch, int test, int run, void (*step)(Context *, void *))
{
    batch->test = test;
    batch->run = run;
    tell(batch, NEWS_BEGUN, "");
    if (context_try(ctx, step, batch))
        return true;
    tell(batch, NEWS_FAULT, ctx->error.message);
    return false;
}

/* ---- Building ---- */

typedef struct Instance {
    Request request;
    const Kernel *kernel;
} Instance;

static void instantiate(Context *ctx, void *data)
{
    Instance *instance = data;
    instance->kernel = transform_request(ctx, &instance->request);
}

static bool has_scatter_or_grid(Context *ctx, Block block)
{
    EACH (stmt, block)
        if ((*stmt)->kind == STMT_FOR ? has_scatter_or_grid(ctx, (*stmt)->body)
                                      : (*stmt)->kind != STMT_ASSIGN || is_scatter(ctx, *stmt))
            return true;
    return false;
}

/* Whether no setting may change a bit of its results. */
static bool is_order_free(Context *ctx, const Kernel *kernel)
{
    if (has_scatter_or_grid(ctx, kernel->body))
        return false;
    Exprs nodes = block_nodes(ctx, kernel->body);
    EACH (node, nodes)
        if ((*node)->op == OP_REDUCE && (*node)->detail <= REDUCE_PROD &&
            type_is_float((*node)->type))
            return false;
    return true;
}

static Config with_short_chunks(Context *ctx, Config config, int64_t chunk)
{
    Config changed = {0};
    EACH (setting, config)
        if (!strstr(setting->name, ".chunk"))
            PUSH(ctx, changed, *setting);
    return config_with(ctx, changed, "chunk", chunk);
}

static void add_entries(Context *ctx, void *data)
{
    Batch *batch = data;
    RandomCase *test = &batch->cases[batch->test];
    const Device *device = batch->platform->device;
    Instance instance = {case_request(ctx, test)};
    if (!context_try(ctx, instantiate, &instance) && strstr(ctx->error.message, "internal"))
        fail_again(ctx);
    const Kernel *kernel = instance.kernel;
    if (!kernel || (!device->has_f64 && kernel_uses_f64(ctx, kernel)) ||
        (batch->platform->emulator && kernel->record))
        return;
    Names packable = test->packed ? packable_inputs(ctx, kernel) : (Names){0};
    for (int i = 1; i <= test->packed && i <= packable.count; i++)
        pack_inputs(ctx, kernel, (Mentions){&(Mention){packable.items[packable.count - i]}, 1, 1});
    if (test->variant) {
        Configs variants = nearest_variants(ctx, kernel, &device->machine);
        test->config = variants.items[test->variant % (uint64_t)variants.count];
        /* The sizes are too small for the usual chunks. */
        if (machine_is_gpu(&device->machine) && test->variant >> 32 & 1)
            test->config = with_short_chunks(ctx, test->config, 1 << (test->variant >> 33) % 4);
        tell(batch, NEWS_CONFIG, config_text(ctx, test->config));
    }
    generate_hash(ctx, kernel, &device->machine, test->config);
    batch->first_entry[batch->test] = batch->entries.count;
    batch->has_twin[batch->test] = test->config.count && is_order_free(ctx, kernel);
    for (int twin = 0; twin <= batch->has_twin[batch->test]; twin++) {
        /* A whole configuration gets no fallback for a smaller OpenCL device. */
        Config config = twin ? (Config){0} : test->config;
        config = schedule_kernel(ctx, kernel, &device->machine, config).config;
        const char *name = format_text(ctx, "case%d", batch->entries.count);
        PUSH(ctx, batch->entries, (EntryPoint){kernel, name, NULL, config});
    }
    if (batch->only_generates)
        tell(batch, NEWS_COMPARED, "");
}

static void load_all(Context *ctx, void *data)
{
    Batch *batch = data;
    batch->loaded = load_entries(ctx, batch->platform->device, batch->entries);
}

/* ---- Calling ---- */

/* One run of one case. */
typedef struct Trial {
    int test, run;
    Arguments *arguments, *twin; /* the second is for the default variant, or NULL */
    const Reference *reference;
} Trial;

static void resolve(Context *ctx, void *arguments)
{
    arguments_resolve(ctx, arguments, (Setup){.fill = FILL_PLAIN});
}

/* Scalars are made up small, and an integer among special data should be an extreme too. */
static void stretch_scalars(const Arguments *arguments, uint64_t seed)
{
    Random random = {seed};
    EACH_ARGUMENT (argument, arguments) {
        if (!argument->scalar || argument->scalar->declared != TYPE_I64)
            continue;
        int64_t near = random_below(&random, 9);
        const int64_t choices[] = {near, -near, INT64_MAX - near, INT64_MIN + near, INT64_MAX};
        argument->value.integer = choices[random_below(&random, COUNT_OF(choices))];
    }
}

/* NULL where the sizes break a requirement, as those of an empty `max` do. No two elements of a
 * written tensor may share memory, so the run-time strides grow until none do. */
static Arguments *sized_arguments(Context *ctx, const Kernel *kernel, Config sizes)
{
    int64_t stride = config_get(sizes, "stride", 2);
    Arguments *arguments = arguments_new(ctx, kernel);
    EACH (size, kernel->sizes)
        arguments_set_size(ctx, arguments, (*size)->name,
                           (*size)->low < 0 ? stride : config_get(sizes, (*size)->name, 2));
    if (!context_try(ctx, resolve, arguments)) {
        if (!strstr(ctx->error.message, "a requirement fails"))
            fail_again(ctx);
        return NULL;
    }
    EACH_ARGUMENT (argument, arguments)
        if (argument_is_written(argument) && llabs(stride) < LONGEST_STRIDE &&
            buffer_may_overlap(&argument->buffer, argument->tensor->rank))
            return sized_arguments(
                ctx, kernel, config_with(ctx, sizes, "stride", 2 * stride + (stride < 0 ? -1 : 1)));
    return arguments;
}

static Trial prepare_trial(Context *ctx, const Batch *batch, int test, int number)
{
    const Run *run = &batch->cases[test].runs.items[number];
    const EntryPoint *entry = &batch->entries.items[batch->first_entry[test]];
    Arguments *arguments = sized_arguments(ctx, entry->kernel, run->sizes);
    if (!arguments)
        return (Trial){0};
    arguments_complete(ctx, arguments, run->setup);
    if (run->setup.fill == FILL_SPECIAL)
        stretch_scalars(arguments, run->setup.seed);
    bool has_twin = batch->has_twin[test] && run->setup.fill == FILL_PLAIN;
    ReferenceOptions options = {entry->config, .flushes = batch->platform->device->flushes};
    return (Trial){test, number, arguments,
                   has_twin ? arguments_copy(ctx, arguments, run->setup) : NULL,
                   reference_new(ctx, arguments, options)};
}

static void compare_twins(Context *ctx, const Trial *trial)
{
    Parts parts = arguments_parts(ctx, trial->arguments), twins = arguments_parts(ctx, trial->twin);
    EACH (argument, parts) {
        if (!argument_is_written(argument))
            continue;
        Array own = arguments_read(ctx, argument);
        Array other = arguments_read(ctx, &twins.items[argument - parts.items]);
        for (int64_t i = 0; i < array_count(&own); i++) {
            double a = array_number(&own, i), b = array_number(&other, i);
            if (a != b && !(isnan(a) && isnan(b)))
                fail(ctx, NOWHERE, "element %d of %s is %.9g, but %.9g in the default variant",
                     (int)i, own.name, a, b);
        }
    }
}

static void judge(Context *ctx, Batch *batch, const Trial *trial)
{
    batch->test = trial->test;
    batch->run = trial->run;
    const char *mismatch = reference_mismatch(ctx, trial->reference, trial->arguments);
    if (mismatch)
        fail(ctx, NOWHERE, "%s", mismatch);
    if (trial->twin)
        compare_twins(ctx, trial);
    tell(batch, NEWS_COMPARED, "");
}

static void call_on_device(Context *ctx, void *data)
{
    Batch *batch = data;
    const Device *device = batch->platform->device;
    Trial trial = prepare_trial(ctx, batch, batch->test, batch->run);
    int threads = batch->cases[batch->test].runs.items[batch->run].threads;
    Arguments *calls[] = {trial.arguments, trial.twin};
    for (int i = 0; i < COUNT_OF(calls) && calls[i]; i++) {
        Resident *resident = resident_new(ctx, device, calls[i]);
        call_run(ctx, (Call){batch->loaded, batch->first_entry[batch->test] + i, threads},
                 resident);
        resident_download(ctx, resident);
    }
    if (trial.arguments)
        judge(ctx, batch, &trial);
}

static void call_scoped(Context *ctx, void *batch)
{
    context_scoped(ctx, call_on_device, batch);
}

/* An emulator is slow to start, so it makes all the calls at once. */
static void call_emulated(Context *ctx, void *data)
{
    Batch *batch = data;
    LIST(Trial) trials = {0};
    SectionCalls calls = {0};
    for (int test = 0; test < batch->count; test++) {
        int entry = batch->first_entry[test];
        for (int run = 0; entry >= 0 && run < batch->cases[test].runs.count; run++) {
            Trial trial = prepare_trial(ctx, batch, test, run);
            if (!trial.arguments || !section_can_hold(trial.arguments))
                continue;
            PUSH(ctx, trials, trial);
            PUSH(ctx, calls, (SectionCall){entry, trial.arguments});
            if (trial.twin)
                PUSH(ctx, calls, (SectionCall){entry + 1, trial.twin});
        }
    }
    const Machine *machine = &batch->platform->device->machine;
    if (calls.count)
        section_run_on(ctx, batch->platform->emulator, machine->isa, machine->lacks, batch->entries,
                       calls);
    EACH (trial, trials)
        judge(ctx, batch, trial);
}

static void run_batch(Context *ctx, void *data, Channel *channel)
{
    Batch *batch = data;
    ctx->verifies = true;
    batch->channel = channel;
    batch->first_entry = NEW_ARRAY(ctx, int, batch->count);
    batch->has_twin = NEW_ARRAY(ctx, bool, batch->count);
    for (int test = 0; test < batch->count; test++) {
        batch->first_entry[test] = -1;
        attempt(ctx, batch, test, ALL, add_entries);
    }
    bool is_emulated = batch->platform->emulator != NULL;
    if (batch->only_generates || batch->entries.count == 0 ||
        !attempt(ctx, batch, ALL, ALL, is_emulated ? call_emulated : load_all) || is_emulated)
        return;
    for (int test = 0; test < batch->count; test++)
        for (int run = 0; batch->first_entry[test] >= 0 && run < batch->cases[test].runs.count;
             run++)
            if (!attempt(ctx, batch, test, run, call_scoped))
                break;
}

/* ---- The parent ---- */

/* A fault of a whole batch stays unassigned, unless the batch is one case. */
static void note_fault(Context *ctx, const Batch *batch, const char *text)
{
    if (batch->test == ALL && batch->count > 1)
        return;
    RandomCase *test = &batch->cases[batch->test == ALL ? 0 : batch->test];
    test->fault = copy_string(ctx, text);
    test->is_in_a_run = batch->run != ALL;
    if (test->is_in_a_run) {
        test->runs.items += batch->run;
        test->runs.count = test->runs.capacity = 1;
    }
}

static bool receive(Context *ctx, void *data, const void *bytes, size_t size)
{
    Batch *batch = data;
    const Message *message = bytes;
    (void)size;
    batch->test = message->test;
    batch->run = message->run;
    if (message->news == NEWS_CONFIG) {
        batch->cases[batch->test].config = config_parse(ctx, message->text);
        batch->cases[batch->test].variant = 0;
    } else if (message->news == NEWS_COMPARED) {
        batch->cases[batch->test].comparisons++;
    } else if (message->news == NEWS_FAULT) {
        note_fault(ctx, batch, message->text);
        return batch->test != ALL;
    }
    return true;
}

void try_cases(Context *ctx, const Platform *platform, RandomCase *cases, int count,
               bool only_generates)
{
    for (int i = 0; i < count; i++) {
        cases[i].fault = NULL;
        cases[i].comparisons = 0;
    }
    Batch batch = {platform, cases, count, only_generates, .test = ALL, .run = ALL};
    Process child = {.body = run_batch, .receive = receive, .data = &batch, .seconds = SECONDS};
    if (process_run(ctx, &child))
        return;
    if (child.ending != ENDING_STOPPED)
        note_fault(ctx, &batch,
                   format_text(ctx, "%s %.1000s", process_ending_text(ctx, &child), child.output));
    /* The cases that the child did not finish must answer for themselves. */
    for (int i = 0; count > 1 && i < count; i++)
        if (!cases[i].fault && !cases[i].comparisons)
            try_cases(ctx, platform, &cases[i], 1, only_generates);
}
