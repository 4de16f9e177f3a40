/* batch: a leading dimension for some tensors, and for whatever is computed from them. */
#include "transform/transform.h"

#include "base/text.h"
#include "ir/access.h"

typedef struct Batcher {
    Context *ctx;
    Expr *size;
    Map batched; /* a tensor -> the same with the new dimension */
    Expr *index; /* of the statement at hand */
} Batcher;

bool batch_covers(Names operands, const char *name, Role role)
{
    return role != ROLE_INPUT || !operands.count || names_have(operands, name);
}

/* Nothing says how far apart copies of a strided tensor lie, so the caller does. */
static void set_strides(Context *ctx, Tensor *batched, const Tensor *tensor)
{
    Var *stride =
        var_new(ctx, VAR_SIZE, format_text(ctx, "%s_batch_stride", tensor->name), TYPE_I64);
    if (tensor->strides[0]->op == OP_VAR && same_text(tensor->strides[0]->var->name, stride->name))
        stride->name = format_text(ctx, "%s%d", stride->name, batched->rank);
    stride->low = INT64_MIN;
    Expr *parts = expr_int(ctx, tensor->layout                     ? tensor->layout->bytes
                                : tensor->declared == tensor->type ? 1
                                                                   : 2);
    batched->strides[0] = expr_mul(ctx, parts, expr_var(ctx, stride));
    for (int d = 0; d < tensor->rank; d++)
        batched->strides[d + 1] = tensor->strides[d];
}

static Tensor *add_dimension(Batcher *batcher, const Tensor *tensor)
{
    Context *ctx = batcher->ctx;
    if (tensor->rank - (tensor->layout || tensor->declared != tensor->type) >= MAX_SOURCE_RANK)
        fail(ctx, tensor->position, "'%s' cannot be batched: rank is limited to %d", tensor->name,
             MAX_SOURCE_RANK);
    Expr *dims[MAX_RANK] = {batcher->size};
    for (int d = 0; d < tensor->rank; d++)
        dims[d + 1] = tensor->dims[d];
    Tensor *batched =
        tensor_new(ctx, tensor->name, tensor->role, tensor->type, tensor->rank + 1, dims);
    batched->declared = tensor->declared;
    batched->position = tensor->position;
    if (!tensor_is_dense(ctx, tensor))
        set_strides(ctx, batched, tensor);
    map_put(ctx, &batcher->batched, tensor, batched);
    batched->layout = tensor->layout;
    if (batched->layout)
        tensor_add_fields(ctx, batched);
    for (int i = 0; batched->layout && i < batched->layout->fields.count; i++)
        map_put(ctx, &batcher->batched, tensor->fields[i], batched->fields[i]);
    return batched;
}

static bool is_batched(const Batcher *batcher, Stmt *stmt)
{
    Exprs accesses = all_accesses(batcher->ctx, stmt_accesses(batcher->ctx, stmt));
    EACH (access, accesses)
        if (map_get(&batcher->batched, (*access)->tensor))
            return true;
    return false;
}

/* A grid is batched as a whole, and its locals are each program's own already. */
static void batch_temporaries(Batcher *batcher, Block body)
{
    EACH (stmt, body) {
        if ((*stmt)->kind == STMT_FOR) {
            batch_temporaries(batcher, (*stmt)->body);
        } else if (is_batched(batcher, *stmt)) {
            Exprs writes = stmt_accesses(batcher->ctx, *stmt).writes;
            EACH (write, writes)
                if ((*write)->tensor->role == ROLE_TEMPORARY &&
                    !map_get(&batcher->batched, (*write)->tensor))
                    add_dimension(batcher, (*write)->tensor);
        }
    }
}

