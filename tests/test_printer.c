/* The printer: what its code computes in each dialect, and how its text reads. */
#include "support/support.h"

#include "emit/printer.h"
#include "printer/cases.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static bool same_element(Type stored, uint64_t a, uint64_t b, bool has_free_zero_sign)
{
    if (a == b || !type_is_float(stored))
        return a == b;
    double x = value_decode(a, stored).real;
    double y = value_decode(b, stored).real;
    return (isnan(x) && isnan(y)) || (has_free_zero_sign && x == y);
}

/* An OpenCL device chooses whether `mad` is fused. */
static int count_wrong_cases(const Rig *rig, const uint8_t *actual)
{
    bool is_portable = rig->target == TARGET_C && rig->isa == ISA_PORTABLE;
    const uint8_t *expected = rig_evaluate(rig, !is_portable);
    const uint8_t *allowed = rig->target == TARGET_OPENCL ? rig_evaluate(rig, false) : expected;
    int wrong = 0;
    EACH (item, rig->cases) {
        const Tensor *y = item->output;
        for (int64_t at = 0; at < y->dims[0]->value.integer; at++) {
            uint64_t bits = rig_bits(rig, actual, y, at);
            uint64_t wanted = rig_bits(rig, expected, y, at);
            if (same_element(y->type, bits, wanted, item->has_free_zero_sign) || bits == rig_bits(rig, allowed, y, at))
                continue;
            print_error("%s, %d lanes: element %" PRId64 " is 0x%" PRIx64 ", not 0x%" PRIx64 "\n", item->name, rig->lanes, at, bits, wanted);
            wrong++;
            break;
        }
    }
    return wrong;
}

static int count_changed_cases(const Rig *rig, const uint8_t *memory, const uint8_t *scalar)
{
    int changed = 0;
    EACH (item, rig->cases) {
        bool is_same = true;
        for (int at = 0; at < ROWS && item->is_pointwise; at++)
            is_same &= same_element(item->output->type, rig_bits(rig, memory, item->output, at),
                                    rig_bits(rig, scalar, item->output, at), false);
        if (!is_same)
            print_error("%s: %d lanes and one give different bits\n", item->name, rig->lanes);
        changed += !is_same;
    }
    return changed;
}

static Rig rig_with_cases(Target target, Isa isa, int lanes)
{
    Rig rig = rig_new(test_context(), target, isa, lanes);
    add_cases(&rig);
    return rig;
}

/* `widths` starts with 1 and ends with 0. */
static void check_dialect(Target target, Isa isa, const int *widths)
{
    const uint8_t *scalar = NULL;
    int faults = 0;
    for (; *widths; widths++) {
        Rig rig = rig_with_cases(target, isa, *widths);
        const uint8_t *memory = rig_run(&rig);
        scalar = scalar ? scalar : memory;
        faults += count_wrong_cases(&rig, memory) + count_changed_cases(&rig, memory, scalar);
    }
    assert_int_equal(faults, 0);
}

static bool host_runs(Isa isa)
{
#ifdef __x86_64__
    return isa == ISA_AVX512 ? __builtin_cpu_supports("avx512bw") : __builtin_cpu_supports("avx2");
#else
    return isa == ISA_NEON;
#endif
}

static void portable_c_computes_every_case(void **state)
{
    (void)state;
    check_dialect(TARGET_C, ISA_PORTABLE, (int[]){1, 0});
}

static void avx2_computes_every_case(void **state)
{
    (void)state;
    if (!host_runs(ISA_AVX2))
        skip();
    check_dialect(TARGET_C, ISA_AVX2, (int[]){1, 8, 0});
}

static void avx512_computes_every_case(void **state)
{
    (void)state;
    if (!host_runs(ISA_AVX512))
        skip();
    check_dialect(TARGET_C, ISA_AVX512, (int[]){1, 8, 16, 0});
}

