/* Between a search's variants and their records in the database. */
#include "tune/ledger.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/process.h"
#include "tune/lineage.h"

enum { SEEDS = 4 };

static bool is_same_setting(const Problem *a, const Problem *b)
{
    return same_text(a->target, b->target) && same_text(a->isa, b->isa) &&
           same_device(&a->device, &b->device) && same_text(a->sizes, b->sizes) &&
           a->threads == b->threads;
}

static bool is_same_origin(const Problem *a, const Problem *b)
{
    return same_text(a->kernel, b->kernel) && same_text(a->file, b->file) &&
           same_text(a->export, b->export);
}

typedef struct Inheritance {
    Database *database;
    const char *path;
    const Task *task;
} Inheritance;

static void inherit(Context *ctx, void *data)
{
    const Inheritance *inheritance = data;
    Database *database = inheritance->database;
    const Task *task = task_copy(ctx, inheritance->task);
    const Machine *machine = &task->device->machine;
    Relatives relatives = find_relatives(ctx, database, inheritance->path, &task->request,
                                         task->kernel, task->problem.device.key);
    Measurements inherited = {0};
    EACH (relative, relatives) {
        if (!is_same_setting(&relative->problem, &task->problem) ||
            is_same_origin(&relative->problem, &task->problem))
            continue;
        Measurements records = database_read(ctx, database, &relative->problem, VIEW_STANDING);
        EACH (record, records) {
            Config config =
                variant_recorded(ctx, task->kernel, machine, record->config, record->code);
            uint64_t code;
            if (!variant_code(ctx, task->kernel, machine, config, &code) || code != record->code)
                continue;
            record->problem = task->problem;
            record->config = config_text(ctx, config);
            PUSH(ctx, inherited, *record);
        }
    }
    database_begin(ctx, database);
    EACH (record, inherited)
        database_add(ctx, database, record);
    database_commit(ctx, database);
}

void ledger_inherit(Context *ctx, Database *database, const char *path, const Task *task)
{
    context_scoped(ctx, inherit, &(Inheritance){database, path, task});
}

/* 0 if it cannot be generated. */
static uint64_t code_of(Context *ctx, const Ledger *ledger, Variant *variant)
{
    const Task *task = ledger->task;
    if (!variant->code)
        variant_code(ctx, task->kernel, &task->device->machine, variant->config, &variant->code);
    return variant->code;
}

static const char *present_config(Context *ctx, const Task *task, const Measurement *record)
{
    return config_text(ctx, variant_recorded(ctx, task->kernel, &task->device->machine,
                                             record->config, record->code));
}

/* Each configuration names every stage, so the winner's or the default's shows whether any was
 * renamed.
 */
static Measurements read_under_present_names(Context *ctx, const Ledger *ledger)
{
    const Task *task = ledger->task;
    Measurements records = database_read(ctx, ledger->database, &task->problem, VIEW_STANDING);
    bool is_renamed = false;
    EACH (record, records)
        if (record->is_default || record->stage == STAGE_WINNER)
            is_renamed |= !same_text(present_config(ctx, task, record), record->config);
    if (!is_renamed)
        return records;
    database_begin(ctx, ledger->database);
    EACH (record, records)
        database_reconfigure(ctx, ledger->database, record, present_config(ctx, task, record));
    database_commit(ctx, ledger->database);
    return database_read(ctx, ledger->database, &task->problem, VIEW_STANDING);
}

static bool has_present_tools(const Ledger *ledger, const Measurement *record)
{
    return same_text(record->conditions.compiler, ledger->conditions.compiler) &&
           same_text(record->conditions.driver, ledger->conditions.driver);
}

static int compare_times(const void *first, const void *second)
{
    const Measurement *a = first, *b = second;
    return (a->time > b->time) - (a->time < b->time);
}

/* Generating each record's code to compare it may take longer than the budget. An edit stales all
 * that came before it, so a few of them tell when that was. Sorts the records. */
static int64_t time_of_last_edit(Context *ctx, const Ledger *ledger, Measurements records)
{
    const Task *task = ledger->task;
    SORT(records, compare_times);
    int stale = -1, current = records.count;
    while (current - stale > 1) {
        const Measurement *middle = &records.items[(stale + current) / 2];
        uint64_t code = 0;
        variant_code(ctx, task->kernel, &task->device->machine, config_parse(ctx, middle->config),
                     &code);
        *(code == middle->code ? &current : &stale) = (int)(middle - records.items);
    }
    return stale < 0 ? 0 : records.items[stale].time;
}

static bool is_titled(const Measurement *record)
{
    return record->stage == STAGE_WINNER || record->is_default;
}

/* The winners and the default, then the fastest. */
static int compare_interest(const void *first, const void *second)
{
    const Measurement *a = first, *b = second;
    if (is_titled(a) != is_titled(b))
        return is_titled(b) - is_titled(a);
    return (a->median > b->median) - (a->median < b->median);
}

