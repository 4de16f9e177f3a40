/* Which elements statements touch, and how those move as an index does. */
#include "ir/access.h"

#include "ir/runs.h"

static void gather(Context *ctx, Block block, Map *seen, Accesses *accesses)
{
    Exprs *reads = &accesses->reads;
    EACH (item, block) {
        Stmt *stmt = *item;
        EACH (range, stmt->ranges) {
            expr_collect_kind(ctx, range->start, OP_LOAD, seen, reads);
            expr_collect_kind(ctx, range->end, OP_LOAD, seen, reads);
        }
        if (stmt->value)
            expr_collect_kind(ctx, stmt->value, OP_LOAD, seen, reads);
        if (stmt->target) {
            PUSH(ctx, accesses->writes, stmt->target);
            for (int d = 0; d < stmt->target->count; d++)
                expr_collect_kind(ctx, stmt->target->args[d], OP_LOAD, seen, reads);
            if (stmt->mode == STORE_ADD || stmt->mode == STORE_ATOMIC)
                expr_collect_kind(ctx, stmt->target, OP_LOAD, seen, reads);
        }
        gather(ctx, stmt->body, seen, accesses);
    }
}

Accesses block_accesses(Context *ctx, Block block)
{
    Accesses accesses = {0};
    Map seen = {0};
    gather(ctx, block, &seen, &accesses);
    map_clear(ctx, &seen);
    return accesses;
}

Accesses stmt_accesses(Context *ctx, Stmt *stmt)
{
    return block_accesses(ctx, (Block){&stmt, 1, 1});
}

Exprs all_accesses(Context *ctx, Accesses accesses)
{
    accesses.reads.capacity = accesses.reads.count;
    APPEND(ctx, accesses.reads, accesses.writes);
    return accesses.reads;
}

bool touches(Exprs loads, const Tensor *tensor)
{
    EACH (load, loads)
        if ((*load)->tensor == tensor)
            return true;
    return false;
}

bool accesses_conflict(const Accesses *a, const Accesses *b)
{
    EACH (write, b->writes)
        if (touches(a->reads, (*write)->tensor) || touches(a->writes, (*write)->tensor))
            return true;
    EACH (read, b->reads)
        if (touches(a->writes, (*read)->tensor))
            return true;
    return false;
}

/* Whether subscripts of the dimensions `d` and `e` are one number's quotient and remainder by what
 * lies between them, as a flattened index gives. A divisor kept above 0 is that length in any
 * tensor with elements. */
static bool are_digits(Context *ctx, const Tensor *tensor, int d, int e, const Expr *high,
                       const Expr *low)
{
    if ((high->op != OP_QUOT && high->op != OP_FLOORDIV) ||
        (low->op != OP_REM && low->op != OP_MOD) || high->args[0] != low->args[0] ||
        high->args[1] != low->args[1])
        return false;
    Expr *divisor = low->args[1], *length = expr_int(ctx, 1);
    if (divisor->op == OP_MAX && divisor->args[1]->high <= 1)
        divisor = divisor->args[0];
    for (int between = d + 1; between <= e; between++)
        length = expr_mul(ctx, length, tensor->dims[between]);
    return index_equal(ctx, divisor, length) &&
           index_equal(ctx, tensor->strides[d], expr_mul(ctx, divisor, tensor->strides[e]));
}

Expr *unguarded_subscript(Context *ctx, const Expr *load, int d, Exprs *guards)
{
    Expr *subscript = load->args[d];
    while ((load->detail >> d & 1) && subscript->op == OP_SELECT &&
           expr_is_int(subscript->args[2], -1) && subscript->args[0]->op == OP_LT &&
           subscript->args[0]->args[0]->is_index && subscript->args[0]->args[1]->is_index) {
        if (guards)
            PUSH(ctx, *guards, subscript->args[0]);
        subscript = subscript->args[1];
    }
    return subscript;
}

