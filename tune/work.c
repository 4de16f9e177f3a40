/* Counts a kernel's operations as they are written, and its memory traffic, from its Tensor IR. */
#include "tune/work.h"

#include <math.h>

#include "ir/scan.h"
#include "tensor/parts.h"
#include "tune/flops.h"
#include "tune/typical.h"

/* In elements. */
typedef struct Traffic {
    double reads, writes;
} Traffic;

typedef struct Counter {
    Context *ctx;
    Typical typical;
    Workload work;
    Map extents;   /* of indices: a double */
    Map functions; /* the Workload of one call */
    Map traffic;   /* of each tensor */
    Map carried;   /* the indices of loops and grids, and what the outermost loop in hand writes */
} Counter;

static Traffic *traffic_of(Counter *counter, const Tensor *tensor)
{
    if (!map_get(&counter->traffic, tensor))
        map_put(counter->ctx, &counter->traffic, tensor, NEW(counter->ctx, Traffic));
    return map_get(&counter->traffic, tensor);
}

static double enter_range(Counter *counter, Range range)
{
    double count = typical_enter(&counter->typical, range);
    map_put(counter->ctx, &counter->extents, range.index,
            duplicate(counter->ctx, &count, sizeof count));
    return count;
}

/* A reduction or a load has one value for each value of the indices that it uses, however often it
 * is read. One that reads a local differs from program to program, and one that reads what
 * its loop writes, from turn to turn. */
static double distinct_values(Counter *counter, const Expr *expr)
{
    Exprs loads = expr_find(counter->ctx, (Expr *)expr, OP_LOAD);
    EACH (load, loads)
        if ((*load)->tensor->role == ROLE_LOCAL || map_get(&counter->carried, (*load)->tensor))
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

/* Gives how many terms it takes for each result. A scan takes one more. */
static double enter_reduction(Counter *counter, const Expr *reduction)
{
    double terms = enter_range(counter, reduction_range(reduction));
    const Var *along = scan_index(counter->ctx, reduction, &(bool){false});
    if (!along || map_get(&counter->carried, along))
        return terms;
    map_put(counter->ctx, &counter->extents, reduction->var, map_get(&counter->extents, along));
    return 1;
}

static void count_expr(Counter *counter, const Expr *expr, double times, Map *seen)
{
    if (expr->op == OP_CONST || expr->op == OP_VAR || map_get(seen, expr))
        return;
    map_put(counter->ctx, seen, expr, counter);
    if (expr->op == OP_REDUCE) {
        times = fmin(times, distinct_values(counter, expr));
        times *= enter_reduction(counter, expr);
        count_operation(counter, reduction_info[expr->detail].combine, expr->type, times);
    } else if (expr->op == OP_CALL) {
        Workload call = function_work(counter, expr->function);
        counter->work.flops += times * call.flops;
        counter->work.steps += times * call.steps;
    } else {
        count_operation(counter, expr->op, expr->type, times);
    }
    if (expr->op == OP_LOAD && tensor_is_param(expr->tensor))
        traffic_of(counter, expr->tensor)->reads += fmin(times, distinct_values(counter, expr));
    for (int i = 0; i < expr->count; i++)
        count_expr(counter, expr->args[i], times, seen);
}

static void count_store(Counter *counter, const Stmt *stmt, double times)
{
    bool adds = stmt->mode == STORE_ADD;
    count_operation(counter, adds ? OP_ADD : OP_LOAD, stmt->value->type, times);
    Traffic *traffic = traffic_of(counter, stmt->target->tensor);
    traffic->writes += times;
    traffic->reads += adds ? times : 0;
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
        EACH (range, stmt->ranges) {
            repeats *= enter_range(counter, *range);
            if (stmt->body.count)
                map_add(counter->ctx, &counter->carried, range->index);
        }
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

/* Of a struct, only the fields that are used count. A table counts as part of the code. */
static void count_bytes(Counter *counter)
{
    Parts parts = arguments_parts(counter->ctx, counter->typical.arguments);
    EACH (part, parts) {
        const Tensor *tensor = part->tensor;
        const Traffic *traffic = traffic_of(counter, tensor);
        double elements = 1;
        for (int d = 0; d < tensor->rank; d++)
            if (typical_value(&counter->typical, tensor->strides[d]).integer != 0)
                elements *= (double)typical_value(&counter->typical, tensor->dims[d]).integer;
        double reads = tensor->role == ROLE_OUTPUT ? 0 : fmin(elements, traffic->reads);
        double writes = fmin(elements, traffic->writes);
        counter->work.bytes += (reads + writes) * type_info[tensor->type].bytes;
        counter->work.footprint += fmax(reads, writes) * type_info[tensor->type].bytes;
    }
}

Workload work_estimate(Context *ctx, const Arguments *arguments)
{
    const Kernel *kernel = arguments->kernel;
    Counter counter = {ctx, typical_new(ctx, arguments)};
    EACH (stmt, kernel->body) {
        counter.carried = written_in_loop(ctx, *stmt);
        count_block(&counter, (Block){stmt, 1, 1}, 1);
    }
    count_bytes(&counter);
    return counter.work;
}

Workload work_needed(Context *ctx, const Arguments *arguments)
{
    Workload work = work_estimate(ctx, arguments);
    work.flops = distinct_flops(ctx, arguments);
    return work;
}
