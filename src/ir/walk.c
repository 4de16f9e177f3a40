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

Expr *expr_substitute(Context *ctx, Expr *expr, Var *var, Expr *value)
{
    if (var->kind == VAR_INDEX && !expr_uses(expr, var))
        return expr;
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, expr_var(ctx, var), value);
    return rewrite(&rewriter, expr);
}

void expr_collect(Context *ctx, Expr *expr, Map *seen, Exprs *nodes)
{
    if (map_get(seen, expr))
        return;
    map_put(ctx, seen, expr, expr);
    for (int i = 0; i < expr->count; i++)
        expr_collect(ctx, expr->args[i], seen, nodes);
    PUSH(ctx, *nodes, expr);
}

Exprs expr_find(Context *ctx, Expr *expr, Op op)
{
    Map seen = {0};
    Exprs nodes = {0};
    Exprs found = {0};
    expr_collect(ctx, expr, &seen, &nodes);
    EACH (node, nodes)
        if ((*node)->op == op)
            PUSH(ctx, found, *node);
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

Exprs block_collect_deep(Context *ctx, Block block)
{
    Map seen = {0};
    Exprs nodes = {0};
    block_collect(ctx, block, &seen, &nodes);
    for (int i = 0; i < nodes.count; i++)
        if (nodes.items[i]->op == OP_CALL)
            block_collect(ctx, nodes.items[i]->function->body, &seen, &nodes);
    return nodes;
}

static Block live_statements(Context *ctx, Block block, const Map *read)
{
    Block live = {0};
    EACH (item, block) {
        Stmt stmt = **item;
        const Tensor *target = stmt.target ? stmt.target->tensor : NULL;
        if (target && !tensor_is_param(target) && !map_get(read, target))
            continue;
        stmt.body = live_statements(ctx, stmt.body, read);
        stmt.otherwise = live_statements(ctx, stmt.otherwise, read);
        block_add(ctx, &live, stmt);
    }
    return live;
}

/* Starts from the writes to parameters, and takes in more until nothing new is read. */
Block block_without_dead_scratch(Context *ctx, Block block)
{
    Map read = {0}, seen = {0};
    for (;;) {
        int known = read.count;
        Block live = live_statements(ctx, block, &read);
        Exprs nodes = {0};
        block_collect(ctx, live, &seen, &nodes);
        EACH (node, nodes)
            if ((*node)->op == OP_LOAD)
                map_put(ctx, &read, (*node)->tensor, *node);
        if (read.count == known)
            return live;
    }
}

static Expr *rename_reduction(Rewriter *rewriter, Expr *expr)
{
    if (expr->op != OP_REDUCE)
        return expr;
    Context *ctx = rewriter->ctx;
    Var *index = index_new(ctx, expr->var->name, expr->args[2]);
    Expr *body = expr_substitute(ctx, expr->args[0], expr->var, expr_var(ctx, index));
    return expr_reduce(ctx, (Reduction)expr->detail, index, expr->args[1], expr->args[2], body);
}

Expr *with_fresh_indices(Context *ctx, Expr *expr)
{
    return expr->reduces ? rewrite(&(Rewriter){ctx, rename_reduction}, expr) : expr;
}
