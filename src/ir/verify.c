/* Checks that IR is well formed: its types, its scopes and its lanes. */
#include "ir/verify.h"

#include "ir/access.h"
#include "ir/print.h"
#include "ir/runs.h"

typedef enum IrLevel { TENSOR_IR, BLOCK_IR, LOOP_IR } IrLevel;

#define ONE(kind) (1U << STMT_##kind)

/* The statements that may stand in a kernel at each level, and in a function. */
static const unsigned kernel_statements[] = {
    [TENSOR_IR] = ONE(ASSIGN) | ONE(ASSERT) | ONE(GRID) | ONE(FOR) | ONE(LET),
    [BLOCK_IR] = ONE(ASSIGN) | ONE(NEST) | ONE(FOR) | ONE(LET) | ONE(IF) | ONE(AWAIT) |
                 ONE(BARRIER) | ONE(COMMENT),
    [LOOP_IR] = ONE(LET) | ONE(SET) | ONE(IF) | ONE(FOR) | ONE(CALL) | ONE(LOOP) | ONE(BREAK) |
                ONE(WRITE) | ONE(BARRIER) | ONE(PREFETCH) | ONE(FENCE) | ONE(COMMENT),
};
static const unsigned function_statements =
    ONE(LET) | ONE(SET) | ONE(IF) | ONE(FOR) | ONE(WHILE) | ONE(RETURN) | ONE(LOOP) | ONE(BREAK);

typedef struct Verifier {
    Context *ctx;
    const char *stage;
    IrLevel level;
    int width;                /* the lanes that a vector must have */
    const Function *function; /* whose body this is, or NULL */
    Map *functions;           /* those checked already */
    Vars scope;               /* the latest last */
    Map in_scope;             /* variable -> itself, while it is in that list */
    Map checked;              /* the nodes of the present statement */
    int team;                 /* Block IR: the workers that are yet to be dealt out */
} Verifier;

static void expect(const Verifier *verifier, bool holds, const Expr *expr, const char *fault)
{
    if (!holds)
        fail(verifier->ctx, expr->position, "internal error after %s: %s in %s", verifier->stage,
             fault, expr_text(verifier->ctx, expr));
}

static void expect_of(const Verifier *verifier, bool holds, const Stmt *stmt, const char *fault)
{
    if (!holds)
        fail(verifier->ctx, stmt->position, "internal error after %s: %s", verifier->stage, fault);
}

static bool is_in_scope(const Verifier *verifier, const Var *var)
{
    return map_get(&verifier->in_scope, var) != NULL;
}

static void enter_scope(Verifier *verifier, Var *var)
{
    if (is_in_scope(verifier, var))
        return;
    PUSH(verifier->ctx, verifier->scope, var);
    map_put(verifier->ctx, &verifier->in_scope, var, var);
}

static void leave_scope(Verifier *verifier, int count)
{
    while (verifier->scope.count > count)
        map_put(verifier->ctx, &verifier->in_scope, verifier->scope.items[--verifier->scope.count],
                NULL);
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
    case OP_DOT:
        return i < 2 ? TYPE_I32 : expr->type;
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
    /* A function's loads are lowered only as it is printed. */
    bool is_early = (expr->op == OP_LOAD && !verifier->function) || expr->op == OP_REDUCE;
    bool is_late = expr->op >= OP_READ;
    expect(verifier, verifier->level == LOOP_IR ? !is_early : !is_late, expr,
           "a node of another level");
    expect(verifier, expr->lanes == 1 || expr->lanes == verifier->width || !verifier->width, expr,
           "a vector of another width");
    for (int i = 0; i < expr->count && expr->op < OP_READ; i++)
        expect(verifier, expr->args[i]->lanes == expr->lanes, expr, "operands of unequal lanes");
    if (expr->op == OP_READ)
        expect(verifier, (expr->args[0]->lanes > 1) == (expr->detail == ACCESS_GATHERED), expr,
               "an offset that does not suit the access");
}

