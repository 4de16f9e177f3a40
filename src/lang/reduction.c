/* Reductions. Where one needs its body twice, the body is elaborated twice, so that each index
 * variable belongs to one reduction. */
#include "lang/reduction.h"

#include <assert.h>

Term elaborate_term(const Written *written)
{
    Elaborator *el = written->el;
    Term body = term_settle(el, elaborate(el, written->users.items[0]));
    if (!(written->reducer->kinds >> kind_of(body.type) & 1))
        fail(el->ctx, written->position, "'%s' cannot take %s", written->reducer->name,
             type_name(body.type));
    count_operations(el, 1, written->position);
    return body;
}

/* A scan is a reduction over all values of the target's index up to the present one. */
static Ranges open_prefix(const Written *written)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    const Node *index = written->indices.items[0];
    const Symbol *symbol = symbol_find(el, SPACE_VALUES, index->name);
    EACH (range, el->target_ranges) {
        if (written->indices.count > 1 || index->args.count ||
            !same_text(range->index->name, index->name) || !symbol || !symbol->start)
            continue;
        Var *along = symbol->term.re->indices.items[symbol->term.re->indices.count - 1];
        Span span = {symbol->start, expr_add(ctx, expr_var(ctx, along), expr_int(ctx, 1))};
        Ranges ranges = {0};
        PUSH(ctx, ranges, open_range(el, index->name, span, index->position));
        ranges.items[0].index->high = along->high;
        return ranges;
    }
    fail_with_note(
        ctx, index->position,
        format_text(ctx, "write it like y[i, j] = %s(j: x[i, j])", written->reducer->name),
        "'%s' runs along one index of its statement's target, named with no range",
        written->reducer->name);
}

Ranges open_indices(const Written *written)
{
    if (written->reducer->is_scan)
        return open_prefix(written);
    return open_ranges(written->el, written->indices, written->users);
}

Expr *reduce_and_close(Elaborator *el, Reduction reduction, Ranges ranges, Expr *body)
{
    close_ranges(el, ranges);
    for (int i = ranges.count - 1; i >= 0; i--) {
        const Range *range = &ranges.items[i];
        body = expr_reduce(el->ctx, reduction, range->index, range->start, range->end, body);
    }
    return body;
}

Term elaborate_total(const Written *written)
{
    Elaborator *el = written->el;
    Ranges ranges = open_indices(written);
    Term total = elaborate_term(written);
    if (kind_of(total.type) <= KIND_INTEGER && total.type != TYPE_U64)
        total = term_convert(el, total, TYPE_I64, written->position);
    total.re = reduce_and_close(el, written->reducer->reduction, ranges, total.re);
    if (total.im) {
        ranges = open_indices(written);
        total.im = reduce_and_close(el, REDUCE_SUM, ranges, elaborate_term(written).im);
    }
    return total;
}

static Term elaborate_logic(const Written *written)
{
    Ranges ranges = open_indices(written);
    Term body = elaborate_term(written);
    Reduction reduction = written->reducer->reduction;
    if (reduction != REDUCE_XOR)
        body = term_convert(written->el, body, TYPE_BOOL, written->position);
    return term_of(body.type, reduce_and_close(written->el, reduction, ranges, body.re));
}

bool depends_on_another(Ranges ranges)
{
    EACH (range, ranges)
        EACH (other, ranges)
            if (expr_uses(range->end, other->index))
                return true;
    return false;
}

Expr *length_of(Context *ctx, Expr *end)
{
    return expr_binary(ctx, OP_MAX, end, expr_int(ctx, 0));
}

