/* Expressions at the sizes of one call. */
#include "ir/sizes.h"

static Expr *bind_size(Rewriter *rewriter, Expr *expr)
{
    const Config *sizes = rewriter->data;
    bool is_size = expr->op == OP_VAR && expr->var->kind == VAR_SIZE && !expr->var->is_turn;
    int64_t size = is_size ? config_get(*sizes, expr->var->name, -1) : -1;
    return size < 0 ? expr : expr_int(rewriter->ctx, size);
}

Expr *at_sizes(Context *ctx, Expr *expr, Config sizes)
{
    return rewrite(&(Rewriter){ctx, bind_size, &sizes}, expr);
}
