/* A CPU's schedule for short rows. Such a row is one chain of folds and scalar steps, which leaves
 * the core waiting. So several rows go through each phase of the chain before the next begins, in
 * loops too small to need unrolling. */
#include "schedule/choose/choose.h"

enum {
    SHORT_ROW = 128,
    ROWS_IN_A_BATCH = 16,
    ROWS_IN_A_PROGRAM = 256,
    LIGHT_TERM = 12,
    FEWEST_FOLDED = 8
};

/* The end that all the loops with no others inside share; else NULL. */
static Expr *shared_length(Context *ctx, Block body)
{
    Ranges loops = innermost_loops(ctx, body);
    EACH (loop, loops)
        if (!is_fixed(ctx, *loop) || loop->end != loops.items[0].end)
            return NULL;
    return loops.count ? loops.items[0].end : NULL;
}

static Expr *capped(Context *ctx, Expr *length)
{
    return expr_binary(ctx, OP_MIN, length, expr_int(ctx, SHORT_ROW));
}

static Expr *cap_reduction(Rewriter *rewriter, Expr *expr)
{
    if (expr->op != OP_REDUCE || expr->args[2] != rewriter->data)
        return expr;
    Expr *args[] = {expr->args[0], expr->args[1], capped(rewriter->ctx, expr->args[2])};
    return expr_rebuild(rewriter->ctx, expr, args);
}

/* The body, with the loops' bounds showing that they are short. */
static Block with_short_loops(Context *ctx, Block body, Expr *length)
{
    body = block_rewrite(&(Rewriter){ctx, cap_reduction, length}, body);
    EACH (stmt, body)
        EACH (range, (*stmt)->ranges)
            range->end = range->end == length ? capped(ctx, length) : range->end;
    return body;
}

void choose_short_rows(Chooser *c, const Group *group, Schedule *schedule)
{
    Context *ctx = c->ctx;
    Block body = schedule->body;
    Style style = {1, shared_length(ctx, body)->op == OP_CONST ? 4 : 1, choose_width(c, body)};
    bool has_phases = cut_into_phases(ctx, body).count > 1;
    schedule->form = has_phases ? FORM_ROW_BATCHES : FORM_LOOPS;
    schedule->rows = has_phases ? ROWS_IN_A_BATCH : 1;
    schedule->lengths = lengths_for_work(ctx, schedule->axes, expr_int(ctx, ROWS_IN_A_PROGRAM));
    schedule->kept = choose_kept_rows(c, group, body, schedule->rows, SHORT_ROW);
    spread_inside(c->s, body, style);
}

/* What does not change with the index, such as the pivot of a mean, is computed before the loop. */
static int cost_of_a_term(Chooser *c, const Expr *reduction)
{
    Context *ctx = c->ctx;
    Rewriter rewriter = {ctx};
    Exprs calls = expr_find(ctx, reduction->args[0], OP_CALL);
    EACH (call, calls)
        if (!expr_uses(*call, reduction->var))
            map_put(ctx, &rewriter.done, *call, expr_number(ctx, (*call)->type, 1));
    return expr_cost(c->s, rewrite(&rewriter, reduction->args[0]));
}

/* For a lone light reduction, knowing that it is short is enough: the other forms then fold many
 * rows together. Gives the axis of those rows, or -1. */
static int folding_lane(Chooser *c, Ranges axes, Block body)
{
    Exprs nodes = block_nodes(c->ctx, body);
    EACH (node, nodes)
        if ((*node)->op == OP_REDUCE && !(*node)->args[0]->reduces &&
            cost_of_a_term(c, *node) > LIGHT_TERM)
            return -1;
    int lane = innermost_loops(c->ctx, body).count == 1 ? best_lane(c->s, axes, body) : -1;
    return lane >= 0 && axes.items[lane].end->high >= FEWEST_FOLDED ? lane : -1;
}

bool assume_short_rows(Chooser *c, const Group *group, Schedule *schedule, int *lane)
{
    Context *ctx = c->ctx;
    Ranges axes = schedule->axes;
    Expr *length = axes.count ? shared_length(ctx, schedule->body) : NULL;
    bool reduces = false;
    EACH (stmt, schedule->body)
        reduces |= is_named_reduction(*stmt);
    if (!length || length->low > SHORT_ROW || !reduces || !has_vectors(c->s) || group->is_closed ||
        group->is_sealed ||
        !is_rectangular(ctx, schedule->body, axes.items[axes.count - 1].index) ||
        !may_assume(c, ASSUME_SHORT) ||
        !CHOOSE(c, "short", "a short row alone would leave the core waiting", 1, 0))
        return false;
    Expr *is_short = is_at_most(ctx, length, SHORT_ROW);
    schedule->body = with_short_loops(ctx, schedule->body, length);
    *lane = folding_lane(c, axes, schedule->body);
    if (*lane >= 0)
        is_short =
            expr_and(ctx, is_short,
                     expr_binary(ctx, OP_LE, expr_int(ctx, FEWEST_FOLDED), axes.items[*lane].end));
    assume(c, ASSUME_SHORT, is_short);
    c->is_idle |= holds_when_tuning(c, expr_not(ctx, is_short));
    return true;
}
