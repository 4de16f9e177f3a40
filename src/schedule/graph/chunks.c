/* Cuts the long loops of one launch into chunks, which become one more axis. The launch then has to
 * end wherever a statement needs the work of other chunks. For softmax:
 *
 *     for each row and chunk       peak_parts = max of the chunk
 *     for each row                 peak = max of peak_parts
 *     for each row and chunk       total_parts = sum of the chunk
 *     for each row                 total = sum of total_parts
 *     for each row and chunk       store the chunk of y
 *
 * Those are levels 1 to 5: the odd ones have chunks. Where a program is a team for one row, it does
 * the even level before its own for itself, which here saves two launches. */
#include "schedule/graph/graph.h"

#include "base/text.h"

typedef struct Cutter {
    Context *ctx;
    const Group *group;
    Chunking how;
    Range chunk;
    Block *levels;
    Map added;     /* the new temporaries that never leave their level */
    Map per_chunk; /* a temporary that each chunk computes for itself -> the tensor of the copies */
} Cutter;

static bool is_long(Context *ctx, Range range, int64_t shortest)
{
    return has_one_size(ctx, range) && range.end->high > shortest;
}

/* The position of the statement's own range that is cut, or -1. */
static int long_range(Context *ctx, const Stmt *stmt, int64_t shortest)
{
    for (int r = stmt->ranges.count - 1; r >= 0; r--)
        if (is_long(ctx, stmt->ranges.items[r], shortest))
            return r;
    return -1;
}

static bool is_long_reduction(Context *ctx, const Stmt *stmt, int64_t shortest)
{
    const Expr *value = stmt->value;
    return !stmt->ranges.count && value->op == OP_REDUCE && !is_position(value) &&
           is_long(ctx, reduction_range(value), shortest);
}

Exprs long_reductions(Context *ctx, const Group *group, int64_t shortest)
{
    Exprs found = {0};
    if (group->is_closed || group->inner.count || group->axes.count >= MAX_RANK - 1)
        return found;
    EACH (axis, group->axes)
        if (!has_one_size(ctx, *axis))
            return found;
    EACH (stmt, group->statements) {
        if ((*stmt)->kind != STMT_ASSIGN || has_chunks(*stmt))
            return (Exprs){0};
        if (is_long_reduction(ctx, *stmt, shortest))
            PUSH(ctx, found, (*stmt)->value);
    }
    return found;
}

/* ---- Statements ---- */

/* The present chunk's part of a range. `place` is where its index is in the whole. */
static Range part_of_range(const Cutter *cutter, Range whole, Expr **place)
{
    Context *ctx = cutter->ctx;
    Expr *first = expr_mul(ctx, expr_var(ctx, cutter->chunk.index), cutter->how.length);
    Expr *end = at_most(ctx, cutter->how.length, expr_sub(ctx, whole.end, first));
    Range part = range_new(ctx, whole.index->name, whole.start, index_simplify(ctx, end));
    *place = expr_add(ctx, first, expr_var(ctx, part.index));
    return part;
}

static void add_loop(Cutter *cutter, Stmt stmt, int position, int level)
{
    Context *ctx = cutter->ctx;
    Range whole = stmt.ranges.items[position];
    Expr *place;
    stmt.ranges.items = duplicate(ctx, stmt.ranges.items, (size_t)stmt.ranges.count * sizeof whole);
    stmt.ranges.capacity = stmt.ranges.count;
    stmt.ranges.items[position] = part_of_range(cutter, whole, &place);
    PUSH(ctx, cutter->levels[level],
         substitute_in(ctx, (Block){&(Stmt *){&stmt}, 1, 1}, whole.index, place).items[0]);
}

/* The chunks lie in whichever direction the lanes run that will combine them. */
static Expr *partial_result(const Cutter *cutter, const char *name, Type type)
{
    Context *ctx = cutter->ctx;
    Ranges ranges = {0};
    if (!cutter->how.has_teams)
        PUSH(ctx, ranges, cutter->chunk);
    APPEND(ctx, ranges, cutter->group->axes);
    if (cutter->how.has_teams)
        PUSH(ctx, ranges, cutter->chunk);
    return tensor_over(ctx, name, ROLE_TEMPORARY, type, ranges);
}

