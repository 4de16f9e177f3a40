/* Line endings and stray bytes are settled here, once, because source is echoed into messages, JSON
 * and generated files. */
#include "lang/source.h"

#include "base/text.h"
#include "base/utf8.h"

typedef enum Place { IN_CODE, IN_QUOTES, AFTER_BACKSLASH, IN_COMMENT } Place;

static Place place_after(Place place, char c)
{
    if (c == '\n' || c == '\r')
        return IN_CODE;
    if (place == IN_CODE)
        return c == '#' ? IN_COMMENT : c == '"' ? IN_QUOTES : IN_CODE;
    if (place == IN_QUOTES)
        return c == '\\' ? AFTER_BACKSLASH : c == '"' ? IN_CODE : IN_QUOTES;
    return place == AFTER_BACKSLASH ? IN_QUOTES : IN_COMMENT;
}

static Place add_valid_text(Text *plain, Place place, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        place = place_after(place, text[i]);
        if (text[i] != '\r')
            text_add_bytes(plain, text + i, 1);
        else if (i + 1 == length || text[i + 1] != '\n')
            text_add(plain, "\n");
    }
    return place;
}

const Source *plain_source(Context *ctx, const Source *saved)
{
    Text plain = {ctx};
    Place place = IN_CODE;
    const char *end = saved->text + saved->length, *refused = NULL;
    int refused_offset = 0;
    for (const char *at = saved->text + mark_length(saved->text, saved->length); at < end; at++) {
        size_t span = utf8_span(at, (size_t)(end - at));
        place = add_valid_text(&plain, place, at, span);
        at += span;
        if (at == end)
            break;
        if (place != IN_COMMENT && !refused) {
            refused = at;
            refused_offset = (int)plain.length;
        }
        text_add(&plain, REPLACEMENT_CHARACTER);
    }
    Source *source = NEW(ctx, Source);
    *source = (Source){saved->name, text_string(&plain), plain.length};
    if (refused)
        fail_with_note(ctx, (Position){source, refused_offset},
                       "save the file as UTF-8; only a comment may hold other bytes",
                       "byte 0x%02X is not UTF-8 text", (unsigned char)*refused);
    return source;
}
