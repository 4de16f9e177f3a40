/* The search: rounds of guided trials while the budget lasts, then a race of the finalists. */
#include "tune/search.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "schedule/schedule.h"
#include "tune/combine.h"
#include "tune/guide.h"
#include "tune/ledger.h"
#include "tune/timing.h"
#include "tune/trial.h"

enum {
    FINALISTS = 8,
    LEAST_ROUND = 6,
    FAILURES_PAST_BUDGET = 3 /* tried in the hope of one that passes */
};

static const double FINALIST_RATIO = 1.25; /* to the fastest */
static const double SECONDS_A_VARIANT = 0.02, LONGEST_HEAT = 3;

/* However short the budget, a busy machine must not make a sound variant look hung. */
static const double LEAST_PATIENCE = 5;
static const double CALLS_A_VARIANT = 6; /* at the least: checking, warming up and timing */

typedef struct Searcher {
    const Search *search;
    Rig *rig;
    Ledger ledger;
    Variants variants;
    Progress progress;
    double end;           /* of the budget */
    double first_seconds; /* of the first round that timed anything */
    double pace_seconds;  /* for each variant of the latest round, building included */
} Searcher;

static void show(Searcher *searcher, const char *activity)
{
    searcher->progress.activity = activity;
    if (searcher->search->show)
        searcher->search->show(searcher->search->data, searcher->rig->task, &searcher->progress);
}

static Variant *find_or_add(Context *ctx, Variants *variants, Map *by_text, Config config)
{
    Variant *variant = variant_new(ctx, config);
    Variant *known = map_get_named(by_text, variant->text);
    if (known)
        return known;
    map_put_named(ctx, by_text, variant->text, variant);
    PUSH(ctx, *variants, variant);
    return variant;
}

/* A winner that is no longer offered, or was pinned, still has its title to defend. */
static void add_old_winners(Context *ctx, const Task *task, const Search *search,
                            Variants *variants, Map *by_text)
{
    Ranking winners = database_leaders(ctx, search->database, &task->problem).winners;
    EACH (winner, winners) {
        Config config = config_parse(ctx, winner->config);
        uint64_t code;
        if (variant_code(ctx, task->kernel, &task->device->machine, config, &code))
            find_or_add(ctx, variants, by_text,
                        variant_complete(ctx, task->kernel, &task->device->machine, config));
    }
}

static Variants list_variants(Context *ctx, const Task *task, const Search *search)
{
    const Machine *machine = &task->device->machine;
    Config untuned = variant_default(ctx, task->kernel, machine);
    Variants all = {0}, own = {0};
    Map by_text = {0};
    if (search->pinned.count) {
        find_or_add(ctx, &all, &by_text,
                    variant_shipped(ctx, task->kernel, machine, search->pinned));
    } else {
        find_or_add(ctx, &all, &by_text, untuned);
        Configs offered = schedule_variants_at(ctx, task->kernel, machine, task->sizes);
        EACH (config, offered)
            find_or_add(ctx, &all, &by_text, *config);
    }
    /* The split must not depend on what a shard's database happens to hold. */
    if (search->shards <= 1)
        add_old_winners(ctx, task, search, &all, &by_text);
    Variant *standard = map_get_named(&by_text, config_text(ctx, untuned));
    if (standard)
        standard->is_default = true;
    for (int i = 0; i < all.count; i++)
        if (search->shards <= 1 || (i + search->rotation) % search->shards == search->shard)
            PUSH(ctx, own, all.items[i]);
    return own;
}

static void record_failure(Context *ctx, void *data, Variant *variant)
{
    Searcher *searcher = data;
    Progress *progress = &searcher->progress;
    ledger_record(ctx, &searcher->ledger, (Variants){&variant, 1, 1}, STAGE_SEARCH, NULL);
    if (variant->score > 0)
        *(progress->timed ? &progress->timed : &progress->known) -= 1;
    variant->score = 0;
    if (progress->failed++ == 0)
        snprintf(progress->first_failure, sizeof progress->first_failure, "%s",
                 variant_failure_text(ctx, variant));
    show(searcher, progress->activity);
}

