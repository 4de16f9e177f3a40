/* The child process that loads, checks and times variants. */
#include "tune/heat.h"

#include <math.h>

#include "tune/timing.h"

/* A message wakes the parent, which may disturb the sample that follows. */
static const double HEARTBEAT_SECONDS = 0.1;

typedef struct Lane {
    int entrant;
    Call call;
    double warm;     /* nanoseconds a call, while warming up */
    double *samples; /* one for each round */
    double best;
    int count;
    bool is_dropped;
} Lane;

typedef struct Running {
    const Heat *heat;
    Channel *channel;
    double last_heartbeat;
    Map loaded; /* by Binary */
    Stopwatch *stopwatch;
    LIST(Lane) lanes;
} Running;

static void announce(Running *running, Phase phase, int entrant)
{
    running->heat->board->phase = phase;
    running->heat->board->current = entrant;
    if (clock_seconds() - running->last_heartbeat > HEARTBEAT_SECONDS) {
        channel_send(running->channel, "", 0);
        running->last_heartbeat = clock_seconds();
    }
}

static Call load_entrant(Context *ctx, Running *running, int entrant)
{
    const Variant *variant = running->heat->entrants.items[entrant];
    Loaded *loaded = map_get(&running->loaded, variant->binary);
    if (!loaded) {
        announce(running, PHASE_LOADING, entrant);
        loaded = binary_load(ctx, variant->binary);
        map_put(ctx, &running->loaded, variant->binary, loaded);
    }
    return (Call){loaded, variant->entry, running->heat->task->threads};
}

static void admit_entrant(Context *ctx, Running *running, int entrant)
{
    const Heat *heat = running->heat;
    const Variant *variant = heat->entrants.items[entrant];
    Lane lane = {entrant, load_entrant(ctx, running, entrant)};
    announce(running, PHASE_CALLING, entrant);
    const char *fault = checks_run(ctx, heat->checks, variant, lane.call);
    heat->board->is_wrong = fault;
    if (fault)
        fail(ctx, NOWHERE, "%s", fault);
    heat->board->is_checked[entrant] = true;
    announce(running, PHASE_CALLING, entrant);
    lane.warm = lane.best = stopwatch_warm_up(ctx, running->stopwatch, lane.call);
    lane.samples = NEW_ARRAY(ctx, double, heat->pace.most_rounds);
    PUSH(ctx, running->lanes, lane);
}

/* In a new order each time, so that no variant always follows the same one. */
static void run_round(Context *ctx, Running *running, int round)
{
    Lane *lanes = running->lanes.items;
    for (int i = running->lanes.count - 1; i > 0; i--) {
        uint64_t random = hash_word(hash_word(HASH_SEED, (uint64_t)round), (uint64_t)i) >> 16;
        Lane *other = &lanes[random % (uint64_t)(i + 1)], held = *other;
        *other = lanes[i];
        lanes[i] = held;
    }
    EACH (lane, running->lanes) {
        if (lane->is_dropped)
            continue;
        announce(running, PHASE_CALLING, lane->entrant);
        double sample = stopwatch_sample(ctx, running->stopwatch, lane->call, lane->warm);
        lane->samples[lane->count++] = sample;
        lane->best = fmin(lane->best, sample);
    }
}

static Timing lane_timing(Context *ctx, const Lane *lane, const Lane *over)
{
    double *samples = NEW_ARRAY(ctx, double, lane->count);
    for (int i = 0; i < lane->count; i++)
        samples[i] = lane->samples[i] / (over ? over->samples[i] : 1);
    return timing_of(samples, lane->count);
}

/* Noise only ever adds time, so a variant whose best sample is far behind the leader's median has
 * lost. How far shrinks as samples come in. */
static void drop_losers(Context *ctx, Running *running, int rounds)
{
    double leader = INFINITY, allowance = 1.05 + 0.6 / rounds;
    EACH (lane, running->lanes)
        leader = fmin(leader, lane_timing(ctx, lane, NULL).median);
    EACH (lane, running->lanes)
        lane->is_dropped |= lane->entrant > 0 && lane->best > allowance * leader;
}

static void run_rounds(Context *ctx, Running *running)
{
    Pace pace = running->heat->pace;
    double end = clock_seconds() + pace.seconds;
    for (int round = 1; round <= pace.most_rounds; round++) {
        run_round(ctx, running, round);
        if (pace.drops_losers)
            drop_losers(ctx, running, round);
        double now = clock_seconds();
        if (now > running->heat->deadline || (now > end && round >= pace.least_rounds))
            break;
    }
}

/* The parent is the first to lose patience, since it knows whom to blame. */
static void open_device(Context *ctx, Running *running)
{
    const Heat *heat = running->heat;
    const Device *device = heat->task->device;
    if (device->kind == DEVICE_CPU && !device->runner)
        device_pin(ctx, heat->first_core);
    Binaries binaries = {0};
    Map seen = {0};
    EACH (variant, heat->entrants)
        if (map_add(ctx, &seen, (*variant)->binary))
            PUSH(ctx, binaries, (*variant)->binary);
    device_open(ctx, device, binaries,
                (Patience){heat->patience + 1, &heat->board->is_runner_lost});
    announce(running, PHASE_SETTING_UP, 0);
}

void heat_run(Context *ctx, void *data, Channel *channel)
{
    const Heat *heat = data;
    Running running = {heat, channel};
    open_device(ctx, &running);
    running.stopwatch = stopwatch_new(ctx, heat->task, checks_timed_call(heat->checks), heat->work,
                                      heat->pace.offset);
    for (int i = 0; i < heat->entrants.count && clock_seconds() < heat->deadline; i++)
        admit_entrant(ctx, &running, i);
    run_rounds(ctx, &running);
    const Lane *first = running.lanes.items;
    while (first && first->entrant)
        first++;
    EACH (lane, running.lanes) {
        heat->board->timings[lane->entrant] = lane_timing(ctx, lane, NULL);
        heat->board->ratios[lane->entrant] = lane_timing(ctx, lane, first);
    }
    heat->board->phase = PHASE_FINISHED;
}
