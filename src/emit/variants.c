/* Which variants of a kernel a section holds: the default or pinned one, and the tuned ones. */
#include "emit/variants.h"

#include "emit/excerpt.h"
#include "emit/gather.h"
#include "emit/ladder.h"
#include "lower/lower.h"

typedef struct Attempt {
    const Kernel *kernel;
    const Machine *machine;
    Config config;
    Plans plans;
} Attempt;

static void lower_attempt(Context *ctx, void *data)
{
    Attempt *attempt = data;
    attempt->plans = plan_kernel(ctx, attempt->kernel, attempt->machine, attempt->config);
}

Plans try_planning(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
{
    Attempt attempt = {kernel, machine, config};
    context_try(ctx, lower_attempt, &attempt);
    return attempt.plans;
}

static bool is_known_machine(const Unit *unit, const Section *section)
{
    return unit->set->machine && unit->set->machine->target == section->machine.target;
}

/* One configuration rarely suits every instruction set, so it need only suit one of the file's. */
static Plans first_plans(Unit *unit, const Section *section, Routine *routine)
{
    Context *ctx = unit->ctx;
    Config pinned = routine->entry->config;
    unsigned isas = unit->set->isas ? unit->set->isas : ~0U;
    if (!pinned.count || section->machine.target != TARGET_C || is_known_machine(unit, section))
        return plan_kernel(ctx, routine->kernel, &section->machine, pinned);

    Plans plans = try_planning(ctx, routine->kernel, &section->machine, pinned);
    if (plans.count)
        return plans;
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        Machine other = machine_default(TARGET_C, isa);
        if (isas >> isa & 1 && try_planning(ctx, routine->kernel, &other, pinned).count)
            return plan_kernel(ctx, routine->kernel, &section->machine, (Config){0});
    }
    return plan_kernel(ctx, routine->kernel, &section->machine, pinned);
}

static int add_variant(Context *ctx, Variants *variants, Plans plans)
{
    PUSH(ctx, variants->all, plans);
    return variants->all.count - 1;
}

/* Where the default won, it was timed as untuned files have it. The device's own limits might give
 * the same settings other code. NULL for any other winner. */
static int *default_number(Context *ctx, const Variants *variants, const Choice *choice)
{
    if (choice->machine.target != TARGET_OPENCL)
        return NULL;
    const Plan *usual = first_plan_on(variants->all.items[0], &choice->machine);
    bool is_usual = same_text(config_text(ctx, choice->config), config_text(ctx, usual->config));
    return is_usual ? NEW(ctx, int) : NULL;
}

static void add_tuned(Unit *unit, const Section *section, Routine *routine, Variants *variants)
{
    Context *ctx = unit->ctx;
    Target target = section->machine.target;
    Map numbers = {0};
    EACH (choice, routine->entry->choices) {
        Machine *machine = duplicate(ctx, &choice->machine, sizeof *machine);
        machine->lacks = section->machine.lacks;
        if (machine->target != target ||
            (target == TARGET_C && machine->isa != section->machine.isa))
            continue;
        const char *settings = config_text(ctx, choice->config);
        const char *key = format_text(ctx, "%d %d %d %s", machine->arch, machine->is_cpu,
                                      machine->family, settings);
        int *number = map_get_named(&numbers, key);
        number = number ? number : default_number(ctx, variants, choice);
        if (!number) {
            Plans plans = (target == TARGET_OPENCL ? winner_plans : try_planning)(
                ctx, routine->kernel, machine, choice->config);
            if (!plans.count)
                continue;
            number = NEW(ctx, int);
            *number = add_variant(ctx, variants, plans);
            map_put_named(ctx, &numbers, key, number);
        }
        PUSH(ctx, variants->tuned, (Tuned){choice, *number});
        PUSH(unit->lasting, routine->records,
             format_text(unit->lasting, "%s: %s", settings, choice_note(choice)));
    }
}

const char *choice_note(const Choice *choice)
{
    return choice->note ? choice->note : choice->device.family;
}

static Plans default_plans(Unit *unit, const Section *section, Routine *routine)
{
    Config pinned = routine->entry->config;
    if (section->machine.target != TARGET_OPENCL)
        return first_plans(unit, section, routine);
    return is_known_machine(unit, section)
               ? device_plans(unit->ctx, routine->kernel, &section->machine, pinned)
               : ladder_plans(unit->ctx, routine->kernel, pinned);
}

Variants gather_variants(Unit *unit, const Section *section, Routine *routine)
{
    Variants variants = {.falls_back = section->machine.target == TARGET_OPENCL};
    add_variant(unit->ctx, &variants,
                excerpt_plans(unit, routine, default_plans(unit, section, routine)));
    if (!routine->entry->config.count)
        add_tuned(unit, section, routine, &variants);
    return variants;
}
