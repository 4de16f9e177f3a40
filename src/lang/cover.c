/* Decides which temporaries follow their readers, and notes what a survey learns of them. */
#include "lang/cover.h"

/* Each elaborates the whole kernel. */
enum { MOST_ATTEMPTS = 16 };

bool view_is_elastic(const View *view)
{
    return view->edge || view->cover;
}

Span natural_span(Context *ctx, const View *view, int d)
{
    return view->cover && (view->cover->loose >> d & 1) ? view->cover->natural[d]
                                                        : view_span(ctx, view, d);
}

bool is_placeholder(const Elaborator *el, const Var *var)
{
    return el->survey && map_get(&el->survey->placeholders, var);
}

bool is_settled(Elaborator *el, Expr *expr)
{
    Exprs variables = expr_find(el->ctx, expr, OP_VAR);
    EACH (variable, variables)
        if (is_placeholder(el, (*variable)->var))
            return false;
    return true;
}

void note_access(Elaborator *el, const View *view, Expr **subscripts, bool is_named,
                 bool is_guarded)
{
    Survey *survey = el->survey;
    if (!survey || survey->is_final || !(view->cover || (is_named && survey->is_noting)))
        return;
    Reach reach = {view, .ranges = el->facts.ranges, .is_guarded = is_guarded};
    reach.ranges.items =
        duplicate(el->ctx, reach.ranges.items, (size_t)reach.ranges.count * sizeof(Range));
    for (int d = 0; d < view->rank; d++)
        reach.subscripts[d] = as_polynomial(el->ctx, subscripts[d]);
    if (view->cover)
        PUSH(el->ctx, view->cover->needs, reach);
    if (is_named && survey->is_noting)
        PUSH(el->ctx, survey->reaches, reach);
}

static bool is_widened(const Survey *survey, int number)
{
    return number < survey->widened.count && survey->widened.items[number];
}

/* The temporaries that it is made from, element for element, would be left next. */
static void widen(Context *ctx, Survey *survey, const View *first)
{
    LIST(const View *) pending = {0};
    PUSH(ctx, pending, first);
    while (pending.count) {
        const View *view = pending.items[--pending.count];
        if (is_widened(survey, view->number))
            continue;
        while (survey->widened.count <= view->number)
            PUSH(ctx, survey->widened, false);
        survey->widened.items[view->number] = true;
        APPEND(ctx, pending, view->sources);
    }
    survey->restarts = true;
}

bool may_cover_instead(Elaborator *el, const View *view, Expr *subscript)
{
    Survey *survey = el->survey;
    if (!survey)
        return false;
    for (int d = 0; survey->may_leave && d < el->target_ranges.count; d++)
        survey->leaves |= el->target->args.items[d]->kind == NODE_NAME &&
                          expr_uses(subscript, el->target_ranges.items[d].index);
    if (survey->leaves || !view->number || survey->attempts == MOST_ATTEMPTS)
        return survey->leaves;
    widen(el->ctx, survey, view);
    return true;
}

int number_temporary(Elaborator *el)
{
    return ++el->survey->temporaries;
}

/* Whether the index is that of a scan, which starts where its tensors do. */
static bool is_scanned(const Node *node, const char *index)
{
    if (node->kind == NODE_REDUCE && is_scan_name(node->name) &&
        same_text(node->args.items[0]->name, index))
        return true;
    EACH (arg, node->args)
        if (is_scanned(*arg, index))
            return true;
    return false;
}

static int loose_indices(Nodes indices, Nodes users)
{
    int loose = 0;
    for (int d = 0; d < indices.count; d++)
        if (!indices.items[d]->args.count && !is_scanned(users.items[0], indices.items[d]->name))
            loose |= 1 << d;
    return loose;
}

static bool reads_elastic(Elaborator *el, const Node *node)
{
    const Symbol *symbol =
        node->kind == NODE_INDEX ? symbol_find(el, SPACE_TENSORS, node->name) : NULL;
    if (symbol && view_is_elastic(symbol->view))
        return true;
    EACH (arg, node->args)
        if (reads_elastic(el, *arg))
            return true;
    return false;
}

static bool has_one_range(Elaborator *el, const Node *index, Nodes users)
{
    Uses uses[STRENGTH_COUNT];
    uses_of(el, index->name, users, uses);
    Uses counted = uses[uses[USE_PLAIN].count ? USE_PLAIN : USE_GUARDED];
    EACH (use, counted)
        if (!spans_agree(el, counted.items[0].span, use->span))
            return false;
    return counted.count > 0;
}

