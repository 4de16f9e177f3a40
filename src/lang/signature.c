/* A kernel's signature: its scalars, sizes and tensors. */
#include "lang/elaborate.h"

typedef struct SizeSearch {
    Context *ctx;
    const Definition *kernel;
    Map seen; /* parameters and sizes */
    Map in_dimensions;
    SizeNames found;
} SizeSearch;

Parameters signature_parameters(Context *ctx, const Definition *definition)
{
    Parameters all = {0};
    APPEND(ctx, all, definition->params);
    for (int i = 0; definition->is_kernel && i < definition->results.count; i++)
        PUSH(ctx, all, definition->results.items[i]);
    return all;
}

static void find_sizes(SizeSearch *search, Nodes nodes, bool is_dimension)
{
    EACH (item, nodes) {
        Node *node = *item;
        find_sizes(search, node->args, is_dimension);
        if (node->kind != NODE_NAME || is_constant_name(search->kernel, node->name))
            continue;
        if (is_dimension)
            map_put_named(search->ctx, &search->in_dimensions, node->name, node);
        if (!map_get_named(&search->seen, node->name)) {
            map_put_named(search->ctx, &search->seen, node->name, node);
            PUSH(search->ctx, search->found, (SizeName){node});
        }
    }
}

SizeNames signature_sizes(Context *ctx, const Definition *kernel)
{
    SizeSearch search = {ctx, kernel};
    Parameters parameters = signature_parameters(ctx, kernel);
    EACH (parameter, parameters)
        map_put_named(ctx, &search.seen, parameter->name->name, parameter->name);
    EACH (parameter, parameters) {
        find_sizes(&search, parameter->dims, true);
        find_sizes(&search, parameter->strides, false);
    }
    EACH (size, search.found)
        size->is_stride = !map_get_named(&search.in_dimensions, size->name->name);
    return search.found;
}

void add_tune_names(Context *ctx, Statements statements, Names *names)
{
    EACH (statement, statements) {
        if ((*statement)->kind == STATEMENT_TUNE)
            PUSH(ctx, *names, (*statement)->target->name);
        add_tune_names(ctx, (*statement)->body, names);
        add_tune_names(ctx, (*statement)->otherwise, names);
    }
}

Names definition_settings(Context *ctx, const Definition *kernel)
{
    Names names = {0};
    EACH (name, kernel->type_variables)
        names_add_once(ctx, &names, *name);
    SizeNames sizes = signature_sizes(ctx, kernel);
    EACH (size, sizes)
        PUSH(ctx, names, size->name->name);
    add_tune_names(ctx, kernel->body, &names);
    return names;
}

Expr *elaborate_size(Elaborator *el, const Node *node, const char *what)
{
    el->is_tested_on_entry = true;
    Expr *size = need_fixed(el, elaborate_integer(el, node, what), node, what);
    el->is_tested_on_entry = false;
    return counted_in_full(el, size->is_index ? index_simplify(el->ctx, size) : size,
                           node->position);
}

static void elaborate_tensor(Elaborator *el, const Parameter *parameter)
{
    Context *ctx = el->ctx;
    const Node *name = parameter->name;
    const StructType *layout =
        annotation_layout(ctx, el->definition->module, parameter->annotation, name->position);
    Type type = layout ? TYPE_U8 : annotation_type(el, parameter->annotation);
    int rank = parameter->dims.count;
    Expr *dims[MAX_RANK];
    for (int d = 0; d < rank; d++)
        dims[d] = elaborate_size(el, parameter->dims.items[d], "a dimension");
    Expr *parts = dims[rank] = expr_int(ctx, layout                          ? layout->bytes
                                             : kind_of(type) == KIND_COMPLEX ? 2
                                                                             : 1);
    for (int i = 0; layout && i < layout->fields.count; i++)
        if (rank + layout->fields.items[i].rank > MAX_SOURCE_RANK)
            fail(ctx, name->position, "rank is limited to %d, with a field's", MAX_SOURCE_RANK);
    Tensor *tensor =
        tensor_of_type(ctx, name->name, parameter->role, type, rank + (layout != NULL), dims);
    tensor->layout = layout;
    for (int d = 0; d < parameter->strides.count; d++)
        tensor->strides[d] =
            expr_mul(ctx, parts, elaborate_size(el, parameter->strides.items[d], "a stride"));
    View *view = declare_tensor(el, tensor, name->position);
    view->edge = parameter->edge;
    symbol_add(el, SPACE_TENSORS, name->name, name->position)->view = view;
}

static void elaborate_scalar(Elaborator *el, const Parameter *parameter)
{
    const Node *name = parameter->name;
    Term scalar = symbol_find(el, SPACE_VALUES, name->name)->term;
    Term fallback = {0};
    if (parameter->fallback && scalar.re->op == OP_VAR) {
        fallback = elaborate(el, parameter->fallback);
        fallback.re = expand_calls(el->ctx, fallback.re);
        fallback.im = fallback.im ? expand_calls(el->ctx, fallback.im) : NULL;
        if (expr_simplified(el->ctx, fallback.re)->op != OP_CONST)
            fail(el->ctx, parameter->fallback->position, "a default must be a constant");
    }
    declare_scalar(el, name, scalar, fallback);
}

static void elaborate_size_name(Elaborator *el, const SizeName *size)
{
    const Node *name = size->name;
    EACH (binding, el->assumed.types)
        if (same_text(binding->name, name->name))
            fail_with_note(el->ctx, name->position, "rename one of them",
                           "'%s' is both a type variable and a size", name->name);
    symbol_add_value(el, name->name, declare_size(el, name->name, size->is_stride, name->position));
}

/* A dimension may use a scalar that is declared after it, so the scalars are named first. */
void elaborate_signature(Elaborator *el)
{
    Parameters parameters = signature_parameters(el->ctx, el->definition);
    EACH (parameter, parameters) {
        if (parameter->annotation.form == FORM_STRUCT)
            continue;
        Type type = annotation_type(el, parameter->annotation);
        note_operand_type(el, type);
        if (!parameter->is_tensor)
            symbol_add_value(el, parameter->name->name, new_scalar(el, parameter->name, type));
    }
    SizeNames sizes = signature_sizes(el->ctx, el->definition);
    EACH (size, sizes)
        elaborate_size_name(el, size);
    EACH (parameter, parameters) {
        if (parameter->is_tensor)
            elaborate_tensor(el, parameter);
        else
            elaborate_scalar(el, parameter);
    }
}
