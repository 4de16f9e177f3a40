/* Takes a loop backwards, in place. Each statement, last to first, is undone from its tape, takes
 * the gradient of what it wrote, and adds its shares:
 *
 *     for t < S {
 *         h_tape[t, c] = h[c]
 *         h[c] = h[c] * x[t, c]
 *     }
 *     for t from S - 1 down to 0 {
 *         h[c] = h_tape[t, c]
 *         change[c] = h_grad[c]
 *         h_grad[c] = 0
 *         h_grad[c] += change[c] * x[t, c]
 *         x_grad[t, c] += change[c] * h[c]
 *     }
 *
 * A tensor has a tape only if the loop overwrites what it has read of it. One that no share reads
 * is pruned afterwards. */
#include "transform/extent.h"
#include "transform/pull.h"

typedef struct Reverser {
    Context *ctx;
    Puller *puller;
    const Map *gradients;
    Map overwritten;
} Reverser;

static void assign(const Reverser *reverser, Position position, Ranges ranges, Expr *target,
                   Expr *value)
{
    add_afresh(reverser->ctx, &reverser->puller->body,
               (Stmt){STMT_ASSIGN, position, ranges, .target = target, .value = value});
}

/* What a statement overwrites has no gradient from later ones. If the statement reads its own
 * target, that must be cleared before any share is added to it. */
static void reverse_assignment(const Reverser *reverser, Stmt *stmt, Ranges loops)
{
    Context *ctx = reverser->ctx;
    Puller *puller = reverser->puller;
    Tensor *gradient = map_get(reverser->gradients, stmt->target->tensor);
    if (!gradient)
        return;
    Expr *own = same_element(ctx, stmt->target, gradient), *change = own;
    Expr *zero = expr_number(ctx, own->type, 0);
    bool feeds_itself = reads_own_target(ctx, *stmt);
    if (feeds_itself) {
        Saved saved = add_saved(ctx, &puller->body, stmt, gradient, loops, false);
        change = saved.element == own ? saved.copy : same_element(ctx, own, saved.copy->tensor);
    }
    if (feeds_itself && stmt->mode == STORE_SET)
        assign(reverser, stmt->position, stmt->ranges, own, zero);
    Shares shares = pull_assignment(puller, stmt, change);
    EACH (share, shares)
        scatter_share(ctx, &puller->body, map_get(reverser->gradients, share->element->tensor),
                      share, stmt->position);
    if (!feeds_itself && stmt->mode == STORE_SET)
        assign(reverser, stmt->position, stmt->ranges, own, zero);
}

static void reverse_loop(const Reverser *reverser, Stmt *loop, Ranges outer);

/* Adds the statement's tapes to `forward`, and its reverse to the puller's body. */
static void reverse_statement(const Reverser *reverser, Stmt *stmt, Ranges loops, Block *forward)
{
    Context *ctx = reverser->ctx;
    if (stmt->kind == STMT_FOR) {
        reverse_loop(reverser, stmt, loops);
        return;
    }
    Tensors written = written_tensors(ctx, stmt);
    EACH (tensor, written) {
        if (!map_get(&reverser->overwritten, *tensor))
            continue;
        Saved saved = add_saved(ctx, forward, stmt, *tensor, loops, true);
        assign(reverser, stmt->position, saved.ranges, saved.element, saved.copy);
    }
    if (stmt->kind == STMT_ASSIGN)
        reverse_assignment(reverser, stmt, loops);
}

/* The body is built in terms of the forward loop's index, which is then replaced. */
static void reverse_loop(const Reverser *reverser, Stmt *loop, Ranges outer)
{
    Context *ctx = reverser->ctx;
    Puller *puller = reverser->puller;
    Ranges loops = ranges_joined(ctx, outer, loop->ranges);
    Block around = puller->body, body = loop->body;
    Block *tapes = NEW_ARRAY(ctx, Block, body.count);
    puller->body = loop->body = (Block){0};
    for (int i = body.count - 1; i >= 0; i--)
        reverse_statement(reverser, body.items[i], loops, &tapes[i]);
    for (int i = 0; i < body.count; i++) {
        APPEND(ctx, loop->body, tapes[i]);
        PUSH(ctx, loop->body, body.items[i]);
    }

    Range turns = loop->ranges.items[0];
    Range back =
        range_new(ctx, format_text(ctx, "%s_back", turns.index->name), turns.start, turns.end);
    Expr *last = expr_sub(ctx, turns.end, expr_int(ctx, 1));
    Rewriter rewriter = {ctx, in_normal_form};
    map_put(ctx, &rewriter.done, expr_var(ctx, turns.index),
            in_normal_form(&rewriter, expr_sub(ctx, last, expr_var(ctx, back.index))));
    Stmt reversed = {STMT_FOR, loop->position, .body = block_rewrite(&rewriter, puller->body)};
    PUSH(ctx, reversed.ranges, back);
    puller->body = around;
    block_add(ctx, &puller->body, reversed);
}

/* What is undone is a copy, since shares from later statements still read the loop's results. */
void add_reversed_loop(Puller *puller, Stmt *loop, const Map *gradients)
{
    Context *ctx = puller->ctx;
    Reverser reverser = {ctx, puller, gradients, overwritten_tensors(ctx, loop)};
    Map undone = {0};
    Tensors written = written_tensors(ctx, loop);
    EACH (tensor, written) {
        if (!map_get(&reverser.overwritten, *tensor))
            continue;
        Tensor *copy = temporary_like(ctx, *tensor, "then", (*tensor)->type);
        block_add(ctx, &puller->body, whole_copy(ctx, copy, *tensor));
        map_put(ctx, &undone, *tensor, copy);
    }
    puller->reuse = (Rewriter){ctx};
    reverse_loop(&reverser, loop, (Ranges){0});
    Stmt **reversed = &puller->body.items[puller->body.count - 1];
    *reversed =
        block_rewrite_accesses(&(Rewriter){ctx, move_to_mapped, &undone}, (Block){reversed, 1, 1})
            .items[0];
}
