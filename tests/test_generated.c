/* Generated C and CUDA files as their users meet them: read, compiled, linked and called. */
#include "support/support.h"

#include <ctype.h>
#include <string.h>

#include "base/process.h"
#include "emit/printer.h"

#define STRICT "-Wall", "-Wextra", "-pedantic", "-Werror"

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

static void arrays_shorter_than_a_vector_raise_no_warning(void **state)
{
    (void)state;
    need_tool("aarch64-linux-gnu-gcc");
    const char *source =
        "kernel brief(a: f32[7, 7], b: f32[3, 7], inout y: f16[3], c: f64[3, 3]) { "
        "t[i, j] = b[i, j] + a[j, j]; y[i] = sum(j: c[i, j]) + sum(j, k: t[j, k]) }";
    output_of(KILN("gen", "-e", source, "-o", "."));
    output_of(CAPTURE("aarch64-linux-gnu-gcc", "-O2", STRICT, "-c", "brief.c"));
}

/* Its store has subscripts to test, and shares its one step with a reduction. */
static void a_reduction_of_one_step_stays_out_of_loops(void **state)
{
    (void)state;
    need_tool("valgrind");
    put_file("half.kiln", "kernel half(a: f32[M, 8], b: f32[8, 4]) -> (y: f32[M, 4]) {\n"
                          "    y[i, j] = sum(k < 4: a[i, k] * b[k, j])\n"
                          "}\n");
    output_of(CAPTURE("valgrind", "-q", "--error-exitcode=1", kiln_path(), "gen", "half.kiln",
                      "--vjp", "--isa", "neon", "--name", "halved", "-o", "."));
}

static void refuses_fast_math(void **state)
{
    (void)state;
    assert_refused(CAPTURE("cc", "-E", "-ffast-math", "set.c"), 1, "without -ffast-math");
    assert_refused(CAPTURE("cc", "-E", "-ffinite-math-only", "set.c"), 1, "without -ffast-math");
}

static void need_x86(void)
{
#ifndef __x86_64__
    skip();
#endif
}

/* How rounding.kiln is built: a section, a compiler with its options, and the machine's own gcc. */
typedef struct Build {
    const char *isa, *command, *gcc;
} Build;

#define ARM_GCC "aarch64-linux-gnu-gcc"
#define ARM_CLANG "clang --target=aarch64-linux-gnu"
#define I686_GCC "i686-linux-gnu-gcc"

static Captured compile_formulas(Build build)
{
    Context *ctx = test_context();
    Names command = {0};
    command_add_words(ctx, &command, build.command);
    command_add_words(ctx, &command, "-Wall -Wextra -Werror -c rounding.c");
    PUSH(ctx, command, NULL);
    need_x86();
    need_tool(command.items[0]);
    need_tool(build.gcc);
    output_of(KILN("gen", fixture("rounding.kiln"), "--isa", build.isa, "-o", "."));
    return capture(command.items);
}

static Captured run_formulas(Build build)
{
    output_of(compile_formulas(build));
    output_of(CAPTURE(build.gcc, "-static", "-I.", fixture("rounding.c"), "rounding.o", "-lm"));
    if (!same_text(build.gcc, ARM_GCC))
        return CAPTURE("./a.out");
    need_tool("qemu-aarch64");
    return CAPTURE("qemu-aarch64", "./a.out");
}

static void gives_the_bits_of_a_plain_build(void **state)
{
    const Build *build = *state;
    const char *gcc = same_text(build->gcc, ARM_GCC) ? ARM_GCC : "gcc";
    const char *bits = output_of(run_formulas(*build));
    assert_true(same_text(bits, output_of(run_formulas((Build){build->isa, gcc, gcc}))));
}

static void portable_code_does_not_run_fused(void **state)
{
    (void)state;
    Build build = {"portable", ARM_CLANG " -O2 -ffp-contract=fast", ARM_GCC};
    assert_int_equal(run_formulas(build).status, 4);
}

static void clang_refuses_the_parts_of_fast_math(void **state)
{
    (void)state;
    static const char *const parts[] = {"-funsafe-math-optimizations", "-freciprocal-math",
                                        "-fno-signed-zeros", "-fno-honor-nans",
                                        "-fno-honor-infinities"};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        const char *command = format_text(test_context(), "clang -O1 %s", parts[i]);
        assert_refused(compile_formulas((Build){"portable", command, "gcc"}), 1,
                       "without -ffast-math");
    }
}