static void add_reduction(Cutter *cutter, Stmt stmt, int level)
{
    Context *ctx = cutter->ctx;
    const Expr *whole = stmt.value;
    const char *name = stmt.target->tensor->name;
    Expr *place, *own = partial_result(cutter, name, whole->type);
    Expr *partial = partial_result(cutter, format_text(ctx, "%s_parts", name), whole->type);
    map_add(ctx, &cutter->added, own->tensor);
    Range part = part_of_range(cutter, reduction_range(whole), &place);
    Expr *term = expr_substitute(ctx, whole->args[0], whole->var, place);
    Reduction kind = (Reduction)whole->detail;
    if (kind == REDUCE_FIRST) {
        kind = REDUCE_MIN;
        term = expr_select(ctx, term, place, expr_int(ctx, INT64_MAX));
    }
    block_add(ctx, &cutter->levels[level],
              (Stmt){STMT_ASSIGN, stmt.position, .target = own,
                     .value = expr_reduce(ctx, kind, part.index, part.start, part.end, term)});
    block_add(ctx, &cutter->levels[level], (Stmt){STMT_ASSIGN, .target = partial, .value = own});
    Range all = range_new(ctx, "part", cutter->chunk.start, cutter->chunk.end);
    partial = expr_substitute(ctx, partial, cutter->chunk.index, expr_var(ctx, all.index));
    stmt.value = expr_reduce(ctx, kind, all.index, all.start, all.end, partial);
    block_add(ctx, &cutter->levels[level + 1], stmt);
}

/* Each statement goes to the first level at which those before it that it depends on are finished.
 * The last waits for all, since its target may be the same memory as an input. */
static void add_statements(Cutter *cutter)
{
    Context *ctx = cutter->ctx;
    Block statements = cutter->group->statements;
    Accesses *accesses = NEW_ARRAY(ctx, Accesses, statements.count);
    int *finished = NEW_ARRAY(ctx, int, statements.count);
    for (int i = 0; i < statements.count; i++) {
        Stmt *stmt = statements.items[i];
        bool may_overwrite = i == statements.count - 1 && tensor_is_param(stmt->target->tensor);
        accesses[i] = stmt_accesses(ctx, stmt);
        int level = 0, position = long_range(ctx, stmt, cutter->how.shortest);
        for (int k = 0; k < i; k++)
            if (finished[k] > level &&
                (may_overwrite || accesses_conflict(&accesses[k], &accesses[i])))
                level = finished[k];
        finished[i] = level + 2;
        if (position >= 0) {
            add_loop(cutter, *stmt, position, level + 1);
        } else if (is_long_reduction(ctx, stmt, cutter->how.shortest)) {
            add_reduction(cutter, *stmt, level + 1);
        } else {
            PUSH(ctx, cutter->levels[level], stmt);
            finished[i] = level;
        }
    }
}

/* ---- Levels that each chunk repeats ---- */

static int count_writes(const Group *group, const Tensor *tensor)
{
    int count = 0;
    EACH (stmt, group->statements)
        count += (*stmt)->target->tensor == tensor;
    return count;
}

static bool touches_parameter(Exprs loads)
{
    EACH (load, loads)
        if (tensor_is_param((*load)->tensor))
            return true;
    return false;
}

/* Nothing may be read that another program of the next level could have overwritten. */
static bool can_repeat(const Cutter *cutter, Block level, Block next)
{
    Context *ctx = cutter->ctx;
    EACH (stmt, level) {
        const Tensor *tensor = (*stmt)->target->tensor;
        if ((*stmt)->ranges.count || !map_get(&cutter->group->own, tensor) ||
            count_writes(cutter->group, tensor) > 1 || tensor->rank >= MAX_RANK)
            return false;
    }
    Exprs reads = block_accesses(ctx, level).reads, writes = block_accesses(ctx, next).writes;
    return !accesses_conflict(&(Accesses){reads}, &(Accesses){.writes = writes}) &&
           !(touches_parameter(reads) && touches_parameter(writes));
}

