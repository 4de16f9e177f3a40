/* Index variables, and the ranges that they run over. */
#include "ir/print.h"
#include "lang/cover.h"

typedef struct Search {
    Elaborator *el;
    const char *index;
    Uses uses[STRENGTH_COUNT];
} Search;

static bool is_called(const Node *node, const char *name)
{
    return (node->kind == NODE_NAME || node->kind == NODE_BINDER) && same_text(node->name, name);
}

static void add_use(Search *search, const Node *access, int d, bool is_guarded)
{
    Context *ctx = search->el->ctx;
    const View *view = view_need(search->el, access);
    bool is_field = access->field && d >= access->args.count - access->field->args.count;
    bool is_target = access == search->el->target;
    Strength strength = !is_target && !is_field && view_is_elastic(view) ? USE_ELASTIC
                        : is_guarded                                     ? USE_GUARDED
                                                                         : USE_PLAIN;
    Span span = is_target ? view_span(ctx, view, d) : natural_span(ctx, view, d);
    PUSH(ctx, search->uses[strength], (Use){access, access->args.items[d], view, d, span});
}

static void find_uses(Search *search, const Node *node, bool is_guarded)
{
    bool is_where = node->kind == NODE_CALL && same_text(node->name, "where");
    for (int i = 0; i < node->args.count; i++) {
        const Node *arg = node->args.items[i];
        bool is_index = is_called(arg, search->index);
        if (is_index && node->kind == NODE_INDEX)
            add_use(search, node, i, is_guarded);
        find_uses(search, arg, is_guarded || (is_where && i > 0));
        if (is_index && node->kind == NODE_REDUCE && !is_scan_name(node->name))
            return; /* the rest speaks of another index of that name */
    }
}

void uses_of(Elaborator *el, const char *index, Nodes users, Uses uses[STRENGTH_COUNT])
{
    Search search = {el, index};
    EACH (user, users)
        find_uses(&search, *user, false);
    for (int i = 0; i < STRENGTH_COUNT; i++)
        uses[i] = search.uses[i];
}

static bool are_equal(Elaborator *el, Expr *a, Expr *b)
{
    Facts claims = {.conditions = el->facts.conditions, .are_tested = true};
    return index_equal(el->ctx, a, b) ||
           index_prove(el->ctx, &claims, expr_binary(el->ctx, OP_EQ, a, b));
}

bool spans_agree(Elaborator *el, Span a, Span b)
{
    return expr_is_verbatim(el->ctx) ||
           (are_equal(el, a.length, b.length) && are_equal(el, a.start, b.start));
}

static const char *range_text(Context *ctx, const char *index, Span span)
{
    const char *end = expr_text(ctx, index_simplify(ctx, expr_add(ctx, span.start, span.length)));
    if (expr_is_int(span.start, 0))
        return index ? format_text(ctx, "%s < %s", index, expr_text(ctx, span.length))
                     : expr_text(ctx, span.length);
    return format_text(ctx, index ? "%s <= %s < %s" : "%s %s %s", expr_text(ctx, span.start),
                       index ? index : "up to", end);
}

void fail_disagreement(Context *ctx, const Use *first, const Use *other)
{
    const char *index = other->subscript->name;
    fail_with_note(ctx, other->subscript->position,
                   format_text(ctx, "if that is meant, give its range, as in %s",
                               range_text(ctx, index, first->span)),
                   "index '%s' runs over %s in '%s', but over %s in '%s'", index,
                   range_text(ctx, NULL, first->span), first->access->name,
                   range_text(ctx, NULL, other->span), other->access->name);
}

/* The target's dimension wins over others that the statement's offsets may explain. */
Span inferred_span(Elaborator *el, const char *index, Nodes users)
{
    Uses uses[STRENGTH_COUNT];
    uses_of(el, index, users, uses);
    Uses counted = uses[uses[USE_PLAIN].count ? USE_PLAIN : USE_GUARDED];
    const Use *first = counted.items;
    if (!first) {
        EACH (use, uses[USE_ELASTIC])
            if (use->span.length)
                return use->span;
        return (Span){0};
    }
    bool is_targets = first->access == el->target;
    EACH (use, counted) {
        if (spans_agree(el, first->span, use->span))
            continue;
        if (!is_targets)
            fail_disagreement(el->ctx, first, use);
        note_disagreement(el, first, use);
    }
    EACH (use, uses[USE_ELASTIC])
        if (is_targets)
            note_disagreement(el, first, use);
    return first->span;
}

static Span given_span(Elaborator *el, Nodes bounds)
{
    Context *ctx = el->ctx;
    Span span = {expr_int(ctx, 0), elaborate_index(el, bounds.items[0], "the end of a range")};
    if (bounds.count > 1) {
        span.start = elaborate_index(el, bounds.items[1], "the start of a range");
        /* The difference of any two loaded numbers could wrap. */
        if (!expr_simplified(ctx, span.start)->is_index ||
            !expr_simplified(ctx, span.length)->is_index)
            span.length = expr_binary(ctx, OP_MAX, span.length, span.start);
        span.length = expr_sub(ctx, span.length, span.start);
        span.length = span.length->is_index ? index_simplify(ctx, span.length) : span.length;
    }
    /* A loop of 2^63 turns would never end. */
    span.length = el->kernel ? as_polynomial(ctx, span.length) : span.length;
    return span;
}

