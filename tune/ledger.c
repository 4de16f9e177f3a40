/* Between a search's variants and their records in the database. */
#include "tune/ledger.h"

#include <time.h>

#include "tune/lineage.h"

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
            Config config = config_parse(ctx, record->config);
            uint64_t code;
            if (!variant_code(ctx, relative->kernel, machine, config, &code) ||
                code != record->code)
                continue;
            if (relative->kernel != task->kernel)
                variant_code(ctx, task->kernel, machine, config, &record->code);
            record->problem = task->problem;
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

bool ledger_hash(Context *ctx, const Ledger *ledger, Variant *variant)
{
    const Task *task = ledger->task;
    return variant->code ||
           variant_code(ctx, task->kernel, &task->device->machine, variant->config, &variant->code);
}

static bool is_current(Context *ctx, const Ledger *ledger, const Measurement *record,
                       Variant *variant)
{
    return same_text(record->conditions.compiler, ledger->conditions.compiler) &&
           same_text(record->conditions.driver, ledger->conditions.driver) &&
           ledger_hash(ctx, ledger, variant) && variant->code == record->code;
}

bool ledger_recall(Context *ctx, Ledger *ledger, Variants variants)
{
    Map by_config = {0};
    EACH (variant, variants)
        map_put_named(ctx, &by_config, (*variant)->text, *variant);
    Measurements records =
        database_read(ctx, ledger->database, &ledger->task->problem, VIEW_STANDING);
    int winners = 0;
    int64_t won = 0, last_timed = 0;
    EACH (record, records) {
        ledger->latest = record->time > ledger->latest ? record->time : ledger->latest;
        Variant *variant = map_get_named(&by_config, record->config);
        if (!variant || record->status != STATUS_OK)
            continue;
        variant->is_incumbent |= record->stage == STAGE_WINNER;
        if (!is_current(ctx, ledger, record, variant))
            continue;
        variant->score = record->median;
        ledger->conditions.peak_bandwidth = record->conditions.peak_bandwidth;
        ledger->conditions.peak_compute = record->conditions.peak_compute;
        last_timed = record->time > last_timed ? record->time : last_timed;
        if (record->stage == STAGE_WINNER) {
            winners++;
            won = record->time;
        }
    }
    return winners == 1 && won == last_timed;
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
