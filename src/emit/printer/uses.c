/* What a pass needs from outside itself. */
#include "emit/printer/state.h"
#include "lower/readable.h"

Pass printer_prepare(Printer *printer, const Pass *pass)
{
    Block blocks[] = {pass->setup, pass->body, pass->finish};
    prune_blocks(printer->ctx, blocks, COUNT_OF(blocks));
    Pass pruned = *pass;
    pruned.setup = blocks[0];
    pruned.body = blocks[1];
    pruned.finish = blocks[2];
    if (printer->target == TARGET_C && printer->define_part)
        make_readable(printer->ctx, &pruned);
    return pruned;
}

static void note_effects(Context *ctx, Block block, Map *declared, Exprs *set, Uses *uses)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        if (stmt->kind == STMT_LET)
            map_put(ctx, declared, stmt->var, stmt->var);
        EACH (range, stmt->ranges)
            map_put(ctx, declared, range->index, range->index);
        if (stmt->kind == STMT_WRITE)
            map_add(ctx, &uses->written, stmt->target->tensor);
        if (stmt->kind == STMT_WRITE && stmt->target->tensor->whole)
            map_add(ctx, &uses->written, stmt->target->tensor->whole);
        if (stmt->kind == STMT_SET && map_add(ctx, &uses->written, stmt->var))
            PUSH(ctx, *set, expr_var(ctx, stmt->var));
        if (stmt->kind == STMT_CALL && stmt->value->op == OP_TRANSPOSE)
            map_add(ctx, &uses->written, stmt->value->args[1]->var);
        note_effects(ctx, stmt->body, declared, set, uses);
        note_effects(ctx, stmt->otherwise, declared, set, uses);
    }
}

static void note_tensor(Context *ctx, Uses *uses, Tensor *tensor)
{
    Tensors *list = tensor->values ? &uses->tables : &uses->tensors;
    if (map_add(ctx, &uses->used, tensor))
        PUSH(ctx, *list, tensor);
    if (tensor->whole)
        map_add(ctx, &uses->used, tensor->whole);
}

static Uses uses_of(Context *ctx, const Block *blocks, int count)
{
    Uses uses = {0};
    Map declared = {0};
    Map seen = {0};
    Exprs nodes = {0};
    for (int i = 0; i < count; i++) {
        note_effects(ctx, blocks[i], &declared, &nodes, &uses);
        block_collect(ctx, blocks[i], &seen, &nodes);
    }
    EACH (item, nodes) {
        const Expr *node = *item;
        if (node->op == OP_VAR && !map_get(&declared, node->var) &&
            map_add(ctx, &uses.used, node->var))
            PUSH(ctx, uses.vars, node->var);
        if (node->tensor)
            note_tensor(ctx, &uses, node->tensor);
    }
    map_clear(ctx, &declared);
    map_clear(ctx, &seen);
    return uses;
}

Uses pass_uses(Context *ctx, const Pass *pass)
{
    Block blocks[] = {pass->setup, pass->body, pass->finish};
    return uses_of(ctx, blocks, COUNT_OF(blocks));
}

Uses block_uses(Context *ctx, Block block)
{
    return uses_of(ctx, &block, 1);
}

bool uses_var(const Uses *uses, const Var *var)
{
    return map_get(&uses->used, var);
}

bool uses_tensor(const Uses *uses, const Tensor *tensor)
{
    return map_get(&uses->used, tensor);
}

bool uses_for_writing(const Uses *uses, const Tensor *tensor)
{
    return map_get(&uses->written, tensor);
}
