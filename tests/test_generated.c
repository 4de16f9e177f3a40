/* Generated C and CUDA files as their users meet them: read, compiled, linked and called. */
#include "support/support.h"

#define STRICT "-Wall", "-Wextra", "-pedantic", "-Werror"

static const char *fixture(const char *name)
{
    return source_path(format_text(test_context(), "tests/data/generated/%s", name));
}

static int generate_set(void **state)
{
    (void)state;
    output_of(KILN("gen", fixture("set.kiln"), "-t", "c,cuda", "-o", "."));
    return 0;
}

/* The caller is always C, so this also shows that the entry points have C linkage. */
static void builds_cleanly_and_gives_statuses(void **state)
{
    const char *const *how = *state;
    need_tool(how[0]);
    output_of(CAPTURE(how[0], how[1], how[2], how[3], STRICT, "-c", "set.c"));
    output_of(CAPTURE("cc", "-std=c99", STRICT, "-I.", fixture("statuses.c"), "set.o", "-lm"));
    output_of(CAPTURE("./a.out"));
}

static void refuses_sizes_without_overflowing(void **state)
{
    (void)state;
    output_of(CAPTURE("cc", "-fsanitize=undefined", "-fno-sanitize-recover=all", "-I.",
                      fixture("statuses.c"), "set.c", "-lm"));
    output_of(CAPTURE("./a.out"));
}

static void runs_on_arm(void **state)
{
    (void)state;
    need_tool("aarch64-linux-gnu-gcc");
    need_tool("qemu-aarch64");
    output_of(CAPTURE("aarch64-linux-gnu-gcc", "-std=gnu99", "-O2", STRICT, "-static", "-I.",
                      fixture("statuses.c"), "set.c", "-lm"));
    output_of(CAPTURE("qemu-aarch64", "./a.out"));
}

static void refuses_fast_math(void **state)
{
    (void)state;
    assert_refused(CAPTURE("cc", "-E", "-ffast-math", "set.c"), 1, "without -ffast-math");
    assert_refused(CAPTURE("cc", "-E", "-ffinite-math-only", "set.c"), 1, "without -ffast-math");
}

static void uses_the_callers_memory_threads_and_profiler(void **state)
{
    (void)state;
    output_of(
        KILN("gen", fixture("set.kiln"), fixture("locals.kiln"), "--name", "hooked", "-o", "."));
    output_of(CAPTURE("cc", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-pthread",
                      "-I.", fixture("hooks.c"), "-lm"));
    output_of(CAPTURE("./a.out"));
}

static void shares_work_among_openmp_threads(void **state)
{
    (void)state;
    need_tool("gcc");
    output_of(CAPTURE("gcc", "-std=c99", "-O1", STRICT, "-fopenmp", "-I.", fixture("openmp.c"),
                      "set.c", "-lm"));
    output_of(CAPTURE("./a.out"));
}

static void files_link_together_and_pointwise_code_has_no_heap(void **state)
{
    (void)state;
    output_of(KILN("gen", "silu", "--isa", "portable", "-o", "."));
    output_of(KILN("gen", "sigmoid", "--isa", "portable", "-o", "."));
    put_file("both.c", "#include \"silu_f32.h\"\n#include \"sigmoid_f32.h\"\n"
                       "int main(void) { float x = 0; sigmoid_f32(&x, &x, 1);\n"
                       "silu_f32(&x, &x, 1); return !(x > 0.3112f && x < 0.3113f); }\n");
    output_of(CAPTURE("cc", "both.c", "silu_f32.c", "sigmoid_f32.c", "-lm"));
    output_of(CAPTURE("./a.out"));
    assert_lacks(output_of(CAPTURE("nm", "-u", "a.out")), "alloc");
}

static void row_kernels_have_no_heap(void **state)
{
    (void)state;
    output_of(KILN("gen", "softmax", "log_softmax", "rms_norm", "layer_norm", "var_mean",
                   "reduce_logsumexp", "--name", "rows", "-o", "."));
    output_of(CAPTURE("cc", "-c", "rows.c"));
    assert_contains(output_of(CAPTURE("nm", "rows.o")), " T layer_norm_f32\n");
    assert_lacks(output_of(CAPTURE("nm", "-u", "rows.o")), "alloc");
}

/* Unoptimised, so that the compiler cannot drop or move a load that the source should not have. */
static void huge_and_empty_tensors_work_in_c(void **state)
{
    (void)state;
    static const char *const sections[] = {"portable", "avx2,neon,portable"};
    for (int i = 0; i < COUNT_OF(sections); i++) {
        output_of(KILN("gen", fixture("extremes.kiln"), "--isa", sections[i], "-o", "."));
        output_of(CAPTURE("cc", "-I.", fixture("extreme_calls.c"), "extremes.c", "-lm"));
        output_of(CAPTURE("./a.out"));
    }
}

