/* Text as editors save it, made into one form. */
#include "base/encoding.h"

#include <string.h>

#include "base/text.h"

/* Of the UTF-8 character that the bytes start with, or 0. */
static size_t character_length(const unsigned char *bytes, size_t available)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8 || length > available)
        return 0;
    uint32_t code = bytes[0] & (0x7F >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3F);
    }
    bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code >= least[length] && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

/* Gives the number of bytes used. */
static size_t add_character(Text *text, const char *bytes, size_t available)
{
    size_t length = character_length((const unsigned char *)bytes, available);
    if (length)
        text_add_bytes(text, bytes, length);
    else
        text_format(text, "%c%c", 0xC0 | (unsigned char)*bytes >> 6, 0x80 | (*bytes & 0x3F));
    return length ? length : 1;
}

const char *utf8_text(Context *ctx, const char *text)
{
    Text valid = {ctx};
    for (size_t i = 0, length = strlen(text); i < length;)
        i += add_character(&valid, text + i, length - i);
    return text_string(&valid);
}

size_t mark_length(const char *bytes, size_t length)
{
    return length >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

/* With no mark, half of the first character is zero. */
void refuse_wide_text(Context *ctx, const Source *saved)
{
    const char *start = saved->text;
    if (saved->length >= 2 && (!start[0] || !start[1] || memcmp(start, "\xFF\xFE", 2) == 0 ||
                               memcmp(start, "\xFE\xFF", 2) == 0))
        fail(ctx, NOWHERE, "%s is in UTF-16, or is not text; save it as UTF-8", saved->name);
}

const Source *plain_source(Context *ctx, const Source *saved)
{
    refuse_wide_text(ctx, saved);
    Text plain = {ctx};
    const char *end = saved->text + saved->length;
    for (const char *at = saved->text + mark_length(saved->text, saved->length); at < end;) {
        if (*at == '\r') {
            text_add(&plain, "\n");
            at += at + 1 < end && at[1] == '\n' ? 2 : 1;
        } else {
            at += add_character(&plain, at, (size_t)(end - at));
        }
    }
    Source source = {saved->name, text_string(&plain), plain.length};
    return duplicate(ctx, &source, sizeof source);
}
