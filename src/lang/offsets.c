/* Two uses of a target's index may differ by as much as the statement's offsets explain: in
 * y[i] = x[i] + x[i + 2], x may be up to 2 longer than y. */
#include "lang/cover.h"

void forget_offsets(Elaborator *el)
{
    Survey *survey = el->survey;
    survey->is_noting = survey->may_leave = survey->leaves = false;
    survey->reaches.count = survey->disagreements.count = 0;
}

/* Of a temporary that follows its readers, what counts is the range that it would have had. */
void note_disagreement(Elaborator *el, const Use *first, const Use *other)
{
    Use counted = *other;
    const View *view = other->view;
    if (el->survey->is_final || (view && view->edge))
        return;
    if (view && view->cover && (view->cover->loose >> other->dimension & 1))
        counted.span = view->cover->stated[other->dimension];
    if (!counted.span.length || (first->view && first->view->cover) ||
        spans_agree(el, first->span, counted.span))
        return;
    PUSH(el->ctx, el->survey->disagreements, (Disagreement){*first, counted});
    el->survey->is_noting = true;
}

/* Where that cannot be told, a size is taken to be larger than a number. */
static Expr *further(Context *ctx, Expr *a, Expr *b, bool greatest)
{
    const Expr *gap = index_simplify(ctx, greatest ? expr_sub(ctx, a, b) : expr_sub(ctx, b, a));
    return gap->low >= 0 ? a : gap->high <= 0 || a->op == OP_CONST ? b : a;
}

/* How far apart the subscripts are that move with the target's index. */
static Expr *spread_of(Elaborator *el, const Range *range, Expr *start)
{
    Context *ctx = el->ctx;
    Expr *ends[2] = {expr_int(ctx, 0), expr_int(ctx, 0)};
    EACH (reach, el->survey->reaches) {
        for (int d = 0; d < reach->view->rank; d++) {
            Expr *step, *rest;
            if (!index_split(ctx, reach->subscripts[d], range->index, &step, &rest) ||
                !expr_is_int(step, 1))
                continue;
            for (int side = 0; side < 2; side++) {
                Expr *end = extreme_over(ctx, expr_sub(ctx, rest, start), reach->ranges, side);
                if (end && is_fixed_on_entry(ctx, end))
                    ends[side] = further(ctx, ends[side], end, side);
            }
        }
    }
    return index_simplify(ctx, expr_sub(ctx, ends[1], ends[0]));
}

static Expr *inherited_slack(Elaborator *el)
{
    Expr *slack = expr_int(el->ctx, 0);
    EACH (reach, el->survey->reaches)
        if (reach->view->cover && reach->view->cover->slack)
            slack = further(el->ctx, slack, reach->view->cover->slack, true);
    return slack;
}

Expr *statement_slack(Elaborator *el)
{
    Context *ctx = el->ctx;
    Expr *own = expr_int(ctx, 0);
    EACH (range, el->target_ranges)
        own = further(ctx, own, spread_of(el, range, open_span(el, range).start), true);
    return index_simplify(ctx, expr_add(ctx, own, inherited_slack(el)));
}

static bool is_within(Elaborator *el, Expr *a, Expr *b, Expr *allowance)
{
    Context *ctx = el->ctx;
    Facts facts = {.conditions = el->facts.conditions, .are_tested = true};
    Expr *gaps[] = {index_simplify(ctx, expr_sub(ctx, a, b)),
                    index_simplify(ctx, expr_sub(ctx, b, a))};
    facts.conditions.capacity = facts.conditions.count;
    PUSH(ctx, facts.conditions, expr_binary(ctx, OP_LE, expr_int(ctx, 0), allowance));
    bool holds = true;
    for (int i = 0; i < COUNT_OF(gaps); i++)
        holds &= index_prove(ctx, &facts, expr_binary(ctx, OP_LE, gaps[i], allowance));
    return holds || index_equal(ctx, gaps[0], allowance) || index_equal(ctx, gaps[1], allowance);
}

static void check_disagreement(Elaborator *el, const Disagreement *doubt, const Range *range)
{
    Context *ctx = el->ctx;
    Span first = doubt->first.span, other = doubt->other.span;
    const Covers covers = el->survey->covers;
    bool is_targets = doubt->first.access == el->target;
    Expr *start =
        is_targets ? first.start
                   : covers.items[covers.count - 1]->spans[range - el->target_ranges.items].start;
    Expr *allowance =
        index_simplify(ctx, expr_add(ctx, spread_of(el, range, start), inherited_slack(el)));
    if (!is_within(el, first.start, other.start, allowance) ||
        !is_within(el, span_end(ctx, first), span_end(ctx, other), allowance))
        fail_disagreement(ctx, &doubt->first, &doubt->other);
}

void check_offsets(Elaborator *el)
{
    EACH (doubt, el->survey->disagreements)
        EACH (range, el->target_ranges)
            if (same_text(range->index->name, doubt->other.subscript->name))
                check_disagreement(el, doubt, range);
    forget_offsets(el);
}
