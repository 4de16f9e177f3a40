/* The sizes and scalars of a call: what is given, what follows from it, and whether it is allowed.
 */
#include "tensor/arguments.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "ir/access.h"
#include "tensor/formats.h"

Arguments *arguments_new(Context *ctx, const Kernel *kernel)
{
    Arguments *arguments = NEW(ctx, Arguments);
    *arguments = (Arguments){kernel, NEW_ARRAY(ctx, Argument, kernel->params.count),
                             NEW_ARRAY(ctx, int64_t, kernel->sizes.count),
                             NEW_ARRAY(ctx, bool, kernel->sizes.count)};
    for (int i = 0; i < kernel->params.count; i++)
        arguments->params[i] =
            (Argument){kernel->params.items[i].tensor, kernel->params.items[i].scalar};
    return arguments;
}

const char *argument_name(const Argument *argument)
{
    return argument->tensor ? argument->tensor->name : argument->scalar->name;
}

bool argument_is_written(const Argument *argument)
{
    return argument->tensor && argument->tensor->role != ROLE_INPUT;
}

Argument *arguments_find(const Arguments *arguments, const char *name)
{
    EACH_ARGUMENT (argument, arguments)
        if (same_text(argument_name(argument), name))
            return argument;
    return NULL;
}

int64_t *arguments_record(const Arguments *arguments)
{
    return (void *)arguments->params[arguments->kernel->params.count - 1].buffer.data;
}

/* Its place among the kernel's sizes, or -1. */
static int size_slot(const Arguments *arguments, const Var *var)
{
    for (int i = 0; i < arguments->kernel->sizes.count; i++)
        if (arguments->kernel->sizes.items[i] == var)
            return i;
    return -1;
}

static int named_size_slot(Context *ctx, const Arguments *arguments, const char *name)
{
    Names names = {0};
    EACH (size, arguments->kernel->sizes) {
        if (same_text((*size)->name, name))
            return names.count;
        PUSH(ctx, names, (*size)->name);
    }
    EACH_ARGUMENT (argument, arguments)
        PUSH(ctx, names, argument_name(argument));
    const char *near = nearest_name(name, names);
    const char *note = near && !same_text(near, name)
                           ? format_text(ctx, "did you mean '%s'?", near)
                           : format_text(ctx, "it has %s", join_names(ctx, names, ", "));
    fail_with_note(ctx, NOWHERE, note, "%s has no size or parameter '%s' to set",
                   arguments->kernel->name, name);
}

static void set_size(Arguments *arguments, int slot, int64_t size)
{
    arguments->sizes[slot] = size;
    arguments->is_sized[slot] = true;
}

void arguments_set_size(Context *ctx, Arguments *arguments, const char *name, int64_t size)
{
    set_size(arguments, named_size_slot(ctx, arguments, name), size);
}

/* The one number in `array`, in the compute type of `type`. */
static Value single_value(Context *ctx, const char *name, const Array *array, Type type)
{
    if (array->rank != 0)
        fail(ctx, NOWHERE, "'%s' is one number, but it was given the shape %s", name,
             shape_text(ctx, array->rank, array->dims));
    if (!element_fits(array, 0, type))
        fail(ctx, NOWHERE, "'%s' is %s, which cannot hold %s", name, type_name(type),
             array_text(ctx, array));
    Array converted =
        array_convert(ctx, array, type_is_float(type) ? type_info[type].compute : type);
    return element_get(converted.data, converted.type, 0);
}

/* Q4_0 and IQ4_NL have one size, so a struct that is named after a format takes only that. */
static void check_format(Context *ctx, const Tensor *tensor, const Array *array)
{
    const StructType *layout = tensor->layout;
    int64_t bytes = array->dims[array->rank - 1];
    if (is_gguf_block_format(layout->name) && strcasecmp(layout->name, array->format) != 0)
        fail(ctx, NOWHERE, "'%s' is a tensor of %s, but it was given one of %s", tensor->name,
             layout->name, array->format);
    if (bytes != layout->bytes)
        fail(ctx, NOWHERE,
             "'%s' is a tensor of %s, which has %" PRId64 " bytes, but a block of %s has %" PRId64,
             tensor->name, layout->name, layout->bytes, array->format, bytes);
}

