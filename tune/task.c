/* The sizes of a task: those it is timed at, and the small ones that it is checked at. */
#include "tune/task.h"
#include "base/integer.h"
#include "transform/transform.h"

#include <math.h>

/* A made-up size stays within a desktop's caches, and takes milliseconds at most. */
static const double USUAL_BYTES = 3.5e6, USUAL_FLOPS = 3e8;
enum { LARGEST_MADE_UP_SIZE = 1 << 20 };

static const int64_t ragged[] = {1, 3, 7, 11, 19, 37, 71, 139, 277, 1031, 4133, 16417};

static bool mentions(Context *ctx, Expr *expr, const Var *var)
{
    Exprs uses = expr_find(ctx, expr, OP_VAR);
    EACH (use, uses)
        if ((*use)->var == var)
            return true;
    return false;
}

static bool shapes_a_tensor(Context *ctx, const Kernel *kernel, const Var *var, bool by_stride)
{
    EACH (param, kernel->params) {
        const Tensor *tensor = param->tensor;
        for (int d = 0; tensor && d < tensor->rank; d++)
            if (mentions(ctx, by_stride ? tensor->strides[d] : tensor->dims[d], var))
                return true;
    }
    return false;
}

static bool is_stride(Context *ctx, const Kernel *kernel, const Var *var)
{
    return shapes_a_tensor(ctx, kernel, var, true) && !shapes_a_tensor(ctx, kernel, var, false);
}

/* Sizes, strides, and the scalars that serve as sizes. */
static Vars size_variables(Context *ctx, const Kernel *kernel)
{
    Vars vars = {0};
    APPEND(ctx, vars, kernel->sizes);
    EACH (param, kernel->params)
        if (param->scalar && shapes_a_tensor(ctx, kernel, param->scalar, false))
            PUSH(ctx, vars, param->scalar);
    return vars;
}

static void give_size(Context *ctx, Arguments *arguments, const Var *var, int64_t size)
{
    if (var->kind == VAR_SIZE) {
        arguments_set_size(ctx, arguments, var->name, size);
        return;
    }
    Array wide = {.type = TYPE_I64, .data = duplicate(ctx, &size, sizeof size)};
    Array value = array_convert(ctx, &wide, var->declared);
    arguments_give(ctx, arguments, var->name, duplicate(ctx, &value, sizeof value));
}

static Arguments *arguments_at(Context *ctx, const Kernel *kernel, Arrays inputs, Config sizes)
{
    Arguments *arguments = arguments_new(ctx, kernel);
    EACH (input, inputs)
        arguments_give(ctx, arguments, input->name, input);
    Vars vars = size_variables(ctx, kernel);
    EACH (var, vars) {
        const Argument *scalar = arguments_find(arguments, (*var)->name);
        EACH (size, sizes)
            if (same_text(size->name, (*var)->name) && !(scalar && scalar->given))
                give_size(ctx, arguments, *var, size->value);
    }
    return arguments;
}

Arguments *task_arguments(Context *ctx, const Task *task)
{
    return arguments_at(ctx, task->kernel, task->inputs, task->sizes);
}

typedef struct Attempt {
    const Kernel *kernel;
    Arrays inputs;
    Config sizes;
    Setup setup;
    Arguments *arguments;
} Attempt;

static void resolve(Context *ctx, void *data)
{
    Attempt *attempt = data;
    attempt->arguments = arguments_at(ctx, attempt->kernel, attempt->inputs, attempt->sizes);
    arguments_resolve(ctx, attempt->arguments, attempt->setup);
}

/* What neither the user nor the inputs settle. Strides are left to come out dense. */
static Vars open_sizes(Context *ctx, const Task *task)
{
    Attempt attempt = {task->kernel, task->inputs, task->sizes, {.fill = FILL_PLAIN}};
    if (!context_try(ctx, resolve, &attempt) && !attempt.arguments)
        fail_again(ctx);
    Vars vars = size_variables(ctx, task->kernel), open = {0};
    for (int i = 0; i < vars.count; i++) {
        Var *var = vars.items[i];
        bool is_settled =
            var->kind == VAR_SIZE
                ? attempt.arguments->is_sized[i]
                : var->fallback || arguments_find(attempt.arguments, var->name)->given;
        if (!is_settled && !is_stride(ctx, task->kernel, var))
            PUSH(ctx, open, var);
    }
    return open;
}

