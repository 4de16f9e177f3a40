/* Building variants and timing them in child processes. Nothing is compiled while a heat runs. */
#include "tune/trial.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>

#include "base/system.h"
#include "tune/summary.h"
#include "tune/timing.h"

/* Until one has worked, nothing says how long a build may take. */
static const double FIRST_BUILD_SECONDS = 60;
enum { MOST_REASON_BYTES = 600, MOST_FALSE_STARTS = 3 };

static void unmap_board(void *board)
{
    munmap(board, sizeof(Scoreboard));
}

Rig *rig_new(Context *ctx, const Task *task, int place, Allowance allowance)
{
    Rig *rig = NEW(ctx, Rig);
    *rig = (Rig){task, checks_new(ctx, task, allowance), .patience = 20, .deadline = INFINITY,
                 .mishap = ""};
    rig->work = work_needed(ctx, checks_timed_call(rig->checks));
    rig->cores = device_pick(ctx, TARGET_C, NULL)->cores;
    rig->first_core = (int)((int64_t)place * task->threads % rig->cores);
    void *board = share_pages(sizeof(Scoreboard));
    if (!board)
        fail(ctx, NOWHERE, "cannot share memory with a child process: %s", strerror(errno));
    context_defer(ctx, unmap_board, board);
    rig->board = board;
    return rig;
}

typedef struct Survey {
    const Rig *rig;
    Limits limits;
} Survey;

static void measure_limits(Context *ctx, void *data, Channel *channel)
{
    const Rig *rig = ((Survey *)data)->rig;
    const Device *device = rig->task->device;
    if (device->kind == DEVICE_CPU)
        device_pin(ctx, rig->first_core);
    /* Past a few times the cache, more memory changes nothing but the wait. */
    double most = fmax(4.0 * (double)device->cache_bytes, 256e6);
    double bytes = rig->task->is_cold
                       ? most
                       : fmin(rig->work.footprint * rotation_count(device, rig->work, false), most);
    Limits limits = device_limits(ctx, device, (size_t)fmax(bytes, 4096), rig->task->threads);
    channel_send(channel, &limits, sizeof limits);
}

static bool receive_limits(Context *ctx, void *data, const void *message, size_t size)
{
    (void)ctx;
    if (size == sizeof(Limits))
        ((Survey *)data)->limits = *(const Limits *)message;
    return true;
}

void rig_measure_limits(Context *ctx, const Rig *rig, Conditions *conditions, double seconds)
{
    Survey survey = {rig};
    Process process = {
        .body = measure_limits, .receive = receive_limits, .data = &survey, .seconds = seconds};
    process_run(ctx, &process);
    Limits limits = survey.limits;
    conditions->peak_bandwidth = round_digits(fmax(limits.read_bytes, limits.copy_bytes) / 1e9, 3);
    conditions->peak_compute = round_digits(limits.flops / 1e9, 3);
}

/* A reason is stored and exported, so it must be short, one line, and valid as UTF-8. */
static void reject_variant(Context *ctx, Rig *rig, Variant *variant, Status status,
                           const char *reason)
{
    char *line = copy_text(ctx, reason, strnlen(reason, MOST_REASON_BYTES));
    for (char *at = line; *at; at++)
        if ((unsigned char)*at < ' ' || (unsigned char)*at > '~')
            *at = ' ';
    variant->status = status;
    variant->reason = line;
    variant->timing = (Timing){0};
    if (rig->on_failure)
        rig->on_failure(ctx, rig->data, variant);
}

/* A fault of a whole binary is narrowed down by halves, until one variant is left with it. */
static void reject_binary(Context *ctx, Rig *rig, Variants variants, const Binary *binary,
                          Status status, const char *reason)
{
    int count = binary->set.entries.count;
    EACH (item, variants) {
        Variant *variant = *item;
        if (variant->binary != binary)
            continue;
        variant->binary = NULL;
        variant->batch_limit = (count + 1) / 2;
        if (count == 1)
            reject_variant(ctx, rig, variant, status, reason);
    }
}

