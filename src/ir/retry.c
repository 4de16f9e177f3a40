/* Computing again the rows in which a fast form gave NaN. */
#include "ir/retry.h"

static Expr *end_only_if(Context *ctx, Expr *end, Expr *condition)
{
    return expr_mul(ctx, end, expr_convert(ctx, TYPE_I64, condition));
}

Expr *reduction_only_if(Context *ctx, Expr *reduction, Expr *condition)
{
    Expr **args = reduction->args;
    return expr_rebuild(ctx, reduction,
                        (Expr *[]){args[0], args[1], end_only_if(ctx, args[2], condition)});
}

bool is_over_a_box(Context *ctx, const Stmt *stmt)
{
    EACH (range, stmt->ranges)
        if (!is_fixed(ctx, *range))
            return false;
    return stmt->kind == STMT_ASSIGN && stmt->ranges.count <= MAX_SOURCE_RANK;
}

bool can_run_twice(Context *ctx, Stmt *stmt)
{
    return stmt->mode == STORE_SET && !is_scatter(ctx, stmt) &&
           !touches(stmt_accesses(ctx, stmt).reads, stmt->target->tensor);
}

typedef struct Row {
    const Var *column;
    Expr *has_nan;
} Row;

/* The scheduler computes a reduction that is the same along the row beforehand, for every row. */
static Expr *skip_unless_retried(Rewriter *rewriter, Expr *expr)
{
    const Row *row = rewriter->data;
    if (expr->op != OP_REDUCE || expr_uses(expr, row->column))
        return expr;
    return reduction_only_if(rewriter->ctx, expr, row->has_nan);
}

void add_with_retry(Context *ctx, Block *out, Stmt fast, Stmt exact)
{
    add_afresh(ctx, out, fast);

    Ranges rows = {exact.ranges.items, exact.ranges.count - 1, exact.ranges.count - 1};
    Range column = exact.ranges.items[rows.count];
    Row row = {column.index, tensor_over(ctx, "has_nan", ROLE_TEMPORARY, TYPE_BOOL, rows)};
    Expr *is_nan = expr_binary(ctx, OP_NE, exact.target, exact.target);
    add_afresh(ctx, out,
               (Stmt){STMT_ASSIGN, exact.position, rows, .target = row.has_nan,
                      .value = expr_reduce(ctx, REDUCE_ANY, column.index, column.start, column.end,
                                           is_nan)});

    column.end = end_only_if(ctx, column.end, row.has_nan);
    exact.ranges = rows;
    PUSH(ctx, exact.ranges, column);
    exact.value = expr_rewrite(ctx, exact.value, skip_unless_retried, &row);
    add_afresh(ctx, out, exact);
}
