/* Block IR's expressions as one copy sees them: indices become values, and loads become reads that
 * are uniform, contiguous, strided or gathered. */
#include "ir/edges.h"
#include "ir/runs.h"
#include "lower/lowering.h"
#include "lower/table.h"
#include "lower/vectorise.h"

typedef struct Translator {
    const Frame *frame;
    Copy *copy;
    Map done;
} Translator;

static Expr *decide_comparison(Rewriter *rewriter, Expr *expr)
{
    const Frame *frame = rewriter->data;
    Context *ctx = rewriter->ctx;
    Expr *unbent = frame->interior ? without_bend(frame, expr) : NULL;
    if (unbent)
        return unbent;
    if (expr->op == OP_LOAD)
        return clamped_in_pieces(frame, expr);
    bool is_order = expr->op == OP_LT || expr->op == OP_LE;
    if (!is_order || !expr->args[0]->is_index || !expr->args[1]->is_index)
        return expr;
    Facts facts = {frame->ranges, frame->assumed};
    if (index_prove(ctx, &facts, expr))
        return expr_bool(ctx, true);
    return index_prove(ctx, &facts, expr_unary(ctx, OP_NOT, expr)) ? expr_bool(ctx, false) : expr;
}

Expr *simplify(const Frame *frame, Expr *expr)
{
    Context *ctx = frame->lowering->ctx;
    Rewriter rewriter = {ctx, decide_comparison, (void *)frame};
    /* A reduction is known by its node, and is simplified inside its own loop. */
    Map seen = {0};
    Exprs reductions = {0};
    outer_reductions(ctx, expr, &seen, &reductions);
    EACH (reduction, reductions)
        map_put(ctx, &rewriter.done, *reduction, *reduction);
    expr = rewrite(&rewriter, expr);
    map_clear(ctx, &rewriter.done);
    return expr;
}

Expr *first_lanes(Context *ctx, Expr *count, int lanes)
{
    count = index_simplify(ctx, count);
    return expr_make(ctx, (Expr){OP_FIRST_LANES, TYPE_BOOL, lanes, .count = 1, .args = &count});
}

static Expr *value_of(Translator *translator, Expr *expr);

static int lanes_of(const Frame *frame)
{
    return frame->lane.index ? frame->lane.index->spread.width : 1;
}

/* A comparison of the lane index with a scalar needs no vector of indices. */
static Expr *compare_lanes(Translator *translator, Expr *comparison, bool is_subscript_test)
{
    Context *ctx = translator->frame->lowering->ctx;
    Var *lane = translator->frame->lane.index;
    Expr *threshold;
    bool is_below;
    if (!lane || !expr_uses(comparison, lane) ||
        !(is_subscript_test ? lane_threshold : exact_threshold)(ctx, comparison, lane, &threshold,
                                                                &is_below))
        return NULL;
    threshold = value_of(translator, threshold);
    if (threshold->lanes > 1)
        return NULL;
    if (!threshold->is_index)
        threshold = expr_binary(ctx, OP_MAX, threshold, expr_int(ctx, 0));
    Expr *below =
        first_lanes(ctx, expr_sub(ctx, threshold, translator->copy->base), lane->spread.width);
    return is_below ? below : expr_unary(ctx, OP_NOT, below);
}

/* The i32 vector that an i64 one only widens, or NULL. */
static Expr *before_widening(Expr *vector)
{
    vector = unnamed(vector);
    bool widens = vector->lanes > 1 && vector->op == OP_CONVERT && vector->type == TYPE_I64 &&
                  vector->args[0]->type == TYPE_I32;
    return widens ? vector->args[0] : NULL;
}

/* On a CPU, 0 <= x and x < size is one unsigned comparison of a loaded x, in its own width. Gives
 * NULL for any other two checks. */
