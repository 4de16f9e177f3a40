/* Counts a kernel's operations and memory traffic from its Tensor IR. */
#include "tune/work.h"

#include <math.h>

enum { MEAN_SAMPLES = 4096, UNKNOWN_VALUE = 16 };

typedef struct Counter {
    Context *ctx;
    const Arguments *arguments;
    Workload work;
    Map values;             /* of variables and expressions: a typical Value */
    Map extents;            /* of indices: a double */
    Map functions;          /* the Workload of one call */
    double *reads, *writes; /* of each parameter's elements */
} Counter;

static int parameter_index(const Counter *counter, const Tensor *tensor)
{
    Params params = counter->arguments->kernel->params;
    for (int i = 0; i < params.count; i++)
        if (params.items[i].tensor == tensor)
            return i;
    return -1;
}

static double as_double(Value value, Type type)
{
    return value_convert(value, type, TYPE_F64).real;
}

static Value from_double(double number, Type type)
{
    return value_convert((Value){.real = number}, TYPE_F64, type);
}

static double mean_element(const Counter *counter, const Tensor *tensor)
{
    int index = parameter_index(counter, tensor);
    const Buffer *buffer = index < 0 ? NULL : &counter->arguments->params[index].buffer;
    if (!buffer || !buffer->bytes || !buffer->start)
        return UNKNOWN_VALUE;
    int64_t count = (int64_t)buffer->bytes / type_info[tensor->type].bytes, taken = 0;
    double total = 0;
    for (int64_t i = 0; i < count; i += 1 + count / MEAN_SAMPLES, taken++)
        total +=
            as_double(element_get(buffer->start, tensor->type, i), type_info[tensor->type].compute);
    return taken ? total / (double)taken : 0;
}

static void assume(Counter *counter, const void *key, Value value)
{
    map_put(counter->ctx, &counter->values, key, duplicate(counter->ctx, &value, sizeof value));
}

/* The smallest tiles waste the least past a tensor's edge. */
static int64_t least_choice(const Var *tune)
{
    int64_t least = INT64_MAX;
    EACH (choice, tune->choices)
        least = *choice < least ? *choice : least;
    return least;
}

static Value typical_value(Counter *counter, const Expr *expr);

static Value work_out(Counter *counter, const Expr *expr)
{
    if (expr->op == OP_CONST)
        return expr->value;
    if (expr->op == OP_VAR && expr->var->kind == VAR_TUNE)
        return (Value){.integer = least_choice(expr->var)};
    if (expr->op == OP_LOAD)
        return from_double(mean_element(counter, expr->tensor), expr->type);
    if (expr->op >= OP_ADD && expr->op <= OP_DECODE) {
        Value operands[3] = {{0}};
        for (int i = 0; i < expr->count; i++)
            operands[i] = typical_value(counter, expr->args[i]);
        return op_evaluate(expr, operands);
    }
    /* A call such as cdiv() or minimum(), or a reduction: its first operand is the best guess. */
    const Expr *first = expr->count ? expr->args[0] : NULL;
    return first ? value_convert(typical_value(counter, first), first->type, expr->type)
                 : from_double(UNKNOWN_VALUE, expr->type);
}

static Value typical_value(Counter *counter, const Expr *expr)
{
    const void *key = expr->op == OP_VAR ? (const void *)expr->var : expr;
    const Value *known = map_get(&counter->values, key);
    if (known)
        return *known;
    Value value = work_out(counter, expr);
    assume(counter, key, value);
    return value;
}

/* Inner bounds that depend on the index are then taken at the middle of its range. */
static double enter_range(Counter *counter, Range range)
{
    double start = as_double(typical_value(counter, range.start), range.start->type);
    double end = as_double(typical_value(counter, range.end), range.end->type);
    assume(counter, range.index, from_double((start + end) / 2, range.index->type));
    double count = fmax(0, end - start);
    map_put(counter->ctx, &counter->extents, range.index,
            duplicate(counter->ctx, &count, sizeof count));
    return count;
}

/* A reduction is done once for each value of the indices that it uses, however often it is read.
 * One that reads a local differs from program to program. */
static double distinct_values(Counter *counter, const Expr *reduction)
{
    Exprs loads = expr_find(counter->ctx, (Expr *)reduction, OP_LOAD);
    EACH (load, loads)
        if ((*load)->tensor->role == ROLE_LOCAL)
            return INFINITY;
    double count = 1;
    EACH (index, reduction->indices) {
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
    if (op >= OP_ADD && op <= OP_ROUND && op != OP_NEG && op != OP_ABS && type_is_float(type))
        counter->work.flops += op == OP_FMA || op == OP_MAD ? 2 * times : times;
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
    int parameter = expr->op == OP_LOAD ? parameter_index(counter, expr->tensor) : -1;
    if (parameter >= 0)
        counter->reads[parameter] += times;
    for (int i = 0; i < expr->count; i++)
        count_expr(counter, expr->args[i], times, seen);
}

static void count_store(Counter *counter, const Stmt *stmt, double times)
{
    bool adds = stmt->mode == STORE_ADD;
    count_operation(counter, adds ? OP_ADD : OP_LOAD, stmt->value->type, times);
    int parameter = parameter_index(counter, stmt->target->tensor);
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
            assume(counter, stmt->var, typical_value(counter, stmt->value));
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
    Params params = counter->arguments->kernel->params;

    for (int i = 0; i < params.count; i++) {
        const Tensor *tensor = params.items[i].tensor;
        if (!tensor)
            continue;
        double elements = 1;
        for (int d = 0; d < tensor->rank; d++)
            if (typical_value(counter, tensor->strides[d]).integer != 0)
                elements *= (double)typical_value(counter, tensor->dims[d]).integer;
        double reads = tensor->role == ROLE_OUTPUT ? 0 : fmin(elements, counter->reads[i]);
        double writes = fmin(elements, counter->writes[i]);
        counter->work.bytes += (reads + writes) * type_info[tensor->type].bytes;
        counter->work.footprint += fmax(reads, writes) * type_info[tensor->type].bytes;
    }
}

Workload work_estimate(Context *ctx, const Arguments *arguments)
{
    const Kernel *kernel = arguments->kernel;
    Counter counter = {ctx, arguments};
    counter.reads = NEW_ARRAY(ctx, double, kernel->params.count);
    counter.writes = NEW_ARRAY(ctx, double, kernel->params.count);
    for (int i = 0; i < kernel->sizes.count; i++)
        assume(&counter, kernel->sizes.items[i], (Value){.integer = arguments->sizes[i]});
    for (int i = 0; i < kernel->params.count; i++)
        if (arguments->params[i].scalar)
            assume(&counter, arguments->params[i].scalar, arguments->params[i].value);
    count_block(&counter, kernel->body, 1);
    count_bytes(&counter);
    return counter.work;
}
