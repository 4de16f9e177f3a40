/* Folds a value into the one statement that uses it, where the name says nothing that the value
 * does not: a read, a mask of lanes, or a single operation in an unrolled loop. */
#include "lower/readable.h"

/* Of a statement that still fits a line or so. */
enum { MOST_OPERATIONS = 9 };

static void count_variables(Context *ctx, const Expr *expr, Map *uses)
{
    if (expr && expr->op == OP_VAR)
        map_put(ctx, uses, expr, map_get(uses, expr) ? (void *)uses : (void *)expr);
    for (int i = 0; expr && i < expr->count; i++)
        count_variables(ctx, expr->args[i], uses);
}

/* Maps each variable's node to itself if it is used once, and to the table if more often. */
static void count_in_block(Context *ctx, Block block, Map *uses)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        count_variables(ctx, stmt->target, uses);
        count_variables(ctx, stmt->value, uses);
        count_variables(ctx, stmt->step, uses);
        EACH (range, stmt->ranges) {
            count_variables(ctx, range->start, uses);
            count_variables(ctx, range->end, uses);
        }
        count_in_block(ctx, stmt->body, uses);
        count_in_block(ctx, stmt->otherwise, uses);
    }
}

static int operations(const Stmt *stmt)
{
    return (stmt->value ? stmt->value->tree_size : 0) +
           (stmt->target ? stmt->target->tree_size : 0);
}

static bool is_worth_folding(const Stmt *let, const Stmt *user, bool is_unrolled)
{
    const Expr *value = let->value;
    if (is_unrolled)
        return value->op == OP_READ || value->is_index || value->tree_size <= 1;
    bool says_nothing = value->op == OP_READ || value->op == OP_FIRST_LANES;
    return says_nothing && operations(let) + operations(user) <= MOST_OPERATIONS;
}

/* Its user must be the next statement, or come after nothing but other declarations. */
static bool fold_into_user(Context *ctx, Block block, int at, bool is_unrolled)
{
    const Stmt *let = block.items[at];
    for (int i = at + 1; i < block.count; i++) {
        Stmt *user = block.items[i];
        if (user->kind != STMT_LET && user->kind != STMT_SET && user->kind != STMT_WRITE)
            return false;
        Block only = {block.items + i, 1, 1};
        if (exprs_have(block_nodes(ctx, only), expr_var(ctx, let->var))) {
            /* Copies that were not rolled should still look alike. */
            bool has_twin = i + 1 < block.count && user->kind == STMT_WRITE &&
                            block.items[i + 1]->kind == STMT_WRITE;
            if (has_twin || !is_worth_folding(let, user, is_unrolled))
                return false;
            Rewriter rewriter = {ctx};
            map_put(ctx, &rewriter.done, expr_var(ctx, let->var), let->value);
            *user = *block_rewrite(&rewriter, only).items[0];
            return true;
        }
        if (user->kind != STMT_LET || i > at + MOST_OPERATIONS)
            return false;
    }
    return false;
}

static void fold_block(Context *ctx, Block *block, const Map *uses, bool is_unrolled)
{
    int kept = 0;
    for (int at = 0; at < block->count; at++) {
        Stmt *stmt = block->items[at];
        fold_block(ctx, &stmt->body, uses, stmt->is_unrolled);
        fold_block(ctx, &stmt->otherwise, uses, false);
        const Expr *name =
            stmt->kind == STMT_LET && !stmt->var->is_mutable ? expr_var(ctx, stmt->var) : NULL;
        if (!name || map_get(uses, name) != name || !fold_into_user(ctx, *block, at, is_unrolled))
            block->items[kept++] = stmt;
    }
    block->count = kept;
}

void fold_single_uses(Context *ctx, Block *block)
{
    Map uses = {0};
    count_in_block(ctx, *block, &uses);
    fold_block(ctx, block, &uses, false);
    map_clear(ctx, &uses);
}