static void a_section_runs_only_with_all_its_features(void **state)
{
    (void)state;
    static const char *const lacking[] = {"f16c", "fma", "avx2", "avx", "xsave", "popcnt"};
    need_tool("qemu-x86_64");
    output_of(compile_formulas((Build){"avx512,avx2", "gcc", "gcc"}));
    output_of(CAPTURE("gcc", "-static", "-I.", fixture("rounding.c"), "rounding.o", "-lm"));
    output_of(CAPTURE("qemu-x86_64", "-cpu", "Haswell", "./a.out"));
    for (int i = 0; i < COUNT_OF(lacking); i++) {
        const char *cpu = format_text(test_context(), "Haswell,-%s", lacking[i]);
        assert_int_equal(CAPTURE("qemu-x86_64", "-cpu", cpu, "./a.out").status, 4);
    }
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
    const char *source = "kernel total(x: f32[N], inout y: f32[1]) { grid p < cdiv(N, 16) { "
                         "view v = x[p * 16 :+ 16]; y[0] += sum(i: v[i]) } }";
    output_of(KILN("gen", "-e", source, "-o", "."));
    output_of(CAPTURE("gcc", "-std=c99", "-O1", STRICT, "-fopenmp", "-I.", fixture("openmp.c"),
                      "set.c", "total.c", "-lm"));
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
    assert_false(file_exists("refused"));
}

static void gives_way_to_the_users_names(void **state)
{
    (void)state;
    put_file("close.kiln", "export f = relu\nexport f_args = abs\nexport f_portable_task = neg\n");
    output_of(KILN("gen", "close.kiln", "--isa", "portable", "-o", "."));
    output_of(CAPTURE("cc", STRICT, "-c", "close.c"));
    assert_contains(output_of(CAPTURE("nm", "close.o")), " T f_portable_task\n");
}

static void any_name_works_on_every_target(void **state)
{
    (void)state;
    need_tool("clang");
    put_file("names.kiln", get_file(fixture("names.kiln")));
    output_of(KILN("gen", "names.kiln", "-t", "c,cuda,opencl", "-o", "."));
    output_of(CAPTURE("cc", "-fsyntax-only", "-D_GNU_SOURCE", STRICT, "names.c", "names_cl.c"));
    output_of(CAPTURE("clang++", "-xc++", "-std=c++20", "-fsyntax-only", STRICT, "names.c"));
    output_of(CAPTURE("clang", "-cl-std=CL2.0", "-fsyntax-only", "names.cl"));
    output_of(CAPTURE("c++", "-xc++", "-std=c++17", "-fsyntax-only", "-I",
                      source_path("templates/sim"), "-include", "cuda_runtime.h", "names_cuda.cu"));
    need_tool(ARM_GCC);
    output_of(CAPTURE(ARM_GCC, "-fsyntax-only", STRICT, "names.c"));
    output_of(CAPTURE("clang", "--target=aarch64-linux-gnu", "-fsyntax-only", STRICT, "names.c"));
}

/* `listing` is what -dM prints. A macro that takes arguments cannot harm a variable, nor can one
 * that only gives a private name another spelling. */
static void assert_variables_avoid(const char *listing)
{
    Context *ctx = test_context();
    Map macros = {0};
    Names names = {0};
    for (const char *at = listing; (at = strstr(at, "#define ")); at++) {
        const char *name = at + strlen("#define ");
        size_t length = strcspn(name, " (\n");
        if (name[length] != '(' && strncmp(name + length, " KILN_LATER(", 12) != 0)
            PUSH(ctx, names, copy_text(ctx, name, length));
    }
    assert_true(names.count > 100);
    EACH (name, names)
        map_put_named(ctx, &macros, *name, ctx);
    Text clashes = {ctx};
    EACH (name, names)
        if (map_get_named(&macros, variable_name(ctx, *name)))
            text_format(&clashes, " %s", *name);
    assert_string_equal(text_string(&clashes), "");
}