static void check_structs(Context *ctx, const Tensor *tensor, const Array *array)
{
    const StructType *layout = tensor->layout;
    if (array->format)
        check_format(ctx, tensor, array);
    if (array->type == TYPE_U8 && array->rank == tensor->rank &&
        array->dims[array->rank - 1] == layout->bytes)
        return;
    fail_with_note(
        ctx, NOWHERE,
        format_text(ctx, "give its bytes: u8 of rank %d, with %" PRId64 " as the last dimension",
                    tensor->rank, layout->bytes),
        "'%s' is a tensor of %s, but it was given %s%s", tensor->name, layout->name,
        type_name(array->type), shape_text(ctx, array->rank, array->dims));
}

void arguments_give(Context *ctx, Arguments *arguments, const char *name, const Array *array)
{
    Argument *argument = arguments_find(arguments, name);
    if (!argument) {
        int slot = named_size_slot(ctx, arguments, name);
        set_size(arguments, slot, single_value(ctx, name, array, TYPE_I64).integer);
        return;
    }
    argument->given = duplicate(ctx, array, sizeof *array);
    if (argument->scalar) {
        argument->value = single_value(ctx, name, array, argument->scalar->declared);
        return;
    }
    if (argument->tensor->layout)
        check_structs(ctx, argument->tensor, array);
    if (array->rank != tensor_declared_rank(argument->tensor))
        fail(ctx, NOWHERE, "'%s' has rank %d, but it was given the shape %s", name,
             tensor_declared_rank(argument->tensor), shape_text(ctx, array->rank, array->dims));
    if (array->type != argument->tensor->declared)
        fail(ctx, NOWHERE, "'%s' is %s, but it was given %s", name,
             type_name(argument->tensor->declared), type_name(array->type));
}

/* The variables of an expression. */
static Vars variables_in(Context *ctx, Expr *expr)
{
    Vars vars = {0};
    Exprs nodes = expr_find(ctx, expr, OP_VAR);
    EACH (node, nodes)
        PUSH(ctx, vars, (*node)->var);
    return vars;
}

/* The only size in `expr` that is not known yet; -1 if there is none, or if there are several. */
static int only_unknown(Context *ctx, const Arguments *arguments, Expr *expr, int *count)
{
    int found = -1;
    Vars vars = variables_in(ctx, expr);
    *count = 0;
    EACH (var, vars) {
        int slot = size_slot(arguments, *var);
        if (slot >= 0 && !arguments->is_sized[slot])
            found = ++*count == 1 ? slot : -1;
    }
    return found;
}

Value arguments_value(const Arguments *arguments, const Var *var)
{
    if (var->kind == VAR_TUNE)
        return (Value){.integer = var->choices.items[0]};
    int slot = var->kind == VAR_SIZE ? size_slot(arguments, var) : -1;
    if (slot >= 0)
        return (Value){.integer = arguments->sizes[slot]};
    if (var->kind == VAR_SCALAR)
        EACH_ARGUMENT (argument, arguments)
            if (argument->scalar == var)
                return argument->value;
    return (Value){0};
}

Value arguments_evaluate(const Arguments *arguments, const Expr *expr)
{
    if (expr->count == 0)
        return expr->op == OP_VAR ? arguments_value(arguments, expr->var) : expr->value;
    Value operands[3] = {{0}};
    for (int i = 0; i < expr->count; i++)
        operands[i] = arguments_evaluate(arguments, expr->args[i]);
    return op_evaluate(expr, operands);
}

int64_t arguments_start(const Arguments *arguments, const Temporary *temporary, int rank, int d)
{
    int own = d - (rank - temporary->tensor->rank);
    const Expr *start = own >= 0 ? temporary->starts[own] : NULL;
    return start ? arguments_evaluate(arguments, start).integer : 0;
}

/* " with M = 2, N = 3", for the variables of `expr`. */
static const char *settings_text(Context *ctx, const Arguments *arguments, Expr *expr)
{
    Text text = {ctx};
    Exprs nodes = expr_find(ctx, expr, OP_VAR);
    EACH (node, nodes)
        text_format(&text, "%s%s = %s", text.length ? ", " : " with ", (*node)->var->name,
                    value_text(ctx, arguments_evaluate(arguments, *node), (*node)->type));
    return text_string(&text);
}

static int64_t evaluate_at(Arguments *arguments, Expr *expr, int slot, int64_t size)
{
    arguments->sizes[slot] = size;
    return arguments_evaluate(arguments, expr).integer;
}

