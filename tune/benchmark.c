/* Timing one variant, with nothing recorded. */
#include "tune/benchmark.h"

#include <math.h>

#include "schedule/outline.h"
#include "tune/trial.h"

static const double CHECKING_SECONDS = 5, LIMITS_SECONDS = 60, TIMING_SECONDS = 0.3;

typedef struct Benchmark {
    Context *lasting;
    const Task *task;
    Config config;
    LaunchTimes *launches;
    Measurement result;
} Benchmark;

static void time_together(Context *ctx, Rig *rig, Variants variants)
{
    trial_run(ctx, rig, variants, (Pace){5, 1001, TIMING_SECONDS * sqrt(variants.count)});
    EACH (variant, variants)
        if ((*variant)->status != STATUS_OK)
            fail(ctx, NOWHERE, "%s with %s", rig->task->kernel->name,
                 variant_failure_text(ctx, *variant));
}

/* The share of a whole call that has passed at the end of each launch. It comes from calls that
 * stop there, so each launch finds the caches as it really does, and no device needs a clock of its
 * own.
 */
static double *launch_ends(Context *ctx, Rig *rig, Variant *whole, int count)
{
    double *ends = NEW_ARRAY(ctx, double, count + 1);
    ends[count] = 1;
    for (int first = 1; first < count; first += MOST_ENTRANTS - 1) {
        Variants entrants = {0};
        PUSH(ctx, entrants, whole);
        for (int last = first; last < count && entrants.count < MOST_ENTRANTS; last++) {
            Variant *part = variant_new(ctx, whole->config);
            part->excerpt = (Excerpt){rig->task->sizes, last};
            part->is_checked = true;
            PUSH(ctx, entrants, part);
        }
        time_together(ctx, rig, entrants);
        for (int i = 1; i < entrants.count; i++)
            ends[first + i - 1] = entrants.items[i]->ratio.median;
    }
    for (int i = 1; i <= count; i++)
        ends[i] = fmin(fmax(ends[i], ends[i - 1]), 1);
    return ends;
}

static void time_launches(Context *ctx, Benchmark *benchmark, Rig *rig, Variant *whole)
{
    Context *lasting = benchmark->lasting;
    const Task *task = rig->task;
    LaunchOutlines outlines = schedule_outline(
        ctx, (Space){task->kernel, &task->device->machine, task->sizes}, whole->config);
    const double *ends = launch_ends(ctx, rig, whole, outlines.count);
    for (int i = 0; i < outlines.count; i++) {
        const LaunchOutline *outline = &outlines.items[i];
        LaunchTime launch = {copy_string(lasting, outline->name),
                             round_digits((ends[i + 1] - ends[i]) * benchmark->result.median, 4)};
        EACH (position, outline->statements) {
            Source *source = duplicate(lasting, position->source, sizeof *source);
            PUSH(lasting, launch.statements, (Position){source, position->offset});
        }
        PUSH(lasting, *benchmark->launches, launch);
    }
}

static void run_benchmark(Context *ctx, void *data)
{
    Benchmark *benchmark = data;
    Measurement *result = &benchmark->result;
    Rig *rig = rig_new(ctx, task_copy(ctx, benchmark->task), 0,
                       (Allowance){clock_seconds() + CHECKING_SECONDS, INFINITY});
    Variant *variant = variant_new(ctx, benchmark->config);
    time_together(ctx, rig, (Variants){&variant, 1, 1});
    rig_measure_limits(ctx, rig, &result->conditions, LIMITS_SECONDS);
    result->median = variant->timing.median;
    result->spread = variant->timing.spread;
    result->samples = variant->timing.samples;
    result->bytes = rig->work.bytes;
    result->flops = rig->work.flops;
    if (benchmark->launches)
        time_launches(ctx, benchmark, rig, variant);
}

Measurement benchmark_run(Context *ctx, const Task *task, Config config, LaunchTimes *launches)
{
    Benchmark benchmark = {ctx, task, config, launches, {task->problem, config_text(ctx, config)}};
    context_scoped(ctx, run_benchmark, &benchmark);
    return benchmark.result;
}