static Expr *both_ends(Translator *translator, const Expr *lower, const Expr *upper)
{
    const Frame *frame = translator->frame;
    Context *ctx = frame->lowering->ctx;
    if (lower->op != OP_LE || !expr_is_int(lower->args[0], 0) || upper->op != OP_LT ||
        upper->args[0] != lower->args[1] || upper->args[0]->op != OP_CONVERT ||
        upper->args[1]->low < 0 || !frame->lowering->machine->is_cpu)
        return NULL;
    Expr *x = value_of(translator, upper->args[0]), *size = value_of(translator, upper->args[1]);
    if (!before_widening(x))
        return expr_less(ctx, expr_convert(ctx, TYPE_U64, x), expr_convert(ctx, TYPE_U64, size));
    size = expr_binary(ctx, OP_MIN, size, expr_int(ctx, INT64_C(1) << 31));
    return expr_less(ctx, expr_convert(ctx, TYPE_U32, before_widening(x)),
                     expr_convert(ctx, TYPE_U32, size));
}

/* A subscript's test that all the lanes of an aligned vector pass or fail together, as a scalar.
 * NULL unless the plan can see to that. */
static Expr *test_whole_vector(Translator *translator, Expr *check)
{
    Lowering *lowering = translator->frame->lowering;
    Context *ctx = lowering->ctx;
    Range lane = translator->frame->lane;
    Expr *ends[] = {lane.start, NULL};
    bool is_below;
    if (lane.index->alignment != ALIGNMENT_WHOLE || !expr_uses(check, lane.index) ||
        !lane_threshold(ctx, check, lane.index, &ends[1], &is_below) || !ends[1]->is_index ||
        !ask_multiples(lowering, (Exprs){ends, 2, 2}, lane.index->spread.width))
        return NULL;
    Expr *below = expr_less(ctx, translator->copy->base, value_of(translator, ends[1]));
    return is_below ? below : expr_not(ctx, below);
}

static Expr *guard_of(Translator *translator, Expr *load, Access access)
{
    Context *ctx = translator->frame->lowering->ctx;
    Expr *scalars = expr_bool(ctx, true);
    Expr *vectors = scalars;
    Exprs checks = load_checks(translator->frame, load);
    for (int i = 0; i < checks.count; i++) {
        Expr *test = i + 1 < checks.count
                         ? both_ends(translator, checks.items[i], checks.items[i + 1])
                         : NULL;
        if (test)
            i++;
        else if (access == ACCESS_ALIGNED)
            test = test_whole_vector(translator, checks.items[i]);
        if (!test && !(test = compare_lanes(translator, checks.items[i], true)))
            test = value_of(translator, checks.items[i]);
        Expr **part = test->lanes > 1 ? &vectors : &scalars;
        *part = expr_and(ctx, *part, test);
    }
    return expr_and(ctx, vectors, scalars);
}

/* Whether the offset is a scalar plus a vector of i32, which are then its offset and step. */
static bool is_indexed(Translator *translator, const Expr *load, Expr **offset, Expr **step)
{
    const Lowering *lowering = translator->frame->lowering;
    Context *ctx = lowering->ctx;
    if (!machine_has(lowering->machine, CAN_SHUFFLE) || type_info[load->stored].bytes != 4 ||
        is_run(load))
        return false;
    Exprs terms = index_terms(ctx, load_offset(ctx, load));
    Expr *base = expr_int(ctx, 0), *indices = NULL;
    EACH (term, terms) {
        Expr *value = value_of(translator, *term);
        if (value->lanes == 1)
            base = expr_add(ctx, base, value);
        else if (indices || !(indices = before_widening(value)))
            return false;
    }
    *offset = index_simplify(ctx, base);
    *step = indices;
    /* A base that is out of range would make a pointer that C does not allow. */
    return indices && !(load->detail && base->low < 0);
}

/* Going by coefficients, and by what the variables were given. */
static bool is_multiple(const Lowering *lowering, Expr *expr, int64_t factor)
{
    Context *ctx = lowering->ctx;
    Expr *const *args = expr->args;
    if (index_is_multiple(ctx, expr, factor))
        return true;
    if (expr->op == OP_VAR) {
        Expr *source = map_get(&lowering->sources, expr->var);
        return source && is_multiple(lowering, source, factor);
    }
    if (expr->op == OP_MUL)
        return is_multiple(lowering, args[0], factor) || is_multiple(lowering, args[1], factor);
    bool keeps = expr->op == OP_ADD || expr->op == OP_SUB || expr->op == OP_MIN ||
                 expr->op == OP_MAX || expr->op == OP_SELECT;
    return keeps && is_multiple(lowering, args[expr->count - 2], factor) &&
           is_multiple(lowering, args[expr->count - 1], factor);
}

