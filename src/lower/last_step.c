/* A loop whose steps are long need not leave the end of its range to shorter ones. If its points
 * may be computed twice, its last step starts early instead, and ends with the range. */
#include "ir/edges.h"
#include "lower/lowering.h"

/* A call in place gives one pointer for an input and an output of the same shape. */
static bool may_be_same(Context *ctx, const Tensor *read, const Tensor *written)
{
    if (read == written || read->whole || written->whole)
        return read == written || (read->whole && written->whole);
    bool is_alike = tensor_is_param(read) && tensor_is_param(written) && !read->has_edge &&
                    read->rank == written->rank &&
                    type_info[read->type].bytes == type_info[written->type].bytes;
    for (int d = 0; d < read->rank && is_alike; d++)
        is_alike = index_equal(ctx, read->dims[d], written->dims[d]);
    return is_alike;
}

bool may_be_repeated(Context *ctx, Block body)
{
    Accesses accesses = block_accesses(ctx, body);
    EACH (read, accesses.reads)
        EACH (write, accesses.writes)
            if (may_be_same(ctx, (*read)->tensor, (*write)->tensor))
                return false;
    return true;
}

Expr *last_that_holds(Context *ctx, Expr *condition, Var *counter)
{
    if (condition->op == OP_AND) {
        Expr *a = last_that_holds(ctx, condition->args[0], counter);
        Expr *b = last_that_holds(ctx, condition->args[1], counter);
        return a && b ? expr_binary(ctx, OP_MIN, a, b) : NULL;
    }
    Expr *threshold;
    bool is_below;
    if (!exact_threshold(ctx, condition, counter, &threshold, &is_below) || !is_below ||
        !threshold->is_index)
        return NULL;
    return index_simplify(ctx, expr_sub(ctx, threshold, expr_int(ctx, 1)));
}
