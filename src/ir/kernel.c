/* Tensors and blocks. */
#include <string.h>

#include "ir/index.h"

Tensor *tensor_new(Context *ctx, const char *name, Role role, Type type, int rank, Expr **dims)
{
    if (rank > MAX_RANK)
        fail(ctx, NOWHERE, "'%s' would have rank %d, and the limit is %d", name, rank, MAX_RANK);
    Tensor *tensor = NEW(ctx, Tensor);
    *tensor = (Tensor){name, role, type, type, rank};
    Expr *stride = expr_int(ctx, 1);
    for (int d = rank - 1; d >= 0; d--) {
        tensor->dims[d] = dims[d];
        tensor->strides[d] = stride;
        stride = expr_mul(ctx, dims[d], stride);
    }
    return tensor;
}

bool tensor_is_dense(Context *ctx, const Tensor *tensor)
{
    Expr *stride = expr_int(ctx, 1);
    for (int d = tensor->rank - 1; d >= 0; d--) {
        if (!index_equal(ctx, tensor->strides[d], stride))
            return false;
        stride = expr_mul(ctx, tensor->dims[d], stride);
    }
    return true;
}

bool tensor_is_param(const Tensor *tensor)
{
    return tensor->role != ROLE_TEMPORARY && tensor->role != ROLE_LOCAL;
}

Expr *tensor_elements(Context *ctx, const Tensor *tensor)
{
    Expr *count = expr_int(ctx, 1);
    for (int d = 0; d < tensor->rank; d++)
        count = expr_mul(ctx, count, tensor->dims[d]);
    return count;
}

bool function_is_private(const Function *function)
{
    static const char start[] = "fn _";
    return function->is_library && strncmp(function->source, start, strlen(start)) == 0;
}

Stmt *block_add(Context *ctx, Block *block, Stmt stmt)
{
    Stmt *copy = duplicate(ctx, &stmt, sizeof stmt);
    PUSH(ctx, *block, copy);
    return copy;
}

Var *index_new(Context *ctx, const char *name, const Expr *end)
{
    Var *index = var_new(ctx, VAR_INDEX, name, TYPE_I64);
    index->low = 0;
    /* An index whose range is always empty keeps loose bounds, since those must be consistent. */
    index->high = end->high > 0 && end->high < INT32_MAX ? end->high - 1 : INT64_MAX;
    return index;
}

Range range_new(Context *ctx, const char *name, Expr *start, Expr *end)
{
    return (Range){index_new(ctx, name, end), start, end};
}
