/* NAME_torch.py: templates/torch/binding.py, then a description and a function for each kernel. */
#include "emit/torch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/template.h"
#include "emit/checks.h"
#include "emit/files.h"
#include "emit/header.h"
#include "emit/workspace.h"
#include "ir/assignment.h"
#include "ir/print.h"
#include "transform/transform.h"

static const struct PythonType {
    const char *dtype;
    const char *ctype, *annotation, *schema; /* of a scalar, which has a compute type */
} python_types[TYPE_COUNT] = {
    [TYPE_BOOL] = {"bool", "c_bool", "bool", "bool"},
    [TYPE_I32] = {"int32", "c_int32", "int", "SymInt"},
    [TYPE_U32] = {"uint32", "c_uint32", "int", "SymInt"},
    [TYPE_I64] = {"int64", "c_int64", "int", "SymInt"},
    [TYPE_U64] = {"uint64", "c_uint64", "int", "SymInt"},
    [TYPE_F32] = {"float32", "c_float", "float", "float"},
    [TYPE_F64] = {"float64", "c_double", "float", "float"},
    [TYPE_I8] = {"int8"},
    [TYPE_U8] = {"uint8"},
    [TYPE_I16] = {"int16"},
    [TYPE_U16] = {"uint16"},
    [TYPE_F16] = {"float16"},
    [TYPE_BF16] = {"bfloat16"},
    [TYPE_F8E4M3] = {"float8_e4m3fn"},
    [TYPE_F8E5M2] = {"float8_e5m2"},
    [TYPE_C64] = {"complex64"},
    [TYPE_C128] = {"complex128"},
};

/* What neither a function nor its parameters can be called: the keywords of Python and of an op's
 * schema. */
static const char keywords[] =
    " Ellipsis False None NoneType OPS True and as assert async await break class continue def del"
    " elif else except finally for from global if import in is lambda nonlocal not or pass raise"
    " return self torch try while with yield ";

/* What a function would hide from the template: its imports, and the built-ins that it uses. */
static const char globals[] =
    " Exception MemoryError NotImplementedError RuntimeError TypeError ValueError abs all any bool "
    "ctypes dict"
    " enumerate fcntl float functools getattr hashlib int isinstance len list map max os pathlib"
    " platform repr reversed shlex shutil sorted str subprocess sum tempfile tuple typing zip ";

/* How Python writes the primitives that a dimension may use. Each $ is the next operand. */
static const char *const formulas[OP_COUNT] = {
    [OP_ADD] = "($ + $)",
    [OP_SUB] = "($ - $)",
    [OP_MUL] = "($ * $)",
    [OP_NEG] = "(-$)",
    [OP_ABS] = "abs($)",
    [OP_MIN] = "torch.sym_min($, $)",
    [OP_MAX] = "torch.sym_max($, $)",
    [OP_FLOORDIV] = "_div($, $)",
    [OP_QUOT] = "_div($, $)",
    [OP_MOD] = "_mod($, $)",
    [OP_REM] = "_mod($, $)",
    [OP_SHL] = "($ << $)",
    [OP_SHR] = "($ >> $)",
    [OP_AND] = "($ & $)",
    [OP_OR] = "($ | $)",
    [OP_XOR] = "($ ^ $)",
    [OP_EQ] = "($ == $)",
    [OP_NE] = "($ != $)",
    [OP_LT] = "($ < $)",
    [OP_LE] = "($ <= $)",
    [OP_SELECT] = "torch.sym_ite($, $, $)",
    [OP_CONVERT] = "(0 + $)",
    [OP_NAMED] = "$",
};

/* One op while it is being described. */
typedef struct Binder {
    Context *ctx;
    const TorchOp *op;
    const Kernel *kernel;
    Map names, taken;     /* from each tensor and variable to its name in Python, and back */
    Map known;            /* the sizes that have a value so far */
    Names sizes, strides; /* the rules that give them one */
    Params arguments;     /* of the op: inputs, scalars, then the sizes that no rule gives */
    bool takes_device;    /* since it has no tensor to take one from */
} Binder;

static bool has_word(Context *ctx, const char *words, const char *word)
{
    return strstr(words, format_text(ctx, " %s ", word)) != NULL;
}

