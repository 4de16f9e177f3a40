/* The PTX target: ptxas takes it without spills, and its JSON is enough to launch it. */
#include "support/support.h"

#include <string.h>

/* Each architecture takes the first ones, and a seeded third of the rest. */
enum { ALWAYS = 2 };
static const char *const samples[] = {
    "act = gelu with T = f16 # \xc3\xa9",
    "attend = attention with T = f16, D = 64",
    "gate = silu_and_mul with T = bf16",
    "norm = rms_norm with T = bf16, N = 4096",
    "soft = softmax",
    "turn = transpose",
    "product = matmul",
    "layer = linear with T = f16",
    "bytes = matmul with T = i8",
    "blocks = linear_q4_0",
};

static const char *need_arch(const char *arch)
{
    need_tool("nvcc");
    if (!strstr(output_of(CAPTURE("nvcc", "--list-gpu-code")), arch))
        skip();
    return arch;
}

static void assembles_without_spills(void **state)
{
    const char *arch = need_arch(*state);
    Text source = {test_context()};
    for (int i = 0; i < COUNT_OF(samples); i++)
        if (i < ALWAYS || is_sampled(format_text(test_context(), "%s %s", samples[i], arch), 3))
            text_format(&source, "export %s\n", samples[i]);
    put_file("samples.kiln", text_string(&source));
    output_of(KILN("gen", "samples.kiln", "-t", "ptx", "--arch", arch, "-o", "."));
    assert_contains(get_file("samples.ptx"), format_text(test_context(), ".target %s", arch));
    assert_contains(get_file("samples.ptx"), ".entry act_y_kernel(");
    assert_contains(strstr(get_file("samples.ptx"), ".entry attend_y_kernel("), "mma.sync");
    output_of(
        CAPTURE("ptxas", "-arch", arch, "--warn-on-spills", "--warning-as-error", "samples.ptx"));
}

static const char *ptx_of_product(const char *type, const char *arch, const char *config)
{
    output_of(KILN("gen", "matmul", "--dtype", type, "-t", "ptx", "--arch", need_arch(arch),
                   "--config", config, "--name", "product", "-o", "."));
    output_of(CAPTURE("ptxas", "-arch", arch, "product.ptx"));
    return get_file("product.ptx");
}

