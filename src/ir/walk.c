/* Visiting and rewriting expressions and statements. */
#include "ir/kernel.h"

Expr *rewrite(Rewriter *rewriter, Expr *expr)
{
    Expr *result = map_get(&rewriter->done, expr);
    if (result)
        return result;
    Expr **args = expr->args;
    for (int i = 0; i < expr->count; i++) {
        Expr *arg = rewrite(rewriter, expr->args[i]);
        if (arg == args[i])
            continue;
        if (args == expr->args)
            args = duplicate(rewriter->ctx, args, (size_t)expr->count * sizeof(Expr *));
        args[i] = arg;
    }
    result = args == expr->args ? expr : expr_rebuild(rewriter->ctx, expr, args);
    /* A node that folded to one of its operands has been visited as that operand. */
    bool is_operand = false;
    for (int i = 0; i < expr->count; i++)
        is_operand |= result == args[i];
    if (rewriter->visit && !is_operand)
        result = rewriter->visit(rewriter, result);
    map_put(rewriter->ctx, &rewriter->done, expr, result);
    return result;
}

static Expr *rewrite_once(Rewriter rewriter, Expr *expr)
{
    expr = rewrite(&rewriter, expr);
    map_clear(rewriter.ctx, &rewriter.done);
    return expr;
}

Expr *expr_rewrite(Context *ctx, Expr *expr, Expr *(*visit)(Rewriter *, Expr *), void *data)
{
    return rewrite_once((Rewriter){ctx, visit, data}, expr);
}

Expr *expr_substitute(Context *ctx, Expr *expr, Var *var, Expr *value)
{
    if (var->kind == VAR_INDEX && !expr_uses(expr, var))
        return expr;
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, expr_var(ctx, var), value);
    return rewrite_once(rewriter, expr);
}

void expr_collect(Context *ctx, Expr *expr, Map *seen, Exprs *nodes)
{
    if (!map_add(ctx, seen, expr))
        return;
    for (int i = 0; i < expr->count; i++)
        expr_collect(ctx, expr->args[i], seen, nodes);
    PUSH(ctx, *nodes, expr);
}

Exprs expr_nodes(Context *ctx, Expr *expr)
{
    Map seen = {0};
    Exprs nodes = {0};
    expr_collect(ctx, expr, &seen, &nodes);
    map_clear(ctx, &seen);
    return nodes;
}

void expr_collect_kind(Context *ctx, Expr *expr, Op op, Map *seen, Exprs *found)
{
    bool is_absent = (op == OP_LOAD && !expr->reads) || (op == OP_REDUCE && !expr->reduces);
    if (is_absent || !map_add(ctx, seen, expr))
        return;
    for (int i = 0; i < expr->count; i++)
        expr_collect_kind(ctx, expr->args[i], op, seen, found);
    if (expr->op == op)
        PUSH(ctx, *found, expr);
}

Exprs expr_find(Context *ctx, Expr *expr, Op op)
{
    Map seen = {0};
    Exprs found = {0};
    expr_collect_kind(ctx, expr, op, &seen, &found);
    map_clear(ctx, &seen);
    return found;
}

/* Only the subscripts of a target are read, so the target itself is not visited. */
static Expr *rewrite_target(Rewriter *rewriter, Expr *target)
{
    Expr **args = NEW_ARRAY(rewriter->ctx, Expr *, target->count);
    for (int i = 0; i < target->count; i++)
        args[i] = rewrite(rewriter, target->args[i]);
    return expr_rebuild(rewriter->ctx, target, args);
}

