/* What a kernel requires on entry, and what may therefore be taken as known. */
#include "lang/elaborate.h"

/* Past these, an expression is taken to be one that could wrap, and a fact is not kept. */
enum { DEEPEST_LOOK = 4, MOST_FACTS = 64 };

static bool is_exact_within(const Expr *expr, int depth)
{
    if (expr->is_index || expr->type != TYPE_I64)
        return true;
    switch (expr->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_NEG:
        return false;
    case OP_MOD:
    case OP_REM:
        return depth > 0 && is_exact_within(expr->args[1], depth - 1);
    case OP_MIN:
    case OP_MAX:
    case OP_SELECT:
    case OP_FLOORDIV:
    case OP_QUOT:
        return depth > 0 && is_exact_within(expr->args[expr->count - 2], depth - 1) &&
               is_exact_within(expr->args[expr->count - 1], depth - 1);
    default:
        return true;
    }
}

/* The prover reasons about true integers, which arithmetic on scalars and data need not give. */
bool cannot_wrap(const Expr *expr)
{
    return is_exact_within(expr, DEEPEST_LOOK);
}

bool is_fixed_on_entry(Context *ctx, Expr *expr)
{
    if (expr->reads || expr->reduces || expr->indices.count)
        return false;
    if (expr->op == OP_VAR)
        return expr->var->kind != VAR_LOCAL;
    Exprs nodes = expr_nodes(ctx, expr);
    EACH (node, nodes)
        if ((*node)->op == OP_CALL || ((*node)->op == OP_VAR && (*node)->var->kind == VAR_LOCAL))
            return false;
    return true;
}

Expr *need_fixed(Elaborator *el, Expr *expr, const Node *node, const char *what)
{
    expr = expand_calls(el->ctx, expr);
    if (!is_fixed_on_entry(el->ctx, expr))
        fail_with_note(el->ctx, node->position,
                       "it cannot use tensors, indices, or functions that have branches or loops",
                       "%s must follow from sizes and scalars alone", what);
    return expr;
}

static void add_conjuncts(Elaborator *el, Expr *condition, int depth)
{
    if (condition->op == OP_AND && depth < MOST_FACTS && el->claims.count < MOST_FACTS) {
        add_conjuncts(el, condition->args[0], depth + 1);
        add_conjuncts(el, condition->args[1], depth + 1);
    }
    if (condition->op < OP_EQ || condition->op > OP_LE || el->claims.count == MOST_FACTS)
        return;
    PUSH(el->ctx, el->claims, condition);
    if (cannot_wrap(condition->args[0]) && cannot_wrap(condition->args[1]))
        PUSH(el->ctx, el->facts.conditions, condition);
}

void add_fact(Elaborator *el, Expr *condition)
{
    add_conjuncts(el, condition, 0);
}

void add_requirement(Elaborator *el, Expr *condition, const char *text, Position position)
{
    if (expr_is_int(condition, false))
        fail(el->ctx, position, "'%s' requires that %s", el->definition->name, text);
    if (condition->op == OP_CONST || !map_add(el->ctx, &el->required, condition))
        return;
    counted_in_full(el, condition, position);
    PUSH(el->ctx, el->kernel->requirements, (Requirement){condition, text, position});
}
