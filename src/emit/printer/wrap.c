/* Breaks a statement into lines: at its loosest operators first, and else inside its brackets. */
#include "emit/printer.h"
#include "emit/printer/syntax.h"

#include <stdarg.h>
#include <string.h>

enum { LINE_WIDTH = 100, INDENT = 4, DEEPEST_INDENT = 72 };

/* Limits on trying each way to break inside brackets, which multiplies the work at each level. */
enum { DEEPEST_TRIAL = 3, WIDEST_TRIAL = 8 * LINE_WIDTH };

typedef struct Span {
    const char *start, *end;
} Span;

typedef struct Page {
    Text *out; /* NULL in a trial, which only counts lines */
    int column;
    int margin; /* where the current line's text began */
    int lines;
    int trials; /* of the ways to break inside brackets, that enclose this point */
} Page;

static int width_of(Span span)
{
    return (int)(span.end - span.start);
}

static void put(Page *page, Span span)
{
    if (page->out)
        text_add_bytes(page->out, span.start, (size_t)width_of(span));
    page->column += width_of(span);
}

static void new_line(Page *page, int indent)
{
    page->column = page->margin = indent < DEEPEST_INDENT ? indent : DEEPEST_INDENT;
    page->lines++;
    if (!page->out)
        return;
    while (page->out->length && page->out->bytes[page->out->length - 1] == ' ')
        page->out->length--;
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
    *separator = 0;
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

/* How the inside of brackets is broken:
 *
 *     store(y + i,               store(                      store(y + i, add(
 *           add(a, b));              y + i, add(a, b));          a, b));                 */
typedef enum Way { WAY_ALIGNED, WAY_BELOW, WAY_HANGING, WAY_COUNT } Way;

static Span last_operand(Span inside)
{
    int separator;
    for (Span piece = first_piece(inside, BINDS_LIST, &separator); separator;
         piece = first_piece(inside, BINDS_LIST, &separator))
        inside.start = piece.end + separator;
    return inside;
}

static bool is_possible(const Page *page, Span inside, int reserve, Way way)
{
    bool is_near_margin = page->column <= page->margin + 2 * INDENT;
    if (way == WAY_ALIGNED)
        return is_near_margin || page->column + widest_piece(inside, reserve) <= LINE_WIDTH;
    if (way == WAY_BELOW)
        return !is_near_margin;
    Span last = last_operand(inside);
    const char *bracket = memchr(last.start, '(', (size_t)width_of(last));
    return bracket && bracket > last.start && skip_unit(bracket) == last.end &&
           loosest_in(last) == BINDS_ATOM && page->column + (bracket - inside.start) < LINE_WIDTH;
}

static void lay_out_inside(Page *page, Span inside, int reserve, Way way)
{
    if (way == WAY_BELOW)
        new_line(page, page->margin + INDENT);
    if (way == WAY_HANGING) {
        Span last = last_operand(inside);
        put(page, (Span){inside.start, last.start});
        inside = last;
    }
    lay_out(page, inside, page->column, reserve);
}

/* The first of the ways that take the fewest lines. */
static Way best_way(const Page *page, Span inside, int reserve)
{
    Way best = WAY_COUNT;
    int fewest = 0;
    for (Way way = 0; way < WAY_COUNT; way++) {
        if (!is_possible(page, inside, reserve, way))
            continue;
        if (page->trials >= DEEPEST_TRIAL || width_of(inside) > WIDEST_TRIAL)
            return way;
        Page trial = {NULL, page->column, page->margin, .trials = page->trials + 1};
        lay_out_inside(&trial, inside, reserve, way);
        if (best == WAY_COUNT || trial.lines < fewest) {
            best = way;
            fewest = trial.lines;
        }
        if (fewest <= 1)
            break;
    }
    return best;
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
    lay_out_inside(page, inside, reserve, best_way(page, inside, reserve));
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
    const char *line = format_list(out->ctx, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);

    Page page = {out, depth * INDENT, depth * INDENT};
    text_format(out, "%*s", length ? page.column : 0, "");
    if (*line == '#' || strchr(line, '\n') || strstr(line, "/*"))
        text_add(out, line);
    else
        lay_out(&page, (Span){line, line + length}, page.column + INDENT, 0);
    text_add(out, "\n");
}
