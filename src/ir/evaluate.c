#include "ir/evaluate.h"

enum { MOST_STEPS = 250000000, MOST_OPERANDS = 3 };

static Value *place_of(Evaluator *evaluator, const Var *var)
{
    Value *place = map_get(&evaluator->variables, var);
    if (!place) {
        place = NEW(evaluator->ctx, Value);
        map_put(evaluator->ctx, &evaluator->variables, var, place);
    }
    return place;
}

void evaluator_set(Evaluator *evaluator, const Var *var, Value value)
{
    *place_of(evaluator, var) = value;
}

static void count_step(Evaluator *evaluator)
{
    if (++evaluator->steps > MOST_STEPS)
        fail_with_note(evaluator->ctx, evaluator->position, "pass its values as a tensor",
                       "'%s' takes too long: working out constants is limited to 250,000,000 steps",
                       evaluator->name);
}

static bool run_block(Evaluator *evaluator, Block block, Value *result);

static bool run_for(Evaluator *evaluator, const Stmt *stmt, Value *result)
{
    const Range *range = stmt->ranges.items;
    int64_t end = evaluate_constant(evaluator, range->end).integer;
    for (int64_t i = evaluate_constant(evaluator, range->start).integer; i < end; i++) {
        count_step(evaluator);
        evaluator_set(evaluator, range->index, (Value){.integer = i});
        if (run_block(evaluator, stmt->body, result))
            return true;
    }
    return false;
}

/* This and the next give whether the function has returned. */
static bool run_stmt(Evaluator *evaluator, const Stmt *stmt, Value *result)
{
    if (stmt->kind == STMT_FOR)
        return run_for(evaluator, stmt, result);
    Value value = evaluate_constant(evaluator, stmt->value);
    switch (stmt->kind) {
    case STMT_IF:
        return run_block(evaluator, value.bits ? stmt->body : stmt->otherwise, result);
    case STMT_WHILE:
        for (; value.bits; value = evaluate_constant(evaluator, stmt->value))
            if (run_block(evaluator, stmt->body, result))
                return true;
        return false;
    case STMT_RETURN:
        *result = value;
        return true;
    default:
        evaluator_set(evaluator, stmt->var, value);
        return false;
    }
}

static bool run_block(Evaluator *evaluator, Block block, Value *result)
{
    EACH (stmt, block)
        if (run_stmt(evaluator, *stmt, result))
            return true;
    return false;
}

/* An argument may call the same function, so a parameter is set only once the rest are known. */
static void pass_arguments(Evaluator *evaluator, const Expr *call, int first)
{
    if (first == call->count)
        return;
    Value value = evaluate_constant(evaluator, call->args[first]);
    pass_arguments(evaluator, call, first + 1);
    evaluator_set(evaluator, call->function->params.items[first], value);
}

static Value look_up(Evaluator *evaluator, const Expr *load)
{
    int64_t offset = 0;
    for (int d = 0; d < load->count; d++) {
        int64_t at = evaluate_constant(evaluator, load->args[d]).integer;
        int64_t length = load->tensor->dims[d]->value.integer;
        if (at < 0 || at >= length)
            return (Value){0};
        offset = offset * length + at;
    }
    return load->tensor->values[offset];
}

static Value combine(Op op, Expr *term, Value a, Value b)
{
    Type type = op == OP_EQ || op == OP_NE ? TYPE_BOOL : term->type;
    return op_evaluate(&(Expr){op, type, 1, 2, (Expr *[]){term, term}}, (Value[]){a, b});
}

static Value reduce(Evaluator *evaluator, const Expr *expr)
{
    bool is_position = expr->detail >= REDUCE_ARGMAX;
    Reduction kind = !is_position                    ? (Reduction)expr->detail
                     : expr->detail == REDUCE_ARGMAX ? REDUCE_MAX
                                                     : REDUCE_MIN;
    Expr *term = expr->args[0];
    Value total = reduction_identity(kind, term->type), position = {0};
    int64_t end = evaluate_constant(evaluator, expr->args[2]).integer;
    for (int64_t i = evaluate_constant(evaluator, expr->args[1]).integer; i < end; i++) {
        evaluator_set(evaluator, expr->var, (Value){.integer = i});
        Value next =
            combine(reduction_info[kind].combine, term, total, evaluate_constant(evaluator, term));
        if (combine(OP_EQ, term, total, total).bits && combine(OP_NE, term, next, total).bits)
            position.integer = i;
        total = next;
    }
    return is_position ? position : total;
}

Value evaluate_constant(Evaluator *evaluator, const Expr *expr)
{
    count_step(evaluator);
    Value operands[MOST_OPERANDS] = {0};
    switch (expr->op) {
    case OP_CONST:
        return expr->value;
    case OP_VAR:
        return *place_of(evaluator, expr->var);
    case OP_CALL:
        pass_arguments(evaluator, expr, 0);
        run_block(evaluator, expr->function->body, operands);
        return operands[0];
    case OP_LOAD:
        return look_up(evaluator, expr);
    case OP_REDUCE:
        return reduce(evaluator, expr);
    case OP_NAMED:
        return evaluate_constant(evaluator, expr->args[0]);
    default:
        for (int i = 0; i < expr->count; i++)
            operands[i] = evaluate_constant(evaluator, expr->args[i]);
        return op_evaluate(expr, operands);
    }
}
