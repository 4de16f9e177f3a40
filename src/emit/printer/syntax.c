/* Precedence, parentheses, literals and comments. */
#include "emit/printer/syntax.h"

#include "base/utf8.h"
#include "emit/printer.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *text;
    Precedence precedence;
} separators[] = {
    {", ", BINDS_LIST},         {"; ", BINDS_LIST},         {" = ", BINDS_ASSIGNMENT},
    {" += ", BINDS_ASSIGNMENT}, {" -= ", BINDS_ASSIGNMENT}, {" *= ", BINDS_ASSIGNMENT},
    {" |= ", BINDS_ASSIGNMENT}, {" ? ", BINDS_CHOICE},      {" : ", BINDS_CHOICE},
    {" || ", BINDS_OR},         {" && ", BINDS_AND},        {" | ", BINDS_BIT_OR},
    {" ^ ", BINDS_BIT_XOR},     {" & ", BINDS_BIT_AND},     {" == ", BINDS_EQUALITY},
    {" != ", BINDS_EQUALITY},   {" < ", BINDS_ORDER},       {" <= ", BINDS_ORDER},
    {" > ", BINDS_ORDER},       {" >= ", BINDS_ORDER},      {" << ", BINDS_SHIFT},
    {" >> ", BINDS_SHIFT},      {" + ", BINDS_SUM},         {" - ", BINDS_SUM},
    {" * ", BINDS_PRODUCT},     {" / ", BINDS_PRODUCT},     {" % ", BINDS_PRODUCT},
};

Precedence separator_at(const char *text, int *length)
{
    *length = 0;
    if (*text != ' ' && *text != ',' && *text != ';')
        return BINDS_ATOM;
    for (int i = 0; i < COUNT_OF(separators); i++) {
        const char *separator = separators[i].text;
        if (text[1] == separator[1] && starts_with(text, separator)) {
            *length = (int)strlen(separator);
            return separators[i].precedence;
        }
    }
    return BINDS_ATOM;
}

const char *skip_unit(const char *text)
{
    int depth = 0;
    do {
        if (*text == '"') {
            for (text++; *text && *text != '"'; text++)
                text += *text == '\\' && text[1];
        } else if (*text == '(' || *text == '[' || *text == '{') {
            depth++;
        } else if (*text == ')' || *text == ']' || *text == '}') {
            depth--;
        }
        text += *text != '\0';
    } while (depth > 0 && *text);
    return text;
}

Precedence precedence_of(const char *text)
{
    bool is_cast = *text == '(' && *skip_unit(text);
    Precedence loosest = is_cast || (*text && strchr("-!~*&", *text)) ? BINDS_PREFIX : BINDS_ATOM;
    for (; *text; text = skip_unit(text)) {
        int length;
        Precedence here = separator_at(text, &length);
        loosest = here < loosest ? here : loosest;
    }
    return loosest;
}

const char *parenthesise(Context *ctx, const char *text, Precedence needed)
{
    return precedence_of(text) < needed ? format_text(ctx, "(%s)", text) : text;
}

const char *unparenthesised(Context *ctx, const char *text)
{
    return *text == '(' && !*skip_unit(text) ? copy_text(ctx, text + 1, strlen(text) - 2) : text;
}

/* Stricter than C, so as to need no knowledge of how the bitwise operators rank. */
static bool may_stand_bare(Precedence inner, Precedence outer, bool is_right)
{
    bool is_bitwise = inner >= BINDS_BIT_OR && inner <= BINDS_BIT_AND;
    switch (outer) {
    case BINDS_LIST:
    case BINDS_ASSIGNMENT:
        return true;
    case BINDS_CHOICE:
        return inner > BINDS_CHOICE && !is_bitwise;
    case BINDS_OR:
    case BINDS_AND:
        return inner == outer || inner >= BINDS_EQUALITY;
    case BINDS_BIT_OR:
    case BINDS_BIT_XOR:
    case BINDS_BIT_AND:
        return inner == outer || inner >= BINDS_PREFIX;
    case BINDS_EQUALITY:
    case BINDS_ORDER:
        return inner >= BINDS_SUM;
    case BINDS_SHIFT:
    case BINDS_PREFIX:
        return inner >= BINDS_PREFIX;
    default:
        return inner > outer || (inner == outer && !is_right);
    }
}

static Precedence precedence_before(const Text *out)
{
    const char *end = text_string(out) + out->length;
    if (out->length > 0 && strchr("-!~)*&", end[-1]))
        return BINDS_PREFIX;
    for (int back = 3; back <= 4 && (size_t)back <= out->length; back++) {
        int length;
        Precedence precedence = separator_at(end - back, &length);
        if (length == back)
            return precedence;
    }
    return BINDS_LIST;
}

static bool is_negative_number(const char *text)
{
    return text[0] == '-' && isdigit((unsigned char)text[1]) && !strchr(text, ' ');
}

static bool ends_with_plus(const Text *out)
{
    return out->length >= 3 && same_text(out->bytes + out->length - 3, " + ");
}

void add_operand(Text *out, const char *operand, const char *following)
{
    int length;
    Precedence before = precedence_before(out);
    Precedence after = separator_at(following, &length);
    if (length == 0)
        after = *following == '.' || *following == '[' ? BINDS_ATOM : BINDS_LIST;
    bool is_bare = before <= BINDS_ASSIGNMENT && after <= BINDS_ASSIGNMENT;
    if (!is_bare) {
        Precedence inner = precedence_of(operand);
        bool doubles_sign = *operand == '-' && out->length && out->bytes[out->length - 1] == '-';
        is_bare = may_stand_bare(inner, before, true) && may_stand_bare(inner, after, false) &&
                  !doubles_sign;
    }
    if (after <= BINDS_SUM && is_negative_number(operand) && ends_with_plus(out)) {
        out->bytes[out->length - 2] = '-';
        operand++;
    }
    text_add(out, is_bare ? "" : "(");
    text_add(out, operand);
    text_add(out, is_bare ? "" : ")");
}

