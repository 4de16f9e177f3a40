/* Expands the text of a table's row: its parameters, $macros such as types, and @operations. */
#include "emit/printer/pattern.h"

#include "emit/printer/names.h"
#include "emit/printer/operation.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ARGUMENTS = 4 };

static Form related_form(Printer *printer, const Pattern *pattern, const char *word)
{
    Form form = pattern->site.form;
    if (same_text(word, "mask"))
        return mask_form_for(printer, form, pattern->site.lanes);
    if (same_text(word, "result"))
        return pattern->result;
    if (same_text(word, "signed"))
        return form_is_wide(form) ? TYPE_I64 : TYPE_I32;
    if (same_text(word, "compute"))
        return type_info[form].compute;
    if (same_text(word, "raw"))
        return type_info[form].raw;
    if (!same_text(word, "own") && !form_from_name(word, &form))
        fail(printer->ctx, NOWHERE, "internal: a table names the type '%s'", word);
    return form;
}

/* The pattern's site, as changed by a <type> if `*text` starts with one. */
static Site read_site(Printer *printer, const Pattern *pattern, const char **text)
{
    Site site = pattern->site;
    if (**text != '<')
        return site;
    size_t length = strcspn(*text, ">");
    char *word = copy_text(printer->ctx, *text + 1, length - 1);
    *text += length + 1;
    char *times = strchr(word, 'x');
    if (times) {
        site.lanes = (int)strtol(times + 1, NULL, 10);
        *times = '\0';
    }
    site.form = related_form(printer, pattern, word);
    site.space = same_text(word, "own") ? NULL : site.space;
    return site;
}

static const char *struct_type(Printer *printer, Site site)
{
    const char *key = format_text(printer->ctx, "struct %d %d", site.form, site.lanes);
    const char *name = helpers_find(&printer->helpers, key);
    if (name)
        return name;
    name = helper_name(printer, type_suffix(printer, site.form, site.lanes), site.lanes, 1, "");
    const char *text = is_pair(printer, site)
                           ? format_text(printer->ctx, "typedef struct {\n    %s lo, hi;\n} %s;\n",
                                         macro_text(printer, 'R', site), name)
                           : format_text(printer->ctx, "struct %s {\n    %s lane[%d];\n};\n", name,
                                         macro_text(printer, 'S', site), site.lanes);
    helpers_add(&printer->helpers, key, name, text);
    return name;
}

const char *type_text(Printer *printer, Site site)
{
    if (site.form != FORM_WIDE_MASK)
        site.form = type_info[site.form].compute;
    if (site.lanes == 1)
        return macro_text(printer, 'S', site);
    if (printer->dialect->layout == LAYOUT_ARRAYS || is_pair(printer, site))
        return struct_type(printer, site);
    return macro_text(printer, 'R', site);
}

const char *printer_scalar_type(Printer *printer, Type type)
{
    return type_text(printer, (Site){type, 1});
}

const char *printer_element_type(Printer *printer, Type stored)
{
    Type part = type_info[stored].kind == KIND_COMPLEX ? type_info[stored].compute : stored;
    return macro_text(printer, 'E', (Site){part, 1});
}

const char *macro_text(Printer *printer, char letter, Site site)
{
    if (letter == 'M')
        site.form = mask_form_for(printer, site.form, site.lanes);
    if (letter == 'V' || letter == 'M')
        return type_text(printer, site);
    if (letter == 'n')
        return format_text(printer->ctx, "%d", site.lanes);
    if (letter == 'P')
        return site.space ? format_text(printer->ctx, "__%s ", site.space) : "";
    const Row *row =
        table_find(&printer->table, (char[]){'$', letter, '\0'}, site.form, site.lanes);
    if (row)
        return expand(printer, &(Pattern){"", site}, row->text);
    if (letter == 'E')
        return type_info[site.form].c_name;
    fail(printer->ctx, NOWHERE, "internal: no table has $%c for %d lanes of %s", letter, site.lanes,
         form_name(site.form));
}

static const char *for_lane(Printer *printer, const Pattern *pattern, const char *text, int lane)
{
    Text numbered = {printer->ctx};
    for (; *text; text++) {
        if (*text == '#')
            text_format(&numbered, "%d", lane);
        else
            text_add_bytes(&numbered, text, 1);
    }
    return expand(printer, pattern, text_string(&numbered));
}

static Names for_lanes(Printer *printer, const Pattern *pattern, const char *text, int first,
                       int count)
{
    Names items = {0};
    for (int lane = first; lane < first + count; lane++) {
        const char *item = for_lane(printer, pattern, text, lane);
        PUSH(printer->ctx, items, item);
    }
    return items;
}

