/* The search: rounds of guided trials while the budget lasts, then a race of the finalists. */
#include "tune/search.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "tune/guide.h"
#include "tune/ledger.h"
#include "tune/race.h"

enum {
    FINALISTS = 6,
    RETIMED_LEADERS = 3,
    LEAST_BATCH = 4,
    MOST_BLIND = 16,         /* chosen before anything is timed */
    FAILURES_PAST_BUDGET = 3 /* tried in the hope of one that passes */
};

static const double FINALIST_RATIO = 1.15; /* to the fastest */
static const double SECONDS_A_VARIANT = 0.025, LONGEST_HEAT = 3;

/* However short the budget, a busy machine must not make a sound variant look hung. */
static const double LEAST_PATIENCE = 5;
static const double CALLS_A_VARIANT = 6; /* at the least: checking, warming up and timing */

/* The most of the budget for each of these. */
static const double CHECKING_SHARE = 0.2, LIMITS_SHARE = 0.15, RECALL_SHARE = 0.15,
                    LISTING_SHARE = 0.03, RACING_SHARE = 0.12, RESERVED_SHARE = 0.5;

typedef struct Searcher {
    const Search *search;
    Rig *rig;
    Ledger ledger;
    Field *field;
    Progress progress;
    Variant *yardstick; /* runs in every heat, and the others' scores go by their ratios to it */
    double end;         /* of the budget */
    double per_variant; /* seconds in the latest round, building included; 0 before the first */
} Searcher;

static void show(Searcher *searcher, const char *activity)
{
    Progress *progress = &searcher->progress;
    progress->activity = activity;
    progress->total = searcher->field->variants.count;
    progress->has_more = !searcher->field->is_listed;
    if (searcher->search->show)
        searcher->search->show(searcher->search->data, searcher->ledger.task, progress);
}

/* When something must end that begins now and has this share of the budget. */
static double allowed_until(const Searcher *searcher, double share, double least)
{
    return clock_seconds() + fmax(share * searcher->search->budget, least);
}

static void record_failure(Context *ctx, void *data, Variant *variant)
{
    Searcher *searcher = data;
    Progress *progress = &searcher->progress;
    ledger_record(ctx, &searcher->ledger, (Variants){&variant, 1, 1}, STAGE_SEARCH, NULL);
    if (variant->score > 0 && !variant->is_rival)
        *(progress->timed ? &progress->timed : &progress->known) -= 1;
    variant->score = 0;
    if (progress->failed++ == 0)
        snprintf(progress->first_failure, sizeof progress->first_failure, "%s",
                 variant_failure_text(ctx, variant));
    show(searcher, progress->activity);
}

static void add_once(Context *ctx, Variants *variants, Variant *variant)
{
    EACH (other, *variants)
        if (*other == variant)
            return;
    if (variant && variant->status == STATUS_OK)
        PUSH(ctx, *variants, variant);
}

/* The yardstick and the leaders, then the newcomers. */
static Variants entrants_with(Context *ctx, Searcher *searcher, Variants newcomers)
{
    Variants ranked = field_ranking(ctx, searcher->field), entrants = {0};
    Variant *standard = searcher->field->standard, *leader = ranked.count ? ranked.items[0] : NULL;
    if (!searcher->yardstick || searcher->yardstick->score == 0)
        searcher->yardstick = standard->score > 0 || !leader ? standard : leader;
    Variant *yardstick = searcher->yardstick;
    if (yardstick->score > 0 || yardstick->is_rival)
        add_once(ctx, &entrants, yardstick);
    for (int i = 0; i < ranked.count && i < RETIMED_LEADERS; i++)
        add_once(ctx, &entrants, i == 0 || ranked.items[i]->binary ? ranked.items[i] : NULL);
    EACH (variant, newcomers)
        add_once(ctx, &entrants, *variant);
    return entrants;
}

/* A spell in which the whole machine is slow changes no ratio. The leaders are timed again because
 * luck may have put them ahead. */
static void run_search_heat(Context *ctx, Searcher *searcher, Variants newcomers)
{
    Variants entrants = entrants_with(ctx, searcher, newcomers), timed = {0};
    trial_run(ctx, searcher->rig, entrants,
              (Pace){3, 25, SECONDS_A_VARIANT * entrants.count, true});
    double scale = 0;
    EACH (item, entrants) {
        Variant *variant = *item;
        if (!variant->timing.samples)
            continue;
        if (scale == 0)
            scale = variant->score > 0 ? variant->score : variant->timing.median;
        double score = round_digits(scale * variant->ratio.median, 5);
        if (variant->score == 0 && !variant->is_rival)
            PUSH(ctx, timed, variant);
        variant->timing.median = score;
        variant->score = variant->score > 0 ? sqrt(variant->score * score) : score;
    }
    if (timed.count)
        ledger_record(ctx, &searcher->ledger, timed, STAGE_SEARCH, NULL);
    searcher->progress.timed += timed.count;
    searcher->progress.fastest = searcher->rig->fastest_call * 1e9;
}

