/* Rough instruction counts, by which the scheduler picks the loop that gets the lanes. They assume
 * vectors of eight lanes. */
#include "schedule/analyse/analyse.h"

#include <math.h>

#include "ir/runs.h"

enum {
    LANES = 8,
    UNKNOWN_TRIPS = 256,
    FOLD_COST = 10,
    JOINT_FOLD_COST = 4,
    SHORT_REDUCTION = 128,
    STRIDED_COST = 10,
    GATHER_COST = 20,
    MOST_COST = 1 << 20
};

static int node_cost(Scheduler *s, const Expr *expr);

static int nodes_cost(Scheduler *s, Block block)
{
    Exprs nodes = block_nodes(s->ctx, block);
    int64_t cost = 0;
    EACH (node, nodes)
        cost += node_cost(s, *node);
    return (int)smaller_of(cost, MOST_COST);
}

static int node_cost(Scheduler *s, const Expr *expr)
{
    if (expr->op != OP_CALL)
        return expr->is_index ? 0 : op_info[expr->op].cost;
    int *cost = map_get(&s->costs, expr->function);
    if (!cost) {
        cost = NEW(s->ctx, int);
        *cost = nodes_cost(s, expr->function->body);
        map_put(s->ctx, &s->costs, expr->function, cost);
    }
    return *cost;
}

int expr_cost(Scheduler *s, Expr *expr)
{
    return nodes_cost(s, block_of(s->ctx, expr));
}

static double trips(Context *ctx, Range range)
{
    return fmax(1, (double)smaller_of(range_extent(ctx, range)->high, UNKNOWN_TRIPS));
}

static bool depends_on(Context *ctx, Expr *bound, const Var *index)
{
    return expr_uses(bound, index) || uses_variables(ctx, bound);
}

static bool ranges_ignore(Context *ctx, Block body, const Var *index)
{
    EACH (stmt, body) {
        EACH (range, (*stmt)->ranges)
            if (depends_on(ctx, range->start, index) || depends_on(ctx, range->end, index))
                return false;
        if (!ranges_ignore(ctx, (*stmt)->body, index))
            return false;
    }
    return true;
}

/* Whether the loops in `body` are the same for every value of `index`, so that several values can
 * go through them together. */
bool is_rectangular(Context *ctx, Block body, Var *index)
{
    Exprs nodes = block_nodes(ctx, body);
    EACH (node, nodes)
        if ((*node)->op == OP_REDUCE &&
            (depends_on(ctx, (*node)->args[1], index) || depends_on(ctx, (*node)->args[2], index)))
            return false;
    return ranges_ignore(ctx, body, index);
}

bool has_wide_values(Context *ctx, Block body)
{
    Exprs nodes = block_nodes(ctx, body);
    EACH (node, nodes)
        if (type_info[(*node)->type].bytes == 8 &&
            (((*node)->op == OP_LOAD && (*node)->tensor->role == ROLE_INPUT) ||
             (*node)->type == TYPE_F64))
            return true;
    return false;
}

static double access_cost(Scheduler *s, const Expr *load, Var *lane)
{
    const Expr *step = lane ? load_step(s->ctx, away_from_edges(s->ctx, load), lane) : NULL;
    if (!lane || (step && (expr_is_int(step, 0) || expr_is_int(step, run_length(load)))) ||
        runs_across_group(s->ctx, load, lane))
        return 1;
    if (step && is_close_step(step) && has_vectors(s) && !is_run(load))
        return (double)step->low;
    return step ? STRIDED_COST : GATHER_COST;
}

/* Of a loop over `range` with the lanes on it. */
static double vector_loop_cost(Scheduler *s, Range range, Block body)
{
    if (!is_rectangular(s->ctx, body, range.index))
        return INFINITY;
    return ceil(trips(s->ctx, range) / LANES) * block_cost(s, body, range.index);
}

static double in_order_cost(Scheduler *s, Expr *reduction, Var *lane)
{
    return trips(s->ctx, reduction_range(reduction)) *
           (1 + block_cost(s, block_of(s->ctx, reduction->args[0]), lane));
}

/* With the lanes on its own index, and before they are folded. */
static double along_cost(Scheduler *s, Expr *reduction)
{
    Range range = reduction_range(reduction);
    return vector_loop_cost(s, range, block_of(s->ctx, reduction->args[0])) +
           (has_vectors(s) ? ceil(trips(s->ctx, range) / LANES) : 0);
}

