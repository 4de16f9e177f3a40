/* An OpenCL file is written without knowing its device, so it holds a ladder of schedules: one for
 * each family of GPU and for CPUs, and under those some for ever smaller limits. Rungs whose
 * schedules come out alike share one plan. */
#include "emit/ladder.h"

#include "emit/pass.h"
#include "emit/variants.h"
#include "ir/machine.h"
#include "lower/lower.h"
#include "schedule/schedule.h"

enum { ANY_GPU = (1 << GPU_FAMILY_COUNT) - 1 };

/* Of devices that are larger than the typical one, as a pinned variant may need. */
enum { MOST_WORKERS = 1024, MOST_LOCAL_BYTES = 16 << 20 };

static const struct {
    const char *macro;
    int workers;
    int64_t local_bytes;
    Rung next;
} rungs[RUNG_COUNT] = {
    [GPU_OTHER] = {"KILN_GPU", 256, 32 << 10, RUNG_64_ITEMS},
    [GPU_AMD] = {"KILN_AMD", 256, 32 << 10, RUNG_64_ITEMS},
    [GPU_INTEL] = {"KILN_INTEL", 256, 32 << 10, RUNG_64_ITEMS},
    [GPU_ADRENO] = {"KILN_ADRENO", 256, 32 << 10, RUNG_64_ITEMS},
    [GPU_MALI] = {"KILN_MALI", 256, 32 << 10, RUNG_64_ITEMS},
    [RUNG_64_ITEMS] = {"KILN_64_ITEMS", 64, 8 << 10, RUNG_32_ITEMS},
    [RUNG_32_ITEMS] = {"KILN_32_ITEMS", 32, 4 << 10, RUNG_1_ITEM},
    [RUNG_CPU] = {"KILN_CPU", MOST_WORKERS, 2 << 20, RUNG_SMALL_CPU},
    [RUNG_SMALL_CPU] = {"KILN_SMALL_CPU", 256, 32 << 10, RUNG_1_ITEM},
    [RUNG_1_ITEM] = {"KILN_1_ITEM", 1, 1 << 10, RUNG_COUNT},
};

static Rung first_rung(const Machine *device)
{
    return device->is_cpu ? RUNG_CPU : (Rung)device->family;
}

static Machine rung_machine(Rung rung)
{
    Machine machine = machine_default(TARGET_OPENCL, ISA_PORTABLE);
    machine.max_workers = rungs[rung].workers;
    machine.local_bytes = rungs[rung].local_bytes;
    machine.is_cpu = rung == RUNG_CPU || rung == RUNG_SMALL_CPU;
    machine.family = 1 << rung & ANY_GPU ? (GpuFamily)rung : GPU_OTHER;
    machine.subgroup = machine_processor(&machine)->subgroup;
    return machine;
}

static bool plans_fit(Plans plans, const Machine *device)
{
    EACH (plan, plans)
        EACH (pass, plan->passes)
            if (pass->workers > device->max_workers ||
                total_bytes(pass->locals) > device->local_bytes)
                return false;
    return plans.count > 0;
}

/* A pinned variant may need more than a first rung has. A block kernel's own locals may be more
 * than the last rung has; calls then fail on so small a device. */
static Plans plans_with_room(Context *ctx, const Kernel *kernel, Machine machine, Config pinned)
{
    Plans plans = try_planning(ctx, kernel, &machine, pinned);
    if (plans.count || (!pinned.count && machine.max_workers > 1))
        return plans;
    machine.max_workers = pinned.count ? MOST_WORKERS : 1;
    machine.local_bytes = pinned.count ? MOST_LOCAL_BYTES : rungs[GPU_OTHER].local_bytes;
    return try_planning(ctx, kernel, &machine, pinned);
}

static Plans rung_plans(Context *ctx, const Kernel *kernel, Rung rung, Machine machine,
                        Config pinned)
{
    return rung == RUNG_SMALL_CPU ? try_planning(ctx, kernel, &machine, pinned)
                                  : plans_with_room(ctx, kernel, machine, pinned);
}