static void verify_load(const Verifier *verifier, const Expr *load)
{
    const Tensor *tensor = load->tensor;
    expect(verifier, !verifier->function || tensor->values, load, "a tensor in a function");
    expect(verifier, !tensor->layout, load, "a whole struct");
    expect(verifier, load->count == tensor->rank, load, "subscripts of another rank");
    expect(verifier,
           load->stored == tensor->type || load->stored == type_info[tensor->type].raw ||
               is_run(load),
           load, "an element of another type");
    for (int d = 0; d < tensor->rank && verifier->level == BLOCK_IR; d++)
        expect(verifier, tensor->role != ROLE_LOCAL || tensor->dims[d]->op == OP_CONST, load,
               "a local of unknown size");
}

/* Takes the workers of an index out of the team. `where` is the end of its range. */
static void verify_spread(Verifier *verifier, const Var *index, const Expr *where)
{
    Spread spread = index->spread;
    bool is_plain = spread.workers == 1 && spread.tiles == 1 && spread.width == 1;
    if (verifier->level != BLOCK_IR || verifier->function || is_plain)
        return;
    expect(verifier, spread.workers > 0 && verifier->team % spread.workers == 0, where,
           "workers that the program does not have");
    expect(verifier, spread.tiles > 0 && spread.width > 0 && !(spread.width & (spread.width - 1)),
           where, "no tiles, or lanes that are no power of two");
    verifier->team /= spread.workers;
}

static void verify_block(Verifier *verifier, Block block);

