/* kiln's types, names, constants and formulas, as Python writes them. */
#include <math.h>
#include <string.h>

#include "emit/python/binder.h"
#include "ir/print.h"

const PythonType python_types[TYPE_COUNT] = {
    [TYPE_BOOL] = {"bool", "c_bool", "bool"},
    [TYPE_I32] = {"int32", "c_int32", "int"},
    [TYPE_U32] = {"uint32", "c_uint32", "int"},
    [TYPE_I64] = {"int64", "c_int64", "int"},
    [TYPE_U64] = {"uint64", "c_uint64", "int"},
    [TYPE_F32] = {"float32", "c_float", "float"},
    [TYPE_F64] = {"float64", "c_double", "float"},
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

static const char keywords[] =
    " False None True and as assert async await break class continue def del elif else except"
    " finally for from global if import in is lambda nonlocal not or pass raise return try while"
    " with yield ";

/* What a function would hide from the shared templates: their imports, and the built-ins that they
 * use. */
static const char globals[] =
    " Exception MemoryError RuntimeError TypeError ValueError abs all any bool ctypes dataclasses"
    " dict enumerate fcntl float functools getattr hashlib int isinstance len list map max os"
    " pathlib platform repr reversed shlex shutil sorted str subprocess sum tempfile tuple typing"
    " zip ";

/* How Python writes the primitives that a dimension may use. Each $ is the next operand. */
static const char *const formulas[OP_COUNT] = {
    [OP_ADD] = "($ + $)",
    [OP_SUB] = "($ - $)",
    [OP_MUL] = "($ * $)",
    [OP_NEG] = "(-$)",
    [OP_ABS] = "abs($)",
    [OP_MIN] = "_min($, $)",
    [OP_MAX] = "_max($, $)",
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
    [OP_SELECT] = "_select($, $, $)",
    [OP_CONVERT] = "(0 + $)",
    [OP_NAMED] = "$",
};

static bool has_word(Context *ctx, const char *words, const char *word)
{
    return strstr(words, format_text(ctx, " %s ", word)) != NULL;
}

static bool is_keyword(const Binder *binder, const char *name)
{
    return has_word(binder->ctx, keywords, name) ||
           has_word(binder->ctx, binder->framework->keywords, name);
}

void check_function_name(const Binder *binder)
{
    Context *ctx = binder->ctx;
    const char *name = binder->kernel->name;
    if (name[0] == '_' || is_keyword(binder, name) || has_word(ctx, globals, name) ||
        has_word(ctx, binder->framework->globals, name))
        fail_with_note(ctx, NOWHERE, "choose another with --name, or in an export",
                       "the name '%s' is reserved by Python or the %s binding", name,
                       binder->framework->title);
}

const char *python_name(Binder *binder, Param param)
{
    Context *ctx = binder->ctx;
    void *key = param.tensor ? (void *)param.tensor : param.scalar;
    const char *name = map_get(&binder->names, key);
    if (name)
        return name;
    name = param.tensor ? param.tensor->name : param.scalar->name;
    if (name[0] == '_')
        name = format_text(ctx, "arg%s", name);
    while (is_keyword(binder, name) || map_get_named(&binder->taken, name))
        name = format_text(ctx, "%s_", name);
    map_put(ctx, &binder->names, key, (void *)name);
    map_put_named(ctx, &binder->taken, name, key);
    return name;
}

const char *python_comment(Context *ctx, const char *text, bool keeps_lines)
{
    char *plain = copy_string(ctx, text);
    for (char *c = plain; *c; c++) {
        if (*c == '\t' || (*c == '\n' && !keeps_lines))
            *c = ' ';
        else if (*c != '\n' && (*c < ' ' || *c > '~'))
            *c = '?';
    }
    return plain;
}

const char *python_string(Context *ctx, const char *text)
{
    Text out = {ctx};
    for (const char *c = python_comment(ctx, text, false); *c; c++)
        text_format(&out, "%s%c", strchr("\"\\", *c) ? "\\" : "", *c);
    return format_text(ctx, "\"%s\"", text_string(&out));
}

const char *python_tuple(Context *ctx, Names items)
{
    return format_text(ctx, "(%s%s)", join_names(ctx, items, ", "), items.count == 1 ? "," : "");
}

static const char *float_text(Context *ctx, const Expr *constant)
{
    double real = constant->value.real;
    if (!isfinite(real))
        return format_text(ctx, "float(\"%s\")", isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
    return value_text(ctx, constant->value, constant->type);
}

const char *python_constant(Context *ctx, const Expr *constant)
{
    if (constant->type == TYPE_BOOL)
        return constant->value.integer ? "True" : "False";
    if (type_is_float(constant->type))
        return float_text(ctx, constant);
    if (constant->type == TYPE_U64)
        return format_text(ctx, "%llu", (unsigned long long)constant->value.bits);
    return format_text(ctx, "%lld", (long long)constant->value.integer);
}

const char *python_formula(Binder *binder, const Expr *expr)
{
    Context *ctx = binder->ctx;
    if (expr->op == OP_CONST)
        return python_constant(ctx, expr);
    if (type_is_float(expr->type) || (expr->op != OP_VAR && !formulas[expr->op]))
        fail(ctx, binder->kernel->position, "the %s binding cannot work out %s in a shape",
             binder->framework->title, expr_text(ctx, expr));
    if (expr->op == OP_VAR)
        return format_text(ctx, "v[\"%s\"]", python_name(binder, (Param){.scalar = expr->var}));
    Text out = {ctx};
    int next = 0;
    for (const char *c = formulas[expr->op]; *c; c++) {
        if (*c == '$')
            text_add(&out, python_formula(binder, expr->args[next++]));
        else
            text_add_bytes(&out, c, 1);
    }
    return text_string(&out);
}