static Expr *new_placeholder(Elaborator *el, const char *name, int64_t low)
{
    Var *var = var_new(el->ctx, VAR_SIZE, name, TYPE_I64);
    var->low = low;
    map_add(el->ctx, &el->survey->placeholders, var);
    return expr_var(el->ctx, var);
}

static Cover *new_cover(Elaborator *el, int number, Nodes indices, Nodes users)
{
    Context *ctx = el->ctx;
    Cover *cover = NEW(ctx, Cover);
    *cover = (Cover){number, loose_indices(indices, users), .indices = indices};
    if (!cover->loose)
        return NULL;
    for (int d = 0; d < indices.count; d++) {
        const char *name = indices.items[d]->name;
        cover->spans[d].start = new_placeholder(el, format_text(ctx, "%s_start", name), INT64_MIN);
        cover->spans[d].length = new_placeholder(el, format_text(ctx, "%s_count", name), 0);
    }
    PUSH(ctx, el->survey->covers, cover);
    el->survey->is_noting = true;
    return cover;
}

static Var *namesake(const Kernel *kernel, const Var *var)
{
    EACH (param, kernel->params)
        if (param->scalar && same_text(param->scalar->name, var->name))
            return param->scalar;
    Vars vars = var->kind == VAR_TUNE ? kernel->tunes : kernel->sizes;
    EACH (own, vars)
        if (same_text((*own)->name, var->name))
            return *own;
    return NULL;
}

/* An expression of an earlier elaboration's sizes, in this one's. */
static Expr *adopted(Elaborator *el, const Expr *expr)
{
    Context *ctx = el->ctx;
    if (!expr)
        return NULL;
    if (expr->op == OP_VAR) {
        Var *var = namesake(el->kernel, expr->var);
        if (!var)
            fail(ctx, el->target->position,
                 "'%s' is needed over a range that uses '%s', which is "
                 "declared after it",
                 el->target->name, expr->var->name);
        return expr_var(ctx, var);
    }
    Expr shape = *expr;
    shape.args = NEW_ARRAY(ctx, Expr *, expr->count);
    for (int i = 0; i < expr->count; i++)
        shape.args[i] = adopted(el, expr->args[i]);
    return expr_make(ctx, shape);
}

static Span adopted_span(Elaborator *el, Span span)
{
    return (Span){adopted(el, span.start), adopted(el, span.length)};
}

static Cover *solved_cover(Elaborator *el, int number, int rank)
{
    EACH (item, el->survey->covers) {
        const Cover *solved = *item;
        if (solved->number != number)
            continue;
        Cover *cover = NEW(el->ctx, Cover);
        *cover = (Cover){number, solved->loose};
        for (int d = 0; d < rank; d++) {
            if (cover->loose >> d & 1) {
                cover->spans[d] = adopted_span(el, solved->spans[d]);
                cover->natural[d] = adopted_span(el, solved->natural[d]);
            }
        }
        return cover;
    }
    return NULL;
}

Cover *find_cover(Elaborator *el, int number, Nodes indices, Nodes users)
{
    Survey *survey = el->survey;
    if (survey->is_final || !number)
        return solved_cover(el, number, indices.count);
    check_indices(el, indices);
    bool needs_one = is_widened(survey, number) || reads_elastic(el, users.items[0]);
    EACH (index, indices)
        needs_one = needs_one || (!(*index)->args.count && !has_one_range(el, *index, users));
    survey->may_leave = !needs_one && loose_indices(indices, users);
    return needs_one ? new_cover(el, number, indices, users) : NULL;
}

Cover *cover_if_leaving(Elaborator *el, int number, Nodes indices, Nodes users)
{
    bool leaves = el->survey->leaves;
    el->survey->may_leave = el->survey->leaves = false;
    return leaves ? new_cover(el, number, indices, users) : NULL;
}

Ranges open_cover(Elaborator *el, const Cover *cover, Nodes indices, Nodes users)
{
    Ranges ranges = {0};
    for (int d = 0; d < indices.count; d++) {
        const Node *index = indices.items[d];
        Span span = cover->loose >> d & 1 ? cover->spans[d] : index_span(el, index, users);
        Range range = open_range(el, index->name, span, index->position);
        PUSH(el->ctx, ranges, range);
    }
    return ranges;
}

/* The values of the target's index `d` for which dimension `e` of an access stays inside `bounds`.
 * It has no length unless the subscript moves with that index, and uses no other of the target. */
