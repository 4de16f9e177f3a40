/* Takes the chain rule's test for NaN out of inner loops. Its multiplication differs from the plain
 * one only where that gives NaN, so the plain one goes first, and a row in which it leaves a NaN is
 * computed again. That also keeps the derivative of a matrix product a matrix product:
 *
 *     a_grad[i, k] = sum(j: y_grad[i, j] * b[k, j])
 *     has_nan[i] = any(k: a_grad[i, k] != a_grad[i, k])
 *     a_grad[i, k < K * has_nan[i]] = sum(j: chain(y_grad[i, j], b[k, j]))
 *
 * A sum along a row is tested once, and added up again if it is NaN. */
#include "transform/derivative.h"

/* Shorter rows may share a vector, which a row that is computed again cannot do. */
enum { SHORTEST_ROW = 64 };

typedef struct Retrier {
    Context *ctx;
    Block out;
    Map shared; /* the tensors that are loaded or written in several places */
    Map plain;  /* any other pointwise temporary -> its twin in plain arithmetic */
    Map by_row; /* those of them whose rows do not merge */
} Retrier;

static Expr *make_plain(Rewriter *rewriter, Expr *expr)
{
    const Retrier *retrier = rewriter->data;
    Tensor *twin = expr->op == OP_LOAD ? map_get(&retrier->plain, expr->tensor) : NULL;
    return twin ? same_element(rewriter->ctx, expr, twin) : without_chain_test(rewriter->ctx, expr);
}

static Expr *plain_value(Retrier *retrier, Expr *value)
{
    return expr_rewrite(retrier->ctx, value, make_plain, retrier);
}

/* How many tests plain arithmetic would take out of a loop over `index`. */
static int tests_along(const Retrier *retrier, Expr *value, const Var *index)
{
    int count = 0;
    Exprs nodes = expr_nodes(retrier->ctx, value);
    EACH (node, nodes)
        count += expr_uses(*node, index) &&
                 (scaling_of(*node) != SCALING_COUNT ||
                  ((*node)->op == OP_LOAD && map_get(&retrier->plain, (*node)->tensor)));
    return count;
}

/* Such a sum uses each operand many times, so its speed is that of its arithmetic. */
static bool sums_outer_product(Context *ctx, Expr *value)
{
    Map seen = {0};
    Exprs calls = {0}, reductions = expr_find(ctx, value, OP_REDUCE);
    EACH (reduction, reductions)
        expr_collect_kind(ctx, *reduction, OP_CALL, &seen, &calls);
    map_clear(ctx, &seen);
    EACH (call, calls) {
        Expr **args = (*call)->args;
        if (scaling_of(*call) != SCALING_COUNT && expr_is_outer_pair(args[0], args[1]))
            return true;
    }
    return false;
}

/* Whether a loop over `range` walks long rows of whatever `value` loads. */
static bool runs_along_rows(Context *ctx, Expr *value, Range range)
{
    Exprs loads = expr_find(ctx, value, OP_LOAD);
    EACH (load, loads)
        if (expr_uses(*load, range.index) && !is_contiguous(ctx, *load, range.index))
            return false;
    return range.end->high >= SHORTEST_ROW;
}

/* Whether each row starts where the last one ended, so that one loop can serve them all. */
static bool rows_merge(const Retrier *retrier, Stmt *stmt)
{
    Context *ctx = retrier->ctx;
    if (stmt->ranges.count < 2)
        return true;
    const Range *column = &stmt->ranges.items[stmt->ranges.count - 1], *row = column - 1;
    Exprs accesses = all_accesses(ctx, stmt_accesses(ctx, stmt));
    EACH (access, accesses) {
        Expr *down = load_step(ctx, *access, row->index);
        Expr *along = load_step(ctx, *access, column->index);
        if (!down || !along || !index_equal(ctx, down, expr_mul(ctx, along, column->end)) ||
            map_get(&retrier->by_row, (*access)->tensor))
            return false;
    }
    return true;
}

/* Testing a row costs about as much as one test in it. A temporary that is written twice could not
 * be inlined. */
static bool gains_by_retrying_rows(const Retrier *retrier, Stmt *stmt)
{
    Context *ctx = retrier->ctx;
    if (stmt->value->reduces || !tensor_is_param(stmt->target->tensor) || rows_merge(retrier, stmt))
        return false;
    Range column = stmt->ranges.items[stmt->ranges.count - 1];
    return tests_along(retrier, stmt->value, column.index) > 1 &&
           runs_along_rows(ctx, stmt->value, column) && can_run_twice(ctx, stmt);
}

static void add_plain_first(Retrier *retrier, Stmt stmt)
{
    Stmt plain = stmt;
    plain.value = plain_value(retrier, stmt.value);
    add_with_retry(retrier->ctx, &retrier->out, plain, stmt);
}