static void neon_computes_every_case(void **state)
{
    (void)state;
    need_tool("aarch64-linux-gnu-gcc");
    need_tool("qemu-aarch64");
    check_dialect(TARGET_C, ISA_NEON, (int[]){1, 4, 0});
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

static void check_syntax(const char *compiler, const char *machine, Isa isa, int lanes)
{
    Rig rig = rig_with_cases(TARGET_C, isa, lanes);
    put_file("cases.c", rig_source(&rig));
    const char *const languages[][2] = {{"c", "-std=c99"}, {"c++", "-std=c++11"}};
    /* The cross compiler comes with no C++ library. */
    for (int i = 0; i < (isa == ISA_NEON ? 1 : COUNT_OF(languages)); i++)
        output_of(CAPTURE(compiler, machine, "-x", languages[i][0], languages[i][1], "-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror", "cases.c"));
}

static void x86_sections_draw_no_warnings(void **state)
{
    (void)state;
    need_tool("clang");
    if (!host_runs(ISA_AVX2))
        skip();
    const char *const compilers[] = {"gcc", "clang"};
    for (int i = 0; i < COUNT_OF(compilers); i++) {
        check_syntax(compilers[i], "-m64", ISA_AVX2, 1);
        check_syntax(compilers[i], "-m64", ISA_AVX2, 8);
        check_syntax(compilers[i], "-m64", ISA_AVX512, 16);
    }
}

static void neon_draws_no_warnings_from_clang(void **state)
{
    (void)state;
    need_tool("clang");
    need_tool("aarch64-linux-gnu-gcc");
    check_syntax("clang", "--target=aarch64-linux-gnu", ISA_NEON, 4);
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
        {TYPE_F32, 0.1, "0.1f"},       {TYPE_F32, 100, "100.0f"},  {TYPE_F32, -0.0, "-0.0f"},
        {TYPE_F32, 1e-6, "1e-6f"},     {TYPE_F32, 1e-45, "1e-45f"}, {TYPE_F32, 12582912, "12582912.0f"},
        {TYPE_F64, 1.0 / 3, "0.3333333333333333"}, {TYPE_F32, -INFINITY, "-INFINITY"},
        {TYPE_I32, INT32_MIN, "INT32_MIN"}, {TYPE_U32, 7, "7u"},
    };
    Context *ctx = test_context();
    Printer *printer = printer_new(ctx, TARGET_C, ISA_PORTABLE);
    for (int i = 0; i < COUNT_OF(literals); i++)
        assert_string_equal(print_expr(printer, expr_number(ctx, literals[i].type, literals[i].number)), literals[i].text);
}

static void index_arithmetic_is_plain(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Printer *printer = printer_new(ctx, TARGET_C, ISA_PORTABLE);
    Expr *i = expr_var(ctx, var_new(ctx, VAR_INDEX, "i", TYPE_I64));
    Expr *other = expr_var(ctx, var_new(ctx, VAR_INDEX, "i", TYPE_I64));
    Expr *n = expr_var(ctx, var_new(ctx, VAR_SIZE, "N", TYPE_I64));
    assert_string_equal(print_expr(printer, expr_add(ctx, expr_mul(ctx, i, n), other)), "i * N + i_2");
    assert_string_equal(print_expr(printer, expr_mul(ctx, expr_sub(ctx, n, expr_sub(ctx, i, n)), n)), "(N - (i - N)) * N");
    assert_string_equal(printer_helpers(printer), "");
}

static void reserved_names_gain_an_underscore(void **state)
{
    (void)state;
    static const char *const taken[] = {"int", "new", "kernel", "float4", "as_uint", "threadIdx", "cosf", "NAN", "uint8_t", "vaddq_f32", "kiln_x"};
    static const char *const unclaimed[] = {"x", "weight", "the", "M", "N", "interval", "as_is", "Names", "cosine"};
    Context *ctx = test_context();
    for (int i = 0; i < COUNT_OF(taken); i++)
        assert_string_equal(variable_name(ctx, taken[i]), format_text(ctx, "%s_", taken[i]));
    for (int i = 0; i < COUNT_OF(unclaimed); i++)
        assert_string_equal(variable_name(ctx, unclaimed[i]), unclaimed[i]);
    assert_true(name_is_reserved("exp"));
    assert_false(name_is_reserved("exp_f32"));
}

static void comments_stay_comments(void **state)
{
    (void)state;
    const char *text = comment_text(test_context(), "a */ b /* c *\\\n/ d ?\?/\n e *\\ \r\n/ \xe2\x80\xae f \\");
    put_file("comment.c", format_text(test_context(), "/* %s\n*/\nint x;\n", text));
    output_of(CAPTURE("cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", "comment.c"));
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
        cmocka_unit_test(avx2_computes_every_case),
        cmocka_unit_test(avx512_computes_every_case),
        cmocka_unit_test(neon_computes_every_case),
        cmocka_unit_test(cuda_computes_every_case),
        cmocka_unit_test(x86_sections_draw_no_warnings),
        cmocka_unit_test(neon_draws_no_warnings_from_clang),
        cmocka_unit_test(opencl_computes_every_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