static bool needs_building(const Variant *variant)
{
    return variant->status == STATUS_OK && !variant->binary;
}

void trial_make_whole(Variant *variant)
{
    if (variant->excerpt.is_partial)
        variant->binary = NULL;
    variant->is_whole = true;
}

static EntryPoint entry_for(Context *ctx, Rig *rig, Variant *variant)
{
    if (!variant->excerpt.launches) { /* else it is not meant to be right */
        Configs sizes = checks_sizes(ctx, rig->checks);
        variant->excerpt = (Excerpt){sizes.items[sizes.count - 1], .others = sizes};
        variant->is_checked = false;
    }
    return (EntryPoint){rig->task->kernel, format_text(ctx, "variant_%d", rig->entries++),
                        .config = variant->config,
                        .excerpt = variant->is_whole ? NULL : &variant->excerpt};
}

typedef struct Batch {
    const Device *device;
    FileSet set;
    Binary *binary;
} Batch;

static void generate_batch(Context *ctx, void *data)
{
    Batch *batch = data;
    batch->binary = binary_new(ctx, batch->device, batch->set);
}

/* Takes up to `size` of the variants that need building; NULL if none does. One that is whole is
 * built alone, as it will be shipped. */
static Binary *next_batch(Context *ctx, Rig *rig, Variants variants, int size)
{
    Batch batch = {rig->task->device, {format_text(ctx, "batch_%d", rig->entries)}};
    Variants members = {0};
    EACH (item, variants) {
        Variant *variant = *item;
        int limit = variant->is_whole || variant->machine ? 1 : variant->batch_limit;
        limit = limit && limit < size ? limit : size;
        if (!needs_building(variant) || members.count >= limit)
            continue;
        size = limit;
        batch.set.machine = variant->machine ? variant->machine : &batch.device->machine;
        EntryPoint entry = entry_for(ctx, rig, variant);
        PUSH(ctx, batch.set.entries, entry);
        PUSH(ctx, members, variant);
    }
    if (members.count && !context_try(ctx, generate_batch, &batch)) {
        Binary failed = {.set = batch.set, .error = copy_string(ctx, ctx->error.message)};
        batch.binary = duplicate(ctx, &failed, sizeof failed);
    }
    for (int i = 0; i < members.count; i++) {
        members.items[i]->binary = batch.binary;
        members.items[i]->entry = i;
    }
    return batch.binary;
}

static double build_limit(const Rig *rig, int variants)
{
    return rig->patience +
           (rig->build_seconds > 0 ? rig->build_seconds * (3 + variants) : FIRST_BUILD_SECONDS);
}

/* Those that are whole have a core each, and the others share the rest. */
static int batch_size(const Rig *rig, Variants variants)
{
    int waiting = 0, cores = rig->cores;
    EACH (variant, variants) {
        waiting += needs_building(*variant) && !(*variant)->is_whole;
        cores -= needs_building(*variant) && (*variant)->is_whole;
    }
    return (int)fmax(1, fmin(ceil(waiting / fmax(cores, 1)), BATCH_SIZE));
}

