/* Finds the sums of products of small integers, and has dot instructions do them. Only the ranges
 * of the operands count, so a quantised format needs no more than the formula that unpacks it.
 *
 * Integer results are exact: whatever is regrouped here has been shown not to wrap. Where float
 * scales are taken out of a sum, a row that comes out NaN is computed again as it was written. */
#include "schedule/normalise/dots.h"

#include "ir/retry.h"
#include "ir/runs.h"

/* Of a sum, in terms. A shorter innermost one gives its place to a longer one around it. */
enum { SHORTEST_SUM = 3, SHORTEST_PLAIN_SUM = 8, LONG_ENOUGH = 16, LONGEST_GROUP = 128 };

typedef struct Finder {
    Scheduler *s;
    Block *out;
    const Stmt *stmt;
    Vars columns; /* of the latest sum that got dots; none before that */
    bool moves_floats;
} Finder;

static bool reads_structs(Context *ctx, Expr *operand)
{
    Exprs loads = expr_find(ctx, operand, OP_LOAD);
    EACH (load, loads)
        if ((*load)->tensor->whole && (*load)->tensor->whole->layout)
            return true;
    return false;
}

static Vars own_indices(const Finder *finder, const Expr *operand, const Expr *other)
{
    Vars own = {0};
    const Expr *target = finder->stmt->target;
    for (int d = 0; d < target->count; d++)
        EACH (index, target->args[d]->indices)
            if (expr_uses(operand, *index) && !expr_uses(other, *index))
                PUSH(finder->s->ctx, own, *index);
    return own;
}

/* Its claim to be the right operand: by its layout, and then by moving the target's last subscript.
 */
static int claim_of(const Finder *finder, Expr *operand, const Expr *other)
{
    Context *ctx = finder->s->ctx;
    const Expr *target = finder->stmt->target;
    Vars own = own_indices(finder, operand, other);
    int d = target->count;
    while (own.count && !expr_uses(target->args[d - 1], own.items[own.count - 1]))
        d--;
    int layout = 2 * reads_interleaved(ctx, operand) + reads_structs(ctx, operand);
    return own.count ? layout * (MAX_RANK + 1) + d : 0;
}

static bool is_summed(const IntegerSum *sum, const Expr *expr)
{
    return uses_ranges(expr, sum->outer) || expr_uses(expr, sum->depth.index);
}

static bool is_byte(Context *ctx, Expr *integer)
{
    Bounds bounds = bounds_by_bits(ctx, integer);
    return bounds.low < 0 ? bounds.low >= INT8_MIN && bounds.high <= INT8_MAX
                          : bounds.high <= UINT8_MAX;
}

/* Of an operand that is a number less a zero point: gives the number, or else NULL. Where it is 0
 * past an edge, the number there is the zero point. */
static Expr *without_zero_point(const IntegerSum *sum, Expr *operand, Expr **zero_point)
{
    Context *ctx = sum->s->ctx;
    Expr *const *args = (operand = unnamed(operand))->args;
    if (operand->op == OP_SELECT && expr_is_int(args[2], 0)) {
        Expr *inside = without_zero_point(sum, args[1], zero_point);
        return inside ? expr_select(ctx, args[0], inside, *zero_point) : NULL;
    }
    if ((operand->op != OP_SUB && operand->op != OP_ADD) || is_summed(sum, args[1]) ||
        !type_info[operand->type].is_signed || magnitude_of(ctx, args[1]) > UINT16_MAX)
        return NULL;
    *zero_point = operand->op == OP_SUB ? args[1] : expr_unary(ctx, OP_NEG, args[1]);
    return args[0];
}

/* A second pass over the right operand would then cost more than multiplying in 16 bits. */
static bool is_one_row(const IntegerSum *sum)
{
    EACH (range, sum->around)
        if (range->end->high > 1 && expr_uses(sum->left, range->index) &&
            !expr_uses(sum->right, range->index))
            return false;
    return true;
}

