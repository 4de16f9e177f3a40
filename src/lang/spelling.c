/* How numbers, sizes and types are spelled, and pieces of source as text. */
#include "base/text.h"
#include "lang/syntax.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool number_from_text(const char *text, Type *type, Value *value)
{
    if (!isdigit((unsigned char)text[0]) && text[0] != '.')
        return false;
    bool is_hexadecimal = text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
    char *end;
    errno = 0;
    value->bits = strtoull(text, &end, is_hexadecimal ? 16 : 10);
    *type = value->bits > INT64_MAX ? TYPE_U64 : TYPE_I64;
    if (*end == '\0')
        return errno == 0;
    *type = TYPE_F64;
    value->real = strtod(text, &end);
    return *end == '\0' && !isinf(value->real);
}

static const struct {
    const char *suffix;
    int64_t factor;
} multiples[] = {
    {"Ki", INT64_C(1) << 10},
    {"Mi", INT64_C(1) << 20},
    {"Gi", INT64_C(1) << 30},
    {"Ti", INT64_C(1) << 40},
    {"", 1},
};

static bool scale_size(const char *digits, int64_t factor, int64_t *size)
{
    Type type;
    Value value;
    if (!number_from_text(digits, &type, &value) || type == TYPE_U64)
        return false;
    if (type == TYPE_I64)
        return !__builtin_mul_overflow(value.integer, factor, size);
    double scaled = value.real * (double)factor;
    if (scaled != floor(scaled) || scaled >= 0x1p63)
        return false;
    *size = (int64_t)scaled;
    return true;
}

bool size_from_text(const char *text, int64_t *size)
{
    char digits[64] = {0};
    size_t length = strlen(text);
    for (int i = 0; i < COUNT_OF(multiples) && length < sizeof digits; i++) {
        size_t suffix = strlen(multiples[i].suffix);
        if (length > suffix && same_text(text + length - suffix, multiples[i].suffix)) {
            memcpy(digits, text, length - suffix);
            return scale_size(digits, multiples[i].factor, size);
        }
    }
    return false;
}

static const struct {
    const char *name;
    unsigned kinds;
} classes[] = {{"integer", INTEGERS}, {"float", FLOATS}, {"complex", COMPLEXES}, {"real", REALS}};

/* FP8, NF4 or Q4_K is meant as a type, and as a variable it would quietly be f32. I1 and U2 are
 * more likely variables, so a stem of one letter needs a larger number, or more after it. */
static bool is_format_name(const char *name)
{
    static const char *const stems[] = {
        "bf",   "bfloat", "c",  "complex", "e",     "f",  "float", "fp",    "i",
        "int",  "iq",     "mx", "mxfp",    "mxint", "nf", "nvfp",  "posit", "q",
        "qint", "quint",  "s",  "tf",      "tq",    "u",  "ue",    "uint",  "w"};
    size_t length = strcspn(name, "0123456789");
    const char *number = name + length;
    if (!*number || (length == 1 && *number < '3' && !number[1]))
        return false;
    for (int i = 0; i < COUNT_OF(stems); i++)
        if (strlen(stems[i]) == length && strncasecmp(name, stems[i], length) == 0)
            return true;
    return false;
}

static bool can_be_variable(const char *name)
{
    return isupper((unsigned char)name[0]) && !is_format_name(name);
}

Annotation annotation_named(const char *name, bool in_library)
{
    for (int i = 0; in_library && i < COUNT_OF(classes); i++)
        if (same_text(name, classes[i].name))
            return (Annotation){FORM_CLASS, name, .kinds = classes[i].kinds};
    Type type;
    if (type_from_name(name, &type))
        return (Annotation){FORM_CONCRETE, type_name(type), type};
    return (Annotation){can_be_variable(name) ? FORM_VARIABLE : FORM_NONE, name};
}

void fail_unknown_type(Context *ctx, Position position, const char *name)
{
    Names names = {0};
    for (Type type = 0; type < TYPE_COUNT; type++)
        PUSH(ctx, names, type_name(type));
    fail_with_note(ctx, position, format_text(ctx, "the types are %s", join_names(ctx, names, " ")),
                   "unknown type '%s'", name);
}

const char *source_text(Context *ctx, Position start, int end)
{
    const char *source = start.source->text;
    char *text = NEW_ARRAY(ctx, char, end - start.offset + 1);
    for (int i = start.offset, length = 0; i < end; i++)
        if (source[i] != '\0')
            text[length++] = source[i];
    return text;
}

/* On one line, and without the comments that stood between its parts. */
const char *node_text(Context *ctx, const Node *node)
{
    Text text = {ctx};
    bool has_gap = false;
    for (const char *at = source_text(ctx, node->position, node->end); *at; at++) {
        if (*at == '#')
            at += strcspn(at, "\n") - 1;
        else if (isspace((unsigned char)*at))
            has_gap = true;
        else {
            text_add(&text, has_gap ? " " : "");
            text_add_bytes(&text, at, 1);
            has_gap = false;
        }
    }
    return text_string(&text);
}

const char *suggest_name(Context *ctx, const char *name, Names candidates)
{
    const char *nearest = nearest_name(name, candidates);
    return nearest ? format_text(ctx, "did you mean '%s'?", nearest) : NULL;
}