const Variant *ledger_recall(Context *ctx, Ledger *ledger, Field *field, double deadline)
{
    Measurements all = read_under_present_names(ctx, ledger), records = {0};
    int64_t last_timed = 0;
    EACH (record, all) {
        ledger->latest = record->time > ledger->latest ? record->time : ledger->latest;
        if (record->status != STATUS_OK)
            continue;
        last_timed = record->time > last_timed ? record->time : last_timed;
        PUSH(ctx, records, *record);
    }
    if (!records.count)
        return NULL;
    int64_t edited = time_of_last_edit(ctx, ledger, records);
    double hashing_deadline = (clock_seconds() + deadline) / 2;
    SORT(records, compare_interest);
    const Variant *winner = NULL;
    int winners = 0;
    EACH (record, records) {
        if (!is_titled(record) && clock_seconds() > deadline)
            break;
        Variant *variant = field_adopt(ctx, field, config_parse(ctx, record->config));
        if (!variant)
            continue;
        variant->is_incumbent |= record->stage == STAGE_WINNER;
        bool is_hashed = is_titled(record) || clock_seconds() < hashing_deadline;
        if (!has_present_tools(ledger, record) ||
            (is_hashed ? code_of(ctx, ledger, variant) != record->code : record->time <= edited))
            continue;
        variant->score = record->median;
        ledger->conditions.peak_bandwidth = record->conditions.peak_bandwidth;
        ledger->conditions.peak_compute = record->conditions.peak_compute;
        winners += record->stage == STAGE_WINNER;
        winner = record->stage == STAGE_WINNER && record->time == last_timed ? variant : winner;
    }
    return winners == 1 ? winner : NULL;
}

typedef struct Neighbour {
    const Problem *problem;
    double distance;
} Neighbour;

/* Another device of the family counts as four times the size, and a stranger as sixteen. */
static double problem_distance(Context *ctx, const Problem *own, const Problem *other)
{
    Config sizes = config_parse(ctx, own->sizes), others = config_parse(ctx, other->sizes);
    double distance = fabs(log2(fmax(own->threads, 1) / fmax(other->threads, 1)));
    EACH (size, sizes)
        distance += fabs(log2(fmax(fabs((double)size->value), 1) /
                              fmax(fabs((double)config_get(others, size->name, size->value)), 1)));
    return distance + 2 * !same_text(own->device.key, other->device.key) +
           2 * !same_text(own->device.family, other->device.family) +
           2 * !same_text(own->isa, other->isa) + 2 * !same_text(own->bindings, other->bindings);
}

static int compare_neighbours(const void *first, const void *second)
{
    const Neighbour *a = first, *b = second;
    if (a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return (a->problem > b->problem) - (a->problem < b->problem);
}

void ledger_seed(Context *ctx, const Ledger *ledger, Field *field)
{
    const Problem *own = &ledger->task->problem;
    Problems problems = database_problems(ctx, ledger->database, (Filter){own->kernel});
    LIST(Neighbour) neighbours = {0};
    EACH (problem, problems)
        if (same_text(problem->target, own->target) && same_text(problem->file, own->file))
            PUSH(ctx, neighbours, (Neighbour){problem, problem_distance(ctx, own, problem)});
    SORT(neighbours, compare_neighbours);
    for (int i = 0, seeds = 0; i < neighbours.count && i < 4 * SEEDS && seeds < SEEDS; i++) {
        Ranking winners =
            database_leaders(ctx, ledger->database, neighbours.items[i].problem).winners;
        Variant *seed = winners.count && !winners.items->is_default
                            ? field_adopt(ctx, field, config_parse(ctx, winners.items->config))
                            : NULL;
        seeds += seed && !seed->is_seed;
        if (seed)
            seed->is_seed = true;
    }
}

/* Later records replace earlier ones, so time must not run back, even between machines. */
static int64_t next_time(Ledger *ledger)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t time = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    ledger->latest = time > ledger->latest ? time : ledger->latest + 1;
    return ledger->latest;
}

void ledger_record(Context *ctx, Ledger *ledger, Variants variants, Stage stage,
                   const Variant *winner)
{
    EACH (variant, variants)
        code_of(ctx, ledger, *variant);
    int64_t time = next_time(ledger);
    database_begin(ctx, ledger->database);
    EACH (item, variants) {
        const Variant *variant = *item;
        Measurement measurement = {
            .problem = ledger->task->problem,
            .config = variant->text,
            .code = variant->code,
            .time = time,
            .stage = variant == winner ? STAGE_WINNER : stage,
            .status = variant->status,
            .reason = variant->reason,
            .median = variant->timing.median,
            .spread = variant->timing.spread,
            .samples = variant->timing.samples,
            .is_default = variant->is_default,
            .bytes = round_digits(ledger->work.bytes, 15),
            .flops = round_digits(ledger->work.flops, 15),
            .conditions = ledger->conditions,
        };
        database_add(ctx, ledger->database, &measurement);
    }
    database_commit(ctx, ledger->database);
}
