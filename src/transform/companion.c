/* The tensors and assignments that derivatives put beside a kernel's own. */
#include "transform/derivative.h"

#include "base/text.h"

const char *companion_name(Context *ctx, const char *name, const char *suffix, Map *taken)
{
    const char *fresh = vacant_name(ctx, format_text(ctx, "%s_%s", name, suffix), "", taken, NULL);
    map_put_named(ctx, taken, fresh, ctx);
    return fresh;
}

Tensor *companion_of(Context *ctx, const Tensor *tensor, const char *suffix, Map *taken)
{
    Tensor *companion = duplicate(ctx, tensor, sizeof *tensor);
    companion->name = companion_name(ctx, tensor->name, suffix, taken);
    return companion;
}

Map signature_names(Context *ctx, const Kernel *kernel, bool with_outputs)
{
    Map names = {0};
    EACH (param, kernel->params)
        if (with_outputs || !param->tensor || param->tensor->role != ROLE_OUTPUT)
            map_put_named(ctx, &names, param->tensor ? param->tensor->name : param->scalar->name,
                          ctx);
    EACH (size, kernel->sizes)
        map_put_named(ctx, &names, (*size)->name, ctx);
    return names;
}

void require_float_result(Context *ctx, const Kernel *kernel)
{
    EACH (param, kernel->params)
        if (param->tensor && param->tensor->role != ROLE_INPUT &&
            type_is_float(param->tensor->type))
            return;
    fail(ctx, kernel->position, "cannot differentiate a kernel that gives no floats");
}

Expr *library_call(Context *ctx, const char *name, int count, Expr **args)
{
    Type *types = NEW_ARRAY(ctx, Type, count);
    for (int i = 0; i < count; i++)
        types[i] = args[i]->type;
    return expr_call(ctx, library_function(ctx, name, count, types), args);
}

Expr *same_element(Context *ctx, const Expr *load, Tensor *tensor)
{
    return expr_load(ctx, tensor, load->args, load->detail);
}

Tensor *temporary_like(Context *ctx, Tensor *tensor, const char *suffix, Type type)
{
    const char *name = format_text(ctx, "%s_%s", tensor->name, suffix);
    return tensor_new(ctx, name, ROLE_TEMPORARY, type, tensor->rank, tensor->dims);
}

Tensors written_tensors(Context *ctx, Stmt *stmt)
{
    Tensors tensors = {0};
    Map seen = {0};
    Exprs writes = stmt_accesses(ctx, stmt).writes;
    EACH (write, writes)
        if ((*write)->tensor->role != ROLE_LOCAL && map_add(ctx, &seen, (*write)->tensor))
            PUSH(ctx, tensors, (*write)->tensor);
    return tensors;
}

Stmt zero_fill(Context *ctx, Tensor *tensor)
{
    static const char *const names[MAX_RANK] = {"i", "j", "k", "l", "m", "n",
                                                "o", "p", "q", "r", "s", "t"};
    Stmt stmt = {STMT_ASSIGN, tensor->position};
    Expr *subscripts[MAX_RANK];
    for (int d = 0; d < tensor->rank; d++) {
        PUSH(ctx, stmt.ranges, range_new(ctx, names[d], expr_int(ctx, 0), tensor->dims[d]));
        subscripts[d] = expr_var(ctx, stmt.ranges.items[d].index);
    }
    stmt.target = expr_load(ctx, tensor, subscripts, 0);
    stmt.value = expr_number(ctx, stmt.target->type, 0);
    return stmt;
}

Stmt whole_copy(Context *ctx, Tensor *tensor, Tensor *from)
{
    Stmt stmt = zero_fill(ctx, tensor);
    stmt.value = same_element(ctx, stmt.target, from);
    return stmt;
}

Rewriter reuse_of_stored(Context *ctx, const Stmt *stmt)
{
    Rewriter reuse = {ctx};
    const Expr *value = stmt->value;
    if (value->count && value->op != OP_LOAD && !type_is_narrow(stmt->target->stored) &&
        sets_every_element(ctx, stmt))
        map_put(ctx, &reuse.done, value, stmt->target);
    return reuse;
}
