/* Where a subscript meets the edge of its tensor. */
#include "ir/edges.h"

/* A remainder by less is a pattern that repeats, and no edge. */
enum { LONGEST_PERIOD = 64 };

Expr *margin_of(Context *ctx, const Expr *comparison)
{
    if ((comparison->op != OP_LT && comparison->op != OP_LE) ||
        comparison->args[0]->type != TYPE_I64)
        return NULL;
    Expr *gap = expr_sub(ctx, comparison->args[1], comparison->args[0]);
    return expr_sub(ctx, gap, expr_int(ctx, comparison->op == OP_LT));
}

bool lane_threshold(Context *ctx, Expr *comparison, Var *index, Expr **threshold, bool *is_below)
{
    Expr *margin = margin_of(ctx, comparison);
    Expr *step;
    Expr *rest;
    if (!margin || !index_split(ctx, margin, index, &step, &rest))
        return false;
    *is_below = expr_is_int(step, -1);
    *threshold = index_simplify(ctx, *is_below ? expr_add(ctx, rest, expr_int(ctx, 1))
                                               : expr_unary(ctx, OP_NEG, rest));
    return *is_below || expr_is_int(step, 1);
}

/* An operand that the index is compared with, brought so near that no threshold wraps. */
static Expr *within_reach(Context *ctx, Expr *operand)
{
    const int64_t reach = INT64_C(1) << 62;
    operand = expr_binary(ctx, OP_MIN, operand, expr_int(ctx, reach));
    return expr_binary(ctx, OP_MAX, operand, expr_int(ctx, -reach));
}

bool exact_threshold(Context *ctx, Expr *comparison, Var *index, Expr **threshold, bool *is_below)
{
    if (!margin_of(ctx, comparison))
        return false;
    Expr *sides[2];
    for (int i = 0; i < 2; i++) {
        Expr *side = comparison->args[i];
        sides[i] = side->is_index ? side : within_reach(ctx, side);
        if (expr_uses(side, index) && (sides[i] != side || !side->is_exact))
            return false;
    }
    return lane_threshold(ctx, expr_rebuild(ctx, comparison, sides), index, threshold, is_below);
}

/* where(0 <= s and s < n, s, elsewhere), as a mirrored edge has. */
static Expr *bend_of_choice(Context *ctx, const Expr *choice, const Var *index, Exprs *conditions)
{
    Expr *test = choice->args[0], *moving = choice->args[1];
    Expr *parts[] = {test->op == OP_AND ? test->args[0] : test,
                     test->op == OP_AND ? test->args[1] : test};
    if (!moving->is_index || !expr_uses(moving, index) || choice->args[2]->op == OP_CONST)
        return NULL;
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (!margin_of(ctx, parts[i]) ||
            (parts[i]->args[0] != moving && parts[i]->args[1] != moving) ||
            !parts[i]->args[0]->is_index || !parts[i]->args[1]->is_index)
            return NULL;
    for (int i = 0; i < COUNT_OF(parts); i++)
        PUSH(ctx, *conditions, parts[i]);
    return index_simplify(ctx, moving);
}

Expr *bend_of(Context *ctx, Expr *expr, const Var *index, Exprs *conditions)
{
    if (expr->op == OP_SELECT)
        return bend_of_choice(ctx, expr, index, conditions);
    bool wraps = expr->op == OP_MOD || expr->op == OP_REM;
    if ((!wraps && expr->op != OP_MIN && expr->op != OP_MAX) || expr->type != TYPE_I64 ||
        !expr->args[0]->is_index || !expr->args[1]->is_index)
        return NULL;
    bool is_second = expr_uses(expr->args[1], index);
    Expr *moving = expr->args[is_second];
    Expr *limit = expr->args[!is_second];
    if (!expr_uses(moving, index) || expr_uses(limit, index) ||
        (wraps && (is_second || moving->op == OP_VAR || limit->high < LONGEST_PERIOD)))
        return NULL;
    Expr *inner = bend_of(ctx, moving, index, conditions);
    moving = index_simplify(ctx, inner ? inner : moving);
    if (expr->op != OP_MIN)
        PUSH(ctx, *conditions, expr_binary(ctx, OP_LE, wraps ? expr_int(ctx, 0) : limit, moving));
    if (expr->op != OP_MAX)
        PUSH(ctx, *conditions, expr_binary(ctx, wraps ? OP_LT : OP_LE, moving, limit));
    return moving;
}
