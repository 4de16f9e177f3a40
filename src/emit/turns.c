/* An upper bound on the turns that one worker's loops take, for drivers that limit them. It may be
 * far too high, since it only decides which calls are watched. */
#include "emit/turns.h"

#include <math.h>

/* Half of llvmpipe's limit, which leaves room for loops inside the driver's own functions. */
enum { FEW_TURNS = 32768, LARGEST_SIZE_TRIED = 1 << 30 };

typedef struct Counter {
    Context *ctx;
    double size;    /* no size is larger */
    Map magnitudes; /* of expressions, as far as they are known */
    Map values;     /* from a variable to its value; for an index, the larger end of its range */
    Map functions;  /* to their turns */
} Counter;

static double magnitude(Counter *counter, const Expr *expr);

static void define(Counter *counter, const Var *var, Expr *value)
{
    if (map_get(&counter->values, var))
        map_clear(counter->ctx, &counter->magnitudes);
    map_put(counter->ctx, &counter->values, var, value);
}

static double var_magnitude(Counter *counter, const Var *var)
{
    if (var->kind == VAR_SIZE && var->low >= 0 && !var->is_turn)
        return counter->size;
    const Expr *value = map_get(&counter->values, var);
    return value && !var->is_mutable ? magnitude(counter, value) : INFINITY;
}

static double node_magnitude(Counter *counter, const Expr *expr)
{
    if (expr->op == OP_VAR)
        return var_magnitude(counter, expr->var);
    if (expr->count == 0)
        return INFINITY;
    const Expr *last = expr->args[expr->count - 1];
    double a = magnitude(counter, expr->args[expr->op == OP_SELECT]);
    double b = magnitude(counter, last);
    switch (expr->op) {
    case OP_ADD:
    case OP_SUB:
        return a + b;
    case OP_MUL:
        return a == 0 || b == 0 ? 0 : a * b;
    case OP_MIN:
        return expr->low >= 0 ? fmin(a, b) : fmax(a, b);
    case OP_MAX:
    case OP_SELECT:
    case OP_CONVERT:
    case OP_NEG:
        return fmax(a, b);
    case OP_FLOORDIV:
    case OP_QUOT:
        return floor(a / fmax((double)last->low, 1)) + (expr->low < 0);
    case OP_SHR:
        return a;
    case OP_MOD:
    case OP_REM:
        return b;
    default:
        return INFINITY;
    }
}

/* At least the absolute value of a signed integer. */
static double magnitude(Counter *counter, const Expr *expr)
{
    if (expr->type != TYPE_I32 && expr->type != TYPE_I64 && expr->type != TYPE_BOOL)
        return INFINITY;
    double *known = map_get(&counter->magnitudes, expr);
    if (!known) {
        double bound = fmax(-(double)expr->low, (double)expr->high);
        known = NEW(counter->ctx, double);
        *known = fmin(bound, node_magnitude(counter, expr));
        map_put(counter->ctx, &counter->magnitudes, expr, known);
    }
    return *known;
}

/* The test that ends a loop counts as a turn. */
static double trips(Counter *counter, const Expr *start, const Expr *end, const Expr *step)
{
    double length = magnitude(counter, end) + (start->low < 0 ? magnitude(counter, start) : 0);
    return length / (step ? fmax((double)step->low, 1) : 1) + 2;
}

static double block_turns(Counter *counter, Block block);

static double function_turns(Counter *counter, const Function *function)
{
    double *turns = map_get(&counter->functions, function);
    if (!turns) {
        turns = NEW(counter->ctx, double);
        *turns = block_turns(counter, function->body);
        map_put(counter->ctx, &counter->functions, function, turns);
    }
    return *turns;
}

static bool loops_over_lanes(const Expr *expr)
{
    return expr->op == OP_READ && expr->lanes > 1 &&
           (expr->detail == ACCESS_GATHERED || !expr_is_int(expr->args[2], true));
}

static double expr_turns(Counter *counter, Expr *expr)
{
    Exprs nodes = {0};
    Map seen = {0};
    if (expr)
        expr_collect(counter->ctx, expr, &seen, &nodes);
    map_clear(counter->ctx, &seen);
    double turns = 0;
    EACH (node, nodes) {
        if ((*node)->op == OP_CALL)
            turns += function_turns(counter, (*node)->function);
        else if (loops_over_lanes(*node))
            turns += 2 * (*node)->lanes;
    }
    return turns;
}

/* A loop's condition starts with its counter, plus some constant, below an end. */
static double loop_trips(Counter *counter, const Stmt *loop)
{
    const Expr *test = loop->value, *start = map_get(&counter->values, loop->var);
    while (test->op == OP_AND)
        test = test->args[0];
    if (!start || (test->op != OP_LT && test->op != OP_LE))
        return INFINITY;
    return trips(counter, start, test->args[1], loop->step);
}

/* How often the statement's body may run. An atomic sum repeats for as long as others interfere. */
static double repeats(Counter *counter, const Stmt *stmt)
{
    if (stmt->kind == STMT_WHILE || (stmt->kind == STMT_WRITE && stmt->mode == STORE_ATOMIC))
        return INFINITY;
    if (stmt->kind == STMT_LOOP)
        return loop_trips(counter, stmt);
    if (stmt->kind != STMT_FOR)
        return 1;
    Range range = stmt->ranges.items[0];
    bool is_end_larger = magnitude(counter, range.end) > magnitude(counter, range.start);
    define(counter, range.index, is_end_larger ? range.end : range.start);
    return trips(counter, range.start, range.end, stmt->step);
}

/* Workers that run in step take both sides of a branch. */
static double block_turns(Counter *counter, Block block)
{
    double turns = 0;
    EACH (item, block) {
        const Stmt *stmt = *item;
        if (stmt->kind == STMT_LET || stmt->kind == STMT_SET)
            define(counter, stmt->var, stmt->value);
        double count = repeats(counter, stmt);
        double each = expr_turns(counter, stmt->value) + expr_turns(counter, stmt->target) +
                      block_turns(counter, stmt->body) + block_turns(counter, stmt->otherwise);
        turns += count == 1 ? each : count * (each + 1);
        if (turns > FEW_TURNS)
            return INFINITY;
    }
    return turns;
}

static bool takes_few_turns(Context *ctx, const Pass *pass, int64_t size)
{
    Counter counter = {ctx, (double)size};
    for (int depth = 0; depth < pass->loops.count; depth++)
        define(&counter, pass_loop(pass, depth).index, pass_loop(pass, depth).end);
    define(&counter, pass->program, pass->programs);
    double turns = block_turns(&counter, pass->setup);
    turns += fmax(magnitude(&counter, pass->programs), 1) * (block_turns(&counter, pass->body) + 2);
    return turns + block_turns(&counter, pass->finish) <= FEW_TURNS;
}

int64_t largest_short_size(Context *ctx, const Plan *plan)
{
    int64_t largest = 0;
    for (int64_t size = 1; size <= LARGEST_SIZE_TRIED; size *= 2) {
        EACH (pass, plan->passes)
            if (!pass->repeats && !takes_few_turns(ctx, pass, size))
                return largest;
        largest = size;
    }
    return largest;
}
