/* Building variants and timing them in child processes. Nothing is compiled while a heat runs. */
#include "tune/trial.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>

#include "tune/timing.h"

/* Until one has worked, nothing says how long a build may take. */
static const double FIRST_BUILD_SECONDS = 60;
static const double LIMITS_SECONDS = 60;
enum { MOST_REASON_BYTES = 600 };

static void unmap_board(void *board)
{
    munmap(board, sizeof(Scoreboard));
}

Rig *rig_new(Context *ctx, const Task *task, int place)
{
    Rig *rig = NEW(ctx, Rig);
    *rig = (Rig){task, checks_new(ctx, task), .patience = 20, .deadline = INFINITY};
    rig->work = work_needed(ctx, checks_timed_call(rig->checks));
    rig->cores = device_pick(ctx, TARGET_C, NULL)->cores;
    rig->first_core = (int)((int64_t)place * task->threads % rig->cores);
    void *board =
        mmap(NULL, sizeof(Scoreboard), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED)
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
    double bytes = fmin(rig->work.footprint * rotation_count(device, rig->work),
                        fmax(4.0 * (double)device->cache_bytes, 256e6));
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

void rig_measure_limits(Context *ctx, const Rig *rig, Conditions *conditions)
{
    Survey survey = {rig};
    Process process = {.body = measure_limits,
                       .receive = receive_limits,
                       .data = &survey,
                       .seconds = LIMITS_SECONDS};
    process_run(ctx, &process);
    Limits limits = survey.limits;
    conditions->peak_bandwidth = round_digits(fmax(limits.read_bytes, limits.copy_bytes) / 1e9, 3);
    conditions->peak_compute = round_digits(limits.flops / 1e9, 3);
}

/* A reason is stored and exported, so it must be short, one line, and valid as UTF-8. */
void trial_reject(Context *ctx, Rig *rig, Variant *variant, Status status, const char *reason)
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
            trial_reject(ctx, rig, variant, status, reason);
    }
}

static bool needs_building(const Variant *variant)
{
    return variant->status == STATUS_OK && !variant->binary;
}

/* Takes up to `size` of the variants that need building; NULL if none does. */
static Binary *next_batch(Context *ctx, const Rig *rig, Variants variants, int size)
{
    FileSet set = {.machine = &rig->task->device->machine};
    Variants members = {0};
    EACH (item, variants) {
        Variant *variant = *item;
        int limit =
            variant->batch_limit && variant->batch_limit < size ? variant->batch_limit : size;
        if (!needs_building(variant) || members.count >= limit)
            continue;
        size = limit;
        const char *name = format_text(ctx, "variant_%d", members.count);
        PUSH(ctx, set.entries,
             (EntryPoint){.kernel = rig->task->kernel, .name = name, .config = variant->config});
        PUSH(ctx, members, variant);
    }
    Binary *binary = members.count ? binary_new(ctx, rig->task->device, set) : NULL;
    for (int i = 0; i < members.count; i++) {
        members.items[i]->binary = binary;
        members.items[i]->entry = i;
        members.items[i]->is_checked = false;
    }
    return binary;
}

static double build_limit(const Rig *rig, int variants)
{
    return rig->patience +
           (rig->build_seconds > 0 ? rig->build_seconds * (3 + variants) : FIRST_BUILD_SECONDS);
}

/* One batch for each core. False if nothing was left to build. */
static bool build_wave(Context *ctx, Rig *rig, Variants variants)
{
    int waiting = 0;
    EACH (variant, variants)
        waiting += needs_building(*variant);
    int size = (int)fmin(ceil((double)waiting / rig->cores), BATCH_SIZE), largest = 0;
    double start = clock_seconds();
    LIST(Binary *) wave = {0};
    for (Binary *binary;
         wave.count < rig->cores && (binary = next_batch(ctx, rig, variants, size));) {
        PUSH(ctx, wave, binary);
        largest = binary->set.entries.count > largest ? binary->set.entries.count : largest;
    }
    if (!wave.count)
        return false;
    double limit = fmin(build_limit(rig, largest), fmax(rig->deadline - clock_seconds(), 1e-3));
    binaries_build(ctx, wave.items, wave.count, rig->cores, limit);
    double now = clock_seconds();
    EACH (binary, wave) {
        if (!(*binary)->error && rig->build_seconds == 0)
            rig->build_seconds = now - start;
        if ((*binary)->error && now < rig->deadline)
            reject_binary(ctx, rig, variants, *binary, STATUS_BUILD_FAILED, (*binary)->error);
    }
    EACH (variant, variants)
        if ((*variant)->binary && (*variant)->binary->error)
            (*variant)->binary = NULL;
    return true;
}

