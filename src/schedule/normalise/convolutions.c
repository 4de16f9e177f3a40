/* Gives a convolution the form of a matrix product. On a CPU its input is first copied with the
 * padding that it implies, so that the product reads it in place and tests no subscript:
 *
 *     y[i, f] = sum(u < 3, c: x[i + u - 1, c] * w[u, c, f])        with an edge
 *
 * becomes
 *
 *     x_padded[p < N + 2, c] = x[p - 1, c]
 *     y[i, f] = sum(u < 3, c: x_padded[i + u, c] * w[u, c, f])
 */
#include "schedule/normalise/normalise.h"

#include "ir/retry.h"

/* Of nested sums, one of a single term adds nothing. */
static Expr *without_single_terms(Rewriter *rewriter, Expr *sum)
{
    Context *ctx = rewriter->ctx;
    if (!is_sum(sum) || !is_sum(sum->args[0]))
        return sum;
    Expr *inner = sum->args[0];
    if (expr_is_int(sum->args[2], 1))
        return expr_substitute(ctx, inner, sum->var, sum->args[1]);
    if (!expr_is_int(inner->args[2], 1))
        return sum;
    Expr *term = expr_substitute(ctx, inner->args[0], inner->var, inner->args[1]);
    return expr_rebuild(ctx, sum, (Expr *[]){term, sum->args[1], sum->args[2]});
}

/* The target's dimension that an index moves; a larger step there comes first. */
static int place_in(Context *ctx, const Expr *target, Var *index)
{
    Expr *step, *rest;
    for (int d = 0; d < target->count; d++)
        if (expr_uses(target->args[d], index))
            return 2 * d +
                   (index_split(ctx, target->args[d], index, &step, &rest) && expr_is_int(step, 1));
    return 2 * target->count;
}

/* The ranges go in the order of the target's subscripts, less those that only add 0 to one. */
static void order_ranges(Context *ctx, Stmt *stmt)
{
    Ranges ranges = stmt->ranges, ordered = {0};
    for (int place = 0; place <= 2 * stmt->target->count; place++)
        EACH (range, ranges)
            if (place_in(ctx, stmt->target, range->index) == place)
                PUSH(ctx, ordered, *range);
    stmt->ranges = (Ranges){0};
    EACH (range, ordered) {
        if (!expr_is_int(range->end, 1) || axis_position(stmt->target, range->index) >= 0)
            PUSH(ctx, stmt->ranges, *range);
        else
            *stmt = *substitute_in(ctx, (Block){&stmt, 1, 1}, range->index, range->start).items[0];
    }
}

static bool is_affine(Context *ctx, Expr *expr)
{
    Expr *step, *rest;
    EACH (index, expr->indices)
        if (!index_split(ctx, expr, *index, &step, &rest) || step->indices.count)
            return false;
    return expr->is_index && !expr->reads;
}

/* The affine parts of a subscript, which may be inside a clamp or a test. */
static void find_positions(Context *ctx, Expr *expr, Exprs *positions)
{
    if (!expr->indices.count || exprs_have(*positions, expr))
        return;
    if (is_affine(ctx, expr))
        PUSH(ctx, *positions, expr);
    else
        for (int i = expr->op == OP_SELECT; i < expr->count; i++)
            find_positions(ctx, expr->args[i], positions);
}

/* `operand` with `at` in the place of `position`, however a test of it is written. */
static Expr *moved_to(Context *ctx, Expr *operand, Expr *position, Expr *at)
{
    Rewriter rewriter = {ctx, for_any_operands};
    map_put(ctx, &rewriter.done, position, at);
    Expr *step, *rest;
    EACH (index, position->indices) {
        if (index_split(ctx, position, *index, &step, &rest) && expr_is_int(step, 1)) {
            map_put(ctx, &rewriter.done, expr_var(ctx, *index), expr_sub(ctx, at, rest));
            break;
        }
    }
    return expr_rewrite(ctx, rewrite(&rewriter, operand), in_normal_form, NULL);
}

Expr *padded_copy(Context *ctx, Block *out, Expr *operand, Ranges around)
{
    Expr *value = expr_rewrite(ctx, operand, in_normal_form, NULL);
    Exprs loads = expr_find(ctx, value, OP_LOAD), positions = {0};
    for (int i = loads.count - 1; i >= 0; i--)
        for (int d = 0; d < loads.items[i]->count; d++)
            find_positions(ctx, loads.items[i]->args[d], &positions);
    Ranges ranges = {0};
    Expr *subscripts[MAX_RANK];
    int windows = 0;
    EACH (item, positions) {
        Expr *position = *item;
        Expr *low = index_extreme(ctx, position, around, false);
        Expr *high = index_extreme(ctx, position, around, true);
        if (!low || !high || ranges.count == MAX_RANK)
            return operand;
        Expr *count =
            index_simplify(ctx, expr_add(ctx, expr_sub(ctx, high, low), expr_int(ctx, 1)));
        Range range = range_new(ctx, position->indices.items[0]->name, expr_int(ctx, 0), count);
        subscripts[ranges.count] = index_simplify(ctx, expr_sub(ctx, position, low));
        PUSH(ctx, ranges, range);
        if (position->op != OP_VAR)
            value = with_checked_loads(ctx, value, position->indices);
        value = moved_to(ctx, value, position, expr_add(ctx, expr_var(ctx, range.index), low));
        windows += position->indices.count > 1;
        if (!has_one_size(ctx, range))
            return operand;
    }
    EACH (range, around)
        windows *= !expr_uses(value, range->index);
    if (!windows || calls_users_loop(ctx, value))
        return operand;
    Expr *copy =
        tensor_over(ctx, name_after(ctx, operand, "padded"), ROLE_TEMPORARY, value->type, ranges);
    add_afresh(ctx, out,
               (Stmt){STMT_ASSIGN, operand->position, ranges, .target = copy, .value = value});
    return expr_load(ctx, copy->tensor, subscripts, 0);
}

