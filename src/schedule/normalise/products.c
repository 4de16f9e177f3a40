/* Gives a sum of products the form of a matrix product, however it was spelled. Nested sums get
 * their longest index innermost, and factors are grouped by the indices that they use:
 *
 *     y[i, j] = sum(k: x[i, k] * w[k, j] * s[j])
 *
 * becomes
 *
 *     y[i, j] = sum(k: x[i, k] * w[k, j]) * s[j]
 *
 * Regrouping floats must change nothing but rounding. So wherever a number may leave the normal
 * range, the new form gives NaN, and a row with a NaN is computed again as it was written. */
#include "schedule/normalise/normalise.h"

#include <assert.h>
#include <float.h>
#include <math.h>

#include "ir/retry.h"

enum { MOST_FACTORS = 6 };

/* The same sums around another term. */
static Expr *with_term(Context *ctx, Expr *sum, Expr *term)
{
    Expr *inner = is_sum(sum->args[0]) ? with_term(ctx, sum->args[0], term) : term;
    return expr_rebuild(ctx, sum, (Expr *[]){inner, sum->args[1], sum->args[2]});
}

static Expr *term_of(Expr *sum)
{
    return is_sum(sum) ? term_of(sum->args[0]) : sum;
}

static bool is_product(Context *ctx, Ranges ranges, Expr *sum)
{
    Contraction found;
    return find_nested_contraction(ctx, ranges, sum, &found);
}

/* A CPU multiplies only along the innermost sum, unless the sums merge. */
static Expr *with_longest_innermost(Context *ctx, Ranges ranges, Expr *sum)
{
    Contraction found;
    if (!is_sum(sum->args[0]) ||
        (find_nested_contraction(ctx, ranges, sum, &found) && !found.outer.index))
        return sum;
    Ranges sums = {0};
    int longest = 0;
    for (Expr *inner = sum; is_sum(inner); inner = inner->args[0]) {
        PUSH(ctx, sums, reduction_range(inner));
        if (!has_one_size(ctx, reduction_range(inner)))
            return sum;
        longest = inner->args[2]->high >= sums.items[longest].end->high ? sums.count - 1 : longest;
    }
    assert(sums.count);
    Expr *moved = term_of(sum);
    for (int i = sums.count; i >= 0; i--) {
        Range range = sums.items[i == sums.count ? longest : i];
        if (i != longest)
            moved = expr_reduce(ctx, REDUCE_SUM, range.index, range.start, range.end, moved);
    }
    return is_product(ctx, ranges, moved) ? moved : sum;
}

/* ---- Grouping factors ---- */

enum { LEFT, RIGHT, OUTSIDE, SIDES };

typedef struct Grouping {
    Exprs sides[SIDES];
    int count;
    Vars summed;
    const Var *row, *column;
    bool bares; /* a scale is taken even off one side, to leave operands for tensor cores */
} Grouping;

static bool is_summed(const Grouping *grouping, const Expr *factor)
{
    EACH (index, grouping->summed)
        if (expr_uses(factor, *index))
            return true;
    return false;
}

static Expr *is_beyond(Context *ctx, Expr *x, double limit)
{
    return expr_less(ctx, expr_number(ctx, x->type, limit), expr_unary(ctx, OP_ABS, x));
}

static Expr *nan_if(Context *ctx, Expr *condition, Expr *x)
{
    return expr_select(ctx, condition, expr_number(ctx, x->type, NAN), x);
}

static Expr *is_not_zero(Context *ctx, Expr *x)
{
    return expr_binary(ctx, OP_NE, x, expr_number(ctx, x->type, 0));
}

/* NaN where it would not be a normal number. */
static Expr *reciprocal(Context *ctx, Expr *x)
{
    double limit = 1 / (x->type == TYPE_F64 ? DBL_MIN : FLT_MIN);
    return nan_if(ctx, is_beyond(ctx, x, limit),
                  expr_binary(ctx, OP_DIV, expr_number(ctx, x->type, 1), x));
}

/* Takes apart the products that mix the two sides, and their quotients by a scale. False if
 * something else mixes them. */
