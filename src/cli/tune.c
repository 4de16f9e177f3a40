/* kiln tune: shares the budget among the tasks, shows progress, and prints each result. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/process.h"
#include "cli/tasks.h"
#include "tune/exchange.h"
#include "tune/ledger.h"
#include "tune/search.h"
#include "tune/summary.h"

/* All the searches of one command. */
typedef struct Campaign {
    Context *ctx;
    const Options *options;
    Database *database;
    Tasks tasks;
    int started, unreached, hopeless;
    int columns; /* of the terminal that shows progress; 0 if there is none */
    json_t *results;
    Table gains;
} Campaign;

static int terminal_columns(void)
{
    struct winsize size = {0};
    if (!is_terminal(stderr))
        return 0;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

/* Overwrites the last line of the terminal. */
static void show_line(const Campaign *campaign, const char *line)
{
    int width = campaign->columns - 1;
    if (campaign->columns)
        fprintf(stderr, "\r%-*.*s\r", width, width, line);
}

static void show_progress(void *data, const Task *task, const Progress *progress)
{
    const Campaign *campaign = data;
    Context *ctx = campaign->ctx;
    Text line = {ctx};
    if (campaign->tasks.count > 1)
        text_format(&line, "[%d/%d] ", campaign->started, campaign->tasks.count);
    text_format(&line, "%s: %d/%d variants", task->kernel->name,
                progress->timed + progress->known + progress->failed, progress->total);
    if (progress->failed)
        text_format(&line, ", %d failed", progress->failed);
    if (progress->fastest > 0)
        text_format(&line, ", best %s", duration_text(ctx, progress->fastest));
    text_format(&line, " (%s)", progress->activity);
    show_line(campaign, text_string(&line));
}

static const char *task_text(Context *ctx, const Task *task)
{
    const Problem *problem = &task->problem;
    return format_text(ctx, "%s at %s on %s (%s)", task->kernel->name,
                       problem_size_text(ctx, problem), problem->device.name,
                       problem_target_text(ctx, problem));
}

static void print_result(Context *ctx, const Summary *summary, const Progress *progress)
{
    const Measurement *winner = summary->winner, *untuned = summary->untuned;
    if (untuned)
        printf("  untuned  %8s  %s\n", duration_text(ctx, untuned->median), untuned->config);
    if (winner)
        printf("  tuned    %8s  %s", duration_text(ctx, winner->median), winner->config);
    if (winner && untuned)
        printf("  (%.2fx)", summary_gain(summary));
    printf("%s  %d of %s%d variants timed", winner ? "\n" : "", progress->timed + progress->known,
           progress->has_more ? "more than " : "", progress->total);
    if (progress->known)
        printf(" (%d earlier)", progress->known);
    if (progress->failed)
        printf(", %d failed", progress->failed);
    if (progress->has_more ||
        progress->timed + progress->known + progress->failed < progress->total)
        printf("; the budget ran out, and another run goes on from here");
    printf("\n");
    fflush(stdout);
}

static void add_gain(Context *ctx, Campaign *campaign, const Task *task, const Summary *summary,
                     const Progress *progress)
{
    if (!campaign->gains.count)
        TABLE_ROW(ctx, &campaign->gains, "kernel", "target", "size", "gain", "made by");
    double gain = summary_gain(summary);
    const char *changes = copy_string(ctx, progress->changes);
    int chief = (int)strcspn(changes, ",");
    if (changes[chief])
        changes = format_text(ctx, "%.*s, with %s", chief, changes, changes + chief + 1);
    const char *unchanged = summary->winner ? "the default stays" : "none passed";
    TABLE_ROW(ctx, &campaign->gains, task->kernel->name, problem_target_text(ctx, &task->problem),
              problem_size_text(ctx, &task->problem),
              gain > 0 ? format_text(ctx, "%.2fx", gain) : "-", *changes ? changes : unchanged);
}

static void report_task(Context *ctx, Campaign *campaign, const Task *task,
                        const Progress *progress)
{
    Summary summary = summarize(ctx, campaign->database, &task->problem);
    if (campaign->options->json) {
        json_t *result = summary_json(ctx, &summary);
        json_object_set_new(result, "name", json_text(ctx, task->kernel->name));
        json_object_set_new(result, "variants", json_integer(progress->total));
        json_object_set_new(result, "measured", json_integer(progress->timed + progress->failed));
        json_object_set_new(result, "more_variants", json_boolean(progress->has_more));
        json_object_set_new(result, "changes", json_text(ctx, progress->changes));
        json_array_append_new(campaign->results, result);
    } else {
        puts(task_text(ctx, task));
        print_result(ctx, &summary, progress);
        add_gain(ctx, campaign, task, &summary, progress);
    }
    if (progress->mishap[0])
        warn("%s: a trial was lost: %s", task_text(ctx, task), progress->mishap);
    if (!progress->failed)
        return;
    bool none_passed = progress->timed + progress->known == 0;
    campaign->hopeless += none_passed;
    warn("%s: %s; the first to fail was %s", task_text(ctx, task),
         none_passed ? "no variant passed" : "some variants failed", progress->first_failure);
}

static double tune_task(Context *ctx, Campaign *campaign, const Task *task, double budget)
{
    const Options *options = campaign->options;
    double start = clock_seconds();
    campaign->started++;
    /* Rotating by the task's place deals out the defaults, and any remainder, evenly. */
    Shard shard = {options->shard, options->shards, (int)(task - campaign->tasks.items)};
    Search search = {campaign->database, budget, options->config, shard, show_progress, campaign};
    Progress progress = search_run(ctx, task, &search);
    show_line(campaign, "");
    report_task(ctx, campaign, task, &progress);
    return progress.timed + progress.failed ? clock_seconds() - start : INFINITY;
}

typedef LIST(const Task *) Queue;

/* Tasks never measured go first, so that runs with a short budget reach all of them in the end. */
static Queue queue_tasks(Context *ctx, const Campaign *campaign)
{
    Queue queue = {0}, begun = {0};
    EACH (task, campaign->tasks) {
        Queue *list =
            database_leaders(ctx, campaign->database, &task->problem).timed ? &begun : &queue;
        PUSH(ctx, *list, task);
    }
    APPEND(ctx, queue, begun);
    return queue;
}

/* Each task gets an equal share of what is left, so what one does not need goes to the rest. */
static void tune_tasks(Context *ctx, Campaign *campaign, double start)
{
    double budget = campaign->options->budget, quickest = INFINITY;
    Queue queue = queue_tasks(ctx, campaign);
    for (int i = 0; i < queue.count; i++) {
        double left = start + budget - clock_seconds();
        if (budget > 0 && isfinite(quickest) && left < 0.75 * fmin(quickest, budget / 5)) {
            campaign->unreached = queue.count - i;
            return;
        }
        double share = budget > 0 ? fmax(left, 0) / (queue.count - i) : DEFAULT_BUDGET;
        quickest = fmin(quickest, tune_task(ctx, campaign, queue.items[i], share));
    }
}

/* --device said where to measure. The files still get the records of every device. */
static int generate_tuned(Context *ctx, const Campaign *campaign, Bundles bundles)
{
    Options options = *campaign->options;
    if (!options.targets)
        options.targets = 1U << campaign->tasks.items[0].device->machine.target;
    options.device = NULL;
    return generate_bundles(ctx, &options, bundles, options.json);
}

int command_tune(Context *ctx, const Options *options)
{
    double start = clock_seconds();
    const char *path = database_path(options);
    if (is_export(path))
        fail_usage(
            ctx, "kiln tune writes to a database, not to an export: start from `kiln db import %s`",
            path);
    Bundles bundles = resolve_bundles(ctx, options);
    Campaign campaign = {ctx, options, .tasks = resolve_tasks(ctx, options, bundles)};
    campaign.database = database_open(ctx, path, OPEN_OR_CREATE);
    EACH (task, campaign.tasks) {
        task->problem.file = identify_file(ctx, task->kernel, path);
        ledger_inherit(ctx, campaign.database, path, task);
    }
    campaign.columns = terminal_columns();
    campaign.results = json_owned(ctx, json_array());
    tune_tasks(ctx, &campaign, start);
    if (options->json)
        print_json(ctx, json_incref(campaign.results));
    if (campaign.gains.count) {
        putchar('\n');
        print_table(ctx, campaign.gains);
    }
    if (campaign.unreached)
        warn("the budget ran out before %d of %d kernels and sizes; another run starts with them",
             campaign.unreached, campaign.tasks.count);
    if (campaign.hopeless)
        fail_with_note(ctx, NOWHERE, "`kiln db list --json` gives each variant's reason",
                       "no variant passed for %d of %d kernels and sizes", campaign.hopeless,
                       campaign.tasks.count);
    return options->output ? generate_tuned(ctx, &campaign, bundles) : 0;
}
