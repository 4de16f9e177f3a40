/* Checks variants against the interpreter. */
#include "tune/checks.h"

#include <math.h>
#include <string.h>

#include "base/process.h"
#include "base/text.h"
#include "interp/interp.h"
#include "schedule/schedule.h"

/* Work for the interpreter: the small calls take it about a tenth of a second. */
static const double RAGGED_STEPS = 1e6, TINY_STEPS = 2e3, PROBE_SECONDS = 2;
enum { SAMPLES = 256 };

/* The interpreter cannot sample a loop, so past these it runs one once, or not at all. */
static const double PROBED_STEPS = 2e7, LOOPED_STEPS = 1e9;

typedef struct Case {
    Arguments *arguments;
    Setup setup;
    int samples;
    double looped_steps; /* 0 if the kernel has no loop outside its grids */
    bool is_too_long;    /* to interpret: only its inputs and guards are checked */
    Reference *shared;
    Map own;         /* references, by the values of the kernel's `tune` constants */
    Buffers buffers; /* in a child only */
} Case;

struct Checks {
    const Task *task;
    Config cheapest;  /* the variant that the shared references are of */
    LIST(Case) cases; /* the timed call is the last */
};

static const char *reference_key(Context *ctx, const Kernel *kernel, Config config)
{
    Text key = {ctx};
    EACH (tune, kernel->tunes)
        text_format(&key, "%lld,", (long long)config_get(config, (*tune)->name, 0));
    return text_string(&key);
}

static Reference *case_reference(Context *ctx, const Task *task, const Case *check, Config config)
{
    ReferenceOptions options = {config, check->samples, check->setup.seed, task->device->flushes,
                                check->looped_steps > PROBED_STEPS};
    return check->is_too_long ? NULL : reference_new(ctx, check->arguments, options);
}

/* The interpreter samples a block kernel by whole programs, which the smallest tiles keep short. */
static Config cheapest_variant(Context *ctx, const Task *task)
{
    Config cheapest = {0};
    if (!task->kernel->tunes.count)
        return cheapest;
    double least = INFINITY;
    Configs variants = schedule_variants(ctx, task->kernel, &task->device->machine);
    EACH (config, variants) {
        double volume = 1;
        EACH (tune, task->kernel->tunes)
            volume *= (double)config_get(*config, (*tune)->name, 1);
        if (volume < least) {
            cheapest = *config;
            least = volume;
        }
    }
    return cheapest;
}

static double looped_steps(Context *ctx, const Arguments *arguments)
{
    EACH (stmt, arguments->kernel->body)
        if ((*stmt)->kind == STMT_FOR)
            return work_estimate(ctx, arguments).steps;
    return 0;
}

static void add_small_case(Context *ctx, Checks *checks, double steps, Setup setup)
{
    Arguments *arguments = task_ragged_arguments(ctx, checks->task, steps, setup);
    if (!arguments)
        return;
    /* Sizes that are bound may leave no call small. */
    bool is_small = work_estimate(ctx, arguments).steps <= 4 * RAGGED_STEPS;
    arguments_complete(ctx, arguments, setup);
    PUSH(ctx, checks->cases,
         (Case){arguments, setup, is_small ? 0 : SAMPLES, looped_steps(ctx, arguments)});
}

static void add_small_cases(Context *ctx, Checks *checks, Fill fill)
{
    add_small_case(ctx, checks, TINY_STEPS, (Setup){GUARD_PAGE_AFTER, 0, true, fill, 1});
    add_small_case(ctx, checks, RAGGED_STEPS / 8, (Setup){GUARD_BYTES, 1, true, fill, 2});
    /* One NaN makes a whole sum NaN, and would hide a term that a variant leaves out. */
    add_small_case(ctx, checks, RAGGED_STEPS, (Setup){GUARD_BYTES, 0, true, FILL_PLAIN, 3});
}

static void probe_special_cases(Context *ctx, void *data, Channel *channel)
{
    (void)channel;
    Checks *checks = data;
    EACH (check, checks->cases)
        if (check->setup.fill == FILL_SPECIAL)
            case_reference(ctx, checks->task, check, checks->cheapest);
}

