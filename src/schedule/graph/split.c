/* Cuts a long reduction into chunks, for when its statement has too few elements to keep a device
 * busy. The chunks depend on the sizes alone, so the result does not depend on the threads. */
#include "schedule/graph/graph.h"

/* A chunk along memory is a multiple of the first, and no shorter than the second. */
enum { CHUNK_STEP = 64, SHORTEST_CHUNK = 8192, SHORTEST_COLUMN_CHUNK = 16 };

static bool runs_along_memory(Scheduler *s, const Stmt *stmt)
{
    return best_lane(s, stmt->ranges, block_of(s->ctx, stmt->value)) < 0;
}

static bool can_split(Scheduler *s, const Stmt *stmt)
{
    Contraction product;
    if (stmt->kind != STMT_ASSIGN || stmt->value->op != OP_REDUCE || is_position(stmt->value) ||
        stmt->ranges.count >= MAX_RANK - 1 || !has_one_size(s->ctx, reduction_range(stmt->value)) ||
        is_scatter(s->ctx, stmt) || find_contraction(s->ctx, stmt->ranges, stmt->value, &product))
        return false;
    if (s->is_gpu && find_block_product(s->ctx, stmt->ranges, stmt->value, &product))
        return false;
    EACH (range, stmt->ranges)
        if (!has_one_size(s->ctx, *range))
            return false;
    return true;
}

static void split(Context *ctx, Block *out, Stmt stmt, int64_t chunks, Expr *length)
{
    Expr *whole = stmt.value;
    Expr *zero = expr_int(ctx, 0);
    Expr *end = expr_binary(ctx, OP_MAX, whole->args[2], zero);
    Expr *count = expr_binary(ctx, OP_MIN, expr_ceil_div(ctx, end, length), expr_int(ctx, chunks));
    Ranges ranges = {0};
    PUSH(ctx, ranges, range_new(ctx, "chunk", zero, expr_int(ctx, chunks)));
    APPEND(ctx, ranges, stmt.ranges);
    const char *name = format_text(ctx, "%s_parts", stmt.target->tensor->name);
    Expr *part = tensor_over(ctx, name, ROLE_TEMPORARY, whole->type, ranges);
    ranges.items[0].end = count;
    Expr *start = expr_mul(ctx, part->args[0], length);
    Expr *stop = expr_binary(ctx, OP_MIN, end, expr_add(ctx, start, length));
    Expr *value =
        expr_reduce(ctx, (Reduction)whole->detail, whole->var, start, stop, whole->args[0]);
    block_add(ctx, out, (Stmt){STMT_ASSIGN, stmt.position, ranges, .target = part, .value = value});

    Rewriter rename = {ctx};
    stmt.ranges = (Ranges){0};
    EACH (range, ranges) {
        Range fresh = range_new(ctx, range->index->name, zero, range->end);
        map_put(ctx, &rename.done, expr_var(ctx, range->index), expr_var(ctx, fresh.index));
        if (range != ranges.items)
            PUSH(ctx, stmt.ranges, fresh);
    }
    part = rewrite(&rename, part);
    Reduction kind = whole->detail == REDUCE_FIRST ? REDUCE_MIN : (Reduction)whole->detail;
    stmt.target = rewrite(&rename, stmt.target);
    stmt.value = expr_reduce(ctx, kind, part->args[0]->var, zero, count, part);
    block_add(ctx, out, stmt);
}

Splitting splitting_of(Scheduler *s, const Stmt *stmt)
{
    if (!can_split(s, stmt))
        return (Splitting){0};
    bool is_along = runs_along_memory(s, stmt);
    int64_t shortest =
        is_along && !stmt->value->args[0]->reduces ? SHORTEST_CHUNK : SHORTEST_COLUMN_CHUNK;
    return (Splitting){stmt->value->args[2]->high >= 4 * shortest ? shortest : 0, is_along};
}

void split_reduction(Context *ctx, Block *out, const Stmt *stmt, int64_t chunks, int64_t shortest)
{
    int64_t step = smaller_of(CHUNK_STEP, shortest);
    Expr *steps =
        expr_ceil_div(ctx, at_least(ctx, stmt->value->args[2], 0), expr_int(ctx, chunks * step));
    steps = at_least(ctx, steps, shortest / step);
    split(ctx, out, *stmt, chunks, expr_mul(ctx, steps, expr_int(ctx, step)));
}