static bool sort_factors(Context *ctx, Grouping *grouping, Expr *factor)
{
    bool has_column = expr_uses(factor, grouping->column);
    bool is_outside = type_is_float(factor->type) && !is_summed(grouping, factor);
    bool mixes = has_column && expr_uses(factor, grouping->row);
    if (!is_outside && (mixes || grouping->bares)) {
        Expr *bare = unnamed(factor);
        bool is_scaled = bare->op == OP_DIV && !is_summed(grouping, bare->args[1]);
        if (bare->op == OP_MUL || is_scaled)
            return sort_factors(ctx, grouping, bare->args[0]) &&
                   sort_factors(ctx, grouping,
                                is_scaled ? reciprocal(ctx, bare->args[1]) : bare->args[1]);
        if (mixes)
            return false;
    }
    PUSH(ctx, grouping->sides[is_outside ? OUTSIDE : has_column ? RIGHT : LEFT], factor);
    return ++grouping->count <= MOST_FACTORS;
}

/* Whether its type keeps it far from both ends of the range of f32. */
static bool is_moderate(Expr *factor)
{
    factor = unnamed(factor);
    if (factor->op == OP_CONVERT)
        return factor->args[0]->type == TYPE_I32 && factor->args[0]->low >= -(1 << 16) &&
               factor->args[0]->high <= 1 << 16;
    return factor->op == OP_LOAD &&
           (factor->stored == TYPE_F16 || type_info[factor->stored].bytes == 1);
}

/* The product of one side's factors; NaN where that underflows, or where a factor is so large that
 * the product as written might overflow. */
static Expr *guarded_product(Context *ctx, const Grouping *grouping, Exprs factors)
{
    Type type = factors.items[0]->type;
    double largest =
        ldexp(1, ((type == TYPE_F64 ? DBL_MAX_EXP : FLT_MAX_EXP) - 8) / grouping->count);
    Expr *smallest = expr_number(ctx, type, type == TYPE_F64 ? DBL_MIN : FLT_MIN);
    Expr *product = NULL, *is_lost = expr_bool(ctx, false);
    bool is_safe = true;
    EACH (factor, factors) {
        is_safe &= is_moderate(*factor);
        if (!is_moderate(*factor))
            is_lost = expr_binary(ctx, OP_OR, is_lost, is_beyond(ctx, *factor, largest));
        Expr *next = product ? expr_mul(ctx, product, *factor) : *factor;
        if (product && !is_safe)
            is_lost = expr_binary(
                ctx, OP_OR, is_lost,
                expr_and(ctx, expr_less(ctx, expr_unary(ctx, OP_ABS, next), smallest),
                         expr_and(ctx, is_not_zero(ctx, product), is_not_zero(ctx, *factor))));
        product = next;
    }
    assert(product);
    return nan_if(ctx, is_lost, product);
}

static Expr *plain_product(Context *ctx, Exprs factors)
{
    Expr *product = NULL;
    EACH (factor, factors)
        product = !product ? *factor
                  : product->type == TYPE_I64
                      ? expr_arithmetic(ctx, OP_MUL, product, *factor, WRAPS_FREELY)
                      : expr_mul(ctx, product, *factor);
    return product;
}

/* The product of the two sides, if the source has that very multiplication. */
static Expr *written_pair(Context *ctx, const Grouping *grouping, Expr *term)
{
    const Exprs *sides = grouping->sides;
    Exprs products = expr_find(ctx, term, OP_MUL);
    EACH (product, products)
        for (int side = 0; side < 2 && sides[LEFT].count + sides[RIGHT].count == 2; side++)
            if ((*product)->args[side] == sides[LEFT].items[0] &&
                (*product)->args[!side] == sides[RIGHT].items[0])
                return *product;
    return NULL;
}

/* A sum that comes to zero is +0, whatever the sign of its scale. */
static Expr *scaled(Context *ctx, Expr *total, Expr *scale)
{
    return expr_add(ctx, expr_mul(ctx, total, scale), expr_number(ctx, total->type, 0));
}

