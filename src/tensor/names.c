/* Chooses among the arrays of a file that holds them by name. */
#include "base/text.h"
#include "tensor/formats.h"

enum { NAMES_SHOWN = 8 };

static const char *list_some(Context *ctx, Names names)
{
    int others = names.count - NAMES_SHOWN;
    if (others <= 0)
        return format_text(ctx, "it holds %s", join_names(ctx, names, ", "));
    names.count = NAMES_SHOWN;
    return format_text(ctx, "it holds %s and %d more", join_names(ctx, names, ", "), others);
}

const char *choose_name(Context *ctx, const char *path, const char *noun, Names names,
                        const char *name, const char *wanted)
{
    const char *first_choice = name ? name : wanted;
    if (first_choice && names_have(names, first_choice))
        return first_choice;
    if (names.count == 0)
        fail(ctx, NOWHERE, "%s holds no %s", path, noun);
    if (name) {
        const char *note =
            format_text(ctx, "%s%s", list_some(ctx, names), suggestion(ctx, name, names));
        fail_with_note(ctx, NOWHERE, note, "%s has no %s '%s'", path, noun, name);
    }
    if (names.count > 1)
        fail_with_note(ctx, NOWHERE, list_some(ctx, names),
                       "%s holds %d %ss: choose one as %s:NAME", path, names.count, noun, path);
    return names.items[0];
}