static Expr *without_edge(Expr *subscript, const Expr *length)
{
    Op op = subscript->op;
    Expr *const *args = subscript->args;
    if (!subscript->is_index)
        return subscript;
    if ((op == OP_MIN || op == OP_MAX) && (!args[0]->indices.count || !args[1]->indices.count))
        return without_edge(args[!args[0]->indices.count], length);
    if ((op == OP_MOD || op == OP_REM) && args[1] == length &&
        (args[0]->op == OP_ADD || args[0]->op == OP_SUB))
        return args[0];
    const Expr *test = op != OP_SELECT ? NULL : args[0]->op == OP_AND ? args[0]->args[1] : args[0];
    bool is_tested =
        test && test->count == 2 && (test->args[0] == args[1] || test->args[1] == args[1]);
    return is_tested && args[2]->indices.count ? args[1] : subscript;
}

Expr *away_from_edges(Context *ctx, const Expr *load)
{
    Expr *subscripts[MAX_RANK];
    for (int d = 0; d < load->count; d++)
        subscripts[d] = without_edge(load->args[d], load->tensor->dims[d]);
    return expr_rebuild(ctx, (Expr *)load, subscripts);
}

Expr *load_offset(Context *ctx, const Expr *load)
{
    const Tensor *tensor = load->tensor;
    Expr *offset = expr_int(ctx, 0);
    for (int d = 0; d < load->count; d++) {
        Expr *subscript = unguarded_subscript(ctx, load, d, NULL);
        for (int e = d + 1; e < load->count; e++) {
            if (are_digits(ctx, tensor, d, e, subscript, load->args[e]))
                subscript = load->args[d = e]->args[0];
            else if (!expr_is_int(load->args[e], 0))
                break;
        }
        offset = expr_add(ctx, offset, expr_mul(ctx, subscript, tensor->strides[d]));
    }
    return index_simplify(ctx, offset);
}

Expr *load_step(Context *ctx, const Expr *load, Var *index)
{
    if (!expr_uses(load, index))
        return expr_int(ctx, 0);
    Expr *step;
    Expr *rest;
    return index_split(ctx, load_offset(ctx, load), index, &step, &rest) ? step : NULL;
}

Expr *interleaved_column(const Expr *load)
{
    if (load->op != OP_LOAD || !load->tensor->is_interleaved)
        return NULL;
    Expr *last = load->args[load->count - 1];
    return last->op == OP_REM || last->op == OP_MOD ? last->args[0] : last;
}

bool reads_interleaved(Context *ctx, Expr *expr)
{
    Exprs loads = expr_find(ctx, expr, OP_LOAD);
    EACH (load, loads)
        if ((*load)->tensor->is_interleaved)
            return true;
    return false;
}

bool runs_across_group(Context *ctx, const Expr *load, Var *index)
{
    Expr *column = interleaved_column(load), *step, *rest;
    for (int d = 1; column && d + 1 < load->count; d++)
        if (expr_uses(load->args[d], index))
            return false;
    return column && index_split(ctx, column, index, &step, &rest) && expr_is_int(step, 1);
}

bool is_contiguous(Context *ctx, const Expr *load, Var *index)
{
    const Expr *step = load_step(ctx, load, index);
    return step ? expr_is_int(step, run_length(load)) : runs_across_group(ctx, load, index);
}

bool is_close_step(const Expr *step)
{
    return step->op == OP_CONST && step->low >= 2 && step->low <= 4;
}

bool is_named_reduction(const Stmt *stmt)
{
    return stmt->kind == STMT_LET && stmt->value->op == OP_REDUCE;
}

bool is_position(const Expr *expr)
{
    return expr->op == OP_REDUCE &&
           (expr->detail == REDUCE_ARGMAX || expr->detail == REDUCE_ARGMIN);
}

Range reduction_range(const Expr *reduction)
{
    return (Range){reduction->var, reduction->args[1], reduction->args[2]};
}

Expr *range_extent(Context *ctx, Range range)
{
    /* A tile's end is min(size, start + length); taking the start inside shows the length. */
    if (range.end->op == OP_MIN && !expr_is_int(range.start, 0)) {
        Expr *first = range_extent(ctx, (Range){range.index, range.start, range.end->args[0]});
        Expr *second = range_extent(ctx, (Range){range.index, range.start, range.end->args[1]});
        return expr_binary(ctx, OP_MIN, first, second);
    }
    return index_simplify(ctx, expr_sub(ctx, range.end, range.start));
}