/* sum((a - z) * b) is sum(a * b) - z * sum(b), which leaves bytes to the instruction. */
static Expr *with_zero_points_apart(IntegerSum sum)
{
    Context *ctx = sum.s->ctx;
    Expr *zero_point = NULL, *others = NULL;
    Expr *left = is_byte(ctx, sum.left) ? NULL : without_zero_point(&sum, sum.left, &zero_point);
    if (left && is_byte(ctx, left)) {
        Expr *direct = is_one_row(&sum) ? sum_by_dots(&sum) : NULL;
        if (direct)
            return direct;
        IntegerSum ones = sum;
        ones.left = expr_number(ctx, TYPE_I32, 1);
        ones.has_rows = false;
        sum.left = left;
        others = reads_interleaved(ctx, sum.right) ? with_zero_points_apart(ones) : NULL;
        others = others ? others : plain_sum(&sum, sum.right);
    } else {
        Expr *right = without_zero_point(&sum, sum.right, &zero_point);
        if (!right || zero_point->op == OP_CONST || !is_byte(ctx, right))
            return sum_by_dots(&sum);
        sum.right = right;
        others = plain_sum(&sum, sum.left);
    }
    Expr *total = with_zero_points_apart(sum);
    Expr *taken = exactly(ctx, OP_MUL, exactly(ctx, OP_SUB, expr_int(ctx, 0), zero_point), others);
    return total ? exactly(ctx, OP_ADD, taken, total) : NULL;
}

static Expr *rewritten(Finder *finder, Expr *reduction, Ranges around);

/* A factor such as scale[k // 16] is a scale once the sum is cut into groups of 16. */
static Expr *in_groups(Finder *finder, const IntegerSum *sum, Expr *term, Ranges around)
{
    Context *ctx = finder->s->ctx;
    for (int64_t length = LONGEST_GROUP; length >= SHORTEST_PLAIN_SUM; length /= 2) {
        if (!index_is_multiple(ctx, sum->depth.end, length))
            continue;
        Expr *zero = expr_int(ctx, 0);
        Range groups = range_new(ctx, "group", zero, index_divided(ctx, sum->depth.end, length));
        Range within = range_new(ctx, sum->depth.index->name, zero, expr_int(ctx, length));
        Expr *start = expr_mul(ctx, expr_var(ctx, groups.index), within.end);
        Expr *cut = at_depth(sum, term, expr_add(ctx, start, expr_var(ctx, within.index)));
        if (factors_of(ctx, cut, within.index).varying.count != 2)
            continue;
        cut = expr_reduce(ctx, REDUCE_SUM, within.index, zero, within.end, cut);
        return rewritten(finder, expr_reduce(ctx, REDUCE_SUM, groups.index, zero, groups.end, cut),
                         around);
    }
    return NULL;
}

static bool can_be_staged(Context *ctx, Expr *term, Ranges ranges)
{
    EACH (range, ranges)
        if (!has_one_size(ctx, *range))
            return false;
    return ranges.count < MAX_RANK && !calls_users_loop(ctx, term);
}

/* Takes the index to multiply along out of `outer`. */
static void choose_depth(IntegerSum *sum)
{
    Range *ranges = sum->outer.items;
    int last = --sum->outer.count, chosen = last;
    for (int i = 0; i < last && ranges[last].end->high < LONG_ENOUGH; i++)
        chosen = ranges[i].end->high > ranges[chosen].end->high ? i : chosen;
    sum->depth = ranges[chosen];
    for (int i = chosen; i < last; i++)
        ranges[i] = ranges[i + 1];
}

/* For sums directly inside each other, with no reduction in their term; otherwise gives NULL. */
static Expr *by_dots(Finder *finder, Expr *reduction, Ranges around)
{
    Context *ctx = finder->s->ctx;
    Block copies = {0};
    IntegerSum sum = {finder->s,
                      &copies,
                      {around.items, around.count, around.count},
                      .is_scaled = around.count > finder->stmt->ranges.count};
    Expr *term = reduction;
    for (; is_sum(term); term = term->args[0]) {
        PUSH(ctx, sum.outer, reduction_range(term));
        PUSH(ctx, sum.around, reduction_range(term));
    }
    if (!sum.outer.count || (term->type != TYPE_I64 && term->type != TYPE_F32) || term->reduces ||
        !can_be_staged(ctx, term, sum.around))
        return NULL;
    choose_depth(&sum);
    bool is_plain = !sum.is_scaled && !sum.outer.count;
    if (sum.depth.end->high < (is_plain ? SHORTEST_PLAIN_SUM : SHORTEST_SUM))
        return NULL;
    Factors factors = factors_of(ctx, term, sum.depth.index);
    if (factors.varying.count != 2 && !sum.outer.count)
        return in_groups(finder, &sum, term, around);
    if (factors.varying.count != 2 || is_summed(&sum, factors.scale))
        return NULL;
    EACH (factor, factors.floats)
        if (is_summed(&sum, *factor))
            return NULL;
    Expr **pair = factors.varying.items;
    int right = claim_of(finder, pair[1], pair[0]) >= claim_of(finder, pair[0], pair[1]);
    sum.left = pair[!right];
    sum.right = pair[right];
    sum.columns = own_indices(finder, sum.right, sum.left);
    sum.has_rows = own_indices(finder, sum.left, sum.right).count;
    Expr *total = sum.columns.count ? with_zero_points_apart(sum) : NULL;
    if (!total)
        return NULL;
    total = expr_convert(ctx, term->type, exactly(ctx, OP_MUL, factors.scale, total));
    if (factors.floats.count)
        total = expr_mul(ctx, float_scale(ctx, factors.floats), total);
    /* A sum that comes to zero is +0, whatever the sign of its scale. */
    if (factors.floats.count && !sum.is_scaled)
        total = expr_add(ctx, total, expr_number(ctx, TYPE_F32, 0));
    APPEND(ctx, *finder->out, copies);
    finder->columns = sum.columns;
    finder->moves_floats |= factors.floats.count > 0;
    return total;
}

