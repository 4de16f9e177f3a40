/* Rules that give a kernel's sizes and strides from the shapes and strides of its arguments. A size
 * that no rule gives becomes one more argument. */
#include "emit/python/binder.h"

static bool is_known(const Binder *binder, Expr *expr)
{
    Exprs uses = expr_find(binder->ctx, expr, OP_VAR);
    EACH (use, uses)
        if ((*use)->var->kind == VAR_SIZE && !map_get(&binder->known, (*use)->var))
            return false;
    return true;
}

/* Where `expr` is linear in one unknown size, adds the rule that makes it equal `value`. */
static void solve(Binder *binder, Names *rules, Expr *expr, const char *value)
{
    static const char *const inverses[OP_COUNT] = {[OP_ADD] = "-", [OP_SUB] = "+", [OP_MUL] = "//"};
    Context *ctx = binder->ctx;
    if (is_known(binder, expr))
        return;
    if (expr->op == OP_VAR) {
        map_put(ctx, &binder->known, expr->var, expr);
        PUSH(ctx, *rules,
             format_text(ctx, "_Size(\"%s\", lambda v: %s)",
                         python_name(binder, (Param){.scalar = expr->var}), value));
    } else if (inverses[expr->op]) {
        int side = is_known(binder, expr->args[0]);
        if (!is_known(binder, expr->args[!side]))
            return;
        const char *other = python_formula(binder, expr->args[!side]);
        if (expr->op == OP_MUL)
            value = format_text(ctx, "_div(%s, %s)", value, other);
        else if (expr->op == OP_SUB && side)
            value = format_text(ctx, "(%s - %s)", other, value);
        else
            value = format_text(ctx, "(%s %s %s)", value, inverses[expr->op], other);
        solve(binder, rules, expr->args[side], value);
    }
}

static void solve_dims(Binder *binder, bool only_plain)
{
    Context *ctx = binder->ctx;
    EACH (param, binder->arguments) {
        for (int d = 0; param->tensor && d < tensor_declared_rank(param->tensor); d++) {
            Expr *dim = param->tensor->dims[d];
            const char *array = format_text(ctx, "v[\"%s\"]", python_name(binder, *param));
            if (!only_plain || dim->op == OP_VAR)
                solve(binder, &binder->sizes, dim,
                      binder->is_flat ? format_text(ctx, "_elements(%s)", array)
                                      : format_text(ctx, "%s.shape[%d]", array, d));
        }
    }
}

static void take_as_argument(Binder *binder, Var *size)
{
    if (size->kind != VAR_SIZE || map_get(&binder->known, size))
        return;
    map_put(binder->ctx, &binder->known, size, size);
    PUSH(binder->ctx, binder->arguments, (Param){.scalar = size});
}

static void solve_sizes(Binder *binder)
{
    Context *ctx = binder->ctx;
    const Kernel *kernel = binder->kernel;
    solve_dims(binder, true);
    for (int before = -1; before != binder->known.count;) {
        before = binder->known.count;
        solve_dims(binder, false);
    }
    EACH (param, kernel->params) {
        for (int d = 0; param->tensor && d < param->tensor->rank; d++) {
            Exprs uses = expr_find(ctx, param->tensor->dims[d], OP_VAR);
            EACH (use, uses)
                take_as_argument(binder, (*use)->var);
        }
    }
    EACH (param, kernel->params)
        for (int d = 0; param->tensor && d < tensor_declared_rank(param->tensor); d++)
            solve(
                binder, &binder->strides, param->tensor->strides[d],
                format_text(ctx, "%s_strides(v[\"%s\"])[%d]",
                            tensor_declared_rank(param->tensor) < param->tensor->rank ? "2 * " : "",
                            python_name(binder, *param), d));
    EACH (size, kernel->sizes)
        take_as_argument(binder, *size);
}

static bool is_output(Param param)
{
    return param.tensor && param.tensor->role == ROLE_OUTPUT;
}

Params returned_params(const Binder *binder)
{
    Params outputs = {0};
    EACH (param, binder->kernel->params)
        if (is_output(*param) && param->tensor != binder->kernel->record)
            PUSH(binder->ctx, outputs, *param);
    return outputs;
}

void bind_arguments(Binder *binder)
{
    EACH (param, binder->kernel->params) {
        python_name(binder, *param);
        if (!is_output(*param))
            PUSH(binder->ctx, binder->arguments, *param);
    }
    solve_sizes(binder);
}
