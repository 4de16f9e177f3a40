/* Arrays to and from text: literals and JSON. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/system.h"
#include "base/text.h"
#include "tensor/array.h"

/* One real number as written. */
typedef struct Number {
    double real;
    float single;  /* rounded once, from the text */
    bool is_whole; /* and then exactly `magnitude`, with the sign of `real` */
    uint64_t magnitude;
} Number;

typedef struct Item {
    Kind kind;
    Number re, im;
    const char *text;
    int length;
} Item;

typedef struct Parser {
    Context *ctx;
    const char *text, *at;
    int rank;               /* -1 until the first number or empty list shows it */
    int64_t dims[MAX_RANK]; /* -1 until the first list of that depth ends */
    LIST(Item) items;
} Parser;

static _Noreturn void refuse(const Parser *parser, const char *cause)
{
    enum { SHOWN = 60 };
    fail(parser->ctx, NOWHERE, "cannot read '%.*s%s': %s at character %d", SHOWN, parser->text,
         strlen(parser->text) > SHOWN ? "..." : "", cause, (int)(parser->at - parser->text) + 1);
}

static void skip_spaces(Parser *parser)
{
    while (isspace((unsigned char)*parser->at))
        parser->at++;
}

static bool accept(Parser *parser, const char *word)
{
    skip_spaces(parser);
    size_t length = strlen(word);
    if (strncasecmp(parser->at, word, length) != 0)
        return false;
    parser->at += length;
    return true;
}

/* Raises `kind` to that of the number. */
static Number parse_number(Parser *parser, Kind *kind)
{
    bool is_negative = accept(parser, "-");
    if (!is_negative)
        accept(parser, "+");
    skip_spaces(parser);
    const char *start = parser->at;
    char *end, *integer_end;
    Number number = {strtod(start, &end), strtof(start, NULL)};
    if (end == start || *start == '-' || *start == '+')
        refuse(parser, "expected a number");
    parser->at = end;

    errno = 0;
    number.magnitude = strtoull(start, &integer_end, strncasecmp(start, "0x", 2) ? 10 : 16);
    number.is_whole = integer_end == end && errno == 0;
    if (!number.is_whole) {
        *kind = KIND_FLOAT;
        number.is_whole = number.real == floor(number.real) && number.real < 0x1p64;
        number.magnitude = number.is_whole ? (uint64_t)number.real : 0;
    }
    if (is_negative) {
        number.real = -number.real;
        number.single = -number.single;
    }
    return number;
}

static void parse_complex(Parser *parser, Item *item)
{
    item->re = parse_number(parser, &item->kind);
    if (accept(parser, "j")) {
        *item = (Item){.kind = KIND_COMPLEX, .im = item->re, .text = item->text};
    } else if (*parser->at == '+' || *parser->at == '-') {
        item->im = parse_number(parser, &item->kind);
        item->kind = KIND_COMPLEX;
        if (!accept(parser, "j"))
            refuse(parser, "expected 'j' after the imaginary part");
    }
}

static void parse_item(Parser *parser)
{
    bool has_parentheses = accept(parser, "("); /* as Python prints a complex number */
    Item item = {.kind = KIND_BOOL, .text = parser->at};
    if (accept(parser, "true")) {
        item.re = (Number){1, 1, true, 1};
    } else if (accept(parser, "false")) {
        item.re = (Number){0, 0, true, 0};
    } else {
        item.kind = KIND_INTEGER;
        parse_complex(parser, &item);
    }
    item.length = (int)(parser->at - item.text);
    if (has_parentheses && !accept(parser, ")"))
        refuse(parser, "expected ')'");
    PUSH(parser->ctx, parser->items, item);
}

static void settle_rank(Parser *parser, int rank)
{
    if (parser->rank >= 0 && parser->rank != rank)
        refuse(parser, "the lists are not nested to one depth");
    parser->rank = rank;
}

static void parse_value(Parser *parser, int depth)
{
    if (!accept(parser, "[")) {
        parse_item(parser);
        settle_rank(parser, depth);
        return;
    }
    if (depth == MAX_ARRAY_RANK)
        refuse(parser, "the lists are nested too deeply");
    int64_t count = 0;
    while (!accept(parser, "]")) {
        parse_value(parser, depth + 1);
        count++;
        if (!accept(parser, ",") && *parser->at != ']')
            refuse(parser, "expected ',' or ']'");
    }
    if (parser->dims[depth] >= 0 && parser->dims[depth] != count)
        refuse(parser, "the lists differ in length");
    parser->dims[depth] = count;
    if (count == 0)
        settle_rank(parser, depth + 1);
}

static bool holds(Type type, Number number)
{
    return number.is_whole && type_holds(type, number.real < 0, number.magnitude);
}

static Type natural_type(const Parser *parser)
{
    Kind kind = parser->items.count ? KIND_BOOL : KIND_FLOAT;
    bool fits_signed = true, fits_unsigned = true;
    EACH (item, parser->items) {
        kind = item->kind > kind ? item->kind : kind;
        fits_signed = fits_signed && holds(TYPE_I64, item->re);
        fits_unsigned = fits_unsigned && holds(TYPE_U64, item->re);
    }
    if (kind == KIND_BOOL)
        return TYPE_BOOL;
    if (kind == KIND_INTEGER && (fits_signed || fits_unsigned))
        return fits_signed ? TYPE_I64 : TYPE_U64;
    return kind == KIND_COMPLEX ? TYPE_C128 : TYPE_F64;
}

