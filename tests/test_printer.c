/* The printer: what its code computes in each dialect, and how its text reads. */
#include "support/sections.h"

#include "emit/printer.h"
#include "printer/cases.h"

#include <math.h>
#include <string.h>

static void portable_c_computes_every_case(void **state)
{
    (void)state;
    check_dialect(TARGET_C, ISA_PORTABLE, (int[]){1, 0});
}

static void vector_computes_every_case(void **state)
{
    (void)state;
    check_dialect(TARGET_C, ISA_VECTOR, (int[]){1, 4, 0});
}

static void avx2_computes_every_case(void **state)
{
    (void)state;
    need_section(ISA_AVX2);
    check_dialect(TARGET_C, ISA_AVX2, (int[]){1, 8, 0});
}

static void cuda_computes_every_case(void **state)
{
    (void)state;
    need_tool("c++");
    check_dialect(TARGET_CUDA, 0, (int[]){1, 8, 0});
}

static void opencl_computes_every_case(void **state)
{
    (void)state;
    check_dialect(TARGET_OPENCL, 0, (int[]){1, 4, 0});
}

static void lines_fit_the_page(void **state)
{
    (void)state;
    Rig rig = rig_with_cases(TARGET_C, ISA_AVX2, 8);
    for (const char *line = rig_source(&rig); *line; line = strchr(line, '\n') + 1)
        if (strcspn(line, "\n") > 100)
            fail_test("too long: %.*s", (int)strcspn(line, "\n"), line);
}

static void literals_are_as_short_as_they_can_be(void **state)
{
    (void)state;
    static const struct {
        Type type;
        double number;
        const char *text;
    } literals[] = {
        {TYPE_F32, 0.1, "0.1f"},
        {TYPE_F32, 100, "100.0f"},
        {TYPE_F32, -0.0, "-0.0f"},
        {TYPE_F32, 1e-6, "1e-6f"},
        {TYPE_F32, 1e-45, "1e-45f"},
        {TYPE_F32, 12582912, "12582912.0f"},
        {TYPE_F64, 1.0 / 3, "0.3333333333333333"},
        {TYPE_F32, -INFINITY, "-INFINITY"},
        {TYPE_I32, INT32_MIN, "INT32_MIN"},
        {TYPE_U32, 7, "7u"},
    };
    Context *ctx = test_context();
    Printer *printer = printer_new(ctx, TARGET_C, ISA_PORTABLE);
    for (int i = 0; i < COUNT_OF(literals); i++)
        assert_string_equal(
            print_expr(printer, expr_number(ctx, literals[i].type, literals[i].number)),
            literals[i].text);
}

static void index_arithmetic_is_plain(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Printer *printer = printer_new(ctx, TARGET_C, ISA_PORTABLE);
    Expr *i = expr_var(ctx, var_new(ctx, VAR_INDEX, "i", TYPE_I64));
    Expr *other = expr_var(ctx, var_new(ctx, VAR_INDEX, "i", TYPE_I64));
    Expr *n = expr_var(ctx, var_new(ctx, VAR_SIZE, "N", TYPE_I64));
    assert_string_equal(print_expr(printer, expr_add(ctx, expr_mul(ctx, i, n), other)),
                        "i * N + i_2");
    assert_string_equal(
        print_expr(printer, expr_mul(ctx, expr_sub(ctx, n, expr_sub(ctx, i, n)), n)),
        "(N - (i - N)) * N");
    assert_string_equal(printer_helpers(printer), "");
}

static void reserved_names_gain_an_underscore(void **state)
{
    (void)state;
    static const char *const taken[] = {"int",     "new",       "kernel", "float4",
                                        "as_uint", "threadIdx", "cosf",   "NAN",
                                        "uint8_t", "vaddq_f32", "kiln_x"};
    static const char *const unclaimed[] = {"x",        "weight", "the",   "M",     "N",
                                            "interval", "as_is",  "Names", "cosine"};
    Context *ctx = test_context();
    for (int i = 0; i < COUNT_OF(taken); i++)
        assert_string_equal(variable_name(ctx, taken[i]), format_text(ctx, "%s_", taken[i]));
    for (int i = 0; i < COUNT_OF(unclaimed); i++)
        assert_string_equal(variable_name(ctx, unclaimed[i]), unclaimed[i]);
    assert_true(name_is_reserved("exp"));
    assert_false(name_is_reserved("exp_f32"));
    assert_false(name_is_reserved("uniform"));
}

static void comments_stay_comments(void **state)
{
    (void)state;
    const char *text =
        comment_text(test_context(), "a */ b /* c *\\\n/ d ?\?/\n e *\\ \r\n/ \xe2\x80\xae f \\");
    put_file("comment.c", format_text(test_context(), "/* %s\n*/\nint x;\n", text));
    output_of(CAPTURE("cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only",
                      "comment.c"));
    assert_contains(text, "a * / b");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(literals_are_as_short_as_they_can_be),
        cmocka_unit_test(index_arithmetic_is_plain),
        cmocka_unit_test(reserved_names_gain_an_underscore),
        cmocka_unit_test(comments_stay_comments),
        cmocka_unit_test(lines_fit_the_page),
        cmocka_unit_test(portable_c_computes_every_case),
        cmocka_unit_test(vector_computes_every_case),
        cmocka_unit_test(avx2_computes_every_case),
        cmocka_unit_test(cuda_computes_every_case),
        cmocka_unit_test(opencl_computes_every_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
