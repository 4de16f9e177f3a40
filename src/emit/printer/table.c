/* Reads the tables of operations. */
#include "emit/printer/table.h"

#include "base/template.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define BIT(name) (1u << TYPE_##name)

static const struct {
    const char *name;
    unsigned forms;
} classes[] = {
    {"float", BIT(F32) | BIT(F64)},
    {"int32", BIT(I32) | BIT(U32)},
    {"int64", BIT(I64) | BIT(U64)},
    {"signed", BIT(I32) | BIT(I64)},
    {"unsigned", BIT(U32) | BIT(U64)},
    {"integer", BIT(I32) | BIT(U32) | BIT(I64) | BIT(U64)},
    {"number", BIT(I32) | BIT(U32) | BIT(I64) | BIT(U64) | BIT(F32) | BIT(F64)},
    {"narrow_integer", BIT(I8) | BIT(U8) | BIT(I16) | BIT(U16)},
    {"narrow_float", BIT(F16) | BIT(BF16) | BIT(F8E4M3) | BIT(F8E5M2)},
    {"mask", BIT(BOOL) | 1u << FORM_WIDE_MASK},
    {"any", ~0u},
};

const char *form_name(Form form)
{
    return form == FORM_WIDE_MASK ? "m64" : type_info[form].name;
}

bool form_from_name(const char *name, Form *form)
{
    for (*form = 0; *form < FORM_COUNT; ++*form)
        if (same_text(name, form_name(*form)))
            return true;
    return false;
}

bool form_is_wide(Form form)
{
    return form == FORM_WIDE_MASK || (form < TYPE_COUNT && type_info[form].bytes == 8);
}

typedef struct Reader {
    Context *ctx;
    const char *file;
    const char *rest;
    Row section; /* what the rows from here on have in common */
} Reader;

static _Noreturn void fail_to_read(const Reader *reader, const char *text)
{
    fail(reader->ctx, NOWHERE, "internal: %s makes no sense at '%s'", reader->file, text);
}

static char *next_line(Reader *reader)
{
    size_t length = strcspn(reader->rest, "\n");
    char *line = copy_text(reader->ctx, reader->rest, length);
    reader->rest += length + (reader->rest[length] == '\n');
    if (length == 0 || line[length - 1] != '\\')
        return line;
    line[length - 1] = '\0';
    reader->rest += strspn(reader->rest, " ");
    return format_text(reader->ctx, "%s%s", line, next_line(reader));
}

static const char *read_body(Reader *reader)
{
    Text body = {reader->ctx};
    for (const char *line = next_line(reader); !same_text(line, "}"); line = next_line(reader)) {
        if (!*reader->rest)
            fail_to_read(reader, line);
        text_format(&body, "%s\n", line);
    }
    return text_string(&body);
}

static unsigned forms_named(const Reader *reader, const char *word)
{
    for (int i = 0; i < COUNT_OF(classes); i++)
        if (same_text(word, classes[i].name))
            return classes[i].forms;
    Form form;
    if (!form_from_name(word, &form))
        fail_to_read(reader, word);
    return 1u << form;
}

static void read_section(Reader *reader, char *line)
{
    reader->section.is_lanewise = same_text(line, "[lanewise]");
    reader->section.is_words = same_text(line, "[words]");
    reader->section.lanes = 0;
    for (char *word; (word = strtok_r(line, "[ ]", &line));) {
        unsigned lanes = (unsigned)strtoul(word, NULL, 10);
        reader->section.lanes |= lanes ? lanes : ~0u;
    }
}

static void add_row(Context *ctx, Table *table, const char *name, const Row *row)
{
    Row *copy = duplicate(ctx, row, sizeof *row);
    Row *last = map_get_named(&table->rows, name);
    if (!last) {
        map_put_named(ctx, &table->rows, name, copy);
        return;
    }
    while (last->next)
        last = last->next;
    last->next = copy;
}

static void read_row(Reader *reader, Table *table, char *line)
{
    char *forms = strchr(line, '<');
    char *tail = forms ? strstr(forms, "> ") : NULL;
    if (!tail)
        fail_to_read(reader, line);
    *forms++ = '\0';
    *tail = '\0';
    tail += 2;

    Row row = reader->section;
    for (char *word; (word = strtok_r(forms, " ", &forms));)
        row.forms |= forms_named(reader, word);
    static const char marks[] = {
        [ROW_IN_PLACE] = '=', [ROW_EXPRESSION] = ':', [ROW_BODY] = '{', [ROW_LIBRARY] = '-'};
    const char *mark = memchr(marks, *tail, sizeof marks);
    if (!mark)
        fail_to_read(reader, tail);
    row.kind = (RowKind)(mark - marks);
    tail += strcspn(tail, " ");
    row.text = row.kind == ROW_BODY ? read_body(reader) : tail + strspn(tail, " ");
    for (char *name; (name = strtok_r(line, ", ", &line));)
        add_row(reader->ctx, table, name, &row);
}

void table_load(Context *ctx, Table *table, const char *name)
{
    Reader reader = {ctx, format_text(ctx, "tables/%s.table", name)};
    reader.rest = template_text(ctx, reader.file);
    reader.section.is_fallback = same_text(name, "fallback");
    while (*reader.rest) {
        char *line = next_line(&reader);
        if (*line == '[')
            read_section(&reader, line);
        else if (*line && *line != '#')
            read_row(&reader, table, line);
    }
}

const Row *table_find(const Table *table, const char *name, Form form, int lanes)
{
    const Row *row = map_get_named(&table->rows, name);
    while (row && !(row->forms >> form & 1 && row->lanes & (unsigned)lanes))
        row = row->next;
    return row;
}