/* A heat's results are committed at its end, so it is kept short where calls are long. */
static int heat_size(const Rig *rig)
{
    return (int)fmax(1, fmin(LONGEST_HEAT / (CALLS_A_VARIANT * rig->fastest_call), 2 * BATCH_SIZE));
}

/* If `must_time_one`, the first has as long as it takes. */
static void run_round(Context *ctx, Searcher *searcher, Variants chosen, bool must_time_one)
{
    Rig *rig = searcher->rig;
    double deadline = rig->deadline;
    show(searcher, "compiling");
    rig->owed = must_time_one ? chosen.items[0] : NULL;
    trial_build(ctx, rig, entrants_with(ctx, searcher, chosen));
    rig->owed = NULL;
    for (int done = 0, size; done < chosen.count; done += size) {
        bool is_owed = must_time_one && done == 0;
        size = is_owed ? 1 : (int)fmin(heat_size(rig), chosen.count - done);
        rig->deadline = is_owed ? INFINITY : deadline;
        show(searcher, "timing");
        run_search_heat(ctx, searcher, (Variants){chosen.items + done, size, size});
    }
}

static double race_seconds(const Searcher *searcher)
{
    return fmin(fmax(RACING_SHARE * searcher->search->budget, 0.05), 2);
}

/* The default, the winners so far, and the fastest few. */
static Variants finalists(Context *ctx, const Searcher *searcher)
{
    const Field *field = searcher->field;
    Variants ranked = field_ranking(ctx, field), chosen = {0};
    add_once(ctx, &chosen, ranked.count ? field->standard : NULL);
    for (int i = 0; i < ranked.count; i++) {
        Variant *variant = ranked.items[i];
        double calls = CALLS_A_VARIANT * (i + 1) * variant->score / 1e9;
        bool is_close = i < FINALISTS &&
                        variant->score <= FINALIST_RATIO * ranked.items[0]->score &&
                        (i < 1 || calls < RACING_SHARE * searcher->search->budget);
        add_once(ctx, &chosen, is_close || variant->is_incumbent ? variant : NULL);
    }
    EACH (rival, field->rivals)
        add_once(ctx, &chosen, (*rival)->is_incumbent && ranked.count ? *rival : NULL);
    chosen.count = chosen.count < MOST_ENTRANTS ? chosen.count : MOST_ENTRANTS;
    return chosen;
}

/* When the search must end for the race to end within the budget. That has three heats at the
 * least, and may have to build a challenger whole. */
static double search_deadline(Context *ctx, const Searcher *searcher)
{
    const Rig *rig = searcher->rig;
    Variants entrants = finalists(ctx, searcher), ranked = field_ranking(ctx, searcher->field);
    bool will_build = ranked.count && ranked.items[0]->excerpt.is_partial;
    double reserve = (will_build ? rig->build_seconds : 0) +
                     fmax(race_seconds(searcher), 3 * rig->shortest_heat);
    EACH (variant, entrants)
        reserve += (*variant)->binary ? 0 : searcher->per_variant;
    return searcher->end - fmin(reserve, RESERVED_SHARE * searcher->search->budget);
}

/* Few at first, so that the guide learns early, and never more than the time left will pay for. The
 * first round keeps the other cores at work while one builds the default. */
static int round_size(const Searcher *searcher)
{
    const Rig *rig = searcher->rig;
    const Progress *progress = &searcher->progress;
    double seconds = rig->deadline - clock_seconds();
    if (searcher->per_variant == 0)
        return 1 + (seconds > 1 ? (int)fmin((rig->cores - 1) * LEAST_BATCH, MOST_BLIND) : 0);
    double wanted = fmax(rig->cores * LEAST_BATCH, (progress->timed + progress->known) / 2.0);
    double affordable = 0.9 * seconds / searcher->per_variant;
    return (int)fmin(fmin(wanted, affordable), rig->cores * BATCH_SIZE);
}

static void explore(Context *ctx, Searcher *searcher)
{
    const Progress *progress = &searcher->progress;
    for (;;) {
        int tried = progress->timed + progress->failed;
        bool must_go_on = !tried || (progress->timed + progress->known == 0 &&
                                     progress->failed < FAILURES_PAST_BUDGET);
        searcher->rig->deadline = search_deadline(ctx, searcher);
        int size = (int)fmax(round_size(searcher), must_go_on);
        if (size <= 0)
            return;
        double start = clock_seconds();
        Variants chosen =
            field_suggest(ctx, searcher->field, size, allowed_until(searcher, LISTING_SHARE, 0));
        if (!chosen.count)
            return;
        run_round(ctx, searcher, chosen, must_go_on);
        /* Starting the compiler is much of a lone variant's cost, and a batch pays it once. */
        searcher->per_variant = (clock_seconds() - start) / fmax(chosen.count, tried ? 1 : 3);
    }
}

