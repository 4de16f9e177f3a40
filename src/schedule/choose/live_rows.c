/* The rows of a block kernel's last block that hang over the edge, where nothing but their own
 * dropped stores depends on them. A CPU leaves those out. */
#include "schedule/choose/choose.h"

typedef struct Finder {
    Scheduler *s;
    const Stmt *grid;
    Expr *length; /* of a block */
    Expr *count;  /* of the rows from the block's start to the edge */
    Map indices;
} Finder;

static bool is_by_rows(const Finder *finder, const Tensor *tensor)
{
    return tensor->role == ROLE_LOCAL && tensor->rank > 0 && tensor->dims[0] == finder->length;
}

/* How many values of `row` a store does not drop, if the grid's indices decide that. */
static Expr *rows_stored(const Finder *finder, const Expr *target, Var *row)
{
    Context *ctx = finder->s->ctx;
    for (int d = 0; d < target->count; d++) {
        Expr *step;
        Expr *start;
        if (!(target->detail >> d & 1) || !index_split(ctx, target->args[d], row, &step, &start) ||
            !expr_is_int(step, 1) || !start->is_index || start->reads)
            continue;
        int known = 0;
        EACH (range, finder->grid->ranges)
            known += expr_uses(start, range->index);
        if (known == start->indices.count)
            return index_simplify(ctx, expr_sub(ctx, target->tensor->dims[d], start));
    }
    return NULL;
}

static bool keeps_to_its_row(Finder *finder, Stmt *stmt)
{
    Context *ctx = finder->s->ctx;
    const Range *first = stmt->ranges.items;
    bool has_row = stmt->kind == STMT_ASSIGN && first && first->end == finder->length;
    Expr *row = has_row ? expr_var(ctx, first->index) : NULL;
    Stmt own = *stmt;
    own.body = (Block){0};
    Exprs loads = all_accesses(ctx, stmt_accesses(ctx, &own));
    bool touches_rows = false;
    EACH (load, loads) {
        touches_rows |= is_by_rows(finder, (*load)->tensor);
        if (is_by_rows(finder, (*load)->tensor) && (*load)->args[0] != row)
            return false;
    }
    if (!row || !touches_rows)
        return true;
    map_put(ctx, &finder->indices, first->index, first->index);
    if (is_by_rows(finder, stmt->target->tensor))
        return true;
    Expr *count = rows_stored(finder, stmt->target, first->index);
    finder->count = finder->count ? finder->count : count;
    return count && count == finder->count;
}

/* A statement that the scheduler would take apart counts as mixing the rows. */
static bool keeps_rows_apart(Finder *finder, Block block)
{
    Scheduler *s = finder->s;
    if (remove_hazards(s, hoist_reductions(s->ctx, block, ROLE_LOCAL), ROLE_LOCAL).count !=
        block.count)
        return false;
    EACH (stmt, block)
        if (!keeps_to_its_row(finder, *stmt) || !keeps_rows_apart(finder, (*stmt)->body))
            return false;
    return true;
}

LiveRows find_live_rows(Scheduler *s, const Stmt *grid, int step)
{
    Context *ctx = s->ctx;
    const Stmt *last = grid->body.count ? grid->body.items[grid->body.count - 1] : NULL;
    if (s->is_gpu || !last || last->kind != STMT_ASSIGN || last->ranges.count == 0)
        return (LiveRows){0};
    Finder finder = {s, grid, last->ranges.items[0].end};
    if (finder.length->op != OP_CONST || finder.length->low <= step || finder.length->low % step ||
        !keeps_rows_apart(&finder, grid->body) || !finder.count)
        return (LiveRows){0};
    Expr *size = expr_int(ctx, step);
    Expr *count =
        expr_binary(ctx, OP_MIN, expr_binary(ctx, OP_MAX, finder.count, size), finder.length);
    return (LiveRows){finder.indices, expr_mul(ctx, expr_ceil_div(ctx, count, size), size)};
}
