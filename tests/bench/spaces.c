/* For `./dev bench search`: times a whole space of variants, and replays the guide on such times.
 *
 *     spaces measure WHAT OPTION...      prints each variant's configuration and PASSES times
 *     spaces replay TABLE WHAT OPTION... for each pass, prints the rows in the order tried
 *
 * The space is the listed variants that keep the default's launches. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "cli/tasks.h"
#include "tune/field.h"
#include "tune/guide.h"
#include "tune/trial.h"

/* A replay's rounds are those of a search on two cores, and it goes through a third of the space.
 */
enum { PASSES = 7, HEAT_SIZE = 24, FIRST_ROUND = 5, ROUND = 8, REPLAYED_SHARE = 3 };

static bool keeps_launches(const Variant *variant)
{
    EACH (departure, variant->departures)
        if (!departure->launch)
            return false;
    return true;
}

static Variants whole_space(Context *ctx, const Task *task)
{
    Field *field = field_new(ctx, task, (Config){0}, (Shard){0});
    field_list(ctx, field, INFINITY);
    Variants variants = {0};
    EACH (variant, field->variants)
        if (keeps_launches(*variant))
            PUSH(ctx, variants, *variant);
    return variants;
}

/* Times are ratios to the default's in the same rounds. */
static void time_heat(Context *ctx, Rig *rig, Variants variants, const int *rows, int count,
                      double *times)
{
    Variants entrants = {0};
    PUSH(ctx, entrants, variants.items[0]);
    for (int i = 0; i < count; i++)
        PUSH(ctx, entrants, variants.items[rows[i]]);
    trial_run(ctx, rig, entrants, (Pace){9, 25, 0.015 * entrants.count});
    for (int i = 0; i < count; i++) {
        const Variant *variant = variants.items[rows[i]];
        if (variant->status != STATUS_OK)
            fail(ctx, NOWHERE, "%s", variant_failure_text(ctx, variant));
        times[rows[i]] = variant->ratio.median;
    }
}

static void measure(Context *ctx, const Task *task, Variants variants)
{
    Rig *rig = rig_new(ctx, task, 0, (Allowance){INFINITY, INFINITY});
    int count = variants.count, *rows = NEW_ARRAY(ctx, int, count);
    double *times[PASSES];
    Random random = {1};
    trial_build(ctx, rig, variants);
    for (int pass = 0; pass < PASSES; pass++) {
        times[pass] = NEW_ARRAY(ctx, double, count);
        times[pass][0] = 1;
        for (int row = 1; row < count; row++) {
            int other = 1 + (int)random_below(&random, row);
            rows[row] = rows[other];
            rows[other] = row;
        }
        for (int at = 1; at < count; at += HEAT_SIZE)
            time_heat(ctx, rig, variants, rows + at, (int)fmin(HEAT_SIZE, count - at), times[pass]);
    }
    for (int row = 0; row < count; row++) {
        fputs(variants.items[row]->text, stdout);
        for (int pass = 0; pass < PASSES; pass++)
            printf(" %g", times[pass][row]);
        putchar('\n');
    }
}

static void replay_pass(Context *ctx, Variants variants, Names lines, int pass)
{
    EACH (variant, variants)
        (*variant)->score = 0;
    for (int tried = 0; tried < variants.count / REPLAYED_SHARE;) {
        Variants chosen = {0};
        if (!tried)
            PUSH(ctx, chosen, variants.items[0]);
        guide_suggest(ctx, variants, &chosen, tried ? ROUND : FIRST_ROUND);
        EACH (variant, chosen) {
            int row = 0;
            while (variants.items[row] != *variant)
                row++;
            Names words = split_text(ctx, row < lines.count ? lines.items[row] : "", ' ');
            if (words.count != 1 + PASSES || !same_text(words.items[0], (*variant)->text))
                fail(ctx, NOWHERE, "the table is of other variants; delete it");
            (*variant)->score = strtod(words.items[1 + pass], NULL);
            printf("%d ", row);
        }
        tried += chosen.count;
    }
    putchar('\n');
}

static void run(Context *ctx, void *data)
{
    Names words = *(Names *)data;
    int own = words.count > 2 && same_text(words.items[0], "replay") ? 2 : 1;
    Options options =
        options_parse(ctx, "spaces", NULL, (Names){words.items + own, words.count - own});
    const Task *task = resolve_tasks(ctx, &options, resolve_bundles(ctx, &options)).items;
    Variants variants = whole_space(ctx, task);
    if (own == 1) {
        measure(ctx, task, variants);
        return;
    }
    Names lines = split_text(ctx, file_read(ctx, words.items[1], SIZE_MAX).bytes, '\n');
    for (int pass = 0; pass < PASSES; pass++)
        replay_pass(ctx, variants, lines, pass);
}

int main(int argc, char **argv)
{
    Context *ctx = context_create();
    bool is_done =
        ctx && argc > 2 && context_try(ctx, run, &(Names){(const char **)argv + 1, argc - 1});
    if (ctx && !is_done)
        fprintf(stderr, "spaces: %s\n", argc > 2 ? ctx->error.message : "measure, or replay?");
    if (ctx)
        context_destroy(ctx);
    return !is_done;
}