void trial_build(Context *ctx, Rig *rig, Variants variants)
{
    while (clock_seconds() < rig->deadline && build_wave(ctx, rig, variants))
        continue;
}

/* For one check or sample. */
static double call_limit(const Rig *rig, int entrants)
{
    const Device *device = rig->task->device;
    double slowest_steps_a_second = device->kind == DEVICE_SIM ? 2e6 : 5e7;
    double call =
        rig->fastest_call > 0 ? 200 * rig->fastest_call : rig->work.steps / slowest_steps_a_second;
    /* An OpenCL driver compiles kernels as they are loaded and first called. */
    double build = device->kind == DEVICE_OPENCL ? FIRST_BUILD_SECONDS + entrants : 0;
    return rig->patience + call + build + rig->work.bytes / 5e7;
}

typedef struct Watched {
    Heat heat; /* first, because the child takes this for a Heat */
    Process process;
    double limit;
} Watched;

/* A heat stops by itself at the deadline; the grace lets it finish its round and report. */
static double seconds_allowed(const Watched *watched)
{
    const double grace = 0.25;
    return fmin(watched->limit, fmax(watched->heat.deadline + grace - clock_seconds(), 1e-3));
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
        if (!timing.samples)
            continue;
        if (!timing_is_possible(timing, rig->work))
            trial_reject(
                ctx, rig, variant, STATUS_REFUSED,
                format_text(ctx, "the clock gave %g ns, which is impossible", timing.median));
        else if (rig->fastest_call == 0 || timing.median / 1e9 < rig->fastest_call)
            rig->fastest_call = timing.median / 1e9;
    }
}

static void lay_blame(Context *ctx, Rig *rig, Variants entrants, const Process *process)
{
    Phase phase = rig->board->phase;
    int current = rig->board->current;
    const char *reason = process_ending_text(ctx, process);
    if (phase == PHASE_SETTING_UP || current < 0 || current >= entrants.count)
        fail(ctx, NOWHERE, "cannot set up %s on %s: %s", rig->task->kernel->name,
             rig->task->device->name, reason);
    Status status = process->ending == ENDING_TIMEOUT ? STATUS_TIMED_OUT : STATUS_CRASHED;
    if (process->error && phase == PHASE_LOADING)
        status = STATUS_BUILD_FAILED;
    else if (process->error)
        status = rig->board->is_wrong ? STATUS_WRONG : STATUS_REFUSED;
    else if (process->ending == ENDING_SUCCESS)
        reason = "it ended the process";
    Variant *culprit = entrants.items[current];
    if (phase == PHASE_LOADING)
        reject_binary(ctx, rig, entrants, culprit->binary, status, reason);
    else if (status != STATUS_WRONG || !checks_reconsider(ctx, rig->checks, culprit))
        trial_reject(ctx, rig, culprit, status, reason);
}

/* False if it has to be run again, without the entrant that spoilt it. */
static bool run_heat(Context *ctx, Rig *rig, Variants entrants, Pace pace)
{
    *rig->board = (Scoreboard){PHASE_SETTING_UP};
    Watched watched = {
        {rig->task, rig->checks, rig->work, entrants, pace, rig->first_core, rig->deadline,
         rig->board},
        {.body = heat_run, .receive = receive_heartbeat, .data = &watched},
        call_limit(rig, entrants.count),
    };
    watched.process.seconds = seconds_allowed(&watched);
    bool is_finished = process_run(ctx, &watched.process) && rig->board->phase == PHASE_FINISHED;
    for (int i = 0; i < entrants.count; i++)
        entrants.items[i]->is_checked |= rig->board->is_checked[i];
    if (is_finished)
        take_timings(ctx, rig, entrants);
    else if (watched.process.ending != ENDING_TIMEOUT || watched.process.seconds == watched.limit)
        lay_blame(ctx, rig, entrants, &watched.process);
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
