/* Finds a kernel's variants, by running the scheduler along each choice that it records. A setting
 * may exist only for some values of an earlier one. Launches do not affect each other, so a listed
 * variant departs from the defaults in one launch alone, and their numbers add. */
#include "ir/sizes.h"
#include "schedule/analyse/analyse.h"
#include "schedule/attempt.h"
#include "schedule/schedule.h"
#include "schedule/space.h"

#include <math.h>
#include <string.h>

enum { UNKNOWN_TRIPS = 16 };

static const char *kept_text(Context *ctx, const char *text)
{
    return text ? copy_string(ctx, text) : NULL;
}

static Config kept_config(Context *ctx, Config config)
{
    Config kept = {0};
    EACH (setting, config)
        PUSH(ctx, kept, (Setting){kept_text(ctx, setting->name), setting->value});
    return kept;
}

/* ---- The cost of each launch ---- */

static double body_cost(Scheduler *s, const Schedule *schedule)
{
    double cost = block_cost(s, schedule->body, NULL);
    EACH (stage, schedule->pipeline.stages)
        cost += block_cost(s, stage->body, NULL);
    EACH (link, schedule->chain.links)
        cost += UNKNOWN_TRIPS * body_cost(s, link);
    return cost;
}

static double launch_cost(Chooser *c, const Schedule *schedule)
{
    if (holds_when_tuning(c, expr_not(c->ctx, schedule->when)))
        return 0;
    double cost = 1 + body_cost(c->s, schedule);
    EACH (axis, schedule->axes) {
        const Expr *end = at_sizes(c->ctx, axis->end, c->sizes);
        cost *= end->op == OP_CONST ? fmax(1, (double)end->value.integer) : UNKNOWN_TRIPS;
    }
    for (const HostLoop *loop = schedule->loop; loop; loop = loop->outer)
        cost *= UNKNOWN_TRIPS;
    return cost;
}

/* A stage that is inside another's launch has no cost of its own, and counts as the whole. */
static double share_of(Attempt *attempt, const char *stage)
{
    double own = 0, total = 0;
    bool is_launch = false;
    EACH (schedule, attempt->schedules) {
        double cost = launch_cost(&attempt->chooser, schedule);
        is_launch |= same_text(schedule->name, stage);
        own += same_text(schedule->name, stage) ? cost : 0;
        total += cost;
    }
    return is_launch && total > 0 ? own / total : 1;
}

/* ---- Points ---- */

/* In memory that outlasts the attempt's. */
static Point point_of(Context *lasting, Attempt *attempt)
{
    Chooser *c = &attempt->chooser;
    Point point = {kept_config(lasting, chosen_config(c))};
    EACH (choice, c->offered) {
        if (choice->value == choice->values.items[0])
            continue;
        const char *launch = choice->shapes_graph ? NULL : choice->stage;
        PUSH(lasting, point.departures,
             (Departure){kept_text(lasting, qualified_name(c->ctx, choice)),
                         kept_text(lasting, choice->name), kept_text(lasting, launch),
                         launch && c->sizes.count ? share_of(attempt, launch) : 1,
                         choice->values.items[0], choice->value});
    }
    return point;
}

Config departures_config(Context *ctx, Departures departures)
{
    Config config = {0};
    EACH (departure, departures)
        PUSH(ctx, config, (Setting){departure->name, departure->value});
    return config;
}

typedef struct Visit {
    Context *lasting;
    Space space;
    Config config;
    Point point;
    Configs neighbours;
} Visit;

static Attempt attempt_in(Context *ctx, Space space, Config config)
{
    return attempt_config(ctx, space.kernel, space.machine, config, space.sizes);
}

/* A configuration that is too large as it stands may fit once its other settings have shrunk. */
static void visit_point(Context *ctx, void *data)
{
    Visit *visit = data;
    Space space = visit->space;
    check_settings(ctx, space.kernel, visit->config);
    Attempt attempt = attempt_in(ctx, space, visit->config);
    if (attempt.excess)
        attempt = attempt_that_fits(ctx, space.kernel, space.machine, visit->config);
    check_stages(&attempt.chooser, space.kernel);
    visit->point = point_of(visit->lasting, &attempt);
}

static void visit_point_scoped(Context *ctx, void *data)
{
    expr_scoped(ctx, visit_point, data);
}

bool space_point(Context *ctx, Space space, Config config, Point *point)
{
    Visit visit = {ctx, space, config};
    bool is_legal = context_try(ctx, visit_point_scoped, &visit);
    *point = visit.point;
    return is_legal;
}

static Config config_without(Context *ctx, Config config, const char *name)
{
    Config rest = {0};
    EACH (setting, config)
        if (!same_text(setting->name, name))
            PUSH(ctx, rest, *setting);
    return rest;
}

