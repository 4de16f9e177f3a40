/* Grows the field in two ways: by listing the variants that change one launch, and by stepping from
 * the fastest so far, which puts the gains of several launches together. */
#include "tune/field.h"

#include <stdlib.h>

#include "base/process.h"
#include "emit/variants.h"
#include "tune/guide.h"

/* However late it is, a small space is listed whole. */
enum { LEAST_UNTRIED = 32, PLENTY_UNTRIED = 1000, EXPLORED_LEADERS = 2 };

static bool is_closed(const Field *field)
{
    return !field->listing || field->shard.count > 1;
}

static Variant *enter(Context *ctx, Field *field, Point point, bool is_own)
{
    Variant *variant = variant_new(ctx, point.config);
    Variant *known = map_get_named(&field->by_text, variant->text);
    if (known)
        return known;
    variant->departures = point.departures;
    variant->is_rival = !is_own;
    map_put_named(ctx, &field->by_text, variant->text, variant);
    Variants *list = is_own ? &field->variants : &field->rivals;
    PUSH(ctx, *list, variant);
    return variant;
}

static Variant *enter_listed(Context *ctx, Field *field, Point point)
{
    Shard shard = field->shard;
    bool is_own =
        shard.count <= 1 || (field->listed + shard.rotation) % shard.count == shard.number;
    int known = field->by_text.count;
    Variant *variant = enter(ctx, field, point, is_own);
    field->listed += field->by_text.count > known;
    return variant;
}

static Point point_at(Context *ctx, const Field *field, Config config)
{
    Point point;
    if (!space_point(ctx, field->space, config, &point))
        fail_again(ctx);
    return point;
}

Field *field_new(Context *ctx, const Task *task, Config pinned, Shard shard)
{
    const Machine *machine = &task->device->machine;
    Field *field = NEW(ctx, Field);
    *field = (Field){{task->kernel, machine, task->sizes}, shard, .is_listed = pinned.count};
    Point standard = point_at(ctx, field, variant_default(ctx, task->kernel, machine));
    if (pinned.count) {
        enter_listed(ctx, field,
                     point_at(ctx, field, variant_shipped(ctx, task->kernel, machine, pinned)));
        field->standard = enter(ctx, field, standard, false);
    } else {
        field->listing = listing_new(ctx, field->space);
        field->standard = enter_listed(ctx, field, standard);
    }
    Machine shipped = shipped_machine(ctx, task->kernel, machine, (Config){0});
    field->standard->machine = duplicate(ctx, &shipped, sizeof shipped);
    field->standard->is_default = true;
    return field;
}

Variant *field_adopt(Context *ctx, Field *field, Config config)
{
    Variant *known = map_get_named(&field->by_text, config_text(ctx, config));
    Point point;
    if (field->shard.count > 1)
        return known && !known->is_rival ? known : NULL;
    if (known || !space_point(ctx, field->space, config, &point))
        return known;
    return enter(ctx, field, point, !is_closed(field));
}

int field_untried(const Field *field)
{
    int count = 0;
    EACH (variant, field->variants)
        count += !variant_is_tried(*variant);
    return count;
}

void field_list(Context *ctx, Field *field, double deadline)
{
    int tried = field->variants.count - field_untried(field);
    while (!field->is_listed) {
        int untried = field->variants.count - tried;
        if (untried >= PLENTY_UNTRIED || (untried >= LEAST_UNTRIED && clock_seconds() > deadline))
            return;
        Point point;
        field->is_listed = !listing_next(field->listing, &point);
        if (!field->is_listed)
            enter_listed(ctx, field, point);
    }
}

static int compare_scores(const void *first, const void *second)
{
    double a = (*(Variant *const *)first)->score, b = (*(Variant *const *)second)->score;
    return (a > b) - (a < b);
}

Variants field_ranking(Context *ctx, const Field *field)
{
    Variants ranked = {0};
    EACH (variant, field->variants)
        if ((*variant)->score > 0)
            PUSH(ctx, ranked, *variant);
    SORT(ranked, compare_scores);
    return ranked;
}

static bool departs_in(Departures departures, const char *launch)
{
    EACH (departure, departures)
        if (same_text(departure->launch, launch))
            return true;
    return false;
}

/* Each launch's settings from the fastest variant that changes it, among those ahead of the
 * default.
 */
static Config combination(Context *ctx, Variants ranked)
{
    Departures combined = {0};
    for (int i = 0; i < ranked.count && !ranked.items[i]->is_default; i++) {
        Departures earlier = combined;
        EACH (departure, ranked.items[i]->departures)
            if (departure->launch ? !departs_in(earlier, departure->launch) : i == 0)
                PUSH(ctx, combined, *departure);
    }
    return departures_config(ctx, combined);
}

static void explore_leaders(Context *ctx, Field *field, double deadline)
{
    Variants ranked = field_ranking(ctx, field);
    for (int i = 0; i < ranked.count && i < EXPLORED_LEADERS; i++) {
        Variant *leader = ranked.items[i];
        if (leader->is_explored)
            continue;
        field_adopt(ctx, field, combination(ctx, ranked));
        Configs near =
            space_neighbours(ctx, field->space, (Point){leader->config, leader->departures});
        EACH (config, near)
            if (clock_seconds() < deadline)
                field_adopt(ctx, field, *config);
        leader->is_explored = clock_seconds() < deadline;
    }
}

Variants field_suggest(Context *ctx, Field *field, int count, double deadline)
{
    if (!is_closed(field))
        explore_leaders(ctx, field, deadline);
    field_list(ctx, field, deadline);
    Variants chosen = {0};
    EACH (item, field->variants) {
        Variant *variant = *item;
        if ((variant->is_default || variant->is_incumbent || variant->is_seed) &&
            !variant_is_tried(variant) && chosen.count < count)
            PUSH(ctx, chosen, variant);
    }
    guide_suggest(ctx, field->variants, &chosen, count);
    return chosen;
}
