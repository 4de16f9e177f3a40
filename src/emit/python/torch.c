/* NAME_torch.py, which makes PyTorch custom ops of a set's entry points. */
#include <string.h>

#include "emit/python/binder.h"
#include "emit/workspace.h"

/* Its keywords are those of an op's schema, and the globals that a function's body uses. */
static const Framework torch = {
    .name = "torch",
    .title = "PyTorch",
    .templates = "kernel torch_call torch_register",
    .keywords = " Ellipsis NoneType OPS self torch ",
    .globals = " NotImplementedError ",
    .tensor = "torch.Tensor",
    .dtype = "torch.%s",
};

/* With no tensor to take a device from, it has one more argument. */
static bool takes_device(const Kernel *kernel)
{
    EACH (param, kernel->params)
        if (param->tensor && param->tensor->role != ROLE_OUTPUT)
            return false;
    return true;
}

static const char *schema_type(Context *ctx, Param param, int place)
{
    if (param.tensor)
        return param.tensor->role == ROLE_INOUT ? format_text(ctx, "Tensor(a%d!)", place)
                                                : "Tensor";
    const char *annotation = python_types[param.scalar->type].annotation;
    return same_text(annotation, "int") ? "SymInt" : annotation;
}

static const char *schema_text(Binder *binder)
{
    Context *ctx = binder->ctx;
    Names parts = {0}, results = {0};
    EACH (param, binder->arguments) {
        const char *type = schema_type(ctx, *param, parts.count);
        PUSH(ctx, parts, format_text(ctx, "%s %s", type, python_name(binder, *param)));
    }
    if (takes_device(binder->kernel))
        PUSH(ctx, parts, "Device device");
    Params outputs = returned_params(binder);
    EACH (output, outputs)
        PUSH(ctx, results, "Tensor");
    return format_text(ctx, "(%s) -> %s", join_names(ctx, parts, ", "),
                       results.count == 1 ? "Tensor" : python_tuple(ctx, results));
}

/* Where NAME_cuda_workspace's arguments stand among the C function's. */
static const char *workspace_places(Context *ctx, const Kernel *kernel)
{
    Printer *namer = printer_new(ctx, TARGET_C, ISA_PORTABLE);
    Fields all = name_arguments(ctx, namer, kernel, TARGET_C, "");
    Fields taken = workspace_arguments(ctx, kernel, all);
    Names places = {0};
    EACH (argument, all)
        EACH (size, taken)
            if (size->var == argument->var)
                PUSH(ctx, places, format_text(ctx, "%d", (int)(argument - all.items)));
    return python_tuple(ctx, places);
}

static void add_description(Text *out, Binder *binder, const TorchOp *op)
{
    text_add(out, "\n\n_register(_Op(\n");
    add_kernel_fields(out, binder, takes_device(op->kernel) ? "device" : NULL);
    text_add(out, "    files=_FILES,\n");
    text_format(out, "    schema=\"%s\",\n", schema_text(binder));
    text_format(out, "    workspace=%s,\n", workspace_places(binder->ctx, op->kernel));
    text_add(out, op->is_batch ? "    is_batch=True,\n" : "");
    if (op->vjp)
        text_format(out, "    vjp=\"%s\",\n", op->vjp);
    if (op->batch)
        text_format(out, "    batch=\"%s\",\n", op->batch);
    text_add(out, "))\n");
}

static void add_function(Text *out, Binder *binder, const TorchOp *op)
{
    Context *ctx = binder->ctx;
    Names values = {0};
    EACH (param, binder->arguments) {
        const char *value = python_name(binder, *param);
        bool is_u64 = param->scalar && param->scalar->type == TYPE_U64;
        PUSH(ctx, values, is_u64 ? format_text(ctx, "_signed(%s)", value) : value);
    }
    bool has_device = takes_device(op->kernel);
    if (has_device)
        PUSH(ctx, values, "torch.device(device)");

    text_add(out, "\n\n");
    if (op->note)
        text_format(out, "# %s\n", python_comment(ctx, op->note, false));
    add_function_heading(out, binder, has_device ? "device: torch.device | str = \"cpu\"" : NULL);
    text_format(out, "    %s_call(OPS[\"%s\"], %s)\n",
                returned_params(binder).count ? "return " : "", op->kernel->name,
                join_names(ctx, values, ", "));
}

static void add_files(Text *out, const FileSet *set, GeneratedFiles files)
{
    Context *ctx = out->ctx;
    uint64_t hash = HASH_SEED;
    EACH (file, files)
        hash = hash_bytes(hash, file->text, strlen(file->text));
    Names devices = {0};
    if (!set->targets || set->targets >> TARGET_C & 1)
        PUSH(ctx, devices, "\"cpu\"");
    if (set->targets >> TARGET_CUDA & 1)
        PUSH(ctx, devices, "\"cuda\"");
    if (!devices.count)
        fail_usage(ctx, "--bind torch needs c or cuda among the targets");
    text_format(out, "\n_FILES = _Files(\"%s\", \"kiln_%016llx\", %s)\n", set->name,
                (unsigned long long)hash, python_tuple(ctx, devices));
}

GeneratedFile torch_file(Context *ctx, const FileSet *set, GeneratedFiles files, TorchOps ops)
{
    Text out = {ctx};
    add_module_opening(&out, &torch, set);
    add_files(&out, set, files);
    EACH (op, ops) {
        Binder binder = {ctx, &torch, op->kernel, op->is_flat};
        if (takes_device(op->kernel))
            map_put_named(ctx, &binder.taken, "device", ctx);
        bind_arguments(&binder);
        add_description(&out, &binder, op);
        if (op->is_public)
            add_function(&out, &binder, op);
    }
    return (GeneratedFile){module_name(ctx, &torch, set), text_string(&out)};
}
