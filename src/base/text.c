/* A growing text, and the wording of diagnostics. */
#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 64, QUOTED_MARGIN = 100 };

static char *reserve(Text *text, size_t more)
{
    if (text->length + more >= text->capacity) {
        text->capacity = 2 * (text->length + more) + 32;
        char *larger = allocate(text->ctx, 1, text->capacity);
        text->bytes = text->length ? memcpy(larger, text->bytes, text->length) : larger;
    }
    return text->bytes + text->length;
}

void text_add_bytes(Text *text, const char *bytes, size_t length)
{
    char *end = reserve(text, length);
    if (length)
        memcpy(end, bytes, length);
    end[length] = '\0';
    text->length += length;
}

void text_add(Text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

void text_format(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *end = reserve(text, length);
    va_start(arguments, format);
    vsnprintf(end, length + 1, format, arguments);
    va_end(arguments);
    text->length += length;
}

const char *text_string(const Text *text)
{
    return text->bytes ? text->bytes : "";
}

bool is_identifier(const char *name)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    return name[0] && !isdigit((unsigned char)name[0]) && !name[strspn(name, letters)];
}

bool names_have(Names names, const char *name)
{
    EACH (item, names)
        if (same_text(*item, name))
            return true;
    return false;
}

void names_add_once(Context *ctx, Names *names, const char *name)
{
    if (!names_have(*names, name))
        PUSH(ctx, *names, name);
}

const char *trim_text(Context *ctx, const char *text, size_t length)
{
    for (; length && isspace((unsigned char)*text); length--)
        text++;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return copy_text(ctx, text, length);
}

Names split_text(Context *ctx, const char *text, char separator)
{
    Names parts = {0};
    for (const char *end; text; text = *end ? end + 1 : NULL) {
        end = text + strcspn(text, (char[]){separator, '\0'});
        PUSH(ctx, parts, trim_text(ctx, text, (size_t)(end - text)));
    }
    return parts;
}

const char *join_names(Context *ctx, Names names, const char *separator)
{
    Text text = {ctx};
    for (int i = 0; i < names.count; i++) {
        text_add(&text, i ? separator : "");
        text_add(&text, names.items[i]);
    }
    return text_string(&text);
}

const char *set_text(Context *ctx, unsigned bits, const char *const *names, int count)
{
    Names members = {0};
    for (int i = 0; i < count; i++)
        if (bits >> i & 1)
            PUSH(ctx, members, names[i]);
    return join_names(ctx, members, ",");
}

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, changes and swaps of neighbours, with case ignored. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            int best = smaller(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = smaller(best, cost[i - 1][j - 1] + differs);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

const char *nearest_name(const char *name, Names candidates)
{
    int length = (int)strnlen(name, LONGEST_NAME);
    int limit = (length + 1) / 3 + 1;
    const char *nearest = NULL;
    EACH (candidate, candidates) {
        int distance =
            edit_distance(name, length, *candidate, (int)strnlen(*candidate, LONGEST_NAME));
        if (distance < limit) {
            limit = distance;
            nearest = *candidate;
        }
    }
    return nearest;
}

const char *suggestion(Context *ctx, const char *name, Names candidates)
{
    const char *nearest = nearest_name(name, candidates);
    return nearest ? format_text(ctx, "; did you mean '%s'?", nearest) : "";
}

int position_line(Position position)
{
    int line = 1;
    for (int i = 0; position.source && i < position.offset; i++)
        line += position.source->text[i] == '\n';
    return line;
}

static bool starts_character(char byte)
{
    return ((unsigned char)byte & 0xC0) != 0x80;
}

static int line_start(Position position)
{
    int start = position.offset;
    while (start > 0 && position.source->text[start - 1] != '\n')
        start--;
    return start;
}

int position_column(Position position)
{
    int column = 1;
    for (int i = line_start(position); i < position.offset; i++)
        column += starts_character(position.source->text[i]);
    return column;
}

/* A very long line is cut to the part around the caret. */
static void quote_line(Text *text, Position position)
{
    const char *source = position.source->text;
    int start = line_start(position);
    if (position.offset - start > QUOTED_MARGIN)
        start = position.offset - QUOTED_MARGIN;
    int limit = smaller((int)position.source->length, position.offset + QUOTED_MARGIN);
    for (int i = start; i < limit && source[i] != '\n' && source[i] != '\r'; i++) {
        bool is_control = iscntrl((unsigned char)source[i]) && source[i] != '\t';
        text_add_bytes(text, is_control ? "?" : source + i, 1);
    }
    text_add(text, "\n");
    for (int i = start; i < position.offset; i++)
        if (starts_character(source[i]))
            text_add(text, source[i] == '\t' ? "\t" : " ");
    text_add(text, "^\n");
}

const char *diagnostic_text(Context *ctx, const Diagnostic *diagnostic)
{
    Text text = {ctx};
    Position position = diagnostic->position;
    if (position.source) {
        text_format(&text, "%s:%d:%d: error: %s\n", position.source->name, position_line(position),
                    position_column(position), diagnostic->message);
        quote_line(&text, position);
    } else {
        text_format(&text, "kiln: error: %s\n", diagnostic->message);
    }
    if (diagnostic->note[0])
        text_format(&text, "note: %s\n", diagnostic->note);
    return text_string(&text);
}

static const char *numbered(Context *ctx, const char *stem, const char *joint, int number)
{
    return number == 1 ? stem : format_text(ctx, "%s%s%d", stem, joint, number);
}

static bool is_taken(const Map *taken, const Map *more, const char *name)
{
    return map_get_named(taken, name) || (more && map_get_named(more, name));
}

/* One name may be wanted many thousand times, so the search is by halves. */
const char *vacant_name(Context *ctx, const char *wanted, const char *joint, const Map *taken,
                        const Map *more)
{
    int used = 0;
    int vacant = 1;
    for (; is_taken(taken, more, numbered(ctx, wanted, joint, vacant)); vacant *= 2)
        used = vacant;
    while (vacant - used > 1) {
        int middle = (used + vacant) / 2;
        if (is_taken(taken, more, numbered(ctx, wanted, joint, middle)))
            used = middle;
        else
            vacant = middle;
    }
    return numbered(ctx, wanted, joint, vacant);
}

const char *position_text(Context *ctx, Position position)
{
    return format_text(ctx, "%s:%d:%d", position.source->name, position_line(position),
                       position_column(position));
}