static const char *name_of(Binder *binder, Param param)
{
    Context *ctx = binder->ctx;
    void *key = param.tensor ? (void *)param.tensor : param.scalar;
    const char *name = map_get(&binder->names, key);
    if (name)
        return name;
    name = param.tensor ? param.tensor->name : param.scalar->name;
    if (name[0] == '_')
        name = format_text(ctx, "arg%s", name);
    while (has_word(ctx, keywords, name) || map_get_named(&binder->taken, name))
        name = format_text(ctx, "%s_", name);
    map_put(ctx, &binder->names, key, (void *)name);
    map_put_named(ctx, &binder->taken, name, key);
    return name;
}

/* Users' text, made safe for a comment. */
static const char *plain_text(Context *ctx, const char *text, bool keeps_lines)
{
    char *plain = copy_text(ctx, text, strlen(text));
    for (char *c = plain; *c; c++) {
        if (*c == '\t' || (*c == '\n' && !keeps_lines))
            *c = ' ';
        else if (*c != '\n' && (*c < ' ' || *c > '~'))
            *c = '?';
    }
    return plain;
}

static const char *quoted(Context *ctx, const char *text)
{
    Text out = {ctx};
    for (const char *c = plain_text(ctx, text, false); *c; c++)
        text_format(&out, "%s%c", strchr("\"\\", *c) ? "\\" : "", *c);
    return format_text(ctx, "\"%s\"", text_string(&out));
}

static const char *tuple_text(Context *ctx, Names items)
{
    return format_text(ctx, "(%s%s)", join_names(ctx, items, ", "), items.count == 1 ? "," : "");
}

static bool is_complex(const Tensor *tensor)
{
    return tensor->declared != tensor->type;
}

static int torch_rank(const Tensor *tensor)
{
    return tensor->rank - is_complex(tensor);
}

static const char *float_text(Context *ctx, const Expr *constant)
{
    double real = constant->value.real;
    if (!isfinite(real))
        return isnan(real) ? "torch.nan" : real < 0 ? "-torch.inf" : "torch.inf";
    return value_text(ctx, constant->value, constant->type);
}

static const char *constant_text(Context *ctx, const Expr *constant)
{
    if (constant->type == TYPE_BOOL)
        return constant->value.integer ? "True" : "False";
    if (type_is_float(constant->type))
        return float_text(ctx, constant);
    if (constant->type == TYPE_U64)
        return format_text(ctx, "%llu", (unsigned long long)constant->value.bits);
    return format_text(ctx, "%lld", (long long)constant->value.integer);
}

/* In terms of `v`, the call's values. */
static const char *formula_text(Binder *binder, const Expr *expr)
{
    Context *ctx = binder->ctx;
    if (expr->op == OP_CONST)
        return constant_text(ctx, expr);
    if (type_is_float(expr->type) || (expr->op != OP_VAR && !formulas[expr->op]))
        fail(ctx, binder->kernel->position, "the PyTorch binding cannot work out %s in a shape",
             expr_text(ctx, expr));
    if (expr->op == OP_VAR)
        return format_text(ctx, "v[\"%s\"]", name_of(binder, (Param){.scalar = expr->var}));
    Text out = {ctx};
    int next = 0;
    for (const char *c = formulas[expr->op]; *c; c++) {
        if (*c == '$')
            text_add(&out, formula_text(binder, expr->args[next++]));
        else
            text_add_bytes(&out, c, 1);
    }
    return text_string(&out);
}

