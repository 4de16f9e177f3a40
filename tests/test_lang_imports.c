/* Files that import files. */
#include <sys/stat.h>

#include "support/support.h"

#define SCALED "kernel k(x: T[N]) -> (y: T[N]) { y[i] = x[i] * GAIN }\n"

static Captured run_on_two(const char *what)
{
    return KILN("run", what, "-t", "interp", "[2]");
}

static void a_path_is_relative_to_its_file(void **state)
{
    (void)state;
    assert_int_equal(mkdir("a", 0777) | mkdir("a/b c", 0777), 0);
    put_file("gain.kiln", "const GAIN = 100");
    put_file("a/gain.kiln", "const GAIN = 3");
    put_file("a/b c/k.kiln", "import \"../gain.kiln\"\n" SCALED);
    put_file("a/main.kiln", "import \"b c/k.kiln\"\nexport e = k");
    assert_string_equal(output_of(run_on_two("a/main.kiln")), "[6.0]\n");
    assert_string_equal(output_of(KILN("run", "-e", "import \"gain.kiln\"; fn f(x) = x * GAIN",
                                       "-t", "interp", "[2]")),
                        "[200.0]\n");
}

static void a_file_is_read_once_by_any_path(void **state)
{
    (void)state;
    put_file("base.kiln", "struct S { a: u8 }\nconst GAIN = 3\nfn twice(x) = 2 * x\n");
    put_file("left.kiln", "import \"base.kiln\"\nfn left(x) = twice(x) + GAIN");
    put_file("right.kiln", "import \"./base.kiln\"\nfn right(x) = twice(x) * GAIN");
    put_file("both.kiln", "fn f(x) = left(x) + right(x) + GAIN\n"
                          "import \"left.kiln\"; import \"right.kiln\"; import \"left.kiln\"");
    assert_string_equal(output_of(run_on_two("both.kiln")), "[22.0]\n");
}

/* Each file imports the next twice, so reading them as a tree would never end. */
static void imports_end_at_64_deep(void **state)
{
    (void)state;
    Context *ctx = test_context();
    put_file("65.kiln", "const GAIN = 5\n" SCALED);
    for (int i = 0; i < 65; i++)
        put_file(format_text(ctx, "%d.kiln", i),
                 format_text(ctx, "import \"%d.kiln\"\nimport \"./%d.kiln\"", i + 1, i + 1));
    assert_string_equal(output_of(run_on_two("1.kiln:k")), "[10.0]\n");
    assert_refused(run_on_two("0.kiln:k"), 1, "64.kiln:1:8: error: imports are limited to 64 deep");
}

static void a_file_keeps_its_exports_and_its_view_of_the_catalogue(void **state)
{
    (void)state;
    put_file("library.kiln", "fn f(x) = square(x)\nexport theirs = f");
    put_file("user.kiln", "import \"library.kiln\"\nfn square(x) = 100\n"
                          "fn g(x) = f(x) + square(x)\nexport mine = g");
    assert_string_equal(output_of(run_on_two("user.kiln")), "[104.0]\n");
    assert_refused(run_on_two("user.kiln:theirs"), 1, "'theirs'");
}

static void files_as_people_save_them_are_imported(void **state)
{
    (void)state;
    put_file("caf\xC3\xA9.kiln",
             "\xEF\xBB\xBF# caf\xE9\r\nstruct S\r\n{\r\n\ta: u8,\r\n\r\n\tb: u8  # two\r\n}\r\n"
             "const A = [\r\n\t1,  # one\r\n\t6,\r\n]\r\nconst GAIN = A[1]");
    put_file("saved.kiln", "\xEF\xBB\xBFimport \"caf\xC3\xA9.kiln\"  # by name\r\n" SCALED);
    assert_string_equal(output_of(run_on_two("saved.kiln")), "[12.0]\n");
}

static void bad_imports_give_both_positions(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"import \"other.kiln\"", "\nimport \"main.kiln\"",
         "other.kiln:2:8: error: a cycle of imports: main.kiln -> other.kiln -> main.kiln",
         "main.kiln:1:8"},
        {"import \"other.kiln\"\nfn f(x) = x", "fn f(x) = x",
         "main.kiln:2:4: error: 'f' is already defined", "other.kiln:1:1"},
        {"import \"other.kiln\"\nimport \"third.kiln\"", "\nconst C = 2",
         "third.kiln:1:1: error: 'C' is already defined", "other.kiln:2:1"},
        {"\nimport \"absent.kiln\"", "", "main.kiln:2:8: error: cannot read absent.kiln",
         "relative to the file"},
        {"import \"other.kiln\"", "fn f(x) = (", "other.kiln:1:", "but the source ends"},
        {"import \"other.kiln\"\nconst C = 1\nfn g(x) = f(x)", "fn f(x) = x * C",
         "other.kiln:1:15: error: unknown name 'C'", "fn f(x) = x * C"},
        {"import other", "", "main.kiln:1:8: error: expected a file's name", "double quotes"},
    };
    put_file("third.kiln", "const C = 1");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        put_file("main.kiln", cases[i][0]);
        put_file("other.kiln", cases[i][1]);
        Captured captured = run_on_two("main.kiln");
        assert_refused(captured, 1, cases[i][2]);
        assert_contains(captured.err, cases[i][3]);
    }
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_is_relative_to_its_file),
        cmocka_unit_test(a_file_is_read_once_by_any_path),
        cmocka_unit_test(imports_end_at_64_deep),
        cmocka_unit_test(a_file_keeps_its_exports_and_its_view_of_the_catalogue),
        cmocka_unit_test(files_as_people_save_them_are_imported),
        cmocka_unit_test(bad_imports_give_both_positions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
