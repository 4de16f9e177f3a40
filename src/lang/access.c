/* Reading and writing tensors: from a view to its root, and what keeps each subscript in range. */
#include "ir/print.h"
#include "lang/cover.h"

#include <assert.h>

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
static bool test_on_entry(Elaborator *el, Ranges used, Expr *subscript, const View *view, int d,
                          const Node *access)
{
    Context *ctx = el->ctx;
    Expr *extent = view->extents[d];
    if (el->guards > 0 || el->in_grid || subscript->reads || subscript->reduces ||
        expr_is_verbatim(ctx) || (!el->kernel && subscript->op != OP_CONST))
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
                          : "guard it with where(), narrow the range (i < n), or declare an edge";
    if (index_prove(ctx, &el->facts, expr_not(ctx, inside))) {
        /* An error waits until the sizes that it would name are known. */
        if (may_cover_instead(el, view, subscript) || !is_settled(el, expr_add(ctx, high, extent)))
            return false;
        fail_with_note(ctx, access->position, fix,
                       "%s is out of range: a subscript runs from %s to %s in a dimension of %s",
                       node_text(ctx, access), expr_text(ctx, low), expr_text(ctx, high),
                       expr_text(ctx, extent));
    }
    if (!el->kernel)
        return false;
    Expr *test = expr_binary(ctx, OP_OR, waiver, inside);
    count_operations(el, map_get(&el->required, test) ? 0 : test->tree_size, access->position);
    add_requirement(el, test, format_text(ctx, "%s stays in range", node_text(ctx, access)),
                    access->position);
    EACH (range, used)
        only_used &= range->end->is_exact;
    return only_used && subscript->is_exact;
}

static Expr *load_at(Context *ctx, Tensor *tensor, Expr **subscripts, int checked,
                     Position position)
{
    Expr *load = expr_load(ctx, tensor, subscripts, checked);
    if (!load->position.source)
        load->position = position;
    return load;
}

/* One subscript on its way from a view to the root. */
typedef struct Subscript {
    Expr *value;
    Exprs inside;  /* the windows that it may be outside: it is -1 unless all of these hold */
    bool is_cut;   /* a window or an edge lets it reach past the end on purpose */
    bool is_edged; /* it is never tested on entry */
    bool is_proven;
} Subscript;

static Ranges ranges_of(Elaborator *el, const Subscript *subscripts, int count)
{
    Expr *values[MAX_RANK];
    for (int d = 0; d < count; d++)
        values[d] = subscripts[d].value;
    return ranges_used(el, values, count);
}

static void step_to_parent(Elaborator *el, const View *view, Subscript *subscripts)
{
    Context *ctx = el->ctx;
    Ranges used = ranges_of(el, subscripts, view->rank);
    for (int d = view->parent->rank - 1, own = view->rank; d >= 0; d--) {
        Window window = view->windows[d];
        Subscript next = window.length
                             ? subscripts[--own]
                             : (Subscript){window.start, .is_proven = view->proven >> d & 1};
        if (window.length && window.start) {
            if (!is_inside(el, used, next.value, window.length))
                PUSH(ctx, next.inside, expr_within(ctx, next.value, window.length));
            next.value = expr_add(ctx, window.start, next.value);
            next.is_cut = true;
        }
        subscripts[d] = next;
    }
}

/* Makes the subscripts count from 0, and applies the view's edge to those that may pass it. */
static void enter_view(Elaborator *el, const View *view, Subscript *subscripts)
{
    Context *ctx = el->ctx;
    int outer = view->rank - (view->tensor->field ? view->tensor->field->rank : 0);
    for (int d = 0; d < view->rank; d++) {
        Subscript *own = &subscripts[d];
        if (view->starts[d])
            own->value = user_arithmetic(el, OP_SUB, own->value, view->starts[d]);
        if (own->value->is_index && (view->starts[d] || view->edge))
            own->value = index_simplify(ctx, own->value);
        if (!view->edge || d >= outer ||
            is_inside(el, ranges_of(el, own, 1), own->value, view->extents[d]))
            continue;
        own->value = edge_subscript(el, view->edge, own->value, view->extents[d]);
        own->is_cut = own->is_edged = view->tensor->has_edge = true;
    }
}

static const View *walk_to_root(Elaborator *el, const View *view, Subscript *subscripts)
{
    for (const View *named = view;; view = view->parent) {
        Expr *values[MAX_RANK];
        bool is_guarded = el->guards > 0 || el->in_grid;
        for (int d = 0; d < view->rank; d++) {
            values[d] = subscripts[d].value;
            is_guarded |= subscripts[d].inside.count > 0;
        }
        note_access(el, view, values, view == named, is_guarded);
        enter_view(el, view, subscripts);
        if (!view->parent)
            return view;
        step_to_parent(el, view, subscripts);
    }
}

