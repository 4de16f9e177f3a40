/* A GPU's matrix products: what nvcc makes of their main loops for sm_90, and each way through
 * their builders against the interpreter. */
#include "base/json.h"
#include "support/kernel_checks.h"
#include "support/sass.h"

#define TILES "tests/data/tiles.kiln"

/* ---- The machine code of the defaults, at open sizes ---- */

static Sass compiled(const char *op, const char *type, const char *kernel)
{
    Context *ctx = test_context();
    need_tool("nvcc");
    output_of(KILN("gen", op, "--dtype", type, "-t", "ptx", "--arch", "sm_90", "--name", "product",
                   "-o", "."));
    Sass sass = sass_of("product.ptx", "sm_90", format_text(ctx, "product_%s", kernel));
    assert_int_equal(sass.spilled_bytes, 0);
    return sass;
}

static void check_tensor_core_loop(const char *op, const char *type)
{
    const char *loop = sass_loop(compiled(op, type, "y_kernel").code, "HMMA");
    assert_in_range(sass_count(loop, ""), 1, 4 * sass_count(loop, "HMMA") - 1);
    assert_int_equal(sass_count(loop, "BAR"), 1);
    assert_int_equal(sass_count(loop, "LDG."), 0);
    assert_true(sass_count(loop, "LDGSTS.E.BYPASS.128") > 0);
    /* A batch of copies is still under way at the barrier, which takes three stages. */
    assert_contains(loop, "DEPBAR.LE SB0, 0x1");
}

static void narrow_floats_take_under_four_instructions_an_hmma(void **state)
{
    (void)state;
    check_tensor_core_loop("matmul", "f16");
    check_tensor_core_loop("linear", "bf16");
}

static void f32_is_mostly_ffma(void **state)
{
    (void)state;
    const char *loop = sass_loop(compiled("matmul", "f32", "y_kernel").code, "FFMA");
    int products = sass_count(loop, "FFMA");
    assert_true(100 * products >= 85 * sass_count(loop, ""));
    assert_int_equal(sass_count(loop, "BAR"), 1);
    assert_true(sass_count(loop, "LDG.E.128") > 0);
    /* An 8 x 8 tile loads four vectors for each 64 products. */
    assert_int_equal(sass_count(loop, "LDS"), products / 16);
    assert_int_equal(sass_count(loop, "LDS.128"), products / 16);
}

static void block_formats_take_mma_for_many_rows_and_dp4a_for_one(void **state)
{
    (void)state;
    Sass tiles = compiled("linear_q4_0", "f32", "y_kernel");
    assert_true(sass_count(tiles.code, "IMMA") > 0);
    assert_int_equal(sass_count(tiles.code, "IDP"), 0);
    const char *row = sass_loop(sass_of("product.ptx", "sm_90", "product_y_kernel_2").code, "IDP");
    assert_int_equal(4 * sass_count(row, "LDG.E.128"), sass_count(row, "IDP"));
}

/* ---- Which kernel runs ---- */

static const char *first_launch(const char *op, const char *sizes)
{
    Captured run = CAPTURE("env", "NVCC=absent", kiln_path(), "show", op, "--dtype", "f16", "-t",
                           "cuda", "--stage", "launch", "--size", sizes, "--json");
    json_t *calls = json_owned(test_context(), json_loads(output_of(run), 0, NULL));
    json_t *launch = json_array_get(json_object_get(json_array_get(calls, 0), "launches"), 0);
    return json_string_value(json_object_get(launch, "kernel"));
}

static void an_odd_result_leaves_the_operands_their_wide_copies(void **state)
{
    (void)state;
    const char *aligned = first_launch("linear", "M=4096,K=4096,N=50256");
    assert_string_equal(first_launch("linear", "M=4096,K=4096,N=50257"), aligned);
    assert_string_not_equal(first_launch("linear", "M=4096,K=4095,N=50256"), aligned);
    /* Here b's rows are odd too, and a's are not. */
    const char *loops = output_of(
        KILN("show", "matmul", "--dtype", "f16", "-D", "N=50257", "-t", "cuda", "--stage", "loop"));
    assert_contains(loops, "copy_async(address(a_tile");
    assert_contains(loops, "copy_async_tested(address(b_tile");
}

static void a_scale_anywhere_keeps_the_tensor_cores(void **state)
{
    static const char *const kernels[] = {"scale_after", "scale_between", "scale_before",
                                          "scale_below", "scale_on_each"};
    (void)state;
    for (int i = 0; i < 2 * COUNT_OF(kernels); i++) {
        const char *what = format_text(test_context(), "%s:%s", source_path(TILES), kernels[i / 2]);
        assert_contains(output_of(KILN("show", what, "--dtype", i % 2 ? "bf16" : "f16", "-t",
                                       "cuda", "--stage", "schedule")),
                        "instruction mma,");
    }
}