/* The least size at which `expr`, which is taken to move one way, reaches `goal` in magnitude. */
static int64_t least_reaching(Arguments *arguments, Expr *expr, int slot, int64_t goal, int sign)
{
    const int64_t limit = INT64_C(1) << 48;
    int64_t low = 0, high = 1;
    while (high < limit && evaluate_at(arguments, expr, slot, high) * sign < goal * sign)
        high *= 2;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (evaluate_at(arguments, expr, slot, middle) * sign < goal * sign)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int direction(Arguments *arguments, Expr *expr, int slot)
{
    int64_t at_zero = evaluate_at(arguments, expr, slot, 0);
    return evaluate_at(arguments, expr, slot, 1024) < at_zero ? -1 : 1;
}

/* Settles the one unknown size of a dimension, unless several values would do, as in N // 2. */
static bool solve_dimension(Context *ctx, Arguments *arguments, const Argument *argument, int d)
{
    Expr *dim = argument->tensor->dims[d];
    int64_t goal = argument->given->dims[d];
    int count, slot = only_unknown(ctx, arguments, dim, &count);
    if (slot < 0)
        return false;
    int64_t size = least_reaching(arguments, dim, slot, goal, direction(arguments, dim, slot));
    if (evaluate_at(arguments, dim, slot, size) != goal)
        fail(ctx, NOWHERE, "'%s' cannot have the shape %s: no value of %s makes dimension %d that",
             argument->tensor->name, shape_text(ctx, argument->given->rank, argument->given->dims),
             arguments->kernel->sizes.items[slot]->name, d);
    if (evaluate_at(arguments, dim, slot, size + 1) == goal)
        return false;
    set_size(arguments, slot, size);
    return true;
}

static void take_plain_sizes(Arguments *arguments, const Argument *argument)
{
    for (int d = 0; d < argument->given->rank; d++) {
        const Expr *dim = argument->tensor->dims[d];
        int slot = dim->op == OP_VAR ? size_slot(arguments, dim->var) : -1;
        if (slot >= 0 && !arguments->is_sized[slot])
            set_size(arguments, slot, argument->given->dims[d]);
    }
}

static void infer_sizes(Context *ctx, Arguments *arguments)
{
    EACH_ARGUMENT (argument, arguments)
        if (argument->tensor && argument->given)
            take_plain_sizes(arguments, argument);
    for (bool progress = true; progress;) {
        progress = false;
        EACH_ARGUMENT (argument, arguments)
            for (int d = 0; argument->tensor && argument->given && d < argument->given->rank; d++)
                progress |= solve_dimension(ctx, arguments, argument, d);
    }
}

static void require_sized(Context *ctx, const Arguments *arguments, int slot)
{
    const char *name = arguments->kernel->sizes.items[slot]->name;
    if (!arguments->is_sized[slot])
        fail_with_note(ctx, NOWHERE, format_text(ctx, "give it as -D %s=VALUE", name),
                       "nothing settles the size %s", name);
}

static void settle_dimensions(Context *ctx, const Arguments *arguments, Argument *argument)
{
    const Tensor *tensor = argument->tensor;
    int64_t *dims = argument->buffer.dims;
    for (int d = 0; d < tensor->rank; d++) {
        Vars vars = variables_in(ctx, tensor->dims[d]);
        EACH (var, vars)
            if (size_slot(arguments, *var) >= 0)
                require_sized(ctx, arguments, size_slot(arguments, *var));
        dims[d] = arguments_evaluate(arguments, tensor->dims[d]).integer;
    }
    const Array *given = argument->given;
    for (int d = 0; d < tensor_declared_rank(argument->tensor); d++) {
        if (given && given->dims[d] != dims[d])
            fail(ctx, NOWHERE, "'%s' has the shape %s, but%s it must be %s", tensor->name,
                 shape_text(ctx, given->rank, given->dims),
                 settings_text(ctx, arguments, tensor->dims[d]),
                 shape_text(ctx, given->rank, dims));
    }
}

static void check_dimensions(Context *ctx, const Argument *argument)
{
    size_t bytes;
    if (!shape_bytes(argument->tensor->type, argument->tensor->rank, argument->buffer.dims, &bytes))
        fail(ctx, NOWHERE, "'%s' would have the shape %s, which is negative or too large",
             argument->tensor->name,
             shape_text(ctx, tensor_declared_rank(argument->tensor), argument->buffer.dims));
}

/* The least stride that steps over every dimension whose own stride is known. */
static int64_t dense_stride(Context *ctx, const Arguments *arguments, const Argument *argument)
{
    int64_t reach = 1;
    for (int d = 0; d < argument->tensor->rank; d++) {
        int unknowns;
        int64_t span;
        only_unknown(ctx, arguments, argument->tensor->strides[d], &unknowns);
        int64_t stride = arguments_evaluate(arguments, argument->tensor->strides[d]).integer;
        if (!unknowns && !__builtin_mul_overflow(stride, argument->buffer.dims[d], &span) &&
            span != INT64_MIN && llabs(span) > reach)
            reach = llabs(span);
    }
    return reach;
}

/* Tensors may share a stride, which must then be wide enough for each. */
static void choose_stride(Context *ctx, Arguments *arguments, int slot)
{
    int64_t widest = 0;
    EACH_ARGUMENT (argument, arguments) {
        for (int d = 0; argument->tensor && d < argument->tensor->rank; d++) {
            Expr *stride = argument->tensor->strides[d];
            int count;
            if (only_unknown(ctx, arguments, stride, &count) != slot)
                continue;
            int sign = direction(arguments, stride, slot);
            int64_t goal = sign * dense_stride(ctx, arguments, argument);
            int64_t size = least_reaching(arguments, stride, slot, goal, sign);
            widest = size > widest ? size : widest;
        }
    }
    set_size(arguments, slot, widest);
}

static void settle_strides(Context *ctx, Arguments *arguments, Argument *argument)
{
    for (int d = argument->tensor->rank - 1; d >= 0; d--) {
        int count, slot = only_unknown(ctx, arguments, argument->tensor->strides[d], &count);
        if (slot >= 0)
            choose_stride(ctx, arguments, slot);
        argument->buffer.strides[d] =
            arguments_evaluate(arguments, argument->tensor->strides[d]).integer;
    }
}

/* Made-up scalars rise from one to the next, which suits pairs such as (low, high). */
static void settle_scalars(Context *ctx, Arguments *arguments, Fill fill)
{
    double made_up = 1;
    EACH_ARGUMENT (argument, arguments) {
        const Var *scalar = argument->scalar;
        if (argument->given)
            continue;
        if (scalar && scalar->fallback) {
            argument->value = arguments_evaluate(arguments, scalar->fallback);
        } else if (fill == FILL_NOTHING && (scalar || argument->tensor->role != ROLE_OUTPUT)) {
            fail(ctx, NOWHERE, "no value was given for '%s'", argument_name(argument));
        } else if (scalar) {
            double number = type_is_float(scalar->type) ? made_up / 4 : made_up;
            argument->value = value_convert((Value){.real = number}, TYPE_F64, scalar->type);
            made_up++;
        }
    }
}

static void check_requirement(Context *ctx, const Arguments *arguments, const Requirement *rule)
{
    if (!uses_tunes(ctx, rule->condition) &&
        !arguments_evaluate(arguments, rule->condition).integer)
        fail(ctx, rule->position, "a requirement fails%s: %s",
             settings_text(ctx, arguments, rule->condition), rule->text);
}

void arguments_resolve(Context *ctx, Arguments *arguments, Setup setup)
{
    settle_scalars(ctx, arguments, setup.fill);
    infer_sizes(ctx, arguments);
    settle_scalars(ctx, arguments, setup.fill); /* a default may use a size */
    EACH_ARGUMENT (argument, arguments)
        if (argument->tensor)
            settle_dimensions(ctx, arguments, argument);
    EACH_ARGUMENT (argument, arguments)
        if (argument->tensor)
            settle_strides(ctx, arguments, argument);
    for (int slot = 0; slot < arguments->kernel->sizes.count; slot++)
        require_sized(ctx, arguments, slot);
    EACH (requirement, arguments->kernel->requirements)
        check_requirement(ctx, arguments, requirement);
    EACH_ARGUMENT (argument, arguments)
        if (argument->tensor)
            check_dimensions(ctx, argument);
}

Config arguments_sizes(Context *ctx, const Arguments *arguments)
{
    Config sizes = {0};
    for (int i = 0; i < arguments->kernel->sizes.count; i++)
        PUSH(ctx, sizes, (Setting){arguments->kernel->sizes.items[i]->name, arguments->sizes[i]});
    return sizes;
}
