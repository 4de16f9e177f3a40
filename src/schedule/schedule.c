/* From Tensor IR to Block IR: choose, then build; and the search for a configuration that fits. */
#include "schedule/schedule.h"

#include <inttypes.h>

#include "ir/verify.h"
#include "schedule/attempt.h"
#include "schedule/build/build.h"

static Chooser chooser_new(Context *ctx, const Machine *machine, Config config, bool may_overlap)
{
    return (Chooser){scheduler_new(ctx, machine), ctx, machine, config, .may_overlap = may_overlap};
}

static bool same_layout(Context *ctx, const Tensor *a, const Tensor *b)
{
    bool same = a->rank == b->rank && !tensor_is_untyped(a) && !tensor_is_untyped(b) &&
                type_info[a->type].bytes == type_info[b->type].bytes;
    for (int d = 0; d < a->rank && same; d++)
        same = index_equal(ctx, a->dims[d], b->dims[d]) &&
               index_equal(ctx, a->strides[d], b->strides[d]);
    return same;
}

/* The inputs that have the layout of `output`, and are not `unsafe`. A promise for one with an
 * edge would cost its stencils their pipeline. */
static Tensors inputs_like_output(Context *ctx, const Kernel *kernel, const Tensor *output,
                                  const Map *unsafe)
{
    Tensors inputs = {0};
    EACH (param, kernel->params) {
        Tensor *input = param->tensor;
        if (output && input && input->role == ROLE_INPUT && !input->has_edge &&
            !map_get(unsafe, input) && same_layout(ctx, output, input))
            PUSH(ctx, inputs, input);
    }
    return inputs;
}

/* The promise holds whether each temporary in a tile is kept there or computed again. */
InPlace schedule_in_place(Context *ctx, const Kernel *kernel)
{
    Machine machine = machine_default(TARGET_C, ISA_PORTABLE);
    Chooser c = chooser_new(ctx, &machine, (Config){0}, true);
    c.s->ignores_scans = true;
    Groups groups = {0};
    Map unsafe = {0}, recomputed = {0};
    choose_groups(&c, kernel, &groups);
    const Tensor *output = find_overwriter(ctx, groups, &unsafe);
    if (!output)
        return (InPlace){0};
    Group *last = &groups.items[groups.count - 1];
    EACH (placement, c.placements)
        if ((*placement)->may_recompute && map_get(&last->own, (*placement)->tensor))
            map_add(ctx, &recomputed, (*placement)->tensor);
    *last = group_with_inlined(c.s, last, &recomputed);
    find_overwriter(ctx, groups, &unsafe);
    return (InPlace){output, inputs_like_output(ctx, kernel, output, &unsafe)};
}

/* Whether these groups would be wrong for some call in place that the header allows. */
static bool breaks_promise(Context *ctx, const Kernel *kernel, Groups groups)
{
    Map unsafe = {0};
    const Tensor *output = find_overwriter(ctx, groups, &unsafe);
    bool is_at_risk = false;
    EACH (param, kernel->params)
        if (param->tensor && param->tensor->role == ROLE_OUTPUT)
            is_at_risk |=
                inputs_like_output(ctx, kernel, param->tensor, &(Map){0}).count >
                inputs_like_output(ctx, kernel, param->tensor == output ? output : NULL, &unsafe)
                    .count;
    InPlace promise = is_at_risk ? schedule_in_place(ctx, kernel) : (InPlace){0};
    EACH (input, promise.inputs)
        if (promise.output != output || map_get(&unsafe, *input))
            return true;
    return false;
}

static void build_all(Attempt *attempt)
{
    Chooser *c = &attempt->chooser;
    EACH (schedule, attempt->schedules) {
        Stmt *launch = build_launch(c->s, schedule);
        int64_t bytes = place_locals(c->s, launch, chosen_subgroup(c));
        attempt->local_bytes = bytes > attempt->local_bytes ? bytes : attempt->local_bytes;
        attempt->excess += bytes - smaller_of(bytes, c->machine->local_bytes);
        if (bytes > c->machine->local_bytes)
            map_put_named(c->ctx, &attempt->crowded, schedule->name, launch);
        PUSH(c->ctx, attempt->launches, launch);
    }
}