/* The open sizes all get one power of two: the largest that keeps the work usual. */
const Arguments *task_sizes(Context *ctx, const Task *task)
{
    Vars open = open_sizes(ctx, task);
    Attempt attempt = {task->kernel, task->inputs, task->sizes, {.fill = FILL_PLAIN}};
    const Arguments *chosen = NULL;
    for (int64_t size = 1; size <= (open.count ? LARGEST_MADE_UP_SIZE : 1); size *= 2) {
        EACH (var, open)
            attempt.sizes = config_with(ctx, attempt.sizes, (*var)->name, size);
        if (!context_try(ctx, resolve, &attempt))
            continue;
        Workload work = work_estimate(ctx, attempt.arguments);
        if (chosen && (work.bytes > USUAL_BYTES || work.flops > USUAL_FLOPS))
            break;
        chosen = attempt.arguments;
    }
    if (!chosen && open.count)
        fail_with_note(ctx, NOWHERE, "give the sizes, as in --size M=512,N=4096",
                       "cannot make up sizes for %s: %s", task->kernel->name, ctx->error.message);
    if (!chosen)
        fail_again(ctx);
    return chosen;
}

/* From each tensor's first element to its last, gaps included. */
static double span_bytes(const Arguments *arguments)
{
    double total = 0;
    for (int i = 0; i < arguments->kernel->params.count; i++) {
        const Tensor *tensor = arguments->params[i].tensor;
        const Buffer *buffer = &arguments->params[i].buffer;
        double span = 1;
        for (int d = 0; tensor && d < tensor->rank && span > 0; d++) {
            double reach = (double)(buffer->dims[d] - 1) * fabs((double)buffer->strides[d]);
            span = buffer->dims[d] ? span + reach : 0;
        }
        total += tensor ? span * type_info[tensor->type].bytes : 0;
    }
    return total;
}

/* The system promises any amount of memory, and then kills whoever uses too much. */
static void require_memory(Context *ctx, const Task *task, const Arguments *arguments)
{
    const double copies = 3; /* the original, one to check on and one to time on */
    double needed = copies * span_bytes(arguments);
    double memory = (double)device_pick(ctx, TARGET_C, NULL)->memory_bytes;
    if (memory > 0 && needed > memory)
        fail(ctx, NOWHERE, "measuring %s at %s needs %.3g GB of memory, and this machine has %.3g",
             task->kernel->name, config_text(ctx, task->sizes), needed / 1e9, memory / 1e9);
}

void task_settle(Context *ctx, Task *task)
{
    const Arguments *arguments = task_sizes(ctx, task);
    Vars vars = size_variables(ctx, task->kernel);
    task->sizes = (Config){0};
    for (int i = 0; i < vars.count; i++) {
        const Var *var = vars.items[i];
        int64_t value = var->kind == VAR_SIZE ? arguments->sizes[i]
                                              : arguments_find(arguments, var->name)->value.integer;
        PUSH(ctx, task->sizes, (Setting){var->name, value});
    }
    require_memory(ctx, task, arguments);
    const Machine *machine = &task->device->machine;
    task->problem = (Problem){
        .kernel = identify_kernel(ctx, &task->request),
        .bindings = identify_bindings(ctx, &task->request, task->kernel),
        .target = target_names[machine->target],
        .isa = machine->target == TARGET_C ? isa_names[machine->isa] : "",
        .device = identify_device(ctx, task->device, task->is_cold),
        .sizes = settings_text(ctx, task->sizes),
        .threads = task->threads,
        .file = "",
        .export = task->request.export_name && !is_in_catalogue(task->kernel)
                      ? task->request.export_name
                      : "",
    };
}

