/* Gathers statements into groups that run as one launch.
 *
 * A statement is fused with a group over an axis if everything that they share, and that either of
 * them writes, is touched only at the same index. The group's other axes become inner loops. */
#include "schedule/graph/graph.h"

/* Beyond these, looking further or growing a launch costs more time than it saves. */
enum { FURTHEST_BACK = 8, MOST_STATEMENTS = 64 };

/* Whether some subscript of the two is the same once `index` is called `axis`, and moves with it.
 */
static bool meet_along(Context *ctx, const Expr *ours, Var *axis, const Expr *theirs, Var *index)
{
    for (int d = 0; d < ours->count; d++) {
        Expr *step;
        Expr *rest;
        if (ours->args[d]->indices.count == 1 && !ours->args[d]->reads &&
            expr_uses(ours->args[d], axis) && index_split(ctx, ours->args[d], axis, &step, &rest) &&
            step->op == OP_CONST && step->low != 0 && expr_uses(theirs->args[d], index) &&
            index_equal(ctx, ours->args[d],
                        expr_substitute(ctx, theirs->args[d], index, expr_var(ctx, axis))))
            return true;
    }
    return false;
}

typedef struct Tally {
    int meetings, misses;
} Tally;

static Tally compare(Context *ctx, Exprs ours, Var *axis, Exprs theirs, Var *index, Tally tally)
{
    EACH (a, ours) {
        EACH (b, theirs) {
            if ((*a)->tensor != (*b)->tensor)
                continue;
            bool meets = meet_along(ctx, *a, axis, *b, index);
            tally.meetings += meets;
            tally.misses += !meets;
        }
    }
    return tally;
}

/* Sharing an input is a reason to fuse, but never an obstacle. */
static bool can_follow(Context *ctx, const Group *group, Range axis, const Accesses *next,
                       Range range, bool must_share)
{
    if (!index_equal(ctx, axis.end, range.end))
        return false;
    const Accesses *ours = &group->accesses;
    Tally tally = compare(ctx, ours->writes, axis.index, next->reads, range.index, (Tally){0});
    tally = compare(ctx, ours->writes, axis.index, next->writes, range.index, tally);
    tally = compare(ctx, ours->reads, axis.index, next->writes, range.index, tally);
    return tally.misses == 0 &&
           (!must_share ||
            compare(ctx, ours->reads, axis.index, next->reads, range.index, tally).meetings > 0);
}

static bool is_contraction(Context *ctx, const Stmt *stmt)
{
    Contraction product;
    return stmt->kind == STMT_ASSIGN &&
           (find_nested_contraction(ctx, stmt->ranges, stmt->value, &product) ||
            find_block_product(ctx, stmt->ranges, stmt->value, &product));
}

static void note_accesses(Context *ctx, Group *group, Stmt *stmt)
{
    Accesses accesses = stmt_accesses(ctx, stmt);
    APPEND(ctx, group->accesses.reads, accesses.reads);
    APPEND(ctx, group->accesses.writes, accesses.writes);
}

/* The chunks of a split reduction are an axis that must not be given up. */
bool has_chunks(const Stmt *stmt)
{
    return stmt->value->op == OP_REDUCE && !expr_is_int(stmt->value->args[1], 0);
}

static Group group_of(Scheduler *s, Stmt *stmt)
{
    Context *ctx = s->ctx;
    Group group = {0};
    Stmt *own = block_add(ctx, &group.statements, *stmt);
    if (stmt->kind == STMT_ASSIGN) {
        bool is_atomic = can_add_atomically(s, stmt);
        own->mode = is_atomic ? STORE_ATOMIC : stmt->mode;
        own->ranges = (Ranges){0};
        int scanned = scan_position(s, stmt);
        bool is_racy_set = s->is_gpu && stmt->mode == STORE_SET;
        EACH (range, stmt->ranges) {
            bool is_axis = is_fixed(ctx, *range) && range - stmt->ranges.items != scanned &&
                           (is_atomic || is_racy_set || determines(ctx, stmt, range->index));
            PUSH(ctx, *(is_axis ? &group.axes : &own->ranges), *range);
        }
        group.is_sealed = is_contraction(ctx, stmt) || has_chunks(stmt);
    }
    note_accesses(ctx, &group, own);
    return group;
}

