/* Structs: their layout, and each field of a tensor of them as a view of its own. */
#include "lang/elaborate.h"

#include "base/integer.h"

enum { LARGEST_STRUCT = 1 << 24 };

static StructField lay_out_field(Elaborator *el, const Parameter *parameter, int64_t *end)
{
    StructField field = {parameter->name->name, parameter->annotation.type, parameter->dims.count};
    int64_t bytes = type_info[field.type].bytes;
    field.offset = round_up(*end, bytes);
    for (int d = 0; d < field.rank && bytes <= LARGEST_STRUCT; d++) {
        const Node *node = parameter->dims.items[d];
        const Expr *dim = expr_simplified(el->ctx, elaborate_integer(el, node, "a field's size"));
        if (dim->op != OP_CONST || dim->low < 1)
            fail(el->ctx, node->position, "a field's size must be a constant of at least 1");
        field.dims[d] = dim->low;
        bytes *= dim->low > LARGEST_STRUCT ? LARGEST_STRUCT + 1 : dim->low;
    }
    *end = field.offset + bytes;
    if (*end > LARGEST_STRUCT)
        fail(el->ctx, parameter->name->position, "a struct is limited to 16 MiB");
    return field;
}

const StructType *annotation_layout(Context *ctx, const Module *module, Annotation annotation,
                                    Position position)
{
    if (annotation.form != FORM_STRUCT)
        return NULL;
    const Definition *definition = module_find_in(module, SECTION_STRUCTS, annotation.name);
    if (!definition)
        fail_unknown_type(ctx, position, annotation.name);
    Map *known = &library_of(ctx, module)->globals;
    StructType *layout = map_get(known, definition);
    if (layout)
        return layout;
    layout = NEW(ctx, StructType);
    layout->name = definition->name;
    Elaborator el = {ctx, definition, .assumed.real = TYPE_F64};
    int64_t alignment = 1;
    EACH (parameter, definition->params) {
        StructField field = lay_out_field(&el, parameter, &layout->bytes);
        PUSH(ctx, layout->fields, field);
        alignment =
            type_info[field.type].bytes > alignment ? type_info[field.type].bytes : alignment;
    }
    layout->bytes = round_up(layout->bytes, alignment);
    map_put(ctx, known, definition, layout);
    return layout;
}

void add_field_views(Context *ctx, View *view)
{
    view->fields = NEW_ARRAY(ctx, View *, view->layout->fields.count);
    for (int i = 0; i < view->layout->fields.count; i++) {
        view->fields[i] = view_of_tensor(ctx, view->tensor->fields[i]);
        view->fields[i]->name =
            format_text(ctx, "%s.%s", view->name, view->layout->fields.items[i].name);
    }
}

static Names field_names(Context *ctx, const StructType *layout)
{
    Names names = {0};
    EACH (field, layout->fields)
        PUSH(ctx, names, field->name);
    return names;
}

/* The same part of the field's tensor, with all of the field's own dimensions. */
static View *field_within(Context *ctx, const View *view, int number)
{
    if (!view->parent) {
        view->fields[number]->edge = view->edge;
        return view->fields[number];
    }
    View *field = duplicate(ctx, view, sizeof *view);
    View *parent = field->parent = field_within(ctx, view->parent, number);
    field->layout = NULL;
    field->tensor = parent->tensor;
    field->type = parent->type;
    for (int d = view->parent->rank; d < parent->rank; d++) {
        field->windows[d] = (Window){NULL, parent->extents[d]};
        field->extents[field->rank++] = parent->extents[d];
    }
    return field;
}

View *view_of_field(Elaborator *el, View *view, const Node *field)
{
    Context *ctx = el->ctx;
    if (!view->layout)
        fail_with_note(ctx, field->position, "its type must be the name of a struct",
                       "'%s' holds %s, which has no fields", view->name, type_name(view->type));
    Names names = field_names(ctx, view->layout);
    for (int i = 0; i < names.count; i++)
        if (same_text(names.items[i], field->name))
            return field_within(ctx, view, i);
    const char *note = suggest_name(ctx, field->name, names);
    fail_with_note(ctx, field->position,
                   note ? note : format_text(ctx, "it has %s", join_names(ctx, names, ", ")),
                   "'%s' has no field '%s'", view->layout->name, field->name);
}

void fail_whole_struct(Elaborator *el, const View *view, const Node *access)
{
    Context *ctx = el->ctx;
    const char *text = node_text(ctx, access);
    fail_with_note(ctx, access->position,
                   format_text(ctx, "name a field, as in %s.%s; it has %s", text,
                               view->layout->fields.items[0].name,
                               join_names(ctx, field_names(ctx, view->layout), ", ")),
                   "%s is a struct %s, and not a number", text, view->layout->name);
}

/* A struct's place is settled here, where the ranges of its subscripts are known. */
Term elaborate_argument(Elaborator *el, const Node *node)
{
    bool is_access = node->kind == NODE_INDEX ||
                     (node->kind == NODE_NAME && !symbol_find(el, SPACE_VALUES, node->name));
    Symbol *symbol = is_access && !node->field ? symbol_find(el, SPACE_TENSORS, node->name) : NULL;
    if (!symbol || !symbol->view->layout || (node->kind == NODE_NAME && symbol->view->rank > 0))
        return elaborate(el, node);
    symbol->is_used = true;
    View *whole = node->kind == NODE_INDEX ? view_need(el, node) : symbol->view;
    Expr *subscripts[MAX_RANK] = {0};
    elaborate_subscripts(el, node, subscripts);
    int checked = locate(el, whole, subscripts, node);
    View *one = view_within(el->ctx, view_root(whole), node->name);
    one->proven = ~checked & ((1 << one->rank) - 1);
    for (int d = 0; d < one->rank; d++)
        one->windows[d] = (Window){subscripts[d]};
    one->rank = 0;
    return (Term){TYPE_BOOL, expr_bool(el->ctx, false), .view = one};
}
