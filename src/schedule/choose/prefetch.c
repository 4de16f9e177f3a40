/* A row kernel reads a row from memory in its first loop and then works in the cache, while memory
 * stands idle. This has its most expensive later loop ask for what comes next. Rows that go through
 * one loop together do the same, since they are more streams than the hardware follows well. */
#include "schedule/choose/choose.h"

/* The range of a statement that is one vector loop over a whole row; else no index. */
static Range row_loop(Context *ctx, const Stmt *stmt, Block *body)
{
    Range range = {0};
    if (stmt->kind == STMT_NEST && stmt->ranges.count == 1) {
        range = stmt->ranges.items[0];
        *body = stmt->body;
    } else if (is_named_reduction(stmt)) {
        range = reduction_range(stmt->value);
        *body = block_of(ctx, stmt->value->args[0]);
    }
    return range.index && range.index->spread.width > 1 && is_fixed(ctx, range) ? range
                                                                                : (Range){0};
}

bool choose_prefetching(Chooser *c)
{
    return machine_has(c->machine, CAN_PREFETCH) &&
           CHOOSE(c, "prefetch", "memory would stand idle while the caches are read", 1, 0);
}

static int costliest_loop(Chooser *c, Block body, bool may_be_first)
{
    int costliest = -1;
    double most = -1;
    bool is_later = may_be_first;
    for (int i = 0; i < body.count; i++) {
        Block inside;
        Range range = row_loop(c->ctx, body.items[i], &inside);
        double cost = range.index && is_later ? block_cost(c->s, inside, range.index) : -1;
        if (cost > most) {
            costliest = i;
            most = cost;
        }
        is_later |= range.index != NULL;
    }
    return costliest;
}

/* A long row would push the present one out of the cache, so the hints then stay on that. */
static Expr *next_row(Context *ctx, Var *row, Expr *length)
{
    enum { LONGEST_FETCHED = 32768 };
    Expr *fits = expr_binary(ctx, OP_LE, length, expr_int(ctx, LONGEST_FETCHED));
    Expr *step = expr_select(ctx, fits, expr_int(ctx, row->spread.tiles), expr_int(ctx, 0));
    return expr_add(ctx, expr_var(ctx, row), step);
}

/* What the loops up to the host touch is wanted for the next row, and the rest for this one. */
void offer_prefetching(Chooser *c, Block body, Var *row)
{
    Context *ctx = c->ctx;
    int number = costliest_loop(c, body, row->spread.tiles > 1);
    if (number < 0 || !choose_prefetching(c))
        return;
    Block inside = {0};
    Range host = row_loop(ctx, body.items[number], &inside);
    for (int i = 0; host.index && i < body.count; i++) {
        Range range = row_loop(ctx, body.items[i], &inside);
        Accesses accesses =
            range.index && range.end == host.end ? block_accesses(ctx, inside) : (Accesses){0};
        Exprs loads = all_accesses(ctx, accesses);
        EACH (load, loads) {
            if (!tensor_is_param((*load)->tensor) || !expr_uses(*load, row) ||
                !is_contiguous(ctx, *load, range.index) || has_inner_loops(inside) ||
                expr_find(ctx, *load, OP_LOAD).count > 1 || uses_variables(ctx, *load) ||
                touches(host.index->ahead, (*load)->tensor))
                continue;
            Expr *ahead = expr_substitute(ctx, *load, range.index, expr_var(ctx, host.index));
            if (i <= number)
                ahead = expr_substitute(ctx, ahead, row, next_row(ctx, row, host.end));
            PUSH(ctx, host.index->ahead, ahead);
        }
    }
}

/* The lanes each walk a row of short blocks, as in a quantised product, which is again too many
 * streams. Where the rows lie end to end, each step asks for its share of the next rows, in order.
 */
void offer_prefetching_blocks(Chooser *c, Block body, Var *lane)
{
    Context *ctx = c->ctx;
    const Expr *whole = body.items[0]->value;
    if (!has_vectors(c->s) || !whole || whole->op != OP_REDUCE || whole->args[2]->reads)
        return;
    Exprs inner = expr_find(ctx, whole->args[0], OP_REDUCE);
    Exprs loads = inner.count == 1 && wants_own_lanes(c->s, inner.items[0], lane)
                      ? expr_find(ctx, inner.items[0], OP_LOAD)
                      : (Exprs){0};
    Expr *span = expr_int(ctx, spread_span(lane->spread));
    EACH (load, loads) {
        Expr *down = load_step(ctx, *load, lane);
        Expr *step = load_step(ctx, *load, whole->var);
        int64_t line = LINE_BYTES / type_info[(*load)->stored].bytes;
        if (!down || !step || step->op != OP_CONST || step->low < 1 || step->low > 2 * line ||
            !is_contiguous(ctx, *load, inner.items[0]->var) ||
            expr_find(ctx, *load, OP_LOAD).count > 1 || uses_variables(ctx, *load) ||
            !index_equal(ctx, down, expr_mul(ctx, step, whole->args[2])) || !choose_prefetching(c))
            continue;
        Expr *ahead = expr_substitute(ctx, *load, lane, expr_add(ctx, expr_var(ctx, lane), span));
        ahead =
            expr_substitute(ctx, ahead, whole->var, expr_mul(ctx, expr_var(ctx, whole->var), span));
        for (int64_t at = 0; at < step->low * span->low; at += line)
            PUSH(ctx, whole->var->ahead,
                 expr_substitute(ctx, ahead, inner.items[0]->var, expr_int(ctx, at)));
    }
}
