/* Lists a kernel's variants, by running the scheduler along each choice that it records. A setting
 * may exist only for some values of an earlier one. Launches do not affect each other, so a variant
 * departs from the defaults in one launch alone, and their numbers add. */
#include "schedule/attempt.h"
#include "schedule/schedule.h"

#include <string.h>

enum { MOST_VARIANTS = 512 };

typedef struct Branch {
    Config config;     /* the settings that depart from their defaults */
    int settled;       /* how many settings come no later than the last of those */
    const char *stage; /* the launch that it departs in, or NULL for none yet */
} Branch;

typedef struct Listing {
    Context *ctx;
    const Kernel *kernel;
    const Machine *machine;
    Config sizes;
    Configs variants;
    LIST(Branch) queue;
    int next;
} Listing;

static const char *kept_text(Context *ctx, const char *text)
{
    return text ? copy_text(ctx, text, strlen(text)) : NULL;
}

static Config kept_config(Context *ctx, Config config)
{
    Config kept = {0};
    EACH (setting, config)
        PUSH(ctx, kept, (Setting){kept_text(ctx, setting->name), setting->value});
    return kept;
}

static void add_branches(Listing *listing, Context *ctx, Branch from, Choices choices)
{
    for (int k = from.settled; k < choices.count && listing->queue.count < 4 * MOST_VARIANTS; k++) {
        const Choice *choice = &choices.items[k];
        if (from.stage && choice->stage && !same_text(from.stage, choice->stage))
            continue;
        for (int v = 1; v < choice->values.count; v++) {
            Config config =
                config_with(ctx, from.config, qualified_name(ctx, choice), choice->values.items[v]);
            PUSH(listing->ctx, listing->queue,
                 (Branch){
                     kept_config(listing->ctx, config), k + 1,
                     kept_text(listing->ctx, choice->shapes_graph ? from.stage : choice->stage)});
        }
    }
}

/* Each attempt has a context of its own. */
static void list_next(Context *ctx, void *data)
{
    Listing *listing = data;
    Branch branch = listing->queue.items[listing->next];
    Attempt tried =
        attempt_config(ctx, listing->kernel, listing->machine, branch.config, listing->sizes);
    Config chosen = chosen_config(&tried.chooser);
    if (!tried.excess &&
        !same_text(config_text(ctx, chosen), config_text(ctx, listing->variants.items[0])))
        PUSH(listing->ctx, listing->variants, kept_config(listing->ctx, chosen));
    add_branches(listing, ctx, branch, tried.chooser.offered);
}

/* Breadth first, so that where there are too many, those nearest the default are kept. */
Configs schedule_variants_at(Context *ctx, const Kernel *kernel, const Machine *machine,
                             Config sizes)
{
    Listing listing = {ctx, kernel, machine, sizes};
    Attempt usual = attempt_that_fits(ctx, kernel, machine, (Config){0});
    PUSH(ctx, listing.variants, chosen_config(&usual.chooser));
    PUSH(ctx, listing.queue, (Branch){0});
    for (; listing.next < listing.queue.count && listing.variants.count < MOST_VARIANTS;
         listing.next++)
        expr_scoped(ctx, list_next, &listing);
    return listing.variants;
}

Configs schedule_variants(Context *ctx, const Kernel *kernel, const Machine *machine)
{
    return schedule_variants_at(ctx, kernel, machine, (Config){0});
}