/* To `check`, where(c, x, -1) is outside its view. Past an edge, -2 reads the same and is no fault.
 */
static Expr *never_outside_view(Context *ctx, Expr *subscript)
{
    return subscript->op == OP_SELECT && expr_is_int(subscript->args[2], -1)
               ? expr_select(ctx, subscript->args[0], subscript->args[1], expr_int(ctx, -2))
               : subscript;
}

int locate(Elaborator *el, const View *view, Expr *subscripts[MAX_RANK], const Node *access)
{
    Context *ctx = el->ctx;
    Subscript walked[MAX_RANK] = {0};
    for (int d = 0; d < view->rank; d++)
        walked[d].value = subscripts[d];
    view = walk_to_root(el, view, walked);
    bool marks_cuts = el->request && request_has_transform(el->request, TRANSFORM_CHECK);
    for (int d = 0; d < view->rank; d++) {
        subscripts[d] = walked[d].value;
        EACH (inside, walked[d].inside)
            subscripts[d] = expr_select(ctx, *inside, subscripts[d], expr_int(ctx, -1));
        if (marks_cuts && walked[d].is_edged)
            subscripts[d] = never_outside_view(ctx, subscripts[d]);
    }
    Ranges used = ranges_used(el, subscripts, view->rank);
    int checked = 0;
    for (int d = 0; d < view->rank; d++) {
        /* What is known to be in range does not wrap. */
        Expr *plain = as_polynomial(ctx, subscripts[d]);
        if (walked[d].is_proven || is_inside(el, used, plain, view->extents[d]) ||
            (!walked[d].is_edged && test_on_entry(el, used, plain, view, d, access)))
            subscripts[d] = plain;
        else
            checked |= (1 | (marks_cuts && walked[d].is_cut) << OVERHANG_SHIFT) << d;
    }
    return checked;
}

Term view_element(Elaborator *el, const View *view, Expr *subscripts[MAX_RANK], const Node *access)
{
    Context *ctx = el->ctx;
    if (view->layout)
        fail_whole_struct(el, view, access);
    int checked = locate(el, view, subscripts, access);
    const View *root = view_root((View *)view);
    subscripts[root->rank] = expr_int(ctx, 0);
    Term term =
        term_of(root->type, load_at(ctx, root->tensor, subscripts, checked, access->position));
    subscripts[root->rank] = expr_int(ctx, 1);
    if (kind_of(root->type) == KIND_COMPLEX)
        term.im = load_at(ctx, root->tensor, subscripts, checked, access->position);
    term.is_weak = root->is_weak;
    return view->type == root->type && view->is_weak == root->is_weak
               ? term
               : term_retype(el, term, view->type, access->position);
}

/* For a load that came out of a function, where less was known of its subscripts. */
Expr *without_needless_checks(Elaborator *el, Expr *load)
{
    Context *ctx = el->ctx;
    Ranges used = ranges_used(el, load->args, load->count);
    Expr *subscripts[MAX_RANK];
    int checked = load->detail;
    for (int d = 0; d < load->count; d++) {
        Expr *plain = as_polynomial(ctx, load->args[d]);
        bool is_needless = is_inside(el, used, plain, load->tensor->dims[d]);
        subscripts[d] = is_needless ? plain : load->args[d];
        checked &= is_needless ? ~(1 << d | 1 << (d + OVERHANG_SHIFT)) : ~0;
    }
    return load_at(ctx, load->tensor, subscripts, checked, load->position);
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

static bool has_shifted_index(const Elaborator *el, const Expr *expr)
{
    EACH (index, expr->indices) {
        const Symbol *symbol = symbol_find(el, SPACE_VALUES, (*index)->name);
        if (symbol && symbol->start && !expr_is_int(symbol->start, 0))
            return true;
    }
    return false;
}

void elaborate_subscripts(Elaborator *el, const Node *access, Expr *subscripts[MAX_RANK])
{
    el->subscripts++;
    for (int d = 0; d < access->args.count; d++) {
        const Node *node = access->args.items[d];
        subscripts[d] = node->kind == NODE_BINDER
                            ? symbol_find(el, SPACE_VALUES, node->name)->term.re
                            : elaborate_index(el, node, "a subscript");
        if (subscripts[d]->is_index && has_shifted_index(el, subscripts[d]))
            subscripts[d] = index_simplify(el->ctx, subscripts[d]);
    }
    el->subscripts--;
}

Term elaborate_element(Elaborator *el, const View *view, const Node *access)
{
    Expr *subscripts[MAX_RANK] = {0};
    elaborate_subscripts(el, access, subscripts);
    assert(access->args.count == view->rank);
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