Task *task_copy(Context *ctx, const Task *task)
{
    Task *copy = duplicate(ctx, task, sizeof *task);
    copy->kernel = transform_request(ctx, &task->request);
    return copy;
}

/* Each size differs a little from the one before, so that mixing two up shows. Requirements tend to
 * ask for multiples of a power of two, or for equal sizes, so those are tried next. */
static bool resolve_near(Context *ctx, Attempt *attempt, Vars vars, int64_t size)
{
    for (int64_t multiple = 1; multiple <= 256; multiple *= 2) {
        for (int64_t step = size > 8 ? 2 : 1, tries = 0; tries < 2; tries++, step = 0) {
            for (int i = 0; i < vars.count; i++) {
                int64_t value = round_up(size + i % 3 * step, multiple);
                attempt->sizes = config_with(ctx, attempt->sizes, vars.items[i]->name, value);
            }
            if (context_try(ctx, resolve, attempt))
                return true;
        }
    }
    return false;
}

/* A check also fills and compares the elements that the kernel never touches, as in a cache. */
static double checking_steps(Context *ctx, const Arguments *arguments)
{
    double steps = work_estimate(ctx, arguments).steps;
    EACH_ARGUMENT (argument, arguments) {
        const Tensor *tensor = argument->tensor;
        double elements = 1;
        for (int d = 0; tensor && d < tensor->rank; d++)
            elements *= (double)arguments_evaluate(arguments, tensor->dims[d]).integer;
        steps = fmax(steps, elements);
    }
    return steps;
}

/* Where there are many sizes, not all can span several tiles. The last ones are the inner ones, so
 * they get what work is left. */
static void grow_singly(Context *ctx, Attempt *chosen, Vars vars, double steps)
{
    for (int rung = 0; rung < COUNT_OF(ragged); rung++) {
        for (int i = vars.count - 1; i >= 0 && i >= vars.count - 2; i--) {
            const char *name = vars.items[i]->name;
            int64_t size = ragged[rung] + 2 * (int64_t)(i % 3);
            Attempt attempt = *chosen;
            attempt.sizes = config_with(ctx, chosen->sizes, name, size);
            if (size > config_get(chosen->sizes, name, 0) && context_try(ctx, resolve, &attempt) &&
                checking_steps(ctx, attempt.arguments) <= steps)
                *chosen = attempt;
        }
    }
}

static Arguments *ragged_arguments(Context *ctx, const Task *task, Arrays inputs, double steps,
                                   Setup setup)
{
    Attempt attempt = {task->kernel, .setup = setup};
    EACH (input, inputs) {
        const Argument *argument = arguments_find(arguments_new(ctx, task->kernel), input->name);
        if (argument && argument->scalar)
            PUSH(ctx, attempt.inputs, *input);
    }
    Vars all = size_variables(ctx, task->kernel), vars = {0};
    EACH (var, all)
        if (!is_stride(ctx, task->kernel, *var))
            PUSH(ctx, vars, *var);
    Attempt chosen = attempt;
    for (int i = 0; i < COUNT_OF(ragged); i++) {
        if (!resolve_near(ctx, &attempt, vars, ragged[i]))
            continue;
        if (chosen.arguments && checking_steps(ctx, attempt.arguments) > steps)
            break;
        chosen = attempt;
    }
    if (chosen.arguments)
        grow_singly(ctx, &chosen, vars, steps);
    return chosen.arguments;
}

/* The user's scalars are kept unless they force every size to be large, as a cache's length does.
 */
Arguments *task_ragged_arguments(Context *ctx, const Task *task, double steps, Setup setup)
{
    Arguments *given = ragged_arguments(ctx, task, task->inputs, steps, setup);
    if (!given || span_bytes(given) <= USUAL_BYTES)
        return given;
    Arguments *other = ragged_arguments(ctx, task, (Arrays){0}, steps, setup);
    return other && 2 * span_bytes(other) < span_bytes(given) ? other : given;
}
