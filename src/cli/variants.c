/* kiln variants: lists the configurations that a kernel may take on a machine. */
#include <stdio.h>

#include "cli/cli.h"
#include "schedule/schedule.h"
#include "tune/variant.h"

static json_t *config_json(Config config)
{
    json_t *object = json_object();
    EACH (setting, config)
        json_object_set_new(object, setting->name, json_integer(setting->value));
    return object;
}

/* What untuned files run there goes first, though the device's own limits may suggest another. */
static Configs listed_variants(Context *ctx, const Kernel *kernel, const Machine *machine)
{
    Configs offered = schedule_variants(ctx, kernel, machine), listed = {0};
    PUSH(ctx, listed, variant_shipped(ctx, kernel, machine, (Config){0}));
    const char *first = config_text(ctx, listed.items[0]);
    EACH (variant, offered)
        if (!same_text(config_text(ctx, *variant), first))
            PUSH(ctx, listed, *variant);
    return listed;
}

int command_variants(Context *ctx, const Options *options)
{
    Machine machine = chosen_machine(ctx, options);
    Configs variants = listed_variants(ctx, resolve_job(ctx, options).kernel, &machine);
    if (!options->json) {
        EACH (variant, variants)
            puts(config_text(ctx, *variant));
        return 0;
    }
    json_t *list = json_array();
    EACH (variant, variants)
        json_array_append_new(list, config_json(*variant));
    print_json(ctx, list);
    return 0;
}
