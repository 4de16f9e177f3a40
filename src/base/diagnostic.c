/* Positions in a source, and errors as they are printed. */
#include "base/text.h"

#include <ctype.h>

enum { QUOTED_MARGIN = 100 };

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

const char *position_text(Context *ctx, Position position)
{
    return format_text(ctx, "%s:%d:%d", position.source->name, position_line(position),
                       position_column(position));
}

/* A very long line is cut to the part around the caret. */
static void quote_line(Text *text, Position position)
{
    const char *source = position.source->text;
    int start = line_start(position);
    if (position.offset - start > QUOTED_MARGIN)
        start = position.offset - QUOTED_MARGIN;
    int limit = (int)position.source->length;
    if (limit - position.offset > QUOTED_MARGIN)
        limit = position.offset + QUOTED_MARGIN;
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
