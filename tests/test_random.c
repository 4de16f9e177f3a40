/* Property tests: on random functions and kernels, every target agrees with the interpreter, across
 * variants, sizes and threads, between guard pages.
 *
 * The run is seeded and quick. For a long one, KILN_RANDOM_COUNT sets how many cases each test
 * tries, and KILN_RANDOM_SEED the seed of the first. */
#include "support/support.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "interp/interp.h"

#include "ir/verify.h"
#include "lower/lower.h"
#include "schedule/schedule.h"
#include "support/devices.h"
#include "support/invent.h"

enum { BATCH = 16, CALLS = 6, MAX_WORK = 30000, MAX_SHOWN_ELEMENTS = 400 };

typedef struct Case {
    uint64_t seed;
    Random random;
    Invention invention;
    const Kernel *kernel; /* NULL once the case has failed, or where it cannot run */
    Config config;
    int entry;
    int call;
} Case;

typedef struct Batch {
    const Device *device;
    bool only_generates;
    Case cases[BATCH];
    int count;
    Case *current;
    const Loaded *loaded;
    int failures, comparisons;
} Batch;

/* How to repeat what is under way. A crash prints it too. */
static char recipe[1 << 15];

static void report_crash(int number)
{
    static const char heading[] = "crashed: ";
    if (write(STDERR_FILENO, heading, sizeof heading - 1) > 0)
        number += write(STDERR_FILENO, recipe, strlen(recipe)) < 0;
    _exit(128 + number);
}

static void add_data(Text *text, const Arguments *arguments)
{
    Context *ctx = text->ctx;
    for (int i = 0; i < arguments->kernel->sizes.count; i++)
        text_format(text, " %s=%lld", arguments->kernel->sizes.items[i]->name,
                    (long long)arguments->sizes[i]);
    int64_t elements = 0;
    EACH_ARGUMENT (argument, arguments)
        elements +=
            argument->tensor ? shape_count(argument->tensor->rank, argument->buffer.dims) : 0;
    EACH_ARGUMENT (argument, arguments) {
        if (elements > MAX_SHOWN_ELEMENTS ||
            (argument->tensor && argument->tensor->role == ROLE_OUTPUT))
            continue;
        Array array = argument->tensor ? arguments_read(ctx, argument) : (Array){0};
        const char *value = argument->tensor
                                ? array_text(ctx, &array)
                                : value_text(ctx, argument->value, argument->scalar->type);
        text_format(text, " %s=", argument_name(argument));
        for (; *value; value++)
            text_add_bytes(text, value, *value != ' ' && *value != '\n');
    }
}

static void note_recipe(Context *ctx, const Batch *batch, const Arguments *arguments, int threads)
{
    const Case *test = batch->current;
    Text text = {ctx};
    text_format(&text, "seed %llu on %s\n  kiln run -e '%s'", (unsigned long long)test->seed,
                device_label(batch->device), test->invention.source);
    EACH (binding, test->invention.bindings)
        text_format(&text, " -D %s=%s", binding->name, binding->value);
    EACH (shape, test->invention.shapes)
        text_format(&text, " --shape %s=%s", shape->operand, join_names(ctx, shape->dims, ","));
    if (test->config.count)
        text_format(&text, " --config %s", config_text(ctx, test->config));
    if (threads > 1)
        text_format(&text, " --threads %d", threads);
    if (arguments)
        add_data(&text, arguments);
    snprintf(recipe, sizeof recipe, "%s\n", text_string(&text));
}

static void attempt(Context *ctx, Batch *batch, Case *test, void (*step)(Context *, void *))
{
    batch->current = test;
    note_recipe(ctx, batch, NULL, 1);
    if (context_try(ctx, step, batch))
        return;
    fprintf(stderr, "FAILED %s  %s\n", recipe, ctx->error.message);
    test->kernel = NULL;
    batch->failures++;
}

