/* Reductions. Where one needs its body twice, the body is elaborated twice, so that each index
 * variable belongs to one reduction. */
#include "lang/elaborate.h"

typedef struct Reducer Reducer;

/* One reduction as written. */
typedef struct Written {
    Elaborator *el;
    const Reducer *reducer;
    Position position;
    Nodes indices, users;
} Written;

struct Reducer {
    const char *name;
    Term (*elaborate)(const Written *written);
    Reduction reduction;
    unsigned kinds;
};

static Term elaborate_body(const Written *written)
{
    Elaborator *el = written->el;
    Term body = term_settle(el, elaborate(el, written->users.items[0]));
    if (!(written->reducer->kinds >> kind_of(body.type) & 1))
        fail(el->ctx, written->position, "'%s' cannot take %s", written->reducer->name,
             type_name(body.type));
    count_operations(el, 1, written->position);
    return body;
}

static Ranges open_indices(const Written *written)
{
    return open_ranges(written->el, written->indices, written->users);
}

/* Closes the ranges. */
static Expr *reduce(Elaborator *el, Reduction reduction, Ranges ranges, Expr *body)
{
    close_ranges(el, ranges);
    for (int i = ranges.count - 1; i >= 0; i--) {
        const Range *range = &ranges.items[i];
        body = expr_reduce(el->ctx, reduction, range->index, range->start, range->end, body);
    }
    return body;
}

static Term elaborate_total(const Written *written)
{
    Elaborator *el = written->el;
    Ranges ranges = open_indices(written);
    Term total = elaborate_body(written);
    if (kind_of(total.type) <= KIND_INTEGER && total.type != TYPE_U64)
        total = term_convert(el, total, TYPE_I64, written->position);
    total.re = reduce(el, written->reducer->reduction, ranges, total.re);
    if (total.im) {
        ranges = open_indices(written);
        total.im = reduce(el, REDUCE_SUM, ranges, elaborate_body(written).im);
    }
    return total;
}

static Term elaborate_logic(const Written *written)
{
    Ranges ranges = open_indices(written);
    Term body = elaborate_body(written);
    Reduction reduction = written->reducer->reduction;
    if (reduction != REDUCE_XOR)
        body = term_convert(written->el, body, TYPE_BOOL, written->position);
    return term_of(body.type, reduce(written->el, reduction, ranges, body.re));
}

static bool depends_on_another(Ranges ranges)
{
    EACH (range, ranges)
        EACH (other, ranges)
            if (expr_uses(range->end, other->index))
                return true;
    return false;
}

static Expr *length_of(Context *ctx, Expr *end)
{
    return expr_binary(ctx, OP_MAX, end, expr_int(ctx, 0));
}

static Expr *count_terms(const Written *written, Type type)
{
    Context *ctx = written->el->ctx;
    Ranges ranges = open_indices(written);
    Expr *count = expr_int(ctx, 1);
    if (depends_on_another(ranges))
        return expr_convert(ctx, type, reduce(written->el, REDUCE_SUM, ranges, count));
    close_ranges(written->el, ranges);
    EACH (range, ranges)
        count = expr_mul(ctx, count, length_of(ctx, range->end));
    return expr_convert(ctx, type, count);
}

enum { SAMPLES = 3 };

/* A mean, and the same in two parts: the nearest number of the terms' own type, and the float that
 * is left over. */
typedef struct Mean {
    Term value, centre, rest;
} Mean;

static Term part_of(Term term, bool is_imaginary)
{
    return term_of(term.re->type, is_imaginary ? term.im : term.re);
}

/* A quarter of the way along a range, half way, or at its end. */
static Expr *sample_position(Context *ctx, Expr *end, int number)
{
    return number == SAMPLES - 1 ? expr_sub(ctx, end, expr_int(ctx, 1))
                                 : expr_binary(ctx, OP_FLOORDIV, end, expr_int(ctx, 4 >> number));
}

/* One of the terms, or 0 if a range is empty. Each index takes another of the positions, which
 * keeps the samples off a matrix's diagonal. */
static Term sample_term(const Written *written, int number, bool is_imaginary)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    int symbols = el->symbols.count;
    Expr *exists = expr_bool(ctx, true);
    el->guards++;
    EACH (index, written->indices) {
        Expr *end = range_end(el, *index, written->users);
        exists = expr_and(ctx, exists, expr_less(ctx, expr_int(ctx, 0), end));
        Expr *position = sample_position(ctx, end, number++ % SAMPLES);
        symbol_add_value(el, (*index)->name, term_of(TYPE_I64, position));
    }
    Term term = part_of(elaborate_body(written), is_imaginary);
    el->guards--;
    scope_close(el, symbols);
    term.re = expr_select(ctx, exists, term.re, expr_number(ctx, term.type, 0));
    return term;
}