/* The condition that the kernel writes nothing at all, given that `end` is not positive. */
static Expr *writes_nothing(Elaborator *el, Expr *end)
{
    Context *ctx = el->ctx;
    Expr *nothing = expr_bool(ctx, true);
    EACH (param, el->kernel->params) {
        const Tensor *tensor = param->tensor;
        if (!tensor || tensor->role == ROLE_INPUT)
            continue;
        Expr *empty = expr_bool(ctx, false);
        for (int d = 0; d < tensor->rank; d++) {
            Expr *none = index_equal(ctx, tensor->dims[d], end)
                             ? expr_bool(ctx, true)
                             : expr_binary(ctx, OP_EQ, tensor->dims[d], expr_int(ctx, 0));
            empty = expr_binary(ctx, OP_OR, empty, none);
        }
        nothing = expr_and(ctx, nothing, empty);
    }
    return nothing;
}

/* Nothing has no extreme. That is no fault if no output has an element to show for it. */
static void require_elements(const Written *written, Expr *end)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    Expr *has_some = expr_less(ctx, expr_int(ctx, 0), end);
    Facts facts = {.conditions = el->facts.conditions};
    if (el->guards > 0 || !is_fixed_on_entry(ctx, end) || index_prove(ctx, &facts, has_some))
        return;
    add_requirement(el, expr_binary(ctx, OP_OR, has_some, writes_nothing(el, end)),
                    format_text(ctx, "the range of '%s' is not empty", written->reducer->name),
                    written->position);
}

static Term elaborate_extreme(const Written *written)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    Ranges ranges = open_indices(written);
    Term body = elaborate_term(written);
    bool is_max = written->reducer->reduction == REDUCE_MAX;
    Reduction of_bools = is_max ? REDUCE_ANY : REDUCE_ALL;
    Expr *extreme = reduce_and_close(
        el, body.type == TYPE_BOOL ? of_bools : written->reducer->reduction, ranges, body.re);
    bool may_be_empty = false;
    EACH (range, ranges) {
        require_elements(written, range->end);
        may_be_empty |= !is_fixed_on_entry(ctx, range->end) && !written->reducer->is_scan;
    }
    if (may_be_empty && type_is_integer(body.type) && type_is_narrow(body.type)) {
        /* What an empty range gives must be the extreme of the narrow type, not of i32. */
        Value (*limit)(Type) = is_max ? type_lowest : type_highest;
        Expr *is_empty =
            expr_binary(ctx, OP_EQ, extreme, expr_const(ctx, TYPE_I32, limit(TYPE_I32)));
        extreme = expr_select(ctx, is_empty, expr_const(ctx, TYPE_I32, limit(body.type)), extreme);
    }
    return term_of(body.type, extreme);
}

/* Several indices count as one, in row-major order. */
static Ranges open_flattened(const Written *written)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    Ranges separate = open_indices(written);
    if (separate.count == 1)
        return separate;
    bool is_ragged = depends_on_another(separate);
    EACH (range, separate)
        EACH (other, separate)
            is_ragged |= expr_uses(open_span(el, range).start, other->index);
    if (is_ragged)
        fail(ctx, written->position, "the ranges of '%s' cannot depend on each other",
             written->reducer->name);
    assert(separate.count > 1 && separate.count <= MAX_RANK);
    Span spans[MAX_RANK];
    for (int i = 0; i < separate.count; i++)
        spans[i] = open_span(el, &separate.items[i]);
    close_ranges(el, separate);
    Expr *count = expr_int(ctx, 1);
    EACH (range, separate)
        count = expr_mul(ctx, count, length_of(ctx, range->end));
    Expr *rest[MAX_RANK];
    Ranges flat = open_box(el, 1, &count, rest);
    for (int i = separate.count - 1; i >= 0; i--) {
        Expr *length = expr_binary(ctx, OP_MAX, separate.items[i].end, expr_int(ctx, 1));
        Expr *index = i ? expr_binary(ctx, OP_MOD, rest[0], length) : rest[0];
        symbol_add_value(el, separate.items[i].index->name,
                         term_of(TYPE_I64, index_at(el, spans[i], index)));
        rest[0] = expr_binary(ctx, OP_FLOORDIV, rest[0], length);
    }
    return flat;
}

