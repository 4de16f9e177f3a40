/* Reading and writing tensors: views, and what keeps each subscript in range. */
#include "ir/print.h"
#include "lang/elaborate.h"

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
    int rank = tensor->rank - (kind_of(tensor->declared) == KIND_COMPLEX);
    *view = (View){tensor->name, tensor->declared, rank, .tensor = tensor};
    view->is_written = tensor->role == ROLE_INPUT || tensor->role == ROLE_INOUT;
    for (int d = 0; d < rank; d++)
        view->extents[d] = tensor->dims[d];
    return view;
}

View *view_root(View *view)
{
    while (view->parent)
        view = view->parent;
    return view;
}

Symbol *tensor_symbol(const Elaborator *el, const Node *access)
{
    Symbol *symbol =
        access->kind == NODE_INDEX ? symbol_find(el, SPACE_TENSORS, access->name) : NULL;
    if (!symbol && access->args.count == 0)
        symbol = symbol_find(el, SPACE_VALUES, access->name);
    return symbol && symbol->view ? symbol : NULL;
}

View *view_need(Elaborator *el, const Node *access)
{
    Context *ctx = el->ctx;
    const Symbol *symbol = tensor_symbol(el, access);
    if (!symbol && symbol_find(el, SPACE_VALUES, access->name))
        fail(ctx, access->position, "'%s' is a scalar, and takes no subscripts", access->name);
    if (!symbol)
        fail_with_note(ctx, access->position, suggest_symbol(el, SPACE_TENSORS, access->name),
                       "unknown tensor '%s'", access->name);
    if (symbol->view->rank != access->args.count)
        fail(ctx, access->position, "'%s' has rank %d, but is given %d subscript%s", access->name,
             symbol->view->rank, access->args.count, access->args.count == 1 ? "" : "s");
    return symbol->view;
}

/* The ranges of the indices that `subscripts` mention, and those that their ends do. A load may be
 * moved out of any other range, so nothing can rest on that one's not being empty. */
static Ranges ranges_used(Elaborator *el, Expr **subscripts, int count)
{
    Ranges all = el->facts.ranges;
    Exprs users = {0};
    for (int d = 0; d < count; d++)
        PUSH(el->ctx, users, subscripts[d]);
    Ranges backwards = {0};
    for (int i = all.count - 1; i >= 0; i--) {
        bool is_used = false;
        EACH (user, users)
            is_used |= expr_uses(*user, all.items[i].index);
        if (is_used) {
            PUSH(el->ctx, users, all.items[i].end);
            PUSH(el->ctx, backwards, all.items[i]);
        }
    }
    Ranges used = {0};
    for (int i = backwards.count - 1; i >= 0; i--)
        PUSH(el->ctx, used, backwards.items[i]);
    return used;
}

static bool has_range(Ranges ranges, const Var *index)
{
    EACH (range, ranges)
        if (range->index == index)
            return true;
    return false;
}

static bool is_inside(Elaborator *el, Ranges used, Expr *subscript, Expr *extent)
{
    if (expr_is_verbatim(el->ctx))
        return false;
    EACH (range, used)
        if (subscript->op == OP_VAR && subscript->var == range->index &&
            index_equal(el->ctx, range->end, extent))
            return true;
    Facts facts = {used, el->facts.conditions};
    return index_prove(el->ctx, &facts, expr_within(el->ctx, subscript, extent));
}

/* The condition that some open range is empty; NULL if that cannot be told on entry. */
static Expr *nothing_runs(Elaborator *el, Ranges used, bool *only_used)
{
    Context *ctx = el->ctx;
    Expr *empty = expr_bool(ctx, false);
    *only_used = true;
    EACH (range, el->facts.ranges) {
        if (!is_fixed_on_entry(ctx, range->end))
            return NULL;
        Expr *none = expr_binary(ctx, OP_LE, range->end, expr_int(ctx, 0));
        *only_used &= expr_is_int(none, false) || has_range(used, range->index);
        empty = expr_binary(ctx, OP_OR, empty, none);
    }
    return empty;
}

/* Adds the test on entry for an affine subscript; true if nothing more is needed. */
static bool test_on_entry(Elaborator *el, Ranges used, Expr *subscript, Expr *extent,
                          const Node *access)
{
    Context *ctx = el->ctx;
    if (el->guards > 0 || el->in_grid || subscript->reads || subscript->reduces ||
        expr_is_verbatim(ctx))
        return false;
    bool only_used;
    Expr *waiver = nothing_runs(el, used, &only_used);
    Expr *low = waiver ? index_extreme(ctx, subscript, used, false) : NULL;
    Expr *high = low ? index_extreme(ctx, subscript, used, true) : NULL;
    if (!high || expr_is_int(waiver, true) || !is_fixed_on_entry(ctx, low) ||
        !is_fixed_on_entry(ctx, high))
        return false;
    Expr *from_zero = expr_binary(ctx, OP_LE, expr_int(ctx, 0), low);
    Expr *inside = expr_and(ctx, from_zero, expr_less(ctx, high, extent));
    const char *fix = subscript->high < 0
                          ? "subscripts do not count from the end: write it like x[N - 1]"
                          : "guard it with where(), or narrow the range: i < n";
    if (index_prove(ctx, &el->facts, expr_not(ctx, inside)))
        fail_with_note(ctx, access->position, fix,
                       "%s is out of range: a subscript runs from %s to %s in a dimension of %s",
                       node_text(ctx, access), expr_text(ctx, low), expr_text(ctx, high),
                       expr_text(ctx, extent));
    Expr *test = expr_binary(ctx, OP_OR, waiver, inside);
    count_operations(el, map_get(&el->required, test) ? 0 : test->tree_size, access->position);
    add_requirement(el, test, format_text(ctx, "%s stays in range", node_text(ctx, access)),
                    access->position);
    EACH (range, used)
        only_used &= range->end->is_exact;
    return only_used && subscript->is_exact;
}