/* Whether `a` has an index that `b` lacks. */
static bool has_own_index(const Expr *a, const Expr *b)
{
    EACH (index, a->indices)
        if (!expr_uses(b, *index))
            return true;
    return false;
}

/* A square, or a term of a matrix product. Its sum is fused or tiled only as it stands, and each
 * term has been rounded at the size of the offset already. */
static bool is_fused_product(Context *ctx, Expr *term, Var *index)
{
    term = term->op == OP_CALL ? expand_calls(ctx, term) : term;
    if (term->op != OP_MUL || !expr_uses(term->args[0], index) || !expr_uses(term->args[1], index))
        return false;
    return term->args[0] == term->args[1] || (has_own_index(term->args[0], term->args[1]) &&
                                              has_own_index(term->args[1], term->args[0]));
}

static Expr *detached(const Written *written, Expr *x)
{
    return call_library(written->el, "_detached", &(Term){x->type, x}, 1, written->position).re;
}

/* As the reduction of a single term, a value is computed once and before its statement writes. */
static Expr *computed_first(const Written *written, Expr *x)
{
    Context *ctx = written->el->ctx;
    count_operations(written->el, expr_nodes(ctx, x).count, written->position);
    Range once = range_new(ctx, "once", expr_int(ctx, 0), expr_int(ctx, 1));
    return expr_reduce(ctx, REDUCE_MAX, once.index, once.start, once.end,
                       with_fresh_indices(ctx, x));
}

/* Floats are added up as their distances from a pivot, so that an offset which they share takes no
 * part in the rounding. The pivot cancels, and so has no derivative. */
static Mean mean_of_floats(const Written *written, Type type, bool is_imaginary)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    Term count = term_of(type, count_terms(written, type));
    Term samples[SAMPLES + 1] = {[SAMPLES] = count};
    for (int i = 0; i < SAMPLES; i++)
        samples[i] = sample_term(written, i, is_imaginary);
    Expr *pivot = call_library(el, "_pivot", samples, SAMPLES + 1, written->position).re;
    pivot = expr_named(ctx, "pivot", pivot);
    Ranges ranges = open_indices(written);
    Expr *term = part_of(elaborate_body(written), is_imaginary).re;
    Expr *total = reduce(el, REDUCE_SUM, ranges, expr_sub(ctx, term, detached(written, pivot)));
    Expr *shift = expr_binary(ctx, OP_DIV, total, count.re);
    pivot = detached(written, computed_first(written, pivot));
    Term centre = term_of(type, expr_add(ctx, shift, pivot));
    Expr *rest = expr_sub(ctx, shift, expr_sub(ctx, centre.re, pivot));
    return (Mean){centre, centre, term_of(type, detached(written, rest))};
}

/* The sum of 64-bit terms may wrap, and the sum of their upper halves then tells by how much. */
static Term nearest_integer(const Written *written, Term total, Term count, Type type)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    Term operands[3] = {total, count};
    if (type_info[type].bytes < 8)
        return call_library(el, "_nearest_quotient", operands, 2, written->position);
    Ranges ranges = open_indices(written);
    Expr *upper = expr_binary(ctx, OP_SHR, elaborate_body(written).re, expr_number(ctx, type, 32));
    operands[2] = term_of(type, reduce(el, REDUCE_SUM, ranges, upper));
    return call_library(el, "_nearest_wide_quotient", operands, 3, written->position);
}

static Mean mean_of_integers(const Written *written, Type type)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    Type real = default_real(el);
    Term total = elaborate_total(written);
    Term count = term_of(total.type, count_terms(written, total.type));
    Term centre = nearest_integer(written, total, count, type);
    Expr *left = expr_sub(ctx, total.re, expr_mul(ctx, centre.re, count.re));
    Expr *terms = expr_convert(ctx, real, count.re);
    left = expr_convert(ctx, real, expr_convert(ctx, TYPE_I64, left));
    Term rest = term_of(real, expr_binary(ctx, OP_DIV, left, terms));
    Term operands[] = {total, centre, rest, term_of(real, terms)};
    Term value = call_library(el, "_integer_mean", operands, 4, written->position);
    Type own = type == TYPE_BOOL ? TYPE_I32 : type_info[type].compute;
    return (Mean){value, term_of(own, expr_convert(ctx, own, centre.re)), rest};
}

/* Elaborates the body only to look at it. */
static Term inspect_body(const Written *written, bool *is_fused)
{
    Elaborator *el = written->el;
    Ranges ranges = open_indices(written);
    Term body = elaborate_body(written);
    close_ranges(el, ranges);
    if (is_fused)
        *is_fused = kind_of(body.type) == KIND_FLOAT &&
                    is_fused_product(el->ctx, body.re, ranges.items[ranges.count - 1].index);
    return body;
}