static Expr *with_dots(Finder *finder, Expr *value, Ranges around)
{
    Context *ctx = finder->s->ctx;
    Exprs reductions = {0};
    outer_reductions(ctx, value, &(Map){0}, &reductions);
    Rewriter rewriter = {ctx};
    EACH (reduction, reductions)
        map_put(ctx, &rewriter.done, *reduction, rewritten(finder, *reduction, around));
    return rewrite(&rewriter, value);
}

static Expr *rewritten(Finder *finder, Expr *reduction, Ranges around)
{
    Context *ctx = finder->s->ctx;
    Expr *total = by_dots(finder, reduction, around);
    if (total || !is_sum(reduction) || !reduction->args[0]->reduces)
        return total ? total : reduction;
    around.capacity = around.count;
    PUSH(ctx, around, reduction_range(reduction));
    Expr *args[] = {with_dots(finder, reduction->args[0], around), reduction->args[1],
                    reduction->args[2]};
    return expr_rebuild(ctx, reduction, args);
}

static Expr *in_statement(Scheduler *s, Block *out, const Stmt *stmt, Expr *reduction,
                          Expr **suspect)
{
    Context *ctx = s->ctx;
    Block copies = {0};
    Finder finder = {s, &copies, stmt};
    Expr *value = rewritten(&finder, reduction, stmt->ranges);
    if (!finder.columns.count || (finder.moves_floats && reduction->type != TYPE_F32))
        return reduction;
    APPEND(ctx, *out, copies);
    value = with_fresh_indices(ctx, in_32_bits(ctx, value));
    value = with_row_scales_ahead(s, out, value, stmt->ranges, finder.columns);
    Exprs loads = expr_find(ctx, value, OP_LOAD);
    EACH (load, loads)
        if (is_run(*load))
            map_add(ctx, &s->carried, (*load)->tensor);
    return finder.moves_floats ? guard_sum(ctx, out, stmt, reduction, value, suspect) : value;
}

static void add_with_dots(Scheduler *s, Block *out, const Stmt *stmt)
{
    Context *ctx = s->ctx;
    Exprs reductions = {0};
    outer_reductions(ctx, stmt->value, &(Map){0}, &reductions);
    Rewriter rewriter = {ctx};
    Expr *suspect = expr_bool(ctx, false);
    EACH (reduction, reductions)
        map_put(ctx, &rewriter.done, *reduction, in_statement(s, out, stmt, *reduction, &suspect));
    Expr *value = rewrite(&rewriter, stmt->value);
    if (value != stmt->value)
        value = with_low_bits_only(ctx, value);
    add_guarded(ctx, out, *stmt, value, suspect);
}

Block normalise_dots(Scheduler *s, Block block)
{
    if (!machine_next_multiply(s->machine, NULL, LAYOUT_RUNS))
        return block;
    Block out = {0};
    block = with_narrow_operands(s, with_steps_inlined(s, block));
    EACH (stmt, block) {
        if (is_over_a_box(s->ctx, *stmt) && (*stmt)->value->reduces && !is_scatter(s->ctx, *stmt))
            add_with_dots(s, &out, *stmt);
        else
            PUSH(s->ctx, out, *stmt);
    }
    return out;
}
