/* The part of a temporary that its readers need, as spans of sizes. */
#include "lang/cover.h"

/* A subscript that is known only by its type or its table is covered if it has this few values. */
enum { MOST_VALUES = 1 << 16, LARGEST_SUBSCRIPT = 200, SHORT_BOUND = 16 };

static Expr *by_bounds(Context *ctx, const Expr *expr, bool greatest)
{
    bool is_small = expr->low >= -MOST_VALUES && expr->high <= MOST_VALUES;
    return is_small ? expr_int(ctx, greatest ? expr->high : expr->low) : NULL;
}

/* For an operation that never falls as its first operand rises. */
static Expr *by_operands(Context *ctx, Expr *expr, Ranges ranges, bool greatest)
{
    Op op = expr->op;
    bool scales = op == OP_MUL || op == OP_FLOORDIV || op == OP_QUOT || op == OP_SHR;
    int moving = op == OP_MUL && !is_fixed_on_entry(ctx, expr->args[1]);
    Expr *other = expr->args[!moving];
    if ((op == OP_MOD || op == OP_REM) && is_fixed_on_entry(ctx, other) && other->low >= 0)
        return greatest ? expr_sub(ctx, other, expr_int(ctx, 1)) : expr_int(ctx, 0);
    if (scales ? !is_fixed_on_entry(ctx, other) || other->low < 0
               : op != OP_ADD && op != OP_SUB && op != OP_MIN && op != OP_MAX)
        return NULL;
    Expr *first = extreme_over(ctx, expr->args[moving], ranges, greatest);
    Expr *second = extreme_over(ctx, other, ranges, greatest != (op == OP_SUB));
    if ((!first || !second) && op == (greatest ? OP_MIN : OP_MAX))
        return first ? first : second;
    /* Where a dividend is known not to be negative, its bound need not be. */
    return first && second ? expr_binary(ctx, op == OP_QUOT ? OP_FLOORDIV : op, first, second)
                           : NULL;
}

/* For a value that is one of two. */
static Expr *by_choices(Context *ctx, Expr *a, Expr *b, Ranges ranges, bool greatest)
{
    a = extreme_over(ctx, a, ranges, greatest);
    b = a ? extreme_over(ctx, b, ranges, greatest) : NULL;
    return b ? expr_binary(ctx, greatest ? OP_MAX : OP_MIN, a, b) : NULL;
}

static Expr *by_parts(Context *ctx, Expr *expr, Ranges ranges, bool greatest)
{
    Expr **args = expr->args;
    switch (expr->op) {
    case OP_LOAD:
    case OP_CALL:
        return NULL;
    case OP_SELECT:
        return by_choices(ctx, args[1], args[2], ranges, greatest);
    case OP_NEG: {
        Expr *opposite = extreme_over(ctx, args[0], ranges, !greatest);
        return opposite ? expr_unary(ctx, OP_NEG, opposite) : NULL;
    }
    case OP_ABS:
        return greatest ? by_choices(ctx, args[0], expr_unary(ctx, OP_NEG, args[0]), ranges, true)
                        : expr_int(ctx, 0);
    default:
        return expr->count == 2 ? by_operands(ctx, expr, ranges, greatest) : NULL;
    }
}

Expr *extreme_over(Context *ctx, Expr *expr, Ranges ranges, bool greatest)
{
    Expr *extreme = index_extreme(ctx, expr, ranges, greatest);
    if (extreme && is_fixed_on_entry(ctx, extreme))
        return extreme;
    extreme = expr->tree_size <= LARGEST_SUBSCRIPT ? by_parts(ctx, expr, ranges, greatest) : NULL;
    return extreme ? index_simplify(ctx, extreme) : by_bounds(ctx, expr, greatest);
}

Span span_between(Context *ctx, Expr *start, Expr *end)
{
    return (Span){index_simplify(ctx, start), index_simplify(ctx, expr_sub(ctx, end, start))};
}

Expr *span_end(Context *ctx, Span span)
{
    return index_simplify(ctx, expr_add(ctx, span.start, span.length));
}

