/* Leaves out the passes that one call never runs. They are often most of a kernel's code, and
 * compiling is most of a search's time. */
#include "emit/excerpt.h"

#include <string.h>

#include "ir/sizes.h"

static bool may_run(Context *ctx, const Pass *pass, Config sizes)
{
    return !expr_is_int(at_sizes(ctx, pass->programs, sizes), 0);
}

static void note_left_out(Context *ctx, Excerpt *excerpt, const Pass *pass)
{
    excerpt->is_partial = true;
    for (int i = 0; i < excerpt->others.count; i++)
        if (may_run(ctx, pass, excerpt->others.items[i]))
            excerpt->unserved |= 1U << i;
}

/* A pass that repeats another calls that one's function, which therefore stays. */
static bool *passes_wanted(Context *ctx, const Excerpt *excerpt, const Plan *plan)
{
    bool *is_wanted = NEW_ARRAY(ctx, bool, plan->passes.count);
    for (int i = 0, running = 0; i < plan->passes.count; i++) {
        const Pass *pass = &plan->passes.items[i];
        is_wanted[i] = may_run(ctx, pass, excerpt->sizes) &&
                       (!excerpt->launches || running++ < excerpt->launches);
        if (is_wanted[i] && pass->repeats)
            is_wanted[pass->repeats - 1] = true;
    }
    return is_wanted;
}

static Plan excerpt_plan(Context *ctx, Excerpt *excerpt, const Plan *plan)
{
    const bool *is_wanted = passes_wanted(ctx, excerpt, plan);
    int *numbers = NEW_ARRAY(ctx, int, plan->passes.count + 1); /* as Pass.repeats counts */
    Plan rest = *plan;
    memset(&rest.passes, 0, sizeof rest.passes);
    for (int i = 0; i < plan->passes.count; i++) {
        Pass pass = plan->passes.items[i];
        if (!is_wanted[i]) {
            note_left_out(ctx, excerpt, &pass);
            continue;
        }
        pass.repeats = numbers[pass.repeats];
        PUSH(ctx, rest.passes, pass);
        numbers[i + 1] = rest.passes.count;
    }
    return rest.passes.count ? rest : *plan;
}

Plans excerpt_plans(Unit *unit, const Routine *routine, Plans plans)
{
    Excerpt *excerpt = routine->entry->excerpt;
    if (!excerpt)
        return plans;
    Plans excerpts = {0};
    EACH (plan, plans) {
        Plan rest = excerpt_plan(unit->ctx, excerpt, plan);
        PUSH(unit->ctx, excerpts, rest);
    }
    return excerpts;
}

const Routine *pass_owner(const Routine *routine)
{
    return routine->entry->excerpt ? NULL : routine;
}