/* ---- Sizes, from the shapes and strides of the arguments ---- */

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
                         name_of(binder, (Param){.scalar = expr->var}), value));
    } else if (inverses[expr->op]) {
        int side = is_known(binder, expr->args[0]);
        if (!is_known(binder, expr->args[!side]))
            return;
        const char *other = formula_text(binder, expr->args[!side]);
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
        for (int d = 0; param->tensor && d < torch_rank(param->tensor); d++) {
            Expr *dim = param->tensor->dims[d];
            const char *extent = binder->op->is_flat ? "numel()" : format_text(ctx, "shape[%d]", d);
            if (!only_plain || dim->op == OP_VAR)
                solve(binder, &binder->sizes, dim,
                      format_text(ctx, "v[\"%s\"].%s", name_of(binder, *param), extent));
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
        for (int d = 0; param->tensor && d < torch_rank(param->tensor); d++)
            solve(binder, &binder->strides, param->tensor->strides[d],
                  format_text(ctx, "%sv[\"%s\"].stride(%d)",
                              is_complex(param->tensor) ? "2 * " : "", name_of(binder, *param), d));
    EACH (size, kernel->sizes)
        take_as_argument(binder, *size);
}

static bool is_output(Param param)
{
    return param.tensor && param.tensor->role == ROLE_OUTPUT;
}

static Binder binder_new(Context *ctx, const TorchOp *op)
{
    Binder binder = {.ctx = ctx, .op = op, .kernel = op->kernel, .takes_device = true};
    EACH (param, op->kernel->params) {
        if (!is_output(*param)) {
            PUSH(ctx, binder.arguments, *param);
            binder.takes_device &= !param->tensor;
        }
    }
    if (binder.takes_device)
        map_put_named(ctx, &binder.taken, "device", ctx);
    EACH (param, op->kernel->params)
        name_of(&binder, *param);
    solve_sizes(&binder);
    return binder;
}

/* ---- The description ---- */

static bool must_start_at_zero(const Binder *binder, const Tensor *tensor)
{
    EACH (stmt, binder->kernel->body)
        if ((*stmt)->kind == STMT_ASSIGN && (*stmt)->target->tensor == tensor &&
            sets_every_element(binder->ctx, *stmt))
            return false;
    return tensor->role == ROLE_OUTPUT && !binder->op->is_flat;
}

static const char *tensor_text(Binder *binder, Param param)
{
    static const char *const roles[] = {
        [ROLE_INPUT] = "in", [ROLE_OUTPUT] = "out", [ROLE_INOUT] = "inout"};
    Context *ctx = binder->ctx;
    const Tensor *tensor = param.tensor;
    Names dims = {0}, shape = {0}, strides = {0};
    for (int d = 0; d < torch_rank(tensor); d++) {
        PUSH(ctx, dims, quoted(ctx, expr_text(ctx, tensor->dims[d])));
        PUSH(ctx, shape, formula_text(binder, tensor->dims[d]));
        PUSH(ctx, strides,
             format_text(ctx, "%s%s", formula_text(binder, tensor->strides[d]),
                         is_complex(tensor) ? " // 2" : ""));
    }
    Text out = {ctx};
    text_format(&out, "_Tensor(\"%s\", \"%s\", torch.%s, %s, lambda v: %s", name_of(binder, param),
                roles[tensor->role], python_types[tensor->declared].dtype, tuple_text(ctx, dims),
                tuple_text(ctx, shape));
    if (!tensor_is_dense(ctx, tensor))
        text_format(&out, ", lambda v: %s", tuple_text(ctx, strides));
    if (tensor->layout)
        text_format(&out, ", alignment=%d", struct_alignment(tensor->layout));
    text_add(&out, must_start_at_zero(binder, tensor) ? ", starts_at_zero=True)" : ")");
    return text_string(&out);
}

static const char *param_text(Binder *binder, Param param)
{
    if (param.tensor)
        return tensor_text(binder, param);
    return format_text(binder->ctx, "_Scalar(\"%s\", ctypes.%s)", name_of(binder, param),
                       python_types[param.scalar->type].ctype);
}

/* `word` for each output. */
static Names outputs_as(const Binder *binder, const char *word)
{
    Names words = {0};
    EACH (param, binder->kernel->params)
        if (is_output(*param))
            PUSH(binder->ctx, words, word);
    return words;
}

static const char *schema_text(Binder *binder)
{
    Context *ctx = binder->ctx;
    Names parts = {0}, results = outputs_as(binder, "Tensor");
    EACH (param, binder->arguments) {
        const char *type = param->tensor ? "Tensor" : python_types[param->scalar->type].schema;
        if (param->tensor && param->tensor->role == ROLE_INOUT)
            type = format_text(ctx, "Tensor(a%d!)", parts.count);
        PUSH(ctx, parts, format_text(ctx, "%s %s", type, name_of(binder, *param)));
    }
    if (binder->takes_device)
        PUSH(ctx, parts, "Device device");
    return format_text(ctx, "(%s) -> %s", join_names(ctx, parts, ", "),
                       results.count == 1 ? "Tensor" : tuple_text(ctx, results));
}

static void add_rows(Text *out, const char *field, Names rows)
{
    text_format(out, "    %s=(%s", field, rows.count ? "\n" : "");
    EACH (row, rows)
        text_format(out, "        %s,\n", *row);
    text_format(out, "%s),\n", rows.count ? "    " : "");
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
    return tuple_text(ctx, places);
}

static void add_description(Text *out, Binder *binder)
{
    Context *ctx = binder->ctx;
    const TorchOp *op = binder->op;
    Names arguments = {0}, params = {0}, conditions = {0};
    EACH (argument, binder->arguments)
        PUSH(ctx, arguments, quoted(ctx, name_of(binder, *argument)));
    if (binder->takes_device)
        PUSH(ctx, arguments, quoted(ctx, "device"));
    EACH (param, op->kernel->params)
        PUSH(ctx, params, param_text(binder, *param));
    EACH (size, op->kernel->sizes)
        PUSH(ctx, params, param_text(binder, (Param){.scalar = *size}));
    Requirements requirements = entry_requirements(ctx, op->kernel);
    EACH (requirement, requirements)
        PUSH(ctx, conditions, quoted(ctx, expr_text(ctx, requirement->condition)));

    text_format(out, "\n\n_register(_Kernel(\n    _FILES,\n    \"%s\",\n", op->kernel->name);
    text_format(out, "    schema=\"%s\",\n", schema_text(binder));
    text_format(out, "    arguments=%s,\n", tuple_text(ctx, arguments));
    add_rows(out, "params", params);
    add_rows(out, "sizes", binder->sizes);
    add_rows(out, "strides", binder->strides);
    add_rows(out, "requires", conditions);
    text_format(out, "    workspace=%s,\n", workspace_places(ctx, op->kernel));
    text_add(out, op->is_flat ? "    is_flat=True,\n" : "");
    text_add(out, op->is_batch ? "    is_batch=True,\n" : "");
    if (op->vjp)
        text_format(out, "    vjp=\"%s\",\n", op->vjp);
    if (op->batch)
        text_format(out, "    batch=\"%s\",\n", op->batch);
    text_add(out, "))\n");
}

/* ---- The function that users call ---- */

/* After a default, a parameter with none can only be passed by keyword. */
static const char *heading_text(Binder *binder)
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
        const char *type =
            param->scalar ? python_types[param->scalar->type].annotation : "torch.Tensor";
        PUSH(ctx, parts,
             format_text(ctx, "%s: %s%s%s", name_of(binder, *param), type, is_optional ? " = " : "",
                         is_optional ? constant_text(ctx, fallback) : ""));
    }
    if (binder->takes_device)
        PUSH(ctx, parts, "device: torch.device | str = \"cpu\"");
    return join_names(ctx, parts, ", ");
}