static const char *register_of(Printer *printer, Site site, Names lanes)
{
    EACH (lane, lanes)
        *lane = printer->apply(printer, "listed", site, lane);
    const char *list = join_names(printer->ctx, lanes, ", ");
    return printer->apply(printer, "set", site, &list);
}

static const char *vector_of_lanes(Printer *printer, const Pattern *pattern, Site site,
                                   const char *text)
{
    site.form = type_info[site.form].compute;
    if (!is_pair(printer, site))
        return register_of(printer, site, for_lanes(printer, pattern, text, 0, site.lanes));
    const char *halves[2];
    for (int i = 0, count = site.lanes / 2; i < 2; i++)
        halves[i] = register_of(printer, site, for_lanes(printer, pattern, text, i * count, count));
    return printer->apply(printer, "join", site, halves);
}

/* "x + i + 1" gives "x[i + 1]". */
static const char *element_at(Context *ctx, const char *pointer)
{
    const char *end = pointer;
    while (*end && !starts_with(end, " + "))
        end = skip_unit(end);
    const char *base =
        parenthesise(ctx, copy_text(ctx, pointer, (size_t)(end - pointer)), BINDS_ATOM);
    return format_text(ctx, "%s[%s]", base, *end ? unparenthesised(ctx, end + 3) : "0");
}

static const char *expand_call(Printer *printer, const Pattern *pattern, const char *name,
                               Site site, const char *inside)
{
    if (same_text(name, "lanes"))
        return vector_of_lanes(printer, pattern, site, inside);
    if (same_text(name, "each"))
        return join_names(printer->ctx, for_lanes(printer, pattern, inside, 0, site.lanes),
                          "\n    ");
    if (same_text(name, "at"))
        return element_at(printer->ctx, expand(printer, pattern, inside));
    if (same_text(name, "include")) {
        if (!names_have(printer->headers, inside))
            PUSH(printer->lasting, printer->headers, copy_string(printer->lasting, inside));
        return "";
    }
    const char *args[MOST_ARGUMENTS] = {0};
    for (int count = 0; *inside && count < MOST_ARGUMENTS; count++) {
        const char *end = inside;
        while (*end && *end != ',')
            end = skip_unit(end);
        args[count] =
            expand(printer, pattern, copy_text(printer->ctx, inside, (size_t)(end - inside)));
        inside = end + strspn(end, ", ");
    }
    return printer->apply(printer, name, site, args);
}

/* Each of these three adds what `text` starts with, and gives the rest. */
static const char *add_operation(Printer *printer, const Pattern *pattern, Text *out,
                                 const char *text)
{
    Context *ctx = printer->ctx;
    bool is_scalar = text[1] == '@';
    text += 1 + is_scalar;
    size_t length = strcspn(text, "<(");
    const char *name =
        expand(printer, &(Pattern){pattern->operation}, copy_text(ctx, text, length));
    text += length;
    Site site = read_site(printer, pattern, &text);
    site.lanes = is_scalar ? 1 : site.lanes;
    const char *rest = skip_unit(text);
    const char *inside = copy_text(ctx, text + 1, (size_t)(rest - text) - 2);
    add_operand(out, expand_call(printer, pattern, name, site, inside), rest);
    return rest;
}

static const char *add_macro(Printer *printer, const Pattern *pattern, Text *out, const char *text)
{
    const char *rest = text + 2;
    if (text[1] == 'o')
        text_add(out, pattern->operation);
    else
        text_add(out, macro_text(printer, text[1], read_site(printer, pattern, &rest)));
    return rest;
}

static const char *add_word(const Pattern *pattern, Text *out, const char *text)
{
    const char *rest = text + word_length(text);
    size_t length = rest > text ? (size_t)(rest - text) : 1;
    for (int i = 0; i < pattern->count; i++) {
        if (strncmp(pattern->names[i], text, length) == 0 && !pattern->names[i][length]) {
            add_operand(out, pattern->args[i], rest);
            return rest;
        }
    }
    text_add_bytes(out, text, length);
    return text + length;
}

const char *expand(Printer *printer, const Pattern *pattern, const char *text)
{
    Text out = {printer->ctx};
    while (*text) {
        if (*text == '@')
            text = add_operation(printer, pattern, &out, text);
        else if (*text == '$')
            text = add_macro(printer, pattern, &out, text);
        else
            text = add_word(pattern, &out, text);
    }
    return text_string(&out);
}
