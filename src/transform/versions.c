/* Gives each assignment a tensor of its own, so that going backwards finds every value still there.
 * The copies that no gradient reads are dropped afterwards. */
#include "transform/derivative.h"

static Expr *read_latest(Rewriter *rewriter, Expr *expr)
{
    Tensor *latest = expr->op == OP_LOAD ? map_get(rewriter->data, expr->tensor) : NULL;
    return latest ? load_moved(rewriter->ctx, expr, latest) : expr;
}

static Tensor *new_version(Context *ctx, Tensor *tensor)
{
    return tensor_new(ctx, tensor->name, ROLE_TEMPORARY, tensor->type, tensor->rank, tensor->dims);
}

static void record_assignment(Context *ctx, History *history, Stmt stmt)
{
    Tensor *original = stmt.target->tensor;
    Tensor *tensor = new_version(ctx, original);
    Version version = {0};
    if (!sets_every_element(ctx, &stmt)) {
        Stmt start = zero_fill(ctx, tensor);
        version.before = map_get(&history->latest, original);
        if (version.before)
            start.value = same_element(ctx, start.target, version.before);
        block_add(ctx, &history->forward, start);
    }
    stmt.target = same_element(ctx, stmt.target, tensor);
    version.stmt = block_add(ctx, &history->forward, stmt);
    PUSH(ctx, history->versions, version);
    map_put(ctx, &history->latest, original, tensor);
}

History history_of(Context *ctx, Block block)
{
    History history = {0};
    EACH (item, block) {
        Rewriter rewriter = {ctx, read_latest, &history.latest};
        Stmt *stmt = block_rewrite(&rewriter, (Block){item, 1, 1}).items[0];
        map_clear(ctx, &rewriter.done);
        if (stmt->kind == STMT_ASSIGN)
            record_assignment(ctx, &history, *stmt);
        else
            PUSH(ctx, history.forward, stmt);
    }
    return history;
}
