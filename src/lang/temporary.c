/* Temporaries and locals: their sizes, and their first values. */
#include "lang/elaborate.h"

/* Asks for the kernel to be elaborated again with the request's hints bound, if that would do. */
static void need_constant(Elaborator *el, Expr *extent, const Node *name)
{
    Context *ctx = el->ctx;
    Exprs variables = expr_find(ctx, extent, OP_VAR);
    EACH (variable, variables) {
        const Var *var = (*variable)->var;
        if (var->kind == VAR_TUNE)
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
    View *view = view_of_tensor(ctx, tensor_of_type(ctx, name->name, role, type, rank, dims));
    view->tensor->position = name->position;
    view->type = type;
    for (int d = 0; d < rank; d++)
        view->extents[d] = extents[d];
    return view;
}

/* A NULL value is zero. */
void fill_view(Elaborator *el, View *view, const Node *value, const Node *name)
{
    for (int half = 0; half <= (kind_of(view->type) == KIND_COMPLEX); half++) {
        Term term = value ? elaborate(el, value) : term_of(TYPE_BOOL, expr_bool(el->ctx, false));
        term = term_convert(el, term, view->type, name->position);
        Expr *indices[MAX_RANK];
        Ranges ranges = open_box(el, view->rank, view->extents, indices);
        Term place = view_element(el, view, indices, name);
        close_ranges(el, ranges);
        emit_store(el, ranges, half ? place.im : place.re, half ? term.im : term.re,
                   name->position);
    }
    view->is_written = true;
}

/* The most that `end` can be over the open ranges, or NULL. It gives a temporary its shape, which
 * must be the same in a verbatim context. */
static Expr *greatest_end(Elaborator *el, Expr *end)
{
    Context *ctx = el->ctx;
    Ranges ranges = {0};
    EACH (range, el->facts.ranges)
        PUSH(ctx, ranges, (Range){range->index, range->start, expr_simplified(ctx, range->end)});
    bool was_verbatim = expr_set_verbatim(ctx, false);
    end = index_extreme(ctx, as_polynomial(ctx, end), ranges, true);
    expr_set_verbatim(ctx, was_verbatim);
    return end;
}

/* The most that a range which is not the same everywhere can need. */
static Expr *longest_extent(Elaborator *el, const Range *range, Nodes users)
{
    Context *ctx = el->ctx;
    Expr *end = expr_simplified(ctx, range->end);
    for (int i = 0; end->op == OP_MIN && i < 2; i++)
        if (is_fixed_on_entry(ctx, end->args[i]))
            return end->args[i];
    Expr *extent = greatest_end(el, end);
    if (!extent || !is_fixed_on_entry(ctx, extent))
        extent = inferred_extent(el, range->index->name, users);
    if (!extent)
        fail_with_note(ctx, range->index->position,
                       format_text(ctx, "limit it, as in %s < minimum(n, N)", range->index->name),
                       "a temporary's size cannot depend on data, but the range of '%s' does",
                       range->index->name);
    return extent;
}

/* A temporary with an element for each value of the open `ranges`. Any others are zero. */
View *temporary_over(Elaborator *el, const Node *name, Type type, Ranges ranges, Nodes users)
{
    Expr *extents[MAX_RANK];
    bool is_ragged = false;
    for (int d = 0; d < ranges.count; d++) {
        const Range *range = &ranges.items[d];
        bool is_fixed = is_fixed_on_entry(el->ctx, expr_simplified(el->ctx, range->end));
        extents[d] = is_fixed ? range->end : longest_extent(el, range, users);
        is_ragged |= !is_fixed;
    }
    View *view = new_temporary(el, name, type, ranges.count, extents);
    if (is_ragged)
        fill_view(el, view, NULL, name);
    return view;
}

Symbol *declare_temporary(Elaborator *el, Space space, View *view, const Node *name)
{
    Symbol *symbol = symbol_add(el, space, name->name, name->position);
    symbol->view = view;
    symbol->is_temporary = true;
    return symbol;
}
