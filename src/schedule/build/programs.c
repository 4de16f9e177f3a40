/* Shares a schedule's axes out among the programs of its launch. */
#include "schedule/build/build.h"

Expr *grid_index(Context *ctx, Stmt *launch, const char *name, Expr *count)
{
    if (expr_is_int(count, 1))
        return expr_int(ctx, 0);
    Range range = range_to(ctx, name, count, in_order);
    PUSH(ctx, launch->ranges, range);
    return expr_var(ctx, range.index);
}

/* Cuts an axis into tiles of `length`, one for each program, and gives a program's part. */
Range grid_tile(Context *ctx, Stmt *launch, Range axis, Expr *length)
{
    Expr *end = at_least(ctx, axis.end, 0);
    const char *name = format_text(ctx, "%s_tile", axis.index->name);
    Expr *start =
        expr_mul(ctx, grid_index(ctx, launch, name, expr_ceil_div(ctx, end, length)), length);
    Expr *stop = expr_add(ctx, start, length);
    bool is_exact = end->op == OP_CONST && length->op == OP_CONST && end->low % length->low == 0;
    return (Range){axis.index, start, is_exact ? stop : at_most(ctx, end, stop)};
}

/* Gives each value of these axes its own programs. */
void grid_each(Context *ctx, Stmt *launch, Ranges axes)
{
    APPEND(ctx, launch->ranges, axes);
}

/* The same for the axes of a product that are neither its rows nor its columns. */
void grid_batches(Context *ctx, Stmt *launch, const Schedule *schedule)
{
    const Contraction *first = schedule->product.sums.items;
    EACH (axis, schedule->axes)
        if (axis->index != first->row.index && axis->index != first->column.index)
            PUSH(ctx, launch->ranges, *axis);
}

/* Tiles each axis by its length, and gives the ranges that are left to a program. */
Ranges grid_tiles(Context *ctx, Stmt *launch, const Schedule *schedule)
{
    Ranges ranges = {0};
    for (int a = 0; a < schedule->axes.count; a++) {
        Expr *length = schedule->lengths[a];
        if (!length || expr_is_int(length, 1))
            PUSH(ctx, launch->ranges, schedule->axes.items[a]);
        else
            PUSH(ctx, ranges, grid_tile(ctx, launch, schedule->axes.items[a], length));
    }
    return ranges;
}

Block *invariant_block(Context *ctx, const Level *level, Expr *value)
{
    Accesses accesses = {expr_find(ctx, value, OP_LOAD)};
    while (level->outer && !expr_uses(value, level->index) && !uses_variables(ctx, value) &&
           !accesses_conflict(&(Accesses){.writes = level->writes}, &accesses))
        level = level->outer;
    return level->out;
}

Expr *named_in(Context *ctx, Block *block, const char *name, Expr *value)
{
    if (value->count == 0)
        return value;
    VarKind kind = !value->is_index ? VAR_LOCAL : value->indices.count ? VAR_INDEX : VAR_SIZE;
    Var *var = var_new(ctx, kind, name, value->type);
    var->low = value->low;
    var->high = value->high;
    block_add(ctx, block, (Stmt){STMT_LET, .var = var, .value = value});
    return expr_var(ctx, var);
}

Expr *enter_loop(Context *ctx, Block **block, const char *name, Expr *count)
{
    if (expr_is_int(count, 1))
        return expr_int(ctx, 0);
    Stmt *loop = block_add(ctx, *block, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, range_to(ctx, name, count, in_order));
    *block = &loop->body;
    return expr_var(ctx, loop->ranges.items[0].index);
}

Span part_of(Context *ctx, Block *block, const char *name, Span whole, Expr *number, Expr *length)
{
    Expr *before = expr_mul(ctx, number, length);
    if (length->op != OP_CONST || length->low < 1 ||
        !index_is_multiple(ctx, whole.length, length->low))
        length = at_most(ctx, expr_sub(ctx, whole.length, before), length);
    if (!length->count)
        return (Span){expr_add(ctx, whole.start, before), length};
    Var *var = var_holding(ctx, name, length);
    var->low = var->low < 0 ? 0 : var->low; /* no part starts past the end */
    block_add(ctx, block, (Stmt){STMT_LET, .var = var, .value = length});
    return (Span){expr_add(ctx, whole.start, before), expr_var(ctx, var)};
}

Expr *with_indices(Context *ctx, Expr *expr, Var *first, Expr *at, Var *second, Expr *then)
{
    return expr_substitute(ctx, expr_substitute(ctx, expr, first, at), second, then);
}
