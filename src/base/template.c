/* Finds a built-in file by name. */
#include "base/template.h"

const char *template_text(Context *ctx, const char *name)
{
    for (const Source *source = templates; source->name; source++)
        if (same_text(source->name, name))
            return source->text;
    fail(ctx, NOWHERE, "internal: no template is named '%s'", name);
}