/* One batch for each core. False if nothing was left to build. */
static bool build_wave(Context *ctx, Rig *rig, Variants variants, const Variant *first)
{
    int size = batch_size(rig, variants);
    double start = clock_seconds();
    LIST(Binary *) wave = {0};
    for (Binary *binary;
         wave.count < rig->cores && (binary = next_batch(ctx, rig, variants, size));) {
        if (binary->directory)
            PUSH(ctx, wave, binary);
        else
            reject_binary(ctx, rig, variants, binary, STATUS_BUILD_FAILED, binary->error);
    }
    if (!wave.count)
        return false;
    double left = fmax(rig->deadline - clock_seconds(), 1e-3);
    EACH (binary, wave) {
        bool is_owed = rig->owed && (*binary == rig->owed->binary || *binary == first->binary);
        (*binary)->seconds =
            fmin(build_limit(rig, (*binary)->set.entries.count), is_owed ? INFINITY : left);
    }
    binaries_build(ctx, wave.items, wave.count, rig->cores);
    double now = clock_seconds();
    EACH (binary, wave) {
        if (!(*binary)->error && rig->build_seconds == 0)
            rig->build_seconds = now - start;
        if ((*binary)->error && (now < rig->deadline || (*binary)->seconds > left))
            reject_binary(ctx, rig, variants, *binary, STATUS_BUILD_FAILED, (*binary)->error);
    }
    EACH (variant, variants)
        if ((*variant)->binary && (*variant)->binary->error)
            (*variant)->binary = NULL;
    return true;
}

static Variant *first_sound(Variants variants)
{
    EACH (variant, variants)
        if ((*variant)->status == STATUS_OK)
            return *variant;
    return NULL;
}

void trial_build(Context *ctx, Rig *rig, Variants variants)
{
    for (Variant *first; (first = first_sound(variants));) {
        trial_make_whole(first);
        bool is_owing = rig->owed && (needs_building(rig->owed) || needs_building(first));
        if ((!is_owing && clock_seconds() >= rig->deadline) ||
            !build_wave(ctx, rig, variants, first))
            return;
    }
}

/* For one check or sample. */
static double call_limit(const Rig *rig, int entrants)
{
    const Device *device = rig->task->device;
    double slowest_steps_a_second = device->kind == DEVICE_SIM || device->runner ? 2e6 : 5e7;
    double call =
        rig->fastest_call > 0 ? 200 * rig->fastest_call : rig->work.steps / slowest_steps_a_second;
    /* An OpenCL driver compiles kernels as they are loaded and first called. */
    double build = device->kind == DEVICE_OPENCL ? FIRST_BUILD_SECONDS + entrants : 0;
    /* Through a runner, the tensors have a long way to go. */
    double copying = device->runner ? 2 * rig->shortest_heat : 0;
    copying += rig->work.bytes / (device->runner && copying == 0 ? 1e6 : 5e7);
    return rig->patience + call + build + copying;
}

typedef struct Watched {
    Heat heat; /* first, because the child takes this for a Heat */
    Process process;
} Watched;

/* A heat stops by itself at the deadline; the grace lets it finish its round and report. */
static double seconds_allowed(const Watched *watched)
{
    const double grace = 0.25;
    return fmin(watched->heat.patience,
                fmax(watched->heat.deadline + grace - clock_seconds(), 1e-3));
}

static bool receive_heartbeat(Context *ctx, void *data, const void *message, size_t size)
{
    (void)ctx, (void)message, (void)size;
    Watched *watched = data;
    watched->process.seconds = seconds_allowed(watched);
    return true;
}

static void take_timings(Context *ctx, Rig *rig, Variants entrants)
{
    for (int i = 0; i < entrants.count; i++) {
        Variant *variant = entrants.items[i];
        Timing timing = variant->timing = rig->board->timings[i];
        variant->ratio = rig->board->ratios[i];
        if (!timing.samples)
            continue;
        variant->is_excused = false;
        if (!timing_is_possible(timing, rig->work))
            reject_variant(
                ctx, rig, variant, STATUS_REFUSED,
                format_text(ctx, "the clock gave %g ns, which is impossible", timing.median));
        else if (rig->fastest_call == 0 || timing.median / 1e9 < rig->fastest_call)
            rig->fastest_call = timing.median / 1e9;
    }
}

/* A connection may drop under any variant. One that has passed before gets another try, or a fault
 * that is not its own would cost it its record. */
