/* A GPU's products of bytes, by dots of four and on tensor cores, against the interpreter. */
#include "support/kernel_checks.h"

#define BYTES "tests/data/bytes.kiln"

/* Aligned, then not, then too few rows for a tile. */
#define SIZES "M=37,N=40,K=144", "M=9,N=35,K=70", "M=2,N=9,K=48", "M=3,N=5,K=13"
#define BLOCKS "M=11,N=21,NB=5", "M=2,N=7,NB=3"

static const char small[] = "block=64,tile_m=2,tile_n=2";

static const KernelCase on_tensor_cores[] = {
    {BYTES, "rows", "A=u8 B=i8", {SIZES, "M=5,N=5,K=0"}},
    {BYTES, "rows", "A=i8 B=u8", {SIZES}, "block=64,tile_m=2,tile_n=2,block_k=8,stages=3"},
    {BYTES, "rows", "A=i8 B=i8", {SIZES}, "block=64,tile_m=2,tile_n=2,bulk=1"},
    {BYTES, "rows", "A=u8 B=u8 K=64", {"M=37,N=40"}, "block=128,tile_m=4,stages=1"},
    {BYTES, "columns", "A=i8 B=i8", {"G=2,M=9,N=40,K=80", "G=2,M=6,N=7,K=21"}, small},
    {BYTES, "prefix", "", {"M=9,N=12,K=61", "M=9,N=12,K=62", "M=2,N=3,K=9"}, small},
    {BYTES, "requantised", "", {SIZES}},
    {BYTES, "nibbles", "", {"M=9,N=12,K=32", "M=7,N=9,K=11"}},
    {BYTES, "gated", "", {SIZES}},
    {BYTES, "picked", "", {SIZES}, small},
    {BYTES, "window", "C=16", {"H=4,W=5,N=9"}},
    {BYTES, "window", "", {"H=4,W=5,N=9,C=10"}},
};

static const KernelCase in_words[] = {
    {BYTES, "rows", "A=i8 B=i8", {SIZES}, "matrix=0"},
    {BYTES, "rows", "A=u8 B=u8", {SIZES}, "matrix=0,block=64"},
    {BYTES, "groups", "", {"M=9,N=5,G=3", "M=2,N=5,G=3"}},
    {"tests/data/dots.kiln", "groups", "", {BLOCKS}},
    {"tests/data/dots.kiln", "scaled_inside", "", {BLOCKS}},
    {BYTES, "offset_groups", "", {"M=11,N=21,G=6", "M=1,N=5,G=70"}},
    {BYTES, "experts", "G=2", {BLOCKS}},
    {NULL, "linear_q8_0", "", {BLOCKS}},
    {NULL, "linear_q4_0", "pack=w", {BLOCKS, "M=9,N=2,NB=520"}},
    {NULL, "linear_q5_0", "T=f16", {BLOCKS}},
    {NULL, "linear_q4_k", "", {BLOCKS}},
    {NULL, "linear_q5_k", "", {BLOCKS}},
    {NULL, "linear_q6_k", "", {BLOCKS}},
    {NULL, "linear_iq4_nl", "", {BLOCKS}},
    {NULL, "linear_mxfp4", "", {BLOCKS}},
};

static void check_some(const Device *device, const KernelCase *table, int count, const char *flag)
{
    Context *ctx = test_context();
    KernelCases cases = {0};
    for (int i = 0; i < count; i++)
        if (!i || is_sampled(format_text(ctx, "%s %d %s", table[i].name, i, flag), 5))
            PUSH(ctx, cases, table[i]);
    Device own = *device;
    own.machine.arch = device->kind == DEVICE_SIM ? 90 : device->machine.arch;
    Rig rig = {&own};
    PUSH(ctx, rig.flags, flag);
    assert_string_equal(check_kernels(ctx, &rig, cases), "");
}

static void tensor_cores_are_exact(void **state)
{
    const Device *device = devices_under_test(state).items[0];
    check_some(device, on_tensor_cores, COUNT_OF(on_tensor_cores), "-DKILN_MAX_BLOCKS=2");
}

static void so_are_those_of_sm_75(void **state)
{
    check_some(devices_under_test(state).items[0], on_tensor_cores, 5, "-DKILN_ARCH=750");
}

static void so_are_dp4a_and_scaled_blocks(void **state)
{
    const Device *device = devices_under_test(state).items[0];
    check_some(device, in_words, COUNT_OF(in_words), "-DKILN_MAX_BLOCKS=2");
}

static void opencl_takes_words_of_four_too(void **state)
{
    const Device *device =
        scheduled_as_gpu(test_context(), devices_under_test(state).items[0], 256);
    check_some(device, in_words, COUNT_OF(in_words), "-DKILN_MAX_BLOCKS=2");
}

/* 32 bits hold 33,024 products of 255 and 255, and no more words of them. */
static void the_longest_sums_do_not_wrap(void **state)
{
    (void)state;
    const char *source = "kernel k(x: u8[M], n: i32) -> (y: i64[M, M]) {\n"
                         "    y[i, j] = sum(k < n: x[(i + k) % M] * x[(j + 2 * k) % M])\n"
                         "}";
    assert_contains(output_of(KILN("show", "-e", source, "-t", "cuda", "--stage", "schedule")),
                    "instruction mma_u8,");
    for (int terms = 33024; terms <= 33028; terms += 4)
        assert_contains(
            output_of(KILN("run", "-e", source, "--device", "sim", "--config", small,
                           "[255,255,255,255,255]", format_text(test_context(), "%d", terms))),
            format_text(test_context(), "[[%lld, ", 255LL * 255 * terms));
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        ON_DEVICE(tensor_cores_are_exact, sim),
        ON_DEVICE(tensor_cores_are_exact, cuda),
        ON_DEVICE(so_are_those_of_sm_75, sim),
        ON_DEVICE(so_are_dp4a_and_scaled_blocks, sim),
        ON_DEVICE(so_are_dp4a_and_scaled_blocks, cuda),
        ON_DEVICE(opencl_takes_words_of_four_too, opencl),
        cmocka_unit_test(the_longest_sums_do_not_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
