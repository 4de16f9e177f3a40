/* A `+=` that several programs of a user's grid may make to one element.
 *
 *     grid p < P { y[0] += ... }    becomes    grid { for p < P { y[0] += ... } }
 *
 * The programs that may collide take turns, which also keeps the order of the additions the same
 * for any number of threads. A GPU adds atomically instead, in the types for which it can. */
#include "schedule/normalise/normalise.h"

/* A `+=`, and the ranges around it inside the grid. */
typedef struct Addition {
    Stmt *stmt;
    Ranges inner;
} Addition;

typedef LIST(Addition) Additions;

static void find_additions(Context *ctx, Block block, Ranges around, Additions *found)
{
    EACH (item, block) {
        Stmt *stmt = *item;
        Ranges inner = ranges_joined(ctx, around, stmt->ranges);
        if (stmt->kind == STMT_ASSIGN && stmt->mode == STORE_ADD &&
            stmt->target->tensor->role != ROLE_LOCAL)
            PUSH(ctx, *found, (Addition){stmt, inner});
        find_additions(ctx, stmt->body, inner, found);
    }
}

/* A subscript as step * index + something from `low` to `high`. */
typedef struct Span {
    Expr *step, *low, *high;
} Span;

/* `open` are the grid's other ranges, along which two programs may differ too. */
static bool span_of(Context *ctx, const Addition *addition, int d, Var *index, Ranges open,
                    Span *span)
{
    Expr *subscript = addition->stmt->target->args[d];
    /* What lies outside a view is -1, and is dropped. */
    while (subscript->op == OP_SELECT && expr_is_int(subscript->args[2], -1))
        subscript = subscript->args[1];
    Expr *rest;
    if (!subscript->is_index || subscript->reads ||
        !index_split(ctx, subscript, index, &span->step, &rest))
        return false;
    Ranges ranges = ranges_joined(ctx, open, addition->inner);
    span->low = index_extreme(ctx, rest, ranges, false);
    span->high = index_extreme(ctx, rest, ranges, true);
    return span->high && !span->high->reads && !span->low->reads && !span->step->indices.count &&
           !uses_variables(ctx, span->high) && !uses_variables(ctx, span->low);
}

/* Whether programs that differ in `index` are sure to reach different elements with the two. */
static bool are_apart(Context *ctx, const Addition *a, const Addition *b, Var *index, Ranges open)
{
    const Tensor *tensor = a->stmt->target->tensor;
    Facts facts = {ranges_joined(ctx, ranges_joined(ctx, open, a->inner), b->inner)};
    for (int d = 0; d < tensor->rank; d++) {
        Span first, second;
        if (expr_is_int(tensor->strides[d], 0) || !span_of(ctx, a, d, index, open, &first) ||
            !span_of(ctx, b, d, index, open, &second) || first.step != second.step ||
            expr_is_int(first.step, 0))
            continue;
        Expr *step = first.step->high <= 0 ? expr_unary(ctx, OP_NEG, first.step) : first.step;
        Expr *gap = expr_sub(ctx, first.high, second.low);
        if (!expr_uses(gap, index) && index_prove(ctx, &facts, expr_less(ctx, gap, step)))
            return true;
    }
    return false;
}

static bool separates(Context *ctx, Additions additions, const Tensor *tensor, Var *index,
                      Ranges open)
{
    EACH (a, additions)
        EACH (b, additions)
            if (a->stmt->target->tensor == tensor && b->stmt->target->tensor == tensor &&
                !are_apart(ctx, a, b, index, open))
                return false;
    return true;
}

/* The grid's ranges along which programs may add to the same element of a tensor. Once one index
 * is known to be equal, it may tell another apart, as h does p in (h * P + p) * 16 + i. */
static Ranges colliding_ranges(Context *ctx, const Stmt *grid, Additions additions,
                               const Tensor *tensor)
{
    Ranges open = grid->ranges;
    for (int r = 0; r < open.count; r++) {
        Ranges others = ranges_without(ctx, open, r);
        if (separates(ctx, additions, tensor, open.items[r].index, others)) {
            open = others;
            r = -1;
        }
    }
    return open;
}

static void take_turns(Context *ctx, Stmt *grid, const Map *colliding)
{
    Ranges all = grid->ranges;
    grid->ranges = (Ranges){0};
    EACH (range, all)
        if (!map_get(colliding, range->index))
            PUSH(ctx, grid->ranges, *range);
    for (int r = all.count - 1; r >= 0; r--) {
        if (!map_get(colliding, all.items[r].index))
            continue;
        Stmt loop = {STMT_FOR, grid->position, {&all.items[r], 1, 1}, .body = grid->body};
        grid->body = (Block){0};
        block_add(ctx, &grid->body, loop);
    }
}

void order_collisions(Scheduler *s, Block block)
{
    Context *ctx = s->ctx;
    EACH (item, block) {
        Stmt *grid = *item;
        Additions additions = {0};
        Map colliding = {0};
        if (grid->kind == STMT_GRID)
            find_additions(ctx, grid->body, (Ranges){0}, &additions);
        EACH (addition, additions) {
            Ranges ranges = colliding_ranges(ctx, grid, additions, addition->stmt->target->tensor);
            if (ranges.count && can_add_atomically(s, addition->stmt))
                addition->stmt->mode = STORE_ATOMIC;
            else
                EACH (range, ranges)
                    map_add(ctx, &colliding, range->index);
        }
        if (colliding.count)
            take_turns(ctx, grid, &colliding);
    }
}
