/* JSON values that a context owns, and that hold any text. */
#include "base/json.h"

#include "base/utf8.h"

static void release(void *value)
{
    json_decref(value);
}

json_t *json_owned(Context *ctx, json_t *value)
{
    context_defer(ctx, release, value);
    return value;
}

json_t *json_text(Context *ctx, const char *text)
{
    return json_string(utf8_text(ctx, text));
}

json_t *json_names(Context *ctx, Names names)
{
    json_t *list = json_array();
    EACH (name, names)
        json_array_append_new(list, json_text(ctx, *name));
    return list;
}