static void add_product(Retrier *retrier, Stmt stmt)
{
    Context *ctx = retrier->ctx;
    if (can_run_twice(ctx, &stmt)) {
        add_plain_first(retrier, stmt);
        return;
    }
    Expr *total = tensor_over(ctx, "total", ROLE_TEMPORARY, stmt.value->type, stmt.ranges);
    add_plain_first(retrier, (Stmt){STMT_ASSIGN, stmt.position, stmt.ranges, .target = total,
                                    .value = stmt.value});
    stmt.value = total;
    add_afresh(ctx, &retrier->out, stmt);
}

static Expr *with_sums_retried(Retrier *retrier, Expr *value)
{
    Context *ctx = retrier->ctx;
    Exprs reductions = {0};
    outer_reductions(ctx, value, &(Map){0}, &reductions);
    Rewriter replace = {ctx};
    EACH (item, reductions) {
        Expr *sum = *item, *term = sum->args[0];
        if (sum->detail != REDUCE_SUM || term->reduces || !tests_along(retrier, term, sum->var) ||
            !runs_along_rows(ctx, term, reduction_range(sum)))
            continue;
        Expr *plain = with_fresh_indices(ctx, plain_value(retrier, sum));
        Expr *is_nan = expr_binary(ctx, OP_NE, plain, plain);
        map_put(ctx, &replace.done, sum,
                expr_select(ctx, is_nan, reduction_only_if(ctx, sum, is_nan), plain));
    }
    return rewrite(&replace, value);
}

/* A twin that no plain statement comes to read is pruned. */
static void add_twin(Retrier *retrier, Stmt stmt)
{
    Context *ctx = retrier->ctx;
    Tensor *tensor = stmt.target->tensor;
    Expr *plain = plain_value(retrier, stmt.value);
    if (plain == stmt.value || plain->reduces || tensor_is_param(tensor) ||
        map_get(&retrier->shared, tensor) || !sets_every_element(ctx, &stmt))
        return;
    if (!rows_merge(retrier, &stmt))
        map_add(ctx, &retrier->by_row, tensor);
    Tensor *twin = companion_of(ctx, tensor, "plain", &(Map){0});
    stmt.target = same_element(ctx, stmt.target, twin);
    stmt.value = plain;
    add_afresh(ctx, &retrier->out, stmt);
    map_put(ctx, &retrier->plain, tensor, twin);
}

static void add_rows(Retrier *retrier, Stmt stmt)
{
    Context *ctx = retrier->ctx;
    Block parts = {0};
    Stmt *own = block_add(ctx, &parts, stmt);
    own->value = with_sums_retried(retrier, stmt.value);
    if (own->value != stmt.value)
        parts = hoist_reductions(ctx, parts, ROLE_TEMPORARY);
    EACH (part, parts) {
        if (gains_by_retrying_rows(retrier, *part)) {
            add_plain_first(retrier, **part);
        } else {
            add_twin(retrier, **part);
            PUSH(ctx, retrier->out, *part);
        }
    }
}

static void note_repeats(Retrier *retrier, Exprs accesses)
{
    Map seen = {0};
    EACH (access, accesses)
        if (!map_add(retrier->ctx, &seen, (*access)->tensor))
            map_add(retrier->ctx, &retrier->shared, (*access)->tensor);
}

/* A range that is emptied unless there is a NaN is no longer a scan's. */
static bool has_scan(Context *ctx, const Stmt *stmt)
{
    Exprs reductions = expr_find(ctx, stmt->value, OP_REDUCE);
    EACH (reduction, reductions)
        if (scan_among(ctx, *reduction, stmt->ranges, &(Scan){0}) >= 0)
            return true;
    return false;
}

/* In a loop, only products are worth the launches that a test of rows takes. */
static Block retried_block(Retrier *retrier, Block block, bool in_loop)
{
    Context *ctx = retrier->ctx;
    Block outer = retrier->out;
    retrier->out = (Block){0};
    EACH (item, block) {
        Stmt stmt = **item;
        bool can_retry = is_over_a_box(ctx, &stmt) && !has_scan(ctx, &stmt);
        if (stmt.kind == STMT_FOR)
            stmt.body = retried_block(retrier, stmt.body, true);
        if (can_retry && stmt.ranges.count && sums_outer_product(ctx, stmt.value))
            add_product(retrier, stmt);
        else if (can_retry && !in_loop)
            add_rows(retrier, stmt);
        else
            block_add(ctx, &retrier->out, stmt);
    }
    Block own = retrier->out;
    retrier->out = outer;
    return own;
}

Block with_plain_arithmetic_first(Context *ctx, Block block)
{
    Retrier retrier = {ctx};
    Accesses accesses = block_accesses(ctx, block);
    note_repeats(&retrier, accesses.reads);
    note_repeats(&retrier, accesses.writes);
    return block_pruned(ctx, retried_block(&retrier, block, false));
}
