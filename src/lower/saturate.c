/* Quantising converts a float and clamps the integer. Clamping the float instead leaves nothing for
 * the conversion to check, and takes in any clamp that the float already had. */
#include "lower/lowering.h"

/* Every integer up to this is a float. */
enum { EXACT = 1 << 24 };

/* The operand that `op` holds to a constant, or NULL. */
static Expr *limited(Expr *expr, Op op, Expr **limit)
{
    expr = unnamed(expr);
    if (expr->op != op)
        return NULL;
    *limit = expr->args[1]->op == OP_SPLAT ? expr->args[1]->args[0] : expr->args[1];
    return (*limit)->op == OP_CONST ? expr->args[0] : NULL;
}

static bool is_constant(const Expr *expr, int64_t number)
{
    expr = expr->op == OP_SPLAT ? expr->args[0] : expr;
    return expr->op == OP_CONST && expr->value.real == (double)number;
}

static Expr *without_clamp(Expr *x, int64_t low, int64_t high)
{
    const Expr *call = unnamed(x);
    bool repeats = call->op == OP_CALL && call->function->is_library &&
                   same_text(call->function->name, "clamp") && is_constant(call->args[1], low) &&
                   is_constant(call->args[2], high);
    return repeats ? call->args[0] : x;
}

Expr *with_clamps_merged(const Lowering *lowering, Expr *value)
{
    Context *ctx = lowering->ctx;
    if (value->type != TYPE_I32 || value->lanes == 1 || !lowering->machine->is_cpu)
        return value;
    Expr *low, *high, *inner = limited(value, OP_MIN, &high);
    inner = inner ? limited(inner, OP_MAX, &low) : NULL;
    inner = inner ? unnamed(inner) : NULL;
    if (!inner || inner->op != OP_CONVERT || inner->args[0]->type != TYPE_F32 || low->low > 0 ||
        low->low < -EXACT || high->low < 0 || high->low > EXACT)
        return value;
    Expr *args[] = {without_clamp(inner->args[0], low->low, high->low),
                    expr_splat(ctx, expr_number(ctx, TYPE_F32, (double)high->low), value->lanes),
                    expr_splat(ctx, expr_number(ctx, TYPE_F32, (double)low->low), value->lanes)};
    return expr_make(ctx, (Expr){OP_INTRINSIC, TYPE_I32, value->lanes, low->low ? 3 : 2, args,
                                 value->lanes, TYPE_F32,
                                 .name = low->low ? "to_i32_between" : "to_i32_up_to"});
}
