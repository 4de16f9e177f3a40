/* Moves expressions from an axis to the positions of a tile, which may hang over its end.
 *
 * An axis's index carries the bounds of its range, and expressions are folded by those: with
 * j < 50, a test of j < 50 is simply true. So the tests are built on an index with the bounds of
 * the tile's position, which takes its place afterwards. */
#include "schedule/build/build.h"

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
static Expr *past_edges(Context *ctx, Expr *expr, Range first, Range second)
{
    return rewrite(&(Rewriter){ctx, guard_load, (Range[]){first, second}}, expr);
}

/* A body of plain statements, made safe to run past the ends of two axes: it then stores nothing.
 */
static Block within_edges(Context *ctx, Block body, Range row, Range column)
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

typedef struct Widener {
    Rewriter widen; /* from the axes' indices to the wider ones */
    Rewriter place; /* from those to the positions */
    Range ranges[2];
} Widener;

/* C's division stands where the bounds ruled out a negative dividend and a zero divisor. */
static Expr *restore_division(Rewriter *rewriter, Expr *expr)
{
    const Range *ranges = rewriter->data;
    if (expr->op != OP_QUOT && expr->op != OP_REM)
        return expr;
    bool is_safe = true;
    for (int side = 0; side < 2; side++) {
        const Expr *operand = expr->args[side];
        if (expr_uses(operand, ranges[0].index) || expr_uses(operand, ranges[1].index))
            is_safe &= operand->low >= side;
    }
    return is_safe ? expr
                   : expr_binary(rewriter->ctx, expr->op == OP_QUOT ? OP_FLOORDIV : OP_MOD,
                                 expr->args[0], expr->args[1]);
}

static void start_widening(Context *ctx, Widener *widener, const Overhang overhangs[2])
{
    *widener = (Widener){{ctx, restore_division, widener->ranges}, {ctx}};
    for (int d = 0; d < 2; d++) {
        Range axis = overhangs[d].axis;
        Var *index = var_new(ctx, VAR_INDEX, axis.index->name, TYPE_I64);
        index->low = 0;
        index->high = overhangs[d].at->high;
        widener->ranges[d] = (Range){index, axis.start, axis.end};
        map_put(ctx, &widener->widen.done, expr_var(ctx, axis.index), expr_var(ctx, index));
        map_put(ctx, &widener->place.done, expr_var(ctx, index), overhangs[d].at);
    }
}

Expr *overhanging_value(Context *ctx, Expr *value, Overhang first, Overhang second)
{
    Widener widener;
    start_widening(ctx, &widener, (Overhang[]){first, second});
    value = past_edges(ctx, rewrite(&widener.widen, value), widener.ranges[0], widener.ranges[1]);
    return rewrite(&widener.place, value);
}

Block overhanging_body(Context *ctx, Block body, Overhang row, Overhang column)
{
    Widener widener;
    start_widening(ctx, &widener, (Overhang[]){row, column});
    body = block_rewrite(&widener.widen, body);
    body = within_edges(ctx, body, widener.ranges[0], widener.ranges[1]);
    return block_rewrite(&widener.place, body);
}