static void visit_neighbours(Context *ctx, void *data)
{
    Visit *visit = data;
    Choices offered = attempt_in(ctx, visit->space, visit->config).chooser.offered;
    EACH (choice, offered) {
        const char *name = qualified_name(ctx, choice);
        Config others = config_without(ctx, visit->config, name);
        for (int v = 0; v < choice->values.count; v++) {
            int64_t value = choice->values.items[v];
            if (value != choice->value)
                PUSH(visit->lasting, visit->neighbours,
                     kept_config(visit->lasting,
                                 v ? config_with(ctx, others, name, value) : others));
        }
    }
}

Configs space_neighbours(Context *ctx, Space space, Point point)
{
    Visit visit = {ctx, space, departures_config(ctx, point.departures)};
    expr_scoped(ctx, visit_neighbours, &visit);
    return visit.neighbours;
}

static const char *bare_name(const char *name)
{
    return strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
}

/* A setting may change which come after it, so they are put right one at a time. */
Config space_renamed(Context *ctx, Space space, Config recorded)
{
    Config asked = {0};
    Point point = {0};
    for (int i = 0; i < recorded.count; i++) {
        const Setting *wanted = &recorded.items[i];
        if ((i == 0 && !space_point(ctx, space, asked, &point)) || i >= point.config.count ||
            !same_text(bare_name(point.config.items[i].name), bare_name(wanted->name)))
            return (Config){0};
        if (point.config.items[i].value == wanted->value)
            continue;
        asked = config_with(ctx, departures_config(ctx, point.departures),
                            point.config.items[i].name, wanted->value);
        if (!space_point(ctx, space, asked, &point))
            return (Config){0};
    }
    return point.config.count == recorded.count ? point.config : (Config){0};
}

/* ---- Listing ---- */

/* A departure, and those before it. */
typedef struct Branch {
    const struct Branch *from;
    Setting setting;
    int settled;       /* how many settings come no later than this one */
    const char *stage; /* the launch that it departs in, or NULL for none yet */
} Branch;

struct Listing {
    Context *ctx;
    Space space;
    const char *usual; /* the default's text, once that has been given */
    LIST(const Branch *) queue;
    int next;
    Point found; /* by the latest attempt, if `is_found` */
    bool is_found;
};

Listing *listing_new(Context *ctx, Space space)
{
    Listing *listing = NEW(ctx, Listing);
    *listing = (Listing){ctx, space};
    PUSH(ctx, listing->queue, NEW(ctx, Branch));
    return listing;
}

static void add_branches(Listing *listing, Context *ctx, const Branch *from, Choices choices)
{
    Context *lasting = listing->ctx;
    for (int k = from->settled; k < choices.count; k++) {
        const Choice *choice = &choices.items[k];
        if (choice->values.count < 2 ||
            (from->stage && choice->stage && !same_text(from->stage, choice->stage)))
            continue;
        Branch branch = {from,
                         {kept_text(lasting, qualified_name(ctx, choice))},
                         k + 1,
                         choice->shapes_graph ? from->stage : kept_text(lasting, choice->stage)};
        for (int v = 1; v < choice->values.count; v++) {
            branch.setting.value = choice->values.items[v];
            PUSH(lasting, listing->queue, duplicate(lasting, &branch, sizeof branch));
        }
    }
}

static Config branch_config(Context *ctx, const Branch *branch)
{
    if (!branch->from)
        return (Config){0};
    return config_with(ctx, branch_config(ctx, branch->from), branch->setting.name,
                       branch->setting.value);
}

/* Each attempt has a context of its own. */
static void try_next(Context *ctx, void *data)
{
    Listing *listing = data;
    const Branch *branch = listing->queue.items[listing->next++];
    Attempt tried = attempt_in(ctx, listing->space, branch_config(ctx, branch));
    listing->is_found = !tried.excess &&
                        !same_text(config_text(ctx, chosen_config(&tried.chooser)), listing->usual);
    if (listing->is_found)
        listing->found = point_of(listing->ctx, &tried);
    add_branches(listing, ctx, branch, tried.chooser.offered);
}

/* Where nothing fits, a listing gives up after this many attempts in a row. */
enum { MOST_MISFITS = 2048 };

bool listing_next(Listing *listing, Point *point)
{
    if (!listing->usual) {
        if (!space_point(listing->ctx, listing->space, (Config){0}, point))
            fail_again(listing->ctx);
        listing->usual = config_text(listing->ctx, point->config);
        return true;
    }
    listing->is_found = false;
    for (int i = 0; i < MOST_MISFITS && !listing->is_found && listing->next < listing->queue.count;
         i++)
        expr_scoped(listing->ctx, try_next, listing);
    *point = listing->found;
    return listing->is_found;
}
