/* Finds what a file declares for itself. Templates, helpers and tables all do that, so it reads the
 * finished text. */
#include "emit/private_names.h"

#include <ctype.h>
#include <string.h>

static const char *after_literal(const char *at)
{
    char quote = *at++;
    while (*at != quote)
        at += *at == '\\' ? 2 : 1;
    return at + 1;
}

static const char *after_directive(const char *at)
{
    for (at += strcspn(at, "\n"); at[-1] == '\\';)
        at += 1 + strcspn(at + 1, "\n");
    return at;
}

/* The next word or mark, past comments, literals and directives; "" at the end. */
static const char *next_token(Context *ctx, const char **text)
{
    const char *at = *text;
    for (;;) {
        if (isspace((unsigned char)*at))
            at++;
        else if (*at == '#')
            at = after_directive(at);
        else if (*at == '"' || *at == '\'')
            at = after_literal(at);
        else if (at[0] == '/' && at[1] == '*')
            at = strstr(at + 2, "*/") + 2;
        else
            break;
    }
    size_t length = word_length(at);
    length += !length && *at;
    *text = at + length;
    return copy_text(ctx, at, length);
}

/* Past the bracket that closes one just read. Function bodies are most of a file, and a line that
 * is only a brace ends each. */
static void skip_group(Context *ctx, const char **text)
{
    if (starts_with(*text - 2, "\n{\n")) {
        *text = strstr(*text, "\n}\n") + 2;
        return;
    }
    for (int depth = 1; depth;) {
        char mark = *next_token(ctx, text);
        depth += (mark == '(' || mark == '{' || mark == '[') -
                 (mark == ')' || mark == '}' || mark == ']');
    }
}

static void add_enumerators(Context *ctx, const char **text, Names *names)
{
    for (const char *previous = ",", *token; *(token = next_token(ctx, text)) != '}';) {
        if (*previous == ',')
            PUSH(ctx, *names, token);
        previous = token;
    }
}

/* Reads one declaration, and adds its name if it is private: that is the last word before its
 * parameters, its dimensions or its value. */
static void add_declared(Context *ctx, const char **text, Names *names)
{
    static const char starts[] = " static typedef KILN_INLINE KILN_NOINLINE KILN_STATIC ";
    const char *name = NULL;
    bool is_private = false, is_named = false;
    for (const char *token; *(token = next_token(ctx, text)) && *token != ';';) {
        bool is_body = *token == '{' && (*text)[-2] == '\n';
        if (same_text(token, "__attribute__")) {
            next_token(ctx, text);
            skip_group(ctx, text);
        } else if (is_identifier(token) && !is_named) {
            is_private |= strstr(starts, format_text(ctx, " %s ", token)) != NULL;
            name = token;
        } else if (*token == '{' && same_text(name, "enum")) {
            add_enumerators(ctx, text, names);
        } else if (strchr("({[", *token)) {
            skip_group(ctx, text);
        }
        is_named |= strchr("([=", *token) != NULL;
        if (is_body)
            break;
    }
    if (is_private)
        PUSH(ctx, *names, name);
}

static bool has_prefix(const char *name, const Map *prefixes, Context *ctx)
{
    for (const char *end = strchr(name, '_'); end; end = strchr(end + 1, '_'))
        if (map_get_named(prefixes, copy_text(ctx, name, (size_t)(end - name))))
            return true;
    return false;
}

typedef struct Search {
    const char *code;
    Names own_prefixes;
    Text *lines;
} Search;

static void list_names(Context *ctx, void *data)
{
    const Search *search = data;
    Map prefixes = {0}, listed = {0};
    EACH (prefix, search->own_prefixes)
        map_put_named(ctx, &prefixes, *prefix, prefix);
    Names names = {0};
    for (const char *rest = search->code; *rest;)
        add_declared(ctx, &rest, &names);
    /* A section's file has these of the header's, under the same guards. */
    map_put_named(ctx, &listed, "kiln_check", data);
    map_put_named(ctx, &listed, "kiln_team", data);
    EACH (name, names) {
        if (has_prefix(*name, &prefixes, ctx) || map_get_named(&listed, *name))
            continue;
        map_put_named(ctx, &listed, *name, name);
        text_format(search->lines, "#define %s KILN_LATER(%s)\n", *name, *name);
    }
}

void add_private_names(const Unit *unit, Text *file, Names own_prefixes)
{
    Text lines = {unit->ctx};
    context_scoped(unit->ctx, list_names, &(Search){text_string(file), own_prefixes, &lines});
    text_format(
        file,
        "/* Another generated file may be included after this one, and have the same names. "
        "*/\n#undef KILN_LATER\n#define KILN_LATER(name) name##_after_%s\n%s",
        unit->routines.items[0].name, text_string(&lines));
}