static int compare_scores(const void *first, const void *second)
{
    double a = (*(Variant *const *)first)->score, b = (*(Variant *const *)second)->score;
    return (a > b) - (a < b);
}

/* Those that have passed, fastest first. */
static Variants ranking(Context *ctx, const Searcher *searcher)
{
    Variants ranked = {0};
    EACH (variant, searcher->variants)
        if ((*variant)->score > 0)
            PUSH(ctx, ranked, *variant);
    if (ranked.count)
        qsort((void *)ranked.items, (size_t)ranked.count, sizeof(Variant *), compare_scores);
    return ranked;
}

/* The leader runs again in each heat, and so tells of a spell in which the whole machine is slow or
 * fast. A small difference is more likely the luck that made it the leader, and goes to its score.
 */
static double take_drift(Variant *leader)
{
    const double luck = 1.08, most = 2;
    if (!leader || !leader->timing.samples)
        return 1;
    double ratio = leader->timing.median / leader->score;
    if (ratio > luck || ratio < 1 / luck)
        return fmin(fmax(ratio, 1 / most), most);
    leader->score *= sqrt(ratio);
    return 1;
}

static void run_search_heat(Context *ctx, Searcher *searcher, Variants newcomers)
{
    Variants ranked = ranking(ctx, searcher), entrants = {0}, timed = {0};
    Variant *leader = ranked.count ? ranked.items[0] : NULL;
    if (leader)
        PUSH(ctx, entrants, leader);
    EACH (variant, newcomers)
        PUSH(ctx, entrants, *variant);
    trial_run(ctx, searcher->rig, entrants,
              (Pace){3, 25, SECONDS_A_VARIANT * entrants.count, true});
    double drift = take_drift(leader);
    EACH (variant, newcomers) {
        if ((*variant)->timing.samples) {
            (*variant)->score = (*variant)->timing.median / drift;
            PUSH(ctx, timed, *variant);
        }
    }
    if (timed.count)
        ledger_record(ctx, &searcher->ledger, timed, STAGE_SEARCH, NULL);
    searcher->progress.timed += timed.count;
    searcher->progress.fastest = searcher->rig->fastest_call * 1e9;
}

/* A heat's results are committed at its end, so it is kept short where calls are long. */
static int heat_size(const Rig *rig)
{
    return (int)fmax(1, fmin(LONGEST_HEAT / (CALLS_A_VARIANT * rig->fastest_call), BATCH_SIZE));
}

static void run_round(Context *ctx, Searcher *searcher, Variants chosen)
{
    Variants ranked = ranking(ctx, searcher), legal = {0}, to_build = {0};
    show(searcher, "compiling");
    EACH (item, chosen) {
        Variant *variant = *item;
        if (ledger_hash(ctx, &searcher->ledger, variant)) {
            PUSH(ctx, legal, variant);
            PUSH(ctx, to_build, variant);
        } else {
            trial_reject(ctx, searcher->rig, variant, STATUS_BUILD_FAILED, ctx->error.message);
        }
    }
    if (ranked.count)
        PUSH(ctx, to_build, ranked.items[0]);
    trial_build(ctx, searcher->rig, to_build);
    for (int done = 0, size; done < legal.count; done += size) {
        size = (int)fmin(heat_size(searcher->rig), legal.count - done);
        show(searcher, "timing");
        run_search_heat(ctx, searcher, (Variants){legal.items + done, size, size});
    }
}

static double race_seconds(const Searcher *searcher)
{
    return fmin(fmax(0.1 * searcher->search->budget, 0.05), 1.5);
}

