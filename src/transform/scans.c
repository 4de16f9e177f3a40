/* Running products and extremes. As reductions, their derivatives take a term for each pair of
 * elements. As recurrences they take one for each element:
 *
 *     y[i, j] = prod(k < j + 1: x[i, k])
 *
 * becomes
 *
 *     terms[t, i] = x[i, t]
 *     running[0, i] = 1
 *     for t < N { running[t + 1, i] = running[t, i] * terms[t, i] }
 *     y[i, j] = running[j + 1, i]
 *
 * A running sum stays as it is: its tangent is one too, and pull.c reverses it. */
#include <math.h>

#include "transform/derivative.h"
#include "transform/extent.h"

int scan_among(Context *ctx, Expr *reduction, Ranges ranges, Scan *scan)
{
    EACH (range, ranges)
        if (!is_fixed(ctx, *range))
            return -1;
    for (int r = 0; r < ranges.count; r++) {
        *scan = as_scan(ctx, reduction, ranges.items[r]);
        if (scan->term)
            return r;
    }
    return -1;
}

typedef struct Recurrence {
    Context *ctx;
    Position position;
    Range turns;
    Ranges rest; /* the other ranges that the scan uses */
    Block *out;
    Block body;
} Recurrence;

static void assign(const Recurrence *loop, Block *block, Ranges ranges, Expr *target, Expr *value)
{
    add_afresh(loop->ctx, block,
               (Stmt){STMT_ASSIGN, loop->position, ranges, .target = target, .value = value});
}

static Expr *at_turn(const Recurrence *loop, Expr *element, Expr *turn)
{
    return expr_substitute(loop->ctx, element, loop->turns.index, turn);
}

static Expr *after_turn(const Recurrence *loop, Expr *element)
{
    Context *ctx = loop->ctx;
    return at_turn(loop, element,
                   expr_add(ctx, expr_var(ctx, loop->turns.index), expr_int(ctx, 1)));
}

/* Scratch for a value from before each turn and after the last. Gives the one before this turn. */
static Expr *carried(const Recurrence *loop, const char *name, Expr *first)
{
    Context *ctx = loop->ctx;
    Range states = loop->turns;
    states.end =
        expr_add(ctx, expr_binary(ctx, OP_MAX, states.end, expr_int(ctx, 0)), expr_int(ctx, 1));
    Ranges ranges = ranges_joined(ctx, (Ranges){&states, 1, 1}, loop->rest);
    Expr *element = tensor_over(ctx, name, ROLE_TEMPORARY, first->type, ranges);
    assign(loop, loop->out, loop->rest, at_turn(loop, element, expr_int(ctx, 0)), first);
    return element;
}

/* The n-th term to tie takes 1 / n of the derivative, which leaves each with an even share. */
static Expr *next_extreme(Recurrence *loop, const Expr *scan, Expr *best, Expr *term)
{
    Context *ctx = loop->ctx;
    Type type = scan->type;
    bool is_max = scan->detail == REDUCE_MAX;
    Expr *beats = is_max ? expr_less(ctx, best, term) : expr_less(ctx, term, best);
    Expr *loses = is_max ? expr_less(ctx, term, best) : expr_less(ctx, best, term);
    Expr *equals = expr_binary(ctx, OP_EQ, term, best);
    Expr *ties = carried(loop, "ties", expr_int(ctx, 0)), *count = after_turn(loop, ties);
    assign(loop, &loop->body, loop->rest, count,
           expr_select(ctx, beats, expr_int(ctx, 1),
                       expr_add(ctx, ties, expr_convert(ctx, TYPE_I64, equals))));
    Expr *share =
        expr_binary(ctx, OP_DIV, expr_number(ctx, type, 1), expr_convert(ctx, type, count));
    share = expr_select(ctx, equals, share, expr_number(ctx, type, NAN));
    Expr *tie = library_call(ctx, "_tie", 3, (Expr *[]){best, term, share});
    return expr_select(ctx, beats, term, expr_select(ctx, loses, best, tie));
}

/* Gives the load that stands for the reduction. */
static Expr *add_recurrence(Recurrence *loop, Expr *reduction, Scan scan, Range along)
{
    Context *ctx = loop->ctx;
    Expr *count = index_simplify(ctx, expr_sub(ctx, along.end, expr_int(ctx, scan.is_exclusive)));
    loop->turns = range_new(ctx, along.index->name, along.start, count);
    Expr *at = expr_var(ctx, loop->turns.index);
    if (scan.is_reversed)
        at = index_simplify(ctx, expr_sub(ctx, expr_sub(ctx, count, expr_int(ctx, 1)), at));
    Ranges all = ranges_joined(ctx, (Ranges){&loop->turns, 1, 1}, loop->rest);
    Type type = reduction->type;
    Expr *term = tensor_over(ctx, "terms", ROLE_TEMPORARY, type, all);
    assign(loop, loop->out, all, term, expr_substitute(ctx, scan.term, along.index, at));

    Value identity = reduction_identity((Reduction)reduction->detail, type);
    Expr *running = carried(loop, "running", expr_const(ctx, type, identity));
    Expr *next = reduction->detail == REDUCE_PROD ? expr_mul(ctx, running, term)
                                                  : next_extreme(loop, reduction, running, term);
    assign(loop, &loop->body, loop->rest, after_turn(loop, running), next);
    Stmt stmt = {STMT_FOR, loop->position, .body = loop->body};
    PUSH(ctx, stmt.ranges, loop->turns);
    block_add(ctx, loop->out, stmt);
    return at_turn(loop, running, reduction->args[2]);
}

static Expr *scans_replaced(Deriver *deriver, const Stmt *stmt, Block *out)
{
    Context *ctx = deriver->ctx;
    Exprs reductions = {0};
    outer_reductions(ctx, stmt->value, &(Map){0}, &reductions);
    Rewriter replace = {ctx};
    EACH (item, reductions) {
        Expr *reduction = *item;
        if (reduction->detail == REDUCE_SUM || !type_is_float(reduction->type) ||
            !varies(deriver, reduction))
            continue;
        Scan scan;
        int along = scan_among(ctx, reduction, stmt->ranges, &scan);
        if (along < 0)
            continue;
        Recurrence loop = {ctx, stmt->position, .out = out};
        for (int r = 0; r < stmt->ranges.count; r++)
            if (r != along && expr_uses(reduction, stmt->ranges.items[r].index))
                PUSH(ctx, loop.rest, stmt->ranges.items[r]);
        map_put(ctx, &replace.done, reduction,
                add_recurrence(&loop, reduction, scan, stmt->ranges.items[along]));
    }
    return replace.done.count ? rewrite(&replace, stmt->value) : stmt->value;
}

static Block block_replaced(Deriver *deriver, Block block)
{
    Block out = {0};
    EACH (item, block) {
        Stmt stmt = **item;
        if (stmt.kind == STMT_FOR)
            stmt.body = block_replaced(deriver, stmt.body);
        else if (stmt.kind == STMT_ASSIGN && stmt.value->reduces)
            stmt.value = scans_replaced(deriver, &stmt, &out);
        block_add(deriver->ctx, &out, stmt);
    }
    return out;
}

Block with_scans_as_loops(Context *ctx, const Kernel *kernel, Block block)
{
    Deriver deriver = {ctx};
    EACH (param, kernel->params)
        if (param->tensor && type_is_float(param->tensor->type))
            map_put(ctx, &deriver.active, param->tensor, param->tensor);
    spread_activity(&deriver, block);
    return block_replaced(&deriver, block);
}
