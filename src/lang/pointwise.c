/* A function used as an op becomes a kernel that applies it to every element. */
#include "lang/elaborate.h"

#include <math.h>

typedef struct Pointwise {
    Elaborator *el;
    Node name;   /* stands for the whole op in messages */
    Type common; /* T, or what operands of several types promote to */
    Terms arguments;
    View **inputs; /* for each parameter; NULL for a scalar */
    Exprs dims;
} Pointwise;

static const Shape *find_shape(Shapes shapes, const char *operand)
{
    for (int i = shapes.count - 1; i >= 0; i--)
        if (same_text(shapes.items[i].operand, operand))
            return &shapes.items[i];
    return NULL;
}

/* A shape makes a tensor of a parameter that would be a scalar, and a number does the reverse. */
bool is_operand(const Request *request, const Parameter *parameter)
{
    const Binding *binding = find_binding(request->bindings, parameter->name->name);
    Type type;
    if (binding && !type_from_name(binding->value, &type))
        return false;
    return !parameter->fallback || find_shape(request->shapes, parameter->name->name);
}

Annotation operand_annotation(const Definition *first, int index)
{
    Annotation annotation = first->params.items[index].annotation;
    if (annotation.form == FORM_VARIABLE || parameter_is_fixed(first, index))
        return annotation;
    return (Annotation){FORM_VARIABLE, "T"};
}

/* Placeholders for the tensors, and nothing yet for the scalars. */
static void choose_operand_types(Pointwise *op)
{
    Elaborator *el = op->el;
    const Definition *first = el->definition;
    Terms generic = {0};
    for (int i = 0; i < first->params.count; i++) {
        const char *name = first->params.items[i].name->name;
        Term placeholder = {0};
        if (is_operand(el->request, &first->params.items[i])) {
            const Binding *binding = find_binding(el->request->bindings, name);
            Annotation annotation = operand_annotation(first, i);
            Type type = binding ? binding_type(el->ctx, binding) : annotation_type(el, annotation);
            note_operand_type(el, type);
            placeholder = term_variable(el->ctx, VAR_LOCAL, name, type, false);
            if (same_text(annotation.name, "T"))
                PUSH(el->ctx, generic, placeholder);
        }
        PUSH(el->ctx, op->arguments, placeholder);
    }
    op->common =
        generic.count ? promote(el, generic.items, generic.count) : requested_type(el, "T");
    note_operand_type(el, op->common);
}

/* A scalar is a T wherever its default allows. */
static Type scalar_type(const Pointwise *op, int index, Term sample)
{
    Elaborator *el = op->el;
    Type common = op->common;
    if (parameter_is_fixed(el->definition, index))
        return el->definition->params.items[index].annotation.type;
    if (!sample.is_weak)
        return type_is_narrow(common) && type_info[common].compute == sample.type ? common
                                                                                  : sample.type;
    if (kind_of(sample.type) <= kind_of(common))
        return common;
    bool is_flag = expr_is_int(sample.re, 0) || expr_is_int(sample.re, 1);
    bool is_limit = sample.type == TYPE_F64 && isinf(sample.re->value.real);
    return (common == TYPE_BOOL ? is_flag : is_limit) ? common : term_settle(el, sample).type;
}

static void bind_operands(Pointwise *op)
{
    Elaborator *el = op->el;
    for (int i = 0; i < op->arguments.count; i++) {
        const Parameter *parameter = &el->definition->params.items[i];
        if (op->arguments.items[i].re || parameter->fallback)
            continue;
        const Binding *binding = find_binding(el->request->bindings, parameter->name->name);
        Type type = scalar_type(op, i, binding_literal(el->ctx, binding));
        op->arguments.items[i] = binding_value(el, binding, type);
    }
}

static Operands shape_operands(Pointwise *op)
{
    Elaborator *el = op->el;
    Operands operands = {0};
    EACH (parameter, el->definition->params) {
        const char *name = parameter->name->name;
        if (is_operand(el->request, parameter))
            PUSH(el->ctx, operands, (Operand){name, find_shape(el->request->shapes, name)});
    }
    op->dims = broadcast_operands(el, operands);
    return operands;
}

