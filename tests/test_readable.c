/* The shape of generated C: how long its files and functions are, what they are called, and that an
 * export leaves the others' text alone. */
#include <string.h>

#include "support/support.h"

enum { LONGEST_FUNCTION = 150 };

static const char *const common_ops[] = {
    "add",       "mul",        "relu",         "gelu",       "silu",
    "sigmoid",   "tanh",       "exp",          "softmax",    "log_softmax",
    "rms_norm",  "layer_norm", "reduce_sum",   "reduce_max", "reduce_argmax",
    "transpose", "rope",       "silu_and_mul", "matmul",     "linear",
};

/* The C file of a manifest, with every section. */
static const char *generated(const char *manifest)
{
    put_file("k.kiln", manifest);
    output_of(
        KILN("gen", "k.kiln", "--isa", "avx512,avx2,neon,portable", "--name", "k", "-o", "."));
    return get_file("k.c");
}

static const char *common_manifest(void)
{
    Text manifest = {test_context()};
    for (int i = 0; i < COUNT_OF(common_ops); i++)
        text_format(&manifest, "export my_%s = %s\n", common_ops[i], common_ops[i]);
    return text_string(&manifest);
}

static const char *next_line(const char *line)
{
    return strchr(line, '\n') + 1;
}

/* A function ends at a brace in the first column, and starts after an empty line or a directive. */
static void check_lengths(const char *text, int most_lines)
{
    const char *start = text;
    int length = 0;
    for (const char *line = text; *line; line = next_line(line)) {
        length++;
        if (*line == '}' && length > LONGEST_FUNCTION)
            fail_test("this function has %d lines:\n%.300s", length, start);
        if (*line == '\n' || *line == '#') {
            start = line;
            length = 0;
        }
    }
    assert_in_range(occurrences(text, "\n"), 1, most_lines);
}

static void files_and_functions_are_short(void **state)
{
    (void)state;
    check_lengths(generated("export e = matmul\n"), 2200);
    check_lengths(generated("export e = linear with T = bf16\n"), 3350);
    check_lengths(generated("export e = attention with D = 64\n"), 2450);
    check_lengths(generated(common_manifest()), 14800);
    check_lengths(generated("export e = causal_attention with D = 64\n"), 4000);
}

/* Each statement's value is used twice, so it has a line of its own. */
static void a_long_formula_is_cut_into_functions(void **state)
{
    (void)state;
    enum { STEPS = 200 };
    Text source = {test_context()};
    text_add(&source, "kernel k(x: i32[N]) -> (y: i32[N]) {\nt0[i] = x[i]\n");
    uint32_t expected = 3;
    for (int i = 0; i < STEPS; i++) {
        text_format(&source, "t%d[i] = t%d[i] * t%d[i] + %d\n", i + 1, i, i, i);
        expected = expected * expected + (uint32_t)i;
    }
    text_format(&source, "y[i] = t%d[i]\n}\nexport e = k\n", STEPS);
    check_lengths(generated(text_string(&source)), 100 * STEPS);
    assert_contains(output_of(KILN("run", "k.kiln:e", "[3]")),
                    format_text(test_context(), "[%d]", (int32_t)expected));
}

static void a_product_is_pack_micro_kernel_and_epilogue(void **state)
{
    (void)state;
    const char *text = generated("export e = matmul\n");
    assert_contains(text, "void e_avx2_pack_b_panel(");
    assert_contains(text, "void e_avx2_micro_kernel(");
    assert_contains(text, "void e_avx2_epilogue(");
    assert_contains(text, "if (is_last)\n");
}

static void functions_are_named_after_what_they_write(void **state)
{
    (void)state;
    const char *text = generated("kernel k(x: T[M, N]) -> (sums: T[M], doubled: T[N]) {\n"
                                 "    sums[i] = sum(j: x[i, j])\n"
                                 "    doubled[j] = 2 * x[0, j]\n"
                                 "}\n"
                                 "export e = k\n");
    assert_contains(text, "void e_avx512_sums(");
    assert_contains(text, "void e_avx512_doubled(");
}