static void verify_function(const Verifier *outer, const Function *function)
{
    if (map_get(outer->functions, function))
        return;
    map_put(outer->ctx, outer->functions, function, (void *)function);
    Verifier verifier = {outer->ctx, outer->stage, outer->level, 1, function, outer->functions};
    EACH (param, function->params) {
        enter_scope(&verifier, *param);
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
    if (expr->op == OP_LOAD)
        verify_load(verifier, expr);
    /* What is the same for all of a reduction's terms is computed before it, by the whole team. */
    Exprs invariants =
        expr->op == OP_REDUCE ? invariant_reductions(verifier->ctx, (Expr *)expr) : (Exprs){0};
    EACH (invariant, invariants)
        verify_expr(verifier, *invariant);
    int team = verifier->team;
    for (int i = expr->count - 1; i >= 0; i--) {
        /* The fragments of a product for tensor cores share their workers with its columns. */
        if (expr->op == OP_REDUCE && i == 0 && !expr->var->matrix_terms)
            verify_spread(verifier, expr->var, expr);
        verify_expr(verifier, expr->args[i]);
    }
    verifier->team = team;
}

/* A whole expression, whose free indices must be in scope too. */
static void verify_root(Verifier *verifier, const Expr *expr)
{
    if (!expr)
        return;
    verify_expr(verifier, expr);
    map_clear(verifier->ctx, &verifier->checked);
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

static void verify_range(Verifier *verifier, const Range *range)
{
    verify_root(verifier, range->start);
    verify_root(verifier, range->end);
    expect(verifier, range->end->type == range->index->type, range->end,
           "a bound of the wrong type");
    verify_spread(verifier, range->index, range->end);
    enter_scope(verifier, range->index);
}

static void verify_stmt(Verifier *verifier, const Stmt *stmt)
{
    int outer = verifier->scope.count, team = verifier->team;
    unsigned kinds = verifier->function ? function_statements : kernel_statements[verifier->level];
    expect_of(verifier, kinds >> stmt->kind & 1, stmt, "a statement of another level");
    expect_of(verifier, verifier->level != BLOCK_IR || !stmt->target || !stmt->ranges.count, stmt,
              "an assignment with ranges of its own");
    EACH (range, stmt->ranges)
        verify_range(verifier, range);
    verify_root(verifier, stmt->target);
    verify_root(verifier, stmt->value);
    verify_root(verifier, stmt->step);
    if (stmt->value && stmt->kind != STMT_CALL)
        verify_value(verifier, stmt);
    verify_block(verifier, stmt->body);
    verify_block(verifier, stmt->otherwise);
    leave_scope(verifier, outer);
    verifier->team = team;
    if (stmt->kind == STMT_LET)
        enter_scope(verifier, stmt->var);
}

static void verify_block(Verifier *verifier, Block block)
{
    int outer = verifier->scope.count;
    EACH (stmt, block)
        verify_stmt(verifier, *stmt);
    leave_scope(verifier, outer);
}

static Verifier kernel_verifier(Context *ctx, const Kernel *kernel, const char *stage,
                                IrLevel level)
{
    Verifier verifier = {ctx, stage, level, 1, NULL, NEW(ctx, Map)};
    EACH (param, kernel->params)
        if (param->scalar)
            enter_scope(&verifier, param->scalar);
    EACH (size, kernel->sizes)
        enter_scope(&verifier, *size);
    return verifier;
}

void verify_tensor_ir(Context *ctx, const Kernel *kernel, const char *stage)
{
    if (!ctx->verifies)
        return;
    Verifier verifier = kernel_verifier(ctx, kernel, stage, TENSOR_IR);
    EACH (tune, kernel->tunes)
        enter_scope(&verifier, *tune);
    EACH (requirement, kernel->requirements)
        verify_root(&verifier, requirement->condition);
    verify_block(&verifier, kernel->body);
}

static void verify_launches(Verifier *verifier, Block launches, const Machine *machine)
{
    int outer = verifier->scope.count;
    EACH (item, launches) {
        const Stmt *stmt = *item;
        bool is_grid = stmt->kind == STMT_GRID;
        expect_of(verifier, is_grid || stmt->kind == STMT_FOR, stmt,
                  "a statement outside any grid");
        expect_of(verifier,
                  !is_grid || (stmt->workers > 0 && stmt->workers <= machine->max_workers), stmt,
                  "more workers than the machine has");
        verifier->team = stmt->workers;
        EACH (range, stmt->ranges)
            verify_range(verifier, range);
        if (is_grid)
            verify_block(verifier, stmt->body);
        else
            verify_launches(verifier, stmt->body, machine);
        leave_scope(verifier, outer);
    }
}

void verify_block_ir(Context *ctx, const Kernel *kernel, const Machine *machine)
{
    if (!ctx->verifies)
        return;
    Verifier verifier = kernel_verifier(ctx, kernel, "scheduling", BLOCK_IR);
    verify_launches(&verifier, kernel->body, machine);
}

static void verify_pass(Verifier *verifier, const Pass *pass)
{
    int outer = verifier->scope.count;
    verifier->width = 1;
    EACH (loop, pass->loops)
        verify_range(verifier, (*loop)->ranges.items);
    verify_root(verifier, pass->programs);
    verifier->width = pass->width;
    if (pass->worker)
        enter_scope(verifier, pass->worker);
    EACH (stmt, pass->setup)
        verify_stmt(verifier, *stmt);
    verify_block(verifier, pass->finish);
    enter_scope(verifier, pass->program);
    verify_block(verifier, pass->body);
    leave_scope(verifier, outer);
}

void verify_plans(Context *ctx, const Kernel *kernel, Plans plans)
{
    if (!ctx->verifies)
        return;
    Verifier verifier = kernel_verifier(ctx, kernel, "lowering", LOOP_IR);
    EACH (plan, plans) {
        verifier.width = 1;
        verify_root(&verifier, plan->when);
        EACH (scratch, plan->scratch)
            verify_root(&verifier, tensor_elements(ctx, *scratch));
        EACH (pass, plan->passes)
            if (!pass->repeats)
                verify_pass(&verifier, pass);
    }
}
