/* kiln variants: lists the configurations that a kernel may take on a machine. */
#include <stdio.h>

#include "cli/cli.h"
#include "tune/variant.h"

/* Where stages can be placed in several ways, the ways multiply beyond any listing. */
enum { MOST_SHOWN = 4096 };

/* Prints it, unless there is a list to add it to. */
static void show_variant(Context *ctx, json_t *list, Config config)
{
    if (list)
        json_array_append_new(list, config_json(config));
    else
        puts(config_text(ctx, config));
}

/* What untuned files run there goes first, though the device's own limits may suggest another. */
int command_variants(Context *ctx, const Options *options)
{
    Machine machine = chosen_machine(ctx, options);
    const Kernel *kernel = resolve_job(ctx, options).kernel;
    Config usual = variant_shipped(ctx, kernel, &machine, (Config){0});
    json_t *list = options->json ? json_owned(ctx, json_array()) : NULL;
    show_variant(ctx, list, usual);
    Listing *listing = listing_new(ctx, (Space){kernel, &machine});
    int listed = 0;
    for (Point point; listed < MOST_SHOWN && listing_next(listing, &point); listed++)
        if (!same_text(config_text(ctx, point.config), config_text(ctx, usual)))
            show_variant(ctx, list, point.config);
    if (list)
        print_json(ctx, json_incref(list));
    if (listed == MOST_SHOWN)
        warn("only the %d variants nearest the default are listed; kiln tune has no such limit",
             MOST_SHOWN);
    return 0;
}
