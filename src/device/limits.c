/* Times the loops that show what a device can do at best. */
#include <math.h>

#include "device/runtime.h"

enum { MIN_ROUNDS = 3, MAX_ROUNDS = 50, MAX_TURNS = 1 << 20 };

static const double SHORTEST_SECONDS = 0.0002; /* that a clock can be trusted with */
static const double ROUND_SECONDS = 0.001;
static const double TRIAL_SECONDS = 0.012;

typedef struct Measuring {
    const Device *device;
    size_t bytes;
    int threads;
    double rates[LIMIT_COUNT];
} Measuring;

/* The first turn warms up, and counts for nothing. */
static double best_rate(Context *ctx, const Device *device, Trial trial)
{
    const Runtime *runtime = runtime_of(device->kind);
    Work work = trial.work;
    work.turns = 1;
    runtime->perform(ctx, device, work);
    double rate = 0;
    double spent = 0;
    /* One interrupted round can use up the time while the turns are still too few to count. */
    int timed = 0;
    for (int round = 0; round < MAX_ROUNDS && (timed < MIN_ROUNDS || spent < TRIAL_SECONDS);
         round++) {
        double seconds = runtime->perform(ctx, device, work);
        spent += seconds;
        if (seconds >= SHORTEST_SECONDS) {
            rate = fmax(rate, trial.amount * work.turns / seconds);
            timed++;
        }
        if (seconds < ROUND_SECONDS && work.turns < MAX_TURNS)
            work.turns *= 2;
    }
    return rate;
}

static void measure(Context *ctx, void *data)
{
    Measuring *measuring = data;
    const Device *device = measuring->device;
    Trials trials =
        runtime_of(device->kind)->trials(ctx, device, measuring->bytes, measuring->threads);
    EACH (trial, trials) {
        double *rate = &measuring->rates[trial->limit];
        *rate = fmax(*rate, best_rate(ctx, device, *trial));
    }
}

Limits device_limits(Context *ctx, const Device *device, size_t bytes, int threads)
{
    if (!device_runtime(device)->trials)
        return (Limits){0};
    size_t granule = 2 * TRIAL_GRANULE;
    Measuring measuring = {device, bytes < granule ? granule : bytes / granule * granule, threads};
    context_scoped(ctx, measure, &measuring);
    const double *rates = measuring.rates;
    return (Limits){rates[LIMIT_READ], rates[LIMIT_COPY], rates[LIMIT_FLOPS]};
}
