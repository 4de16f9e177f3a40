/* Tensors and blocks. */
#include <assert.h>

#include "ir/index.h"

Tensor *tensor_new(Context *ctx, const char *name, Role role, Type type, int rank, Expr **dims)
{
    if (rank > MAX_RANK)
        fail(ctx, NOWHERE, "'%s' would have rank %d, and the limit is %d", name, rank, MAX_RANK);
    assert(rank >= 0);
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

int64_t table_length(const Tensor *table)
{
    int64_t length = 1;
    for (int d = 0; d < table->rank; d++)
        length *= table->dims[d]->value.integer;
    return length;
}

/* Its bounds include 0, which a subscript out of range reads. */
Tensor *table_new(Context *ctx, const char *name, Type type, int rank, Expr **dims,
                  const Value *values)
{
    Tensor *table = tensor_new(ctx, name, ROLE_INPUT, type, rank, dims);
    table->values = values;
    assert(!rank || table->dims[0]);
    for (int64_t i = table_length(table) - 1; i >= 0; i--) {
        table->low = values[i].integer < table->low ? values[i].integer : table->low;
        table->high = values[i].integer > table->high ? values[i].integer : table->high;
    }
    return table;
}

int struct_alignment(const StructType *layout)
{
    int most = 1;
    EACH (field, layout->fields)
        most = type_info[field->type].bytes > most ? type_info[field->type].bytes : most;
    return most;
}

/* C pads a struct to a multiple of each field's size, so a field's strides are whole elements. */
static Tensor *field_tensor(Context *ctx, Tensor *whole, const StructField *field)
{
    int outer = whole->rank - 1;
    Expr *dims[MAX_RANK + MAX_SOURCE_RANK];
    for (int d = 0; d < outer + field->rank; d++)
        dims[d] = d < outer ? whole->dims[d] : expr_int(ctx, field->dims[d - outer]);
    Tensor *tensor = tensor_new(ctx, format_text(ctx, "%s_%s", whole->name, field->name),
                                whole->role, field->type, outer + field->rank, dims);
    for (int d = 0; d < outer; d++)
        tensor->strides[d] = index_divided(ctx, whole->strides[d], type_info[field->type].bytes);
    tensor->whole = whole;
    tensor->field = field;
    tensor->position = whole->position;
    return tensor;
}

void tensor_add_fields(Context *ctx, Tensor *whole)
{
    whole->fields = NEW_ARRAY(ctx, Tensor *, whole->layout->fields.count);
    for (int i = 0; i < whole->layout->fields.count; i++)
        whole->fields[i] = field_tensor(ctx, whole, &whole->layout->fields.items[i]);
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

bool tensor_is_untyped(const Tensor *tensor)
{
    return tensor->layout || tensor->is_opaque;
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
    return function->is_library && starts_with(function->source, start);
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

Range range_like(Context *ctx, Range range, Expr *end)
{
    Range like = range_new(ctx, range.index->name, range.start, end);
    like.index->start = range.index->start;
    return like;
}

int tensor_declared_rank(const Tensor *tensor)
{
    return tensor->rank - (tensor->declared != tensor->type);
}

bool kernel_has_size(const Kernel *kernel, const char *name)
{
    EACH (size, kernel->sizes)
        if (same_text((*size)->name, name))
            return true;
    return false;
}

bool kernel_uses_f64(Context *ctx, const Kernel *kernel)
{
    Exprs nodes = block_collect_deep(ctx, kernel->body);
    EACH (node, nodes)
        if ((*node)->type == TYPE_F64)
            return true;
    return false;
}

Ranges ranges_joined(Context *ctx, Ranges outer, Ranges inner)
{
    Ranges all = {0};
    APPEND(ctx, all, outer);
    APPEND(ctx, all, inner);
    return all;
}

Ranges ranges_without(Context *ctx, Ranges ranges, int position)
{
    Ranges rest = {0};
    for (int i = 0; i < ranges.count; i++)
        if (i != position)
            PUSH(ctx, rest, ranges.items[i]);
    return rest;
}

bool uses_ranges(const Expr *expr, Ranges ranges)
{
    EACH (range, ranges)
        if (expr_uses(expr, range->index))
            return true;
    return false;
}