static bool is_excused(Context *ctx, Rig *rig, Variant *suspect, const char *reason)
{
    if (suspect && (suspect->is_excused ||
                    !(suspect->is_checked || suspect->score > 0 || suspect->is_default)))
        return false;
    if (suspect)
        suspect->is_excused = true;
    else if (++rig->false_starts == MOST_FALSE_STARTS)
        return false;
    rig->mishap = *rig->mishap ? rig->mishap : printable_text(ctx, reason);
    return true;
}

static void lay_blame(Context *ctx, Rig *rig, Variants entrants, const Process *process)
{
    Phase phase = rig->board->phase;
    int current = rig->board->current;
    const char *reason = process_ending_text(ctx, process);
    bool is_runners = rig->task->device->runner && (!process->error || rig->board->is_runner_lost);
    if (is_runners && !process->error)
        reason = format_text(ctx, "the runner %s", reason);
    bool is_early = phase == PHASE_SETTING_UP || current < 0 || current >= entrants.count;
    if (is_runners && is_excused(ctx, rig, is_early ? NULL : entrants.items[current], reason))
        return;
    if (is_early)
        fail(ctx, NOWHERE, "cannot set up %s on %s: %s", rig->task->kernel->name,
             rig->task->device->name, reason);
    Status status = process->ending == ENDING_TIMEOUT ? STATUS_TIMED_OUT : STATUS_CRASHED;
    if (process->error && phase == PHASE_LOADING)
        status = STATUS_BUILD_FAILED;
    else if (process->error && !is_runners)
        status = rig->board->is_wrong ? STATUS_WRONG : STATUS_REFUSED;
    else if (process->ending == ENDING_SUCCESS)
        reason = "it ended the process";
    Variant *culprit = entrants.items[current];
    if (phase == PHASE_LOADING)
        reject_binary(ctx, rig, entrants, culprit->binary, status, reason);
    else if (status != STATUS_WRONG || !checks_reconsider(ctx, rig->checks, culprit))
        reject_variant(ctx, rig, culprit, status, reason);
}

/* False if it has to be run again, without the entrant that spoilt it. */
static bool run_heat(Context *ctx, Rig *rig, Variants entrants, Pace pace)
{
    *rig->board = (Scoreboard){PHASE_SETTING_UP};
    Watched watched = {
        {rig->task, rig->checks, rig->work, entrants, pace, rig->first_core, rig->deadline,
         rig->board, call_limit(rig, entrants.count)},
        {.body = heat_run, .receive = receive_heartbeat, .data = &watched},
    };
    double start = clock_seconds();
    watched.process.seconds = seconds_allowed(&watched);
    bool is_finished = process_run(ctx, &watched.process) && rig->board->phase == PHASE_FINISHED;
    for (int i = 0; i < entrants.count; i++)
        entrants.items[i]->is_checked |= rig->board->is_checked[i];
    if (is_finished) {
        double seconds = clock_seconds() - start;
        rig->shortest_heat = rig->shortest_heat > 0 ? fmin(rig->shortest_heat, seconds) : seconds;
        rig->false_starts = 0;
        take_timings(ctx, rig, entrants);
    } else if (watched.process.ending != ENDING_TIMEOUT ||
               watched.process.seconds == watched.heat.patience) {
        lay_blame(ctx, rig, entrants, &watched.process);
    } else if (rig->task->device->runner && !*rig->mishap &&
               watched.process.seconds > 1 + 3 * rig->shortest_heat && rig->shortest_heat > 0) {
        rig->mishap = "the runner kept silent until the budget ran out";
    }
    return is_finished;
}

void trial_run(Context *ctx, Rig *rig, Variants variants, Pace pace)
{
    EACH (variant, variants)
        (*variant)->timing = (Timing){0};
    Variants entrants;
    do {
        trial_build(ctx, rig, variants);
        entrants = (Variants){0};
        EACH (variant, variants) {
            if ((*variant)->status == STATUS_OK && (*variant)->binary &&
                clock_seconds() < rig->deadline)
                PUSH(ctx, entrants, *variant);
        }
    } while (entrants.count && !run_heat(ctx, rig, entrants, pace));
}
