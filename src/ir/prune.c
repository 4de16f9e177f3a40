/* Dead-code removal, at any level. A statement is needed if it has an effect, sets something that a
 * needed one reads, or holds one that is needed. */
#include "ir/kernel.h"

typedef struct Pruner {
    Context *ctx;
    Map parents;
    Map servants; /* a variable, a piece of scratch or a loop -> the statements that it needs */
    Map needed;   /* statements and nodes */
    Block queue;  /* the needed statements that are yet to be looked into */
} Pruner;

static void need_stmt(Pruner *pruner, Stmt *stmt)
{
    if (stmt && map_add(pruner->ctx, &pruner->needed, stmt))
        PUSH(pruner->ctx, pruner->queue, stmt);
}

static void need_servants(Pruner *pruner, const void *master)
{
    Block *servants = map_get(&pruner->servants, master);
    for (; servants && servants->count; servants->count--)
        need_stmt(pruner, servants->items[servants->count - 1]);
}

static void need_expr(Pruner *pruner, const Expr *expr)
{
    if (!expr || !map_add(pruner->ctx, &pruner->needed, expr))
        return;
    if (expr->op == OP_VAR)
        need_servants(pruner, expr->var);
    if (expr->op == OP_LOAD || expr->op == OP_READ || expr->op == OP_ADDRESS)
        need_servants(pruner, expr->tensor);
    for (int i = 0; i < expr->count; i++)
        need_expr(pruner, expr->args[i]);
}

static void need_parts(Pruner *pruner, const Stmt *stmt)
{
    need_stmt(pruner, map_get(&pruner->parents, stmt));
    need_servants(pruner, stmt);
    if (stmt->var)
        need_servants(pruner, stmt->var);
    need_expr(pruner, stmt->target);
    need_expr(pruner, stmt->value);
    need_expr(pruner, stmt->step);
    EACH (range, stmt->ranges) {
        need_expr(pruner, range->start);
        need_expr(pruner, range->end);
    }
}

static void serve(Pruner *pruner, const void *master, Stmt *stmt)
{
    if (!map_get(&pruner->servants, master))
        map_put(pruner->ctx, &pruner->servants, master, NEW(pruner->ctx, Block));
    Block *servants = map_get(&pruner->servants, master);
    PUSH(pruner->ctx, *servants, stmt);
}

static bool has_effect(StmtKind kind)
{
    return kind != STMT_GRID && kind != STMT_FOR && kind != STMT_WHILE && kind != STMT_LOOP &&
           kind != STMT_IF && kind != STMT_COMMENT;
}

/* Loop IR comes a pass at a time, and only a local is sure not to be read by the next. */
static bool writes_own_memory(const Stmt *stmt)
{
    if (stmt->kind == STMT_WRITE)
        return stmt->target->tensor->role == ROLE_LOCAL;
    return stmt->kind == STMT_ASSIGN && !tensor_is_param(stmt->target->tensor);
}

static void survey(Pruner *pruner, Block block, Stmt *parent, const Stmt *loop)
{
    EACH (item, block) {
        Stmt *stmt = *item;
        StmtKind kind = stmt->kind;
        if (parent)
            map_put(pruner->ctx, &pruner->parents, stmt, parent);
        if (kind == STMT_LET || kind == STMT_SET || (kind == STMT_LOOP && stmt->var))
            serve(pruner, stmt->var, stmt);
        else if (writes_own_memory(stmt))
            serve(pruner, stmt->target->tensor, stmt);
        else if (kind == STMT_BREAK && loop)
            serve(pruner, loop, stmt);
        else if (has_effect(kind))
            need_stmt(pruner, stmt);
        survey(pruner, stmt->body, stmt, kind == STMT_IF ? loop : stmt);
        survey(pruner, stmt->otherwise, stmt, loop);
    }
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
            stmt.value = expr_not(pruner->ctx, stmt.value);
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
    for (int i = 0; i < count; i++)
        survey(&pruner, blocks[i], NULL, NULL);
    while (pruner.queue.count)
        need_parts(&pruner, pruner.queue.items[--pruner.queue.count]);
    for (int i = 0; i < count; i++)
        blocks[i] = sweep(&pruner, blocks[i]);
    map_clear(ctx, &pruner.parents);
    map_clear(ctx, &pruner.servants);
    map_clear(ctx, &pruner.needed);
}

Block block_pruned(Context *ctx, Block block)
{
    prune_blocks(ctx, &block, 1);
    return block;
}
