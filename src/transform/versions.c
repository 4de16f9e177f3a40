/* Gives each assignment a tensor of its own, so that going backwards finds every value still there.
 * The copies that no gradient reads are dropped afterwards. */
#include "transform/derivative.h"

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

static Stmt *with_latest(Context *ctx, History *history, Stmt *stmt)
{
    Rewriter rewriter = {ctx, move_to_mapped, &history->latest};
    Block one = {&stmt, 1, 1};
    one = stmt->body.count ? block_rewrite_accesses(&rewriter, one) : block_rewrite(&rewriter, one);
    map_clear(ctx, &rewriter.done);
    return one.items[0];
}

static void record_nest(Context *ctx, History *history, Stmt *nest)
{
    Tensors written = written_tensors(ctx, nest);
    EACH (tensor, written) {
        Tensor *before = map_get(&history->latest, *tensor);
        record_assignment(ctx, history,
                          before ? whole_copy(ctx, *tensor, before) : zero_fill(ctx, *tensor));
    }
    Version version = {with_latest(ctx, history, nest)};
    PUSH(ctx, history->forward, version.stmt);
    PUSH(ctx, history->versions, version);
}

History history_of(Context *ctx, Block block, Map initial)
{
    History history = {.latest = initial};
    EACH (item, block) {
        if ((*item)->body.count)
            record_nest(ctx, &history, *item);
        else if ((*item)->kind == STMT_ASSIGN)
            record_assignment(ctx, &history, *with_latest(ctx, &history, *item));
        else
            PUSH(ctx, history.forward, with_latest(ctx, &history, *item));
    }
    return history;
}
