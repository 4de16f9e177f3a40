/* kiln db: lists, exports, imports, merges, prunes and drops tuning records. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/cli.h"
#include "tune/exchange.h"
#include "tune/identity.h"
#include "tune/summary.h"

static const char *changeable_path(Context *ctx, const Options *options)
{
    if (is_export(database_path(options)))
        fail_usage(ctx, "--db %s names an export, which kiln only reads", options->database);
    return database_path(options);
}

static Filter chosen_filter(Context *ctx, const Options *options)
{
    return (Filter){.device = device_filter(ctx, options->device)};
}

/* Where nothing was ever tuned there is nothing to show, which is no error. */
static Database *open_records(Context *ctx, const Options *options)
{
    const char *path = records_path(ctx, options);
    return path ? open_measurements(ctx, path) : database_scratch(ctx);
}

static void add_row(Context *ctx, Table *table, const Summary *summary)
{
    const Problem *problem = &summary->problem;
    const Measurement *winner = summary->winner;
    double gain = summary_gain(summary);
    TABLE_ROW(ctx, table, problem_kernel_text(ctx, problem), problem_target_text(ctx, problem),
              problem->device.name, problem_size_text(ctx, problem),
              format_text(ctx, "%d", summary->timed.count),
              format_text(ctx, "%d", summary->failed.count),
              winner              ? duration_text(ctx, winner->median)
              : summary->is_stale ? "stale"
                                  : "-",
              gain > 0 ? format_text(ctx, "%.2fx", gain) : "-", winner ? winner->config : "-");
    EACH (cell, table->items[table->count - 1])
        *cell = printable_text(ctx, *cell);
}

static void list_records(Context *ctx, const Options *options, Names files)
{
    (void)files;
    Summaries summaries = summarize_all(ctx, open_records(ctx, options), database_path(options),
                                        chosen_filter(ctx, options));
    if (options->json) {
        print_json(ctx, summaries_json(ctx, summaries));
        return;
    }
    Table table = {0};
    TABLE_ROW(ctx, &table, "kernel", "target", "device", "size", "timed", "failed", "best", "gain",
              "configuration");
    EACH (summary, summaries)
        add_row(ctx, &table, summary);
    print_table(ctx, table);
}

static void write_to_stream(void *stream, const char *text)
{
    fputs(text, stream);
}

static void write_to_text(void *whole, const char *text)
{
    text_add(whole, text);
}

static void export_records(Context *ctx, const Options *options, Names files)
{
    (void)files;
    bool is_t4 = same_text(options->format, "t4");
    void (*export)(Context *, Database *, Filter, Writer) = is_t4 ? export_t4 : export_lines;
    Database *database = open_records(ctx, options);
    Filter filter = chosen_filter(ctx, options);
    if (!options->output) {
        export(ctx, database, filter, (Writer){write_to_stream, stdout});
        return;
    }
    Text whole = {ctx};
    export(ctx, join_with_export(ctx, database, filter, options->output, is_t4), (Filter){0},
           (Writer){write_to_text, &whole});
    file_write(ctx, options->output, text_string(&whole), whole.length);
}

static void merge_records(Context *ctx, const Options *options, Names files)
{
    const char *path = changeable_path(ctx, options);
    Merged merged = merge_measurements(ctx, path, files, chosen_filter(ctx, options));
    if (options->json)
        print_json(ctx, json_pack("{sI sI}", "added", (json_int_t)merged.added, "present",
                                  (json_int_t)merged.present));
    else
        printf("%s: %" PRId64 " measurements added, %" PRId64 " there already\n", path,
               merged.added, merged.present);
}

static void prune_records(Context *ctx, const Options *options, Names files)
{
    (void)files;
    const char *path = changeable_path(ctx, options);
    int64_t removed =
        database_prune(ctx, database_open(ctx, path, OPEN_TO_CHANGE), chosen_filter(ctx, options));
    if (options->json)
        print_json(ctx, json_pack("{sI}", "removed", (json_int_t)removed));
    else
        printf("%s: %" PRId64 " superseded measurements removed\n", path, removed);
}

/* As it was recorded or exported, or by its file: alone, or as in FILE:NAME. */
static bool is_of_kernel(Context *ctx, const Problem *problem, Names kernels)
{
    const char *const names[] = {problem->kernel, problem->export};
    for (int i = 0; i < COUNT_OF(names); i++)
        if ((*names[i] && names_have(kernels, names[i])) ||
            names_have(kernels, format_text(ctx, "%s:%s", problem->file, names[i])))
            return true;
    return !kernels.count || (*problem->file && names_have(kernels, problem->file));
}

static bool is_at_size(Context *ctx, const Problem *problem, Configs wanted)
{
    Config own = config_parse(ctx, problem->sizes);
    EACH (sizes, wanted) {
        bool agrees = true;
        EACH (size, *sizes)
            agrees &= config_get(own, size->name, INT64_MIN) == size->value;
        if (agrees)
            return true;
    }
    return !wanted.count;
}

static void drop_records(Context *ctx, const Options *options, Names kernels)
{
    if (!kernels.count && !options->sizes.count && !options->device)
        fail_usage(ctx, "kiln db drop needs a kernel, --size or --device, to say what goes");
    const char *path = changeable_path(ctx, options);
    Database *database = database_open(ctx, path, OPEN_TO_CHANGE);
    Problems all = database_problems(ctx, database, chosen_filter(ctx, options)), chosen = {0};
    EACH (problem, all)
        if (is_of_kernel(ctx, problem, kernels) && is_at_size(ctx, problem, options->sizes))
            PUSH(ctx, chosen, *problem);
    int64_t removed = database_drop(ctx, database, chosen);
    if (options->json)
        print_json(ctx, json_pack("{sI}", "removed", (json_int_t)removed));
    else
        printf("%s: %" PRId64 " measurements dropped\n", path, removed);
}

typedef struct Action {
    const char *name;
    void (*run)(Context *ctx, const Options *options, Names files);
    bool takes_files;
} Action;

static const Action actions[] = {
    {"list", list_records},         {"export", export_records}, {"import", merge_records, true},
    {"merge", merge_records, true}, {"prune", prune_records},   {"drop", drop_records},
};

static const Action *find_action(Context *ctx, Names words)
{
    Names names = {0};
    for (int i = 0; i < COUNT_OF(actions); i++) {
        if (words.count && same_text(words.items[0], actions[i].name))
            return &actions[i];
        PUSH(ctx, names, actions[i].name);
    }
    if (words.count)
        fail_usage(ctx, "kiln db has no '%s'; it has %s", words.items[0],
                   join_names(ctx, names, ", "));
    fail_usage(ctx, "kiln db needs one of %s", join_names(ctx, names, ", "));
}

int command_db(Context *ctx, const Options *options)
{
    const Action *action = find_action(ctx, options->words);
    Names files = {options->words.items + 1, options->words.count - 1};
    if (action->takes_files && !files.count)
        fail_usage(ctx, "kiln db %s needs the files to read", action->name);
    if (action->run != drop_records && options->sizes.count)
        fail_usage(ctx, "--size is only for kiln db drop");
    if (!action->takes_files && action->run != drop_records && files.count)
        fail_usage(ctx, "kiln db %s does not take '%s'; name the database with --db", action->name,
                   files.items[0]);
    if (action->run != export_records && (options->output || options->format))
        fail_usage(ctx, "-o and --format are only for kiln db export; name the database with --db");
    action->run(ctx, options, files);
    return 0;
}
