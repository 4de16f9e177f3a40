/* Dead-code removal. A statement is needed if it has an effect, sets a variable that a needed one
 * reads, or holds one that is needed. */
#include "lower/prune.h"

typedef struct Pruner {
    Context *ctx;
    Map needed; /* statements and variables, and the expressions that have been visited */
    bool has_grown;
} Pruner;

static void need_expr(Pruner *pruner, const Expr *expr)
{
    if (!expr || map_get(&pruner->needed, expr))
        return;
    map_put(pruner->ctx, &pruner->needed, expr, pruner);
    if (expr->op == OP_VAR)
        map_put(pruner->ctx, &pruner->needed, expr->var, pruner);
    for (int i = 0; i < expr->count; i++)
        need_expr(pruner, expr->args[i]);
}

static void need_stmt(Pruner *pruner, const Stmt *stmt)
{
    map_put(pruner->ctx, &pruner->needed, stmt, pruner);
    pruner->has_grown = true;
    need_expr(pruner, stmt->target);
    need_expr(pruner, stmt->value);
    need_expr(pruner, stmt->step);
    EACH (range, stmt->ranges) {
        need_expr(pruner, range->start);
        need_expr(pruner, range->end);
    }
    if (stmt->kind == STMT_LOOP)
        map_put(pruner->ctx, &pruner->needed, stmt->var, pruner);
}

/* Gives whether any of the block is needed. `is_looping`: the innermost loop around it is. */
static bool mark(Pruner *pruner, Block block, bool is_looping)
{
    bool any = false;
    for (int i = block.count - 1; i >= 0; i--) {
        const Stmt *stmt = block.items[i];
        bool was_needed = map_get(&pruner->needed, stmt);
        bool is_needed;
        switch (stmt->kind) {
        case STMT_LET:
        case STMT_SET:
            is_needed = map_get(&pruner->needed, stmt->var);
            break;
        case STMT_IF:
            is_needed = mark(pruner, stmt->body, is_looping);
            is_needed |= mark(pruner, stmt->otherwise, is_looping);
            break;
        case STMT_FOR:
        case STMT_WHILE:
        case STMT_LOOP:
            is_needed = mark(pruner, stmt->body, was_needed) ||
                        (stmt->kind == STMT_LOOP && map_get(&pruner->needed, stmt->var));
            break;
        case STMT_BREAK:
            is_needed = is_looping;
            break;
        default:
            is_needed = stmt->kind != STMT_COMMENT;
        }
        if (is_needed && !was_needed)
            need_stmt(pruner, stmt);
        any |= is_needed;
    }
    return any;
}

static Block sweep(Pruner *pruner, Block block)
{
    Block kept = {0};
    EACH (item, block) {
        if ((*item)->kind != STMT_COMMENT && !map_get(&pruner->needed, *item))
            continue;
        Stmt stmt = **item;
        stmt.body = sweep(pruner, stmt.body);
        stmt.otherwise = sweep(pruner, stmt.otherwise);
        if (stmt.kind == STMT_IF && stmt.body.count == 0) {
            stmt.value = expr_unary(pruner->ctx, OP_NOT, stmt.value);
            stmt.body = stmt.otherwise;
            stmt.otherwise = (Block){0};
        }
        block_add(pruner->ctx, &kept, stmt);
    }
    return kept;
}

void prune_blocks(Context *ctx, Block *blocks, int count)
{
    Pruner pruner = {ctx};
    do {
        pruner.has_grown = false;
        for (int i = count - 1; i >= 0; i--)
            mark(&pruner, blocks[i], true);
    } while (pruner.has_grown);
    for (int i = 0; i < count; i++)
        blocks[i] = sweep(&pruner, blocks[i]);
    map_clear(ctx, &pruner.needed);
}
