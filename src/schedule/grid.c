/* The pieces from which tilers build a pass. */
#include "schedule/scheduler.h"

Stmt *pass_add(Scheduler *s, int workers)
{
    return block_add(s->ctx, &s->passes, (Stmt){STMT_GRID, .workers = workers});
}

Expr *grid_index(Scheduler *s, Stmt *pass, const char *name, Expr *count)
{
    if (expr_is_int(count, 1))
        return expr_int(s->ctx, 0);
    Range range = range_new(s->ctx, name, expr_int(s->ctx, 0), count);
    PUSH(s->ctx, pass->ranges, range);
    return expr_var(s->ctx, range.index);
}

void pass_only_when(Scheduler *s, Stmt *pass, Expr *condition)
{
    Context *ctx = s->ctx;
    Ranges ranges = pass->ranges;
    pass->ranges = (Ranges){0};
    grid_index(s, pass, "runs", expr_convert(ctx, TYPE_I64, condition));
    EACH (range, ranges)
        PUSH(ctx, pass->ranges, *range);
}

/* Cuts an axis into tiles of `length`, one for each program, and gives a program's part. */
Range grid_tile(Scheduler *s, Stmt *pass, Range axis, Expr *length)
{
    Context *ctx = s->ctx;
    Expr *end = expr_binary(ctx, OP_MAX, axis.end, expr_int(ctx, 0));
    const char *name = format_text(ctx, "%s_tile", axis.index->name);
    Expr *start = expr_mul(ctx, grid_index(s, pass, name, expr_ceil_div(ctx, end, length)), length);
    Expr *stop = expr_add(ctx, start, length);
    bool is_exact = end->op == OP_CONST && length->op == OP_CONST && end->low % length->low == 0;
    return (Range){axis.index, start, is_exact ? stop : expr_binary(ctx, OP_MIN, end, stop)};
}

/* Gives each value of an axis its own programs. */
void grid_each(Scheduler *s, Stmt *pass, Range axis, Block *body)
{
    *body =
        substitute_in(s->ctx, *body, axis.index, grid_index(s, pass, axis.index->name, axis.end));
}

/* Tiles each axis by its length, where NULL is 1, and gives the ranges left to a program. */
Ranges tile_axes(Scheduler *s, Stmt *pass, Ranges axes, Block *body, Expr *const *lengths)
{
    Ranges ranges = {0};
    for (int a = 0; a < axes.count; a++) {
        if (!lengths[a] || expr_is_int(lengths[a], 1)) {
            grid_each(s, pass, axes.items[a], body);
        } else {
            Range tile = grid_tile(s, pass, axes.items[a], lengths[a]);
            PUSH(s->ctx, ranges, tile);
        }
    }
    return ranges;
}

/* Lengths that give a CPU program about `work` points, from the last axis outwards. Only two axes
 * of unknown size take part, which keeps the arithmetic short. */
Expr **lengths_for_work(Context *ctx, Ranges axes, Expr *work)
{
    Expr **lengths = NEW_ARRAY(ctx, Expr *, axes.count);
    Expr *one = expr_int(ctx, 1);
    int unknown = 0;
    for (int a = axes.count - 1; a >= 0 && unknown < 2; a--) {
        Expr *end = axes.items[a].end;
        lengths[a] = work;
        work = expr_binary(ctx, OP_MAX,
                           expr_binary(ctx, OP_FLOORDIV, work, expr_binary(ctx, OP_MAX, end, one)),
                           one);
        unknown += end->op != OP_CONST;
    }
    return lengths;
}

/* `padding` elements follow each row, to keep the rows off each other's banks and cache sets. */
Tensor *local_new(Context *ctx, const char *name, Type type, int rank, const int64_t *dims,
                  int padding)
{
    Expr *sizes[MAX_RANK];
    for (int d = 0; d < rank; d++)
        sizes[d] = expr_int(ctx, dims[d] + (d == rank - 1 ? padding : 0));
    return tensor_new(ctx, name, ROLE_LOCAL, type, rank, sizes);
}

/* An index into which another was merged runs on past its dimension, which therefore cannot check
 * it. The subscript that the other one left tests it against its own end. */
static Expr *guard_load(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    const Range *ranges = rewriter->data;
    if (expr->op != OP_LOAD)
        return expr;
    Expr shape = *expr;
    shape.args = duplicate(ctx, expr->args, (size_t)expr->count * sizeof(Expr *));
    int spare = -1;
    for (int d = 0; d < expr->count; d++)
        if (!expr_uses(expr->args[d], ranges[0].index) &&
            !expr_uses(expr->args[d], ranges[1].index))
            spare = d;
    for (int d = 0; d < expr->count; d++) {
        for (const Range *range = ranges; range < ranges + 2; range++) {
            Expr *index = expr_var(ctx, range->index);
            if (!expr_uses(expr->args[d], range->index) || (expr->detail >> d & 1))
                continue;
            bool is_plain =
                spare < 0 || (expr->args[d] == index && expr->tensor->dims[d] == range->end);
            if (!is_plain)
                shape.args[spare] = expr_select(ctx, expr_less(ctx, index, range->end),
                                                shape.args[spare], expr_int(ctx, -1));
            shape.detail |= 1 << (is_plain ? d : spare);
        }
    }
    return expr_make(ctx, shape);
}

/* `expr` made safe to evaluate past the ends of two ranges. */
Expr *past_edges(Context *ctx, Expr *expr, Range first, Range second)
{
    return rewrite(&(Rewriter){ctx, guard_load, (Range[]){first, second}}, expr);
}

/* A body of plain statements, made safe to run past the ends of two axes: it then stores nothing.
 */
Block within_edges(Context *ctx, Block body, Range row, Range column)
{

    Stmt live = {STMT_IF,
                 .value = expr_and(ctx, expr_less(ctx, expr_var(ctx, row.index), row.end),
                                   expr_less(ctx, expr_var(ctx, column.index), column.end))};
    EACH (item, body) {
        Stmt *stmt = block_add(ctx, &live.body, **item);
        if (stmt->value)
            stmt->value = past_edges(ctx, stmt->value, row, column);
        if (stmt->target) {
            Expr **subscripts = NEW_ARRAY(ctx, Expr *, stmt->target->count);
            for (int d = 0; d < stmt->target->count; d++)
                subscripts[d] = past_edges(ctx, stmt->target->args[d], row, column);
            stmt->target = expr_rebuild(ctx, stmt->target, subscripts);
        }
    }
    Block guarded = {0};
    block_add(ctx, &guarded, live);
    return guarded;
}
