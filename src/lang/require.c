/* What a kernel requires on entry, and what may therefore be taken as known. */
#include "lang/elaborate.h"

/* Past this, a fact is not kept. */
enum { MOST_FACTS = 64 };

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
    expr = with_bounded_products(el, expand_calls(el->ctx, expr));
    if (!is_fixed_on_entry(el->ctx, expr_simplified(el->ctx, expr)))
        fail_with_note(el->ctx, node->position,
                       "it cannot use tensors, indices, or functions that have branches or loops",
                       "%s must follow from sizes and scalars alone", what);
    return expr;
}

static void add_conjuncts(Elaborator *el, Expr *condition, int depth)
{
    if (condition->op == OP_AND && depth < MOST_FACTS && el->facts.conditions.count < MOST_FACTS) {
        add_conjuncts(el, condition->args[0], depth + 1);
        add_conjuncts(el, condition->args[1], depth + 1);
    }
    if (condition->op >= OP_EQ && condition->op <= OP_LE && el->facts.conditions.count < MOST_FACTS)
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
