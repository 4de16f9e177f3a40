/* Random loads whose tensors have other dimensions than the statement's ranges. */
#include "inventor.h"

const char *new_scalar_of(Inventor *inventor, Type type)
{
    const char *scalar = fresh_name(inventor, "s");
    PUSH(inventor->ctx, inventor->params,
         format_text(inventor->ctx, "%s: %s", scalar, type_name(type)));
    return scalar;
}

/* In these, @i and @N stand for the innermost index and its size, and @u for a window's index. */
static const struct {
    const char *dims, *subscripts, *window;
} accesses[] = {
    {"@N + 2", "@i + @u", "3"},
    {"@N + 2", "@i + 2 - @u", "3"},
    {"@N + 8", "@i + @u", "9"},
    {"2 * @N + 1", "2 * @i + @u", "3"},
    {"@N, 3", "@i, @u", "3"},
    {"@N, 4", "@i, @u", "4"},
    {"32 * @N", "32 * @i + @u", "32"},
    {"@N + 3", "@i + 3"},
    {"2 * @N", "2 * @i + 1"},
    {"2 * @N", "@N + @i"},
    {"@N, 3", "@i, 1"},
    {"cdiv(@N, 4)", "@i // 4"},
    {"cdiv(@N, 5), 5", "@i // 5, @i % 5"},
    {"cdiv(@N, 32), 32", "@i // 32, @i % 32"},
    {"16", "@i & 15"},
};

static const char *filled_in(Inventor *inventor, const char *form, const char *window)
{
    const Index *last = &inventor->indices[inventor->depth - 1];
    Text text = {inventor->ctx};
    for (; *form; form++) {
        if (*form != '@')
            text_add_bytes(&text, form, 1);
        else if (*++form == 'N')
            text_add(&text, inventor->sizes[last->axis]);
        else
            text_add(&text, *form == 'i' ? last->name : window);
    }
    return text_string(&text);
}

const char *invent_access(Inventor *inventor, Kind kind)
{
    static const char *const folds[] = {"sum", "sum", "max", "min"};
    Context *ctx = inventor->ctx;
    const char *name = fresh_name(inventor, "x"), *tap = fresh_name(inventor, "u");
    int choice = roll(inventor, COUNT_OF(accesses));
    const char *dims = filled_in(inventor, accesses[choice].dims, tap);
    const char *subscripts = filled_in(inventor, accesses[choice].subscripts, tap);
    if (inventor->depth > 1 && !one_in(inventor, 3)) {
        const Index *outer = &inventor->indices[roll(inventor, inventor->depth - 1)];
        const char *order = one_in(inventor, 4) ? "%2$s, %1$s" : "%1$s, %2$s";
        dims = format_text(ctx, order, inventor->sizes[outer->axis], dims);
        subscripts = format_text(ctx, order, outer->name, subscripts);
    }
    const char *type = type_name(type_of_kind(inventor, kind));
    PUSH(ctx, inventor->params, format_text(ctx, "%s: %s[%s]", name, type, dims));
    const char *load = format_text(ctx, "%s[%s]", name, subscripts);
    if (!accesses[choice].window)
        return load;
    return format_text(ctx, "%s(%s(%s < %s: (%s * (%s + 1))))", kind == KIND_FLOAT ? "" : type,
                       PICK(inventor, folds), tap, accesses[choice].window, load, tap);
}
