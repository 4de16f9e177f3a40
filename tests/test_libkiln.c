/* The shared library gives what the command gives, in any thread and any state of the caller. */
#include "support/support.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <kiln/kiln.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char manifest[] =
    "kernel scale(x: T[N], factor: T = 2) -> (y: T[N]) { y[i] = x[i] * factor + 0.1 / 3 }\n"
    "export small = scale with T = f16\n"
    "export triple = scale with factor = 3.5\n";

static void release(void *result)
{
    kiln_result_free(result);
}

static const kiln_result *generate(const char *source, const char *const *arguments)
{
    kiln_result *result = kiln_generate(source, arguments);
    context_defer(test_context(), release, result);
    return result;
}

static Captured run_gen(const char *const *arguments)
{
    Names words = {0};
    for (const char *const *word = WORDS("kiln", "gen", "-o", "."); *word; word++)
        PUSH(test_context(), words, *word);
    for (; *arguments; arguments++)
        PUSH(test_context(), words, *arguments);
    PUSH(test_context(), words, NULL);
    return capture(words.items);
}

static void assert_same_as_command(const kiln_result *result, const char *const *arguments)
{
    if (kiln_error(result, NULL, NULL))
        fail_test("%s", kiln_error(result, NULL, NULL));
    const char *written = output_of(run_gen(arguments));
    Text names = {test_context()};
    size_t index = 0;
    for (const char *name; (name = kiln_file_name(result, index)); index++) {
        text_format(&names, "%s\n", name);
        assert_string_equal(kiln_file_text(result, index), get_file(name));
    }
    assert_string_equal(text_string(&names), written);
    assert_null(kiln_file_text(result, index));
}

static void files_are_those_of_the_command(void **state)
{
    (void)state;
    const char *const *const cases[] = {
        WORDS("gelu", "--dtype", "bf16", "-t", "c,cuda,opencl", "--arch", "sm_90"),
        WORDS("add", "--shape", "a=M,N", "--shape", "b=N", "--vjp", "--isa", "avx2"),
        WORDS("relu", "silu", "--name", "both", "--isa", "neon", "--bind", "torch"),
        WORDS("relu", "-DN=4Ki", "--isa", "avx2", "--config", "tiles=1"),
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_same_as_command(generate(NULL, cases[i]), cases[i]);
    assert_string_equal(output_of(KILN("--version")),
                        format_text(test_context(), "kiln %s\n", kiln_version()));
}

static void imports_are_read_from_files(void **state)
{
    (void)state;
    static const char source[] = "import \"parts/half.kiln\"\nfn quarter(x) = half(half(x))\n";
    output_of(CAPTURE("mkdir", "-p", "lib/parts"));
    put_file("lib/parts/half.kiln", "import \"../factor.kiln\"\nfn half(x) = x * FACTOR\n");
    put_file("lib/factor.kiln", "const FACTOR = 0.5\n");
    const kiln_result *named = generate(source, WORDS("lib/main.kiln"));
    assert_contains(kiln_error(generate(source, NULL), NULL, NULL), "parts/half.kiln");
    put_file("lib/main.kiln", source);
    assert_same_as_command(named, WORDS("lib/main.kiln"));

    const char *banner = kiln_file_text(named, 0);
    assert_contains(banner, " *     const FACTOR = 0.5\n");
    assert_contains(banner,
                    "imports:\n *\n *     lib/parts/../factor.kiln\n *     lib/parts/half.kiln\n");
    output_of(run_gen(WORDS("lib/main.kiln", "--depfile", "main.d")));
    assert_contains(get_file("main.d"),
                    ": lib/main.kiln lib/parts/../factor.kiln lib/parts/half.kiln\n");
    output_of(CAPTURE("sh", "-c", "\"$0\" gen \"$PWD/lib/main.kiln\" -o . --depfile main.d",
                      kiln_path()));
    assert_contains(get_file("main.d"), "/lib/factor.kiln /");
}

static void source_stands_for_the_named_file_or_for_e(void **state)
{
    (void)state;
    const kiln_result *whole = generate(manifest, WORDS("in memory.kiln"));
    const kiln_result *part = generate(manifest, WORDS("in memory.kiln:scale", "--check"));
    assert_false(file_exists("in_memory.c"));
    put_file("in memory.kiln", manifest);
    assert_same_as_command(whole, WORDS("in memory.kiln"));
    assert_same_as_command(part, WORDS("in memory.kiln:scale", "--check"));
    assert_same_as_command(generate(NULL, WORDS("in memory.kiln")), WORDS("in memory.kiln"));
    assert_same_as_command(generate(manifest, NULL), WORDS("-e", manifest));
}

static void an_error_has_its_position_and_the_words_of_the_command(void **state)
{
    (void)state;
    const char *source = "# \xc3\xa9\nfn f(x) = 2 * ex(x)\n";
    const kiln_result *result = generate(source, WORDS("bad.kiln"));
    int line, column;
    put_file("bad.kiln", source);
    assert_string_equal(kiln_error(result, &line, &column), run_gen(WORDS("bad.kiln")).err);
    assert_int_equal(line, 2);
    assert_int_equal(column, 15);
    assert_null(kiln_file_name(result, 0));
}

static void what_the_library_cannot_do_is_refused(void **state)
{
    (void)state;
    const struct {
        const char *source, *const *arguments, *message;
    } cases[] = {
        {NULL, NULL, "no kernel is named"},
        {NULL, WORDS("relu", "-o", "here"), "libkiln does not take -o"},
        {NULL, WORDS("relu", "--db", "kiln.db"), "libkiln does not take --db"},
        {NULL, WORDS("relu", "-t", "ptx"), "nvcc"},
        {NULL, WORDS("relu", "-t", "interp"), "only for kiln run"},
        {NULL, WORDS("absent.kiln"), "cannot read absent.kiln"},
        {manifest, WORDS("-e", "fn f(x) = x"), "given twice"},
        {manifest, WORDS("a.kiln", "b.kiln"), "both a.kiln and b.kiln"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        int line = -1, column = -1;
        const char *error =
            kiln_error(generate(cases[i].source, cases[i].arguments), &line, &column);
        assert_non_null(error);
        assert_contains(error, cases[i].message);
        assert_int_equal(line | column, 0);
    }
    assert_contains(kiln_error(NULL, NULL, NULL), "out of memory");
    assert_null(kiln_file_name(NULL, 0));
    kiln_result_free(NULL);
}

enum { THREADS = 4, SMALL_STACK = 128 << 10, NESTING = 190 };

static void *generate_on_thread(void *source)
{
    return kiln_generate(source, NULL);
}

static void threads_with_small_stacks_may_call_at_once(void **state)
{
    (void)state;
    char *source = "x";
    for (int i = 0; i < NESTING / 2; i++)
        source = format_text(test_context(), "abs(%s - 1)", source);
    source = format_text(test_context(), "fn deep(x) = %s", source);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], &attributes, generate_on_thread, source), 0);
    pthread_attr_destroy(&attributes);
    for (int i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        context_defer(test_context(), release, result);
        assert_same_as_command(result, WORDS("-e", source));
    }
}

