/* What the commands print: errors, warnings, tables and JSON. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

#define BOLD "\033[1m"
#define RED "\033[1;31m"
#define YELLOW "\033[1;33m"
#define PLAIN "\033[0m"

bool is_terminal(FILE *stream)
{
    return isatty(fileno(stream)) && !same_text(getenv("TERM"), "dumb");
}

static void print_coloured(FILE *stream, const char *colour, const char *text)
{
    const char *refusal = getenv("NO_COLOR");
    if (*colour && is_terminal(stream) && !(refusal && *refusal))
        fprintf(stream, "%s%s" PLAIN, colour, text);
    else
        fputs(text, stream);
}

/* Messages quote files, whose control characters a terminal would obey. */
static char *make_printable(char *text)
{
    for (char *c = text; *c; c++)
        if (iscntrl((unsigned char)*c) && *c != '\n' && *c != '\t')
            *c = '?';
    return text;
}

typedef struct Wording {
    Diagnostic diagnostic;
    const char *text;
} Wording;

static void word_diagnostic(Context *ctx, void *data)
{
    Wording *wording = data;
    wording->text = make_printable(copy_string(ctx, diagnostic_text(ctx, &wording->diagnostic)));
}

void print_diagnostic(Context *ctx, const Diagnostic *diagnostic)
{
    static const char label[] = "error:";
    Wording wording = {*diagnostic};
    fflush(stdout);
    /* The error may be that memory ran out. */
    const char *mark =
        context_try(ctx, word_diagnostic, &wording) ? strstr(wording.text, label) : NULL;
    if (!mark) {
        fprintf(stderr, "kiln: %s %s\n", label, wording.diagnostic.message);
        return;
    }
    fprintf(stderr, "%.*s", (int)(mark - wording.text), wording.text);
    print_coloured(stderr, RED, label);
    fputs(mark + strlen(label), stderr);
}

void warn(const char *format, ...)
{
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fputs("kiln: ", stderr);
    print_coloured(stderr, YELLOW, "warning: ");
    fprintf(stderr, "%s\n", make_printable(message));
}

void print_json(Context *ctx, json_t *value)
{
    if (!value)
        fail(ctx, NOWHERE, "cannot express the result in JSON");
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15) | JSON_ENCODE_ANY);
    putchar('\n');
    json_decref(value);
}

void table_add(Context *ctx, Table *table, const char *const *cells)
{
    Names row = {0};
    for (; *cells; cells++)
        PUSH(ctx, row, *cells);
    PUSH(ctx, *table, row);
}

static const char *row_text(Context *ctx, Names row, Integers widths)
{
    Text line = {ctx};
    for (int i = 0; i < row.count && i < widths.count; i++)
        text_format(&line, "%-*s  ", (int)widths.items[i], row.items[i]);
    while (line.length && line.bytes[line.length - 1] == ' ')
        line.bytes[--line.length] = '\0';
    return text_string(&line);
}

void print_table(Context *ctx, Table table)
{
    Integers widths = {0};
    EACH (row, table) {
        for (int i = 0; i < row->count; i++) {
            int64_t width = (int64_t)strlen(row->items[i]);
            if (i == widths.count)
                PUSH(ctx, widths, width);
            else if (width > widths.items[i])
                widths.items[i] = width;
        }
    }
    EACH (row, table) {
        print_coloured(stdout, row == table.items ? BOLD : "", row_text(ctx, *row, widths));
        putchar('\n');
    }
}