/* Turns subscripts of a view into those of its parent, with -1 for what lies outside the view. */
static void step_to_parent(Elaborator *el, const View *view, Expr **subscripts)
{
    Context *ctx = el->ctx;
    Ranges used = ranges_used(el, subscripts, view->rank);
    int own = view->rank;
    for (int d = view->parent->rank - 1; d >= 0; d--) {
        Window window = view->windows[d];
        Expr *offset = window.length ? subscripts[--own] : NULL;
        if (!offset || !window.start) {
            subscripts[d] = offset ? offset : window.start;
            continue;
        }
        subscripts[d] = expr_add(ctx, window.start, offset);
        if (!is_inside(el, used, offset, window.length))
            subscripts[d] = expr_select(ctx, expr_within(ctx, offset, window.length), subscripts[d],
                                        expr_int(ctx, -1));
    }
}

static Expr *load_at(Context *ctx, Tensor *tensor, Expr **subscripts, int checked,
                     Position position)
{
    Expr *load = expr_load(ctx, tensor, subscripts, checked);
    if (!load->position.source)
        load->position = position;
    return load;
}

/* From the dimensions of a view that a window has cut, as bits, to those of its parent. */
static int cut_in_parent(const View *view, int cut)
{
    int in_parent = 0;
    for (int d = 0, own = 0; d < view->parent->rank; d++)
        if (view->windows[d].length)
            in_parent |= ((cut >> own++ & 1) || view->windows[d].start) << d;
    return in_parent;
}

Term view_element(Elaborator *el, const View *view, Expr *subscripts[MAX_RANK], const Node *access)
{
    Context *ctx = el->ctx;
    int cut = 0;
    for (; view->parent; view = view->parent) {
        step_to_parent(el, view, subscripts);
        cut = cut_in_parent(view, cut);
    }
    Ranges used = ranges_used(el, subscripts, view->rank);
    int checked = 0;
    for (int d = 0; d < view->rank; d++) {
        /* What is known to be in range does not wrap. */
        Expr *plain = as_polynomial(ctx, subscripts[d]);
        if (is_inside(el, used, plain, view->extents[d]) ||
            test_on_entry(el, used, plain, view->extents[d], access))
            subscripts[d] = plain;
        else
            checked |= 1 << d;
    }
    if (request_has_transform(el->request, TRANSFORM_CHECK))
        checked |= (checked & cut) << OVERHANG_SHIFT;
    subscripts[view->rank] = expr_int(ctx, 0);
    Term term =
        term_of(view->type, load_at(ctx, view->tensor, subscripts, checked, access->position));
    subscripts[view->rank] = expr_int(ctx, 1);
    if (kind_of(view->type) == KIND_COMPLEX)
        term.im = load_at(ctx, view->tensor, subscripts, checked, access->position);
    return term;
}

Expr *elaborate_index(Elaborator *el, const Node *node, const char *what)
{
    Expr *expr = elaborate_integer(el, node, what);
    if (expr->is_index || expr->reads || !el->kernel)
        return expr;
    Expr *expanded = with_bounded_products(el, expand_calls(el->ctx, expr));
    Expr *plain = as_polynomial(el->ctx, expr_simplified(el->ctx, expanded));
    return plain->is_index || is_fixed_on_entry(el->ctx, plain) ? expanded : expr;
}

Term elaborate_element(Elaborator *el, const View *view, const Node *access)
{
    Expr *subscripts[MAX_RANK] = {0};
    el->subscripts++;
    for (int d = 0; d < view->rank; d++) {
        const Node *node = access->args.items[d];
        subscripts[d] = node->kind == NODE_BINDER
                            ? symbol_find(el, SPACE_VALUES, node->name)->term.re
                            : elaborate_index(el, node, "a subscript");
    }
    el->subscripts--;
    return view_element(el, view, subscripts, access);
}

Term elaborate_load(Elaborator *el, const Node *access)
{
    View *view = view_need(el, access);
    tensor_symbol(el, access)->is_used = true;
    refuse_unwritten(el, view, access);
    int newest = el->ctx->next_id;
    Term element = elaborate_element(el, view, access);
    count_operations(el, element.re->id > newest && element.re->count > 0, access->position);
    refuse_unwritten_element(el, view, element.re, access);
    return element;
}