static void the_rounding_of_the_caller_changes_nothing(void **state)
{
    (void)state;
    fesetround(FE_DOWNWARD);
    const kiln_result *result = generate(manifest, NULL);
    assert_int_equal(fegetround(), FE_DOWNWARD);
    fesetround(FE_TONEAREST);
    assert_same_as_command(result, WORDS("-e", manifest));
}

static void a_decimal_comma_changes_nothing(void **state)
{
    (void)state;
    need_tool("localedef");
    put_file("ascii", "CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n");
    put_file("definition", "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"\"\n"
                           "grouping -1\nEND LC_NUMERIC\n");
    /* It warns of all that the definition leaves out, and then exits 1. */
    CAPTURE("localedef", "-c", "-f", "./ascii", "-i", "./definition", "./comma");
    setenv("LOCPATH", ".", 1);
    assert_non_null(setlocale(LC_NUMERIC, "comma"));
    const kiln_result *result = generate(manifest, NULL);
    const char *half = format_text(test_context(), "%.1f", 0.5);
    setlocale(LC_NUMERIC, "C");
    unsetenv("LOCPATH");
    assert_string_equal(half, "0,5");
    assert_same_as_command(result, WORDS("-e", manifest));
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_are_those_of_the_command),
        cmocka_unit_test(imports_are_read_from_files),
        cmocka_unit_test(source_stands_for_the_named_file_or_for_e),
        cmocka_unit_test(an_error_has_its_position_and_the_words_of_the_command),
        cmocka_unit_test(what_the_library_cannot_do_is_refused),
        cmocka_unit_test(threads_with_small_stacks_may_call_at_once),
        cmocka_unit_test(the_rounding_of_the_caller_changes_nothing),
        cmocka_unit_test(a_decimal_comma_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