/* Such scales cannot make an operand overflow, so it needs no guard. */
static bool only_shrinks(Exprs scales)
{
    EACH (scale, scales)
        if ((*scale)->op != OP_CONST || !(fabs((*scale)->value.real) <= 1))
            return false;
    return true;
}

/* Whether the result is so small that it would show an operand's underflow when it was scaled. */
static Expr *is_faint(Context *ctx, Expr *total, Expr *scale)
{
    return expr_and(ctx, expr_not(ctx, is_beyond(ctx, expr_mul(ctx, total, scale), 0x1p-60)),
                    expr_and(ctx, is_not_zero(ctx, total), is_not_zero(ctx, scale)));
}

/* Terms that underflow do no harm to a total that is far above them, or that is not scaled up. */
static Expr *float_sum(Context *ctx, const Grouping *grouping, Expr *sum)
{
    const Exprs *sides = grouping->sides;
    Expr *pair = written_pair(ctx, grouping, term_of(sum));
    bool is_moved = grouping->bares && !pair;
    if (is_moved && only_shrinks(sides[OUTSIDE]))
        pair = expr_mul(ctx, sides[LEFT].items[0], sides[RIGHT].items[0]);
    Expr *total = with_term(ctx, sum,
                            pair ? pair
                                 : expr_mul(ctx, guarded_product(ctx, grouping, sides[LEFT]),
                                            guarded_product(ctx, grouping, sides[RIGHT])));
    if (!sides[OUTSIDE].count)
        return total;
    if (pair && !is_moved && sides[OUTSIDE].count == 1)
        return scaled(ctx, total, sides[OUTSIDE].items[0]);
    Expr *scale = guarded_product(ctx, grouping, sides[OUTSIDE]);
    double tiny = ldexp(sum->type == TYPE_F64 ? DBL_MIN : FLT_MIN, 32);
    Expr *is_lost =
        expr_and(ctx, expr_not(ctx, is_beyond(ctx, total, tiny)), is_beyond(ctx, scale, 1));
    if (is_moved)
        is_lost = expr_binary(ctx, OP_OR, is_lost, is_faint(ctx, total, scale));
    return nan_if(ctx, is_lost, scaled(ctx, total, scale));
}

/* Integers wrap, so their factors regroup freely below the conversion to the sum's type. */
static Expr *integer_sum(Context *ctx, const Grouping *grouping, Expr *sum)
{
    Expr *product = expr_mul(ctx, plain_product(ctx, grouping->sides[LEFT]),
                             plain_product(ctx, grouping->sides[RIGHT]));
    return with_term(ctx, sum, expr_convert(ctx, sum->type, product));
}

static bool has_narrow_sides(const Grouping *grouping, Type type)
{
    const Exprs *sides = grouping->sides;
    return sides[OUTSIDE].count && sides[LEFT].count == 1 && sides[RIGHT].count == 1 &&
           is_exact_in(sides[LEFT].items[0], type) && is_exact_in(sides[RIGHT].items[0], type);
}

/* The sum as a matrix product over the grouping's two indices, or NULL. */
static Expr *regrouped_over(Context *ctx, Ranges ranges, Expr *sum, Grouping grouping)
{
    for (Expr *inner = sum; is_sum(inner); inner = inner->args[0])
        PUSH(ctx, grouping.summed, inner->var);
    Expr *term = unnamed(term_of(sum));
    bool is_float = type_is_float(term->type);
    if (!is_float && term->op == OP_CONVERT)
        term = term->args[0];
    if (term->reduces || term->is_index || term->type == TYPE_BOOL ||
        type_is_float(term->type) != is_float || !sort_factors(ctx, &grouping, term) ||
        !grouping.sides[LEFT].count || !grouping.sides[RIGHT].count)
        return NULL;
    if (grouping.bares && !has_narrow_sides(&grouping, TYPE_F16) &&
        !has_narrow_sides(&grouping, TYPE_BF16))
        return NULL;
    Expr *plain = integer_sum(ctx, &grouping, sum);
    if (!is_product(ctx, ranges, plain))
        return NULL;
    return is_float ? float_sum(ctx, &grouping, sum) : plain;
}