static Span staying_inside(Elaborator *el, const Cover *cover, int d, const Reach *reach, int e,
                           Span bounds)
{
    Context *ctx = el->ctx;
    Expr *step, *rest;
    Expr *subscript =
        expr_substitute(ctx, reach->subscripts[e], cover->spans[d].start->var, expr_int(ctx, 0));
    if (!bounds.length ||
        !index_split(ctx, subscript, el->target_ranges.items[d].index, &step, &rest) ||
        step->op != OP_CONST || step->low == 0)
        return (Span){0};
    Expr *low = extreme_over(ctx, rest, reach->ranges, false);
    Expr *high = extreme_over(ctx, rest, reach->ranges, true);
    if (!low || !high || !is_fixed_on_entry(ctx, expr_add(ctx, low, high)) ||
        !is_settled(el, expr_add(ctx, low, high)))
        return (Span){0};
    Expr *start = index_simplify(ctx, expr_sub(ctx, bounds.start, low));
    Expr *end = index_simplify(ctx, expr_sub(ctx, span_end(ctx, bounds), high));
    if (step->low < 0) {
        Expr *one = expr_int(ctx, 1), *first = index_simplify(ctx, expr_sub(ctx, one, end));
        end = index_simplify(ctx, expr_sub(ctx, one, start));
        start = first;
        step = expr_unary(ctx, OP_NEG, step);
    }
    return span_between(ctx, expr_ceil_div(ctx, start, step), expr_ceil_div(ctx, end, step));
}

/* An `edge` tensor limits nothing, and suggests its own size. */
static void find_natural(Elaborator *el, Cover *cover, int d, Span suggested)
{
    Context *ctx = el->ctx;
    EACH (reach, el->survey->reaches) {
        const View *view = reach->view;
        for (int e = 0; e < view->rank; e++) {
            bool is_loose = view->cover && (view->cover->loose >> e & 1);
            Span bounds = is_loose ? view->cover->valid[e] : view_span(ctx, view, e);
            Expr *step, *rest;
            if (!view->edge && bounds.length && !reach->is_guarded)
                cover->valid[d] = spans_joined(
                    el, cover->valid[d], staying_inside(el, cover, d, reach, e, bounds), true);
            else if (!suggested.length && view_is_elastic(view) &&
                     index_split(ctx, reach->subscripts[e], el->target_ranges.items[d].index, &step,
                                 &rest) &&
                     expr_is_int(step, 1))
                suggested = natural_span(ctx, view, e);
        }
    }
    Span valid = cover->valid[d];
    bool starts_below = valid.length && valid.start->high < 0;
    cover->natural[d] = starts_below   ? span_between(ctx, expr_int(ctx, 0), span_end(ctx, valid))
                        : valid.length ? valid
                                       : suggested;
}

static void describe_dimension(Elaborator *el, Cover *cover, int d, Nodes users)
{
    Uses uses[STRENGTH_COUNT];
    uses_of(el, cover->indices.items[d]->name, users, uses);
    Uses counted = uses[USE_PLAIN];
    EACH (use, uses[USE_ELASTIC])
        if (use->view->cover && use->view->cover->stated[use->dimension].length)
            PUSH(el->ctx, counted,
                 (Use){use->access, use->subscript,
                       .span = use->view->cover->stated[use->dimension]});
    EACH (use, counted)
        if (!spans_agree(el, counted.items[0].span, use->span))
            note_disagreement(el, counted.items, use);
    cover->stated[d] = counted.count ? counted.items[0].span : (Span){0};
    find_natural(el, cover, d, uses[USE_GUARDED].count ? uses[USE_GUARDED].items->span : (Span){0});
}

/* Covering more would only leave a tensor that some index subscripts alone. */
static bool could_be_wider(Elaborator *el, View *view, Nodes indices, Nodes users)
{
    int loose = loose_indices(indices, users);
    bool could = false;
    for (int d = 0; d < indices.count; d++) {
        if (!(loose >> d & 1))
            continue;
        Uses uses[STRENGTH_COUNT];
        uses_of(el, indices.items[d]->name, users, uses);
        bool is_free = true;
        EACH (use, uses[USE_PLAIN])
            is_free &= use->view->number != 0;
        for (int i = 0; is_free && i < uses[USE_PLAIN].count; i++)
            PUSH(el->ctx, view->sources, uses[USE_PLAIN].items[i].view);
        could |= is_free;
    }
    return could;
}

void describe_temporary(Elaborator *el, View *view, int number, Cover *cover, Nodes indices,
                        Nodes users)
{
    view->cover = cover;
    if (!cover)
        view->number = could_be_wider(el, view, indices, users) ? number : 0;
    if (!cover || el->survey->is_final)
        return;
    for (int d = 0; d < indices.count; d++)
        if (cover->loose >> d & 1)
            describe_dimension(el, cover, d, users);
    cover->slack = statement_slack(el);
}
