/* Row kernels and attention on a GPU: what NVIDIA's compilers make of them, and their results. */
#include "support/kernel_checks.h"
#include "support/sass.h"

#include <string.h>

#define ROWS "tests/data/rows.kiln"

/* Held in registers or not, each with whole vectors and without. */
#define LENGTHS "M=2,N=2056", "M=3,N=1031", "M=5,N=1000", "M=2,N=77"

static const char *own(const char *name)
{
    return format_text(test_context(), "%s:%s", source_path(ROWS), name);
}

/* Its rows are short, so that it is one launch. */
static const char *generated(const char *what, const char *type, const char *target,
                             const char *file)
{
    output_of(
        KILN("gen", what, "--dtype", type, "-D", "N=64", "-t", target, "--name", "k", "-o", "."));
    return get_file(file);
}

/* Writes k.ptx. */
static void compile(const char *what, const char *type, const char *binding)
{
    need_tool("nvcc");
    output_of(CAPTURE("kiln", "gen", what, "--dtype", type, "-t", "ptx", "--arch", "sm_90",
                      "--name", "k", "-o", ".", binding ? "-D" : NULL, binding));
}

/* The kernels of k.ptx, in the order in which they are defined. */
static Names kernels(void)
{
    Context *ctx = test_context();
    Names names = {0};
    for (const char *at = get_file("k.ptx"); (at = strstr(at, ".entry "));) {
        at += strlen(".entry ");
        PUSH(ctx, names, copy_text(ctx, at, strcspn(at, "(")));
    }
    return names;
}

static void only_what_may_overlap_has_plain_pointers(void **state)
{
    (void)state;
    const char *norm = generated("rms_norm", "f16", "cuda", "k_cuda.cu");
    assert_contains(get_file("k_cuda.h"), "may be the same as x\n");
    assert_contains(norm, "const uint16_t *__restrict__ weight");
    assert_lacks(norm, "__restrict__ x");
    assert_lacks(norm, "__restrict__ y");

    norm = generated("rms_norm", "f32", "opencl", "k.cl");
    assert_contains(norm, "const float *restrict weight");
    assert_lacks(norm, "restrict x");
    assert_lacks(norm, "restrict y");

    const char *sum = generated("reduce_sum", "f32", "cuda", "k_cuda.cu");
    assert_contains(sum, "const float *__restrict__ x");
    assert_contains(sum, "float *__restrict__ y");

    const char *shared = generated(own("handed_over"), "f32", "cuda", "k_cuda.cu");
    assert_contains(shared, "__restrict__ z");
    assert_lacks(shared, "__restrict__ y");
}

static void inputs_take_read_only_loads(void **state)
{
    (void)state;
    compile("reduce_max", "f16", "N=4096");
    const char *code = sass_of("k.ptx", "sm_90", "k_y_kernel").code;
    assert_true(sass_count(code, "LDG") > 0);
    assert_int_equal(sass_count(code, "LDG.E.128.CONSTANT"), sass_count(code, "LDG"));
}

/* The row that a worker holds has 16 elements, and so has a step of the loops. */
static void narrow_softmax_is_short_and_straight(void **state)
{
    (void)state;
    enum { ELEMENTS = 16 };
    const char *spellings[] = {"softmax", own("divided")};
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        compile(spellings[i], "f16", NULL);
        const char *held = sass_loop(sass_of("k.ptx", "sm_90", "k_y_kernel").code, "MUFU.EX2");
        assert_int_equal(sass_count(held, "MUFU.EX2"), ELEMENTS);
        assert_in_range(sass_count(held, ""), 1, 15 * ELEMENTS - 1);
        assert_in_range(sass_count(held, "BRA"), 1, 6);

        const char *step = sass_loop(sass_of("k.ptx", "sm_90", "k_y_kernel_2").code, "STG.E.128");
        assert_in_range(sass_count(step, ""), 1, 8 * sass_count(step, "MUFU.EX2"));
        assert_in_range(sass_count(step, "BRA"), 1, 3);
    }
}

static void a_wide_result_keeps_the_exact_formula(void **state)
{
    (void)state;
    assert_contains(generated(own("gated_norm"), "f16", "cuda", "k_cuda.cu"), "ex2.approx");
    assert_lacks(generated(own("gated_norm"), "f32", "cuda", "k_cuda.cu"), "ex2.approx");
    assert_lacks(generated(own("with_total"), "f16", "cuda", "k_cuda.cu"), "ex2.approx");
}