static Expr *extreme_of(Elaborator *el, Expr *a, Expr *b, bool greatest)
{
    Context *ctx = el->ctx;
    Facts facts = {.conditions = el->facts.conditions};
    if (index_prove(ctx, &facts, expr_binary(ctx, OP_LE, a, b)))
        return greatest ? b : a;
    if (index_prove(ctx, &facts, expr_binary(ctx, OP_LE, b, a)))
        return greatest ? a : b;
    /* What the two share is written once, or a bound would double with each stage before it. */
    Op op = greatest ? OP_MAX : OP_MIN;
    Expr *gap = index_simplify(ctx, expr_sub(ctx, a, b));
    return b->tree_size > SHORT_BOUND && gap->tree_size < a->tree_size
               ? expr_add(ctx, b, expr_binary(ctx, op, gap, expr_int(ctx, 0)))
               : expr_binary(ctx, op, a, b);
}

Span spans_joined(Elaborator *el, Span a, Span b, bool intersects)
{
    Context *ctx = el->ctx;
    if (!a.length || !b.length)
        return a.length ? a : b;
    return span_between(ctx, extreme_of(el, a.start, b.start, intersects),
                        extreme_of(el, span_end(ctx, a), span_end(ctx, b), !intersects));
}

static bool mentions_own(Context *ctx, const Cover *cover, Expr *expr)
{
    Exprs variables = expr_find(ctx, expr, OP_VAR);
    for (int d = 0; d < cover->indices.count; d++)
        if (exprs_have(variables, cover->spans[d].start) ||
            exprs_have(variables, cover->spans[d].length))
            return true;
    return false;
}

/* What one reader needs of dimension `d`. The statements that write the temporary need nothing, and
 * a reader whose subscript has no bounds needs the natural span. False if there is none. */
static bool find_need(Elaborator *el, Rewriter *solved, const Cover *cover, int d,
                      const Reach *reach, Span *need)
{
    Context *ctx = el->ctx;
    Ranges ranges = {0};
    EACH (range, reach->ranges)
        PUSH(ctx, ranges, (Range){range->index, range->start, rewrite(solved, range->end)});
    Expr *subscript = rewrite(solved, reach->subscripts[d]);
    Expr *low = extreme_over(ctx, subscript, ranges, false);
    Expr *high = extreme_over(ctx, subscript, ranges, true);
    *need = (Span){0};
    if (high && mentions_own(ctx, cover, high))
        return true;
    if (!low || !high || !is_settled(el, low) || !is_settled(el, high)) {
        *need = cover->natural[d];
        return need->length != NULL;
    }
    *need = span_between(ctx, low, expr_add(ctx, high, expr_int(ctx, 1)));
    if (reach->is_guarded || subscript->reads)
        *need = spans_joined(el, *need, cover->valid[d], true);
    return true;
}

static Span needed_span(Elaborator *el, Rewriter *solved, const Cover *cover, int d)
{
    Span all = {0};
    bool is_known = true;
    EACH (reach, cover->needs) {
        Span need;
        is_known &= find_need(el, solved, cover, d, reach, &need);
        all = spans_joined(el, all, need, false);
    }
    all = all.length ? all : cover->natural[d];
    const Node *index = cover->indices.items[d];
    if (!is_known || !all.length)
        fail_with_note(
            el->ctx, index->position, format_text(el->ctx, "give it, as in %s < n", index->name),
            "'%s' has no range, and what reads this temporary does not give it one", index->name);
    counted_in_full(el, all.start, index->position);
    counted_in_full(el, all.length, index->position);
    return all;
}

static Expr *put_solved(Rewriter *rewriter, Expr *expr)
{
    Expr *value = map_get(rewriter->data, expr);
    return value ? value : expr;
}

void solve_covers(Elaborator *el)
{
    Context *ctx = el->ctx;
    Covers covers = el->survey->covers;
    Map values = {0};
    for (int i = covers.count - 1; i >= 0; i--) {
        Cover *cover = covers.items[i];
        Rewriter solved = {ctx, put_solved, &values};
        Span spans[MAX_RANK] = {0};
        for (int d = 0; d < cover->indices.count; d++)
            if (cover->loose >> d & 1)
                spans[d] = needed_span(el, &solved, cover, d);
        for (int d = 0; d < cover->indices.count; d++) {
            map_put(ctx, &values, cover->spans[d].start, spans[d].start);
            map_put(ctx, &values, cover->spans[d].length, spans[d].length);
            cover->spans[d] = spans[d];
        }
    }
}
