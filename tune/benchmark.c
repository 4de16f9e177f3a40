/* Timing one variant, with nothing recorded. */
#include "tune/benchmark.h"

#include <math.h>

#include "tune/trial.h"

static const double CHECKING_SECONDS = 5, LIMITS_SECONDS = 60;

typedef struct Benchmark {
    const Task *task;
    Config config;
    Measurement result;
} Benchmark;

static void run_benchmark(Context *ctx, void *data)
{
    Benchmark *benchmark = data;
    Measurement *result = &benchmark->result;
    Rig *rig = rig_new(ctx, task_copy(ctx, benchmark->task), 0,
                       (Allowance){clock_seconds() + CHECKING_SECONDS, INFINITY});
    Variant *variant = variant_new(ctx, benchmark->config);
    trial_run(ctx, rig, (Variants){&variant, 1, 1}, (Pace){5, 1001, 0.3, false});
    if (variant->status != STATUS_OK)
        fail(ctx, NOWHERE, "%s with %s", benchmark->task->kernel->name,
             variant_failure_text(ctx, variant));
    rig_measure_limits(ctx, rig, &result->conditions, LIMITS_SECONDS);
    result->median = variant->timing.median;
    result->spread = variant->timing.spread;
    result->samples = variant->timing.samples;
    result->bytes = rig->work.bytes;
    result->flops = rig->work.flops;
}

Measurement benchmark_run(Context *ctx, const Task *task, Config config)
{
    Benchmark benchmark = {task, config, {task->problem, config_text(ctx, config)}};
    context_scoped(ctx, run_benchmark, &benchmark);
    return benchmark.result;
}