/* Makes an axis an inner loop of each statement. */
static void give_up(Context *ctx, Group *group, Range axis)
{
    group->accesses = (Accesses){0};
    EACH (stmt, group->statements) {
        Range own = range_new(ctx, axis.index->name, axis.start, axis.end);
        *stmt =
            substitute_in(ctx, (Block){stmt, 1, 1}, axis.index, expr_var(ctx, own.index)).items[0];
        Ranges ranges = {0};
        PUSH(ctx, ranges, own);
        APPEND(ctx, ranges, (*stmt)->ranges);
        (*stmt)->ranges = ranges;
        note_accesses(ctx, group, *stmt);
    }
}

/* Two products of one depth that share an operand go together along the other's axis too. */
static bool are_twin_products(Context *ctx, const Group *group, const Stmt *stmt)
{
    const Stmt *first = group->statements.items[0];
    return group->is_sealed && !has_chunks(first) && is_contraction(ctx, stmt) &&
           first->value->args[2] == stmt->value->args[2] && !first->value->args[0]->reduces &&
           !stmt->value->args[0]->reduces;
}

/* So do the chunks of two reductions of one length, which then read memory once. */
static bool are_twin_chunks(const Group *group, const Stmt *stmt)
{
    const Stmt *first = group->statements.items[0];
    return group->is_sealed && has_chunks(first) && has_chunks(stmt) &&
           group->axes.count == stmt->ranges.count;
}

/* For each axis of the group, the statement's range that follows it, or NULL. Gives their number.
 */
static int match_axes(Context *ctx, const Group *group, const Stmt *stmt, const Accesses *accesses,
                      const Range **matches)
{
    int count = 0;
    Map taken = {0};
    bool shares_chunks = are_twin_chunks(group, stmt);
    for (int round = 0;
         round < 1 + (shares_chunks || (count > 0 && are_twin_products(ctx, group, stmt)));
         round++) {
        for (int a = 0; a < group->axes.count; a++) {
            EACH (range, stmt->ranges) {
                if (matches[a] || map_get(&taken, range) || !is_fixed(ctx, *range) ||
                    !can_follow(ctx, group, group->axes.items[a], accesses, *range, round == 0))
                    continue;
                matches[a] = range;
                map_put(ctx, &taken, range, range);
                count++;
            }
        }
    }
    return count;
}

static void join(Context *ctx, Group *group, Stmt *stmt, const Range **matches)
{
    Ranges axes = group->axes;
    group->axes = (Ranges){0};
    for (int a = axes.count - 1; a >= 0; a--)
        if (!matches[a])
            give_up(ctx, group, axes.items[a]);
    Rewriter rename = {ctx};
    for (int a = 0; a < axes.count; a++) {
        if (matches[a]) {
            PUSH(ctx, group->axes, axes.items[a]);
            map_put(ctx, &rename.done, expr_var(ctx, matches[a]->index),
                    expr_var(ctx, axes.items[a].index));
        }
    }
    Stmt inner = *stmt;
    inner.ranges = (Ranges){0};
    EACH (range, stmt->ranges)
        if (!map_get(&rename.done, expr_var(ctx, range->index)))
            PUSH(ctx, inner.ranges, *range);
    Stmt *joined = block_rewrite(&rename, (Block){&(Stmt *){&inner}, 1, 1}).items[0];
    PUSH(ctx, group->statements, joined);
    note_accesses(ctx, group, joined);
}

static bool is_closed(const Scheduler *s, const Stmt *stmt)
{
    return stmt->kind != STMT_ASSIGN || stmt->mode != STORE_SET || is_scatter(s->ctx, stmt) ||
           scan_position(s, stmt) >= 0;
}