static Plans on_rungs(Plans plans, unsigned bits)
{
    EACH (plan, plans)
        plan->rungs |= bits;
    return plans;
}

static void append(Context *ctx, Plans *plans, Plans more)
{
    APPEND(ctx, *plans, more);
}

static bool shuffles(const Plan *plan)
{
    return machine_subgroup(&plan->machine, plan->config) > 0;
}

/* Where the driver has no subgroups, or too narrow ones, the same runs through local memory. */
static Config without_shuffles(Context *ctx, Config config)
{
    return config_get(config, "subgroup", 0) ? config_with(ctx, config, "subgroup", 0) : config;
}

typedef struct Ladder {
    const Kernel *kernel;
    LIST(Plans) steps;

    /* Of the GPU in hand. */
    Machine machine;
    Config asked, complete;
} Ladder;

static Plans add_step(Context *ctx, Ladder *ladder, Plans plans, Rung rung)
{
    PUSH(ctx, ladder->steps, plans);
    return on_rungs(plans, 1U << rung);
}

static void complete_config(Context *ctx, void *data)
{
    Ladder *ladder = data;
    ladder->complete = schedule_kernel(ctx, ladder->kernel, &ladder->machine, ladder->asked).config;
}

/* Families differ only in their default settings, so those tell whether a plan can be shared. */
static Plans add_gpu(Context *ctx, Ladder *ladder, Machine machine, Config asked)
{
    ladder->machine = machine;
    ladder->asked = asked;
    if (ladder->steps.count && context_try(ctx, complete_config, ladder))
        EACH (step, ladder->steps)
            if (step->count && same_text(config_text(ctx, step->items->config),
                                         config_text(ctx, ladder->complete)))
                return on_rungs(*step, 1U << machine.family);
    return add_step(ctx, ladder, plans_with_room(ctx, ladder->kernel, machine, asked),
                    (Rung)machine.family);
}

/* Gives the plans of the first family, or none if it cannot have this configuration. */
static Plans add_families(Context *ctx, Ladder *ladder, Config pinned)
{
    Plans first = {0};
    for (Rung rung = 0; 1 << rung & ANY_GPU && (!rung || first.count); rung++) {
        Machine machine = rung_machine(rung);
        Plans plans = add_gpu(ctx, ladder, machine, pinned);
        if (!plans.count && rung)
            on_rungs(first, 1U << rung);
        machine.subgroup = 0;
        if (plans.count && shuffles(plans.items))
            plans = add_gpu(ctx, ladder, machine, without_shuffles(ctx, pinned));
        first = rung ? first : plans;
    }
    return first;
}

/* The plans of the rung above also serve one whose limits they keep. They stand in where there are
 * no others, too: a device that refuses them then steps down again. */
static Plans add_below(Context *ctx, Ladder *ladder, Plans above, Rung rung, Config pinned)
{
    Machine machine = rung_machine(rung);
    Plans plans = {0};
    if (!plans_fit(above, &machine))
        plans = rung_plans(ctx, ladder->kernel, rung, machine, pinned);
    return plans.count ? add_step(ctx, ladder, plans, rung) : on_rungs(above, 1U << rung);
}

