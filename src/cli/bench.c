/* kiln bench: times what `gen` would have this device run, beside the device's limits. */
#include <string.h>

#include "cli/tasks.h"
#include "emit/variants.h"
#include "tune/benchmark.h"
#include "tune/choices.h"
#include "tune/summary.h"

typedef struct Benched {
    const char *name;
    const char *origin; /* of the configuration */
    Measurement measurement;
    LaunchTimes launches;
} Benched;

typedef LIST(Benched) Results;

static Benched bench_task(Context *ctx, const Options *options, const Task *task, Tuning *tuning)
{
    const Machine *machine = &task->device->machine;
    const Choice *choice = NULL;
    if (tuning->path && !options->config.count) {
        Choice call = {task->device->key, *machine, task->sizes, task->threads};
        choice = choices_nearest(choices_find(ctx, tuning, &task->request, task->kernel), &call);
    }
    Benched benched = {task->kernel->name, choice ? "tuned" : "untuned"};
    Config config = choice ? variant_complete(ctx, task->kernel, machine, choice->config)
                           : variant_default(ctx, task->kernel, machine);
    bool is_default = same_text(config_text(ctx, config),
                                config_text(ctx, variant_default(ctx, task->kernel, machine)));
    Device device = *task->device;
    if (is_default)
        device.machine = shipped_machine(ctx, task->kernel, machine, options->config);
    if (options->config.count) {
        benched.origin = "pinned";
        config = variant_complete(ctx, task->kernel, &device.machine, options->config);
    }
    Task shipped = *task;
    shipped.device = &device;
    benched.measurement =
        benchmark_run(ctx, &shipped, config, options->launches ? &benched.launches : NULL);
    return benched;
}

/* "norm.kiln:3: y[i] = x[i] * scale", once for each line. */
static Names source_lines(Context *ctx, const LaunchTime *launch)
{
    Names lines = {0};
    EACH (position, launch->statements) {
        const char *text = position->source->text, *line = text + position->offset;
        while (line > text && line[-1] != '\n')
            line--;
        names_add_once(ctx, &lines,
                       format_text(ctx, "%s:%d: %s", position->source->name,
                                   position_line(*position),
                                   trim_text(ctx, line, strcspn(line, "\n"))));
    }
    return lines;
}

static json_t *launches_json(Context *ctx, LaunchTimes launches)
{
    json_t *list = json_array();
    EACH (launch, launches)
        json_array_append_new(list, json_pack("{ss sf so}", "name", launch->name, "median_ns",
                                              launch->nanoseconds, "source",
                                              json_names(ctx, source_lines(ctx, launch))));
    return list;
}

static void print_launches(Context *ctx, const Benched *benched)
{
    const Measurement *result = &benched->measurement;
    printf("\n%s at %s (%s)\n", benched->name, problem_size_text(ctx, &result->problem),
           problem_target_text(ctx, &result->problem));
    Table table = {0};
    TABLE_ROW(ctx, &table, "launch", "time", "share", "source");
    EACH (launch, benched->launches) {
        Names lines = source_lines(ctx, launch);
        TABLE_ROW(ctx, &table, launch->name, duration_text(ctx, launch->nanoseconds),
                  format_text(ctx, "%.0f%%", 100 * launch->nanoseconds / result->median),
                  lines.count ? printable_text(ctx, lines.items[0]) : "-");
        for (int i = 1; i < lines.count; i++)
            TABLE_ROW(ctx, &table, "", "", "", printable_text(ctx, lines.items[i]));
    }
    print_table(ctx, table);
}

static json_t *figure_json(double figure)
{
    return json_real(round_digits(figure, 4));
}

static json_t *benched_json(Context *ctx, const Benched *benched)
{
    const Measurement *result = &benched->measurement;
    Share share = share_of_limit(result);
    json_t *object = problem_json(ctx, &result->problem);
    /* clang-format off */
    json_object_update_new(object, json_pack(
        "{ss ss ss sf sf si sf sf so so sf sf so ss?}",
        "name", benched->name,
        "config", result->config,
        "origin", benched->origin,
        "median_ns", result->median,
        "spread_ns", result->spread,
        "samples", result->samples,
        "bytes", result->bytes,
        "flops", result->flops,
        "gb_per_s", figure_json(result->bytes / result->median),
        "gflop_per_s", figure_json(result->flops / result->median),
        "peak_gb_per_s", result->conditions.peak_bandwidth,
        "peak_gflop_per_s", result->conditions.peak_compute,
        "share_of_limit", share.limit ? figure_json(share.fraction) : json_null(),
        "limit", share.limit));
    /* clang-format on */
    if (benched->launches.count)
        json_object_set_new(object, "launches", launches_json(ctx, benched->launches));
    return object;
}

static void add_row(Context *ctx, Table *table, const Benched *benched)
{
    const Measurement *result = &benched->measurement;
    TABLE_ROW(ctx, table, benched->name, problem_target_text(ctx, &result->problem),
              problem_size_text(ctx, &result->problem), duration_text(ctx, result->median),
              format_text(ctx, "%.1f%%", 100 * result->spread / result->median),
              format_text(ctx, "%.1f", result->bytes / result->median),
              format_text(ctx, "%.1f", result->flops / result->median), share_text(ctx, result),
              format_text(ctx, "%s (%s)", result->config, benched->origin));
}

static void print_results(Context *ctx, const Options *options, Results results)
{
    if (options->json) {
        json_t *list = json_array();
        EACH (benched, results)
            json_array_append_new(list, benched_json(ctx, benched));
        print_json(ctx, list);
        return;
    }
    Table table = {0};
    TABLE_ROW(ctx, &table, "kernel", "target", "size", "time", "spread", "GB/s", "GFLOP/s",
              "share of limit", "configuration");
    EACH (benched, results)
        add_row(ctx, &table, benched);
    print_table(ctx, table);
    EACH (benched, results)
        if (benched->launches.count)
            print_launches(ctx, benched);
}

int command_bench(Context *ctx, const Options *options)
{
    Tuning tuning = {records_path(ctx, options)};
    Tasks tasks = resolve_tasks(ctx, options, resolve_bundles(ctx, options));
    EACH (task, tasks) {
        tuning.targets |= 1U << task->device->machine.target;
        tuning.isas |= 1U << task->device->machine.isa;
    }
    Results results = {0};
    EACH (task, tasks)
        PUSH(ctx, results, bench_task(ctx, options, task, &tuning));
    EACH (warning, tuning.warnings)
        warn("%s", *warning);
    print_results(ctx, options, results);
    return 0;
}