void outer_reductions(Context *ctx, Expr *expr, Map *seen, Exprs *found)
{
    if (!expr->reduces || !map_add(ctx, seen, expr))
        return;
    /* The bounds of a reduction are outside it, and needed first. */
    for (int i = expr->op == OP_REDUCE; i < expr->count; i++)
        outer_reductions(ctx, expr->args[i], seen, found);
    if (expr->op == OP_REDUCE)
        PUSH(ctx, *found, expr);
}

int64_t spread_span(Spread spread)
{
    return (int64_t)spread.workers * spread.tiles * spread.width;
}

bool range_is_one_step(Context *ctx, Range range)
{
    const Expr *extent = range_extent(ctx, range);
    return range.index->is_short || (extent->op == OP_CONST && extent->low > 0 &&
                                     extent->low <= spread_span(range.index->spread));
}

Expr *unnamed(Expr *expr)
{
    return expr->op == OP_NAMED ? expr->args[0] : expr;
}

Block block_of(Context *ctx, Expr *value)
{
    Block block = {0};
    block_add(ctx, &block, (Stmt){STMT_RETURN, .value = value});
    return block;
}

bool has_inner_loops(Block body)
{
    EACH (stmt, body)
        if ((*stmt)->ranges.count || ((*stmt)->value && (*stmt)->value->reduces) ||
            has_inner_loops((*stmt)->body))
            return true;
    return false;
}

Ranges innermost_loops(Context *ctx, Block body)
{
    Ranges loops = {0};
    EACH (stmt, body)
        if (!has_inner_loops((*stmt)->body))
            APPEND(ctx, loops, (*stmt)->ranges);
    Exprs nodes = block_nodes(ctx, body);
    EACH (node, nodes)
        if ((*node)->op == OP_REDUCE && !(*node)->args[0]->reduces)
            PUSH(ctx, loops, reduction_range(*node));
    return loops;
}

bool uses_results(Context *ctx, Block body, Block earlier)
{
    Exprs nodes = block_nodes(ctx, body);
    EACH (stmt, earlier)
        if ((*stmt)->kind == STMT_LET && exprs_have(nodes, expr_var(ctx, (*stmt)->var)))
            return true;
    return false;
}

bool uses_turns(Context *ctx, Expr *expr)
{
    Exprs vars = expr->count || expr->var ? expr_find(ctx, expr, OP_VAR) : (Exprs){0};
    EACH (var, vars)
        if ((*var)->var->is_turn)
            return true;
    return false;
}

static bool uses_kind(Context *ctx, Expr *expr, VarKind kind)
{
    Exprs vars = expr_find(ctx, expr, OP_VAR);
    EACH (var, vars)
        if ((*var)->var->kind == kind)
            return true;
    return false;
}

bool uses_tunes(Context *ctx, Expr *expr)
{
    return uses_kind(ctx, expr, VAR_TUNE);
}

bool uses_variables(Context *ctx, Expr *expr)
{
    return uses_kind(ctx, expr, VAR_LOCAL);
}

bool uses_mutable(Context *ctx, Expr *expr)
{
    Exprs variables = expr_find(ctx, expr, OP_VAR);
    EACH (variable, variables)
        if ((*variable)->var->is_mutable)
            return true;
    return false;
}

bool is_known_on_entry(Context *ctx, Expr *expr)
{
    return expr->indices.count == 0 && !expr->reads && !expr->reduces && !uses_variables(ctx, expr);
}

Exprs invariant_reductions(Context *ctx, Expr *reduction)
{
    Exprs inner = {0}, found = {0};
    outer_reductions(ctx, reduction->args[0], &(Map){0}, &inner);
    EACH (node, inner) {
        Exprs deeper = invariant_reductions(ctx, *node);
        PUSH(ctx, deeper, *node);
        EACH (candidate, deeper)
            if (!expr_uses(*candidate, reduction->var) && !exprs_have(found, *candidate))
                PUSH(ctx, found, *candidate);
    }
    return found;
}

Expr *move_to_mapped(Rewriter *rewriter, Expr *expr)
{
    Tensor *moved = expr->op == OP_LOAD ? map_get(rewriter->data, expr->tensor) : NULL;
    return moved ? load_moved(rewriter->ctx, expr, moved) : expr;
}

bool reads_own_target(Context *ctx, Stmt stmt)
{
    stmt.mode = STORE_SET;
    return touches(stmt_accesses(ctx, &stmt).reads, stmt.target->tensor);
}
