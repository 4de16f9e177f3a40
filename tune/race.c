/* The fastest of many noisy times is mostly luck, and so is much of the rest: where the buffers lie
 * in the caches decides some kernels' speed for as long as a process lasts. So the finalists' heat
 * only picks a challenger. That is built whole, checked again, and must then beat the default in
 * each of several bouts, every one in a new process and on new memory. */
#include "tune/race.h"

#include <math.h>

#include "tune/timing.h"

enum { LEAST_BOUTS = 2, MOST_BOUTS = 6, MOST_CHALLENGERS = 3, MOST_DUELLISTS = 3 };

/* malloc() puts a large block this far past a page's start. */
enum { MALLOC_OFFSET = 16 };

static const double HEAT_SHARE = 0.35; /* of the race's time; the bouts have the rest */
static const double WORTH_A_BOUT = 0.99, STILL_AHEAD = 0.98;

static Variants still_timed(Context *ctx, Variants variants)
{
    Variants timed = {0};
    EACH (variant, variants)
        if ((*variant)->timing.samples)
            PUSH(ctx, timed, *variant);
    return timed;
}

/* Of those after the first, and ahead of it. */
static Variant *fastest_of(Variants timed, bool is_incumbent)
{
    Variant *fastest = NULL;
    for (int i = 1; i < timed.count; i++) {
        Variant *variant = timed.items[i];
        if (variant->is_incumbent == is_incumbent && variant->ratio.median < WORTH_A_BOUT &&
            (!fastest || variant->ratio.median < fastest->ratio.median))
            fastest = variant;
    }
    return fastest;
}

typedef struct Duel {
    Variants duellists; /* the holder, then any incumbent, then any challenger */
    Timing timings[MOST_DUELLISTS][MOST_BOUTS], ratios[MOST_DUELLISTS][MOST_BOUTS];
    int bouts;
} Duel;

/* False if one of them failed. On a CPU, every other bout has its buffers as malloc() gives them.
 */
static bool fight(Context *ctx, Rig *rig, Duel *duel, double seconds)
{
    EACH (variant, duel->duellists)
        trial_make_whole(*variant);
    trial_build(ctx, rig, duel->duellists);
    double end = clock_seconds() + seconds;
    for (; duel->bouts < MOST_BOUTS; duel->bouts++) {
        bool is_odd = duel->bouts % 2;
        if (!is_odd && duel->bouts >= LEAST_BOUTS && clock_seconds() > end)
            break;
        Pace pace = {3, 201, seconds / MOST_BOUTS,
                     .offset = is_odd && rig->task->device->kind == DEVICE_CPU ? MALLOC_OFFSET : 0};
        trial_run(ctx, rig, duel->duellists, pace);
        if (still_timed(ctx, duel->duellists).count < duel->duellists.count)
            return false;
        for (int i = 0; i < duel->duellists.count; i++) {
            duel->timings[i][duel->bouts] = duel->duellists.items[i]->timing;
            duel->ratios[i][duel->bouts] = duel->duellists.items[i]->ratio;
        }
    }
    return true;
}

/* The title changes hands only for a clear gain, over both the default and the winner so far. That
 * has proved its gain once, and keeps the title if it is ahead overall, however noisy the bouts.
 * All times are put on the default's scale, so that the gain which they show is the one measured.
 */
static Variant *judge(const Duel *duel)
{
    Timing standard = timing_pooled(duel->timings[0], duel->bouts);
    int winner = 0;
    for (int i = 0; i < duel->duellists.count; i++) {
        Timing timing = timing_pooled(duel->timings[i], duel->bouts);
        double ratio = timing_pooled(duel->ratios[i], duel->bouts).median;
        timing.median = round_digits(standard.median * ratio, 5);
        duel->duellists.items[i]->timing = timing;
        bool defends = duel->duellists.items[i]->is_incumbent && ratio < STILL_AHEAD;
        if (defends ||
            (timing_beats(duel->ratios[i], duel->ratios[0], duel->bouts, standard.median) &&
             timing_beats(duel->ratios[i], duel->ratios[winner], duel->bouts, standard.median)))
            winner = i;
    }
    return duel->duellists.items[winner];
}

/* What the finalists' heat said of each, which the bouts overwrite. */
typedef struct Result {
    Timing timing, ratio;
} Result;

static Variant *decide(Context *ctx, Rig *rig, Variants timed, double seconds)
{
    Result *results = NEW_ARRAY(ctx, Result, timed.count);
    for (int i = 0; i < timed.count; i++)
        results[i] = (Result){timed.items[i]->timing, timed.items[i]->ratio};
    for (int tries = 0; tries < MOST_CHALLENGERS && timed.items[0]->status == STATUS_OK; tries++) {
        Duel duel = {0};
        PUSH(ctx, duel.duellists, timed.items[0]);
        Variant *entrants[] = {fastest_of(still_timed(ctx, timed), true),
                               fastest_of(still_timed(ctx, timed), false)};
        for (int i = 0; i < COUNT_OF(entrants); i++)
            if (entrants[i])
                PUSH(ctx, duel.duellists, entrants[i]);
        if (duel.duellists.count == 1)
            break;
        if (fight(ctx, rig, &duel, seconds))
            return judge(&duel);
        for (int i = 0; i < timed.count; i++) {
            timed.items[i]->timing = timed.items[i]->status ? (Timing){0} : results[i].timing;
            timed.items[i]->ratio = results[i].ratio;
        }
    }
    return timed.items[0]->status == STATUS_OK ? timed.items[0] : NULL;
}

Verdict race_run(Context *ctx, Rig *rig, Variants finalists, double seconds)
{
    double share = HEAT_SHARE * fmin(1, finalists.count / 4.0);
    trial_run(ctx, rig, finalists, (Pace){3, 101, share * seconds, true});
    Variants timed = still_timed(ctx, finalists);
    Variant *winner = timed.count ? decide(ctx, rig, timed, (1 - HEAT_SHARE) * seconds) : NULL;
    return (Verdict){still_timed(ctx, timed), winner};
}
