/* Copies of a group, and questions about one. */
#include "schedule/graph/graph.h"

/* The most terms that a window may have. */
enum { LARGEST_WINDOW = 256 };

Group group_copy(Rewriter *rewriter, const Group *group)
{
    Context *ctx = rewriter->ctx;
    Group copy = *group;
    copy.axes = (Ranges){0};
    EACH (axis, group->axes) {
        Expr *index = expr_var(ctx, axis->index);
        if (map_get(&rewriter->done, index))
            continue;
        Range own = range_new(ctx, axis->index->name, axis->start, axis->end);
        own.index->is_chunk = axis->index->is_chunk;
        map_put(ctx, &rewriter->done, index, expr_var(ctx, own.index));
        PUSH(ctx, copy.axes, own);
    }
    copy.statements = with_own_indices(rewriter, group->statements);
    map_clear(ctx, &rewriter->done);
    copy.accesses = block_accesses(ctx, copy.statements);
    copy.inner = (Groups){0};
    EACH (inner, group->inner)
        PUSH(ctx, copy.inner, group_copy(&(Rewriter){ctx}, inner));
    return copy;
}

Groups group_members(Context *ctx, const Group *group)
{
    Groups members = {group->inner.items, group->inner.count, group->inner.count};
    Group last = *group;
    last.inner = (Groups){0};
    last.shared_axes = 0;
    PUSH(ctx, members, last);
    return members;
}

static bool is_among(void *tensors, const Producer *producer)
{
    return map_get(tensors, producer->tensor);
}

Group group_with_inlined(Scheduler *s, const Group *group, const Map *tensors)
{
    Context *ctx = s->ctx;
    Block whole = {0};
    EACH (item, group->statements) {
        Stmt *stmt = block_add(ctx, &whole, **item);
        stmt->ranges = (Ranges){group->axes.items, group->axes.count, group->axes.count};
        APPEND(ctx, stmt->ranges, (*item)->ranges);
    }
    Group result = *group;
    result.statements = inline_temporaries(s, whole, is_among, (void *)tensors);
    EACH (stmt, result.statements) {
        int count = (*stmt)->ranges.count - group->axes.count;
        (*stmt)->ranges =
            (Ranges){count ? (*stmt)->ranges.items + group->axes.count : NULL, count, count};
    }
    result.accesses = block_accesses(ctx, result.statements);
    return result;
}

/* The last parameter that it writes, or else the last temporary. */
const Tensor *group_result(const Group *group)
{
    const Tensor *result = NULL;
    EACH (write, group->accesses.writes) {
        const Tensor *tensor = (*write)->tensor;
        if (!result || tensor_is_param(tensor) || !tensor_is_param(result))
            result = tensor;
    }
    return result;
}

Lifetimes lifetimes_of(Context *ctx, Groups groups)
{
    Lifetimes lifetimes = {0};
    EACH (group, groups) {
        Groups members = group_members(ctx, group);
        EACH (member, members) {
            Exprs loads = all_accesses(ctx, member->accesses);
            EACH (load, loads) {
                if (!map_get(&lifetimes.first, (*load)->tensor))
                    map_put(ctx, &lifetimes.first, (*load)->tensor, group);
                map_put(ctx, &lifetimes.last, (*load)->tensor, group);
            }
        }
    }
    return lifetimes;
}

int long_axis(Ranges axes)
{
    int last = axes.count - 1;
    while (last >= 0 && axes.items[last].end->high <= MOST_CHANNELS)
        last--;
    return last;
}

/* The most terms in any nest of reductions; more than a window has if one is not of constant size.
 */
static int64_t window_size(Context *ctx, Expr *value)
{
    Exprs reductions = {0};
    outer_reductions(ctx, value, &(Map){0}, &reductions);
    int64_t most = 1;
    EACH (reduction, reductions) {
        const Expr *end = (*reduction)->args[2];
        if (end->op != OP_CONST || end->low > LARGEST_WINDOW || is_position(*reduction))
            return LARGEST_WINDOW + 1;
        int64_t terms = end->low * window_size(ctx, (*reduction)->args[0]);
        most = smaller_of(terms > most ? terms : most, LARGEST_WINDOW + 1);
    }
    return most;
}

bool is_stencil(Context *ctx, const Group *group)
{
    if (group->is_sealed || group->is_closed || long_axis(group->axes) < 0)
        return false;
    EACH (item, group->statements) {
        const Stmt *stmt = *item;
        Contraction product;
        if (stmt->mode != STORE_SET || stmt->target->reduces || is_scatter(ctx, stmt) ||
            window_size(ctx, stmt->value) > LARGEST_WINDOW ||
            find_nested_contraction(ctx, group->axes, stmt->value, &product))
            return false;
        EACH (range, stmt->ranges)
            if (range->end->op != OP_CONST || range->end->low > MOST_CHANNELS)
                return false;
    }
    return true;
}