static View *add_tensor(Pointwise *op, const char *name, Role role, Type type, Exprs dims)
{
    Tensor *tensor = tensor_of_type(op->el->ctx, name, role, type, dims.count, dims.items);
    return declare_tensor(op->el, tensor, op->name.position);
}

static void declare_parameters(Pointwise *op, const Match *match)
{
    Elaborator *el = op->el;
    const Operand *operand = shape_operands(op).items;
    op->inputs = NEW_ARRAY(el->ctx, View *, op->arguments.count);
    for (int i = 0; i < op->arguments.count; i++) {
        const Parameter *parameter = &el->definition->params.items[i];
        Term *argument = &op->arguments.items[i];
        if (is_operand(el->request, parameter)) {
            op->inputs[i] =
                add_tensor(op, operand->name, ROLE_INPUT, argument->type, operand->dims);
            operand++;
        } else if (!argument->re) {
            Term fallback = match->arguments.items[i];
            *argument = new_scalar(el, parameter->name, scalar_type(op, i, fallback));
            declare_scalar(el, parameter->name, *argument, fallback);
        }
    }
}

/* An operand's dimensions line up with the result's last ones. */
static Term load_operand(const Pointwise *op, const View *view, Expr *const *indices)
{
    Expr *subscripts[MAX_RANK];
    for (int d = 0, at = op->dims.count - view->rank; d < view->rank; d++, at++)
        subscripts[d] =
            view->extents[d] == op->dims.items[at] ? indices[at] : expr_int(op->el->ctx, 0);
    return view_element(op->el, view, subscripts, &op->name);
}

static void emit_result(Pointwise *op, const View *output, int result, bool is_imaginary)
{
    Elaborator *el = op->el;
    Position position = op->name.position;
    Expr *indices[MAX_RANK];
    Ranges ranges = open_box(el, op->dims.count, op->dims.items, indices);
    for (int i = 0; i < op->arguments.count; i++)
        if (op->inputs[i])
            op->arguments.items[i] = load_operand(op, op->inputs[i], indices);
    Term value = call_function(el, el->definition, op->arguments, position).items[result];
    value = term_for_store(el, value, output->type, position);
    Term place = view_element(el, output, indices, &op->name);
    close_ranges(el, ranges);
    emit_store(el, ranges, is_imaginary ? place.im : place.re, is_imaginary ? value.im : value.re,
               position);
}

/* A result of T's kind is stored as T, unless another type variable asked for its type. */
static Type output_type(const Pointwise *op, Term result)
{
    if (result.is_weak)
        return promote(op->el, (Term[]){term_of(op->common, NULL), result}, 2);
    EACH (binding, op->el->assumed.types)
        if (binding->type == result.type && !same_text(binding->name, "T"))
            return result.type;
    return kind_of(result.type) == kind_of(op->common) ? op->common : result.type;
}

static const char *output_name(Context *ctx, const Definition *definition, int index, int count)
{
    if (definition->results.count)
        return definition->results.items[index].name->name;
    const char *name = count == 1 ? "y" : format_text(ctx, "y%d", index);
    EACH (parameter, definition->params)
        if (same_text(parameter->name->name, name))
            return format_text(ctx, "%s_out", name);
    return name;
}

void elaborate_pointwise(Elaborator *el)
{
    const Definition *first = el->definition;
    Pointwise op = {
        el, {.name = first->name, .position = first->position, .end = first->signature_end}};
    choose_operand_types(&op);
    bind_operands(&op);
    Match match = match_overload(el, first, op.arguments, el->request->position);
    if (in_library(el))
        el->kernel->source =
            source_text(el->ctx, match.definition->position, match.definition->end);
    declare_parameters(&op, &match);
    Terms results = call_function(el, first, op.arguments, el->request->position);
    for (int i = 0; i < results.count; i++) {
        Type type = output_type(&op, results.items[i]);
        const char *name = output_name(el->ctx, match.definition, i, results.count);
        const View *output = add_tensor(&op, name, ROLE_OUTPUT, type, op.dims);
        emit_result(&op, output, i, false);
        if (kind_of(type) == KIND_COMPLEX)
            emit_result(&op, output, i, true);
    }
}
