/* The highlighting under editors/ keeps up with the language. */
#include "support/support.h"

#include <ctype.h>
#include <string.h>

#include "base/json.h"
#include "lang/lang.h"
#include "lang/lexer.h"

static const char grammar_path[] = "editors/textmate/kiln.tmLanguage.json";

/* The quoted words of the lines that match, in the files of src/lang that do. */
static void add_words(Names *words, const char *files, const char *lines)
{
    Context *ctx = test_context();
    const char *script = format_text(
        ctx, "cd \"$0\" && grep -ohE \"$1\" %s | grep -oE '\"[a-z][a-z_]*\"' | tr -d '\"'", files);
    const char *found = output_of(CAPTURE("sh", "-c", script, source_path("src/lang"), lines));
    Names some = split_text(ctx, trim_text(ctx, found, strlen(found)), '\n');
    if (!some.items[0][0])
        fail_test("nothing in %s matches %s", files, lines);
    APPEND(ctx, *words, some);
}

static Names language_words(void)
{
    Context *ctx = test_context();
    Names words = {0};
    add_words(&words, "*.c", "parser_(is|accept)_word[a-z_]*\\([^\"]*\"[a-z_]+\"");
    add_words(&words, "parse*.c", "\\[STATEMENT_[A-Z]+\\] = \\{\"[a-z_]+\"");
    add_words(&words, "*.c", "\\[EDGE_COUNT\\] = \\{.*");
    add_words(&words, "reduction.c builtin.c", "\\{\"[a-z_]+\", ([0-9], )?elaborate_");
    for (Type type = 0; type < TYPE_COUNT; type++)
        PUSH(ctx, words, type_name(type));
    for (TransformKind kind = 0; kind < TRANSFORM_COUNT; kind++)
        PUSH(ctx, words, transform_names[kind]);
    for (TokenKind kind = 0; kind < TOKEN_COUNT; kind++)
        if (token_spellings[kind] && is_identifier(token_spellings[kind]))
            PUSH(ctx, words, token_spellings[kind]);
    return words;
}

/* As a whole word of a regular expression, where it may follow \b. */
static bool has_word(const char *patterns, const char *word)
{
    for (const char *at = patterns; (at = strstr(at + 1, word));) {
        char after = at[strlen(word)];
        bool starts = strchr("(|:< ", at[-1]) || (at[-1] == 'b' && at[-2] == '\\');
        if (starts && !isalnum((unsigned char)after) && after != '_')
            return true;
    }
    return false;
}

static void assert_has_every_word(const char *patterns)
{
    Names words = language_words();
    EACH (word, words)
        if (!has_word(patterns, *word))
            fail_test("'%s' is not highlighted", *word);
}

static void the_textmate_grammar_has_every_word(void **state)
{
    (void)state;
    Context *ctx = test_context();
    json_t *grammar = json_owned(ctx, json_load_file(source_path(grammar_path), 0, NULL));
    const json_t *rules = json_object_get(grammar, "patterns");
    Text patterns = {ctx};
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const char *match = json_string_value(json_object_get(json_array_get(rules, i), "match"));
        text_format(&patterns, "  %s\n", match ? match : "");
    }
    assert_has_every_word(text_string(&patterns));
}

static void the_vim_syntax_has_every_word(void **state)
{
    (void)state;
    assert_has_every_word(output_of(CAPTURE("grep", "-E", "syntax (match|keyword)",
                                            source_path("editors/vim/syntax/kiln.vim"))));
}

/* Each row is a line of source, a word of it, and the group of that word's first place. */
static const char *const highlights[][3] = {
    {"import \"a.kiln\"", "import", "kilnImport"},
    {"import \"a#.kiln\"", "kiln", "kilnString"},
    {"# kernel k", "kernel", "kilnComment"},
    {"const TAPS = [0x1.8p3]", "const", "kilnKeyword"},
    {"const TAPS = [0x1.8p3]", "p3", "kilnNumber"},
    {"struct Block { d: f16 }", "Block", "kilnStruct"},
    {"struct Block { d: f16 }", "f16", "kilnType"},
    {"kernel blur(x: u8[N] edge clamp)", "blur", "kilnName"},
    {"kernel blur(x: u8[N] edge clamp)", "clamp", "kilnModifier"},
    {"y[i] = clamp(edge, 0, 1)", "clamp", "kilnCall"},
    {"y[i] = clamp(edge, 0, 1)", "edge", ""},
    {"for -2 <= t < S { }", "for", "kilnRepeat"},
    {"y[j] = cumsum(j: x[j].d)", "cumsum", "kilnReduction"},
    {"y[j] = f16(x[j])", "f16", "kilnType"},
    {"view v = x[0 :+ 4]", "view", "kilnStatement"},
    {"view = grid - 1", "view", ""},
    {"view = grid - 1", "grid", ""},
    {"} else {", "else", "kilnConditional"},
    {"export e = vjp(k) with N = 4 at (M = 1)", "at", "kilnStatement"},
    {"export e = k pack w", "pack", "kilnStatement"},
    {"export e = vjp(k) with N = 4 at (M = 1)", "vjp", "kilnTransform"},
};

static void vim_tells_keywords_from_names(void **state)
{
    (void)state;
    need_tool("vim");
    Context *ctx = test_context();
    Text source = {ctx}, script = {ctx}, expected = {ctx};
    text_format(&script, "set runtimepath^=%s\nsyntax on\nedit k.kiln\nlet groups = [v:errmsg]\n",
                source_path("editors/vim"));
    text_add(&expected, "\n");
    for (int i = 0; i < COUNT_OF(highlights); i++) {
        const char *line = highlights[i][0];
        text_format(&source, "%s\n", line);
        text_format(&script, "call add(groups, synIDattr(synID(%d, %d, 0), 'name'))\n", i + 1,
                    (int)(strstr(line, highlights[i][1]) - line) + 1);
        text_format(&expected, "%s\n", highlights[i][2]);
    }
    text_add(&script, "call writefile(groups, 'groups.txt')\nquit\n");
    put_file("k.kiln", text_string(&source));
    put_file("ask.vim", text_string(&script));
    output_of(CAPTURE("vim", "-Nu", "NONE", "-i", "NONE", "-nes", "-S", "ask.vim"));
    assert_string_equal(get_file("groups.txt"), text_string(&expected));
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_textmate_grammar_has_every_word),
        cmocka_unit_test(the_vim_syntax_has_every_word),
        cmocka_unit_test(vim_tells_keywords_from_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
