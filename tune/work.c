/* Counts a kernel's operations as they are written, and its memory traffic, from its Tensor IR. */
#include "tune/work.h"

#include <math.h>

#include "tune/flops.h"
#include "tune/typical.h"

typedef struct Counter {
    Context *ctx;
    Typical typical;
    Workload work;
    Map extents;            /* of indices: a double */
    Map functions;          /* the Workload of one call */
    double *reads, *writes; /* of each parameter's elements */
} Counter;

static double enter_range(Counter *counter, Range range)
{
    double count = typical_enter(&counter->typical, range);
    map_put(counter->ctx, &counter->extents, range.index,
            duplicate(counter->ctx, &count, sizeof count));
    return count;
}

/* A reduction or a load has one value for each value of the indices that it uses, however often it
 * is read. One that reads a local differs from program to program. */
static double distinct_values(Counter *counter, const Expr *expr)
{
    Exprs loads = expr_find(counter->ctx, (Expr *)expr, OP_LOAD);
    EACH (load, loads)
        if ((*load)->tensor->role == ROLE_LOCAL)
            return INFINITY;
    double count = 1;
    EACH (index, expr->indices) {
        const double *extent = map_get(&counter->extents, *index);
        count *= extent ? *extent : INFINITY;
    }
    return count;
}

static void count_block(Counter *counter, Block block, double times);

static Workload function_work(Counter *counter, const Function *function)
{
    const Workload *known = map_get(&counter->functions, function);
    if (known)
        return *known;
    Workload outer = counter->work;
    counter->work = (Workload){0};
    count_block(counter, function->body, 1);
    Workload work = counter->work;
    counter->work = outer;
    map_put(counter->ctx, &counter->functions, function,
            duplicate(counter->ctx, &work, sizeof work));
    return work;
}

static void count_operation(Counter *counter, Op op, Type type, double times)
{
    counter->work.steps += times;
    counter->work.flops += times * operation_flops(op, type);
}

static void count_expr(Counter *counter, const Expr *expr, double times, Map *seen)
{
    if (expr->op == OP_CONST || expr->op == OP_VAR || map_get(seen, expr))
        return;
    map_put(counter->ctx, seen, expr, counter);
    if (expr->op == OP_REDUCE) {
        times = fmin(times, distinct_values(counter, expr));
        times *= enter_range(counter, (Range){expr->var, expr->args[1], expr->args[2]});
        count_operation(counter, reduction_info[expr->detail].combine, expr->type, times);
    } else if (expr->op == OP_CALL) {
        Workload call = function_work(counter, expr->function);
        counter->work.flops += times * call.flops;
        counter->work.steps += times * call.steps;
    } else {
        count_operation(counter, expr->op, expr->type, times);
    }
    int parameter = expr->op == OP_LOAD ? parameter_index(&counter->typical, expr->tensor) : -1;
    if (parameter >= 0)
        counter->reads[parameter] += fmin(times, distinct_values(counter, expr));
    for (int i = 0; i < expr->count; i++)
        count_expr(counter, expr->args[i], times, seen);
}

static void count_store(Counter *counter, const Stmt *stmt, double times)
{
    bool adds = stmt->mode == STORE_ADD;
    count_operation(counter, adds ? OP_ADD : OP_LOAD, stmt->value->type, times);
    int parameter = parameter_index(&counter->typical, stmt->target->tensor);
    if (parameter >= 0) {
        counter->writes[parameter] += times;
        counter->reads[parameter] += adds ? times : 0;
    }
}

/* A branch counts as its cheaper side, since a function keeps its rare cases in branches. */
static void count_branch(Counter *counter, const Stmt *stmt, double times)
{
    Workload before = counter->work;
    count_block(counter, stmt->body, times);
    Workload taken = counter->work;
    counter->work = before;
    count_block(counter, stmt->otherwise, times);
    if (taken.steps < counter->work.steps)
        counter->work = taken;
}

static void count_block(Counter *counter, Block block, double times)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        double repeats = times;
        EACH (range, stmt->ranges)
            repeats *= enter_range(counter, *range);
        if (stmt->value && stmt->kind != STMT_ASSERT)
            count_expr(counter, stmt->value, repeats, &(Map){0});
        if (stmt->kind == STMT_LET && stmt->value)
            typical_assume(&counter->typical, stmt->var,
                           typical_value(&counter->typical, stmt->value));
        else if (stmt->kind == STMT_ASSIGN && stmt->value)
            count_store(counter, stmt, repeats);
        else if (stmt->kind == STMT_IF)
            count_branch(counter, stmt, repeats);
        else
            count_block(counter, stmt->body, repeats);
    }
}

static void count_bytes(Counter *counter)
{
    Params params = counter->typical.arguments->kernel->params;

    for (int i = 0; i < params.count; i++) {
        const Tensor *tensor = params.items[i].tensor;
        if (!tensor)
            continue;
        double elements = 1;
        for (int d = 0; d < tensor->rank; d++)
            if (typical_value(&counter->typical, tensor->strides[d]).integer != 0)
                elements *= (double)typical_value(&counter->typical, tensor->dims[d]).integer;
        double reads = tensor->role == ROLE_OUTPUT ? 0 : fmin(elements, counter->reads[i]);
        double writes = fmin(elements, counter->writes[i]);
        counter->work.bytes += (reads + writes) * type_info[tensor->type].bytes;
        counter->work.footprint += fmax(reads, writes) * type_info[tensor->type].bytes;
    }
}

Workload work_estimate(Context *ctx, const Arguments *arguments)
{
    const Kernel *kernel = arguments->kernel;
    Counter counter = {ctx, typical_new(ctx, arguments)};
    counter.reads = NEW_ARRAY(ctx, double, kernel->params.count);
    counter.writes = NEW_ARRAY(ctx, double, kernel->params.count);
    count_block(&counter, kernel->body, 1);
    count_bytes(&counter);
    return counter.work;
}

Workload work_needed(Context *ctx, const Arguments *arguments)
{
    Workload work = work_estimate(ctx, arguments);
    work.flops = distinct_flops(ctx, arguments);
    return work;
}
