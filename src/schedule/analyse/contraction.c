/* Recognising the sums that have the structure of a matrix product, and how their operands lie. */
#include "schedule/analyse/analyse.h"

enum { SHORTEST_SUM = 5 };

/* The most steps of a sum that its inner sums may take, for a K-block to hold whole rounds. */
enum { LONGEST_PERIOD = 128 };

static Expr *product_in(Expr *term)
{
    term = unnamed(term);
    if (term->op == OP_CONVERT && !type_is_float(term->type))
        term = unnamed(term->args[0]);
    if (term->op == OP_DOT)
        return term->args[2]->op == OP_CONST && !term->args[2]->value.bits ? term : NULL;
    return term->op == OP_MUL && term->type != TYPE_BOOL ? term : NULL;
}

Expr *contraction_term(Context *ctx, const Contraction *product, Expr *left, Expr *right)
{
    Expr *dot = product_in(product->sum->args[0]);
    if (dot->op != OP_DOT)
        return expr_mul(ctx, left, right);
    bool is_swapped = dot->args[0] != product->left;
    return expr_rebuild(
        ctx, dot, (Expr *[]){is_swapped ? right : left, is_swapped ? left : right, dot->args[2]});
}

static bool has_even_depth(Context *ctx, const Expr *sum)
{
    Range depth = reduction_range(sum);
    EACH (index, sum->args[2]->indices)
        if ((*index)->is_chunk)
            depth.end = expr_substitute(ctx, depth.end, *index, expr_int(ctx, 0));
    return is_fixed(ctx, depth);
}

bool is_sum(const Expr *expr)
{
    return expr->op == OP_REDUCE && expr->detail == REDUCE_SUM;
}

bool is_fixed_sum(Context *ctx, const Expr *expr)
{
    return is_sum(expr) && has_even_depth(ctx, expr);
}

bool find_contraction(Context *ctx, Ranges ranges, Expr *sum, Contraction *found)
{
    Expr *product = is_sum(sum) ? product_in(sum->args[0]) : NULL;
    if (!product || product->reduces || !has_even_depth(ctx, sum) ||
        (sum->args[2]->high < SHORTEST_SUM && product->op != OP_DOT) ||
        !expr_uses(product->args[0], sum->var) || !expr_uses(product->args[1], sum->var))
        return false;
    const Range *own[2] = {NULL, NULL};
    EACH (range, ranges)
        for (int side = 0; side < 2; side++)
            if (expr_uses(product->args[side], range->index) &&
                !expr_uses(product->args[!side], range->index))
                own[side] = range;
    if (!own[0] || !own[1])
        return false;
    int left = own[0] > own[1];
    *found =
        (Contraction){sum, product->args[left], product->args[!left], *own[left], *own[!left], 1};
    return true;
}

/* The sum of `left * right` over `range`. Products of small integers are added in 32 bits. */
Expr *contraction_sum(Context *ctx, const Contraction *product, Range range, Expr *left,
                      Expr *right)
{
    const Expr *term = product->sum->args[0];
    int64_t count = smaller_of(range_extent(ctx, range)->high, INT32_MAX);
    Expr *value = contraction_term(ctx, product, left, right);
    bool fits = value->type == TYPE_I32 && count > 0 && term->low > INT32_MIN / count &&
                term->high < INT32_MAX / count;
    value = expr_convert(ctx, fits ? TYPE_I32 : term->type, value);
    return expr_convert(ctx, term->type,
                        expr_reduce(ctx, REDUCE_SUM, range.index, range.start, range.end, value));
}

/* A sum of sums as one, whose index has theirs as its digits. */
static Expr *merged(Context *ctx, const Expr *sum)
{
    const Expr *inner = sum->args[0];
    Expr *zero = expr_int(ctx, 0);
    Range both = range_new(ctx, "k", zero,
                           expr_mul(ctx, expr_binary(ctx, OP_MAX, sum->args[2], zero),
                                    expr_binary(ctx, OP_MAX, inner->args[2], zero)));
    Expr *k = expr_var(ctx, both.index);
    Expr *run = expr_binary(ctx, OP_MAX, inner->args[2], expr_int(ctx, 1));
    Expr *term = expr_substitute(ctx, inner->args[0], sum->var, expr_binary(ctx, OP_QUOT, k, run));
    term = expr_substitute(ctx, term, inner->var, expr_binary(ctx, OP_REM, k, run));
    return expr_reduce(ctx, REDUCE_SUM, both.index, zero, both.end, term);
}

