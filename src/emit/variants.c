/* Which variants of a kernel a section holds: the default or pinned one, the tuned ones, and for
 * OpenCL those for CPUs and for small devices. */
#include "emit/variants.h"

#include "emit/pass.h"

#include "emit/excerpt.h"
#include "emit/gather.h"
#include "ir/machine.h"
#include "lower/lower.h"

/* Of OpenCL devices that are larger than the typical one. */
enum { MOST_WORKERS = 1024, CPU_LOCAL_BYTES = 2 << 20, MOST_LOCAL_BYTES = 16 << 20 };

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
        return plan_kernel(ctx, routine->kernel, &section->machine, pinned);

    Plans plans = try_lowering(ctx, routine->kernel, &section->machine, pinned);
    if (plans.count)
        return plans;
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        Machine other = machine_default(TARGET_C, isa);
        if (isas >> isa & 1 && try_lowering(ctx, routine->kernel, &other, pinned).count)
            return plan_kernel(ctx, routine->kernel, &section->machine, (Config){0});
    }
    return plan_kernel(ctx, routine->kernel, &section->machine, pinned);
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

static bool plans_fit(Plans plans, const Machine *device)
{
    EACH (plan, plans)
        EACH (pass, plan->passes)
            if (pass->workers > device->max_workers ||
                total_bytes(pass->locals) > device->local_bytes)
                return false;
    return true;
}

/* A machine that an OpenCL file schedules for. A device runs the first whose plans fit it. */
typedef struct Assumption {
    Machine machine;
    Plans plans;
} Assumption;

typedef LIST(Assumption) Assumptions;

static void assume(Context *ctx, Assumptions *list, const Kernel *kernel, Machine machine,
                   Config config)
{
    Plans plans = try_lowering(ctx, kernel, &machine, config);
    if (plans.count)
        PUSH(ctx, *list, (Assumption){machine, plans});
}

/* The default is for a typical device, and a pinned variant may need a larger one. Most CPUs have
 * far more local memory than that, so they are first offered the variant with nothing shrunk.
 * There are none if the configuration does not suit this kind of device. */
static Assumptions assume_opencl(Context *ctx, const Kernel *kernel, bool is_cpu, Config pinned)
{
    Machine typical = machine_default(TARGET_OPENCL, ISA_PORTABLE);
    typical.is_cpu = is_cpu;
    Machine large = typical;
    large.max_workers = MOST_WORKERS;
    large.local_bytes = CPU_LOCAL_BYTES;
    Assumptions list = {0};
    if (is_cpu)
        assume(ctx, &list, kernel, large, pinned);
    if (!list.count || !plans_fit(list.items[0].plans, &typical))
        assume(ctx, &list, kernel, typical, pinned);
    large.local_bytes = MOST_LOCAL_BYTES;
    if (pinned.count && !list.count)
        assume(ctx, &list, kernel, large, pinned);
    return list;
}

/* The smallest device may still be too small for a block kernel's own locals; a call then fails. */
static Assumption assume_smallest(Context *ctx, const Kernel *kernel, int64_t local_bytes)
{
    Machine smallest = machine_smallest_opencl();
    Plans plans = try_lowering(ctx, kernel, &smallest, (Config){0});
    if (plans.count)
        return (Assumption){smallest, plans};
    smallest.local_bytes = local_bytes;
    return (Assumption){smallest, try_lowering(ctx, kernel, &smallest, (Config){0})};
}

Machine shipped_machine(Context *ctx, const Kernel *kernel, const Machine *device, Config pinned)
{
    if (device->target != TARGET_OPENCL)
        return *device;
    Assumptions list = assume_opencl(ctx, kernel, device->is_cpu, pinned);
    EACH (assumption, list)
        if (plans_fit(assumption->plans, device))
            return assumption->machine;
    /* If the scheduler objects to the device too, it has the more exact reason. */
    plan_kernel(ctx, kernel, device, pinned);
    if (pinned.count)
        fail_with_note(ctx, NOWHERE, "kiln variants lists those that it can run",
                       "this device is too small for %s with the other settings' defaults",
                       config_text(ctx, pinned));
    Machine typical = machine_default(TARGET_OPENCL, ISA_PORTABLE);
    return assume_smallest(ctx, kernel, typical.local_bytes).machine;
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
    int number = choice->machine.is_cpu ? variants->cpu_default : 0;
    const Plan *usual = variants->all.items[number].items;
    bool is_usual = choice->machine.target == TARGET_OPENCL &&
                    same_text(config_text(ctx, choice->config), config_text(ctx, usual->config));
    return is_usual ? duplicate(ctx, &number, sizeof number) : NULL;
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
        const char *key = format_text(ctx, "%d %d %s", machine->arch, machine->is_cpu, settings);
        int *number = map_get_named(&numbers, key);
        number = number ? number : default_number(ctx, variants, choice);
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
        PUSH(unit->lasting, routine->records,
             format_text(unit->lasting, "%s: %s", settings, choice_note(choice)));
    }
}

const char *choice_note(const Choice *choice)
{
    return choice->note ? choice->note : choice->device.family;
}

/* One variant for GPUs and one for CPUs. As with instruction sets, a pinned configuration need only
 * suit one of them, and the other then takes its default. */
static void add_opencl_defaults(Unit *unit, const Section *section, const Kernel *kernel,
                                Config pinned, Variants *variants)
{
    Context *ctx = unit->ctx;
    Assumptions gpu = assume_opencl(ctx, kernel, false, pinned);
    Assumptions cpu = assume_opencl(ctx, kernel, true, pinned);
    Plans plans =
        gpu.count ? gpu.items[0].plans
                  : plan_kernel(ctx, kernel, &section->machine, cpu.count ? (Config){0} : pinned);
    const Machine *machine = gpu.count ? &gpu.items[0].machine : &section->machine;
    add_variant(ctx, variants, with_plain_twin(unit, section, kernel, machine, plans));

    cpu = cpu.count ? cpu : assume_opencl(ctx, kernel, true, (Config){0});
    Plans on_cpu = {0};
    EACH (assumption, cpu)
        EACH (plan, assumption->plans)
            PUSH(ctx, on_cpu, *plan);
    if (on_cpu.count)
        variants->cpu_default = add_variant(ctx, variants, on_cpu);
}

Variants gather_variants(Unit *unit, const Section *section, Routine *routine)
{
    Context *ctx = unit->ctx;
    Config pinned = routine->entry->config;
    bool is_opencl = section->machine.target == TARGET_OPENCL;
    bool is_known = is_known_machine(unit, section);
    Variants variants = {0};
    if (is_opencl && !is_known)
        add_opencl_defaults(unit, section, routine->kernel, pinned, &variants);
    else
        add_variant(ctx, &variants,
                    excerpt_plans(unit, routine, first_plans(unit, section, routine)));
    if (is_opencl && (!pinned.count || !is_known))
        variants.fallback =
            assume_smallest(ctx, routine->kernel, section->machine.local_bytes).plans;
    if (!pinned.count)
        add_tuned(unit, section, routine, &variants);
    return variants;
}