static Block rewrite_block(Rewriter *rewriter, Block block, Expr *(*target)(Rewriter *, Expr *))
{
    Block result = {0};
    EACH (item, block) {
        Stmt stmt = **item;
        stmt.ranges = (Ranges){0};
        EACH (range, (*item)->ranges) {
            Expr *start = rewrite(rewriter, range->start);
            Expr *end = rewrite(rewriter, range->end);
            PUSH(rewriter->ctx, stmt.ranges, (Range){range->index, start, end});
        }
        stmt.target = stmt.target ? target(rewriter, stmt.target) : NULL;
        stmt.value = stmt.value ? rewrite(rewriter, stmt.value) : NULL;
        stmt.step = stmt.step ? rewrite(rewriter, stmt.step) : NULL;
        stmt.body = rewrite_block(rewriter, stmt.body, target);
        stmt.otherwise = rewrite_block(rewriter, stmt.otherwise, target);
        block_add(rewriter->ctx, &result, stmt);
    }
    return result;
}

Block block_rewrite(Rewriter *rewriter, Block block)
{
    return rewrite_block(rewriter, block, rewrite_target);
}

Block block_rewrite_accesses(Rewriter *rewriter, Block block)
{
    return rewrite_block(rewriter, block, rewrite);
}

void block_collect(Context *ctx, Block block, Map *seen, Exprs *nodes)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        EACH (range, stmt->ranges) {
            expr_collect(ctx, range->start, seen, nodes);
            expr_collect(ctx, range->end, seen, nodes);
        }
        Expr *parts[] = {stmt->target, stmt->value, stmt->step};
        for (int i = 0; i < COUNT_OF(parts); i++)
            if (parts[i])
                expr_collect(ctx, parts[i], seen, nodes);
        block_collect(ctx, stmt->body, seen, nodes);
        block_collect(ctx, stmt->otherwise, seen, nodes);
    }
}

Exprs block_nodes(Context *ctx, Block block)
{
    Map seen = {0};
    Exprs nodes = {0};
    block_collect(ctx, block, &seen, &nodes);
    map_clear(ctx, &seen);
    return nodes;
}

Exprs block_collect_deep(Context *ctx, Block block)
{
    Map seen = {0};
    Exprs nodes = {0};
    block_collect(ctx, block, &seen, &nodes);
    for (int i = 0; i < nodes.count; i++)
        if (nodes.items[i]->op == OP_CALL && map_add(ctx, &seen, nodes.items[i]->function))
            block_collect(ctx, nodes.items[i]->function->body, &seen, &nodes);
    map_clear(ctx, &seen);
    return nodes;
}

Tensors block_tables(Context *ctx, Block block)
{
    Tensors tables = {0};
    Map seen = {0};
    Exprs nodes = block_collect_deep(ctx, block);
    EACH (node, nodes)
        if ((*node)->tensor && (*node)->tensor->values && map_add(ctx, &seen, (*node)->tensor))
            PUSH(ctx, tables, (*node)->tensor);
    map_clear(ctx, &seen);
    return tables;
}

static Expr *rename_reduction(Rewriter *rewriter, Expr *expr)
{
    if (expr->op != OP_REDUCE)
        return expr;
    Context *ctx = rewriter->ctx;
    Var *index = range_like(ctx, (Range){expr->var, expr->args[1]}, expr->args[2]).index;
    Expr *body = expr_substitute(ctx, expr->args[0], expr->var, expr_var(ctx, index));
    return expr_reduce(ctx, (Reduction)expr->detail, index, expr->args[1], expr->args[2], body);
}

Expr *with_fresh_indices(Context *ctx, Expr *expr)
{
    return expr->reduces ? expr_rewrite(ctx, expr, rename_reduction, NULL) : expr;
}

static bool steps(const Stmt *stmt, const Var *counter)
{
    if (stmt->kind != STMT_IF)
        return stmt->kind == STMT_LOOP && stmt->var == counter;
    EACH (inner, stmt->body)
        if (steps(*inner, counter))
            return true;
    return false;
}

int counter_end(Block block, int at)
{
    const Stmt *let = block.items[at];
    int end = at + 1;
    for (int i = end; let->kind == STMT_LET && let->var->is_counter && i < block.count; i++) {
        const Stmt *stmt = block.items[i];
        if (steps(stmt, let->var))
            end = i + 1;
        else if (stmt->kind == STMT_LET && stmt->var->is_counter)
            break;
    }
    return end;
}
