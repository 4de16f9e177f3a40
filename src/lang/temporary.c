/* Temporaries and locals: their sizes, and their first values. */
#include "lang/cover.h"

/* Asks for the kernel to be elaborated again with the request's hints bound, if that would do. */
static void need_constant(Elaborator *el, Expr *extent, const Node *name)
{
    Context *ctx = el->ctx;
    Exprs variables = expr_find(ctx, extent, OP_VAR);
    EACH (variable, variables) {
        const Var *var = (*variable)->var;
        if (var->kind == VAR_TUNE || is_placeholder(el, var))
            continue;
        const Binding *hint = find_binding(el->request->hints, var->name);
        if (!hint)
            fail_with_note(ctx, name->position,
                           format_text(ctx, "bind it with -D %s=64, or in an export", var->name),
                           "the size of '%s' must be known when generating, but %s is not",
                           name->name, var->name);
        PUSH(ctx, el->wanted_hints, *hint);
    }
}

View *new_temporary(Elaborator *el, const Node *name, Type type, int rank, Expr **extents)
{
    Context *ctx = el->ctx;
    Facts facts = {.conditions = el->facts.conditions};
    Expr *zero = expr_int(ctx, 0);
    Expr *dims[MAX_RANK];
    for (int d = 0; d < rank; d++) {
        if (el->in_grid)
            need_constant(el, expr_simplified(ctx, extents[d]), name);
        bool is_length = !expr_is_verbatim(ctx) &&
                         index_prove(ctx, &facts, expr_binary(ctx, OP_LE, zero, extents[d]));
        dims[d] = is_length ? extents[d] : expr_binary(ctx, OP_MAX, extents[d], zero);
    }
    Role role = el->in_grid ? ROLE_LOCAL : ROLE_TEMPORARY;
    const char *own = el->prefix ? format_text(ctx, "%s_%s", el->prefix, name->name) : name->name;
    View *view = view_of_tensor(ctx, tensor_of_type(ctx, own, role, type, rank, dims));
    view->name = name->name;
    view->tensor->position = name->position;
    view->type = type;
    for (int d = 0; d < rank; d++)
        view->extents[d] = extents[d];
    return view;
}

static Term box_element(Elaborator *el, const View *view, Expr *const *indices, const Node *name)
{
    Expr *subscripts[MAX_RANK];
    for (int d = 0; d < view->rank; d++)
        subscripts[d] = index_at(el, view_span(el->ctx, view, d), indices[d]);
    return view_element(el, view, subscripts, name);
}

/* Every element gets that of `from`, or else `value`, or else zero. */
static void store_all(Elaborator *el, View *view, const View *from, const Node *value,
                      const Node *name)
{
    for (int half = 0; half <= (kind_of(view->type) == KIND_COMPLEX); half++) {
        Term term = value ? elaborate(el, value) : term_of(TYPE_BOOL, expr_bool(el->ctx, false));
        Expr *indices[MAX_RANK];
        Ranges ranges = open_box(el, view->rank, view->extents, indices);
        term = from ? term_for_store(el, box_element(el, from, indices, name), view->type,
                                     name->position)
                    : term_convert(el, term, view->type, name->position);
        Term place = box_element(el, view, indices, name);
        note_written(el, view, place.re);
        close_ranges(el, ranges);
        emit_store(el, ranges, half ? place.im : place.re, half ? term.im : term.re,
                   name->position);
    }
}

void fill_view(Elaborator *el, View *view, const Node *value, const Node *name)
{
    store_all(el, view, NULL, value, name);
}

void copy_view(Elaborator *el, View *to, View *from, const Node *name)
{
    for (int i = 0; to->layout && i < to->layout->fields.count; i++) {
        Node field = {.name = to->layout->fields.items[i].name};
        copy_view(el, view_of_field(el, to, &field), view_of_field(el, from, &field), name);
    }
    if (!to->layout)
        store_all(el, to, from, NULL, name);
}

/* Keeps a value that later statements could change, or that is too costly to work out again. */
Term hold_value(Elaborator *el, Term value, const char *name, Position position)
{
    Node node = {NODE_NAME, .name = name, .position = position, .end = position.offset};
    value = term_settle(el, value);
    Term held = box_element(el, new_temporary(el, &node, value.type, 0, NULL), NULL, &node);
    emit_store(el, (Ranges){0}, held.re, value.re, position);
    if (held.im)
        emit_store(el, (Ranges){0}, held.im, value.im, position);
    return held;
}

/* Gives a name to a value that later statements could change. */
Expr *captured(Elaborator *el, Expr *value, const char *name, Position position)
{
    Exprs loads = expr_find(el->ctx, value, OP_LOAD);
    bool can_change = value->reduces;
    EACH (load, loads)
        can_change |= (*load)->tensor->role != ROLE_INPUT;
    if (!can_change)
        return value;
    if (!el->in_grid)
        return hold_value(el, term_of(TYPE_I64, value), name, position).re;
    Var *var = var_new(el->ctx, VAR_LOCAL, name, TYPE_I64);
    block_add(el->ctx, el->block, (Stmt){STMT_LET, position, .var = var, .value = value});
    return expr_var(el->ctx, var);
}