static void products_use_what_the_architecture_has(void **state)
{
    (void)state;
    const char *ptx = ptx_of_product("f16", "sm_75", "tile_m=2,tile_n=2");
    assert_contains(ptx, "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32");
    assert_lacks(ptx, "cp.async");
    assert_lacks(ptx_of_product("bf16", "sm_75", "tile_m=2,tile_n=2"), "mma.sync");
    ptx = ptx_of_product("bf16", "sm_80", "tile_m=2,tile_n=2");
    assert_contains(ptx, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32");
    assert_contains(ptx, "cp.async.cg.shared.global");
    assert_contains(ptx_of_product("f16", "sm_90", "tile_m=2,tile_n=2,bulk=1"),
                    "cp.async.bulk.shared::cta.global");
    assert_lacks(ptx_of_product("f32", "sm_90", "tile_m=2"), "mma");
}

static const char *ptx_of_bytes(const char *arch, const char *config)
{
    const char *source = "kernel k(a: u8[M, 256], w: i8[N, 256]) -> (y: i32[M, N]) {\n"
                         "    y[i, j] = sum(k: a[i, k] * w[j, k])\n"
                         "}";
    output_of(KILN("gen", "-e", source, "-t", "ptx", "--arch", need_arch(arch), "--config", config,
                   "-o", "."));
    output_of(CAPTURE("ptxas", "-arch", arch, "--warn-on-spills", "--warning-as-error", "k.ptx"));
    return get_file("k.ptx");
}

static void bytes_take_integer_instructions(void **state)
{
    (void)state;
    assert_contains(ptx_of_bytes("sm_75", "tile_m=2"), "m8n8k16.row.col.s32.u8.s8.s32");
    const char *ptx = ptx_of_bytes("sm_80", "tile_m=2");
    assert_contains(ptx, "m16n8k32.row.col.s32.u8.s8.s32");
    assert_contains(ptx, "cp.async.cg.shared.global");
    ptx = ptx_of_bytes("sm_80", "matrix=0");
    assert_contains(ptx, "dp4a.u32.s32");
    assert_lacks(ptx, "mma");
    output_of(KILN("gen", "linear_iq4_nl", "-t", "ptx", "--name", "levels", "-o", "."));
    assert_contains(get_file("levels.ptx"), "dp4a.s32.s32");
    assert_contains(get_file("levels.ptx"), "prmt.b32");
}

/* From the PTX manual: ldmatrix and this mma came in 6.5, cp.async in 7.0, cp.async.bulk into
 * the block's own memory in 8.6; and the targets sm_75 in 6.3, sm_90 in 7.8. */
static void the_version_is_the_oldest_that_serves(void **state)
{
    (void)state;
    assert_contains(ptx_of_product("f32", "sm_75", "tile_m=2"), "\n.version 6.3\n");
    assert_contains(ptx_of_product("f16", "sm_75", "tile_m=2,tile_n=2"), "\n.version 6.5\n");
    assert_contains(ptx_of_product("f32", "sm_90", "tile_m=2"), "\n.version 7.8\n");
    assert_contains(ptx_of_product("f16", "sm_90", "tile_m=2,tile_n=2,bulk=1"), "\n.version 8.6\n");
}

static void fast_math_changes_nothing_or_stops_the_build(void **state)
{
    (void)state;
    need_tool("nvcc");
    output_of(KILN("gen", "div", "sqrt", "gelu", "-t", "cuda,ptx", "--name", "k", "-o", "."));
    assert_contains(CAPTURE("nvcc", "-cubin", "--use_fast_math", "k_cuda.cu").err, "ftz_false");
    assert_contains(CAPTURE("nvcc", "-cubin", "-ftz=true", "k_cuda.cu").err, "ftz_false");
    output_of(CAPTURE("nvcc", "-ptx", "k_cuda.cu", "-o", "plain.ptx"));
    output_of(CAPTURE("nvcc", "-ptx", "--use_fast_math", "-ftz=false", "k_cuda.cu"));
    assert_string_equal(get_file("k_cuda.ptx"), get_file("plain.ptx"));

    const char *plain = get_file("k.ptx");
    output_of(CAPTURE("env", "NVCC=nvcc --use_fast_math", kiln_path(), "gen", "div", "sqrt", "gelu",
                      "-t", "cuda,ptx", "--name", "k", "-o", "."));
    assert_string_equal(get_file("k.ptx"), plain);
}

/* The instructions from the label before a kernel's first 16-byte load to the branch back to it,
 * for each 16-bit element that they store. */
static double main_loop_cost(const char *ptx, const char *kernel)
{
    Context *ctx = test_context();
    const char *entry = strstr(ptx, format_text(ctx, ".entry %s_y_kernel(", kernel));
    assert_non_null(entry);
    const char *label = strstr(entry, "ld.global.v4");
    assert_non_null(label);
    while (!starts_with(label, "\n$L"))
        label--;
    const char *branch = format_text(ctx, "\t%.*s;", (int)strcspn(label + 1, ":"), label + 1);
    const char *end = strstr(label, branch);
    assert_non_null(end);
    int instructions = 1, elements = 0;
    for (const char *at = label; at < end; at++) {
        instructions += *at == ';';
        elements += starts_with(at, "st.global.v4") ? 8 : 0;
    }
    for (const char *at = label; (at = strstr(at + 1, ".reg ")) && at < end;)
        instructions--;
    assert_true(elements > 0);
    return (double)instructions / elements;
}

static void narrow_activations_take_20_instructions_an_element(void **state)
{
    static const char *const functions[] = {"silu", "gelu", "sigmoid", "tanh"};
    static const char *const types[] = {"f16", "bf16"};
    Context *ctx = test_context();
    const char *arch = need_arch(*state);
    Text source = {ctx};
    Names kernels = {0};
    for (int i = 0; i < COUNT_OF(functions) * COUNT_OF(types); i++) {
        const char *name = format_text(ctx, "%s_%s", functions[i / 2], types[i % 2]);
        text_format(&source, "export %s = %s with T = %s\n", name, functions[i / 2], types[i % 2]);
        PUSH(ctx, kernels, name);
    }
    put_file("activations.kiln", text_string(&source));
    output_of(KILN("gen", "activations.kiln", "-t", "ptx", "--arch", arch, "-o", "."));
    EACH (kernel, kernels) {
        double cost = main_loop_cost(get_file("activations.ptx"), *kernel);
        print_message("%s on %s: %.1f\n", *kernel, arch, cost);
        assert_true(cost <= 20);
    }
}

static const char *launches_of(const char *kernel, const char *setting, const char *another)
{
    Context *ctx = test_context();
    const char *what =
        format_text(ctx, "%s:%s", source_path("tests/data/generated/set.kiln"), kernel);
    output_of(KILN("gen", what, "-t", "ptx", "--config", "block=64,width=4,tiles=1", "-o", "."));
    return output_of(CAPTURE("env", "LD_LIBRARY_PATH=.", "python3",
                             source_path("docs/examples/run_ptx.py"), kernel, setting, another));
}

static void the_example_launches_what_the_json_says(void **state)
{
    (void)state;
    need_tool("nvcc");
    need_tool("python3");
    output_of(CAPTURE("cc", "-shared", "-fPIC", source_path("tests/data/generated/driver.c"), "-o",
                      "libcuda.so.1"));
    /* 1,000 elements at 256 a block are four programs. */
    assert_contains(launches_of("axpy", "N=1000", "a=1.5"),
                    "allocate 4000\nallocate 4000\nlaunch 1.5 4096 8192 1000 4\n");
    assert_contains(
        launches_of("flip", "N=1000", NULL),
        "allocate 4000\nallocate 4000\nlaunch 4096 1000 8192 4\nlaunch 4096 1000 8192 4\n");
}

/* The loop's name is a keyword of Python, and the count of programs depends on the turn. */
static void the_example_runs_loops_of_launches(void **state)
{
    (void)state;
    need_tool("nvcc");
    need_tool("python3");
    output_of(CAPTURE("cc", "-shared", "-fPIC", source_path("tests/data/generated/driver.c"), "-o",
                      "libcuda.so.1"));
    put_file("steps.kiln", "kernel steps(inout h: f32[N]) {\n"
                           "    for pass < 3 { h[i < 512 * pass] += h[N - 1 - i] }\n"
                           "}\n");
    output_of(
        KILN("gen", "steps.kiln", "-t", "ptx", "--config", "block=64,width=4,tiles=1", "-o", "."));
    const char *example = source_path("docs/examples/run_ptx.py");
    const char *launches =
        output_of(CAPTURE("env", "LD_LIBRARY_PATH=.", "python3", example, "steps", "N=400"));
    /* Each turn copies h, then adds to it with 256 elements a program. The first adds to none. */
    assert_contains(launches, "launch 4096 400 8192 2\n"
                              "launch 4096 400 8192 2\nlaunch 4096 400 1 8192 2\n"
                              "launch 4096 400 8192 2\nlaunch 4096 400 2 8192 4\nh = ");
}

static void nvcc_takes_tables_and_structs(void **state)
{
    (void)state;
    need_tool("nvcc");
    put_file("unpack.kiln", "const LEVELS: i8[4] = [-3, -1, 1, 3]\n"
                            "const EDGES = [nan, inf, -inf, 0.5]\n"
                            "const HALVES[n < 8]: f16 = n / 2\n"
                            "struct Pack { scale: f16, qs: u8[14] }\n"
                            "fn level(q) = LEVELS[q & 3] * EDGES[q >> 2]\n"
                            "kernel unpack(w: Pack[N]) -> (y: f32[N, 8]) {\n"
                            "    y[n, k < 8] = w[n].scale * level(w[n].qs[k]) + HALVES[k]\n"
                            "}\n");
    output_of(KILN("gen", "unpack.kiln", "-t", "cuda,ptx", "-o", "."));
    assert_contains(get_file("unpack.ptx"), "LEVELS[4] = {253, 255, 1, 3};");
    output_of(CAPTURE("nvcc", "-Werror", "all-warnings", "-c", "unpack_cuda.cu"));
}

#define FOR_ARCH(test, arch)                       \
    {                                              \
#test "_for_" arch, test, NULL, NULL, arch \
    }

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        FOR_ARCH(assembles_without_spills, "sm_75"),
        FOR_ARCH(assembles_without_spills, "sm_80"),
        FOR_ARCH(assembles_without_spills, "sm_90"),
        FOR_ARCH(assembles_without_spills, "sm_120"),
        FOR_ARCH(narrow_activations_take_20_instructions_an_element, "sm_75"),
        FOR_ARCH(narrow_activations_take_20_instructions_an_element, "sm_80"),
        FOR_ARCH(narrow_activations_take_20_instructions_an_element, "sm_90"),
        cmocka_unit_test(products_use_what_the_architecture_has),
        cmocka_unit_test(bytes_take_integer_instructions),
        cmocka_unit_test(the_version_is_the_oldest_that_serves),
        cmocka_unit_test(fast_math_changes_nothing_or_stops_the_build),
        cmocka_unit_test(the_example_launches_what_the_json_says),
        cmocka_unit_test(the_example_runs_loops_of_launches),
        cmocka_unit_test(nvcc_takes_tables_and_structs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
