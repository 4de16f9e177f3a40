/* The steps from Tensor IR to Block IR, in order, and the search for a configuration that fits. */
#include "schedule/scheduler.h"

#include <inttypes.h>

#include "ir/verify.h"

enum { MOST_VARIANTS = 512 };

/* `lane` is the axis that gets the lanes, or -1 for the loops in the body. */
void tile_along_lanes(Scheduler *s, const Group *group, Ranges axes, Block body, int lane)
{
    Context *ctx = s->ctx;
    bool has_loops = has_inner_loops(body);
    /* Short rows may do better with a lane for each, which only the sizes can tell. */
    if (has_loops && lane < 0 && axes.count && !s->is_gpu && !group->is_closed &&
        !group->is_sealed && is_rectangular(ctx, body, axes.items[axes.count - 1].index) &&
        CHOOSE(s, "across", 0, 1))
        lane = axes.count - 1;
    if (lane < 0 && has_loops) {
        tile_reduce(s, group, axes, body);
        return;
    }
    Ranges ordered = {0};
    for (int a = 0; a < axes.count; a++)
        if (a != lane)
            PUSH(ctx, ordered, axes.items[a]);
    if (lane >= 0)
        PUSH(ctx, ordered, axes.items[lane]);
    tile_map(s, ordered, body);
}

void tile_group(Scheduler *s, const Group *group, Ranges axes, Block body)
{
    if (!group->is_closed)
        split_into_digits(s, &axes, &body);
    int lane = best_lane(s, axes, body);
    /* A filter may have far more taps than results, which again only the sizes can tell. */
    if (lane >= 0 && has_vectors(s) && !group->is_closed && !group->is_sealed &&
        inner_lanes_come_close(s, axes, body, lane) && CHOOSE(s, "along", 0, 1))
        tile_reduce(s, group, axes, body);
    else if (lane >= 0 || !tile_short_rows(s, group, axes, body))
        tile_along_lanes(s, group, axes, body, lane);
}

/* Gives the statements, once they have been verified if this build does that. */
static Block after_stage(const Scheduler *s, const Kernel *kernel, const char *stage, Block body)
{
    Kernel staged = *kernel;
    staged.body = body;
    verify_tensor_ir(s->ctx, &staged, stage);
    return body;
}

Groups fused_groups(Scheduler *s, const Kernel *kernel)
{
    Block block = after_stage(s, kernel, "preparing", prepare_statements(s, kernel));
    order_collisions(s, block);
    block = after_stage(s, kernel, "hoisting", hoist_reductions(s->ctx, block, ROLE_TEMPORARY));
    /* The cheaper formulas round differently, so they are chosen before any setting has its say. */
    block = inline_temporaries(s, block, &(Map){0});
    use_cheaper_formulas(s->ctx, block);
    if (s->recomputed.count)
        block = inline_temporaries(s, block, &s->recomputed);
    after_stage(s, kernel, "inlining", block);
    block = keep_parts_together(s, block, ROLE_TEMPORARY);
    block = after_stage(s, kernel, "removing hazards", remove_hazards(s, block, ROLE_TEMPORARY));
    coalesce_reductions(s->ctx, block);
    bool is_split = false;
    block = after_stage(s, kernel, "splitting", split_reductions(s, block, &is_split));
    return fuse(s, block, is_split);
}

static void tile_groups(Scheduler *s, Groups groups)
{
    EACH (group, groups) {
        if (group->statements.items[0]->kind == STMT_GRID) {
            tile_user_grid(s, group->statements.items[0]);
            continue;
        }
        Ranges axes = group->axes;
        Block body = group_body(s, group);
        coalesce_ranges(s->ctx, &axes, &body);
        if (!tile_contract(s, group, axes, body))
            tile_group(s, group, axes, body);
    }
}

/* Marks the kept temporaries that ended up in memory to be computed again instead. */
static bool regret_keeping(Scheduler *s)
{
    Exprs writes = block_accesses(s->ctx, s->passes).writes;
    bool regrets = false;
    Map written = {0};
    EACH (write, writes)
        map_add(s->ctx, &written, (*write)->tensor);
    EACH (tensor, s->kept) {
        if (map_get(&written, *tensor)) {
            map_put(s->ctx, &s->recomputed, *tensor, *tensor);
            regrets = true;
        }
    }
    return regrets;
}

Scheduler scheduler_new(Context *ctx, const Machine *machine, Config config)
{
    return (Scheduler){ctx, machine, machine_is_gpu(machine), config};
}

typedef struct Attempt {
    Scheduler s;
    int64_t local_bytes; /* INT64_MAX where a requirement is broken */
} Attempt;

