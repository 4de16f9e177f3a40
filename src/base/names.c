/* Names: lists of them, and finding one that is not taken. */
#include "base/text.h"

#include <ctype.h>
#include <string.h>

bool is_word_letter(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

size_t word_length(const char *text)
{
    size_t length = 0;
    while (is_word_letter(text[length]))
        length++;
    return length;
}

bool is_identifier(const char *name)
{
    return name[0] && !isdigit((unsigned char)name[0]) && !name[word_length(name)];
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
