/* Writes the command that makes a bundle's files again, and reads it back from a banner. */
#include "api/remake.h"

#include <string.h>

#include "base/path.h"
#include "emit/printer.h"

static const char start[] = "kiln gen ";

static bool is_printable_ascii(char c)
{
    return c >= ' ' && c <= '~';
}

/* Whether two characters together open or close a comment, or begin a trigraph. */
static bool is_special_pair(const char *c)
{
    return starts_with(c, "*/") || starts_with(c, "/*") || starts_with(c, "??");
}

static const char *single_quoted(Context *ctx, const char *word)
{
    Text text = {ctx};
    for (const char *c = word; *c; c++) {
        text_add_bytes(&text, c, 1);
        text_add(&text, *c == '\'' ? "\\''" : is_special_pair(c) ? "''" : "");
    }
    return format_text(ctx, "'%s'", text_string(&text));
}

/* For what a comment cannot hold. Not every shell has $'...'. */
static const char *printed(Context *ctx, const char *word)
{
    Text format = {ctx};
    for (const char *c = word; *c; c++) {
        if (*c == '\n')
            text_add(&format, "\\n");
        else if (*c == '\\' || *c == '%')
            text_format(&format, "%c%c", *c, *c);
        else if (is_printable_ascii(*c) && !(c == word && *c == '-'))
            text_add_bytes(&format, c, 1);
        else
            text_format(&format, "\\%03o", (unsigned char)*c);
    }
    return format_text(ctx, "\"$(printf %s)\"", single_quoted(ctx, text_string(&format)));
}

static const char *shell_word(Context *ctx, const Options *options, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+=,.:/@%";
    if (word[0] && !word[strspn(word, plain)])
        return word;
    const char *quoted = single_quoted(ctx, word);
    bool is_kept = !strpbrk(word, "\t\n") && same_text(comment_text(ctx, quoted), quoted);
    /* The comments of PTX and of the Python module hold only ASCII. */
    if (options->targets >> TARGET_PTX & 1 || options->framework)
        for (const char *c = word; *c; c++)
            is_kept = is_kept && is_printable_ascii(*c);
    return is_kept ? quoted : printed(ctx, word);
}

static void add_option(Context *ctx, Names *words, const char *option, const char *value)
{
    PUSH(ctx, *words, option);
    PUSH(ctx, *words, value);
}

/* Rebuilt from the options, so that neither their order nor `tune -o` changes the files. */
const char *remaking_command(Context *ctx, const Options *options, const Bundle *bundle)
{
    Names words = {0};
    APPEND(ctx, words, bundle->words);
    if (options->targets & ~(1u << TARGET_C))
        add_option(ctx, &words, "-t", set_text(ctx, options->targets, target_names, TARGET_COUNT));
    if (options->isas)
        add_option(ctx, &words, "--isa",
                   format_text(ctx, "%s%s%s", set_text(ctx, options->isas, isa_names, ISA_COUNT),
                               options->features ? "," : "",
                               set_text(ctx, options->features, feature_names, FEATURE_COUNT)));
    if (options->arch)
        add_option(ctx, &words, "--arch", format_text(ctx, "sm_%d", options->arch));
    if (options->device)
        add_option(ctx, &words, "--device", options->device);
    if (options->config.count)
        add_option(ctx, &words, "--config", config_text(ctx, options->config));
    if (options->split)
        PUSH(ctx, words, "--split");
    if (options->team)
        PUSH(ctx, words, "--team");
    if (options->framework)
        add_option(ctx, &words, "--bind", options->framework);
    if (options->database)
        add_option(ctx, &words, "--db", path_argument(ctx, options->database));
    add_option(ctx, &words, "-o", options->output ? path_argument(ctx, options->output) : ".");
    EACH (word, words)
        *word = shell_word(ctx, options, *word);
    return format_text(ctx, "%s%s", start, join_names(ctx, words, " "));
}

/* What follows `kiln gen`, or NULL. */
static const char *find_arguments(const char *text)
{
    const char *heading = strstr(text, "To make it again:");
    const char *command = heading ? strstr(heading, start) : NULL;
    return command ? command + strlen(start) : NULL;
}

const char *remade_word(Context *ctx, const char *banner)
{
    const char *c = find_arguments(banner);
    if (!c)
        return NULL;
    Text word = {ctx};
    for (bool is_quoted = false; *c && (is_quoted || *c != ' '); c++) {
        if (*c == '\'') {
            is_quoted = !is_quoted;
            continue;
        }
        c += *c == '\\' && !is_quoted && c[1];
        text_add_bytes(&word, c, 1);
    }
    return text_string(&word);
}

const char *without_places(Context *ctx, const char *text)
{
    const char *arguments = find_arguments(text);
    if (!arguments)
        return text;
    const char *end = arguments + strcspn(arguments, "\n"), *cut = arguments;
    for (bool is_quoted = false; cut < end; cut++) {
        if (!is_quoted && (starts_with(cut, " --db ") || starts_with(cut, " -o ")))
            break;
        is_quoted ^= *cut == '\'';
        cut += !is_quoted && starts_with(cut, "\\'");
    }
    return format_text(ctx, "%.*s%s", (int)(cut - text), text, end);
}
