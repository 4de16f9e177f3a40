/* Index variables, and the ranges that they run over. */
#include "ir/print.h"
#include "lang/elaborate.h"

/* A dimension that an index subscripts alone. */
typedef struct Use {
    const Node *access;
    const Node *subscript;
    Expr *extent;
} Use;

typedef struct Search {
    Elaborator *el;
    const char *index;
    LIST(Use) uses[2]; /* outside any branch of `where`, and inside one */
} Search;

static bool is_called(const Node *node, const char *name)
{
    return (node->kind == NODE_NAME || node->kind == NODE_BINDER) && same_text(node->name, name);
}

static void find_uses(Search *search, const Node *node, bool is_guarded)
{
    bool is_where = node->kind == NODE_CALL && same_text(node->name, "where");
    for (int i = 0; i < node->args.count; i++) {
        const Node *arg = node->args.items[i];
        bool is_index = is_called(arg, search->index);
        if (is_index && node->kind == NODE_INDEX) {
            Expr *extent = view_need(search->el, node)->extents[i];
            PUSH(search->el->ctx, search->uses[is_guarded], (Use){node, arg, extent});
        }
        find_uses(search, arg, is_guarded || (is_where && i > 0));
        if (is_index && node->kind == NODE_REDUCE)
            return; /* the rest speaks of another index of that name */
    }
}

static void check_agreement(Elaborator *el, const char *index, const Use *first, const Use *other)
{
    Context *ctx = el->ctx;
    Facts claims = {.conditions = el->facts.conditions, .are_tested = true};
    if (expr_is_verbatim(ctx) || index_equal(ctx, first->extent, other->extent) ||
        index_prove(ctx, &claims, expr_binary(ctx, OP_EQ, first->extent, other->extent)))
        return;
    const char *one = expr_text(ctx, first->extent);
    const char *another = expr_text(ctx, other->extent);
    fail_with_note(ctx, other->subscript->position,
                   format_text(ctx, "if that is meant, give its range, as in %s < %s", index, one),
                   "index '%s' runs over %s in '%s', but over %s in '%s'", index, one,
                   first->access->name, another, other->access->name);
}

Expr *inferred_extent(Elaborator *el, const char *index, Nodes users)
{
    Search search = {el, index};
    EACH (user, users)
        find_uses(&search, *user, false);
    int counted = search.uses[0].count == 0;
    const Use *first = search.uses[counted].items;
    EACH (use, search.uses[counted])
        check_agreement(el, index, first, use);
    return first ? first->extent : NULL;
}

Expr *range_end(Elaborator *el, const Node *index, Nodes users)
{
    Context *ctx = el->ctx;
    /* A loop of 2^63 turns would never end. */
    if (index->args.count)
        return as_polynomial(ctx, elaborate_index(el, index->args.items[0], "the end of a range"));
    Expr *end = inferred_extent(el, index->name, users);
    if (end)
        return end;
    const char *note = index->name[1] ? suggest_symbol(el, SPACE_VALUES, index->name) : NULL;
    fail_with_note(
        ctx, index->position, note ? note : format_text(ctx, "give it, as in %s < n", index->name),
        "'%s' has no range, since it is the whole subscript of no dimension", index->name);
}

Range open_range(Elaborator *el, const char *name, Expr *end, Position position)
{
    counted_in_full(el, end, position);
    Var *index = var_new(el->ctx, VAR_INDEX, name, TYPE_I64);
    index->low = 0;
    int64_t most = expr_simplified(el->ctx, end)->high;
    index->high = most > 0 ? most - 1 : 0;
    index->position = position;
    Range range = {index, expr_int(el->ctx, 0), end};
    PUSH(el->ctx, el->facts.ranges, range);
    symbol_add_value(el, name, term_of(TYPE_I64, expr_var(el->ctx, index)));
    return range;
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
            open_range(el, (*index)->name, range_end(el, *index, users), (*index)->position);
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
        Range range = open_range(el, "", extents[d], NOWHERE);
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
