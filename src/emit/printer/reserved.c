/* The names that the targets' languages and libraries keep for themselves. */
#include "base/template.h"
#include "emit/printer/state.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

/* Beyond the lists under templates/tables/: patterns for names that nothing may have, and for those
 * that only a variable may not. */
static const char *const c_families[] = {
    "_*",
    "KILN_*",
    "kiln_*",
    "*int*_t",
    "*float*_t",
    "double_t",
    "*size_t",
    "ptrdiff_t",
    "M_[12]_*",
    "M_E",
    "M_L[NO]*[02E]",
    "M_PI",
    "M_PI_[24]",
    "M_SQRT*",
    "FP_*",
    "FLT_*",
    "DBL_*",
    "*INT*_M[AI][XN]",
    "*INT*_C",
    "*LONG_M[AI][XN]",
    "*SHRT_M[AI][XN]",
    "[SU]CHAR_M[AI][XN]",
    NULL,
};

static const char *const variable_families[] = {
    "[fium][36][24]x[1-9]*",
    "boolx[1-9]*",
    "v*_[fsu]8",
    "v*_[fsu][136][246]",
    "M_*_F",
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
    NULL,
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

static bool is_in_family(const char *const *families, const char *name)
{
    while (*families && fnmatch(*families, name, 0) != 0)
        families++;
    return *families;
}

static bool is_c_keyword(const char *name)
{
    return is_in_family(c_families, name) || is_listed("tables/keywords.txt", name);
}

bool name_is_keyword(const char *name)
{
    return is_c_keyword(name) || is_in_family(variable_families, name) || names_gpu_type(name) ||
           is_listed("tables/gpu_keywords.txt", name);
}

bool name_is_reserved(const char *name)
{
    return is_c_keyword(name) || is_listed("tables/libc.txt", name) || strstr(name, "__");
}

const char *variable_name(Context *ctx, const char *name)
{
    bool is_taken = name_is_keyword(name) || is_listed("tables/libc.txt", name);
    return is_taken ? format_text(ctx, "%s_", name) : name;
}