static Expr *regrouped(Context *ctx, Ranges ranges, Expr *sum, bool bares)
{
    Expr *found = NULL;
    for (int column = ranges.count - 1; column > 0; column--)
        for (int row = column - 1; row >= 0 && !found; row--)
            if (ranges.items[row].end->high > MOST_CHANNELS &&
                ranges.items[column].end->high > MOST_CHANNELS)
                found = regrouped_over(ctx, ranges, sum,
                                       (Grouping){.row = ranges.items[row].index,
                                                  .column = ranges.items[column].index,
                                                  .bares = bares});
    return found;
}

/* A better form of a sum that uses all the ranges, or NULL. */
static Expr *better_sum(const Scheduler *s, Ranges ranges, Expr *sum)
{
    bool may_be_narrow =
        sum->type == TYPE_F32 && machine_multiply(s->machine, TYPE_F16, LAYOUT_FRAGMENTS);
    Expr *narrow = may_be_narrow ? regrouped(s->ctx, ranges, sum, true) : NULL;
    return narrow || is_product(s->ctx, ranges, sum) ? narrow
                                                     : regrouped(s->ctx, ranges, sum, false);
}

void add_guarded(Context *ctx, Block *out, Stmt written, Expr *value, Expr *suspect)
{
    Stmt fast = written;
    fast.value = nan_if(ctx, suspect, value);
    if (expr_is_int(suspect, false))
        block_add(ctx, out, fast);
    else
        add_with_retry(ctx, out, fast, written);
}

static bool can_retry(Context *ctx, Stmt *stmt)
{
    Type stored = stmt->target->stored;
    return type_is_float(stored) && type_info[stored].bytes > 1 && !stmt->target->detail &&
           can_run_twice(ctx, stmt);
}

static Expr *is_not_finite(Context *ctx, Expr *x)
{
    return expr_not(
        ctx, expr_less(ctx, expr_unary(ctx, OP_ABS, x), expr_number(ctx, x->type, INFINITY)));
}

/* Gives the load of a temporary that holds a regrouped sum. */
static Expr *stored_total(Context *ctx, Block *out, Stmt stmt, Expr *sum, Expr *better)
{
    stmt.target = tensor_over(ctx, "total", ROLE_TEMPORARY, sum->type, stmt.ranges);
    stmt.value = sum;
    stmt.mode = STORE_SET;
    add_guarded(ctx, out, stmt, better, is_not_finite(ctx, better));
    return stmt.target;
}

Expr *guard_sum(Context *ctx, Block *out, const Stmt *stmt, Expr *sum, Expr *better, Expr **suspect)
{
    if (!can_retry(ctx, (Stmt *)stmt))
        return stored_total(ctx, out, *stmt, sum, better);
    *suspect = expr_binary(ctx, OP_OR, *suspect, is_not_finite(ctx, better));
    return better;
}

static void add_normalised(Scheduler *s, Block *out, Stmt stmt)
{
    Context *ctx = s->ctx;
    Exprs reductions = {0};
    outer_reductions(ctx, stmt.value, &(Map){0}, &reductions);
    Rewriter rewriter = {ctx};
    Expr *suspect = expr_bool(ctx, false);
    EACH (item, reductions) {
        Expr *sum = *item, *better = NULL;
        if (is_sum(sum) && !s->is_gpu)
            sum = with_longest_innermost(ctx, stmt.ranges, sum);
        if (is_sum(sum) && sum->indices.count == stmt.ranges.count)
            better = better_sum(s, stmt.ranges, sum);
        if (better && type_is_float(sum->type))
            better = guard_sum(ctx, out, &stmt, sum, better, &suspect);
        map_put(ctx, &rewriter.done, *item, better ? better : sum);
    }
    add_guarded(ctx, out, stmt, rewrite(&rewriter, stmt.value), suspect);
}

Block normalise_products(Scheduler *s, Block block)
{
    Block out = {0};
    EACH (stmt, block) {
        if (is_over_a_box(s->ctx, *stmt) && (*stmt)->value->reduces)
            add_normalised(s, &out, **stmt);
        else
            PUSH(s->ctx, out, *stmt);
    }
    return out;
}
