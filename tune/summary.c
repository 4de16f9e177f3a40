/* What a database says of one problem. */
#include "tune/summary.h"

#include <string.h>

#include "tune/edits.h"

static int compare_medians(const void *first, const void *second)
{
    const Measurement *a = first, *b = second;
    return a->median != b->median ? (a->median > b->median) - (a->median < b->median)
                                  : strcmp(a->config, b->config);
}

Summary summarize(Context *ctx, Database *database, const Problem *problem)
{
    Summary summary = {*problem};
    Measurements standing = database_read(ctx, database, problem, VIEW_STANDING);
    int64_t edited = database_last_edit(ctx, database, problem);
    /* A configuration stands once for each version of its code, and those are adjacent. */
    for (int i = 0; i < standing.count;) {
        const Measurement *latest = &standing.items[i];
        for (; i < standing.count && same_text(standing.items[i].config, latest->config); i++)
            if (standing.items[i].time > latest->time)
                latest = &standing.items[i];
        Measurements *list = latest->status == STATUS_OK ? &summary.timed : &summary.failed;
        if (latest->time > edited)
            PUSH(ctx, *list, *latest);
    }
    SORT(summary.timed, compare_medians);
    EACH (measurement, summary.timed) {
        if (measurement->stage == STAGE_WINNER && !summary.winner)
            summary.winner = measurement;
        if (measurement->is_default &&
            (!summary.untuned || measurement->time > summary.untuned->time))
            summary.untuned = measurement;
    }
    if (!summary.winner)
        summary.winner = summary.untuned ? summary.untuned : summary.timed.items;
    return summary;
}

Summaries summarize_all(Context *ctx, Database *database, const char *records, Filter filter)
{
    Problems problems = database_problems(ctx, database, filter);
    Summaries summaries = {0};
    EACH (problem, problems) {
        Summary summary = summarize(ctx, database, problem);
        if (summary.winner && is_edited_since(ctx, summary.winner, records))
            summary = (Summary){*problem, .is_stale = true};
        PUSH(ctx, summaries, summary);
    }
    return summaries;
}

double summary_gain(const Summary *summary)
{
    return summary->winner && summary->untuned ? summary->untuned->median / summary->winner->median
                                               : 0;
}

static json_t *result_json(const Measurement *measurement)
{
    if (!measurement)
        return json_null();
    return json_pack("{ss sf sf}", "config", measurement->config, "median_ns", measurement->median,
                     "spread_ns", measurement->spread);
}

json_t *summary_json(Context *ctx, const Summary *summary)
{
    json_t *object = problem_json(ctx, &summary->problem), *failures = json_array();
    EACH (failure, summary->failed)
        json_array_append_new(failures,
                              json_pack("{ss ss ss}", "config", failure->config, "status",
                                        status_names[failure->status], "reason", failure->reason));
    double gain = round_digits(summary_gain(summary), 4);
    json_object_set_new(object, "winner", result_json(summary->winner));
    json_object_set_new(object, "default", result_json(summary->untuned));
    json_object_set_new(object, "gain", gain > 0 ? json_real(gain) : json_null());
    json_object_set_new(object, "stale", json_boolean(summary->is_stale));
    json_object_set_new(object, "timed", json_integer(summary->timed.count));
    json_object_set_new(object, "failures", failures);
    return object;
}

json_t *summaries_json(Context *ctx, Summaries summaries)
{
    json_t *list = json_array();
    EACH (summary, summaries)
        json_array_append_new(list, summary_json(ctx, summary));
    return list;
}

Share share_of_limit(const Measurement *measurement)
{
    const Conditions *peaks = &measurement->conditions;
    if (peaks->peak_bandwidth <= 0 || peaks->peak_compute <= 0)
        return (Share){0};
    double memory = measurement->bytes / measurement->median / peaks->peak_bandwidth;
    double compute = measurement->flops / measurement->median / peaks->peak_compute;
    return compute > memory ? (Share){compute, "compute"} : (Share){memory, "memory"};
}

const char *share_text(Context *ctx, const Measurement *measurement)
{
    Share share = share_of_limit(measurement);
    return share.limit ? format_text(ctx, "%.0f%% of %s", 100 * share.fraction, share.limit) : "-";
}

const char *duration_text(Context *ctx, double nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double amount = nanoseconds;
    int unit = 0;
    for (; amount >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1000;
    return format_text(ctx, "%.*f %s", (amount < 9.995) + (amount < 99.95), amount, units[unit]);
}

const char *printable_text(Context *ctx, const char *text)
{
    char *copy = copy_string(ctx, text);
    for (char *at = copy; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = '?';
    return copy;
}
