/* The names that the targets' languages and libraries keep for themselves. */
#include "base/template.h"
#include "emit/printer/state.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

/* Beyond the lists under templates/tables/. */
static const char *const families[] = {
    "_*",
    "KILN_*",
    "kiln_*",
    "*int*_t",
    "*float*_t",
    "double_t",
    "*size_t",
    "ptrdiff_t",
    "M_[12ELPS]*",
    "FP_*",
    "FLT_*",
    "DBL_*",
    "*INT*_M[AI][XN]",
    "*INT*_C",
    "*LONG_M[AI][XN]",
    "*SHRT_M[AI][XN]",
    "[SU]CHAR_M[AI][XN]",
    "[fium][36][24]x[1-9]*",
    "boolx[1-9]*",
    "v*_[fsu]8",
    "v*_[fsu][136][246]",
    "CL_*",
    "CLK_*",
    "cl_*",
    "cl[A-Z]*",
    "cuda[A-Z]*",
    "vload*",
    "vstore*",
    "image[123]d_*",
    "sampler_t",
    "event_t",
};

static const char *const gpu_scalars[] = {"bool", "char", "short", "int",   "long",
                                          "half", "quad", "float", "double"};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Such as float4, as_uint and convert_long8_sat. */
static bool names_gpu_type(const char *name)
{
    const char *type = name;
    type += starts_with(name, "as_") ? strlen("as_") : 0;
    type += starts_with(name, "convert_") ? strlen("convert_") : 0;
    bool is_function = type > name;
    type += *type == 'u';
    for (int i = 0; i < COUNT_OF(gpu_scalars); i++) {
        if (!starts_with(type, gpu_scalars[i]))
            continue;
        const char *lanes = type + strlen(gpu_scalars[i]);
        const char *end = lanes + strspn(lanes, "0123456789");
        return is_function ? !*end || *end == '_' : end > lanes && !*end;
    }
    return false;
}

static bool list_has_word(const char *list, const char *word, size_t length, const char *ends)
{
    const char *limit = list + strlen(list);
    for (const char *at = list; (at = memmem(at, (size_t)(limit - at), word, length)); at++) {
        if (at == list || !isspace((unsigned char)at[-1]) || !at[length] ||
            !strchr(ends, at[length]))
            continue;
        const char *newline = memrchr(list, '\n', (size_t)(at - list));
        if (newline && newline[1] != '#')
            return true;
    }
    return false;
}

static bool is_listed(const char *file, const char *name)
{
    const Source *source = templates;
    while (source->name && !same_text(source->name, file))
        source++;
    size_t length = strlen(name);
    if (!source->name || length == 0)
        return false;
    bool may_be_variant = length > 1 && strchr("fl", name[length - 1]);
    return list_has_word(source->text, name, length, " \n*") ||
           (may_be_variant && list_has_word(source->text, name, length - 1, "*"));
}

bool name_is_keyword(const char *name)
{
    for (int i = 0; i < COUNT_OF(families); i++)
        if (fnmatch(families[i], name, 0) == 0)
            return true;
    return names_gpu_type(name) || is_listed("tables/keywords.txt", name);
}

bool name_is_reserved(const char *name)
{
    return is_listed("tables/keywords.txt", name) || is_listed("tables/libc.txt", name) ||
           *name == '_' || strstr(name, "__") || starts_with(name, "KILN_") ||
           fnmatch("*int*_t", name, 0) == 0 || same_text(name, "size_t");
}

const char *variable_name(Context *ctx, const char *name)
{
    bool is_taken = name_is_keyword(name) || is_listed("tables/libc.txt", name);
    return is_taken ? format_text(ctx, "%s_", name) : name;
}
