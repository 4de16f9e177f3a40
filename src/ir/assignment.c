/* Questions about an assignment over ranges, and pieces for making new ones. */
#include "ir/assignment.h"

#include <stdlib.h>

int axis_position(const Expr *load, const Var *axis)
{
    for (int d = 0; d < load->count; d++)
        if (load->args[d]->op == OP_VAR && load->args[d]->var == axis)
            return d;
    return -1;
}

bool is_fixed(Context *ctx, Range range)
{
    return expr_is_int(range.start, 0) && is_known_on_entry(ctx, range.end);
}

bool has_one_size(Context *ctx, Range range)
{
    return is_fixed(ctx, range) && !uses_turns(ctx, range.end);
}

Expr *tensor_over(Context *ctx, const char *name, Role role, Type type, Ranges ranges)
{
    Expr **dims = NEW_ARRAY(ctx, Expr *, ranges.count);
    Expr **subscripts = NEW_ARRAY(ctx, Expr *, ranges.count);
    for (int d = 0; d < ranges.count; d++) {
        dims[d] = expr_binary(ctx, OP_MAX, ranges.items[d].end, expr_int(ctx, 0));
        subscripts[d] = expr_var(ctx, ranges.items[d].index);
    }
    return expr_load(ctx, tensor_new(ctx, name, role, type, ranges.count, dims), subscripts, 0);
}

bool sets_every_element(Context *ctx, const Stmt *stmt)
{
    const Expr *target = stmt->target;
    if (stmt->mode != STORE_SET || target->count != stmt->ranges.count)
        return false;
    EACH (range, stmt->ranges) {
        int d = axis_position(target, range->index);
        Expr *count = expr_binary(ctx, OP_MAX, range->end, expr_int(ctx, 0));
        if (d < 0 || !(index_equal(ctx, target->tensor->dims[d], range->end) ||
                       index_equal(ctx, target->tensor->dims[d], count)))
            return false;
    }
    return true;
}

/* Whether the subscript tells `index` apart: it is the only one of the statement's there, or the
 * two count like digits, as in 32 * b + k. */
static bool shows_index(Context *ctx, const Stmt *stmt, Expr *subscript, const Var *index)
{
    Range ranges[2];
    Expr *steps[2];
    int count = 0;
    EACH (range, stmt->ranges) {
        Expr *step;
        Expr *rest;
        if (!expr_uses(subscript, range->index))
            continue;
        if (count == 2 || !index_split(ctx, subscript, range->index, &step, &rest) ||
            !step->is_index)
            return false;
        ranges[count] = *range;
        steps[count++] = step;
    }
    if (!expr_uses(subscript, index) || count < 2)
        return count == 1 && ranges[0].index == index && steps[0]->op == OP_CONST && steps[0]->low;
    for (int inner = 0; inner < 2; inner++) {
        const Expr *small = steps[inner], *large = steps[!inner];
        if (small->op != OP_CONST || small->low == 0)
            continue;
        if (large->op == OP_CONST && large->low &&
            ranges[inner].end->high <= llabs(large->low) / llabs(small->low))
            return true;
        if (small->low == 1 && index_equal(ctx, steps[!inner], ranges[inner].end) &&
            is_fixed(ctx, ranges[inner]))
            return true;
    }
    return false;
}

bool determines(Context *ctx, const Stmt *stmt, const Var *index)
{
    const Expr *target = stmt->target;
    for (int d = 0; d < target->count; d++)
        if (!expr_is_int(target->tensor->strides[d], 0) &&
            shows_index(ctx, stmt, target->args[d], index))
            return true;
    return false;
}

bool is_scatter(Context *ctx, const Stmt *stmt)
{
    EACH (range, stmt->ranges)
        if (!determines(ctx, stmt, range->index))
            return true;
    return false;
}

static Expr *check_load(Rewriter *rewriter, Expr *expr)
{
    const Vars *indices = rewriter->data;
    if (expr->op != OP_LOAD)
        return expr;
    int checked = expr->detail;
    for (int d = 0; d < expr->count; d++)
        EACH (index, *indices)
            checked |= expr_uses(expr->args[d], *index) << d;
    return load_checked(rewriter->ctx, expr, checked);
}

Expr *with_checked_loads(Context *ctx, Expr *expr, Vars indices)
{
    return indices.count ? expr_rewrite(ctx, expr, check_load, &indices) : expr;
}

Expr *for_any_operands(Rewriter *rewriter, Expr *expr)
{
    if (expr->op != OP_QUOT && expr->op != OP_REM)
        return expr;
    return expr_binary(rewriter->ctx, expr->op == OP_QUOT ? OP_FLOORDIV : OP_MOD, expr->args[0],
                       expr->args[1]);
}

bool calls_users_loop(Context *ctx, Expr *expr)
{
    Exprs calls = expr_find(ctx, expr, OP_CALL);
    EACH (call, calls)
        if (!(*call)->function->is_library && (*call)->function->bulk.has_loop)
            return true;
    return false;
}

Expr *in_range(Context *ctx, const Expr *load)
{
    Expr *all = expr_bool(ctx, true);
    for (int d = 0; d < load->count; d++) {
        if (load->detail >> d & 1) {
            all = expr_and(ctx, all, expr_binary(ctx, OP_LE, expr_int(ctx, 0), load->args[d]));
            all = expr_and(ctx, all, expr_less(ctx, load->args[d], load->tensor->dims[d]));
        }
    }
    return all;
}

/* A reduction may hold one with its own index, so those are renamed before anything else. */
void add_afresh(Context *ctx, Block *block, Stmt stmt)
{
    Rewriter rename = {ctx};
    Ranges ranges = {0};
    EACH (range, stmt.ranges) {
        Expr *end = rewrite(&rename, with_fresh_indices(ctx, range->end));
        Range fresh = range_like(ctx, *range, end);
        map_put(ctx, &rename.done, expr_var(ctx, range->index), expr_var(ctx, fresh.index));
        PUSH(ctx, ranges, fresh);
    }
    stmt.ranges = ranges;
    stmt.target = rewrite(&rename, with_fresh_indices(ctx, stmt.target));
    stmt.value = rewrite(&rename, with_fresh_indices(ctx, stmt.value));
    map_clear(ctx, &rename.done);
    block_add(ctx, block, stmt);
}