/* Whether the lanes take neighbouring columns of one group of a packed operand. */
static bool stays_in_group(const Frame *frame, const Expr *load)
{
    Context *ctx = frame->lowering->ctx;
    Range lane = frame->lane;
    if (frame->is_realigned || !runs_across_group(ctx, load, lane.index))
        return false;
    Expr *first = expr_substitute(ctx, interleaved_column(load), lane.index, lane.start);
    return is_multiple(frame->lowering, first, lane.index->spread.width);
}

/* Sets the offset and step of a read, and gives how its lanes lie. */
static Access locate(Translator *translator, Expr *load, Expr **offset, Expr **step)
{
    const Frame *frame = translator->frame;
    Context *ctx = frame->lowering->ctx;
    Expr *whole = load_offset(ctx, load);
    Expr *rest;
    Var *lane = frame->lane.index;
    if (lane && expr_uses(whole, lane) && index_split(ctx, whole, lane, step, &rest) &&
        (!load->tensor->is_swizzled || expr_is_int(*step, 1))) {
        *step = value_of(translator, *step);
        rest = value_of(translator, rest);
        if ((*step)->lanes == 1 && rest->lanes == 1) {
            *offset = expr_add(ctx, expr_mul(ctx, *step, translator->copy->base), rest);
            *offset = index_simplify(ctx, *offset);
            if (expr_is_int(*step, run_length(load)))
                return is_run(load) ? ACCESS_CONTIGUOUS : wide_access(frame, load);
            return expr_is_int(*step, 0) ? ACCESS_SCALAR : ACCESS_STRIDED;
        }
    }
    if (lane && stays_in_group(frame, load)) {
        Copy first = {translator->copy, .mask = expr_bool(ctx, true)};
        map_put(ctx, &first.values, expr_var(ctx, lane), translator->copy->base);
        *step = expr_int(ctx, 1);
        *offset = index_simplify(
            ctx, expr_rewrite(ctx, translate(frame, &first, whole), carry_digits, NULL));
        if ((*offset)->lanes == 1)
            return ACCESS_CONTIGUOUS;
    }
    *step = expr_int(ctx, 0);
    *offset = index_simplify(ctx, value_of(translator, whole));
    return (*offset)->lanes > 1 ? ACCESS_GATHERED : ACCESS_SCALAR;
}

/* A worker that only repeats another's work must not read what that one may be writing, even though
 * nothing would come of it. */
static Expr *may_read(const Translator *translator, const Tensor *tensor)
{
    const Frame *frame = translator->frame;
    Context *ctx = frame->lowering->ctx;
    if (frame->lowering->pass->workers == 1 || tensor->is_private)
        return expr_bool(ctx, true);
    if (tensor == frame->target)
        return expr_and(ctx, translator->copy->stores,
                        expr_binary(ctx, OP_EQ, frame->rank, expr_int(ctx, 0)));
    bool is_written = tensor->role != ROLE_LOCAL && map_get(&frame->lowering->versions, tensor);
    return is_written ? translator->copy->stores : expr_bool(ctx, true);
}

