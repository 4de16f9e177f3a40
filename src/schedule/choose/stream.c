/* Stores that bypass the caches, which saves reading an output's old contents from memory. */
#include "schedule/choose/choose.h"

enum { NEVER, ALWAYS, WHEN_LARGE };

/* A smaller output may well stay in the last cache. The cache lines in which rows end take plain
 * stores, which hold the others up. */
enum { LARGE_BYTES = 32 << 20, SHORTEST_ROW_BYTES = 4 << 10 };

static Expr *is_large(Context *ctx, const Expr *target, Expr *row)
{
    int bytes = type_info[target->stored].bytes;
    Expr *elements = tensor_elements(ctx, target->tensor);
    Expr *large = expr_binary(ctx, OP_LE, expr_int(ctx, LARGE_BYTES / bytes), elements);
    Expr *is_long = expr_binary(ctx, OP_LE, expr_int(ctx, SHORTEST_ROW_BYTES / bytes), row);
    return index_equal(ctx, row, elements) ? large : expr_and(ctx, large, is_long);
}

/* Whether the stores for all values of these indices lie alike in their cache lines. */
static Expr *are_aligned_alike(Context *ctx, const Expr *target, Ranges ranges)
{
    Expr *line = expr_int(ctx, LINE_BYTES / type_info[target->stored].bytes);
    Expr *all = expr_bool(ctx, true);
    EACH (range, ranges) {
        Expr *step = load_step(ctx, target, range->index);
        all = step && is_known_on_entry(ctx, step)
                  ? expr_and(ctx, all,
                             expr_binary(ctx, OP_EQ, expr_binary(ctx, OP_MOD, step, line),
                                         expr_int(ctx, 0)))
                  : expr_bool(ctx, false);
    }
    return all;
}

/* For the last store of a loop over the fixed range `lane`, if that is to an output. The loop may
 * serve several values of the `unrolled` indices at once. */
void offer_streaming(Chooser *c, Block body, Range lane, Ranges unrolled)
{
    Context *ctx = c->ctx;
    Stmt *last = body.items[body.count - 1];
    if (!machine_has(c->machine, CAN_STREAM) || c->is_nested || lane.index->spread.width == 1 ||
        has_inner_loops(body) || !is_fixed(ctx, lane) || last->kind != STMT_ASSIGN ||
        last->mode != STORE_SET || last->target->tensor->role != ROLE_OUTPUT ||
        last->target->detail || !is_contiguous(ctx, last->target, lane.index))
        return;
    Expr *large = is_large(ctx, last->target, lane.end);
    /* Past about an instruction for each byte stored, memory is left waiting either way. */
    int bytes = lane.index->spread.width * type_info[last->target->stored].bytes;
    bool is_light = block_cost(c->s, body, lane.index) <= bytes;
    /* The tuner need not try what the default does already at its sizes. */
    bool does = is_light && holds_when_tuning(c, large);
    bool does_not = !is_light || holds_when_tuning(c, expr_unary(ctx, OP_NOT, large));
    int64_t choice = CHOOSE(
        c, "stream", "an output too large for the caches bypasses them, if memory is the limit",
        is_light ? WHEN_LARGE : NEVER, does ? -1 : ALWAYS, does_not ? -1 : NEVER);
    Expr *when = choice == WHEN_LARGE ? large : expr_bool(ctx, choice == ALWAYS);
    when = expr_and(ctx, when, are_aligned_alike(ctx, last->target, unrolled));
    if (!expr_is_int(when, false)) {
        last->mode = STORE_STREAM;
        last->step = when;
    }
}
