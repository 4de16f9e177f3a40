/* Which of a loop's values are lost by its end, and the copies that keep them. */
#include "transform/extent.h"
#include "transform/pull.h"

/* A statement that is no loop, and the loops around it. */
typedef struct Leaf {
    Stmt *stmt;
    Ranges loops;
} Leaf;

typedef LIST(Leaf) Leaves;

static void find_leaves(Context *ctx, Stmt *stmt, Ranges loops, Leaves *leaves)
{
    if (stmt->kind != STMT_FOR) {
        PUSH(ctx, *leaves, (Leaf){stmt, loops});
        return;
    }
    loops = ranges_joined(ctx, loops, stmt->ranges);
    EACH (inner, stmt->body)
        find_leaves(ctx, *inner, loops, leaves);
}

/* The ranges that hold where `load` is read. */
static Facts facts_at(Context *ctx, const Leaf *reader, const Expr *load)
{
    Facts facts = {ranges_joined(ctx, reader->loops, reader->stmt->ranges)};
    Exprs reductions = expr_find(ctx, reader->stmt->value, OP_REDUCE);
    for (int i = reductions.count - 1; i >= 0; i--)
        if (expr_uses(load, reductions.items[i]->var))
            PUSH(ctx, facts.ranges, reduction_range(reductions.items[i]));
    return facts;
}

/* Whether a write is sure to miss `load` while the `same` outermost loops are in the same turn,
 * and, if it `is_later`, the next is in a later one. */
static bool misses(Context *ctx, Facts facts, const Expr *load, const Leaf *writer, int same,
                   bool is_later)
{
    Ranges ranges = ranges_joined(ctx, writer->loops, writer->stmt->ranges);
    facts.ranges.capacity = facts.ranges.count;
    Rewriter then = {ctx};
    for (int r = same; r < ranges.count; r++) {
        Range range = ranges.items[r];
        Range other = range_new(ctx, "then", range.start, rewrite(&then, range.end));
        Expr *index = expr_var(ctx, range.index), *value = expr_var(ctx, other.index);
        if (r == same && is_later)
            value = expr_add(ctx, expr_add(ctx, index, value), expr_int(ctx, 1));
        map_put(ctx, &then.done, index, value);
        if (!other.end->reads)
            PUSH(ctx, facts.ranges, other);
    }
    for (int d = 0; d < load->count; d++) {
        Expr *read = load->args[d], *written = rewrite(&then, writer->stmt->target->args[d]);
        if (read->is_index && written->is_index &&
            (index_prove(ctx, &facts, expr_less(ctx, read, written)) ||
             index_prove(ctx, &facts, expr_less(ctx, written, read))))
            return true;
    }
    return false;
}

static bool may_overwrite(Context *ctx, const Leaf *reader, const Expr *load, const Leaf *writer)
{
    if (writer->stmt->kind != STMT_ASSIGN)
        return true;
    Facts facts = facts_at(ctx, reader, load);
    int same = 0;
    for (; same < reader->loops.count && same < writer->loops.count &&
           reader->loops.items[same].index == writer->loops.items[same].index;
         same++)
        if (!misses(ctx, facts, load, writer, same, true))
            return true;
    return writer >= reader && !misses(ctx, facts, load, writer, same, false);
}

/* Only assignments are taken backwards, and none of them needs the old value that `+=` reads. */
Map overwritten_tensors(Context *ctx, Stmt *loop)
{
    Leaves leaves = {0};
    find_leaves(ctx, loop, (Ranges){0}, &leaves);
    Exprs *writes = NEW_ARRAY(ctx, Exprs, leaves.count);
    for (int i = 0; i < leaves.count; i++)
        writes[i] = stmt_accesses(ctx, leaves.items[i].stmt).writes;
    Map overwritten = {0};
    EACH (reader, leaves) {
        Stmt plain = *reader->stmt;
        plain.mode = STORE_SET;
        Exprs reads = plain.kind == STMT_ASSIGN ? stmt_accesses(ctx, &plain).reads : (Exprs){0};
        EACH (read, reads)
            for (int i = 0; i < leaves.count && !map_get(&overwritten, (*read)->tensor); i++)
                if (touches(writes[i], (*read)->tensor) &&
                    may_overwrite(ctx, reader, *read, &leaves.items[i]))
                    map_add(ctx, &overwritten, (*read)->tensor);
    }
    return overwritten;
}

static bool are_bounded(Ranges ranges)
{
    EACH (range, ranges)
        if (!range->end)
            return false;
    return true;
}

/* Whether its elements can be found again once it has run, and are no more than the tensor's. */
static bool has_plain_target(Context *ctx, Stmt stmt, Ranges loops)
{
    if (stmt.kind != STMT_ASSIGN || stmt.ranges.count > stmt.target->count)
        return false;
    stmt.value = NULL;
    stmt.mode = STORE_SET;
    return !touches(stmt_accesses(ctx, &stmt).reads, stmt.target->tensor) &&
           are_bounded(widest_ranges(ctx, stmt.ranges, loops));
}

Saved add_saved(Context *ctx, Block *block, Stmt *stmt, Tensor *tensor, Ranges loops, bool is_taped)
{
    Stmt copy = has_plain_target(ctx, *stmt, loops) ? *stmt : zero_fill(ctx, tensor);
    Saved saved = {copy.ranges, same_element(ctx, copy.target, tensor)};
    Ranges box = widest_ranges(ctx, copy.ranges, loops);
    if (is_taped)
        box = ranges_joined(ctx, widest_ranges(ctx, loops, (Ranges){0}), box);
    if (!are_bounded(box))
        fail_with_note(ctx, stmt->position, "limit the loop's end with minimum()",
                       "vjp cannot tell how many turns of '%s' to keep", tensor->name);
    if (box.count > MAX_SOURCE_RANK)
        fail(ctx, stmt->position, "vjp cannot keep '%s' for each turn: rank is limited to %d",
             tensor->name, MAX_SOURCE_RANK);
    const char *name = format_text(ctx, "%s_%s", tensor->name, is_taped ? "tape" : "old");
    saved.copy = tensor_over(ctx, name, ROLE_TEMPORARY, tensor->type, box);
    add_afresh(ctx, block,
               (Stmt){STMT_ASSIGN, stmt->position, saved.ranges, .target = saved.copy,
                      .value = saved.element});
    return saved;
}
