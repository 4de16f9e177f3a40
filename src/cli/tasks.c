/* From the command line to the kernels, devices and sizes that `tune` and `bench` measure. */
#include "cli/tasks.h"

#include "transform/transform.h"
#include "tune/variant.h"

typedef struct Picking {
    Options options; /* with one target */
    Devices *devices;
} Picking;

/* A CPU counts once for each instruction set that was asked for and that it has. */
static void pick_devices(Context *ctx, void *data)
{
    Picking *picking = data;
    const Device *cpu = reached_device(ctx, &picking->options);
    const Device *device = narrowed_device(ctx, &picking->options, cpu);
    PUSH(ctx, *picking->devices, device);
    if (device->kind != DEVICE_CPU)
        return;
    for (int isa = (int)device->machine.isa + 1; isa < ISA_COUNT; isa++)
        if ((picking->options.isas & cpu->isas) >> isa & 1)
            PUSH(ctx, *picking->devices,
                 device_with_isa(ctx, cpu, (Isa)isa, options_lacks(&picking->options)));
}

/* Of several targets, --device applies to those that have such a device, and one with no device at
 * all is passed over: `tune -t c,cuda -o DIR` still writes both on a machine with no GPU. */
static Devices chosen_devices(Context *ctx, const Options *options)
{
    Devices devices = {0};
    Picking picking = {*options, &devices};
    unsigned targets = options->targets & ~(1U << TARGET_PTX);
    targets |= options->targets >> TARGET_PTX & 1 ? 1U << TARGET_CUDA : 0;
    picking.options.targets = targets;
    if (__builtin_popcount(targets) <= 1) {
        pick_devices(ctx, &picking);
        return devices;
    }
    if (options->device && !options->runner)
        device_pick(ctx, TARGET_COUNT, options->device);
    for (int target = 0; target < TARGET_COUNT; target++) {
        picking.options.targets = targets & 1U << target;
        picking.options.device = options->device;
        if (!picking.options.targets || context_try(ctx, pick_devices, &picking))
            continue;
        picking.options.device = NULL;
        if (!context_try(ctx, pick_devices, &picking))
            warn("nothing is measured for %s: %s", target_names[target], ctx->error.message);
    }
    if (!devices.count)
        fail_again(ctx);
    return devices;
}

static bool is_bound_otherwise(const Request *request, Setting size)
{
    bool differs = false;
    EACH (binding, request->bindings) {
        int64_t value;
        if (same_text(binding->name, size.name))
            differs = !size_from_text(binding->value, &value) || value != size.value;
    }
    return differs;
}

static void check_size_names(Context *ctx, Bundles bundles, Config sizes)
{
    EACH (size, sizes) {
        bool is_known = false, is_contradicted = false;
        Names names = {0};
        EACH (bundle, bundles) {
            EACH (job, bundle->jobs) {
                bool is_overruled = is_bound_otherwise(&job->request, *size);
                is_contradicted |= is_overruled;
                is_known |= !is_overruled && request_can_bind(ctx, &job->request, size->name);
                is_known |= kernel_has_size(job->kernel, size->name);
                EACH (var, job->kernel->sizes)
                    PUSH(ctx, names, (*var)->name);
            }
        }
        if (!is_known && is_contradicted)
            fail_usage(ctx, "--size: %s is already bound to another value", size->name);
        if (!is_known)
            fail_usage(ctx, "--size: there is no size '%s'; the sizes here are: %s", size->name,
                       names.count ? join_names(ctx, names, ", ") : "none");
    }
}

/* A block kernel may need some of the sizes bound, and is then another kernel at each. */
static Task task_at(Context *ctx, const Job *job, Config sizes)
{
    Task task = {job->request, job->kernel, job->inputs, .sizes = sizes};
    hint_at_size(ctx, &task.request, sizes);
    if (sizes.count)
        task.kernel = transform_request(ctx, &task.request);
    return task;
}

static bool is_listed(Tasks tasks, const Task *task)
{
    EACH (other, tasks)
        if (other->device == task->device && other->request.module == task->request.module &&
            same_text(other->problem.kernel, task->problem.kernel) &&
            same_text(other->problem.bindings, task->problem.bindings) &&
            same_text(other->problem.sizes, task->problem.sizes))
            return true;
    return false;
}

static void add_tasks(Context *ctx, const Options *options, const Job *job, Tasks *tasks)
{
    /* The user's data has sizes of its own, which overrule an export's. */
    bool has_tensors = false;
    EACH (input, job->inputs)
        has_tensors |= input->rank > 0;
    Configs sizes = options->sizes.count || has_tensors ? options->sizes : job->request.sizes;
    if (!sizes.count)
        sizes = (Configs){NEW(ctx, Config), 1, 1};
    EACH (size, sizes) {
        Task task = task_at(ctx, job, *size);
        PUSH(ctx, *tasks, task);
    }
}

Tasks sized_tasks(Context *ctx, const Options *options, Bundles bundles)
{
    EACH (sizes, options->sizes)
        check_size_names(ctx, bundles, *sizes);
    Tasks tasks = {0};
    EACH (bundle, bundles)
        EACH (job, bundle->jobs)
            add_tasks(ctx, options, job, &tasks);
    return tasks;
}

Tasks resolve_tasks(Context *ctx, const Options *options, Bundles bundles)
{
    Tasks sized = sized_tasks(ctx, options, bundles), tasks = {0};
    Devices devices = chosen_devices(ctx, options);
    EACH (at_size, sized) {
        EACH (device, devices) {
            Task task = *at_size;
            task.device = *device;
            task.is_cold = options->cold;
            task.threads = (*device)->kind == DEVICE_CPU && options->threads ? options->threads : 1;
            task_settle(ctx, &task);
            if (!is_listed(tasks, &task))
                PUSH(ctx, tasks, task);
        }
    }
    /* A missing compiler or a wrong --config is then reported before any file is made. */
    EACH (task, tasks) {
        device_compiler(ctx, task->device);
        variant_shipped(ctx, task->kernel, &task->device->machine, options->config);
    }
    return tasks;
}