Span index_span(Elaborator *el, const Node *index, Nodes users)
{
    Context *ctx = el->ctx;
    if (index->args.count)
        return given_span(el, index->args);
    Span span = inferred_span(el, index->name, users);
    if (span.length)
        return span;
    const char *note = index->name[1] ? suggest_symbol(el, SPACE_VALUES, index->name) : NULL;
    fail_with_note(
        ctx, index->position, note ? note : format_text(ctx, "give it, as in %s < n", index->name),
        "'%s' has no range, since it is the whole subscript of no dimension", index->name);
}

/* An index variable counts from 0, whatever the source's does. */
Expr *index_at(Elaborator *el, Span span, Expr *position)
{
    return expr_is_int(span.start, 0) ? position : expr_add(el->ctx, position, span.start);
}

Range open_range(Elaborator *el, const char *name, Span span, Position position)
{
    counted_in_full(el, span.length, position);
    Var *index = var_new(el->ctx, VAR_INDEX, name, TYPE_I64);
    index->low = 0;
    int64_t most = expr_simplified(el->ctx, span.length)->high;
    index->high = most > 0 ? most - 1 : 0;
    index->position = position;
    index->start = span.start;
    Range range = {index, expr_int(el->ctx, 0), span.length};
    PUSH(el->ctx, el->facts.ranges, range);
    Term value = term_of(TYPE_I64, index_at(el, span, expr_var(el->ctx, index)));
    symbol_add_value(el, name, value)->start = span.start;
    return range;
}

Span open_span(Elaborator *el, const Range *range)
{
    return (Span){symbol_find(el, SPACE_VALUES, range->index->name)->start, range->end};
}

void check_indices(Elaborator *el, Nodes indices)
{
    for (int i = 0; i < indices.count; i++) {
        const Node *index = indices.items[i];
        if (i == MAX_SOURCE_RANK)
            fail(el->ctx, index->position, "too many indices: rank is limited to %d",
                 MAX_SOURCE_RANK);
        for (int j = 0; j < i; j++)
            if (same_text(indices.items[j]->name, index->name))
                fail(el->ctx, index->position, "index '%s' is declared twice", index->name);
    }
}

Ranges open_ranges(Elaborator *el, Nodes indices, Nodes users)
{
    Ranges ranges = {0};
    check_indices(el, indices);
    EACH (index, indices) {
        Range range =
            open_range(el, (*index)->name, index_span(el, *index, users), (*index)->position);
        PUSH(el->ctx, ranges, range);
    }
    return ranges;
}

/* The source never mentions these indices, so they are not put in scope. */
Ranges open_box(Elaborator *el, int rank, Expr *const *extents, Expr *indices[MAX_RANK])
{
    static const char *const names[MAX_SOURCE_RANK] = {"i", "j", "k", "l", "m", "n", "o", "p"};
    Ranges ranges = {0};
    for (int d = 0; d < rank; d++) {
        Range range = open_range(el, "", (Span){expr_int(el->ctx, 0), extents[d]}, NOWHERE);
        range.index->name = names[d];
        indices[d] = expr_var(el->ctx, range.index);
        PUSH(el->ctx, ranges, range);
    }
    return ranges;
}

void close_ranges(Elaborator *el, Ranges ranges)
{
    el->facts.ranges.count -= ranges.count;
    scope_close(el, el->symbols.count - ranges.count);
}

static void add_free_index(Elaborator *el, Node *node, Nodes *found)
{
    static const char *const constants[] = {"inf", "nan", "true", "false"};
    if (node->kind == NODE_BINDER)
        refuse_taken_name(el, SPACE_VALUES, node);
    for (int i = 0; i < COUNT_OF(constants); i++)
        if (same_text(node->name, constants[i]))
            return;
    if (node->kind == NODE_NAME &&
        !constant_symbol(el, SPACE_TENSORS, node->name, node->position) &&
        is_constant_name(el->definition, node->name))
        return;
    EACH (known, *found) {
        if (same_text((*known)->name, node->name) && !((*known)->args.count && node->args.count)) {
            *known = node->args.count ? node : *known;
            return;
        }
    }
    if (!symbol_find(el, SPACE_VALUES, node->name) && found->count <= MAX_SOURCE_RANK)
        PUSH(el->ctx, *found, node);
}

static void find_free_indices(Elaborator *el, Node *node, bool in_subscript, Nodes *found)
{
    if (node->kind == NODE_NAME || node->kind == NODE_BINDER) {
        if (in_subscript)
            add_free_index(el, node, found);
        return;
    }
    int symbols = el->symbols.count;
    bool is_bitcast = node->kind == NODE_CALL && same_text(node->name, "bitcast");
    for (int i = is_bitcast; i < node->args.count; i++) {
        Node *arg = node->args.items[i];
        if (node->kind == NODE_REDUCE && arg->kind == NODE_BINDER)
            symbol_add(el, SPACE_VALUES, arg->name, arg->position);
        else
            find_free_indices(el, arg, in_subscript || node->kind == NODE_INDEX, found);
    }
    scope_close(el, symbols);
}

Nodes free_indices(Elaborator *el, Nodes given, Node *node)
{
    Nodes found = {0};
    EACH (binder, given)
        add_free_index(el, *binder, &found);
    find_free_indices(el, node, false, &found);
    return found;
}