/* The most or the least that `end` can be over the open ranges, or NULL. It gives a temporary its
 * shape, which must be the same in a verbatim context. */
static Expr *extreme_end(Elaborator *el, Expr *end, bool greatest)
{
    Context *ctx = el->ctx;
    Ranges ranges = {0};
    EACH (range, el->facts.ranges)
        PUSH(ctx, ranges, (Range){range->index, range->start, expr_simplified(ctx, range->end)});
    end = expr_simplified(ctx, end);
    bool was_verbatim = expr_set_verbatim(ctx, false);
    end = index_extreme(ctx, as_polynomial(ctx, end), ranges, greatest);
    expr_set_verbatim(ctx, was_verbatim);
    return end && is_fixed_on_entry(ctx, end) ? end : NULL;
}

/* The most that a range which is not the same everywhere can need. */
static Span widest_span(Elaborator *el, const Range *range, Span span, Nodes users)
{
    Context *ctx = el->ctx;
    Expr *end = expr_simplified(ctx, range->end);
    bool has_start = is_fixed_on_entry(ctx, expr_simplified(ctx, span.start));
    for (int i = 0; has_start && end->op == OP_MIN && i < 2; i++)
        if (is_fixed_on_entry(ctx, end->args[i]))
            return (Span){span.start, end->args[i]};
    Expr *first = extreme_end(el, span.start, false);
    Expr *last = first ? extreme_end(el, index_at(el, span, end), true) : NULL;
    if (last && first->op == OP_CONST && first->low > 0 && !has_start)
        first = expr_int(ctx, 0);
    Span widest = last ? (Span){first, expr_is_int(first, 0) ? last : expr_sub(ctx, last, first)}
                       : inferred_span(el, range->index->name, users);
    if (!widest.length)
        fail_with_note(ctx, range->index->position,
                       format_text(ctx, "limit it, as in %s < minimum(n, N)", range->index->name),
                       "a temporary's size cannot depend on data, but the range of '%s' does",
                       range->index->name);
    return widest;
}

/* A temporary with an element for each value of the open `ranges`. Any others are zero. */
View *temporary_over(Elaborator *el, const Node *name, Type type, Ranges ranges, Nodes users)
{
    Context *ctx = el->ctx;
    Expr *starts[MAX_RANK], *extents[MAX_RANK];
    bool is_ragged = false;
    for (int d = 0; d < ranges.count; d++) {
        const Range *range = &ranges.items[d];
        Span span = open_span(el, range);
        bool is_fixed = is_fixed_on_entry(ctx, expr_simplified(ctx, span.start)) &&
                        is_fixed_on_entry(ctx, expr_simplified(ctx, span.length));
        span = is_fixed ? span : widest_span(el, range, span, users);
        starts[d] = expr_is_int(span.start, 0) ? NULL : span.start;
        extents[d] = span.length;
        is_ragged |= !is_fixed;
    }
    View *view = new_temporary(el, name, type, ranges.count, extents);
    for (int d = 0; d < ranges.count; d++)
        view->starts[d] = starts[d];
    if (is_ragged)
        fill_view(el, view, NULL, name);
    return view;
}

static void list_temporary(Elaborator *el, const Node *name, const View *view, Term value)
{
    Context *ctx = el->ctx;
    for (int i = 0; view && view->layout && i < view->layout->fields.count; i++)
        list_temporary(el, name, view->fields[i], value);
    if (view && view->layout)
        return;
    Ranges open = el->facts.ranges;
    Temporary temporary = {el->prefix ? format_text(ctx, "%s_%s", el->prefix, name->name)
                                      : name->name,
                           view ? view->tensor : NULL,
                           value.re,
                           value.im,
                           .loop = open.count ? open.items[open.count - 1].index : NULL,
                           .in_grid = el->in_grid,
                           .position = name->position};
    for (int d = 0; view && d < view->rank; d++)
        temporary.starts[d] = view->starts[d];
    PUSH(ctx, el->kernel->temporaries, temporary);
}

Symbol *declare_temporary(Elaborator *el, Space space, View *view, const Node *name)
{
    Symbol *symbol = symbol_add(el, space, name->name, name->position);
    symbol->view = view;
    symbol->is_temporary = true;
    list_temporary(el, name, view, (Term){0});
    return symbol;
}

void declare_shorthand(Elaborator *el, Term value, const Node *name)
{
    Symbol *symbol = symbol_add(el, SPACE_VALUES, name->name, name->position);
    symbol->term = value;
    symbol->is_temporary = true;
    list_temporary(el, name, NULL, value);
}