Expr *merged_sums(Context *ctx, Expr *sum)
{
    while (is_fixed_sum(ctx, sum) && is_fixed_sum(ctx, sum->args[0]))
        sum = merged(ctx, sum);
    return sum;
}

bool is_plain_load(Context *ctx, Expr *operand)
{
    operand = unnamed(operand);
    if (operand->op != OP_LOAD || operand->stored != operand->type || operand->detail)
        return false;
    EACH (index, operand->indices) {
        const Expr *step = load_step(ctx, operand, *index);
        if (!step || step->indices.count)
            return false;
    }
    return true;
}

/* How far the sum's index moves a load from where it starts, if that is the same everywhere. */
static Expr *offset_of_step(Context *ctx, Expr *left, Var *depth)
{
    left = unnamed(left);
    if (left->op != OP_LOAD || left->stored != left->type || left->detail || !left->count ||
        !expr_is_int(left->tensor->strides[left->count - 1], 1))
        return NULL;
    Expr *first = expr_substitute(ctx, left, depth, expr_int(ctx, 0));
    Expr *offset =
        index_simplify(ctx, expr_sub(ctx, load_offset(ctx, left), load_offset(ctx, first)));
    return first->op == OP_LOAD && offset->is_index && !offset->reads &&
                   offset->indices.count == 1 && expr_uses(offset, depth)
               ? offset
               : NULL;
}

/* Nested sums, as a convolution has, are merged if the left operand runs through them all, or can
 * be read in place by a table of offsets. Otherwise the innermost stays apart. */
bool find_nested_contraction(Context *ctx, Ranges axes, Expr *sum, Contraction *found)
{
    Expr *last = NULL;
    int64_t period = 1;
    while (is_fixed_sum(ctx, sum) && is_fixed_sum(ctx, sum->args[0])) {
        const Expr *end = sum->args[0]->args[2];
        period = end->op == OP_CONST && end->low > 0
                     ? period * smaller_of(end->low, LONGEST_PERIOD + 1)
                     : 0;
        period = period > LONGEST_PERIOD ? 0 : period;
        last = sum;
        sum = merged(ctx, sum);
    }
    if (!find_contraction(ctx, axes, sum, found))
        return false;
    if (!last || runs_along(ctx, found->left, sum->var, found->row.index)) {
        found->period = period ? period : 1;
        return true;
    }
    found->offset = runs_along(ctx, found->right, found->column.index, sum->var)
                        ? offset_of_step(ctx, found->left, sum->var)
                        : NULL;
    if (found->offset)
        return true;
    if (!find_contraction(ctx, axes, last->args[0], found))
        return false;
    found->outer = reduction_range(last);
    return true;
}

const char *name_after(Context *ctx, Expr *operand, const char *suffix)
{
    Exprs loads = expr_find(ctx, operand, OP_LOAD);
    return format_text(
        ctx, "%s_%s", loads.count ? loads.items[loads.count - 1]->tensor->name : "operand", suffix);
}

bool is_contiguous_in(Context *ctx, Expr *operand, Var *index)
{
    Exprs loads = expr_find(ctx, operand, OP_LOAD);
    EACH (load, loads)
        if (is_contiguous(ctx, *load, index))
            return true;
    return false;
}

/* Going by the loads that move with `other` too, and not by a scale for each row or column. */
bool runs_along(Context *ctx, Expr *operand, Var *index, const Var *other)
{
    Exprs loads = expr_find(ctx, operand, OP_LOAD);
    EACH (load, loads)
        if (expr_uses(*load, other) && is_contiguous(ctx, *load, index))
            return true;
    return false;
}

bool is_read_in_place(Context *ctx, Expr *left, Var *depth)
{
    left = unnamed(left);
    return left->op == OP_LOAD && left->stored == left->type && !left->detail &&
           is_contiguous(ctx, left, depth);
}
