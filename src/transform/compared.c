/* Stores the sums and products that a derivative compares. The scheduler chooses the order of each
 * one's terms, so one that is computed twice may round two ways, and then no term equals the peak:
 *
 *     y[i] = max(j: sum(k: x[i, k] * w[j, k]))
 *
 * becomes
 *
 *     term[i, j] = sum(k: x[i, k] * w[j, k])
 *     y[i] = max(j: term[i, j])
 */
#include "transform/derivative.h"

typedef struct Storer {
    Context *ctx;
    Role role;
    Position position;
    Map compared; /* the nodes of the statement in hand that a comparison depends on */
    Block *out;
} Storer;

/* The ranges that `expr` uses, and those that their ends use. */
static Ranges ranges_used(Context *ctx, const Expr *expr, Ranges around)
{
    bool *is_used = NEW_ARRAY(ctx, bool, around.count);
    for (int r = around.count - 1; r >= 0; r--) {
        is_used[r] = expr_uses(expr, around.items[r].index);
        for (int later = r + 1; later < around.count; later++)
            is_used[r] |=
                is_used[later] && expr_uses(around.items[later].end, around.items[r].index);
    }
    Ranges used = {0};
    for (int r = 0; r < around.count; r++)
        if (is_used[r])
            PUSH(ctx, used, around.items[r]);
    return used;
}

/* A local's size must be known when generating. */
static bool can_be_size(const Storer *storer, Expr *size)
{
    if (!size || !is_known_on_entry(storer->ctx, size))
        return false;
    Exprs variables = expr_find(storer->ctx, size, OP_VAR);
    EACH (variable, variables)
        if (storer->role == ROLE_LOCAL && (*variable)->var->kind != VAR_TUNE)
            return false;
    return true;
}

/* A size that `end` never exceeds, or NULL. */
static Expr *bound_of(const Storer *storer, Expr *end, Ranges outer)
{
    if (can_be_size(storer, end))
        return end;
    if (end->op == OP_MIN) {
        Expr *bound = bound_of(storer, end->args[0], outer);
        return bound ? bound : bound_of(storer, end->args[1], outer);
    }
    Expr *greatest = index_extreme(storer->ctx, end, outer, true);
    return can_be_size(storer, greatest) ? greatest : NULL;
}

/* A dimension that the index subscripts, which its range is unlikely to exceed; or NULL. */
static Expr *likely_bound(const Storer *storer, Expr *reduction, const Var *index)
{
    Exprs loads = expr_find(storer->ctx, reduction, OP_LOAD);
    EACH (load, loads)
        for (int d = 0; d < (*load)->count; d++)
            if (expr_uses((*load)->args[d], index) && can_be_size(storer, (*load)->tensor->dims[d]))
                return (*load)->tensor->dims[d];
    return NULL;
}

/* Past a likely bound, the reduction is computed where it stands. */
static Expr *stored_or_computed(Context *ctx, Expr *element, Expr *reduction)
{
    Expr *is_stored = in_range(ctx, element);
    return expr_select(ctx, is_stored, element,
                       reduction_only_if(ctx, reduction, expr_not(ctx, is_stored)));
}

/* Gives the reduction itself if no tensor can hold it. */
static Expr *store(Storer *storer, Expr *reduction, Ranges around)
{
    Context *ctx = storer->ctx;
    Ranges used = ranges_used(ctx, reduction, around), box = {0}, written = {0};
    int checked = 0;
    if (used.count >= MAX_SOURCE_RANK)
        return reduction;
    for (int r = 0; r < used.count; r++) {
        Range range = used.items[r];
        Expr *bound = bound_of(storer, range.end, (Ranges){used.items, r, r});
        if (!bound) {
            bound = likely_bound(storer, reduction, range.index);
            if (!bound)
                return reduction;
            range.end = expr_binary(ctx, OP_MIN, range.end, bound);
            checked |= 1 << r;
        }
        PUSH(ctx, written, range);
        PUSH(ctx, box, ((Range){range.index, range.start, bound}));
    }
    Expr *element = tensor_over(ctx, "term", storer->role, reduction->type, box);
    add_afresh(
        ctx, storer->out,
        (Stmt){STMT_ASSIGN, storer->position, written, .target = element, .value = reduction});
    return stored_or_computed(ctx, load_checked(ctx, element, checked), reduction);
}

static Expr *store_in(Storer *storer, Expr *expr, Ranges around)
{
    Context *ctx = storer->ctx;
    Exprs reductions = {0};
    outer_reductions(ctx, expr, &(Map){0}, &reductions);
    Rewriter replace = {ctx};
    EACH (reduction, reductions) {
        Terms terms = terms_of(ctx, *reduction);
        Ranges inside = {around.items, around.count, around.count};
        APPEND(ctx, inside, terms.ranges);
        Expr *result = reduce_over(ctx, (Reduction)(*reduction)->detail, terms.ranges,
                                   store_in(storer, terms.body, inside));
        if (depends_on_order(result) && map_get(&storer->compared, *reduction))
            result = store(storer, result, around);
        map_put(ctx, &replace.done, *reduction, result);
    }
    return reductions.count ? rewrite(&replace, expr) : expr;
}

/* A call may compare its arguments. */
static bool chooses(const Expr *node)
{
    return node->op == OP_CALL || node->type == TYPE_BOOL ||
           (node->op >= OP_ABS && node->op <= OP_GREATER);
}

static Map compared_in(Context *ctx, Expr *value, Comparisons which)
{
    Map compared = {0};
    Exprs nodes = expr_nodes(ctx, value), found = {0};
    EACH (node, nodes) {
        if ((*node)->op == OP_REDUCE && (*node)->detail != REDUCE_SUM)
            expr_collect_kind(ctx, terms_of(ctx, *node).body, OP_REDUCE, &compared, &found);
        else if (which == COMPARISONS_ALL && chooses(*node))
            expr_collect_kind(ctx, *node, OP_REDUCE, &compared, &found);
    }
    return compared;
}

static Block store_in_block(Context *ctx, Block block, Comparisons which, Role role)
{
    Block out = {0};
    EACH (item, block) {
        Stmt stmt = **item;
        stmt.body =
            store_in_block(ctx, stmt.body, which, stmt.kind == STMT_GRID ? ROLE_LOCAL : role);
        if (stmt.kind == STMT_ASSIGN && stmt.value->reduces) {
            Storer storer = {ctx, role, stmt.position, compared_in(ctx, stmt.value, which), &out};
            stmt.value = store_in(&storer, stmt.value, stmt.ranges);
        }
        block_add(ctx, &out, stmt);
    }
    return out;
}

Block with_compared_sums_stored(Context *ctx, Block block, Comparisons which)
{
    return store_in_block(ctx, block, which, ROLE_TEMPORARY);
}
