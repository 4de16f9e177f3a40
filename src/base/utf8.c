/* Stray bytes in UTF-8. Jansson is the judge, so whatever passes here can go into JSON. */
#include "base/utf8.h"

#include <jansson.h>
#include <string.h>

#include "base/text.h"

enum { LONGEST_CHARACTER = 4 };

/* Of the character that the bytes start with, or 0. */
static size_t character_length(const char *bytes, size_t available)
{
    if ((unsigned char)*bytes < 0x80)
        return *bytes != '\0';
    for (size_t length = 2; length <= LONGEST_CHARACTER && length <= available; length++) {
        json_t *character = json_stringn(bytes, length);
        if (character) {
            json_decref(character);
            return length;
        }
    }
    return 0;
}

size_t utf8_span(const char *bytes, size_t length)
{
    size_t span = 0;
    for (size_t step = 1; step && span < length; span += step)
        step = character_length(bytes + span, length - span);
    return span;
}

const char *utf8_text(Context *ctx, const char *text)
{
    Text valid = {ctx};
    for (const char *end = text + strlen(text); text < end;) {
        size_t span = utf8_span(text, (size_t)(end - text));
        text_add_bytes(&valid, text, span);
        text += span;
        if (text < end) {
            text_add(&valid, REPLACEMENT_CHARACTER);
            text++;
        }
    }
    return text_string(&valid);
}

size_t mark_length(const char *bytes, size_t length)
{
    return length >= 3 && memcmp(bytes, "\uFEFF", 3) == 0 ? 3 : 0;
}