/* Of a reduction done once for each of an outer index's lanes, with the results folded together. */
static double own_lanes_cost(Scheduler *s, Expr *reduction)
{
    Expr *body = reduction->args[0];
    int64_t most = range_extent(s->ctx, reduction_range(reduction))->high;
    bool fits_i32 = body->op == OP_CONVERT && body->type == TYPE_I64 &&
                    reduction->detail == REDUCE_SUM && most > 0 && most <= SHORT_REDUCTION &&
                    body->low > INT32_MIN / most && body->high < INT32_MAX / most;
    if (!can_transpose(s->machine, fits_i32 ? TYPE_I32 : reduction->type) || body->reduces ||
        uses_variables(s->ctx, reduction))
        return INFINITY;
    return LANES * (along_cost(s, reduction) + JOINT_FOLD_COST);
}

bool wants_own_lanes(Scheduler *s, Expr *reduction, Var *lane)
{
    return own_lanes_cost(s, reduction) < in_order_cost(s, reduction, lane);
}

/* Lanes of its own inside other lanes are a waste when the outer range is short, so only a short
 * reduction counts on them. */
static double reduction_cost(Scheduler *s, Expr *reduction, Var *lane)
{
    Range range = reduction_range(reduction);
    double serial = in_order_cost(s, reduction, lane);
    if (!lane)
        return fmin(serial, along_cost(s, reduction) + FOLD_COST);
    return trips(s->ctx, range) <= SHORT_REDUCTION ? fmin(serial, own_lanes_cost(s, reduction))
                                                   : serial;
}

static double value_cost(Scheduler *s, Expr *expr, Var *lane, Map *seen)
{
    if (!map_add(s->ctx, seen, expr))
        return 0;
    if (expr->op == OP_REDUCE)
        return reduction_cost(s, expr, lane);
    double cost = expr->op == OP_LOAD ? access_cost(s, expr, lane) : node_cost(s, expr);
    for (int i = 0; i < expr->count; i++)
        cost += value_cost(s, expr->args[i], lane, seen);
    return cost;
}

/* Of a nest with the lanes on its range `chosen`, or somewhere else if that is -1. */
static double nest_cost(Scheduler *s, Ranges ranges, Block body, int chosen, Var *lane)
{
    double cost =
        chosen < 0 ? block_cost(s, body, lane) : vector_loop_cost(s, ranges.items[chosen], body);
    for (int i = 0; i < ranges.count; i++) {
        const Range *range = &ranges.items[i];
        if (chosen >= 0 && (expr_uses(range->end, ranges.items[chosen].index) ||
                            expr_uses(range->start, ranges.items[chosen].index)))
            return INFINITY;
        cost *= i == chosen ? 1 : trips(s->ctx, *range);
    }
    return cost;
}

/* Of one pass through `body`: with the lanes on `lane`, or else wherever they do best inside. */
double block_cost(Scheduler *s, Block body, Var *lane)
{
    double cost = 0;
    Map seen = {0};
    EACH (item, body) {
        const Stmt *stmt = *item;
        /* A store that misses costs more than a load that does. */
        if (stmt->target)
            cost += 1.25 * value_cost(s, stmt->target, lane, &(Map){0});
        if (stmt->value)
            cost += value_cost(s, stmt->value, lane, &seen);
        int chosen = lane || stmt->kind != STMT_NEST ? -1 : best_lane(s, stmt->ranges, stmt->body);
        if (stmt->body.count)
            cost += nest_cost(s, stmt->ranges, stmt->body, chosen, lane);
    }
    map_clear(s->ctx, &seen);
    return cost;
}

/* Which of the ranges should get the lanes, or -1 to leave them to the loops in the body. */
int best_lane(Scheduler *s, Ranges ranges, Block body)
{
    int best = -1;
    double least = has_inner_loops(body) ? nest_cost(s, ranges, body, -1, NULL) : INFINITY;
    for (int i = ranges.count - 1; i >= 0; i--) {
        double cost = nest_cost(s, ranges, body, i, NULL);
        if (cost < least) {
            best = i;
            least = cost;
        }
    }
    return best;
}

bool inner_lanes_come_close(Scheduler *s, Ranges ranges, Block body, int best)
{
    return has_inner_loops(body) &&
           nest_cost(s, ranges, body, -1, NULL) <= 1.25 * nest_cost(s, ranges, body, best, NULL);
}

bool is_transposed(Context *ctx, const Expr *load, Var *lane, Var *row)
{
    const Expr *along = load_step(ctx, load, lane);
    const Expr *down = load_step(ctx, load, row);
    return along && down && expr_is_int(down, 1) && (along->low < -4 || along->high > 4);
}
