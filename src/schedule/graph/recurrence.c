/* Loops outside a grid. In
 *
 *     for 1 <= t < S { y[t, c] = y[t - 1, c] + x[t, c] }
 *
 * every access to y has c in the same place, so each c can go through all the turns by itself. */
#include "schedule/graph/graph.h"

Stmt with_turn(Context *ctx, const Stmt *loop)
{
    Stmt copy = *loop;
    Range range = loop->ranges.items[0];
    Var *turn = var_new(ctx, VAR_SIZE, range.index->name, TYPE_I64);
    turn->is_turn = true;
    turn->low = 0;
    turn->high = range.index->high;
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, expr_var(ctx, range.index), expr_var(ctx, turn));
    copy.body = with_own_indices(&rewriter, loop->body);
    copy.ranges = (Ranges){0};
    PUSH(ctx, copy.ranges, (Range){turn, range.start, range.end});
    return copy;
}

/* The temporaries that each turn sets in full before it reads them. */
static void note_fresh(Context *ctx, Block body, Map *seen, Map *fresh)
{
    EACH (stmt, body) {
        if ((*stmt)->kind == STMT_FOR) {
            note_fresh(ctx, (*stmt)->body, seen, fresh);
            continue;
        }
        Accesses accesses = stmt_accesses(ctx, *stmt);
        EACH (read, accesses.reads)
            map_add(ctx, seen, (*read)->tensor);
        EACH (write, accesses.writes)
            if (map_add(ctx, seen, (*write)->tensor) && (*stmt)->kind == STMT_ASSIGN &&
                sets_every_element(ctx, *stmt))
                map_add(ctx, fresh, (*write)->tensor);
    }
}

void note_carried(Scheduler *s, Block block)
{
    Context *ctx = s->ctx;
    Map users = {0}, shared = {0};
    EACH (stmt, block) {
        Exprs loads = all_accesses(ctx, stmt_accesses(ctx, *stmt));
        EACH (load, loads) {
            const Stmt *user = map_get(&users, (*load)->tensor);
            if (user && user != *stmt)
                map_add(ctx, &shared, (*load)->tensor);
            map_put(ctx, &users, (*load)->tensor, *stmt);
        }
    }
    EACH (stmt, block) {
        if ((*stmt)->kind != STMT_FOR)
            continue;
        Map fresh = {0};
        note_fresh(ctx, (*stmt)->body, &(Map){0}, &fresh);
        Exprs loads = all_accesses(ctx, stmt_accesses(ctx, *stmt));
        EACH (load, loads)
            if (map_get(&shared, (*load)->tensor) || !map_get(&fresh, (*load)->tensor))
                map_add(ctx, &s->carried, (*load)->tensor);
    }
}

/* Where the axis stands in all the accesses to a tensor that the loop writes. */
typedef struct Anchor {
    int dimension;
    Expr *subscript;
} Anchor;

typedef LIST(Anchor) Anchors; /* one for each tensor written; no subscript until it is known */

typedef struct AxisSearch {
    Scheduler *s;
    Range axis;
    Map numbers; /* of the tensors written */
    Anchors anchors;
} AxisSearch;

static bool keeps_to_anchor(Context *ctx, const Expr *access, Var *axis, Anchor *anchor)
{
    for (int d = 0; d < access->count && !anchor->subscript; d++) {
        Expr *subscript = access->args[d], *step, *rest;
        if (subscript->indices.count == 1 && !subscript->reads && !uses_turns(ctx, subscript) &&
            !expr_is_int(access->tensor->strides[d], 0) &&
            index_split(ctx, subscript, axis, &step, &rest) && step->op == OP_CONST && step->low)
            *anchor = (Anchor){d, subscript};
    }
    return anchor->subscript &&
           index_equal(ctx, access->args[anchor->dimension], anchor->subscript);
}

/* The statement with the axis in the place of its range `position`; NULL if that will not do. */
static Stmt *along_axis(AxisSearch *search, Stmt *stmt, int position)
{
    Context *ctx = search->s->ctx;
    Range range = stmt->ranges.items[position];
    if (!has_one_size(ctx, range) || !index_equal(ctx, range.end, search->axis.end) ||
        position == scan_position(search->s, stmt))
        return NULL;
    Stmt *moved =
        substitute_in(ctx, (Block){&stmt, 1, 1}, range.index, expr_var(ctx, search->axis.index))
            .items[0];
    for (int i = position + 1; i < moved->ranges.count; i++)
        moved->ranges.items[i - 1] = moved->ranges.items[i];
    moved->ranges.count--;
    Anchors anchors = search->anchors;
    anchors.items = duplicate(ctx, anchors.items, (size_t)anchors.count * sizeof(Anchor));
    Exprs loads = all_accesses(ctx, stmt_accesses(ctx, moved));
    EACH (load, loads) {
        const int *number = map_get(&search->numbers, (*load)->tensor);
        if (number && !keeps_to_anchor(ctx, *load, search->axis.index, &anchors.items[*number]))
            return NULL;
    }
    search->anchors = anchors;
    return moved;
}

/* Takes the axis out of every assignment, or out of none. */
static bool take_axis(Scheduler *s, Block assignments, int position, Range axis)
{
    Context *ctx = s->ctx;
    AxisSearch search = {s, axis};
    EACH (stmt, assignments) {
        const Tensor *tensor = (*stmt)->target->tensor;
        if (map_get(&search.numbers, tensor))
            continue;
        map_put(ctx, &search.numbers, tensor, duplicate(ctx, &search.anchors.count, sizeof(int)));
        PUSH(ctx, search.anchors, (Anchor){0});
    }
    Block moved = {0};
    EACH (stmt, assignments) {
        Stmt *found = moved.count ? NULL : along_axis(&search, *stmt, position);
        for (int i = 0; moved.count && !found && i < (*stmt)->ranges.count; i++)
            found = along_axis(&search, *stmt, i);
        if (!found)
            return false;
        PUSH(ctx, moved, found);
    }
    for (int i = 0; i < moved.count; i++)
        *assignments.items[i] = *moved.items[i];
    return true;
}

Group recurrence_of(Scheduler *s, Stmt *loop)
{
    Context *ctx = s->ctx;
    Group group = {.is_closed = true};
    Block assignments = {0};
    flatten_loops(ctx, loop->body, &assignments);
    for (int i = 0; assignments.count && i < assignments.items[0]->ranges.count; i++) {
        Range first = assignments.items[0]->ranges.items[i];
        Range axis = range_new(ctx, first.index->name, first.start, first.end);
        if (take_axis(s, assignments, i, axis)) {
            PUSH(ctx, group.axes, axis);
            i--;
        }
    }
    /* In a copy with indices of its own, the turns are indices again. */
    group.statements = with_own_indices(&(Rewriter){ctx}, (Block){&loop, 1, 1});
    group.accesses = block_accesses(ctx, group.statements);
    EACH (write, group.accesses.writes)
        if (is_transient(s, (*write)->tensor))
            map_add(ctx, &group.own, (*write)->tensor);
    return group;
}