const char *call_text(Context *ctx, const char *function, int count, const char *const *args)
{
    Text text = {ctx};
    text_add(&text, function);
    text_add(&text, "(");
    for (int i = 0; i < count; i++) {
        text_add(&text, i ? ", " : "");
        text_add(&text, args[i]);
    }
    text_add(&text, ")");
    return text_string(&text);
}

static const char *float_text(Context *ctx, double real, bool is_single)
{
    if (!isfinite(real)) {
        const char *name = isnan(real) ? "NAN" : "INFINITY";
        return format_text(ctx, "%s%s%s", real < 0 ? "-" : "", is_single ? "" : "(double)", name);
    }
    const char *text = real_text(ctx, real, is_single ? TYPE_F32 : TYPE_F64, 10);
    const char *mark = strchr(text, 'e');
    if (mark) /* "1e-06" becomes "1e-6" */
        text = format_text(ctx, "%.*se%ld", (int)(mark - text), text, strtol(mark + 1, NULL, 10));
    return format_text(ctx, "%s%s", text, is_single ? "f" : "");
}

static const char *integer_text(Context *ctx, Type type, Value value, LiteralStyle style)
{
    const char *long_suffix = style.is_opencl ? "L" : "LL";
    int digits = value.bits >> 24 ? 8 : 0; /* so that a word's bytes line up */
    if (!type_info[type].is_signed) {
        const char *number = value.bits > (style.is_bits ? 64 : 1 << 20)
                                 ? format_text(ctx, "0x%0*" PRIx64, digits, value.bits)
                                 : format_text(ctx, "%" PRIu64, value.bits);
        if (type == TYPE_U32 || value.bits > UINT32_MAX)
            return format_text(ctx, "%su", number);
        /* With ULL, gcc warns of the conversion from a uint64_t that is an unsigned long. */
        return format_text(ctx, style.is_opencl ? "%sUL" : "UINT64_C(%s)", number);
    }
    if (value.integer == type_lowest(type).integer) {
        static const char *const lowest[2][2] = {{"INT32_MIN", "INT64_MIN"},
                                                 {"INT_MIN", "LONG_MIN"}};
        return lowest[style.is_opencl][type == TYPE_I64];
    }
    /* In hexadecimal, what lies between 2^31 and 2^32 would be unsigned. */
    bool is_long = type == TYPE_I64 && (style.is_typed || value.integer > INT32_MAX);
    if (style.is_bits && value.integer > 64)
        return format_text(ctx, "0x%0*" PRIx64 "%s", digits, value.bits,
                           is_long ? long_suffix : "");
    return format_text(ctx, "%" PRId64 "%s", value.integer, is_long ? long_suffix : "");
}

const char *literal_text(Context *ctx, Type type, Value value, LiteralStyle style)
{
    if (type == TYPE_BOOL)
        return value.bits ? "true" : "false";
    if (type_is_float(type))
        return float_text(ctx, value.real, type == TYPE_F32);
    return integer_text(ctx, type, value, style);
}

const char *comment_text(Context *ctx, const char *text)
{
    Text safe = {ctx};
    for (const char *c = utf8_text(ctx, text); *c; c++) {
        bool is_control = ((unsigned char)*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7f;
        /* U+202A to U+202E and U+2066 to U+2069 reorder the text as it is shown. */
        bool reorders =
            (starts_with(c, "\xe2\x80") && c[2] && strchr("\xaa\xab\xac\xad\xae", c[2])) ||
            (starts_with(c, "\xe2\x81") && c[2] && strchr("\xa6\xa7\xa8\xa9", c[2]));
        c += reorders ? 2 : 0;
        if (*c == '\r' && c[1] == '\n')
            continue;
        text_add_bytes(&safe, is_control || reorders ? " " : c, 1);
        if ((c[0] == '*' && c[1] == '/') || (c[0] == '/' && c[1] == '*') ||
            (c[0] == '?' && c[1] == '?'))
            text_add(&safe, " ");
        if (*c == '\\') {
            const char *next = c + 1;
            while (*next != '\n' && *next && (unsigned char)*next <= ' ')
                next++;
            text_add(&safe, *next == '\n' || !*next ? "." : "");
        }
    }
    return text_string(&safe);
}

const char *declaration(Context *ctx, const char *type, const char *name)
{
    return format_text(ctx, "%s%s%s", type, type[strlen(type) - 1] == '*' ? "" : " ", name);
}

const char *pointer_type(Context *ctx, const char *element, bool is_written)
{
    return format_text(ctx, "%s%s *", is_written ? "" : "const ", element);
}

const char *string_literal(Context *ctx, const char *text, size_t length)
{
    Text out = {ctx};
    text_add(&out, "\"");
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)text[i];
        bool starts_trigraph = c == '?' && i > 0 && text[i - 1] == '?';
        if (c == '\n')
            text_add(&out, "\\n");
        else if (c == '"' || c == '\\' || starts_trigraph)
            text_format(&out, "\\%c", c);
        else if (c < ' ' || c > '~')
            text_format(&out, "\\%03o", c);
        else
            text_add_bytes(&out, text + i, 1);
    }
    text_add(&out, "\"");
    return text_string(&out);
}