static void choose_variant(Context *ctx, Batch *batch)
{
    Case *test = batch->current;
    const Machine *machine = &batch->device->machine;
    Configs variants = schedule_variants(ctx, test->kernel, machine);
    if (random_below(&test->random, 4) > 0)
        test->config = variants.items[random_below(&test->random, variants.count)];
    note_recipe(ctx, batch, NULL, 1);
    verify_plans(ctx, test->kernel, lower_kernel(ctx, test->kernel, machine, test->config));
    if (batch->only_generates)
        generate_hash(ctx, test->kernel, machine, test->config);
}

static void prepare_case(Context *ctx, void *data)
{
    Batch *batch = data;
    Case *test = batch->current;
    if (!batch->device->has_f64 && strstr(recipe, "f64"))
        return;
    Request request = invention_request(ctx, &test->invention);
    request.export_name = format_text(ctx, "case%d", (int)(test - batch->cases));
    test->kernel = request_instantiate(ctx, &request);
    verify_kernel(ctx, test->kernel);
    choose_variant(ctx, batch);
}

static double work_at(const Invention *invention, const int64_t *sizes)
{
    double most = 0;
    EACH (nesting, invention->nestings) {
        double points = 1;
        for (int axis = 0; axis < AXES; axis++)
            points *= pow((double)sizes[axis] + 1, nesting->loops[axis]);
        most = fmax(most, points);
    }
    return most;
}

/* Small sizes come first, so that the failure shown is a small one. */
static void choose_sizes(Context *ctx, Case *test, Arguments *arguments)
{
    static const int64_t choices[] = {0,  1,  2,  3,  4,  5,  7,   8,   9,   15,   16,
                                      17, 31, 33, 48, 64, 65, 100, 129, 257, 1030, 5000};
    int64_t sizes[AXES], reach = COUNT_OF(choices) * (test->call + 1) / (CALLS - 1);
    do
        for (int axis = 0; axis < AXES; axis++)
            sizes[axis] = choices[random_below(&test->random, reach) % COUNT_OF(choices)];
    while (work_at(&test->invention, sizes) > MAX_WORK);
    EACH (size, test->kernel->sizes) {
        int64_t value = random_below(&test->random, 24) - 3; /* for a stride */
        for (int axis = 0; axis < AXES; axis++)
            value = same_text((*size)->name, axis_names[axis]) ? sizes[axis] : value;
        arguments_set_size(ctx, arguments, (*size)->name, value);
    }
}

static void resolve(Context *ctx, void *arguments)
{
    arguments_resolve(ctx, arguments, (Setup){.fill = FILL_PLAIN});
}

/* NULL where the sizes break a requirement, as those of an empty `max` do. */
static Arguments *invent_arguments(Context *ctx, Case *test)
{
    static const Guard guards[] = {GUARD_PAGE_AFTER, GUARD_PAGE_BEFORE, GUARD_PAGE_AFTER,
                                   GUARD_BYTES};
    Arguments *arguments = arguments_new(ctx, test->kernel);
    choose_sizes(ctx, test, arguments);
    if (!context_try(ctx, resolve, arguments)) {
        if (!strstr(ctx->error.message, "a requirement fails"))
            fail_again(ctx);
        return NULL;
    }
    Setup setup = {.poison = true, .fill = test->call % 2 ? FILL_SPECIAL : FILL_PLAIN};
    setup.guard = guards[random_below(&test->random, COUNT_OF(guards))];
    setup.misalign = (int)random_below(&test->random, 3);
    setup.seed = random_next(&test->random);
    arguments_complete(ctx, arguments, setup);
    return arguments;
}

