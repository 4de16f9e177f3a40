/* Along which indices a statement reads its operands through a window. */
#include "schedule/analyse/analyse.h"

enum { MOST_COMPARED = 64 };

/* Whether two loads of one tensor are a constant apart in a subscript that has the index. */
static bool has_neighbours_along(Context *ctx, Exprs loads, const Var *index)
{
    for (int i = 1; i < loads.count && i <= MOST_COMPARED; i++) {
        const Expr *load = loads.items[i];
        for (int j = 0; j < i; j++)
            for (int d = 0; loads.items[j]->tensor == load->tensor && d < load->count; d++)
                if (expr_uses(load->args[d], index) && load->args[d] != loads.items[j]->args[d] &&
                    !index_equal(ctx, load->args[d], loads.items[j]->args[d]))
                    return true;
    }
    return false;
}

static bool has_reduction_along(Exprs loads, const Var *index)
{
    EACH (load, loads)
        for (int d = 0; d < (*load)->count; d++)
            if (expr_uses((*load)->args[d], index) && (*load)->args[d]->indices.count > 1)
                return true;
    return false;
}

bool has_window_along(Context *ctx, Exprs loads, const Var *index)
{
    return has_neighbours_along(ctx, loads, index) || has_reduction_along(loads, index);
}

bool is_depthwise(Context *ctx, Ranges axes, Exprs loads)
{
    if (axes.count < 3)
        return false;
    const Range *channels = &axes.items[axes.count - 1];
    return channels->end->high > MOST_CHANNELS && !has_window_along(ctx, loads, channels->index) &&
           has_window_along(ctx, loads, channels[-1].index) &&
           has_window_along(ctx, loads, channels[-2].index);
}