static void no_name_is_a_mere_count(void **state)
{
    (void)state;
    const char *text = generated(common_manifest());
    assert_lacks(text, " count_");
    assert_lacks(text, " offset_");
    assert_lacks(text, "bool inside");
}

static void a_loop_that_may_be_skipped_is_an_if(void **state)
{
    (void)state;
    const char *text = generated("kernel k(x: T[N], twice: bool) -> (y: T[N]) {\n"
                                 "    grid p < N {\n"
                                 "        y[p] = x[p]\n"
                                 "        for t < where(twice, 2, 0) {\n"
                                 "            y[p] = y[p] * x[p]\n"
                                 "        }\n"
                                 "    }\n"
                                 "}\n"
                                 "export e = k\n");
    assert_contains(text, "if (twice)");
    assert_lacks(text, "twice ?");
}

static void equal_functions_are_printed_once(void **state)
{
    (void)state;
    const char *text = generated("export a = matmul\n"
                                 "kernel scaled(a: T[M, K], b: T[K, N]) -> (y: T[M, N]) {\n"
                                 "    y[i, j] = 2 * sum(k: a[i, k] * b[k, j])\n"
                                 "}\n"
                                 "export b = scaled\n");
    assert_int_equal(occurrences(text, "_avx2_micro_kernel(\n    const"), 1);
    assert_contains(text, "void b_avx2_epilogue(");
}

static const char *steps_of(int count)
{
    Text source = {test_context()};
    text_add(&source, "kernel k(x: T[N], w: T[N, N]) -> (y: T[N]) {\nt0[i] = x[i]\n");
    for (int i = 0; i < count; i++)
        text_format(&source, "t%d[i] = sum(j: w[i, j] * t%d[j])\n", i + 1, i);
    text_format(&source, "y[i] = t%d[i]\n}\nexport e = k\n", count);
    return text_string(&source);
}

static void a_repeated_launch_adds_no_loop(void **state)
{
    (void)state;
    int loops = occurrences(generated(steps_of(20)), "for (");
    assert_int_equal(occurrences(generated(steps_of(40)), "for ("), loops);
}

/* Every line of `before`, from the first directive on, is in `after` in the same order; but
 * for one, which names the first export. */
static void assert_only_gains(const char *before, const char *after)
{
    for (const char *line = strstr(before, "\n#") + 1; *line; line = next_line(line)) {
        size_t length = (size_t)(next_line(line) - line);
        if (starts_with(line, "#define KILN_LATER"))
            continue;
        while (*after && strncmp(after, line, length) != 0)
            after = next_line(after);
        if (!*after)
            fail_test("this has moved or changed:\n%.400s", line);
        after += length;
    }
}

static void an_export_adds_lines_and_moves_none(void **state)
{
    (void)state;
    static const char *const added[] = {"tanh", "log_softmax", "linear with T = bf16"};
    const char *first = "export a = gelu\n", *second = "export b = softmax\nexport c = silu\n";
    const char *before = generated(format_text(test_context(), "%s%s", first, second));
    for (int i = 0; i < COUNT_OF(added); i++) {
        const char *more = format_text(test_context(), "export more = %s\n", added[i]);
        const char *orders[][3] = {
            {more, first, second}, {first, more, second}, {first, second, more}};
        const char *const *order = orders[i];
        assert_only_gains(
            before, generated(format_text(test_context(), "%s%s%s", order[0], order[1], order[2])));
    }
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_and_functions_are_short),
        cmocka_unit_test(a_long_formula_is_cut_into_functions),
        cmocka_unit_test(a_product_is_pack_micro_kernel_and_epilogue),
        cmocka_unit_test(functions_are_named_after_what_they_write),
        cmocka_unit_test(no_name_is_a_mere_count),
        cmocka_unit_test(a_loop_that_may_be_skipped_is_an_if),
        cmocka_unit_test(equal_functions_are_printed_once),
        cmocka_unit_test(a_repeated_launch_adds_no_loop),
        cmocka_unit_test(an_export_adds_lines_and_moves_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