static Expr *batch_access(Rewriter *rewriter, Expr *expr)
{
    const Batcher *batcher = rewriter->data;
    Tensor *batched = expr->op == OP_LOAD ? map_get(&batcher->batched, expr->tensor) : NULL;
    if (!batched)
        return expr;
    Expr *subscripts[MAX_RANK] = {batcher->index};
    for (int d = 0; d < expr->count; d++)
        subscripts[d + 1] = expr->args[d];
    Expr shape = *expr;
    shape.tensor = batched;
    shape.count++;
    shape.args = subscripts;
    shape.detail <<= 1;
    return expr_make(rewriter->ctx, shape);
}

static Stmt *batch_statement(Batcher *batcher, Stmt *stmt)
{
    Context *ctx = batcher->ctx;
    Range batch = range_new(ctx, "batch", expr_int(ctx, 0), batcher->size);
    batcher->index = expr_var(ctx, batch.index);
    Stmt *copy =
        block_rewrite_accesses(&(Rewriter){ctx, batch_access, batcher}, (Block){&stmt, 1, 1})
            .items[0];
    Ranges own = copy->ranges;
    copy->ranges = (Ranges){0};
    PUSH(ctx, copy->ranges, batch);
    APPEND(ctx, copy->ranges, own);
    return copy;
}

/* The whole batch takes each turn of a loop together. */
static Block batch_block(Batcher *batcher, Block block)
{
    Context *ctx = batcher->ctx;
    Block out = {0};
    EACH (stmt, block) {
        if ((*stmt)->kind == STMT_FOR)
            block_add(ctx, &out, **stmt)->body = batch_block(batcher, (*stmt)->body);
        else
            PUSH(ctx, out, is_batched(batcher, *stmt) ? batch_statement(batcher, *stmt) : *stmt);
    }
    return out;
}

typedef struct SizeList {
    Context *ctx;
    Vars before; /* the kernel's own */
    Map listed;  /* sizes, and the expressions that have been looked into */
    Vars sizes;
} SizeList;

static void add_size(SizeList *list, Var *size)
{
    if (map_add(list->ctx, &list->listed, size))
        PUSH(list->ctx, list->sizes, size);
}

/* Those that the kernel had already keep their order within one expression. */
static void add_sizes_in(SizeList *list, Expr *expr)
{
    if (!map_add(list->ctx, &list->listed, expr))
        return;
    Exprs variables = expr_find(list->ctx, expr, OP_VAR);
    EACH (size, list->before)
        EACH (variable, variables)
            if ((*variable)->var == *size)
                add_size(list, *size);
    EACH (variable, variables)
        if ((*variable)->var->kind == VAR_SIZE)
            add_size(list, (*variable)->var);
}

/* In order of first appearance, as if the new signature had been written. */
static Vars sizes_of(Context *ctx, Params params, Vars before)
{
    SizeList list = {ctx, before};
    EACH (param, params) {
        const Tensor *tensor = param->tensor;
        for (int d = 0; tensor && d < tensor->rank; d++)
            add_sizes_in(&list, tensor->dims[d]);
        for (int d = 0; tensor && d < tensor->rank; d++)
            add_sizes_in(&list, tensor->strides[d]);
    }
    EACH (size, before)
        add_size(&list, *size);
    return list.sizes;
}

Kernel *transform_batch(Context *ctx, const Kernel *kernel, Names operands, Expr *size)
{
    Batcher batcher = {ctx, size};
    Kernel *result = duplicate(ctx, kernel, sizeof *kernel);
    result->params = (Params){0};
    EACH (param, kernel->params) {
        const Tensor *tensor = param->tensor;
        bool gains = tensor && batch_covers(operands, tensor->name, tensor->role);
        PUSH(ctx, result->params, gains ? (Param){add_dimension(&batcher, tensor)} : *param);
    }
    result->sizes = sizes_of(ctx, result->params, kernel->sizes);
    /* A later write can batch a temporary that an earlier statement reads, so this repeats. */
    for (int known = -1; known != batcher.batched.count;) {
        known = batcher.batched.count;
        batch_temporaries(&batcher, kernel->body);
    }
    result->body = batch_block(&batcher, kernel->body);
    return result;
}
