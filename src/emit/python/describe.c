/* The parts of a module that are the same for every framework: its opening, what
 * templates/python/kernel.py knows of each kernel, and the heading of each function. */
#include "base/template.h"

#include "emit/checks.h"
#include "emit/files.h"
#include "emit/header.h"
#include "emit/python/binder.h"
#include "ir/assignment.h"
#include "ir/print.h"
#include <string.h>

const char *module_name(Context *ctx, const Framework *framework, const FileSet *set)
{
    return format_text(ctx, "%s_%s.py", set->name, framework->name);
}

/* kiln_torch compiles with the same code. Its imports come before the heading. */
static const char *library_builder(Context *ctx)
{
    return strstr(template_text(ctx, "../src/python/kiln_torch/library.py"), "# ---- ");
}

void add_module_opening(Text *out, const Framework *framework, const FileSet *set)
{
    Context *ctx = out->ctx;
    const char *banner =
        banner_text(unit_new(ctx, set, &c_backend), module_name(ctx, framework, set));
    add_prefixed(out, "#", python_comment(ctx, banner, true));
    text_add(out, "#\n# ruff: noqa: E501, E741, RUF100, W291\n");
    text_format(out, "%s\n\n%s\n\n",
                template_text(ctx, format_text(ctx, "python/%s_opening.py", framework->name)),
                library_builder(ctx));
    Names parts = split_text(ctx, framework->templates, ' ');
    EACH (part, parts)
        text_format(out, "%s\n\n", template_text(ctx, format_text(ctx, "python/%s.py", *part)));
    text_add(out, "# ---- The kernels ----\n# fmt: off\n");
}

/* ---- The description ---- */

static bool is_packed(const Binder *binder, const Tensor *tensor)
{
    return tensor->packing && !binder->is_packer;
}

static bool must_start_at_zero(const Binder *binder, const Tensor *tensor)
{
    EACH (stmt, binder->kernel->body)
        if ((*stmt)->kind == STMT_ASSIGN && (*stmt)->target->tensor == tensor &&
            sets_every_element(binder->ctx, *stmt))
            return false;
    return tensor->role == ROLE_OUTPUT && !binder->is_flat;
}

static const char *tensor_text(Binder *binder, Param param)
{
    static const char *const roles[] = {
        [ROLE_INPUT] = "in", [ROLE_OUTPUT] = "out", [ROLE_INOUT] = "inout"};
    Context *ctx = binder->ctx;
    const Tensor *tensor = param.tensor;
    Names dims = {0}, shape = {0}, strides = {0};
    for (int d = 0; d < tensor_declared_rank(tensor); d++) {
        PUSH(ctx, dims, python_string(ctx, expr_text(ctx, tensor->dims[d])));
        PUSH(ctx, shape, python_formula(binder, tensor->dims[d]));
        PUSH(ctx, strides,
             format_text(ctx, "%s%s", python_formula(binder, tensor->strides[d]),
                         tensor_declared_rank(tensor) < tensor->rank ? " // 2" : ""));
    }
    Text out = {ctx};
    text_format(&out, "_Tensor(\"%s\", \"%s\", ", python_name(binder, param), roles[tensor->role]);
    text_format(&out, binder->framework->dtype, python_types[tensor->declared].dtype);
    text_format(&out, ", %s, lambda v: %s", python_tuple(ctx, dims), python_tuple(ctx, shape));
    if (!tensor_is_dense(ctx, tensor))
        text_format(&out, ", lambda v: %s", python_tuple(ctx, strides));
    if (tensor->layout)
        text_format(&out, ", alignment=%d", struct_alignment(tensor->layout));
    if (is_packed(binder, tensor))
        text_format(&out, ", packer=\"%s\"", packed_layout(tensor, TARGET_C)->packer->name);
    text_add(&out, must_start_at_zero(binder, tensor) ? ", starts_at_zero=True)" : ")");
    return text_string(&out);
}

static const char *param_text(Binder *binder, Param param)
{
    if (param.tensor)
        return tensor_text(binder, param);
    return format_text(binder->ctx, "_Scalar(\"%s\", ctypes.%s)", python_name(binder, param),
                       python_types[param.scalar->type].ctype);
}

static void add_rows(Text *out, const char *field, Names rows)
{
    text_format(out, "    %s=(%s", field, rows.count ? "\n" : "");
    EACH (row, rows)
        text_format(out, "        %s,\n", *row);
    text_format(out, "%s),\n", rows.count ? "    " : "");
}

void add_kernel_fields(Text *out, Binder *binder, const char *last)
{
    Context *ctx = binder->ctx;
    const Kernel *kernel = binder->kernel;
    Names arguments = {0}, params = {0}, conditions = {0};
    EACH (argument, binder->arguments)
        PUSH(ctx, arguments, python_string(ctx, python_name(binder, *argument)));
    if (last)
        PUSH(ctx, arguments, python_string(ctx, last));
    EACH (param, kernel->params)
        if (!kernel->record || param->tensor != kernel->record)
            PUSH(ctx, params, param_text(binder, *param));
    EACH (size, kernel->sizes)
        PUSH(ctx, params, param_text(binder, (Param){.scalar = *size}));
    Requirements requirements = entry_requirements(ctx, kernel);
    EACH (requirement, requirements)
        PUSH(ctx, conditions, python_string(ctx, expr_text(ctx, requirement->condition)));

    text_format(out, "    name=\"%s\",\n", kernel->name);
    text_format(out, "    arguments=%s,\n", python_tuple(ctx, arguments));
    add_rows(out, "params", params);
    add_rows(out, "sizes", binder->sizes);
    add_rows(out, "strides", binder->strides);
    add_rows(out, "requires", conditions);
    text_add(out, binder->is_flat ? "    is_flat=True,\n" : "");
}

/* ---- The function that users call ---- */

static const char *annotation_of(const Binder *binder, Param param)
{
    if (param.scalar)
        return python_types[param.scalar->type].annotation;
    return is_packed(binder, param.tensor) ? "Packed" : binder->framework->tensor;
}

/* After a default, a parameter with none can only be passed by keyword. */
static const char *parameter_list(Binder *binder, const char *last)
{
    Context *ctx = binder->ctx;
    Names parts = {0};
    bool has_default = false, has_star = false;
    EACH (param, binder->arguments) {
        const Expr *fallback = param->scalar ? param->scalar->fallback : NULL;
        bool is_optional = fallback && fallback->op == OP_CONST;
        if (has_default && !is_optional && !has_star) {
            PUSH(ctx, parts, "*");
            has_star = true;
        }
        has_default |= is_optional;
        const char *type = annotation_of(binder, *param);
        PUSH(ctx, parts,
             format_text(ctx, "%s: %s%s%s", python_name(binder, *param), type,
                         is_optional ? " = " : "",
                         is_optional ? python_constant(ctx, fallback) : ""));
    }
    if (last)
        PUSH(ctx, parts, last);
    return join_names(ctx, parts, ", ");
}

static const char *result_annotation(const Binder *binder)
{
    Context *ctx = binder->ctx;
    Params outputs = returned_params(binder);
    Names results = {0};
    EACH (output, outputs)
        PUSH(ctx, results, binder->is_packer ? "Packed" : binder->framework->tensor);
    if (results.count > 1)
        return format_text(ctx, "tuple[%s]", join_names(ctx, results, ", "));
    return results.count ? results.items[0] : "None";
}

void add_function_heading(Text *out, Binder *binder, const char *last)
{
    check_function_name(binder);
    text_format(out, "def %s(%s) -> %s:\n", binder->kernel->name, parameter_list(binder, last),
                result_annotation(binder));
}