static void add_function(Text *out, Binder *binder)
{
    Context *ctx = binder->ctx;
    const char *name = binder->kernel->name;
    if (name[0] == '_' || has_word(ctx, keywords, name) || has_word(ctx, globals, name))
        fail_with_note(ctx, NOWHERE, "choose another with --name, or in an export",
                       "the name '%s' is reserved by Python or the PyTorch binding", name);
    Names values = {0}, results = outputs_as(binder, "torch.Tensor");
    EACH (param, binder->arguments) {
        const char *value = name_of(binder, *param);
        bool is_u64 = param->scalar && param->scalar->type == TYPE_U64;
        PUSH(ctx, values, is_u64 ? format_text(ctx, "_signed(%s)", value) : value);
    }
    if (binder->takes_device)
        PUSH(ctx, values, "torch.device(device)");
    const char *result = results.count ? join_names(ctx, results, ", ") : "None";
    if (results.count > 1)
        result = format_text(ctx, "tuple[%s]", result);

    text_add(out, "\n\n");
    if (binder->op->note)
        text_format(out, "# %s\n", plain_text(ctx, binder->op->note, false));
    text_format(out, "def %s(%s) -> %s:\n", name, heading_text(binder), result);
    text_format(out, "    %s_call(OPS[\"%s\"], %s)\n", results.count ? "return " : "", name,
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
    text_format(out, "_FILES = _Files(\"%s\", \"kiln_%016llx\", %s)\n", set->name,
                (unsigned long long)hash, tuple_text(ctx, devices));
}

GeneratedFile torch_file(Context *ctx, const FileSet *set, GeneratedFiles files, TorchOps ops)
{
    const char *name = format_text(ctx, "%s_torch.py", set->name);
    Text out = {ctx};
    add_prefixed(&out, "#",
                 plain_text(ctx, banner_text(unit_new(ctx, set, &c_backend), name), true));
    text_add(&out, "#\n# ruff: noqa: E501, E741, RUF100, W291\n");
    text_add(&out, template_text(ctx, "torch/binding.py"));
    text_add(&out, "\n\n# ---- The kernels ----\n# fmt: off\n\n");
    add_files(&out, set, files);
    EACH (op, ops) {
        Binder binder = binder_new(ctx, op);
        add_description(&out, &binder);
        if (op->is_public)
            add_function(&out, &binder);
    }
    return (GeneratedFile){name, text_string(&out), TARGET_C};
}