Attempt attempt_config(Context *ctx, const Kernel *kernel, const Machine *machine, Config config,
                       Config sizes)
{
    Attempt attempt = {chooser_new(ctx, machine, config, false)};
    Chooser *c = &attempt.chooser;
    Groups groups;
    attempt.is_legal = choose_groups(c, kernel, &groups);
    if (!attempt.is_legal) {
        attempt.excess = INT64_MAX;
        return attempt;
    }
    if (breaks_promise(ctx, kernel, groups))
        groups = with_output_staged(c->s, groups);
    if (breaks_promise(ctx, kernel, groups)) {
        Choices earlier = c->offered;
        *c = chooser_new(ctx, machine, config, true);
        choose_groups(c, kernel, &groups);
        keep_departures(c, earlier);
    }
    c->sizes = sizes;
    attempt.schedules = choose_schedules(c, groups);
    build_all(&attempt);
    return attempt;
}

static bool is_pinned(Context *ctx, Config pinned, const Choice *choice)
{
    return config_get(pinned, choice->name, -1) >= 0 ||
           config_get(pinned, qualified_name(ctx, choice), -1) >= 0;
}

/* Changes one free setting at a time: to the first value that fits, else to the one that needs
 * least. */
static Attempt shrink_to_fit(Context *ctx, const Kernel *kernel, const Machine *machine,
                             Config pinned)
{
    Attempt best = attempt_config(ctx, kernel, machine, pinned, (Config){0});
    for (int k = 0; k < best.chooser.offered.count && best.excess; k++) {
        Choice choice = best.chooser.offered.items[k];
        Config config = best.chooser.asked;
        if (is_pinned(ctx, pinned, &choice) ||
            (!choice.shapes_graph && !map_get_named(&best.crowded, choice.stage)))
            continue;
        for (int v = 1; v < choice.values.count && best.excess; v++) {
            Config changed =
                config_with(ctx, config, qualified_name(ctx, &choice), choice.values.items[v]);
            Attempt next = attempt_config(ctx, kernel, machine, changed, (Config){0});
            best = next.excess < best.excess ? next : best;
        }
    }
    return best;
}

/* Scratch stands in for local memory only on a device where no configuration fits. */
Attempt attempt_that_fits(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
{
    check_settings(ctx, kernel, config);
    Attempt best = shrink_to_fit(ctx, kernel, machine, config);
    Chooser *c = &best.chooser;
    if (!best.is_legal)
        fail(ctx, kernel->position, "the configuration %s breaks a `require` of %s",
             config_text(ctx, chosen_config(c)), kernel->name);
    check_stages(c, kernel);
    if (best.excess && config.count && !shrink_to_fit(ctx, kernel, machine, (Config){0}).excess)
        fail(ctx, NOWHERE,
             "the configuration %s needs %" PRId64 " bytes of local memory, and %s has %" PRId64,
             config_text(ctx, chosen_config(c)), best.local_bytes, target_names[machine->target],
             machine->local_bytes);
    EACH (launch, best.launches)
        if (best.excess && place_locals(c->s, *launch, chosen_subgroup(c)) > machine->local_bytes)
            spill_locals(ctx, *launch);
    shrink_scratch(ctx, best.schedules, best.launches);
    return best;
}

Scheduled schedule_kernel(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
{
    Attempt attempt = attempt_that_fits(ctx, kernel, machine, config);
    Scheduled scheduled = {*kernel, chosen_config(&attempt.chooser)};
    scheduled.kernel.body = in_host_loops(ctx, attempt.schedules, attempt.launches);
    verify_block_ir(ctx, &scheduled.kernel, machine);
    return scheduled;
}