Checks *checks_new(Context *ctx, const Task *task)
{
    Checks *checks = NEW(ctx, Checks);
    checks->task = task;
    checks->cheapest = cheapest_variant(ctx, task);
    add_small_cases(ctx, checks, FILL_SPECIAL);
    /* A correct kernel may never end on an infinity, or on a huge bound that it loads. */
    Process probe = {.body = probe_special_cases, .data = checks, .seconds = PROBE_SECONDS};
    if (!process_run(ctx, &probe)) {
        checks->cases.count = 0;
        add_small_cases(ctx, checks, FILL_PLAIN);
    }
    Case timed = {task_arguments(ctx, task), {GUARD_BYTES, 0, true, FILL_PLAIN, 4}, SAMPLES};
    arguments_complete(ctx, timed.arguments, timed.setup);
    timed.looped_steps = looped_steps(ctx, timed.arguments);
    timed.is_too_long = timed.looped_steps > LOOPED_STEPS && checks->cases.count > 0;
    PUSH(ctx, checks->cases, timed);
    EACH (check, checks->cases)
        check->shared = case_reference(ctx, task, check, checks->cheapest);
    return checks;
}

const Arguments *checks_timed_call(const Checks *checks)
{
    return checks->cases.items[checks->cases.count - 1].arguments;
}

bool checks_reconsider(Context *ctx, Checks *checks, const Variant *variant)
{
    const Kernel *kernel = checks->task->kernel;
    const char *key = reference_key(ctx, kernel, variant->config);
    if (same_text(key, reference_key(ctx, kernel, checks->cheapest)) ||
        map_get_named(&checks->cases.items[0].own, key))
        return false;
    EACH (check, checks->cases)
        map_put_named(ctx, &check->own, key,
                      case_reference(ctx, checks->task, check, variant->config));
    return true;
}

Buffers buffers_new(Context *ctx, const Device *device, const Arguments *original, Setup setup)
{
    Arguments *arguments = arguments_copy(ctx, original, setup);
    return (Buffers){arguments, resident_new(ctx, device, arguments)};
}

void buffers_restore(Context *ctx, Buffers buffers, const Arguments *original)
{
    arguments_restore(buffers.arguments, original);
    resident_upload(ctx, buffers.resident);
}

static const char *sizes_text(Context *ctx, const Arguments *arguments)
{
    Config sizes = {0};
    for (int i = 0; i < arguments->kernel->sizes.count; i++)
        PUSH(ctx, sizes, (Setting){arguments->kernel->sizes.items[i]->name, arguments->sizes[i]});
    return sizes.count ? format_text(ctx, "at %s: ", config_text(ctx, sizes)) : "";
}

/* A sampled reference does not look at the inputs, and the next variant would get the blame. */
static const char *written_input(Context *ctx, const Arguments *original, const Arguments *result)
{
    for (int i = 0; i < original->kernel->params.count; i++) {
        const Tensor *tensor = original->params[i].tensor;
        const Buffer *before = &original->params[i].buffer, *after = &result->params[i].buffer;
        if (tensor && tensor->role == ROLE_INPUT && before->bytes &&
            memcmp(before->start, after->start, before->bytes) != 0)
            return format_text(ctx, "the input '%s' was written", tensor->name);
    }
    return NULL;
}

const char *checks_run(Context *ctx, Checks *checks, const Variant *variant, Call call)
{
    const char *key = reference_key(ctx, checks->task->kernel, variant->config);
    EACH (check, checks->cases) {
        if (check->buffers.arguments)
            buffers_restore(ctx, check->buffers, check->arguments);
        else
            check->buffers = buffers_new(ctx, checks->task->device, check->arguments, check->setup);
        call_run(ctx, call, check->buffers.resident);
        resident_download(ctx, check->buffers.resident);
        const Arguments *result = check->buffers.arguments;
        const Reference *own = map_get_named(&check->own, key);
        const char *fault = check->is_too_long
                                ? arguments_damage(ctx, result)
                                : reference_mismatch(ctx, own ? own : check->shared, result);
        if (!fault && check->samples)
            fault = written_input(ctx, check->arguments, result);
        if (fault)
            return format_text(ctx, "%s%s", sizes_text(ctx, result), fault);
    }
    return NULL;
}
