/* In a block kernel's loop with several products, each one's operands arrive during the one before:
 *
 *     start to copy the first product's operands, for the first turn
 *     for each turn
 *         wait for those; start to copy the second product's
 *         the first product, and what follows it
 *         wait; start to copy the first product's, for the next turn
 *         the second product
 *
 * So each operand needs only one buffer, and each product one barrier. */
#include "schedule/build/tiling.h"

/* The copies for one product, and their place among the loop's statements. */
typedef struct Fetch {
    Block copies;
    int first, end;
} Fetch;

typedef LIST(Fetch) Fetches;

static bool is_copy(const Stmt *stmt)
{
    return stmt->kind == STMT_NEST && stmt->body.count == 1 &&
           stmt->body.items[0]->mode == STORE_ASYNC;
}

/* Whether nothing that the loop computes goes into what is copied. */
static bool can_start_early(Context *ctx, Block copies, Exprs writes)
{
    EACH (copy, copies) {
        Expr *value = (*copy)->body.items[0]->value;
        if (uses_variables(ctx, value) || calls_users_loop(ctx, value) ||
            accesses_conflict(&(Accesses){.writes = writes},
                              &(Accesses){expr_find(ctx, value, OP_LOAD)}))
            return false;
    }
    return true;
}

static Fetches find_fetches(Context *ctx, Block body)
{
    Exprs writes = block_accesses(ctx, body).writes;
    Fetches fetches = {0};
    for (int at = 0; at < body.count; at++) {
        Fetch fetch = {.first = at};
        for (; at + 1 < body.count && is_copy(body.items[at]) &&
               body.items[at + 1]->kind == STMT_AWAIT;
             at += 2)
            PUSH(ctx, fetch.copies, body.items[at]);
        fetch.end = at;
        if (fetch.copies.count && can_start_early(ctx, fetch.copies, writes))
            PUSH(ctx, fetches, fetch);
    }
    return fetches;
}

/* Whether the first buffers are free by the time of the last product. */
static bool can_take_turns(Context *ctx, Block body, Fetches fetches)
{
    if (fetches.count < 2)
        return false;
    int last = fetches.items[fetches.count - 1].first;
    Accesses rest = block_accesses(ctx, (Block){body.items + last, body.count - last, 0});
    Accesses refill = {.writes = block_accesses(ctx, fetches.items[0].copies).writes};
    return !accesses_conflict(&rest, &refill);
}

/* Adds the copies as they are in another turn, if the loop has that one. */
static void add_for_turn(Context *ctx, Block *out, Block copies, Var *index, Expr *turn, Expr *end)
{
    Stmt *exists = block_add(ctx, out, (Stmt){STMT_IF, .value = expr_less(ctx, turn, end)});
    EACH (nest, copies) {
        Rewriter moved = {ctx, for_any_operands};
        map_put(ctx, &moved.done, expr_var(ctx, index), turn);
        Ranges ranges = {0};
        EACH (range, (*nest)->ranges) {
            Range own = range_to(ctx, range->index->name, range->end, range->index->spread);
            own.index->alignment = range->index->alignment;
            map_put(ctx, &moved.done, expr_var(ctx, range->index), expr_var(ctx, own.index));
            PUSH(ctx, ranges, own);
        }
        const Stmt *copy = (*nest)->body.items[0];
        Expr *value = with_checked_loads(ctx, copy->value, (Vars){&index, 1, 1});
        assign_add(ctx, &exists->body, ranges, rewrite(&moved, copy->target),
                   rewrite(&moved, value))
            ->body.items[0]
            ->mode = copy->mode;
    }
}

void start_copies_early(Context *ctx, Block *before, Stmt *loop)
{
    Range range = loop->ranges.items[0];
    Block body = loop->body;
    Fetches fetches = find_fetches(ctx, body);
    if (range.start->reads || range.end->reduces || !can_take_turns(ctx, body, fetches))
        return;
    Block first = fetches.items[0].copies;
    Expr *end = range.end->reads ? named_in(ctx, before, "turns", range.end) : range.end;
    add_for_turn(ctx, before, first, range.index, range.start, end);
    loop->body = (Block){0};
    int at = 0;
    for (int i = 0; i < fetches.count; i++) {
        for (; at < fetches.items[i].first; at++)
            PUSH(ctx, loop->body, body.items[at]);
        at = fetches.items[i].end;
        add_wait(ctx, &loop->body, STORE_ASYNC, 0);
        block_add(ctx, &loop->body, (Stmt){STMT_BARRIER});
        if (i + 1 == fetches.count)
            add_for_turn(ctx, &loop->body, first, range.index,
                         expr_add(ctx, expr_var(ctx, range.index), expr_int(ctx, 1)), end);
        else
            APPEND(ctx, loop->body, fetches.items[i + 1].copies);
    }
    for (; at < body.count; at++)
        PUSH(ctx, loop->body, body.items[at]);
}
