/* The text that generated files take from templates/, and only as far as their code needs it. */
#include "emit/fixed_text.h"

#include "base/template.h"

#include <string.h>

static const Fragment shared_support[] = {
    {"KILN_STATIC", "c/static.h"},
    {"KILN_OVERFLOW", "c/limit.h"},
    {"kiln_mul(", "c/multiply.h"},
    {"kiln_add(", "c/add.h"},
    {"kiln_fits(", "c/fits.h"},
    {"kiln_fits_strided(", "c/fits_strided.h"},
    {"kiln_block_size(", "c/layout.h"},
    {"kiln_enough(", "c/enough.h"},
    {"kiln_carve(", "c/carve.h"},
    {"kiln_divide(", "c/divide.h"},
    {"kiln_find_device(", "c/choose.h"},
    {"kiln_report(", "c/report.h"},
    {0},
};

void add_template(Text *out, const char *name, const char *const *fills)
{
    const char *rest = template_text(out->ctx, name);
    for (const char *marker = strchr(rest, '@'); marker; marker = strchr(rest, '@')) {
        const char *const *fill = fills;
        while (fill && *fill && !starts_with(marker, *fill))
            fill += 2;
        if (!fill || !*fill)
            fail(out->ctx, NOWHERE, "internal: the template '%s' has an unknown marker", name);
        text_add_bytes(out, rest, (size_t)(marker - rest));
        text_add(out, fill[1]);
        rest = marker + strlen(fill[0]);
    }
    text_format(out, "%s\n", rest);
}

const char *template_block(Context *ctx, const char *name, const char *const *fills)
{
    Text text = {ctx};
    add_template(&text, name, fills);
    return text_string(&text);
}

/* Leaves out the templates that are in `added`, and puts the others there. */
static const char *needed_support(Unit *unit, const Fragment *own, const char *code, Map *added)
{
    Context *ctx = unit->ctx;
    const char *fills[] = {"@DEVICES@", device_rows(unit), "@SIZES@",
                           format_text(ctx, "%d", unit->most_sizes), NULL};
    LIST(Fragment) fragments = {0};
    for (const Fragment *fragment = shared_support; fragment->symbol; fragment++)
        PUSH(ctx, fragments, *fragment);
    for (const Fragment *fragment = own; fragment->symbol; fragment++)
        PUSH(ctx, fragments, *fragment);

    const char *support = "";
    for (int i = fragments.count - 1; i >= 0; i--) {
        const Fragment *fragment = &fragments.items[i];
        if ((strstr(code, fragment->symbol) || strstr(support, fragment->symbol)) &&
            map_add(ctx, added, fragment->template))
            support =
                format_text(ctx, "%s%s", template_block(ctx, fragment->template, fills), support);
    }
    return support;
}

bool is_hidden(const Unit *unit, const Routine *routine)
{
    return unit->backend->target == TARGET_C && name_may_be_in_headers(routine->name);
}

/* An entry point such as vadd_f32 cannot be renamed, so NEON's function of that name is. */
static void add_hidden_names(const Unit *unit, Text *out)
{
    Text lines = {unit->ctx};
    EACH (routine, unit->routines)
        if (is_hidden(unit, routine))
            text_format(&lines, "#define %s kiln_other_%s\n", routine->name, routine->name);
    if (lines.length)
        text_format(out, "/* In case a system header has the name of an entry point. */\n%s\n",
                    text_string(&lines));
}

void add_prologue(Unit *unit, Text *out, Prologue prologue, const char *code)
{
    if (prologue.header)
        text_format(out, "#include \"%s\"\n\n", prologue.header);
    else
        text_add(out, prologue.types);
    add_hidden_names(unit, out);
    add_template(out, "c/common.h", NULL);
    Map added = {0};
    if (prologue.guard)
        text_format(out, "%s#if %s\n", needed_support(unit, prologue.own, prologue.guard, &added),
                    prologue.guard);
    text_add(out, needed_support(unit, prologue.own, code, &added));
}

void add_heading(Text *out, const char *title)
{
    static const char rule[] = "----------------------------------------------------------------"
                               "--------------------------------";
    int length = 100 - (int)strlen("/* ----  */") - (int)strlen(title) - 1;
    text_format(out, "/* ---- %s %.*s */\n\n", title, length, rule);
}
