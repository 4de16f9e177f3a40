/* Checks variants against the interpreter. */
#include "tune/checks.h"

#include <math.h>
#include <string.h>

#include "base/process.h"
#include "base/text.h"
#include "interp/interp.h"
#include "tune/witness.h"

/* Work for the interpreter: the small calls take it about a tenth of a second. */
static const double RAGGED_STEPS = 1e6, TINY_STEPS = 2e3;
enum { SAMPLES = 256, FEWEST_SAMPLES = 16 };

/* The interpreter cannot sample a loop. Past the first of these it runs one only once, and it is
 * never as fast as the second. */
static const double PROBED_STEPS = 2e7, MOST_STEPS_A_SECOND = 1e8;

typedef struct Case {
    Arguments *arguments;
    Setup setup;
    int samples;
    double looped_steps; /* 0 if the kernel has no loop outside its grids */
    Reference *shared;   /* NULL if the interpreter had no time for it */
    Map own;             /* references, by the values of the kernel's `tune` constants */
    Buffers buffers;     /* in a child only */
} Case;

struct Checks {
    const Task *task;
    Config cheapest;  /* the variant that the shared references are of */
    LIST(Case) cases; /* the timed call is the last */
    double seconds;   /* that the interpreter was given */
    Map reconsidered;
    const Arguments *witness; /* in a child only: the timed call's results from its first variant */
};

static const char *reference_key(Context *ctx, const Kernel *kernel, Config config)
{
    Text key = {ctx};
    EACH (tune, kernel->tunes)
        text_format(&key, "%lld,", (long long)config_get(config, (*tune)->name, 0));
    return text_string(&key);
}

static Reference *case_reference(Context *ctx, const Task *task, const Case *check, Config config,
                                 double deadline)
{
    ReferenceOptions options = {config,
                                check->samples,
                                check->setup.seed,
                                task->device->flushes,
                                check->looped_steps > PROBED_STEPS,
                                deadline};
    if (check->looped_steps > MOST_STEPS_A_SECOND * (deadline - clock_seconds()))
        return NULL;
    return reference_new(ctx, check->arguments, options);
}

/* The interpreter samples a block kernel by whole programs, which the smallest tiles keep short. */
static Config cheapest_variant(Context *ctx, const Task *task)
{
    Space space = {task->kernel, &task->device->machine};
    if (!task->kernel->tunes.count)
        return (Config){0};
    Config cheapest = variant_complete(ctx, space.kernel, space.machine, (Config){0}), tunes = {0};
    EACH (tune, task->kernel->tunes)
        PUSH(ctx, tunes, (Setting){(*tune)->name, config_get(cheapest, (*tune)->name, 0)});
    EACH (tune, task->kernel->tunes) {
        EACH (choice, (*tune)->choices) {
            Config smaller = config_with(ctx, tunes, (*tune)->name, *choice);
            if (*choice < config_get(tunes, (*tune)->name, 0) &&
                space_point(ctx, space, smaller, &(Point){0}))
                tunes = smaller;
        }
    }
    return tunes;
}

static double looped_steps(Context *ctx, const Arguments *arguments)
{
    EACH (stmt, arguments->kernel->body)
        if ((*stmt)->kind == STMT_FOR)
            return work_estimate(ctx, arguments).steps;
    return 0;
}

/* It has no arguments if the kernel's requirements admit none. */
static Case small_case(Context *ctx, const Task *task, double steps, Setup setup)
{
    Arguments *arguments = task_ragged_arguments(ctx, task, steps, setup);
    if (!arguments)
        return (Case){0};
    /* Sizes that are bound may leave no call small. */
    bool is_small = work_estimate(ctx, arguments).steps <= 4 * RAGGED_STEPS;
    arguments_complete(ctx, arguments, setup);
    return (Case){arguments, setup, is_small ? 0 : SAMPLES, looped_steps(ctx, arguments)};
}

/* Each has half of the time that is left. A correct kernel may never end on an infinity, or on a
 * huge bound that it loads, so special values that take too long give way to plain ones. */
static void add_small_cases(Context *ctx, Checks *checks, double deadline)
{
    const struct {
        double steps;
        Setup setup;
    } calls[] = {
        {TINY_STEPS, {GUARD_PAGE_AFTER, 0, true, FILL_SPECIAL, 1}},
        {RAGGED_STEPS / 8, {GUARD_BYTES, 1, true, FILL_SPECIAL, 2}},
        /* One NaN makes a whole sum NaN, and would hide a term that a variant leaves out. */
        {RAGGED_STEPS, {GUARD_BYTES, 0, true, FILL_PLAIN, 3}},
    };
    bool may_be_special = true;
    for (int i = 0; i < COUNT_OF(calls) && clock_seconds() < deadline; i++) {
        Setup setup = calls[i].setup;
        setup.fill = may_be_special ? setup.fill : FILL_PLAIN;
        Case check = small_case(ctx, checks->task, calls[i].steps, setup);
        if (!check.arguments)
            continue;
        check.shared = case_reference(ctx, checks->task, &check, checks->cheapest,
                                      (clock_seconds() + deadline) / 2);
        if (check.shared) {
            PUSH(ctx, checks->cases, check);
        } else if (setup.fill == FILL_SPECIAL) {
            may_be_special = false;
            i--;
        }
    }
}

