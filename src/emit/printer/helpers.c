/* Keeps a section's helpers, and puts them in order. */
#include "emit/printer/helpers.h"

#include "base/text.h"

#include <string.h>

const char *helpers_find(const Helpers *helpers, const char *key)
{
    return map_get_named(&helpers->by_key, key);
}

void helpers_note(Helpers *helpers, const char *key, const char *name)
{
    Context *ctx = helpers->ctx;
    map_put_named(ctx, &helpers->by_key, copy_string(ctx, key), (void *)name);
}

static int level_of(const Helpers *helpers, const char *text)
{
    int level = 0;
    while (*text) {
        size_t length = word_length(text);
        const Helper *callee =
            length ? map_get_named(&helpers->by_name, copy_text(helpers->ctx, text, length)) : NULL;
        if (callee && callee->level >= level)
            level = callee->level + 1;
        text += length ? length : 1;
    }
    return level;
}

void helpers_add(Helpers *helpers, const char *key, const char *name, const char *text)
{
    Context *ctx = helpers->ctx;
    Helper *helper = NEW(ctx, Helper);
    *helper = (Helper){name, copy_string(ctx, text), level_of(helpers, text)};
    helpers_note(helpers, key, name);
    map_put_named(ctx, &helpers->by_name, name, helper);
    PUSH(ctx, helpers->waiting, helper);
}

static int compare_helpers(const void *left, const void *right)
{
    const Helper *a = *(const Helper *const *)left;
    const Helper *b = *(const Helper *const *)right;
    return a->level != b->level ? a->level - b->level : strcmp(a->name, b->name);
}

const char *helpers_take(Helpers *helpers)
{
    Text out = {helpers->ctx};
    SORT(helpers->waiting, compare_helpers);
    EACH (helper, helpers->waiting)
        text_format(&out, "%s\n", (*helper)->text);
    helpers->waiting.count = 0;
    return text_string(&out);
}
