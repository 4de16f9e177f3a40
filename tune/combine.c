/* Putting together the best settings of each stage. */
#include "tune/combine.h"

#include <string.h>

/* A bare name belongs to every stage. */
static bool share_a_stage(const char *first, const char *second)
{
    const char *dot = strrchr(first, '.');
    return !dot || !strchr(second, '.') || strncmp(first, second, (size_t)(dot - first) + 1) == 0;
}

static Config departures(Context *ctx, Config config, Config standard)
{
    Config changed = {0};
    EACH (setting, config)
        if (config_get(standard, setting->name, -1) != setting->value)
            PUSH(ctx, changed, *setting);
    return changed;
}

static bool overlap(Config first, Config second)
{
    EACH (a, first)
        EACH (b, second)
            if (share_a_stage(a->name, b->name))
                return true;
    return false;
}

Config combined_config(Context *ctx, Variants ranked)
{
    int ahead = 0, parts = 0;
    while (ahead < ranked.count && !ranked.items[ahead]->is_default)
        ahead++;
    Config combined = {0};
    for (int i = 0; i < ahead && ahead < ranked.count; i++) {
        Config changed = departures(ctx, ranked.items[i]->config, ranked.items[ahead]->config);
        if (overlap(combined, changed))
            continue;
        EACH (setting, changed)
            PUSH(ctx, combined, *setting);
        parts++;
    }
    return parts > 1 ? combined : (Config){0};
}