static Term elaborate_position(const Written *written)
{
    Elaborator *el = written->el;
    int symbols = el->symbols.count;
    Ranges ranges = open_flattened(written);
    Span span =
        written->indices.count == 1 ? open_span(el, ranges.items) : (Span){expr_int(el->ctx, 0)};
    int operations = el->operations;
    Term body = elaborate_term(written);
    /* It takes two passes, and so does each reduction inside it for both of those. */
    count_operations(el, body.re->reduces ? el->operations - operations : 0, written->position);
    if (body.type == TYPE_BOOL)
        body = term_convert(el, body, TYPE_I32, written->position);
    scope_close(el, symbols + 1);
    require_elements(written, ranges.items[0].end);
    Expr *position = reduce_and_close(el, written->reducer->reduction, ranges, body.re);
    return term_of(TYPE_I64, index_at(el, span, position));
}

static const Reducer reducers[] = {
    {"sum", elaborate_total, REDUCE_SUM, BOOLS | REALS | COMPLEXES},
    {"prod", elaborate_total, REDUCE_PROD, BOOLS | REALS},
    {"max", elaborate_extreme, REDUCE_MAX, BOOLS | REALS},
    {"min", elaborate_extreme, REDUCE_MIN, BOOLS | REALS},
    {"any", elaborate_logic, REDUCE_ANY, BOOLS | REALS},
    {"all", elaborate_logic, REDUCE_ALL, BOOLS | REALS},
    {"xor_sum", elaborate_logic, REDUCE_XOR, BOOLS | INTEGERS},
    {"argmax", elaborate_position, REDUCE_ARGMAX, BOOLS | REALS},
    {"argmin", elaborate_position, REDUCE_ARGMIN, BOOLS | REALS},
    {"mean", elaborate_mean, REDUCE_SUM, BOOLS | REALS | COMPLEXES},
    {"var", elaborate_variance, REDUCE_SUM, BOOLS | REALS},
    {"cumsum", elaborate_total, REDUCE_SUM, BOOLS | REALS | COMPLEXES, true},
    {"cumprod", elaborate_total, REDUCE_PROD, BOOLS | REALS, true},
    {"cummax", elaborate_extreme, REDUCE_MAX, BOOLS | REALS, true},
    {"cummin", elaborate_extreme, REDUCE_MIN, BOOLS | REALS, true},
    {"_mean_rest", elaborate_mean_rest, REDUCE_SUM, FLOATS},
};

static bool is_visible(const Reducer *reducer, bool sees_private)
{
    return sees_private || reducer->name[0] != '_';
}

static const Reducer *find_reducer(const char *name, bool sees_private)
{
    for (int i = 0; i < COUNT_OF(reducers); i++)
        if (same_text(reducers[i].name, name) && is_visible(&reducers[i], sees_private))
            return &reducers[i];
    return NULL;
}

bool is_reduction_name(const char *name)
{
    return find_reducer(name, false) != NULL;
}

bool is_scan_name(const char *name)
{
    return is_reduction_name(name) && find_reducer(name, false)->is_scan;
}

Term elaborate_reduction(Elaborator *el, const Node *node)
{
    int count = node->args.count - 1;
    Written written = {el,
                       find_reducer(node->name, in_library(el)),
                       node->position,
                       {node->args.items, count},
                       {node->args.items + count, 1}};
    if (!written.reducer) {
        Names names = {0};
        for (int i = 0; i < COUNT_OF(reducers); i++)
            if (is_visible(&reducers[i], false))
                PUSH(el->ctx, names, reducers[i].name);
        fail_with_note(el->ctx, node->position, suggest_name(el->ctx, node->name, names),
                       "unknown reduction '%s'", node->name);
    }
    if (!el->kernel)
        fail_with_note(el->ctx, node->position, "in a function, write a loop: for k < n { ... }",
                       "a reduction belongs in a kernel");
    return written.reducer->elaborate(&written);
}