static Value float_value(Number number, Type type)
{
    return (Value){.real = type == TYPE_F32 || type == TYPE_C64 ? number.single : number.real};
}

static void store_item(Context *ctx, const Array *array, int64_t index, const Item *item)
{
    Type type = array->type;
    if (type_info[type].kind == KIND_COMPLEX) {
        element_set(array->data, type, 2 * index, float_value(item->re, type));
        element_set(array->data, type, 2 * index + 1, float_value(item->im, type));
    } else if (item->kind == KIND_COMPLEX) {
        fail(ctx, NOWHERE, "%s cannot hold the complex number %.*s", type_name(type), item->length,
             item->text);
    } else if (type_is_float(type)) {
        element_set(array->data, type, index, float_value(item->re, type));
    } else if (holds(type, item->re)) {
        uint64_t bits = item->re.real < 0 ? -item->re.magnitude : item->re.magnitude;
        element_set(array->data, type, index, (Value){.bits = bits});
    } else {
        refuse_number(ctx, type, copy_text(ctx, item->text, (size_t)item->length));
    }
}

Array array_parse(Context *ctx, const char *text, Type type)
{
    Parser parser = {ctx, text, text, .rank = -1};
    for (int d = 0; d < MAX_RANK; d++)
        parser.dims[d] = -1;
    parse_value(&parser, 0);
    skip_spaces(&parser);
    if (*parser.at)
        refuse(&parser, "expected the end");
    if (type == TYPE_COUNT)
        type = natural_type(&parser);
    Array array = array_new(ctx, type, parser.rank, parser.dims);
    for (int i = 0; i < parser.items.count; i++)
        store_item(ctx, &array, i, &parser.items.items[i]);
    return array;
}

bool array_is_literal(const char *text)
{
    if (contains_in_any_case(text, ".npy") || contains_in_any_case(text, ".safetensors"))
        return false;
    text += strspn(text, " \t\r\n");
    if (*text == '[' || *text == '(' || !strcasecmp(text, "true") || !strcasecmp(text, "false"))
        return true;
    char *end;
    (void)strtod(text, &end);
    return end != text && strchr("jJ+- \t\r\n", *end);
}

static void add_literal_element(Text *text, const Array *array, int64_t index)
{
    if (type_info[array->type].kind != KIND_COMPLEX) {
        text_add(text,
                 value_text(text->ctx, element_get(array->data, array->type, index), array->type));
        return;
    }
    Value im = element_get(array->data, array->type, 2 * index + 1);
    text_add(text,
             value_text(text->ctx, element_get(array->data, array->type, 2 * index), array->type));
    text_add(text, signbit(im.real) && !isnan(im.real) ? "" : "+");
    text_add(text, value_text(text->ctx, im, array->type));
    text_add(text, "j");
}

static void add_json_part(Text *text, const Array *array, int64_t index)
{
    Value value = element_get(array->data, array->type, index);
    bool is_float = type_info[array->type].kind >= KIND_FLOAT;
    const char *quote = is_float && !isfinite(value.real) ? "\"" : "";
    text_add(text, quote);
    text_add(text, value_text(text->ctx, value, is_float ? TYPE_F64 : array->type));
    text_add(text, quote);
}

static void add_json_element(Text *text, const Array *array, int64_t index)
{
    if (type_info[array->type].kind != KIND_COMPLEX) {
        add_json_part(text, array, index);
        return;
    }
    text_add(text, "[");
    add_json_part(text, array, 2 * index);
    text_add(text, ", ");
    add_json_part(text, array, 2 * index + 1);
    text_add(text, "]");
}

typedef struct Style {
    void (*add_element)(Text *text, const Array *array, int64_t index);
    bool breaks_lines;
} Style;

/* `index` counts the lists of this depth, or at the deepest, the elements. */
static void add_lists(Text *text, const Array *array, Style style, int depth, int64_t index)
{
    if (depth == array->rank) {
        style.add_element(text, array, index);
        return;
    }
    text_add(text, "[");
    for (int64_t i = 0; i < array->dims[depth]; i++) {
        if (i > 0 && style.breaks_lines && depth + 1 < array->rank)
            text_format(text, ",\n%*s", depth + 1, "");
        else if (i > 0)
            text_add(text, ", ");
        add_lists(text, array, style, depth + 1, index * array->dims[depth] + i);
    }
    text_add(text, "]");
}

/* A file of a hundred bytes may hold 2^60 rows of nothing. */
static void add_array(Text *text, const Array *array, Style style)
{
    enum { MOST_EMPTY_LISTS = 4096 };
    int outer = 0;
    while (outer < array->rank && array->dims[outer])
        outer++;
    if (outer < array->rank && shape_count(outer, array->dims) > MOST_EMPTY_LISTS)
        text_add(text, "[]");
    else
        add_lists(text, array, style, 0, 0);
}

const char *array_text(Context *ctx, const Array *array)
{
    Text text = {ctx};
    add_array(&text, array, (Style){add_literal_element, true});
    return text_string(&text);
}

const char *array_json(Context *ctx, const Array *array)
{
    Text text = {ctx};
    text_format(&text, "{\"dtype\": \"%s\", \"shape\": %s, \"data\": ", type_name(array->type),
                shape_text(ctx, array->rank, array->dims));
    add_array(&text, array, (Style){add_json_element, false});
    text_add(&text, "}");
    return text_string(&text);
}