static void call_on_device(Context *ctx, void *data)
{
    Batch *batch = data;
    Case *test = batch->current;
    Arguments *arguments = invent_arguments(ctx, test);
    if (!arguments)
        return;
    int threads = batch->device->kind == DEVICE_CPU ? 1 + (int)random_below(&test->random, 3) : 1;
    note_recipe(ctx, batch, arguments, threads);
    Reference *reference = reference_new(
        ctx, arguments, (ReferenceOptions){test->config, .flushes = batch->device->flushes});
    Resident *resident = resident_new(ctx, batch->device, arguments);
    call_run(ctx, (Call){batch->loaded, test->entry, threads}, resident);
    resident_download(ctx, resident);
    const char *mismatch = reference_mismatch(ctx, reference, arguments);
    if (mismatch)
        fail(ctx, NOWHERE, "%s", mismatch);
    batch->comparisons++;
}

static void run_on_device(Context *ctx, void *data)
{
    Case *test = ((Batch *)data)->current;
    for (test->call = 0; test->call < CALLS; test->call++)
        context_scoped(ctx, call_on_device, data);
}

/* Loads every case, or if there is a current one, just that. */
static void load_cases(Context *ctx, void *data)
{
    Batch *batch = data;
    EntryPoints entries = {0};
    for (Case *test = batch->cases; test < batch->cases + batch->count; test++) {
        test->entry = entries.count;
        if (test->kernel && (!batch->current || batch->current == test))
            PUSH(ctx, entries, (EntryPoint){test->kernel, test->kernel->name, NULL, test->config});
    }
    if (entries.count == 0)
        return;
    const Device *device = batch->device;
    Binary *binary =
        binary_new(ctx, device, (FileSet){.entries = entries, .machine = &device->machine});
    if (device->kind == DEVICE_SIM)
        PUSH(ctx, binary->flags, "-O0"); /* compiling is most of the time */
    binaries_build(ctx, &binary, 1, 1, 0);
    batch->loaded = binary_load(ctx, binary);
}

static void run_alone_on_device(Context *ctx, void *batch)
{
    load_cases(ctx, batch);
    run_on_device(ctx, batch);
}

static void run_batch(Context *ctx, void *data)
{
    Batch *batch = data;
    Case *end = batch->cases + batch->count;
    for (Case *test = batch->cases; test < end; test++) {
        test->invention = invent(ctx, &test->random);
        attempt(ctx, batch, test, prepare_case);
    }
    if (batch->only_generates)
        return;

    /* One file is quicker; but if that fails to build, each case must answer for itself. */
    batch->current = NULL;
    bool is_loaded = context_try(ctx, load_cases, batch);
    for (Case *test = batch->cases; test < end; test++)
        if (test->kernel)
            attempt(ctx, batch, test, is_loaded ? run_on_device : run_alone_on_device);
}

static uint64_t setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

/* Each device gets cases of its own. */
static void run_cases(void **state, uint64_t quick_count, bool only_generates)
{
    const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    Devices devices = devices_under_test(state);
    for (int i = 0; i < COUNT_OF(crashes); i++)
        signal(crashes[i], report_crash);
    Batch batch = {.only_generates = only_generates};
    for (int i = 0; i < devices.count; i++) {
        batch.device = devices.items[i];
        uint64_t count = setting("KILN_RANDOM_COUNT", quick_count);
        uint64_t seed =
            setting("KILN_RANDOM_SEED", 1000 * (uint64_t)batch.device->kind + count * (uint64_t)i);
        for (uint64_t end = seed + count; seed < end;) {
            for (batch.count = 0; batch.count < BATCH && seed < end; seed++)
                batch.cases[batch.count++] = (Case){seed, {seed}};
            context_scoped(test_context(), run_batch, &batch);
        }
    }
    assert_int_equal(batch.failures, 0);
    assert_true(only_generates || batch.comparisons > 0);
}

/* Far cheaper than compiling, so a long run can try many more. */
static void variants_are_well_formed(void **state)
{
    run_cases(state, 16, true);
}

static void results_agree_with_the_interpreter(void **state)
{
    run_cases(state, same_text(*state, "opencl") ? 8 : 16, false);
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(variants_are_well_formed),
        ON_EVERY_DEVICE(results_agree_with_the_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