static void huge_and_empty_tensors_work_in_cuda(void **state)
{
    (void)state;
    need_tool("c++");
    output_of(KILN("gen", fixture("extremes.kiln"), "-t", "cuda", "-o", "."));
    output_of(CAPTURE("c++", "-xc++", "-std=c++17", "-I.", "-I", source_path("templates/sim"),
                      "-include", fixture("extreme_calls.c"), "extremes_cuda.cu", "-pthread"));
    output_of(CAPTURE("./a.out"));
}

static void compiles_with_nvcc(void **state)
{
    (void)state;
    need_tool("nvcc");
    output_of(CAPTURE("nvcc", "-std=c++11", "-Werror", "all-warnings", "-Xcompiler",
                      "-Wall,-Wextra,-Werror", "-c", "set_cuda.cu"));
    assert_contains(output_of(CAPTURE("nm", "set_cuda.o")), " T halves_cuda\n");
}

static void headers_describe_the_arguments(void **state)
{
    (void)state;
    const char *header = get_file("set.h");
    assert_contains(header,
                    "int halves(const float *x, float *y, int64_t M, int64_t N, int64_t ld);");
    assert_contains(header, "f32[M, 2 * N] with strides [ld, 1]");
    assert_contains(header, "requires N % 2 == 0");
    assert_contains(header, "f64[N]; may be the same as x");
    assert_contains(header, "out    f32[M, N]\n");
    assert_contains(header, "int32_t int_,");
    assert_contains(header, "halves: untuned");
    assert_contains(
        get_file("set_cuda.h"),
        "int axpy_cuda(float a, const float *x, float *y, int64_t N, cudaStream_t stream);");
}

static void source_text_stays_in_its_comment(void **state)
{
    (void)state;
    put_file("noisy.kiln", "fn noisy(x) {\n"
                           "    # */ #error escaped /* ?\?/\n"
                           "    # *\\\n"
                           "    # kiln_allocate( KILN_THREAD_COUNT @SET@ %s \xc3\xa9\n"
                           "    return x * x + x\n}\n");
    output_of(KILN("gen", "noisy.kiln:noisy", "--isa", "portable", "-t", "c,opencl", "-o", "."));
    output_of(CAPTURE("cc", "-std=c99", STRICT, "-c", "noisy_f32.c", "noisy_f32_cl.c"));
    assert_contains(get_file("noisy_f32.c"), "#error escaped");
}

static void refuses_names_that_would_not_compile(void **state)
{
    (void)state;
    static const char *const reserved[] = {"exp", "int", "class", "malloc", "kiln_run"};
    for (int i = 0; i < COUNT_OF(reserved); i++)
        assert_refused(KILN("gen", "relu", "--name", reserved[i], "-o", "refused"), 1, "reserved");
    assert_false(has_file("refused"));
}

static void gives_way_to_the_users_names(void **state)
{
    (void)state;
    put_file("close.kiln", "export f = relu\nexport f_args = abs\nexport f_portable_task = neg\n");
    output_of(KILN("gen", "close.kiln", "--isa", "portable", "-o", "."));
    output_of(CAPTURE("cc", STRICT, "-c", "close.c"));
    assert_contains(output_of(CAPTURE("nm", "close.o")), " T f_portable_task\n");
}

#define BUILD(label, ...)                                                          \
    {                                                                              \
        "builds_cleanly_as_" label, builds_cleanly_and_gives_statuses, NULL, NULL, \
            (const char *[])                                                       \
        {                                                                          \
            __VA_ARGS__                                                            \
        }                                                                          \
    }

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        BUILD("c99_with_gcc", "gcc", "-xc", "-std=c99", "-O2"),
        BUILD("c++11_with_gcc", "g++", "-xc++", "-std=c++11", "-O2"),
        BUILD("c99_with_clang", "clang", "-xc", "-std=c99", "-O2"),
        BUILD("c++11_with_clang", "clang++", "-xc++", "-std=c++11", "-O0"),
        cmocka_unit_test(refuses_sizes_without_overflowing),
        cmocka_unit_test(runs_on_arm),
        cmocka_unit_test(refuses_fast_math),
        cmocka_unit_test(uses_the_callers_memory_threads_and_profiler),
        cmocka_unit_test(shares_work_among_openmp_threads),
        cmocka_unit_test(files_link_together_and_pointwise_code_has_no_heap),
        cmocka_unit_test(row_kernels_have_no_heap),
        cmocka_unit_test(huge_and_empty_tensors_work_in_c),
        cmocka_unit_test(huge_and_empty_tensors_work_in_cuda),
        cmocka_unit_test(compiles_with_nvcc),
        cmocka_unit_test(headers_describe_the_arguments),
        cmocka_unit_test(source_text_stays_in_its_comment),
        cmocka_unit_test(refuses_names_that_would_not_compile),
        cmocka_unit_test(gives_way_to_the_users_names),
    };
    return cmocka_run_group_tests(tests, generate_set, NULL);
}
