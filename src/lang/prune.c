/* Removing what a function's result does not need, and measuring what is left. */
#include "lang/elaborate.h"

typedef struct Liveness {
    Context *ctx;
    Map parents; /* of statements */
    Map writers; /* a Block for each variable */
    Map live;    /* statements */
    Map seen;
    Exprs needed;
} Liveness;

/* A statement needs its own expressions, and the statements that it stands in. */
static void mark_live(Liveness *liveness, Stmt *stmt)
{
    for (; stmt && !map_get(&liveness->live, stmt); stmt = map_get(&liveness->parents, stmt)) {
        map_put(liveness->ctx, &liveness->live, stmt, stmt);
        Expr *own = stmt->kind == STMT_FOR ? stmt->ranges.items[0].end : stmt->value;
        expr_collect(liveness->ctx, own, &liveness->seen, &liveness->needed);
    }
}

static void survey(Liveness *liveness, Block block, Stmt *parent)
{
    Context *ctx = liveness->ctx;
    EACH (item, block) {
        Stmt *stmt = *item;
        map_put(ctx, &liveness->parents, stmt, parent);
        if (stmt->var && !map_get(&liveness->writers, stmt->var))
            map_put(ctx, &liveness->writers, stmt->var, NEW(ctx, Block));
        Block *writers = stmt->var ? map_get(&liveness->writers, stmt->var) : NULL;
        if (writers)
            PUSH(ctx, *writers, stmt);
        if (stmt->kind == STMT_RETURN)
            mark_live(liveness, stmt);
        survey(liveness, stmt->body, stmt);
        survey(liveness, stmt->otherwise, stmt);
    }
}

static Block copy_live(const Liveness *liveness, Block block)
{
    Block kept = {0};
    EACH (item, block) {
        if (!map_get(&liveness->live, *item))
            continue;
        Stmt stmt = **item;
        stmt.body = copy_live(liveness, stmt.body);
        stmt.otherwise = copy_live(liveness, stmt.otherwise);
        block_add(liveness->ctx, &kept, stmt);
    }
    return kept;
}

Block prune_block(Context *ctx, Block block)
{
    Liveness liveness = {ctx};
    survey(&liveness, block, NULL);
    for (int i = 0; i < liveness.needed.count; i++) {
        const Expr *node = liveness.needed.items[i];
        const Block *writers = node->op == OP_VAR ? map_get(&liveness.writers, node->var) : NULL;
        for (int j = 0; writers && j < writers->count; j++)
            mark_live(&liveness, writers->items[j]);
    }
    return copy_live(&liveness, block);
}

/* Nodes are shared within a statement, but each statement works its own out afresh. */
static void measure_expr(Context *ctx, Expr *expr, Bulk *total)
{
    Map seen = {0};
    Exprs nodes = {0};
    expr_collect(ctx, expr, &seen, &nodes);
    for (int i = 0; i < nodes.count && total->operations <= MAX_OPERATIONS; i++) {
        const Function *callee = nodes.items[i]->function;
        const Bulk *inner = callee ? map_get(&callee->origin->bulks, callee) : NULL;
        total->operations += inner ? inner->operations + 1 : nodes.items[i]->count > 0;
        if (inner && inner->height >= total->height)
            total->height = inner->height + 1;
    }
}

static void measure_statements(Context *ctx, Block block, Bulk *total)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        EACH (range, stmt->ranges)
            if (range->end->count)
                measure_expr(ctx, range->end, total);
        if (stmt->target)
            measure_expr(ctx, stmt->target, total);
        if (stmt->value)
            measure_expr(ctx, stmt->value, total);
        measure_statements(ctx, stmt->body, total);
        measure_statements(ctx, stmt->otherwise, total);
    }
}

Bulk measure_block(Context *ctx, Block block)
{
    Bulk total = {0};
    measure_statements(ctx, block, &total);
    return total;
}

Bulk measure_function(Context *ctx, const Function *function)
{
    Specialisation *origin = function->origin;
    Bulk bulk = measure_block(ctx, function->body);
    map_put(ctx, &origin->bulks, function, duplicate(ctx, &bulk, sizeof bulk));
    origin->height = bulk.height > origin->height ? bulk.height : origin->height;
    return bulk;
}