/* As written, a scaled operand overflows in the first row and underflows in the second. */
static void a_moved_scale_changes_only_rounding(void **state)
{
    static const char source[] =
        "kernel k(a: bf16[2], b: bf16[1], s: f32[2], n: i64) -> (y: f32[8, 8]) {\n"
        "    y[i, j] = sum(k < n: a[i % 2 + k // 99] * s[i % 2] * b[(j + k) // 99])\n"
        "}";
    static const char *const cases[][3] = {{"[1e38,1]", "[1e-20]", "[16,1]"},
                                           {"[1,1e-38]", "[1e9]", "[1,1e-9]"}};
    (void)state;
    assert_contains(output_of(KILN("show", "-e", source, "-t", "cuda", "--stage", "schedule")),
                    "instruction mma,");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *const *args = cases[i];
        assert_string_equal(
            output_of(KILN("run", "-e", source, "--device", "sim", "--config",
                           "block=64,tile_m=2,tile_n=2", args[0], args[1], args[2], "8")),
            output_of(KILN("run", "-e", source, "-t", "interp", args[0], args[1], args[2], "8")));
    }
}

/* ---- Results ---- */

/* All aligned, with more K-blocks than stages; an odd N; an odd K; and one K-block. */
#define SIZES "M=70,N=72,K=168", "M=21,N=35,K=72", "M=13,N=40,K=37", "M=9,N=8,K=8"
#define BLOCKS "M=37,N=35,NB=6", "M=9,N=8,NB=1"

static const char small[] = "block=64,tile_m=2,tile_n=2";

static const KernelCase on_tensor_cores[] = {
    {NULL, "linear", "T=f16", {SIZES, "M=9,N=9,K=1096"}},
    {NULL, "matmul", "T=f16", {SIZES}, "block=64,tile_m=2,tile_n=6,block_k=48,stages=4"},
    {NULL, "matmul", "T=bf16", {SIZES}, "block=64,tile_m=2,tile_n=2,block_k=16,stages=2"},
    {NULL, "linear", "T=bf16", {SIZES}, "block=64,tile_m=2,tile_n=2,block_k=64,bulk=1"},
    {TILES, "scale_between", "T=bf16", {SIZES}, small},
    {TILES, "scale_before", "T=bf16", {SIZES}, small},
    {TILES, "scale_below", "T=f16", {SIZES}, small},
    {TILES, "scale_on_each", "T=f16", {SIZES}, small},
    {TILES, "all_but_last", "T=f16", {SIZES}, small},
    {TILES, "odd_blocks", "", {BLOCKS}, "block_k=3"},
    {TILES, "odd_blocks", "NB=0 M=9 N=9", {""}, small},
    {TILES, "two_formats", "", {BLOCKS}},
};

static const KernelCase in_registers[] = {
    {NULL, "matmul", "T=f32", {SIZES, "M=130,N=132,K=20", "M=5,N=8,K=1100", "M=5,N=8,K=0"}},
    {NULL, "linear", "T=f32", {SIZES}, "block=16,tile_m=3,tile_n=1,block_k=7"},
    {NULL, "gated_linear", "T=f32", {SIZES}, "block=64,stages=1"},
    {NULL, "linear_q4_0", "", {BLOCKS}, "matrix=0"},
};

static void check_table(const Device *device, const KernelCase *table, int count)
{
    Context *ctx = test_context();
    Device own = *device;
    own.machine.arch = device->kind == DEVICE_SIM ? 90 : device->machine.arch;
    Rig rig = {&own};
    PUSH(ctx, rig.flags, "-DKILN_MAX_BLOCKS=2");
    if (device->kind == DEVICE_SIM)
        PUSH(ctx, rig.flags, "-DKILN_SIM_BANKS");
    assert_string_equal(check_kernels(ctx, &rig, (KernelCases){(KernelCase *)table, count, count}),
                        "");
}

static void tensor_cores_are_right_and_meet_no_bank_conflict(void **state)
{
    check_table(devices_under_test(state).items[0], on_tensor_cores, COUNT_OF(on_tensor_cores));
}

static void register_tiles_are_right(void **state)
{
    const Device *device = devices_under_test(state).items[0];
    if (device->kind == DEVICE_OPENCL)
        device = scheduled_as_gpu(test_context(), device, 256);
    check_table(device, in_registers, COUNT_OF(in_registers));
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(narrow_floats_take_under_four_instructions_an_hmma),
        cmocka_unit_test(f32_is_mostly_ffma),
        cmocka_unit_test(block_formats_take_mma_for_many_rows_and_dp4a_for_one),
        cmocka_unit_test(an_odd_result_leaves_the_operands_their_wide_copies),
        cmocka_unit_test(a_scale_anywhere_keeps_the_tensor_cores),
        cmocka_unit_test(a_moved_scale_changes_only_rounding),
        ON_DEVICE(tensor_cores_are_right_and_meet_no_bank_conflict, sim),
        ON_DEVICE(tensor_cores_are_right_and_meet_no_bank_conflict, cuda),
        ON_DEVICE(register_tiles_are_right, sim),
        ON_DEVICE(register_tiles_are_right, cuda),
        ON_DEVICE(register_tiles_are_right, opencl),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
