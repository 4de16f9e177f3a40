/* The pieces of a long float sum:
 *
 *     for each run of blocks
 *         for each block of the run: part += its terms
 *         sum = total + part;  part -= sum - total;  total = sum
 */
#include "ir/long_sum.h"

#include <math.h>

#include "base/text.h"

Expr *rounded_away(Context *ctx, Expr *total, Expr *part, Expr *sum)
{
    return expr_sub(ctx, part, expr_sub(ctx, sum, total));
}

Expr *carry_of(Context *ctx, Expr *lost)
{
    Expr *is_finite =
        expr_less(ctx, expr_unary(ctx, OP_ABS, lost), expr_number(ctx, lost->type, INFINITY));
    return expr_select(ctx, is_finite, lost, expr_number(ctx, lost->type, 0));
}

static Expr *let(Context *ctx, Block *body, const char *name, Expr *value)
{
    Var *var = var_new(ctx, VAR_LOCAL, name, value->type);
    block_add(ctx, body, (Stmt){STMT_LET, .var = var, .value = value});
    return expr_var(ctx, var);
}

void move_to_total(Context *ctx, Block *body, Expr *total, Expr *before, Expr *part, Expr *is_last)
{
    Expr *sum = let(ctx, body, "sum", expr_add(ctx, before, part));
    Expr *lost = let(ctx, body, "lost", rounded_away(ctx, before, part, sum));
    block_add(ctx, body, (Stmt){STMT_ASSIGN, .target = total, .value = sum});
    block_add(ctx, body,
              (Stmt){STMT_ASSIGN, .target = part,
                     .value = expr_select(ctx, is_last, sum, carry_of(ctx, lost))});
}

bool is_long_sum(const Expr *sum)
{
    return sum->detail == REDUCE_SUM && type_is_float(sum->type) &&
           sum->args[2]->high > LONGEST_CHAIN;
}

Expr *blocks_of_sum(Context *ctx, const Expr *sum, int64_t length)
{
    return expr_ceil_div(ctx, expr_binary(ctx, OP_MAX, sum->args[2], expr_int(ctx, 0)),
                         expr_int(ctx, length));
}

static Expr *enter_loop(Context *ctx, Block **block, const char *name, Expr *start, Expr *end)
{
    Stmt *loop = block_add(ctx, *block, (Stmt){STMT_FOR});
    Range range = range_new(ctx, name, start, end);
    PUSH(ctx, loop->ranges, range);
    *block = &loop->body;
    return expr_var(ctx, range.index);
}

SumLoops add_sum_loops(Context *ctx, Block *out, const Expr *sum, int64_t length)
{
    SumLoops loops = {.body = out};
    Expr *start = expr_int(ctx, 0);
    Expr *end = blocks_of_sum(ctx, sum, length);
    if (is_long_sum(sum)) {
        Expr *run = expr_int(ctx, length < LONGEST_CHAIN ? LONGEST_CHAIN / length : 1);
        Expr *number = enter_loop(ctx, &loops.body, format_text(ctx, "%s_run", sum->var->name),
                                  start, expr_ceil_div(ctx, end, run));
        loops.after_run = loops.body;
        start = expr_mul(ctx, number, run);
        end = expr_binary(ctx, OP_MIN, end, expr_add(ctx, start, run));
    }
    loops.number =
        enter_loop(ctx, &loops.body, format_text(ctx, "%s_tile", sum->var->name), start, end);
    return loops;
}