static Tensor *with_copies(const Cutter *cutter, const Tensor *tensor)
{
    Expr *dims[MAX_RANK];
    for (int d = 0; d <= tensor->rank; d++)
        dims[d] = d < tensor->rank ? tensor->dims[d] : cutter->how.count;
    Tensor *copies =
        tensor_new(cutter->ctx, tensor->name, ROLE_TEMPORARY, tensor->type, tensor->rank + 1, dims);
    copies->low = tensor->low;
    copies->high = tensor->high;
    return copies;
}

static void repeat_in_next(Cutter *cutter, Block *level)
{
    Context *ctx = cutter->ctx;
    EACH (stmt, level[0]) {
        const Tensor *tensor = (*stmt)->target->tensor;
        map_put(ctx, &cutter->per_chunk, tensor, with_copies(cutter, tensor));
    }
    APPEND(ctx, level[0], level[1]);
    level[1] = level[0];
    level[0] = (Block){0};
}

typedef struct Copies {
    const Map *tensors;
    Expr *chunk; /* whose copy is taken */
} Copies;

static Expr *own_copy(Rewriter *rewriter, Expr *expr)
{
    const Copies *copies = rewriter->data;
    Tensor *tensor = expr->op == OP_LOAD ? map_get(copies->tensors, expr->tensor) : NULL;
    if (!tensor)
        return expr;
    Expr *subscripts[MAX_RANK];
    for (int d = 0; d <= expr->count; d++)
        subscripts[d] = d < expr->count ? expr->args[d] : copies->chunk;
    return expr_load(rewriter->ctx, tensor, subscripts, expr->detail);
}

/* ---- Launches ---- */

static Group group_of_level(const Cutter *cutter, int level)
{
    Context *ctx = cutter->ctx;
    Group group = {.is_sealed = cutter->group->is_sealed, .loop = cutter->group->loop};
    APPEND(ctx, group.axes, cutter->group->axes);
    if (level % 2)
        PUSH(ctx, group.axes, cutter->chunk);
    Copies copies = {&cutter->per_chunk,
                     level % 2 ? expr_var(ctx, cutter->chunk.index) : expr_int(ctx, 0)};
    group.statements = move_accesses(&(Rewriter){ctx, own_copy, &copies}, cutter->levels[level]);
    group.accesses = block_accesses(ctx, group.statements);
    EACH (write, group.accesses.writes)
        if (map_get(&cutter->added, (*write)->tensor))
            map_add(ctx, &group.own, (*write)->tensor);
    return group;
}

static void keep_own_temporaries(const Cutter *cutter, Groups groups)
{
    Context *ctx = cutter->ctx;
    Lifetimes lifetimes = lifetimes_of(ctx, groups);
    EACH (write, cutter->group->accesses.writes) {
        const Tensor *copies = map_get(&cutter->per_chunk, (*write)->tensor);
        const Tensor *tensor = copies ? copies : (*write)->tensor;
        Group *first = map_get(&lifetimes.first, tensor);
        if (first && first == map_get(&lifetimes.last, tensor) &&
            map_get(&cutter->group->own, (*write)->tensor))
            map_add(ctx, &first->own, tensor);
    }
}

Groups cut_into_chunks(Context *ctx, const Group *group, Chunking how)
{
    int count = 2 * group->statements.count + 1;
    Cutter cutter = {ctx, group, how, range_new(ctx, "chunk", expr_int(ctx, 0), how.count),
                     NEW_ARRAY(ctx, Block, count)};
    cutter.chunk.index->is_chunk = true;
    add_statements(&cutter);
    for (int level = 0; how.has_teams && level + 1 < count; level += 2)
        if (cutter.levels[level + 1].count &&
            can_repeat(&cutter, cutter.levels[level], cutter.levels[level + 1]))
            repeat_in_next(&cutter, &cutter.levels[level]);
    Groups groups = {0};
    for (int level = 0; level < count; level++)
        if (cutter.levels[level].count)
            PUSH(ctx, groups, group_of_level(&cutter, level));
    keep_own_temporaries(&cutter, groups);
    return groups;
}
