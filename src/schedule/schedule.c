/* The steps from Tensor IR to Block IR, in order, and the search for a configuration that fits. */
#include "schedule/scheduler.h"

#include <inttypes.h>

enum { MOST_VARIANTS = 512 };

void tile_group(Scheduler *s, const Group *group, Ranges axes, Block body)
{
    Context *ctx = s->ctx;
    int lane = best_lane(s, axes, body);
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

static Groups fused_groups(Scheduler *s, const Kernel *kernel)
{
    Block block = prepare_statements(s, kernel);
    block = hoist_reductions(s, block, ROLE_TEMPORARY);
    block = inline_temporaries(s, block);
    use_cheaper_formulas(s->ctx, block);
    block = remove_hazards(s, block, ROLE_TEMPORARY);
    coalesce_reductions(s->ctx, block);
    bool is_split = false;
    block = split_reductions(s, block, &is_split);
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
    EACH (tensor, s->kept) {
        if (touches(writes, *tensor)) {
            map_put(s->ctx, &s->recomputed, *tensor, *tensor);
            regrets = true;
        }
    }
    return regrets;
}

static Scheduler scheduler_new(Context *ctx, const Machine *machine, Config config)
{
    return (Scheduler){ctx, machine, !machine->is_cpu && machine->max_workers > 1, config};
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
        s.kept = (Tensors){0};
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
    for (bool is_last = false; !is_last; config = config_with(ctx, config, "keep", 0)) {
        Scheduler s = settle(ctx, kernel, machine, config).s;
        Scheduled schedule = {*kernel, s.chosen, s.when};
        schedule.kernel.body = s.passes;
        PUSH(ctx, schedules, schedule);
        is_last = expr_is_int(s.when, true);
    }
    return schedules;
}

/* The settings chosen so far, of which the last is no default. */
typedef LIST(Config) Prefixes;

/* Breadth first, so that where there are too many, those nearest the default are kept. A knob may
 * exist only for some values of an earlier one. */
Configs schedule_variants_at(Context *ctx, const Kernel *kernel, const Machine *machine,
                             Config sizes)
{
    Configs variants = {0};
    PUSH(ctx, variants, settle(ctx, kernel, machine, (Config){0}).s.chosen);
    const char *usual = config_text(ctx, variants.items[0]);
    Prefixes queue = {0};
    PUSH(ctx, queue, (Config){0});
    for (int next = 0;
         next < queue.count && variants.count < MOST_VARIANTS && next < 4 * MOST_VARIANTS; next++) {
        Config prefix = queue.items[next];
        Attempt tried = attempt(ctx, kernel, machine, prefix, sizes);
        if (fits(&tried) && !same_text(config_text(ctx, tried.s.chosen), usual))
            PUSH(ctx, variants, tried.s.chosen);
        for (int k = prefix.count; k < tried.s.knobs.count; k++) {
            const Knob *knob = &tried.s.knobs.items[k];
            for (int v = 1; v < knob->values.count; v++)
                PUSH(ctx, queue,
                     config_with(ctx, (Config){tried.s.chosen.items, k, k}, knob->name,
                                 knob->values.items[v]));
        }
    }
    return variants;
}

Configs schedule_variants(Context *ctx, const Kernel *kernel, const Machine *machine)
{
    return schedule_variants_at(ctx, kernel, machine, (Config){0});
}

static bool same_layout(Context *ctx, const Tensor *a, const Tensor *b)
{
    bool same = a->rank == b->rank && type_info[a->type].bytes == type_info[b->type].bytes;
    for (int d = 0; d < a->rank && same; d++)
        same = index_equal(ctx, a->dims[d], b->dims[d]) &&
               index_equal(ctx, a->strides[d], b->strides[d]);
    return same;
}

/* The output is written once, by the very last statement, which reads the input only at the element
 * that it writes; and the rest of its pass reads the input only at its own point of the axes. */
static bool is_safe_in_place(Context *ctx, Groups groups, const Tensor *output, const Tensor *input)
{
    int writes = 0;
    EACH (group, groups)
        EACH (write, group->accesses.writes)
            writes += (*write)->tensor == output;
    const Group *group = groups.count ? &groups.items[groups.count - 1] : NULL;
    Stmt *last = group ? group->statements.items[group->statements.count - 1] : NULL;
    if (!last || writes != 1 || group->is_closed || last->target->tensor != output)
        return false;
    Exprs own = stmt_accesses(ctx, last).reads;
    EACH (read, own)
        if ((*read)->tensor == input && load_offset(ctx, *read) != load_offset(ctx, last->target))
            return false;
    EACH (read, group->accesses.reads) {
        EACH (axis, group->axes) {
            int position = axis_position(last->target, axis->index);
            if ((*read)->tensor == input &&
                (position < 0 || axis_position(*read, axis->index) != position))
                return false;
        }
    }
    return true;
}

bool schedule_allows_in_place(Context *ctx, const Kernel *kernel, const Tensor *output,
                              const Tensor *input)
{
    if (output->role != ROLE_OUTPUT || input->role != ROLE_INPUT ||
        !same_layout(ctx, output, input))
        return false;
    Machine machine = machine_default(TARGET_C, ISA_PORTABLE);
    Scheduler s = scheduler_new(ctx, &machine, (Config){0});
    for (bool is_settled = false; !is_settled;) {
        s.kept = (Tensors){0};
        if (!is_safe_in_place(ctx, fused_groups(&s, kernel), output, input))
            return false;
        EACH (tensor, s.kept)
            map_put(ctx, &s.recomputed, *tensor, *tensor);
        is_settled = s.kept.count == 0;
    }
    return true;
}
