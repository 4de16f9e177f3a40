/* Guesses the values of a kernel's expressions in one call, to tell how long its loops are. */
#include "tune/typical.h"

#include <math.h>

#include "ir/access.h"

enum { MEAN_SAMPLES = 4096, UNKNOWN_VALUE = 16 };

static int parameter_index(const Typical *typical, const Tensor *tensor)
{
    Params params = typical->arguments->kernel->params;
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

static double mean_element(const Typical *typical, const Tensor *tensor)
{
    int index = parameter_index(typical, tensor);
    const Buffer *buffer = index < 0 ? NULL : &typical->arguments->params[index].buffer;
    if (!buffer || !buffer->bytes || !buffer->start)
        return UNKNOWN_VALUE;
    int64_t count = (int64_t)buffer->bytes / type_info[tensor->type].bytes, taken = 0;
    double total = 0;
    for (int64_t i = 0; i < count; i += 1 + count / MEAN_SAMPLES, taken++)
        total +=
            as_double(element_get(buffer->start, tensor->type, i), type_info[tensor->type].compute);
    return taken ? total / (double)taken : 0;
}

void typical_assume(Typical *typical, const void *key, Value value)
{
    map_put(typical->ctx, &typical->values, key, duplicate(typical->ctx, &value, sizeof value));
}

/* The smallest tiles waste the least past a tensor's edge. */
static int64_t least_choice(const Var *tune)
{
    int64_t least = INT64_MAX;
    EACH (choice, tune->choices)
        least = *choice < least ? *choice : least;
    return least;
}

static Value work_out(Typical *typical, const Expr *expr)
{
    if (expr->op == OP_CONST)
        return expr->value;
    if (expr->op == OP_VAR && expr->var->kind == VAR_TUNE)
        return (Value){.integer = least_choice(expr->var)};
    if (expr->op == OP_LOAD)
        return from_double(mean_element(typical, expr->tensor), expr->type);
    if (expr->op >= OP_ADD && expr->op <= OP_DECODE) {
        Value operands[3] = {{0}};
        for (int i = 0; i < expr->count; i++)
            operands[i] = typical_value(typical, expr->args[i]);
        return op_evaluate(expr, operands);
    }
    /* A call such as cdiv() or minimum(), or a reduction: its first operand is the best guess. */
    const Expr *first = expr->count ? expr->args[0] : NULL;
    return first ? value_convert(typical_value(typical, first), first->type, expr->type)
                 : from_double(UNKNOWN_VALUE, expr->type);
}

Value typical_value(Typical *typical, const Expr *expr)
{
    const void *key = expr->op == OP_VAR ? (const void *)expr->var : expr;
    const Value *known = map_get(&typical->values, key);
    if (known)
        return *known;
    Value value = work_out(typical, expr);
    typical_assume(typical, key, value);
    return value;
}

double typical_enter(Typical *typical, Range range)
{
    double start = as_double(typical_value(typical, range.start), range.start->type);
    double end = as_double(typical_value(typical, range.end), range.end->type);
    typical_assume(typical, range.index, from_double((start + end) / 2, range.index->type));
    return fmax(0, end - start);
}

Map written_in_loop(Context *ctx, Stmt *stmt)
{
    Map written = {0};
    Exprs writes = stmt->kind == STMT_FOR ? stmt_accesses(ctx, stmt).writes : (Exprs){0};
    EACH (write, writes)
        map_add(ctx, &written, (*write)->tensor);
    return written;
}

Typical typical_new(Context *ctx, const Arguments *arguments)
{
    const Kernel *kernel = arguments->kernel;
    Typical typical = {ctx, arguments};
    for (int i = 0; i < kernel->sizes.count; i++)
        typical_assume(&typical, kernel->sizes.items[i], (Value){.integer = arguments->sizes[i]});
    for (int i = 0; i < kernel->params.count; i++)
        if (arguments->params[i].scalar)
            typical_assume(&typical, arguments->params[i].scalar, arguments->params[i].value);
    return typical;
}