static Expr *read_of(Translator *translator, Expr *load, bool is_target)
{
    const Frame *frame = translator->frame;
    Context *ctx = frame->lowering->ctx;
    Expr *args[3];
    Access access = locate(translator, load, &args[0], &args[1]);
    args[0] = swizzled(frame->lowering, load->tensor, args[0]);
    if (access == ACCESS_GATHERED && load->tensor->values &&
        machine_has(frame->lowering->machine, CAN_SHUFFLE))
        return table_entries(
            ctx, load, args[0],
            expr_and(ctx, translator->copy->mask, guard_of(translator, load, access)));
    Expr *parts[2];
    if (access == ACCESS_GATHERED && !is_target &&
        is_indexed(translator, load, &parts[0], &parts[1])) {
        access = ACCESS_INDEXED;
        args[0] = parts[0];
        args[1] = parts[1];
    }
    Expr *mask = guard_of(translator, load, access);
    if (!is_target)
        mask = expr_and(ctx, mask, may_read(translator, load->tensor));
    int lanes = lanes_of(frame);
    /* Lanes that all store to one place, or that differ in their tests, still go one by one. */
    if (access == ACCESS_SCALAR && (mask->lanes > 1 || (is_target && lanes > 1)))
        access = ACCESS_STRIDED;
    if (access == ACCESS_SCALAR)
        lanes = 1;
    else if (!load->tensor->is_padded || access != ACCESS_CONTIGUOUS)
        mask = expr_and(ctx, translator->copy->mask, mask);
    args[2] = expr_is_int(mask, true) ? expr_bool(ctx, true) : expr_splat(ctx, mask, lanes);
    if (access == ACCESS_INDEXED && load->tensor->has_slack && expr_is_int(mask, true))
        access = ACCESS_NEARBY;
    Expr read = {OP_READ, load->type,  lanes,        3,
                 args,    (int)access, load->stored, .tensor = load->tensor};
    if (load->tensor->is_private)
        args[0] = private_variable(frame, &read);
    Expr *result = is_target ? NULL : read_from_chunk(frame->lowering, read);
    result = result ? result : memory_read(frame->lowering, read);
    return access == ACCESS_STRIDED && !is_target
               ? read_transposed(frame, translator->copy, load, result)
               : result;
}

Expr *value_in_copy(const Copy *copy, const Expr *expr)
{
    for (; copy; copy = copy->parent) {
        Expr *value = map_get(&copy->values, expr);
        if (value)
            return value;
    }
    return NULL;
}

static Expr *compute(Translator *translator, Expr *expr)
{
    Context *ctx = translator->frame->lowering->ctx;
    bool is_bound = expr->op == OP_VAR || expr->op == OP_REDUCE;
    Expr *known = is_bound || expr->op == OP_DOT ? value_in_copy(translator->copy, expr) : NULL;
    if (known || is_bound)
        return known ? known : expr;
    if (expr->op == OP_LOAD)
        return read_of(translator, expr, false);
    Expr *mask = expr->type == TYPE_BOOL ? compare_lanes(translator, expr, false) : NULL;
    if (mask)
        return mask;
    Expr **args = NEW_ARRAY(ctx, Expr *, expr->count);
    for (int i = 0; i < expr->count; i++)
        args[i] = value_of(translator, expr->args[i]);
    /* The range of an index may be all that rules out a zero divisor, and idle lanes are past it.
     */
    if ((expr->op == OP_QUOT || expr->op == OP_REM) && args[1]->lanes > 1 &&
        !expr_is_int(translator->copy->mask, true))
        args[1] = expr_binary(ctx, OP_MAX, args[1], expr_number(ctx, args[1]->type, 1));
    Expr *value = expr_rebuild(ctx, expr, args);
    if (value->op != OP_CALL)
        return with_clamps_merged(translator->frame->lowering, value);
    /* Workers past an edge compute on zeros too. */
    Expr *live = value->lanes > 1 ? translator->copy->mask : expr_bool(ctx, true);
    if (translator->frame->lowering->pass->workers > 1 &&
        translator->copy->stores->lanes <= value->lanes)
        live = expr_and(ctx, live, translator->copy->stores);
    if (expr_is_int(live, true))
        return value;
    return call_where(ctx, translator->frame->lowering->guarded, value, live);
}

static Expr *value_of(Translator *translator, Expr *expr)
{
    Expr *value = map_get(&translator->done, expr);
    if (!value) {
        value = compute(translator, expr);
        map_put(translator->frame->lowering->ctx, &translator->done, expr, value);
    }
    return value;
}

Expr *translate(const Frame *frame, Copy *copy, Expr *expr)
{
    Translator translator = {frame, copy};
    expr = value_of(&translator, expr);
    map_clear(frame->lowering->ctx, &translator.done);
    return expr;
}

Expr *translate_target(const Frame *frame, Copy *copy, Expr *target)
{
    return read_of(&(Translator){frame, copy}, target, true);
}

Exprs values_of_copies(const Frame *frame, Expr *value)
{
    Exprs values = {0};
    EACH (copy, frame->copies)
        PUSH(frame->lowering->ctx, values, translate(frame, *copy, value));
    place_all(frame->lowering, frame->scope, values);
    return values;
}
