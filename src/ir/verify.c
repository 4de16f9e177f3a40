/* Checks that IR is well formed: its types, its scopes and its lanes. */
#include "ir/verify.h"

#include "ir/print.h"

typedef struct Verifier {
    Context *ctx;
    bool is_loop_ir;
    int width;                /* the lanes that a vector must have */
    const Function *function; /* whose body this is, or NULL */
    Map *functions;           /* those checked already */
    Vars scope;
    Map checked; /* the nodes of the present statement */
} Verifier;

static void expect(const Verifier *verifier, bool holds, const Expr *expr, const char *fault)
{
    if (!holds)
        fail(verifier->ctx, expr->position, "internal error: %s in %s", fault,
             expr_text(verifier->ctx, expr));
}

static bool is_in_scope(const Verifier *verifier, const Var *var)
{
    EACH (known, verifier->scope)
        if (*known == var)
            return true;
    return false;
}

static bool suits(Op op, Type type)
{
    if (op >= OP_LESSER && op <= OP_ROUND)
        return type_is_float(type);
    if (op >= OP_FLOORDIV && op <= OP_SHR)
        return op == OP_MULHI ? type == TYPE_U32 : type_is_integer(type);
    return op < OP_AND || op > OP_NOT || !type_is_float(type);
}

/* The type of operand `i` that the node implies, or TYPE_COUNT if any would do. */
static Type operand_type(const Expr *expr, int i)
{
    switch (expr->op) {
    case OP_CALL:
        return expr->function->params.items[i]->type;
    case OP_SELECT:
        return i == 0 ? TYPE_BOOL : expr->type;
    case OP_CONVERT:
    case OP_BITCAST:
    case OP_FOLD:
    case OP_ADDRESS:
    case OP_INTRINSIC:
        return TYPE_COUNT;
    case OP_ENCODE:
        return TYPE_F32;
    case OP_DECODE:
        return TYPE_U32;
    case OP_REDUCE:
        return i > 0 ? TYPE_I64 : expr->detail < REDUCE_ARGMAX ? expr->type : TYPE_COUNT;
    case OP_READ:
        return i == 2 ? TYPE_BOOL : TYPE_COUNT;
    case OP_LOAD:
    case OP_FIRST_LANES:
    case OP_MISALIGNED:
        return TYPE_I64;
    case OP_FIRST_TRUE:
        return TYPE_BOOL;
    default:
        return expr->op >= OP_EQ && expr->op <= OP_LE ? expr->args[0]->type : expr->type;
    }
}

static void verify_types(const Verifier *verifier, const Expr *expr)
{
    expect(verifier, type_info[expr->type].compute == expr->type, expr, "a stored type");
    expect(verifier, suits(expr->op, expr->type), expr, "a type that the operation cannot take");
    for (int i = 0; i < expr->count; i++) {
        Type type = operand_type(expr, i);
        expect(verifier, type == TYPE_COUNT || type == expr->args[i]->type, expr,
               "an operand of the wrong type");
    }
    if (expr->op == OP_BITCAST)
        expect(verifier, type_info[expr->type].bytes == type_info[expr->args[0]->type].bytes, expr,
               "a bitcast between sizes");
}

static void verify_level_and_lanes(const Verifier *verifier, const Expr *expr)
{
    bool is_early = expr->op == OP_LOAD || expr->op == OP_REDUCE, is_late = expr->op >= OP_READ;
    expect(verifier, verifier->is_loop_ir ? !is_early : !is_late, expr, "a node of another level");
    expect(verifier, expr->lanes == 1 || expr->lanes == verifier->width || !verifier->width, expr,
           "a vector of another width");
    for (int i = 0; i < expr->count && expr->op < OP_READ; i++)
        expect(verifier, expr->args[i]->lanes == expr->lanes, expr, "operands of unequal lanes");
    if (expr->op == OP_READ)
        expect(verifier, (expr->args[0]->lanes > 1) == (expr->detail == ACCESS_GATHERED), expr,
               "an offset that does not suit the access");
}

static void verify_block(Verifier *verifier, Block block);

static void verify_function(const Verifier *outer, const Function *function)
{
    if (map_get(outer->functions, function))
        return;
    map_put(outer->ctx, outer->functions, function, (void *)function);
    Verifier verifier = {outer->ctx, outer->is_loop_ir, 1, function, outer->functions};
    EACH (param, function->params) {
        PUSH(outer->ctx, verifier.scope, *param);
        verifier.width = (*param)->lanes > 1 ? (*param)->lanes : verifier.width;
    }
    verify_block(&verifier, function->body);
}

