/* Breaks a statement into lines: at its loosest operators first, and else inside its brackets. */
#include "emit/printer.h"
#include "emit/printer/syntax.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LINE_WIDTH = 100, INDENT = 4, DEEPEST_INDENT = 72 };

/* Limits on trying both ways to break inside brackets, which doubles the work at each level. */
enum { DEEPEST_TRIAL = 3, WIDEST_TRIAL = 8 * LINE_WIDTH };

typedef struct Span {
    const char *start, *end;
} Span;

typedef struct Page {
    Text *out;
    int column;
    int margin; /* where the current line's text began */
    int lines;
    int trials; /* of both ways to break inside brackets, that enclose this point */
} Page;

static int width_of(Span span)
{
    return (int)(span.end - span.start);
}

static void put(Page *page, Span span)
{
    text_add_bytes(page->out, span.start, (size_t)width_of(span));
    page->column += width_of(span);
}

static void new_line(Page *page, int indent)
{
    while (page->out->length && page->out->bytes[page->out->length - 1] == ' ')
        page->out->length--;
    page->column = page->margin = indent < DEEPEST_INDENT ? indent : DEEPEST_INDENT;
    page->lines++;
    text_format(page->out, "\n%*s", page->column, "");
}

static Precedence loosest_in(Span span)
{
    Precedence loosest = BINDS_ATOM;
    for (const char *c = span.start; c < span.end; c = skip_unit(c)) {
        int length;
        Precedence here = separator_at(c, &length);
        loosest = here < loosest ? here : loosest;
    }
    return loosest;
}

/* The first operand of an operator of this precedence, and the separator's length. */
static Span first_piece(Span span, Precedence precedence, int *separator)
{
    const char *c = span.start;
    while (c < span.end && (precedence == BINDS_ATOM || separator_at(c, separator) != precedence))
        c = skip_unit(c);
    if (c >= span.end)
        *separator = 0;
    return (Span){span.start, c < span.end ? c : span.end};
}

/* The width of the widest operand of the loosest operator, with what follows it on its line. */
static int widest_piece(Span span, int reserve)
{
    Precedence precedence = loosest_in(span);
    int widest = 0;
    while (span.start < span.end) {
        int separator;
        Span piece = first_piece(span, precedence, &separator);
        int width = width_of(piece) + (separator ? separator - 1 : reserve);
        widest = width > widest ? width : widest;
        span.start = piece.end + separator;
    }
    return widest;
}

static void lay_out(Page *page, Span span, int indent, int reserve);

static void lay_out_pieces(Page *page, Span span, Precedence precedence, int indent, int reserve)
{
    bool was_broken = false;
    for (const char *start = span.start; span.start < span.end;) {
        int separator;
        Span piece = first_piece(span, precedence, &separator);
        int after = separator ? separator - 1 : reserve;
        int needed = width_of(piece) + after;
        /* An assigned value that will be broken anyway may as well start beside its name. */
        bool stays = precedence == BINDS_ASSIGNMENT && indent + needed > LINE_WIDTH &&
                     page->column < LINE_WIDTH / 2;
        if (piece.start > start && !stays && (was_broken || page->column + needed > LINE_WIDTH))
            new_line(page, indent);
        int lines = page->lines;
        lay_out(page, piece, precedence == BINDS_ASSIGNMENT ? indent : indent + INDENT, after);
        was_broken = page->lines > lines;
        put(page, (Span){piece.end, piece.end + separator});
        span.start = piece.end + separator;
    }
}

/* How many lines a group's inside takes, on this line or from the next. */
static int lines_taken(const Page *page, Span inside, int reserve, bool breaks_first)
{
    Text scrap = {page->out->ctx};
    Page trial = {&scrap, page->column, page->margin, .trials = page->trials + 1};
    if (breaks_first)
        new_line(&trial, page->margin + INDENT);
    lay_out(&trial, inside, trial.column, reserve);
    return trial.lines;
}

/* Operands line up after the bracket, unless they then overflow or take more lines. */
static bool breaks_after_bracket(const Page *page, Span inside, int reserve)
{
    if (page->column <= page->margin + 2 * INDENT)
        return false;
    if (page->column + widest_piece(inside, reserve) > LINE_WIDTH)
        return true;
    return page->trials < DEEPEST_TRIAL && width_of(inside) <= WIDEST_TRIAL &&
           lines_taken(page, inside, reserve, true) < lines_taken(page, inside, reserve, false);
}

static void lay_out_brackets(Page *page, Span span, int reserve)
{
    Span group = {span.start, span.start};
    for (const char *c = span.start; c < span.end; c = skip_unit(c)) {
        Span unit = {c, skip_unit(c)};
        bool is_closed = unit.end <= span.end && strchr(")]}", unit.end[-1]);
        if (strchr("([{", *c) && is_closed && width_of(unit) > width_of(group))
            group = unit;
    }
    if (width_of(group) <= 2) {
        put(page, span);
        return;
    }
    Span inside = {group.start + 1, group.end - 1};
    Span tail = {inside.end, span.end};
    reserve += width_of(tail);
    put(page, (Span){span.start, inside.start});
    if (breaks_after_bracket(page, inside, reserve))
        new_line(page, page->margin + INDENT);
    lay_out(page, inside, page->column, reserve);
    put(page, tail);
}

/* Further lines start at `indent`, and `reserve` characters will follow on the last. */
static void lay_out(Page *page, Span span, int indent, int reserve)
{
    if (page->column + width_of(span) + reserve <= LINE_WIDTH) {
        put(page, span);
        return;
    }
    Precedence precedence = loosest_in(span);
    if (precedence == BINDS_ATOM)
        lay_out_brackets(page, span, reserve);
    else
        lay_out_pieces(page, span, precedence, indent, reserve);
}

void print_line(Text *out, int depth, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *line = allocate(out->ctx, 1, length + 1);
    va_start(arguments, format);
    vsnprintf(line, length + 1, format, arguments);
    va_end(arguments);

    Page page = {out, depth * INDENT, depth * INDENT};
    text_format(out, "%*s", length ? page.column : 0, "");
    if (*line == '#' || strchr(line, '\n') || strstr(line, "/*"))
        text_add(out, line);
    else
        lay_out(&page, (Span){line, line + length}, page.column + INDENT, 0);
    text_add(out, "\n");
}
