/* NAME_numpy.py, which has a function on arrays for each of a set's entry points and packers. */
#include "emit/python/binder.h"
#include "ir/packing.h"
#include "ir/print.h"

static const Framework numpy = {
    .name = "numpy",
    .title = "NumPy",
    .templates = "kernel numpy_call",
    .keywords = " ",
    .globals = " AssertionError IndexError Packed ZeroDivisionError min np type ",
    .tensor = "np.ndarray",
    .dtype = "\"%s\"",
};

static const char *faults_text(Context *ctx, CheckSites sites)
{
    static const char *const exceptions[] = {[SITE_SUBSCRIPT] = "IndexError",
                                             [SITE_DIVISION] = "ZeroDivisionError",
                                             [SITE_ASSERTION] = "AssertionError"};
    Names faults = {0};
    EACH (site, sites)
        PUSH(ctx, faults, exceptions[site->kind]);
    return python_tuple(ctx, faults);
}

static void add_description(Text *out, Binder *binder, const FileSet *set)
{
    const Kernel *kernel = binder->kernel;
    text_format(out, "\n\n_KERNELS[\"%s\"] = _Function(\n", kernel->name);
    add_kernel_fields(out, binder, NULL);
    text_format(out, "    source=\"%s.c\",\n", set->name);
    if (kernel->record)
        text_format(out, "    faults=%s,\n", faults_text(binder->ctx, kernel->sites));
    text_add(out, ")\n");
}

/* "x: float32[M, N], inout total: float64[N]" */
static const char *tensors_text(Binder *binder, Params params)
{
    Context *ctx = binder->ctx;
    Names parts = {0};
    EACH (param, params) {
        const Tensor *tensor = param->tensor;
        if (!tensor)
            continue;
        Names dims = {0};
        for (int d = 0; d < tensor_declared_rank(tensor); d++)
            PUSH(ctx, dims, binder->is_flat ? "..." : expr_text(ctx, tensor->dims[d]));
        PUSH(ctx, parts,
             format_text(ctx, "%s%s: %s[%s]", tensor->role == ROLE_INOUT ? "inout " : "",
                         python_name(binder, *param), python_types[tensor->declared].dtype,
                         join_names(ctx, dims, ", ")));
    }
    return join_names(ctx, parts, ", ");
}

static void add_function(Text *out, Binder *binder)
{
    Context *ctx = binder->ctx;
    Params outputs = returned_params(binder);
    Names values = {0};
    PUSH(ctx, values, format_text(ctx, "_KERNELS[\"%s\"]", binder->kernel->name));
    EACH (param, binder->arguments)
        PUSH(ctx, values, python_name(binder, *param));
    const char *summary = format_text(ctx, "(%s) -> (%s)", tensors_text(binder, binder->arguments),
                                      binder->is_packer ? "packed" : tensors_text(binder, outputs));

    text_add(out, "\n\n");
    add_function_heading(out, binder, NULL);
    text_format(out, "    \"\"%s\"\"\n", python_string(ctx, summary));
    text_format(out, "    %s%s(%s)\n", outputs.count ? "return " : "",
                binder->is_packer ? "_pack" : "_run", join_names(ctx, values, ", "));
}

static void add_kernel(Text *out, const FileSet *set, Binder binder)
{
    bind_arguments(&binder);
    add_description(out, &binder, set);
    add_function(out, &binder);
}

GeneratedFile numpy_file(Context *ctx, const FileSet *set, NumpyFunctions functions)
{
    if (set->targets && !(set->targets >> TARGET_C & 1))
        fail_usage(ctx, "--bind numpy needs c among the targets");
    Text out = {ctx};
    add_module_opening(&out, &numpy, set);
    EACH (function, functions) {
        add_kernel(&out, set, (Binder){ctx, &numpy, function->kernel, function->is_flat});
        EACH (param, function->kernel->params) {
            const PackedLayout *layout = packed_layout(param->tensor, TARGET_C);
            if (layout)
                add_kernel(&out, set, (Binder){ctx, &numpy, layout->packer, .is_packer = true});
        }
    }
    return (GeneratedFile){module_name(ctx, &numpy, set), text_string(&out)};
}
