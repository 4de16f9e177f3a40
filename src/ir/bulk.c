/* How large IR is with its calls expanded, and the limits on that. */
#include "ir/kernel.h"

/* Passes recurse over expressions and into calls. This much takes them under 4 MiB of stack. */
enum { DEEPEST = 8000 };

/* Nodes are shared within a statement, but each statement works its own out afresh. */
static void add_expr(Context *ctx, Expr *expr, Bulk *total)
{
    if (!expr || expr->depth == 0 || total->operations > MAX_OPERATIONS)
        return;
    total->depth = expr->depth > total->depth ? expr->depth : total->depth;
    Exprs nodes = total->depth > DEEPEST ? (Exprs){0} : expr_nodes(ctx, expr);
    for (int i = 0; i < nodes.count && total->operations <= MAX_OPERATIONS; i++) {
        const Function *callee = nodes.items[i]->function;
        total->operations += callee ? callee->bulk.operations + 1 : nodes.items[i]->count > 0;
        total->has_loop |= callee && !callee->is_library && callee->bulk.has_loop;
        if (callee && callee->bulk.calls >= total->calls)
            total->calls = callee->bulk.calls + 1;
    }
}

static void add_statements(Context *ctx, Block block, Bulk *total)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        total->has_loop |= stmt->kind == STMT_FOR || stmt->kind == STMT_WHILE;
        EACH (range, stmt->ranges)
            add_expr(ctx, range->end, total);
        add_expr(ctx, stmt->target, total);
        add_expr(ctx, stmt->value, total);
        add_statements(ctx, stmt->body, total);
        add_statements(ctx, stmt->otherwise, total);
    }
}

Bulk block_bulk(Context *ctx, Block block)
{
    Bulk total = {0};
    add_statements(ctx, block, &total);
    return total;
}

void check_bulk(Context *ctx, Bulk bulk, const char *name, Position position)
{
    if (expr_is_verbatim(ctx))
        return; /* the limits have been met once already */
    if (bulk.operations > MAX_OPERATIONS)
        fail(ctx, position,
             "'%.200s' is too large: a kernel is limited to 100,000 operations with its calls "
             "expanded",
             name);
    if (bulk.depth > DEEPEST)
        fail(ctx, position, "'%.200s' is too deep: nesting is limited to %d, through calls too",
             name, MAX_NESTING);
}