static Mean mean_of_reals(const Written *written, Term body)
{
    return kind_of(body.type) < KIND_FLOAT ? mean_of_integers(written, body.type)
                                           : mean_of_floats(written, body.re->type, false);
}

static Term elaborate_mean(const Written *written)
{
    bool is_fused;
    Term mean = inspect_body(written, &is_fused);
    Type type = mean.re->type;
    if (kind_of(mean.type) < KIND_FLOAT)
        return mean_of_integers(written, mean.type).value;
    if (is_fused) {
        Expr *total = elaborate_total(written).re;
        return term_of(mean.type,
                       expr_binary(written->el->ctx, OP_DIV, total, count_terms(written, type)));
    }
    mean.re = mean_of_floats(written, type, false).value.re;
    if (mean.im)
        mean.im = mean_of_floats(written, type, true).value.re;
    return mean;
}

/* What rounding the mean to its type leaves over. */
static Term elaborate_mean_rest(const Written *written)
{
    return mean_of_reals(written, inspect_body(written, NULL)).rest;
}

static Term elaborate_variance(const Written *written)
{
    Elaborator *el = written->el;
    Context *ctx = el->ctx;
    Term body = inspect_body(written, NULL);
    Mean mean = mean_of_reals(written, body);
    Type real = mean.rest.type;
    Ranges ranges = open_indices(written);
    Term term = term_convert(el, elaborate_body(written), mean.centre.type, written->position);
    Term operands[] = {term, mean.centre, term_of(real, expr_number(ctx, real, 0))};
    bool may_wrap = type_is_integer(body.type) && !type_is_narrow(body.type);
    Expr *deviation = may_wrap ? call_library(el, "_distance", operands, 3, written->position).re
                               : expr_convert(ctx, real, expr_sub(ctx, term.re, mean.centre.re));
    /* The squares of 64-bit distances would soon overflow an f32 sum. */
    double unit = may_wrap && type_info[body.type].bytes == 8 ? 0x1p32 : 1;
    deviation = expr_mul(ctx, deviation, expr_number(ctx, real, 1 / unit));
    Expr *squares = reduce(el, REDUCE_SUM, ranges, expr_mul(ctx, deviation, deviation));
    squares = expr_binary(ctx, OP_DIV, squares, count_terms(written, real));
    Term moments[] = {term_of(real, expr_mul(ctx, squares, expr_number(ctx, real, unit * unit))),
                      mean.rest};
    Term variance = call_library(el, "_recentred", moments, 2, written->position);
    return term_of(kind_of(body.type) == KIND_FLOAT ? body.type : real, variance.re);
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
    Term body = elaborate_body(written);
    bool is_max = written->reducer->reduction == REDUCE_MAX;
    Reduction of_bools = is_max ? REDUCE_ANY : REDUCE_ALL;
    Expr *extreme = reduce(el, body.type == TYPE_BOOL ? of_bools : written->reducer->reduction,
                           ranges, body.re);
    bool may_be_empty = false;
    EACH (range, ranges) {
        require_elements(written, range->end);
        may_be_empty |= !is_fixed_on_entry(ctx, range->end);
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
    if (depends_on_another(separate))
        fail(ctx, written->position, "the ranges of '%s' cannot depend on each other",
             written->reducer->name);
    close_ranges(el, separate);
    Expr *count = expr_int(ctx, 1);
    EACH (range, separate)
        count = expr_mul(ctx, count, length_of(ctx, range->end));
    Expr *rest[MAX_RANK];
    Ranges flat = open_box(el, 1, &count, rest);
    for (int i = separate.count - 1; i >= 0; i--) {
        Expr *length = expr_binary(ctx, OP_MAX, separate.items[i].end, expr_int(ctx, 1));
        Expr *index = i ? expr_binary(ctx, OP_MOD, rest[0], length) : rest[0];
        symbol_add_value(el, separate.items[i].index->name, term_of(TYPE_I64, index));
        rest[0] = expr_binary(ctx, OP_FLOORDIV, rest[0], length);
    }
    return flat;
}

static Term elaborate_position(const Written *written)
{
    Elaborator *el = written->el;
    int symbols = el->symbols.count;
    Ranges ranges = open_flattened(written);
    int operations = el->operations;
    Term body = elaborate_body(written);
    /* It takes two passes, and so does each reduction inside it for both of those. */
    count_operations(el, body.re->reduces ? el->operations - operations : 0, written->position);
    if (body.type == TYPE_BOOL)
        body = term_convert(el, body, TYPE_I32, written->position);
    scope_close(el, symbols + 1);
    require_elements(written, ranges.items[0].end);
    return term_of(TYPE_I64, reduce(el, written->reducer->reduction, ranges, body.re));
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
