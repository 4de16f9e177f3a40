/* From -t, --device, --isa and --arch to the one device or machine that a command works with. */

#include "cli/cli.h"

/* The one target of -t; TARGET_COUNT if there is only a --device; else C. */
static Target chosen_target(Context *ctx, const Options *options)
{
    if (options->interprets)
        fail_usage(ctx, "-t interp is only for kiln run, and stands alone");
    if (__builtin_popcount(options->targets) > 1)
        fail_usage(ctx, "one target is needed here, not %s",
                   set_text(ctx, options->targets, target_names, TARGET_COUNT));
    if (!options->targets)
        return options->device ? TARGET_COUNT : TARGET_C;
    Target target = (Target)__builtin_ctz(options->targets);
    return target == TARGET_PTX ? TARGET_CUDA : target;
}

/* The best of a set that is not empty. */
static Isa best_isa(unsigned isas)
{
    return (Isa)__builtin_ctz(isas);
}

static const Device *local_device(Context *ctx, const Options *options, Target target)
{
    const Device *found = device_pick(ctx, target, options->device);
    if (!options->team)
        return found;
    Device *device = duplicate(ctx, found, sizeof *found);
    device->lends = true;
    return device;
}

const Device *reached_device(Context *ctx, const Options *options)
{
    Target target = chosen_target(ctx, options);
    if (!options->runner)
        return local_device(ctx, options, target);
    if (options->device && !options->targets)
        target = starts_with(options->device, "opencl") ? TARGET_OPENCL : TARGET_C;
    if (target != TARGET_C && target != TARGET_OPENCL)
        fail_usage(ctx, "--runner serves -t c and -t opencl, not -t %s", target_names[target]);
    return device_pick_through(ctx, options->runner, target, options->device, options->threads);
}

const Device *narrowed_device(Context *ctx, const Options *options, const Device *device)
{
    if (!options->isas || device->kind != DEVICE_CPU)
        return device;
    unsigned usable = options->isas & device->isas;
    return device_with_isa(ctx, device, best_isa(usable ? usable : options->isas),
                           options_lacks(options));
}

const Device *chosen_device(Context *ctx, const Options *options)
{
    return narrowed_device(ctx, options, reached_device(ctx, options));
}

typedef struct Looking {
    const Options *options;
    Machine machine;
} Looking;

static void look_for_device(Context *ctx, void *data)
{
    Looking *looking = data;
    looking->machine = chosen_device(ctx, looking->options)->machine;
}

Machine chosen_machine(Context *ctx, const Options *options)
{
    Target target = chosen_target(ctx, options);
    /* An OpenCL CPU has schedules of its own, so it matters which device `run` would take. */
    if (target == TARGET_OPENCL && (!options->device || same_text(options->device, "gpu"))) {
        Looking looking = {options, machine_default(TARGET_OPENCL, ISA_PORTABLE)};
        context_try(ctx, look_for_device, &looking);
        return looking.machine;
    }
    if (options->device || (target == TARGET_C && !options->isas))
        return chosen_device(ctx, options)->machine;
    Machine machine =
        machine_default(target, options->isas ? best_isa(options->isas) : ISA_PORTABLE);
    machine.lacks = options_lacks(options);
    if (target == TARGET_CUDA && options->arch)
        machine.arch = options->arch;
    return machine;
}