Plans ladder_plans(Context *ctx, const Kernel *kernel, Config pinned)
{
    Ladder ladder = {kernel};
    Config none = {0};
    Machine typical = rung_machine((Rung)GPU_OTHER);
    Plans gpu = add_families(ctx, &ladder, pinned);
    Plans cpu = plans_with_room(ctx, kernel, rung_machine(RUNG_CPU), pinned);
    if (!gpu.count) {
        /* This gives the scheduler's objection, if it has one to every device. */
        plan_kernel(ctx, kernel, &typical, cpu.count ? none : pinned);
        gpu = add_families(ctx, &ladder, none);
    }
    if (!cpu.count) {
        pinned = none;
        cpu = plans_with_room(ctx, kernel, rung_machine(RUNG_CPU), none);
    }
    gpu = add_below(ctx, &ladder, gpu, RUNG_64_ITEMS, none);
    gpu = add_below(ctx, &ladder, gpu, RUNG_32_ITEMS, none);
    cpu = add_step(ctx, &ladder, cpu.count ? cpu : gpu, RUNG_CPU);
    add_below(ctx, &ladder, cpu, RUNG_SMALL_CPU, pinned);
    add_below(ctx, &ladder, gpu, RUNG_1_ITEM, none);

    /* A device builds a plan that shuffles together with its plain twin, and prefers it. */
    Plans plans = {0};
    for (int is_plain = 0; is_plain <= 1; is_plain++)
        EACH (step, ladder.steps)
            if (step->count && shuffles(step->items) != is_plain)
                append(ctx, &plans, *step);
    return plans;
}

static Plans with_plain_twin(Context *ctx, const Kernel *kernel, Plans plans)
{
    if (plans.count && shuffles(plans.items))
        append(ctx, &plans,
               try_planning(ctx, kernel, &plans.items->machine,
                            without_shuffles(ctx, plans.items->config)));
    return plans;
}

Plans device_plans(Context *ctx, const Kernel *kernel, const Machine *device, Config pinned)
{
    Plans plans = plan_kernel(ctx, kernel, device, pinned);
    if (pinned.count)
        return on_rungs(plans, ALL_RUNGS);
    plans = on_rungs(with_plain_twin(ctx, kernel, plans), ALL_RUNGS & ~(1U << RUNG_1_ITEM));
    Plans last = plans_with_room(ctx, kernel, rung_machine(RUNG_1_ITEM), pinned);
    append(ctx, &plans, on_rungs(last, 1U << RUNG_1_ITEM));
    return plans;
}

Plans winner_plans(Context *ctx, const Kernel *kernel, const Machine *device, Config config)
{
    Plans plans = with_plain_twin(ctx, kernel, try_planning(ctx, kernel, device, config));
    return on_rungs(plans, 1U << first_rung(device));
}

const Plan *first_plan_on(Plans ladder, const Machine *device)
{
    EACH (plan, ladder)
        if (plan->rungs >> first_rung(device) & 1 &&
            machine_subgroup(&plan->machine, plan->config) <= device->subgroup)
            return plan;
    return ladder.items;
}

Machine shipped_machine(Context *ctx, const Kernel *kernel, const Machine *device, Config pinned)
{
    if (device->target != TARGET_OPENCL)
        return *device;
    for (Rung rung = first_rung(device); rung != RUNG_COUNT; rung = rungs[rung].next) {
        if (pinned.count && rung != first_rung(device) && rung != RUNG_SMALL_CPU)
            break;
        Machine machine = rung_machine(rung);
        machine.subgroup = machine.subgroup <= device->subgroup ? machine.subgroup : 0;
        Plans plans = rung_plans(ctx, kernel, rung, machine, pinned);
        if (plans_fit(plans, device))
            return plans.items->machine;
    }
    /* If the scheduler objects to the device too, it has the more exact reason. */
    plan_kernel(ctx, kernel, device, pinned);
    if (pinned.count)
        fail_with_note(ctx, NOWHERE, "kiln variants lists those that it can run",
                       "this device is too small for %s with the other settings' defaults",
                       config_text(ctx, pinned));
    return rung_machine(RUNG_1_ITEM);
}

const char *rungs_text(Context *ctx, unsigned bits)
{
    Names names = {0};
    if (bits == ALL_RUNGS)
        return "~0u";
    if ((bits & ANY_GPU) == ANY_GPU) {
        PUSH(ctx, names, "KILN_ANY_GPU");
        bits &= ~ANY_GPU;
    }
    for (Rung rung = 0; rung < RUNG_COUNT; rung++)
        if (bits >> rung & 1)
            PUSH(ctx, names, rungs[rung].macro);
    return join_names(ctx, names, " | ");
}
