/* Times the loops that show what a device can do at best. */
#include <math.h>

#include "device/runtime.h"

enum { ROUNDS = 7, MAX_TURNS = 1 << 20 };

static const double ROUND_SECONDS = 0.004;

typedef struct Measuring {
    const Device *device;
    size_t bytes;
    int threads;
    double rates[LIMIT_COUNT];
} Measuring;

static double best_rate(Context *ctx, const Device *device, Trial trial)
{
    const Runtime *runtime = runtime_of(device->kind);
    Work work = trial.work;
    work.turns = 1;
    runtime->perform(ctx, device, work);
    while (work.turns < MAX_TURNS && runtime->perform(ctx, device, work) < ROUND_SECONDS)
        work.turns *= 2;
    double seconds = INFINITY;
    for (int round = 0; round < ROUNDS; round++)
        seconds = fmin(seconds, runtime->perform(ctx, device, work));
    return trial.amount * work.turns / seconds;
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
    if (!runtime_of(device->kind)->trials)
        return (Limits){0};
    size_t granule = 2 * TRIAL_GRANULE;
    Measuring measuring = {device, bytes < granule ? granule : bytes / granule * granule, threads};
    context_scoped(ctx, measure, &measuring);
    const double *rates = measuring.rates;
    return (Limits){rates[LIMIT_READ], rates[LIMIT_COPY], rates[LIMIT_FLOPS]};
}
