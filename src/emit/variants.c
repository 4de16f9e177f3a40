/* Which variants of a kernel a section holds: the default or pinned one, the tuned ones, and for
 * OpenCL those for CPUs and for small devices. */
#include "emit/unit.h"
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
    attempt->plans = lower_kernel(ctx, attempt->kernel, attempt->machine, attempt->config);
}

/* No plans where the configuration does not suit the machine. */
static Plans try_lowering(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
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
        return lower_kernel(ctx, routine->kernel, &section->machine, pinned);

    Plans plans = try_lowering(ctx, routine->kernel, &section->machine, pinned);
    if (plans.count)
        return plans;
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        Machine other = machine_default(TARGET_C, isa);
        if (isas >> isa & 1 && try_lowering(ctx, routine->kernel, &other, pinned).count)
            return lower_kernel(ctx, routine->kernel, &section->machine, (Config){0});
    }
    return lower_kernel(ctx, routine->kernel, &section->machine, pinned);
}

/* On a device without subgroups, the same schedule runs through local memory. */
static Plans with_plain_twin(Unit *unit, const Section *section, const Kernel *kernel,
                             const Machine *machine, Plans plans)
{
    Context *ctx = unit->ctx;
    Config config = plans.items[0].config;
    if (machine->target != TARGET_OPENCL || !machine_subgroup(machine, config) ||
        is_known_machine(unit, section))
        return plans;
    Plans plain = try_lowering(ctx, kernel, machine, config_with(ctx, config, "subgroup", 0));
    EACH (plan, plain)
        PUSH(ctx, plans, *plan);
    return plans;
}

static int add_variant(Context *ctx, Variants *variants, Plans plans)
{
    PUSH(ctx, variants->all, plans);
    return variants->all.count - 1;
}

static void add_tuned(Unit *unit, const Section *section, Routine *routine, Variants *variants)
{
    Context *ctx = unit->ctx;
    Target target = section->machine.target;
    Map numbers = {0};
    EACH (choice, routine->entry->choices) {
        const Machine *machine = &choice->machine;
        if (machine->target != target ||
            (target == TARGET_C && machine->isa != section->machine.isa))
            continue;
        const char *settings = config_text(ctx, choice->config);
        const char *key = format_text(ctx, "%d %d %s", machine->arch, machine->is_cpu, settings);
        int *number = map_get_named(&numbers, key);
        if (!number) {
            Plans plans = try_lowering(ctx, routine->kernel, machine, choice->config);
            if (!plans.count)
                continue;
            plans = with_plain_twin(unit, section, routine->kernel, machine, plans);
            number = NEW(ctx, int);
            *number = add_variant(ctx, variants, plans);
            map_put_named(ctx, &numbers, key, number);
        }
        PUSH(ctx, variants->tuned, (Tuned){choice, *number});
        PUSH(ctx, routine->records, format_text(ctx, "%s: %s", settings, choice_note(choice)));
    }
}

const char *choice_note(const Choice *choice)
{
    return choice->note ? choice->note : choice->device.family;
}

static void add_cpu_default(Context *ctx, const Section *section, const Kernel *kernel,
                            Variants *variants)
{
    Machine cpu = section->machine;
    cpu.is_cpu = true;
    Plans plans = try_lowering(ctx, kernel, &cpu, (Config){0});
    if (plans.count)
        variants->cpu_default = add_variant(ctx, variants, plans);
}

/* The smallest device may still be too small for a block kernel's own locals; a call then fails. */
static Plans small_device_plans(Context *ctx, const Section *section, const Kernel *kernel)
{
    Machine smallest = machine_smallest_opencl();
    Plans plans = try_lowering(ctx, kernel, &smallest, (Config){0});
    if (plans.count)
        return plans;
    smallest.local_bytes = section->machine.local_bytes;
    return try_lowering(ctx, kernel, &smallest, (Config){0});
}

Variants gather_variants(Unit *unit, const Section *section, Routine *routine)
{
    Context *ctx = unit->ctx;
    bool is_pinned = routine->entry->config.count > 0;
    bool is_known = is_known_machine(unit, section);
    Variants variants = {0};
    Plans first = first_plans(unit, section, routine);
    add_variant(ctx, &variants,
                with_plain_twin(unit, section, routine->kernel, &section->machine, first));
    if (section->machine.target == TARGET_OPENCL) {
        if (!is_pinned && !is_known)
            add_cpu_default(ctx, section, routine->kernel, &variants);
        if (!is_pinned || !is_known)
            variants.fallback = small_device_plans(ctx, section, routine->kernel);
    }
    if (!is_pinned)
        add_tuned(unit, section, routine, &variants);
    return variants;
}
