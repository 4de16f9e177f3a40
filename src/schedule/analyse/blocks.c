/* Recognising the sums that are products of blocks: see build/blocks.c. */
#include "schedule/analyse/analyse.h"

/* The last axis that one expression uses and the other, which may be NULL, does not. */
static Range last_axis(Ranges axes, const Expr *user, const Expr *other)
{
    Range found = {0};
    EACH (axis, axes)
        if (expr_uses(user, axis->index) && !(other && expr_uses(other, axis->index)))
            found = *axis;
    return found;
}

static bool is_single_dot(Context *ctx, Expr *term)
{
    while (is_fixed_sum(ctx, term) || term->op == OP_CONVERT)
        term = term->args[0];
    return term->op == OP_DOT && term->args[2]->op == OP_CONST && term->args[1]->indices.count;
}

bool find_block_product(Context *ctx, Ranges axes, Expr *sum, Contraction *found)
{
    if (!is_fixed_sum(ctx, sum))
        return false;
    *found = (Contraction){sum, .period = 1};
    const Expr *right = NULL;
    Exprs nodes = expr_nodes(ctx, sum);
    EACH (item, nodes) {
        const Expr *node = *item, *column = interleaved_column(node);
        if (column && !found->column.index) {
            found->column = last_axis(axes, column, NULL);
            right = node;
        } else if (node->op == OP_DOT && !found->column.index && !is_single_dot(ctx, sum)) {
            found->column = last_axis(axes, node->args[1], node->args[0]);
            right = node->args[1];
        }
    }
    found->row = last_axis(axes, sum, right);
    Block body = block_of(ctx, sum);
    return found->column.index && is_rectangular(ctx, body, found->column.index) &&
           (!found->row.index || is_rectangular(ctx, body, found->row.index));
}

bool is_short_sum(const Expr *term)
{
    enum { LONGEST = 16 };
    return term->op == OP_REDUCE && term->detail == REDUCE_SUM && expr_is_int(term->args[1], 0) &&
           term->args[2]->op == OP_CONST && term->args[2]->low > 0 && term->args[2]->low <= LONGEST;
}