static Attempt attempt(Context *ctx, const Kernel *kernel, const Machine *machine, Config config,
                       Config sizes)
{
    Scheduler s = scheduler_new(ctx, machine, config);
    s.sizes = sizes;
    do {
        s.when = expr_bool(ctx, true);
        s.regimes = 0;
        s.passes = (Block){0};
        tile_groups(&s, fused_groups(&s, kernel));
    } while (regret_keeping(&s));
    return (Attempt){s, expr_is_int(s.when, false) ? INT64_MAX : place_locals(&s)};
}

static bool fits(const Attempt *attempt)
{
    return attempt->local_bytes <= attempt->s.machine->local_bytes;
}

/* Turns one free knob at a time: to the first value that fits, else to the one that needs least. */
static Attempt shrink_to_fit(Context *ctx, const Kernel *kernel, const Machine *machine,
                             Config config)
{
    Attempt best = attempt(ctx, kernel, machine, config, (Config){0});
    Config pinned = config;
    for (int k = 0; k < best.s.knobs.count && !fits(&best); k++) {
        Knob knob = best.s.knobs.items[k];
        if (config_get(pinned, knob.name, -1) >= 0)
            continue;
        for (int v = 1; v < knob.values.count && !fits(&best); v++) {
            Attempt next =
                attempt(ctx, kernel, machine,
                        config_with(ctx, config, knob.name, knob.values.items[v]), (Config){0});
            best = next.local_bytes < best.local_bytes ? next : best;
        }
        config = best.s.asked;
    }
    return best;
}

/* Scratch stands in for local memory only on a device where no configuration fits. */
static Attempt settle(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
{
    Attempt best = shrink_to_fit(ctx, kernel, machine, config);
    if (best.local_bytes == INT64_MAX)
        fail(ctx, kernel->position, "the configuration %s breaks a `require` of %s",
             config_text(ctx, best.s.chosen), kernel->name);
    if (fits(&best))
        return best;
    Attempt smallest = config.count ? shrink_to_fit(ctx, kernel, machine, (Config){0}) : best;
    if (fits(&smallest))
        fail(ctx, NOWHERE,
             "the configuration %s needs %" PRId64 " bytes of local memory, and %s has %" PRId64,
             config_text(ctx, best.s.chosen), best.local_bytes, target_names[machine->target],
             machine->local_bytes);
    spill_locals(&best.s);
    return best;
}

Schedules schedule_kernel(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
{
    check_settings(ctx, kernel, config);
    Schedules schedules = {0};
    for (bool is_last = false; !is_last;) {
        Scheduler s = settle(ctx, kernel, machine, config).s;
        Scheduled schedule = {*kernel, s.chosen, s.when};
        schedule.kernel.body = s.passes;
        verify_block_ir(ctx, &schedule.kernel, machine);
        PUSH(ctx, schedules, schedule);
        is_last = expr_is_int(s.when, true);
        config = config_for_other_sizes(&s, config);
    }
    return schedules;
}

/* The walk over the tree of knobs. Each attempt has a context of its own. */
typedef struct Listing {
    Context *ctx;
    const Kernel *kernel;
    const Machine *machine;
    Config sizes;
    Configs variants;
    Configs queue; /* the settings chosen so far, of which the last is no default */
    int next;
} Listing;

static void list_next(Context *ctx, void *data)
{
    Listing *listing = data;
    Config prefix = listing->queue.items[listing->next];
    Attempt tried = attempt(ctx, listing->kernel, listing->machine, prefix, listing->sizes);
    Config chosen = tried.s.chosen;
    chosen.items = duplicate(listing->ctx, chosen.items, (size_t)chosen.count * sizeof(Setting));
    chosen.capacity = chosen.count;
    if (fits(&tried) &&
        !same_text(config_text(ctx, chosen), config_text(ctx, listing->variants.items[0])))
        PUSH(listing->ctx, listing->variants, chosen);
    for (int k = prefix.count; k < tried.s.knobs.count; k++) {
        const Knob *knob = &tried.s.knobs.items[k];
        for (int v = 1; v < knob->values.count; v++)
            PUSH(listing->ctx, listing->queue,
                 config_with(listing->ctx, (Config){chosen.items, k, k}, knob->name,
                             knob->values.items[v]));
    }
}

/* Breadth first, so that where there are too many, those nearest the default are kept. A knob may
 * exist only for some values of an earlier one. */
Configs schedule_variants_at(Context *ctx, const Kernel *kernel, const Machine *machine,
                             Config sizes)
{
    Listing listing = {ctx, kernel, machine, sizes};
    PUSH(ctx, listing.variants, settle(ctx, kernel, machine, (Config){0}).s.chosen);
    PUSH(ctx, listing.queue, (Config){0});
    for (; listing.next < listing.queue.count && listing.next < 4 * MOST_VARIANTS &&
           listing.variants.count < MOST_VARIANTS;
         listing.next++)
        expr_scoped(ctx, list_next, &listing);
    return listing.variants;
}

Configs schedule_variants(Context *ctx, const Kernel *kernel, const Machine *machine)
{
    return schedule_variants_at(ctx, kernel, machine, (Config){0});
}