static void narrow_layer_norm_fits_64_registers(void **state)
{
    (void)state;
    static const char *const types[] = {"bf16", "f16"};
    for (int i = 0; i < COUNT_OF(types); i++) {
        compile("layer_norm", types[i], NULL);
        Names names = kernels();
        EACH (name, names) {
            Sass sass = sass_of("k.ptx", "sm_90", *name);
            assert_in_range(sass.registers, 1, 64);
            assert_int_equal(sass.spilled_bytes, 0);
        }
    }
}

/* The wait for a copy comes after the multiplications that it overlaps. */
static void assert_overlaps(const char *loop)
{
    int waits = 0;
    for (const char *copy = strstr(loop, "LDGSTS"); copy; waits++) {
        const char *wait = strstr(copy, "DEPBAR.LE"), *product = strstr(copy, "HMMA");
        assert_true(product && (!wait || product < wait));
        copy = wait ? strstr(wait, "LDGSTS") : NULL;
    }
    assert_int_equal(waits, 2);
}

static void attention_overlaps_its_copies_and_spills_nothing(void **state)
{
    (void)state;
    compile("causal_attention", "f16", "D=128");
    Names names = kernels();
    int twins = 0;
    EACH (name, names) {
        Sass sass = sass_of("k.ptx", "sm_90", *name);
        assert_int_equal(sass.spilled_bytes, 0);
        if (!sass_count(sass.code, "HMMA") || twins++)
            continue;
        const char *loop = sass_loop(sass.code, "HMMA");
        assert_overlaps(loop);
        assert_int_equal(sass_count(loop, "BAR"), 2);
        assert_true(sass_count(loop, "MUFU.EX2") >= 24);
        assert_in_range(sass_count(loop, ""), 1, 7 * sass_count(loop, "HMMA"));
    }
    assert_int_equal(twins, 2);
}

static void check(void **state, const KernelCase *table, int count)
{
    Context *ctx = test_context();
    KernelCases cases = {0};
    for (int i = 0; i < count; i++)
        PUSH(ctx, cases, table[i]);
    Rig rig = {devices_under_test(state).items[0]};
    PUSH(ctx, rig.flags, "-DKILN_MAX_BLOCKS=2");
    assert_string_equal(check_kernels(ctx, &rig, cases), "");
}

static void narrow_rows_are_right(void **state)
{
    static const KernelCase cases[] = {
        {NULL, "softmax", "T=f16", {LENGTHS}},        {NULL, "log_softmax", "T=bf16", {LENGTHS}},
        {NULL, "layer_norm", "T=bf16", {LENGTHS}},    {ROWS, "divided", "T=f16", {LENGTHS}},
        {ROWS, "unshifted", "T=bf16", {LENGTHS}},     {ROWS, "gated_norm", "T=f16", {LENGTHS}},
        {ROWS, "handed_over", "T=f32 N=64", {"M=3"}},
    };
    check(state, cases, COUNT_OF(cases));
}

static void attention_is_right(void **state)
{
    static const KernelCase cases[] = {
        {NULL, "causal_attention", "T=f16 D=32", {"H=2,S=70,L=135", "H=1,S=67,L=20"}},
        {NULL, "attention", "T=bf16 D=16", {"H=3,S=20,L=130", "H=1,S=9,L=0"}, "BK=48"},
        {NULL, "causal_attention", "T=f16 D=128", {"H=1,S=18,L=110"}},
        {ROWS, "signed_attention", "T=f16 U=f16", {"S=70,L=50", "S=5,L=16", "S=5,L=0"}},
        {ROWS, "signed_attention", "T=f16 U=f32", {"S=33,L=37"}, "async=0"},
        {ROWS, "paged", "", {"R=4,P=5,B=3"}},
    };
    check(state, cases, COUNT_OF(cases));
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_may_overlap_has_plain_pointers),
        cmocka_unit_test(inputs_take_read_only_loads),
        cmocka_unit_test(narrow_softmax_is_short_and_straight),
        cmocka_unit_test(a_wide_result_keeps_the_exact_formula),
        cmocka_unit_test(narrow_layer_norm_fits_64_registers),
        cmocka_unit_test(attention_overlaps_its_copies_and_spills_nothing),
        ON_DEVICE(attention_is_right, sim),
        ON_DEVICE(attention_is_right, cuda),
        ON_DEVICE(narrow_rows_are_right, sim),
        ON_DEVICE(narrow_rows_are_right, cuda),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
