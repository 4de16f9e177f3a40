/* The multiplication of the chain rule, in which a zero change contributes nothing even where the
 * slope is infinite or NaN. It is a call to one of three functions in derivatives.kiln. */
#include <math.h>

#include "transform/derivative.h"

static const char *const function_names[SCALING_COUNT] = {
    [SCALING_TIMES] = "_chain",
    [SCALING_OVER] = "_chain_over",
    [SCALING_JOINT] = "_chain_joint",
};

/* Whether it is sure to be finite and not zero. A size that is zero leaves nothing to scale. */
static bool is_ordinary(Context *ctx, Expr *expr)
{
    if (expr->op == OP_SELECT)
        return expr->args[1]->op == OP_CONST && expr->args[2]->op == OP_CONST &&
               is_ordinary(ctx, expr->args[1]) && is_ordinary(ctx, expr->args[2]);
    if (expr->op == OP_CONVERT)
        return expr->args[0]->is_index && is_known_on_entry(ctx, expr);
    return expr->op == OP_CONST && isfinite(expr->value.real) && expr->value.real != 0;
}

static Expr *plain_product(Context *ctx, Scaling scaling, Expr *change, Expr *factor)
{
    return expr_binary(ctx, scaling == SCALING_OVER ? OP_DIV : OP_MUL, change, factor);
}

Expr *chain_product(Context *ctx, Scaling scaling, Expr *change, Expr *factor)
{
    if (factor->op == OP_CONST && factor->value.real == -1)
        return expr_unary(ctx, OP_NEG, change);
    if (is_ordinary(ctx, change) || is_ordinary(ctx, factor))
        return plain_product(ctx, scaling, change, factor);
    return library_call(ctx, function_names[scaling], 2, (Expr *[]){change, factor});
}

Scaling scaling_of(const Expr *expr)
{
    if (expr->op != OP_CALL || !function_is_private(expr->function))
        return SCALING_COUNT;
    int scaling = 0;
    while (scaling < SCALING_COUNT && !same_text(expr->function->name, function_names[scaling] + 1))
        scaling++;
    return (Scaling)scaling;
}

Expr *without_chain_test(Context *ctx, Expr *expr)
{
    Scaling scaling = scaling_of(expr);
    return scaling == SCALING_COUNT ? expr
                                    : plain_product(ctx, scaling, expr->args[0], expr->args[1]);
}