static Expr *with_padded_input(Scheduler *s, Block *out, const Stmt *stmt, Expr *sum)
{
    Context *ctx = s->ctx;
    Ranges around = {stmt->ranges.items, stmt->ranges.count, stmt->ranges.count};
    Expr *product = sum;
    for (; is_sum(product); product = product->args[0])
        PUSH(ctx, around, reduction_range(product));
    Contraction found;
    product = unnamed(product);
    product = product->op == OP_CONVERT ? unnamed(product->args[0]) : product;
    if (!find_nested_contraction(ctx, stmt->ranges, sum, &found))
        return sum;
    Expr *left = product->args[!expr_uses(product->args[0], found.row.index)];
    if (is_plain_load(ctx, left))
        return sum;
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, left, padded_copy(ctx, out, left, around));
    return rewrite(&rewriter, sum);
}

/* So that a copy is hardly larger than what is read of it. */
static bool takes_short_steps(Context *ctx, Expr *load)
{
    Exprs positions = {0};
    for (int d = 0; d < load->count; d++)
        find_positions(ctx, load->args[d], &positions);
    Expr *step, *rest;
    EACH (position, positions)
        EACH (index, (*position)->indices)
            if (!index_split(ctx, *position, *index, &step, &rest) || step->low < -2 ||
                step->high > 2)
                return false;
    return true;
}

/* Whether a window slides along the last subscript, past a mirrored or wrapped edge. Vectors at
 * such an edge are gathered, which costs more for each term than copying the whole row does. */
static bool gathers_at_edges(Context *ctx, Expr *load)
{
    Expr *last = load->count ? load->args[load->count - 1] : load;
    return load->tensor->role == ROLE_INPUT && !load->tensor->values && last->indices.count > 1 &&
           expr_find(ctx, last, OP_MOD).count && !last->reads && takes_short_steps(ctx, load);
}

static Expr *with_padded_edges(Context *ctx, Block *out, const Stmt *stmt, Expr *reduction)
{
    Ranges around = {stmt->ranges.items, stmt->ranges.count, stmt->ranges.count};
    Expr *term = reduction;
    for (; term->op == OP_REDUCE; term = term->args[0])
        PUSH(ctx, around, reduction_range(term));
    Rewriter rewriter = {ctx};
    Exprs loads = term->reduces ? (Exprs){0} : expr_find(ctx, term, OP_LOAD);
    EACH (load, loads)
        if (gathers_at_edges(ctx, *load))
            map_put(ctx, &rewriter.done, *load, padded_copy(ctx, out, *load, around));
    return rewrite(&rewriter, reduction);
}

/* A GPU's tiles are copied element by element, so its sums become one whatever their subscripts. */
static Expr *as_one_sum(Context *ctx, const Stmt *stmt, Expr *sum)
{
    Contraction found;
    Expr *one = merged_sums(ctx, sum);
    return find_contraction(ctx, stmt->ranges, one, &found) ? one : sum;
}

Block normalise_convolutions(Scheduler *s, Block block)
{
    Context *ctx = s->ctx;
    Block out = {0};
    EACH (item, block) {
        Stmt stmt = **item;
        if (is_over_a_box(ctx, &stmt) && stmt.value->reduces && !is_scatter(ctx, &stmt)) {
            order_ranges(ctx, &stmt);
            stmt.value = expr_rewrite(ctx, stmt.value, without_single_terms, NULL);
            Exprs reductions = {0};
            outer_reductions(ctx, stmt.value, &(Map){0}, &reductions);
            Rewriter rewriter = {ctx};
            EACH (found, reductions) {
                Expr *sum = *found;
                if (is_sum(sum))
                    sum = s->is_gpu ? as_one_sum(ctx, &stmt, sum)
                                    : with_padded_input(s, &out, &stmt, sum);
                if (sum == *found && has_vectors(s))
                    sum = with_padded_edges(ctx, &out, &stmt, sum);
                map_put(ctx, &rewriter.done, *found, sum);
            }
            stmt.value = rewrite(&rewriter, stmt.value);
        }
        block_add(ctx, &out, stmt);
    }
    return out;
}