/* The smallest call that there is, on a few elements, for as long as it may take. */
static void add_last_resort(Context *ctx, Checks *checks, Case timed, double deadline)
{
    const Task *task = checks->task;
    double start = clock_seconds();
    Case check = small_case(ctx, task, TINY_STEPS, (Setup){GUARD_BYTES, 0, true, FILL_PLAIN, 1});
    check = check.arguments ? check : timed;
    check.samples = check.samples ? FEWEST_SAMPLES : 0;
    check.shared = case_reference(ctx, task, &check, checks->cheapest, deadline);
    if (!check.shared)
        fail_with_note(ctx, NOWHERE,
                       "give a larger --budget, or leave sizes unbound so that a small call can be "
                       "checked",
                       "the interpreter cannot work out any call of %s in %.0f s, so no variant "
                       "can be checked",
                       task->kernel->name, deadline - start);
    PUSH(ctx, checks->cases, check);
}

Checks *checks_new(Context *ctx, const Task *task, Allowance allowance)
{
    Checks *checks = NEW(ctx, Checks);
    *checks =
        (Checks){task, cheapest_variant(ctx, task), .seconds = allowance.usual - clock_seconds()};
    add_small_cases(ctx, checks, allowance.usual);
    Case timed = {task_arguments(ctx, task), {GUARD_BYTES, 0, true, FILL_PLAIN, 4}, SAMPLES};
    double start = clock_seconds();
    arguments_complete(ctx, timed.arguments, timed.setup);
    double filling = clock_seconds() - start;
    timed.looped_steps = looped_steps(ctx, timed.arguments);
    timed.shared = case_reference(ctx, task, &timed, checks->cheapest, allowance.usual + filling);
    if (!timed.shared && !checks->cases.count)
        add_last_resort(ctx, checks, timed, allowance.utmost);
    PUSH(ctx, checks->cases, timed);
    return checks;
}

Configs checks_sizes(Context *ctx, const Checks *checks)
{
    Configs all = {0};
    EACH (check, checks->cases)
        PUSH(ctx, all, arguments_sizes(ctx, check->arguments));
    return all;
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
        map_get_named(&checks->reconsidered, key))
        return false;
    map_put_named(ctx, &checks->reconsidered, key, checks);
    double deadline = clock_seconds() + checks->seconds;
    EACH (check, checks->cases)
        if (check->shared)
            map_put_named(ctx, &check->own, key,
                          case_reference(ctx, checks->task, check, variant->config, deadline));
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

static const Arguments *run_case(Context *ctx, const Checks *checks, Case *check, Call call)
{
    if (check->buffers.arguments)
        buffers_restore(ctx, check->buffers, check->arguments);
    else
        check->buffers = buffers_new(ctx, checks->task->device, check->arguments, check->setup);
    call_run(ctx, call, check->buffers.resident);
    resident_download(ctx, check->buffers.resident);
    return check->buffers.arguments;
}

static const char *witnessed_fault(Context *ctx, Checks *checks, const Arguments *result)
{
    const char *fault = checks->witness ? witness_mismatch(ctx, checks->witness, result) : NULL;
    if (!checks->witness)
        checks->witness = arguments_copy(ctx, result, (Setup){GUARD_BYTES});
    return fault ? fault : arguments_damage(ctx, result);
}

const char *checks_run(Context *ctx, Checks *checks, const Variant *variant, Call call)
{
    const char *key = reference_key(ctx, checks->task->kernel, variant->config);
    EACH (check, checks->cases) {
        bool is_unserved = variant->excerpt.unserved >> (check - checks->cases.items) & 1;
        if (is_unserved || (variant->is_checked && (check->shared || checks->witness)))
            continue;
        const Arguments *result = run_case(ctx, checks, check, call);
        const Reference *own = map_get_named(&check->own, key);
        const char *fault = check->shared
                                ? reference_mismatch(ctx, own ? own : check->shared, result)
                                : witnessed_fault(ctx, checks, result);
        if (!fault && check->samples)
            fault = written_input(ctx, check->arguments, result);
        Config sizes = arguments_sizes(ctx, result);
        if (fault)
            return sizes.count ? format_text(ctx, "at %s: %s", config_text(ctx, sizes), fault)
                               : fault;
    }
    return NULL;
}