static void verify_expr(Verifier *verifier, const Expr *expr)
{
    if (map_get(&verifier->checked, expr))
        return;
    map_put(verifier->ctx, &verifier->checked, expr, (void *)expr);
    verify_types(verifier, expr);
    verify_level_and_lanes(verifier, expr);
    if (expr->op == OP_VAR && expr->var->kind != VAR_INDEX)
        expect(verifier, is_in_scope(verifier, expr->var), expr, "a variable out of scope");
    if (expr->op == OP_CALL)
        verify_function(verifier, expr->function);
    for (int i = 0; i < expr->count; i++)
        verify_expr(verifier, expr->args[i]);
}

/* A whole expression, whose free indices must be in scope too. */
static void verify_root(Verifier *verifier, const Expr *expr)
{
    if (!expr)
        return;
    verifier->checked = (Map){0};
    verify_expr(verifier, expr);
    EACH (index, expr->indices)
        expect(verifier, is_in_scope(verifier, *index), expr, "an index out of scope");
}

static void verify_value(const Verifier *verifier, const Stmt *stmt)
{
    const Expr *value = stmt->value;
    if (stmt->target) {
        expect(verifier, value->type == stmt->target->type && value->lanes == stmt->target->lanes,
               value, "a value that does not suit its target");
        expect(verifier, stmt->target->tensor->role != ROLE_INPUT, stmt->target,
               "a write to an input");
    } else if (stmt->kind == STMT_LET || stmt->kind == STMT_SET) {
        expect(verifier, value->type == stmt->var->type && value->lanes == stmt->var->lanes, value,
               "a value that does not suit its variable");
        expect(verifier,
               stmt->kind == STMT_LET ||
                   (stmt->var->is_mutable && is_in_scope(verifier, stmt->var)),
               value, "a change to a variable that is constant or out of scope");
    } else if (stmt->kind == STMT_RETURN) {
        expect(verifier, verifier->function && value->type == verifier->function->result, value,
               "a result of the wrong type");
    } else {
        expect(verifier, value->type == TYPE_BOOL && value->lanes == 1, value,
               "a condition that is not one bool");
    }
}

static void verify_stmt(Verifier *verifier, const Stmt *stmt)
{
    int outer = verifier->scope.count;
    EACH (range, stmt->ranges) {
        verify_root(verifier, range->start);
        verify_root(verifier, range->end);
        expect(verifier, range->end->type == range->index->type, range->end,
               "a bound of the wrong type");
        PUSH(verifier->ctx, verifier->scope, range->index);
    }
    verify_root(verifier, stmt->target);
    verify_root(verifier, stmt->value);
    verify_root(verifier, stmt->step);
    if (stmt->value && stmt->kind != STMT_CALL)
        verify_value(verifier, stmt);
    verify_block(verifier, stmt->body);
    verify_block(verifier, stmt->otherwise);
    verifier->scope.count = outer;
    if (stmt->kind == STMT_LET)
        PUSH(verifier->ctx, verifier->scope, stmt->var);
}

static void verify_block(Verifier *verifier, Block block)
{
    int outer = verifier->scope.count;
    EACH (stmt, block)
        verify_stmt(verifier, *stmt);
    verifier->scope.count = outer;
}

static Verifier kernel_verifier(Context *ctx, const Kernel *kernel, bool is_loop_ir)
{
    Verifier verifier = {ctx, is_loop_ir, 1, NULL, NEW(ctx, Map)};
    EACH (param, kernel->params)
        if (param->scalar)
            PUSH(ctx, verifier.scope, param->scalar);
    EACH (size, kernel->sizes)
        PUSH(ctx, verifier.scope, *size);
    return verifier;
}

void verify_kernel(Context *ctx, const Kernel *kernel)
{
    Verifier verifier = kernel_verifier(ctx, kernel, false);
    EACH (tune, kernel->tunes)
        PUSH(ctx, verifier.scope, *tune);
    EACH (requirement, kernel->requirements)
        verify_root(&verifier, requirement->condition);
    verify_block(&verifier, kernel->body);
}

static void verify_pass(Context *ctx, const Kernel *kernel, const Pass *pass)
{
    Verifier verifier = kernel_verifier(ctx, kernel, true);
    verify_root(&verifier, pass->programs);
    verifier.width = pass->width;
    if (pass->worker)
        PUSH(ctx, verifier.scope, pass->worker);
    EACH (stmt, pass->setup)
        verify_stmt(&verifier, *stmt);
    verify_block(&verifier, pass->finish);
    PUSH(ctx, verifier.scope, pass->program);
    verify_block(&verifier, pass->body);
}

void verify_plans(Context *ctx, const Kernel *kernel, Plans plans)
{
    EACH (plan, plans) {
        Verifier verifier = kernel_verifier(ctx, kernel, true);
        verify_root(&verifier, plan->when);
        EACH (pass, plan->passes)
            verify_pass(ctx, kernel, pass);
    }
}