static bool reads_neighbours(const Group *group, const Accesses *accesses)
{
    bool is_shifted = false;
    EACH (read, accesses->reads)
        for (int d = 0; d < (*read)->count && touches(group->accesses.writes, (*read)->tensor); d++)
            is_shifted |= (*read)->args[d]->op != OP_VAR && (*read)->args[d]->indices.count;
    return is_shifted;
}

/* A window down the columns would leave the programs only columns to share out and to walk. */
static bool would_lose_rows(const Group *group, const Range **matches, const Accesses *accesses)
{
    int last = group->axes.count - 1;
    return last > 0 && matches[last] && !matches[last - 1] && reads_neighbours(group, accesses);
}

/* That saves more than a pass over its result costs, and it needs all of its axes. */
static bool shares_loads_among_pixels(Scheduler *s, const Group *group)
{
    return has_vectors(s) && is_depthwise(s->ctx, group->axes, group->accesses.reads);
}

/* Whether the two would do better as stages of a pipeline, which gives up no axis. */
static bool suits_pipeline(Scheduler *s, const Group *group, Stmt *stmt, const Accesses *accesses)
{
    if (!reads_neighbours(group, accesses) || !is_stencil(s->ctx, group))
        return false;
    Group reader = group_of(s, stmt);
    return is_stencil(s->ctx, &reader);
}

static bool try_join(Scheduler *s, Group *group, Stmt *stmt, const Accesses *accesses,
                     Fusion fusion)
{
    Context *ctx = s->ctx;
    const Range **matches = NEW_ARRAY(ctx, const Range *, group->axes.count);
    int count = match_axes(ctx, group, stmt, accesses, matches);
    bool keeps_axes = count == group->axes.count;
    bool is_flat = count == stmt->ranges.count;
    bool wants_all = is_contraction(ctx, stmt) || has_chunks(stmt);
    bool is_needed = accesses_conflict(&group->accesses, accesses);
    if (count == 0 && !(keeps_axes && is_flat))
        return false;
    if ((!keeps_axes || !is_flat) &&
        (group->is_sealed || wants_all || fusion.is_split || !is_needed ||
         would_lose_rows(group, matches, accesses) || shares_loads_among_pixels(s, group) ||
         (fusion.has_pipelines && suits_pipeline(s, group, stmt, accesses))))
        return false;
    /* A matrix product wants its operands whole, so it follows only other products' epilogues. */
    if (wants_all && !group->is_sealed)
        return false;
    join(ctx, group, stmt, matches);
    return true;
}

static void find_own_temporaries(const Scheduler *s, Groups groups)
{
    Context *ctx = s->ctx;
    Map owners = {0};
    for (int round = 0; round < 2; round++) {
        EACH (group, groups) {
            Exprs loads = all_accesses(ctx, group->accesses);
            EACH (load, loads) {
                Tensor *tensor = (*load)->tensor;
                const void *owner = map_get(&owners, tensor);
                if (round == 0)
                    map_put(ctx, &owners, tensor,
                            !owner || owner == group ? (void *)group : (void *)tensor);
                else if (owner == group && is_transient(s, tensor))
                    map_put(ctx, &group->own, tensor, tensor);
            }
        }
    }
}

Groups fuse(Scheduler *s, Block block, Fusion fusion)
{
    Context *ctx = s->ctx;
    Groups groups = {0};
    EACH (stmt, block) {
        Accesses accesses = stmt_accesses(ctx, *stmt);
        bool is_alone = is_closed(s, *stmt);
        bool has_joined = false;
        for (int back = 1; !is_alone && back <= groups.count && back <= FURTHEST_BACK; back++) {
            Group *group = &groups.items[groups.count - back];
            has_joined = !group->is_closed && group->statements.count < MOST_STATEMENTS &&
                         try_join(s, group, *stmt, &accesses, fusion);
            if (has_joined || accesses_conflict(&group->accesses, &accesses))
                break;
        }
        if (!has_joined) {
            Group group = group_of(s, *stmt);
            group.is_closed = is_alone;
            PUSH(ctx, groups, group);
        }
    }
    find_own_temporaries(s, groups);
    return groups;
}