/* The fastest few, the winners so far, and the default, against which the gain is told. */
static Variants finalists(Context *ctx, const Searcher *searcher)
{
    Variants ranked = ranking(ctx, searcher), chosen = {0};
    for (int i = 0; i < ranked.count && chosen.count < MOST_ENTRANTS; i++) {
        Variant *variant = ranked.items[i];
        double calls = CALLS_A_VARIANT * (i + 1) * variant->score / 1e9;
        bool is_close = i < FINALISTS &&
                        variant->score <= FINALIST_RATIO * ranked.items[0]->score &&
                        (i < 2 || calls < 0.3 * searcher->search->budget);
        if (is_close || variant->is_incumbent || variant->is_default)
            PUSH(ctx, chosen, variant);
    }
    return chosen;
}

/* When the search must end for the race to end within the budget. */
static double search_deadline(Context *ctx, const Searcher *searcher)
{
    const Rig *rig = searcher->rig;
    Variants entrants = finalists(ctx, searcher);
    int unbuilt = 0;
    EACH (variant, entrants)
        unbuilt += !(*variant)->binary;
    double calls = (FINALISTS + 1) * CALLS_A_VARIANT * rig->fastest_call;
    double start_up = fmax(searcher->first_seconds - rig->build_seconds, 0);
    double building = unbuilt ? rig->build_seconds + (unbuilt - 1) * searcher->pace_seconds : 0;
    double reserve = fmax(race_seconds(searcher), calls) + start_up + building;
    return searcher->end - fmin(reserve, 0.4 * searcher->search->budget);
}

/* All that is left if there is time for it. Otherwise few at first, so that the guide learns early,
 * and never more than the time left will pay for. */
static int round_size(const Searcher *searcher, int left)
{
    double seconds = searcher->rig->deadline - clock_seconds();
    double affordable = (seconds - searcher->first_seconds) / searcher->pace_seconds + 1;
    int tried = searcher->progress.total - left;
    double wanted = affordable >= left && tried > 1
                        ? left
                        : fmax(fmax(LEAST_ROUND, searcher->rig->cores), tried / 3.0);
    return (int)fmin(fmin(wanted, affordable), (double)searcher->rig->cores * BATCH_SIZE);
}

/* The default, then the winners so far, go before anything that the guide suggests. */
static Variants next_round(Context *ctx, const Searcher *searcher, int size)
{
    Variants chosen = {0};
    EACH (item, searcher->variants) {
        Variant *variant = *item;
        if ((variant->is_default || variant->is_incumbent) && variant->score == 0 &&
            variant->status == STATUS_OK && chosen.count < size)
            PUSH(ctx, chosen, variant);
    }
    return chosen.count ? chosen : guide_suggest(ctx, searcher->variants, size);
}

static void explore(Context *ctx, Searcher *searcher)
{
    const Progress *progress = &searcher->progress;
    for (;;) {
        int passed = progress->timed + progress->known;
        int left = progress->total - passed - progress->failed;
        bool must_go_on = progress->timed + progress->failed == 0 ||
                          (!passed && progress->failed < FAILURES_PAST_BUDGET);
        searcher->rig->deadline = must_go_on ? INFINITY : search_deadline(ctx, searcher);
        int size = searcher->first_seconds > 0 && !must_go_on ? round_size(searcher, left) : 1;
        double start = clock_seconds();
        if (left <= 0 || size <= 0 || start >= searcher->rig->deadline)
            return;
        Variants chosen = next_round(ctx, searcher, size);
        run_round(ctx, searcher, chosen);
        double seconds = clock_seconds() - start;
        bool is_first = searcher->first_seconds == 0;
        /* Starting the compiler is most of a lone variant's cost, and a batch pays it once. */
        searcher->pace_seconds = is_first ? seconds / 3 : seconds / chosen.count;
        searcher->first_seconds = is_first ? seconds : fmin(seconds, searcher->first_seconds);
    }
}

