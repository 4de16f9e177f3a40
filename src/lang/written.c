/* Refuses a read of an output's elements that nothing has written. */
#include "lang/elaborate.h"

/* A read is refused if it is sure to miss every write once each size is this large. */
enum { LARGE_SIZE = 1 << 12, MOST_REGIONS = 32 };

void note_written(Elaborator *el, View *view, Expr *element)
{
    view = view_root(view);
    bool is_known = !view->is_written || view->regions.count > 0;
    view->is_written = true;
    if (!is_known || el->in_grid || view->tensor->role != ROLE_OUTPUT ||
        view->regions.count == MOST_REGIONS) {
        view->regions.count = 0;
        return;
    }
    Ranges ranges = el->facts.ranges;
    ranges.items = duplicate(el->ctx, ranges.items, (size_t)ranges.count * sizeof(Range));
    PUSH(el->ctx, view->regions, (Region){element, ranges});
}

bool has_been_written(View *view)
{
    view = view_root(view);
    for (int i = 0; view->layout && i < view->layout->fields.count; i++)
        if (view->fields[i]->is_written)
            return true;
    return view->is_written;
}

/* Whether a loop's first turn may skip the read, as that of sum(k < t: y[k]) does. */
static bool may_wait_a_turn(const Elaborator *el)
{
    Ranges ranges = el->facts.ranges;
    bool may_wait = el->loops && el->guards;
    for (int loop = 0; loop < el->loops; loop++)
        for (int i = loop + 1; i < ranges.count; i++)
            may_wait |= expr_uses(ranges.items[i].end, ranges.items[loop].index);
    return may_wait;
}

/* Such a read may be of what only the loop's later statements write. */
void refuse_unwritten(Elaborator *el, View *view, const Node *access)
{
    const View *root = view_root(view);
    if (!has_been_written(view) && !may_wait_a_turn(el))
        fail_with_note(el->ctx, access->position,
                       root->tensor->role == ROLE_OUTPUT
                           ? "set it with '=' first, or make it an 'inout' parameter"
                           : "give it a first value",
                       "'%s' is read before it is written", root->name);
}

Facts at_large_sizes(const Elaborator *el)
{
    Context *ctx = el->ctx;
    Facts facts = {.conditions = el->facts.conditions};
    facts.conditions.capacity = facts.conditions.count;
    EACH (size, el->kernel->sizes) {
        Expr *is_large = expr_less(ctx, expr_int(ctx, LARGE_SIZE), expr_var(ctx, *size));
        if (!index_prove(ctx, &facts, expr_not(ctx, is_large)))
            PUSH(ctx, facts.conditions, is_large);
    }
    return facts;
}

/* Whether `subscript` steps over `at` for every value of its indices, as 2 * i does over 1. */
static bool steps_over(Context *ctx, Expr *subscript, Expr *at)
{
    Expr *gap = expr_sub(ctx, subscript, at);
    int64_t offset = index_constant(ctx, gap);
    Expr *moving = expr_sub(ctx, gap, expr_int(ctx, offset));
    for (int step = 2; step <= MOST_REGIONS; step++)
        if (offset % step != 0 && index_is_multiple(ctx, moving, step))
            return true;
    return false;
}

bool region_misses(Context *ctx, const Facts *large, const Region *region, const Expr *element,
                   int rank)
{
    Facts facts = {region->ranges, large->conditions};
    for (int d = 0; d < rank; d++) {
        Expr *subscript = region->element->args[d];
        if (steps_over(ctx, subscript, element->args[d]) ||
            index_prove(ctx, &facts, expr_binary(ctx, OP_NE, subscript, element->args[d])))
            return true;
    }
    return false;
}

typedef enum Place { FIRST, SECOND, LAST, PLACE_COUNT } Place;

/* The element that is read with the index `varied` at `place`, and the others at their first
 * values; or with all there, if it is -1. A loop is in its first turn, since a later one may read
 * what has yet to be elaborated. NULL unless that read is sure to happen. */
static Expr *element_at(const Elaborator *el, const Facts *large, Expr *element, int varied,
                        Place place)
{
    Context *ctx = el->ctx;
    Rewriter fixed = {ctx};
    for (int i = 0; i < el->facts.ranges.count; i++) {
        const Range *range = &el->facts.ranges.items[i];
        Expr *end = rewrite(&fixed, range->end);
        Place own = i >= el->loops && (varied < 0 || varied == i) ? place : FIRST;
        Expr *value = own == LAST ? expr_sub(ctx, end, expr_int(ctx, 1)) : expr_int(ctx, own);
        if (!index_prove(ctx, large, expr_within(ctx, value, end)))
            return NULL;
        map_put(ctx, &fixed.done, expr_var(ctx, range->index), value);
    }
    element = rewrite(&fixed, element);
    for (int d = 0; d < element->count; d++)
        if (!index_prove(ctx, large, expr_within(ctx, element->args[d], element->tensor->dims[d])))
            return NULL;
    return element;
}

static bool is_unwritten(const Elaborator *el, const Facts *large, const View *view, Expr *element)
{
    EACH (region, view->regions)
        if (!element || !region_misses(el->ctx, large, region, element, view->rank))
            return false;
    return true;
}

/* A branch of `where` may read anything, since its value may not be used. */
void refuse_unwritten_element(Elaborator *el, const View *view, Expr *element, const Node *access)
{
    Context *ctx = el->ctx;
    if (view->regions.count == 0 || el->guards > 0 || el->in_grid || expr_is_verbatim(ctx))
        return;
    Facts large = at_large_sizes(el);
    for (int varied = -1; varied < el->facts.ranges.count; varied++) {
        for (Place place = varied < 0 ? FIRST : SECOND; place < PLACE_COUNT; place++) {
            if (is_unwritten(el, &large, view, element_at(el, &large, element, varied, place)))
                fail_with_note(ctx, access->position,
                               "a statement reads all that it needs before it writes; write a "
                               "running sum as cumsum(i: x[i]), and any other recurrence as "
                               "for 1 <= i < N { ... }",
                               "%s reads elements of '%s' that nothing has written",
                               node_text(ctx, access), view->name);
        }
    }
}
