/* Lists and names the arguments of an entry point. */
#include "emit/arguments.h"

enum { MOST_FIXED = 3 };

/* The arguments that a target puts around the kernel's. */
static const struct Convention {
    const char *suffix;
    Field before[MOST_FIXED], after[MOST_FIXED];
} conventions[TARGET_COUNT] = {
    [TARGET_C] = {""},
    [TARGET_CUDA] = {"_cuda", .after = {{"cudaStream_t", "stream"}}},
    [TARGET_PTX] = {""},
    [TARGET_OPENCL] = {"_cl",
                       .before = {{"_cl_program *", "program"}, {"cl_command_queue", "queue"}},
                       .after = {{"cl_uint", "wait_count"},
                                 {"const cl_event *", "wait_list"},
                                 {"cl_event *", "done"}}},
};

const char *target_suffix(Target target)
{
    return conventions[target].suffix;
}

static void add_fixed(Context *ctx, Fields *arguments, const Field *fixed, const char *set)
{
    for (int i = 0; i < MOST_FIXED && fixed[i].name; i++) {
        Field argument = fixed[i];
        if (argument.type[0] == '_')
            argument.type = format_text(ctx, "%s%s", set, argument.type);
        PUSH(ctx, *arguments, argument);
    }
}

static void add_tensor(Context *ctx, Fields *arguments, Printer *printer, const Tensor *tensor,
                       Target target)
{
    const char *name = printer_tensor_name(printer, tensor);
    if (target != TARGET_OPENCL) {
        bool is_written = tensor->role != ROLE_INPUT;
        const char *element = tensor_is_untyped(tensor) ? "void" : type_info[tensor->type].c_name;
        PUSH(ctx, *arguments, (Field){pointer_type(ctx, element, is_written), name, tensor});
        return;
    }
    const char *offset = printer_fresh_name(printer, format_text(ctx, "%s_offset", name));
    PUSH(ctx, *arguments, (Field){"cl_mem", name, tensor});
    PUSH(ctx, *arguments, (Field){"size_t", offset, tensor, .is_offset = true});
}

static void add_value(Context *ctx, Fields *arguments, Printer *printer, const Var *var)
{
    const char *name = printer_var_name(printer, var);
    PUSH(ctx, *arguments, (Field){type_info[var->type].c_name, name, .var = var});
}

Fields name_arguments(Context *ctx, Printer *printer, const Kernel *kernel, Target target,
                      const char *set_name)
{
    const struct Convention *convention = &conventions[target];
    Fields arguments = {0}, after = {0};
    add_fixed(ctx, &arguments, convention->before, set_name);
    add_fixed(ctx, &after, convention->after, set_name);

    printer_begin_function(printer);
    EACH (argument, arguments)
        argument->name = printer_fresh_name(printer, argument->name);
    EACH (argument, after)
        argument->name = printer_fresh_name(printer, argument->name);
    EACH (param, kernel->params) {
        if (param->tensor)
            add_tensor(ctx, &arguments, printer, param->tensor, target);
        else
            add_value(ctx, &arguments, printer, param->scalar);
    }
    EACH (size, kernel->sizes)
        add_value(ctx, &arguments, printer, *size);
    APPEND(ctx, arguments, after);
    return arguments;
}

const char *parameters_text(Context *ctx, Fields arguments)
{
    Names parts = {0};
    EACH (argument, arguments)
        PUSH(ctx, parts, declaration(ctx, argument->type, argument->name));
    return parts.count ? join_names(ctx, parts, ", ") : "void";
}
