/* The names that the targets' languages and libraries keep for themselves. */
#include "emit/printer/reserved.h"

#include "base/template.h"
#include "emit/printer.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/system.h"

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
    "[SUW]CHAR_M[AI][XN]",
    "*INT*_WIDTH",
    "PTRDIFF_*",
    "SIG_ATOMIC_*",
    NULL,
};

static const char *const variable_families[] = {
    "[fium][36][24]x[1-9]*",
    "boolx[1-9]*",
    "v*_[fsu]8",
    "v*_[fsu][136][246]",
    "M_E[fl]*",
    "M_L[NO]*[02E][fl]*",
    "M_PI[fl_]*",
    "bit_*[A-Z]*",
    "signature_[A-Z]*",
    "ELF*",
    "NV_*",
    "SHT_*",
    "cles_*",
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

/* What else a system's header might declare. A match only costs a generated file two lines. */
static const char *const header_families[] = {
    "[A-Z]*",
    "*_[lrt]",
    "*_np",
    "*[a-z]bf[136][246]*",
    "*_unlocked",
    "*[!_b]f[136][246]*",
    "v*_*[bfpsu][1368]*",
    "va_*",
    "omp_*",
    "str*",
    "fm??imum_*",
    "[bl]e[136][246]toh",
    "hto[bl]e[136][246]",
    "u_*",
    "fd_*",
    NULL,
};

static const char *const gpu_scalars[] = {"bool", "char", "short", "int",   "long",
                                          "half", "quad", "float", "double"};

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
    for (const char *at = list; (at = find_bytes(at, (size_t)(limit - at), word, length)); at++) {
        if (at == list || !isspace((unsigned char)at[-1]) || !at[length] ||
            !strchr(ends, at[length]))
            continue;
        const char *line = at;
        while (line > list && line[-1] != '\n')
            line--;
        if (line > list && *line != '#')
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

/* Every library and driver has macros of its own, so no list could hold them all. Nearly all look
 * like HALF_MAX, and none ends in an underscore unless it begins with one. */
static bool looks_like_macro(const char *name)
{
    const char *joint = strchr(name, '_');
    return joint && joint[1] && !name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
}

static bool is_keyword(const char *name)
{
    return is_c_keyword(name) || looks_like_macro(name) || is_in_family(variable_families, name) ||
           names_gpu_type(name) || is_listed("tables/gpu_keywords.txt", name);
}

bool name_is_reserved(const char *name)
{
    return is_c_keyword(name) || is_listed("tables/libc.txt", name) || strstr(name, "__");
}

bool name_may_be_in_headers(const char *name)
{
    return is_keyword(name) || is_in_family(header_families, name);
}

/* The result begins with a letter and ends in an underscore. */
static const char *escaped(Context *ctx, const char *name)
{
    name += strspn(name, "_");
    return format_text(ctx, "%s%s_", isalpha((unsigned char)*name) ? "" : "v", name);
}

const char *local_name(Context *ctx, const char *name)
{
    return is_keyword(name) ? escaped(ctx, name) : name;
}

const char *variable_name(Context *ctx, const char *name)
{
    return is_listed("tables/libc.txt", name) ? escaped(ctx, name) : local_name(ctx, name);
}