/* As the winner's configuration spells it, which is with no stage if there is only one. */
static void add_change(Context *ctx, Names *changes, const Variant *winner, const Departure *change,
                       int64_t value)
{
    bool is_bare = config_get(winner->config, change->name, -1) < 0;
    Setting setting = {is_bare ? change->setting : change->name, value};
    names_add_once(ctx, changes, config_text(ctx, (Config){&setting, 1, 1}));
}

/* The default itself departs where it had to shrink to fit. */
static void note_changes(Context *ctx, Searcher *searcher, const Variant *winner)
{
    Departures usual = searcher->field->standard->departures;
    Config usual_values = departures_config(ctx, usual);
    Config own_values = departures_config(ctx, winner->departures);
    Names changes = {0};
    EACH (departure, usual)
        if (config_get(own_values, departure->name, -1) < 0)
            add_change(ctx, &changes, winner, departure, departure->usual);
    const Departure *chief = guide_chief_departure(ctx, searcher->field->variants, winner);
    if (chief && config_get(usual_values, chief->name, -1) != chief->value)
        add_change(ctx, &changes, winner, chief, chief->value);
    EACH (departure, winner->departures)
        if (config_get(usual_values, departure->name, -1) != departure->value)
            add_change(ctx, &changes, winner, departure, departure->value);
    snprintf(searcher->progress.changes, sizeof searcher->progress.changes, "%s",
             join_names(ctx, changes, ","));
}

/* If every finalist fails now, the next fastest take their places. */
static void race(Context *ctx, Searcher *searcher)
{
    searcher->rig->deadline = INFINITY;
    show(searcher, "racing the finalists");
    Verdict verdict = {0};
    for (Variants entrants; !verdict.winner && (entrants = finalists(ctx, searcher)).count;)
        verdict = race_run(ctx, searcher->rig, entrants, race_seconds(searcher));
    if (!verdict.winner)
        return;
    ledger_record(ctx, &searcher->ledger, verdict.raced, STAGE_FINAL, verdict.winner);
    note_changes(ctx, searcher, verdict.winner);
}

static void start_rig(Context *ctx, Searcher *searcher)
{
    const Search *search = searcher->search;
    Ledger *ledger = &searcher->ledger;
    show(searcher, "preparing");
    Allowance allowance = {allowed_until(searcher, CHECKING_SHARE, 0.5),
                           fmax(searcher->end, clock_seconds() + 2 * LEAST_PATIENCE)};
    Rig *rig = searcher->rig = rig_new(ctx, ledger->task, search->shard.number, allowance);
    rig->patience = fmin(fmax(0.15 * search->budget, LEAST_PATIENCE), rig->patience);
    rig->on_failure = record_failure;
    rig->data = searcher;
    ledger->work = rig->work;
    if (ledger->conditions.peak_bandwidth == 0)
        rig_measure_limits(ctx, rig, &ledger->conditions, fmax(LIMITS_SHARE * search->budget, 1));
}

typedef struct Run {
    const Task *task;
    Searcher searcher;
} Run;

static void run_search(Context *ctx, void *data)
{
    Searcher *searcher = &((Run *)data)->searcher;
    const Search *search = searcher->search;
    const Task *task = task_copy(ctx, ((Run *)data)->task);
    Conditions conditions = {KILN_VERSION, device_compiler(ctx, task->device),
                             task->device->driver};
    searcher->ledger = (Ledger){search->database, task, conditions};
    Field *field = searcher->field = field_new(ctx, task, search->pinned, search->shard);
    field_list(ctx, field, allowed_until(searcher, LISTING_SHARE, 0));
    const Variant *winner =
        ledger_recall(ctx, &searcher->ledger, field, allowed_until(searcher, RECALL_SHARE, 0.5));
    if (!search->pinned.count)
        ledger_seed(ctx, &searcher->ledger, field);
    Progress *progress = &searcher->progress;
    progress->known = field_ranking(ctx, field).count;
    if (!field->is_listed || field_untried(field) || (!winner && progress->known)) {
        start_rig(ctx, searcher);
        explore(ctx, searcher);
    }
    if (progress->timed || progress->failed || (!winner && progress->known))
        race(ctx, searcher);
    else if (winner)
        note_changes(ctx, searcher, winner);
    progress->total = field->variants.count;
    progress->has_more = !field->is_listed;
    if (searcher->rig)
        snprintf(progress->mishap, sizeof progress->mishap, "%s", searcher->rig->mishap);
}

Progress search_run(Context *ctx, const Task *task, const Search *search)
{
    Run run = {task, {search, .end = clock_seconds() + search->budget}};
    context_scoped(ctx, run_search, &run);
    return run.searcher.progress;
}
