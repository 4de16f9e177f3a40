/* One rule, in the part of Make's syntax that Ninja and CMake also read:
 *
 *     out/k.h out/k.c: k.kiln tuning.jsonl
 *     k.kiln:
 *     tuning.jsonl:
 *
 * The empty rules keep Make from stopping once an input is renamed or deleted. */
#include "cli/depfile.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"

/* Before a colon, these turn a rule into an assignment or a pattern, and only Make reads their
 * escapes. */
static const char special_in_targets[] = "=%";

static void check_path(Context *ctx, const char *path)
{
    const char *cause = NULL;
    if (strpbrk(path, "\t\n\v\f\r\\;|"))
        cause = "with a tab, a line break, a backslash, ';' or '|'";
    else if (strchr(" :&)", path[strlen(path) - 1]))
        cause = "that ends in a space, ':', '&' or ')'";
    if (cause)
        fail(ctx, NOWHERE, "a dependency file cannot name '%s': build tools misread a path %s",
             path, cause);
}

/* Ninja does not read an escaped wildcard, so one is escaped only if Make would be misled. */
static bool matches_other_files(const char *path)
{
    glob_t matches;
    if (!strpbrk(path, "*?[") || glob(path, 0, NULL, &matches) != 0)
        return false;
    bool has_others = matches.gl_pathc > 1 || !same_text(matches.gl_pathv[0], path);
    globfree(&matches);
    return has_others;
}

static const char *escaped(Context *ctx, const char *path, bool is_make_target)
{
    check_path(ctx, path);
    const char *special = matches_other_files(path) ? " #:*?[" : " #:";
    Text text = {ctx};
    for (const char *c = path; *c; c++) {
        if (*c == '=' && is_make_target)
            text_add(&text, "$(strip =)");
        else if (strchr(special, *c) || (*c == '%' && is_make_target))
            text_format(&text, "\\%c", *c);
        else
            text_format(&text, "%s%c", *c == '$' ? "$" : "", *c);
    }
    return text_string(&text);
}

/* Make takes "~x" for a home directory even after "./", "define" for a keyword, and a word that
 * starts with "=" or "+=" for an assignment. */
static const char *unambiguous(Context *ctx, const char *input)
{
    if (path_relative(ctx, input)[0] == '~')
        return path_resolve(ctx, input);
    const char *equals = strchr(input, '=');
    bool is_ambiguous = !strpbrk(input, "./") || (equals && equals - input < 3 && *input != '/');
    return is_ambiguous ? format_text(ctx, "./%s", input) : input;
}

static const char *targets_text(Context *ctx, Names outputs, bool is_for_make)
{
    Names words = {0};
    EACH (output, outputs)
        PUSH(ctx, words, escaped(ctx, *output, is_for_make));
    return join_names(ctx, words, " ");
}

/* Ninja stops at Make's escapes in a target, unless its rule says "deps = gcc", and CMake's do not.
 * CMake gives absolute paths, so what only the working directory's name holds is escaped only if
 * Make is running. */
static bool needs_make_escapes(Context *ctx, Names outputs)
{
    bool is_under_make = getenv("MAKELEVEL") != NULL;
    EACH (output, outputs)
        if (strpbrk(is_under_make ? *output : path_relative(ctx, *output), special_in_targets))
            return true;
    return false;
}

File dependency_file(Context *ctx, const char *path, Names outputs, Names inputs)
{
    Text prerequisites = {ctx}, empty_rules = {ctx}, text = {ctx};
    /* To Make, "k.c: arch=x86/k.kiln" sets a variable, unless another file comes first. */
    if (inputs.count && strchr(unambiguous(ctx, inputs.items[0]), '='))
        text_add(&prerequisites, " /dev/null");
    EACH (input, inputs) {
        const char *word = escaped(ctx, unambiguous(ctx, *input), false);
        text_format(&prerequisites, " %s", word);
        if (!strpbrk(word, special_in_targets))
            text_format(&empty_rules, "%s:\n", word);
    }
    /* CMake's own Makefiles then find the rule in what Make takes for a comment. */
    bool is_for_make = needs_make_escapes(ctx, outputs);
    if (is_for_make)
        text_format(&text, "# %s:%s\n", targets_text(ctx, outputs, false),
                    text_string(&prerequisites));
    text_format(&text, "%s:%s\n%s", targets_text(ctx, outputs, is_for_make),
                text_string(&prerequisites), text_string(&empty_rules));
    return (File){path, text.bytes, text.length};
}

/* The colon that ends a rule's targets, or NULL. */
static const char *find_colon(const char *rule)
{
    for (const char *c = rule; *c; c += 1 + (c[0] == '\\' && c[1]))
        if (*c == ':')
            return c;
    return NULL;
}

bool is_dependency_file(Context *ctx, const char *text)
{
    Names lines = split_text(ctx, trim_text(ctx, text, strlen(text)), '\n');
    int first = lines.count > 1 && text[0] == '#' && strpbrk(lines.items[0], special_in_targets);
    const char *rule = lines.items[first], *colon = find_colon(rule);
    if (!colon || strpbrk(text, "\t;"))
        return false;
    const char *targets = copy_text(ctx, rule, (size_t)(colon - rule));
    if (!strstr(targets, ".h ") && !strstr(targets, ".ptx "))
        return false;
    for (int i = first + 1; i < lines.count; i++) {
        const char *line = lines.items[i], *end = find_colon(line);
        if (!end || end[1] || !strstr(colon, copy_text(ctx, line, (size_t)(end - line))))
            return false;
    }
    return lines.count > first + 1 || !colon[1] || strpbrk(colon, special_in_targets);
}
