/* Views: anything that takes subscripts, and finding the one that a name means. */
#include "lang/cover.h"

Tensor *tensor_of_type(Context *ctx, const char *name, Role role, Type type, int rank, Expr **dims)
{
    if (kind_of(type) != KIND_COMPLEX) {
        bool is_stored = role != ROLE_TEMPORARY && role != ROLE_LOCAL;
        return tensor_new(ctx, name, role, is_stored ? type : type_info[type].compute, rank, dims);
    }
    Expr *paired[MAX_RANK];
    for (int d = 0; d <= rank; d++)
        paired[d] = d < rank ? dims[d] : expr_int(ctx, 2);
    Tensor *tensor = tensor_new(ctx, name, role, type_info[type].compute, rank + 1, paired);
    tensor->declared = type;
    return tensor;
}

View *view_of_tensor(Context *ctx, Tensor *tensor)
{
    View *view = NEW(ctx, View);
    int rank = tensor->rank - (kind_of(tensor->declared) == KIND_COMPLEX || tensor->layout);
    *view =
        (View){tensor->name, tensor->declared, rank, .tensor = tensor, .layout = tensor->layout};
    view->is_written = tensor->role == ROLE_INPUT || tensor->role == ROLE_INOUT;
    for (int d = 0; d < rank; d++)
        view->extents[d] = tensor->dims[d];
    if (view->layout)
        add_field_views(ctx, view);
    return view;
}

View *view_within(Context *ctx, View *parent, const char *name)
{
    View *view = NEW(ctx, View);
    *view = (View){name,
                   parent->type,
                   parent->rank,
                   .tensor = parent->tensor,
                   .parent = parent,
                   .is_weak = parent->is_weak,
                   .layout = parent->layout};
    for (int d = 0; d < parent->rank; d++) {
        Span span = natural_span(ctx, parent, d);
        bool is_all = !parent->cover && !parent->starts[d];
        view->extents[d] = span.length ? span.length : parent->extents[d];
        view->windows[d] = (Window){is_all ? NULL : span.start, view->extents[d]};
    }
    return view;
}

Span view_span(Context *ctx, const View *view, int d)
{
    return (Span){view->starts[d] ? view->starts[d] : expr_int(ctx, 0), view->extents[d]};
}

View *view_root(View *view)
{
    while (view->parent)
        view = view->parent;
    return view;
}

Symbol *tensor_symbol(Elaborator *el, const Node *access)
{
    Symbol *symbol =
        access->kind == NODE_INDEX ? symbol_find(el, SPACE_TENSORS, access->name) : NULL;
    if (!symbol && access->args.count == 0)
        symbol = symbol_find(el, SPACE_VALUES, access->name);
    if (!symbol && access->kind == NODE_INDEX)
        symbol = constant_symbol(el, SPACE_TENSORS, access->name, access->position);
    return symbol && symbol->view ? symbol : NULL;
}

static void check_rank(Context *ctx, const Node *access, int rank, int given)
{
    if (rank != given)
        fail(ctx, access->position, "'%s' has rank %d, but is given %d subscript%s", access->name,
             rank, given, given == 1 ? "" : "s");
}

View *view_need(Elaborator *el, const Node *access)
{
    Context *ctx = el->ctx;
    const Symbol *symbol = tensor_symbol(el, access);
    if (!symbol && (symbol_find(el, SPACE_VALUES, access->name) ||
                    is_constant_name(el->definition, access->name)))
        fail(ctx, access->position, "'%s' is a scalar, and %s", access->name,
             access->field ? "has no fields" : "takes no subscripts");
    if (!symbol)
        fail_with_note(ctx, access->position, suggest_symbol(el, SPACE_TENSORS, access->name),
                       "unknown tensor '%s'", access->name);
    const Node *field = access->field;
    View *view = field ? view_of_field(el, symbol->view, field) : symbol->view;
    int inner = field ? field->args.count : 0;
    check_rank(ctx, access, symbol->view->rank, access->args.count - inner);
    if (field)
        check_rank(ctx, field, view->rank - symbol->view->rank, inner);
    return view;
}

static Window elaborate_window(Elaborator *el, const Node *node, const char *name, Window all)
{
    if (node->kind == NODE_SLICE && node->args.count == 0)
        return all;
    const Node *start = node->kind == NODE_SLICE ? node->args.items[0] : node;
    Window window = {captured(el, elaborate_index(el, start, "a view's start"),
                              format_text(el->ctx, "%s_start", name), node->position)};
    if (node->kind == NODE_SLICE)
        window.length = captured(el, elaborate_index(el, node->args.items[1], "a view's length"),
                                 format_text(el->ctx, "%s_length", name), node->position);
    return window;
}

View *elaborate_slice(Elaborator *el, const Node *access, const char *name)
{
    View *parent = view_need(el, access);
    tensor_symbol(el, access)->is_used = true;
    View *view = view_within(el->ctx, parent, name);
    view->rank = 0;
    for (int d = 0; d < parent->rank; d++) {
        view->windows[d] = elaborate_window(el, access->args.items[d], name, view->windows[d]);
        if (view->windows[d].length)
            view->extents[view->rank++] = view->windows[d].length;
    }
    int depth = 0;
    for (; parent; parent = parent->parent)
        if (++depth > MAX_NESTING)
            fail(el->ctx, access->position, "nesting of views is limited to %d deep", MAX_NESTING);
    return view;
}