static void no_variable_gets_the_name_of_a_macro(void **state)
{
    (void)state;
    need_tool("clang");
    put_file("empty.cl", "");
    assert_variables_avoid(output_of(CAPTURE("clang", "-target", "spir64", "-cl-std=CL2.0",
                                             "-include", "opencl-c.h", "-dM", "-E", "empty.cl")));
    assert_variables_avoid(output_of(CAPTURE("c++", "-xc++", "-dM", "-E", fixture("headers.h"))));
    assert_variables_avoid(output_of(CAPTURE("clang", "-dM", "-E", fixture("headers.h"))));
    output_of(KILN("gen", "relu", "-t", "opencl", "-o", "."));
    assert_variables_avoid(output_of(CAPTURE("cc", "-D_GNU_SOURCE", "-dM", "-E", "relu_f32_cl.c")));
    need_tool(ARM_GCC);
    assert_variables_avoid(output_of(CAPTURE(ARM_GCC, "-dM", "-E", fixture("headers.h"))));
    need_tool("nvcc");
    assert_variables_avoid(output_of(
        CAPTURE("nvcc", "-E", "-Xcompiler", "-dM", "-include", "cuda_bf16.h", "set_cuda.cu")));
}

/* Declares a function for each word of the headers that kiln would neither refuse nor hide. */
static void no_entry_point_clashes_with_a_header(void **state)
{
    const char *compiler = *state;
    Context *ctx = test_context();
    need_tool(compiler);
    Text file = {ctx};
    Map seen = {0};
    text_format(&file, "#include \"%s\"\n", fixture("headers.h"));
    for (const char *at = output_of(CAPTURE(compiler, "-E", "-P", "-dD", fixture("headers.h")));
         *at;) {
        size_t length = 0;
        while (isalnum((unsigned char)at[length]) || at[length] == '_')
            length++;
        const char *word = isalpha((unsigned char)*at) ? copy_text(ctx, at, length) : NULL;
        at += length ? length : 1;
        if (!word || map_get_named(&seen, word))
            continue;
        map_put_named(ctx, &seen, word, ctx);
        if (!name_is_reserved(word) && !name_may_be_in_headers(word))
            text_format(&file, "int %s(const float *, int);\n", word);
    }
    assert_contains(text_string(&file), "int quot(");
    put_file("declared.c", text_string(&file));
    output_of(CAPTURE(compiler, "-fsyntax-only", "declared.c"));
}

#define BUILD(label, ...)                                                          \
    {                                                                              \
        "builds_cleanly_as_" label, builds_cleanly_and_gives_statuses, NULL, NULL, \
            (const char *[])                                                       \
        {                                                                          \
            __VA_ARGS__                                                            \
        }                                                                          \
    }

#define SAME_BITS(label, ...)                                                          \
    {                                                                                  \
        "keeps_its_bits_" label, gives_the_bits_of_a_plain_build, NULL, NULL, &(Build) \
        {                                                                              \
            __VA_ARGS__                                                                \
        }                                                                              \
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
        cmocka_unit_test(arrays_shorter_than_a_vector_raise_no_warning),
        cmocka_unit_test(a_reduction_of_one_step_stays_out_of_loops),
        cmocka_unit_test(refuses_fast_math),
        SAME_BITS("with_x87", "portable", "gcc -O2 -mfpmath=387 -fno-signed-zeros", "gcc"),
        SAME_BITS("with_x87_in_c++", "portable", "g++ -xc++ -O2 -mfpmath=387", "gcc"),
        SAME_BITS("in_32_bits", "portable", I686_GCC " -O2 -std=c99", I686_GCC),
        SAME_BITS("in_32_bits_with_clang", "portable", "clang --target=i686-linux-gnu -O2",
                  I686_GCC),
        SAME_BITS("under_contraction", "avx2,portable", "clang -O2 -ffp-contract=fast", "gcc"),
        SAME_BITS("under_contraction_on_arm", "neon", ARM_CLANG " -O2 -ffp-contract=fast", ARM_GCC),
        cmocka_unit_test(portable_code_does_not_run_fused),
        cmocka_unit_test(clang_refuses_the_parts_of_fast_math),
        cmocka_unit_test(a_section_runs_only_with_all_its_features),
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
        cmocka_unit_test(any_name_works_on_every_target),
        cmocka_unit_test(no_variable_gets_the_name_of_a_macro),
        cmocka_unit_test_prestate(no_entry_point_clashes_with_a_header, "cc"),
        {"no_entry_point_clashes_on_arm", no_entry_point_clashes_with_a_header, NULL, NULL,
         ARM_GCC},
    };
    return cmocka_run_group_tests(tests, generate_set, NULL);
}