static void try_combination(Context *ctx, Searcher *searcher)
{
    const Task *task = searcher->ledger.task;
    Config config = combined_config(ctx, ranking(ctx, searcher));
    uint64_t code;
    if (!config.count || searcher->search->shards > 1 ||
        !variant_code(ctx, task->kernel, &task->device->machine, config, &code))
        return;
    Variant *variant =
        variant_new(ctx, variant_complete(ctx, task->kernel, &task->device->machine, config));
    EACH (known, searcher->variants)
        if (same_text((*known)->text, variant->text))
            return;
    PUSH(ctx, searcher->variants, variant);
    searcher->progress.total++;
    searcher->rig->deadline = INFINITY;
    run_round(ctx, searcher, (Variants){&variant, 1, 1});
}

/* The title changes hands only for a clear gain. Before the first race, the default holds it. */
static const Variant *name_winner(Variants timed)
{
    const Variant *fastest = NULL, *incumbent = NULL, *standard = NULL;
    EACH (item, timed) {
        const Variant *variant = *item;
        if (!fastest || variant->timing.median < fastest->timing.median)
            fastest = variant;
        if (variant->is_incumbent &&
            (!incumbent || variant->timing.median < incumbent->timing.median))
            incumbent = variant;
        standard = variant->is_default ? variant : standard;
    }
    const Variant *holder = incumbent ? incumbent : standard;
    return holder && !timing_beats(fastest->timing, holder->timing) ? holder : fastest;
}

static void race(Context *ctx, Searcher *searcher)
{
    searcher->rig->deadline = INFINITY;
    show(searcher, "racing the finalists");
    Variants entrants, timed = {0};
    /* If every finalist fails now, the next fastest take their places. */
    while (!timed.count && (entrants = finalists(ctx, searcher)).count) {
        double seconds = race_seconds(searcher) * fmin(1, (double)entrants.count / FINALISTS);
        EACH (variant, entrants)
            (*variant)->is_checked = false;
        trial_run(ctx, searcher->rig, entrants, (Pace){3, 401, seconds, false});
        EACH (variant, entrants)
            if ((*variant)->timing.samples)
                PUSH(ctx, timed, *variant);
    }
    if (timed.count)
        ledger_record(ctx, &searcher->ledger, timed, STAGE_FINAL, name_winner(timed));
}

static void start_rig(Context *ctx, Searcher *searcher)
{
    const Search *search = searcher->search;
    Ledger *ledger = &searcher->ledger;
    Rig *rig = searcher->rig = rig_new(ctx, ledger->task, search->shard);
    rig->patience = fmin(fmax(0.15 * search->budget, LEAST_PATIENCE), rig->patience);
    rig->on_failure = record_failure;
    rig->data = searcher;
    ledger->work = rig->work;
    show(searcher, "preparing");
    if (ledger->conditions.peak_bandwidth == 0)
        rig_measure_limits(ctx, rig, &ledger->conditions);
}

typedef struct Run {
    const Task *task;
    Searcher searcher;
} Run;

static void run_search(Context *ctx, void *data)
{
    Searcher *searcher = &((Run *)data)->searcher;
    const Task *task = task_copy(ctx, ((Run *)data)->task);
    Conditions conditions = {KILN_VERSION, device_compiler(ctx, task->device),
                             task->device->driver};
    searcher->ledger = (Ledger){searcher->search->database, task, conditions};
    searcher->variants = list_variants(ctx, task, searcher->search);
    bool is_decided = ledger_recall(ctx, &searcher->ledger, searcher->variants);
    Progress *progress = &searcher->progress;
    progress->total = searcher->variants.count;
    progress->known = ranking(ctx, searcher).count;
    if (progress->known == progress->total && (is_decided || !progress->total))
        return;
    start_rig(ctx, searcher);
    explore(ctx, searcher);
    if (progress->timed)
        try_combination(ctx, searcher);
    if (progress->timed || progress->failed || !is_decided)
        race(ctx, searcher);
}

Progress search_run(Context *ctx, const Task *task, const Search *search)
{
    Run run = {task, {search, .end = clock_seconds() + search->budget}};
    context_scoped(ctx, run_search, &run);
    return run.searcher.progress;
}
