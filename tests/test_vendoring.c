/* Generated files in a build of many: included together, split apart, and edited. */
#include "support/support.h"

#include <string.h>
#include <sys/stat.h>

/* Each file has a function `bend`, a table and a checked kernel, and they mean different things. */
static void two_files_share_a_source_file(void **state)
{
    (void)state;
    static const char kernel[] = "const STEPS = [1, %d, 3]\nfn bend(x) = exp(x * 0) * x + %d\n"
                                 "kernel k(x: f32[N], at: i32[N]) -> (y: f32[N]) {\n"
                                 "    t[i] = bend(x[i]); y[i] = t[N - 1 - i] * STEPS[at[i]]\n}\n"
                                 "export %s = k\nexport %s_checked = check(k)\n";
    Context *ctx = test_context();
    put_file("first.kiln", format_text(ctx, kernel, 10, 1, "first", "first"));
    put_file("second.kiln", format_text(ctx, kernel, 100, 2, "second", "second"));
    output_of(KILN("gen", "first.kiln", "second.kiln", "--team", "-t", "c,opencl", "-o", "."));
    output_of(KILN("gen", "neg", "--split", "--team", "-o", "."));
    put_file("all.c", "#include \"first.c\"\n#include \"second_cl.c\"\n#include \"second.c\"\n"
                      "#include \"first_cl.c\"\n#include \"neg_f32_vector.c\"\n"
                      "#include \"neg_f32_avx512.c\"\n#include \"neg_f32.c\"\n"
                      "#include \"neg_f32_avx2.c\"\n#include \"neg_f32_neon.c\"\n"
                      "#include <stdio.h>\n"
                      "int main(void)\n{\n"
                      "    float x = 5, a, b, c;\n    int32_t at = 1;\n"
                      "    first(&x, &at, &a, 1), second(&x, &at, &b, 1), neg_f32(&x, &c, 1);\n"
                      "    printf(\"%g %g %g\", (double)a, (double)b, (double)c);\n}\n");
    output_of(capture_words("cc -std=c99 -fopenmp " STRICT_WARNINGS " all.c -lOpenCL -lm"));
    assert_string_equal(output_of(CAPTURE("./a.out")), "60 700 -5");
    output_of(capture_words("c++ -std=c++11 -fsyntax-only " STRICT_WARNINGS " all.c"));
}

static void put_source(const char *comment, int offset)
{
    put_file("two.kiln",
             format_text(test_context(),
                         "kernel shift(x: f32[N]) -> (y: f32[N]) {\n%s    y[i] = x[i] + %d\n}\n"
                         "kernel dot(x: f32[K], w: f32[N, K]) -> (y: f32[N]) {\n"
                         "    y[j] = sum(k: x[k] * w[j, k])\n}\n"
                         "export shift = shift\nexport dot = dot pack w\n",
                         comment, offset));
}

/* Generates again, and gives the names of the files that were written. */
static const char *rewritten(const char *directory, const char *option)
{
    Context *ctx = test_context();
    output_of(capture_words("find %s -type f -exec touch -d @1 {} +", directory));
    output_of(capture_words("kiln gen two.kiln -o %s %s", directory, option));
    Names files = split_text(
        ctx, output_of(capture_words("kiln gen two.kiln -o %s %s", directory, option)), '\n');
    Text names = {ctx};
    EACH (file, files) {
        struct stat status;
        if (stat(*file, &status) == 0 && status.st_mtime != 1)
            text_format(&names, "%s ", strchr(*file, '/') + 1);
    }
    return text_string(&names);
}

static void only_what_changed_is_written(void **state)
{
    (void)state;
    put_source("", 1);
    output_of(KILN("gen", "two.kiln", "-o", "whole"));
    assert_string_equal(rewritten("whole", ""), "");
    put_source("    # One \"more.\n\n", 1);
    assert_string_equal(rewritten("whole", ""), "two.c ");
    assert_contains(get_file("whole/two.c"), "# One \"more.");
}

static void an_edit_reaches_only_its_export(void **state)
{
    (void)state;
    const char *options = "--split --isa avx2,neon,portable";
    put_source("", 1);
    output_of(capture_words("kiln gen two.kiln -o parts %s", options));
    put_source("", 2);
    assert_string_equal(rewritten("parts", options), "shift_avx2.c shift_neon.c shift_portable.c ");

    put_file("main.c", "#include <stdio.h>\n#include \"parts/two.h\"\n"
                       "int main(void)\n{\n"
                       "    static float packed[1024];\n"
                       "    float w[] = {1, 2, 3, 4}, x[] = {10, 1}, y[2];\n"
                       "    dot_w_pack(w, packed, 2, 2), dot(x, packed, y, 2, 2), shift(y, x, 2);\n"
                       "    printf(\"%g %g\", x[0], x[1]);\n}\n");
    output_of(CAPTURE("sh", "-c", "cc -Wall -Wextra -Wpedantic -Werror main.c parts/*.c -lm"));
    assert_string_equal(output_of(CAPTURE("./a.out")), "14 36");
    assert_refused(KILN("gen", "two.kiln", "--split", "--bind", "torch", "-o", "."), 2, "--split");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_files_share_a_source_file),
        cmocka_unit_test(only_what_changed_is_written),
        cmocka_unit_test(an_edit_reaches_only_its_export),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
