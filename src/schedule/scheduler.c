/* Small pieces that all the scheduler's steps use. */
#include "schedule/scheduler.h"

Scheduler *scheduler_new(Context *ctx, const Machine *machine)
{
    return duplicate(ctx, &(Scheduler){ctx, machine, machine_is_gpu(machine)}, sizeof(Scheduler));
}

bool is_transient(const Scheduler *s, const Tensor *tensor)
{
    return tensor->role == ROLE_TEMPORARY && !map_get(&s->carried, tensor);
}

int scan_position(const Scheduler *s, const Stmt *stmt)
{
    return stmt->kind != STMT_ASSIGN || s->ignores_scans
               ? -1
               : scanned_range(s->ctx, stmt->value, stmt->ranges);
}

bool has_vectors(const Scheduler *s)
{
    return machine_processor(s->machine)->vector_bits > 0;
}

int64_t power_of_two_above(int64_t count)
{
    int64_t power = 1;
    while (power < count && power < INT32_MAX)
        power *= 2;
    return power;
}

Expr *at_most(Context *ctx, Expr *a, Expr *b)
{
    return expr_binary(ctx, OP_MIN, a, b);
}

Expr *at_least(Context *ctx, Expr *a, int64_t least)
{
    return expr_binary(ctx, OP_MAX, a, expr_int(ctx, least));
}

Expr *is_at_most(Context *ctx, Expr *a, int64_t most)
{
    return expr_binary(ctx, OP_LE, a, expr_int(ctx, most));
}

Range range_to(Context *ctx, const char *name, Expr *end, Spread spread)
{
    Range range = range_new(ctx, name, expr_int(ctx, 0), end);
    range.index->spread = spread;
    return range;
}

Stmt *nest_add(Context *ctx, Block *block, Ranges ranges, Block body)
{
    ranges.items = duplicate(ctx, ranges.items, (size_t)ranges.count * sizeof(Range));
    ranges.capacity = ranges.count;
    return block_add(ctx, block, (Stmt){STMT_NEST, .ranges = ranges, .body = body});
}

Stmt *assign_add(Context *ctx, Block *block, Ranges ranges, Expr *target, Expr *value)
{
    Block body = {0};
    block_add(ctx, &body, (Stmt){STMT_ASSIGN, .target = target, .value = value});
    return nest_add(ctx, block, ranges, body);
}

Tensor *local_new(Context *ctx, const char *name, Type type, int rank, const int64_t *dims,
                  int padding)
{
    Expr *sizes[MAX_RANK];
    for (int d = 0; d < rank; d++)
        sizes[d] = expr_int(ctx, dims[d] + (d == rank - 1 ? padding : 0));
    return tensor_new(ctx, name, ROLE_LOCAL, type, rank, sizes);
}

Block substitute_in(Context *ctx, Block block, Var *var, Expr *value)
{
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, expr_var(ctx, var), value);
    block = block_rewrite(&rewriter, block);
    map_clear(ctx, &rewriter.done);
    return block;
}

static void retarget(Rewriter *rewriter, Block body)
{
    EACH (stmt, body) {
        if ((*stmt)->target)
            (*stmt)->target = rewriter->visit(rewriter, (*stmt)->target);
        retarget(rewriter, (*stmt)->body);
    }
}

Block move_accesses(Rewriter *rewriter, Block body)
{
    body = block_rewrite(rewriter, body);
    retarget(rewriter, body);
    return body;
}

Block with_own_indices(Rewriter *rewriter, Block block)
{
    Context *ctx = rewriter->ctx;
    Block result = {0};
    EACH (item, block) {
        Stmt stmt = **item;
        if (stmt.kind == STMT_ASSERT)
            continue;
        stmt.ranges = (Ranges){0};
        EACH (range, (*item)->ranges) {
            Expr *end = with_fresh_indices(ctx, rewrite(rewriter, range->end));
            Range fresh = range_new(ctx, range->index->name, rewrite(rewriter, range->start), end);
            map_put(ctx, &rewriter->done, expr_var(ctx, range->index), expr_var(ctx, fresh.index));
            PUSH(ctx, stmt.ranges, fresh);
        }
        stmt.target = stmt.target ? with_fresh_indices(ctx, rewrite(rewriter, stmt.target)) : NULL;
        stmt.value = stmt.value ? with_fresh_indices(ctx, rewrite(rewriter, stmt.value)) : NULL;
        stmt.body = with_own_indices(rewriter, stmt.body);
        block_add(ctx, &result, stmt);
    }
    return result;
}

void flatten_loops(Context *ctx, Block body, Block *found)
{
    EACH (stmt, body) {
        if ((*stmt)->kind == STMT_FOR)
            flatten_loops(ctx, (*stmt)->body, found);
        else
            PUSH(ctx, *found, *stmt);
    }
}
