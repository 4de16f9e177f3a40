/* The CUDA simulator, on the kernels of data/simulator.cu: what it computes and what it refuses. */
#include "support/support.h"

#include <stdlib.h>

#include "base/process.h"

typedef struct Case {
    const char *name, *expected;
} Case;

/* Each refusal is followed by a launch that must work. */
static const Case cases[] = {
    {"coordinates", "0 1 2 3, sum 258840"}, /* 0 + 1 + ... + 719 */
    {"half_warp", "11 12 13 13, sum 49"},
    {"narrow", "15362 31744 16256 0,"}, /* 0x3c02, 0x7c00, 0x3f80 */
    {"full_shared", "2 0 0 0"},
    {"stale_shared", "NaN"},
    {"late_copy", "7 0 7 0,"},
    {"misaligned_copy", "asynchronous copy is 8 bytes past a multiple of 16"},
    {"misaligned_load", "4 bytes past a multiple of 16"},
    {"misaligned_store", "4 bytes past a multiple of 8"},
    {"skipped_barrier", "divergent barrier: 40 threads wait"},
    {"two_barriers", "but others wait on line"},
    {"skipped_shuffle", "divergent shuffle"},
    {"absent_lane", "lane 0 reads lane 16, which takes no part"},
    {"outside_mask", "its own lane is not in the mask 0xffff"},
    {"excess_shared", "needs 49156 bytes of shared memory, and the limit is 49152"},
    {"empty_grid", "a grid of 0 x 1 x 1 blocks"},
    {"tall_grid", "a grid of 1 x 65536 x 1 blocks"},
    {"wide_grid", "a grid of 2147483648 x 1 x 1 blocks"},
    {"large_block", "a block of 33 x 32 x 1 threads"},
    {"deep_block", "a block of 1 x 1 x 65 threads"},
    {"at_bound", "sum 48"},
    {"past_bound", "97 threads is past the kernel's launch bound of 96"},
    {"excess_dynamic", "asks for 49153 bytes of shared memory"},
    {"excess_together", "needs 49156 bytes of shared memory"},
    {"truncation", "8 4 0 12,"}, /* exact sums would be 8, 4, 2 and 14 */
    {"no_fence", "thread 37 read with ldmatrix, and no proxy fence"},
    {"fence_too_soon", "no proxy fence"},
    {"readers_fence", "7 0 0 0"},
    {"copier_fences", "7 0 0 0"},
};

#define SANITIZERS                                                                               \
    "-fsanitize=address,undefined -fno-sanitize-recover=undefined -fsanitize-recover=alignment " \
    "-fsanitize-sections=kiln_shared_*"

static void build(const char *compiler, const char *source, const char *flags)
{
    Context *ctx = test_context();
    need_tool(compiler);
    Names command = {0};
    PUSH(ctx, command, compiler);
    command_add_words(ctx, &command,
                      "-x c++ -std=c++17 -nostdinc++ -O1 -Wall -Wextra -Werror -ffp-contract=off "
                      "-fno-exceptions -fno-strict-aliasing -fsanitize=alignment -o simulator");
    PUSH(ctx, command, format_text(ctx, "-I%s", source_path("templates/sim")));
    PUSH(ctx, command, source_path(format_text(ctx, "tests/data/%s", source)));
    command_add_words(ctx, &command, flags);
    PUSH(ctx, command, NULL);
    output_of(capture(command.items));
}

/* `runner` is an emulator, or "env". */
static const char *run(const char *runner, const char *order, const char *name)
{
    setenv("KILN_SIM_ORDER", order, 1);
    return output_of(CAPTURE(runner, "./simulator", name, "block_sum"));
}

static void check_cases(const char *runner)
{
    static const char *const orders[] = {"forward", "reverse"};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        for (int order = 0; order < COUNT_OF(orders); order++) {
            const char *output = run(runner, orders[order], cases[i].name);
            assert_contains(output, cases[i].expected);
            assert_contains(output, "block_sum: 523776 524800 525824 0,");
        }
    }
    assert_contains(run(runner, "forward", "race"), "race: 7 0");
    assert_contains(run(runner, "reverse", "race"), "race: NaN");
}

static void works_with_gcc(void **state)
{
    (void)state;
    build("g++", "simulator.cu", "");
    check_cases("env");
}

static void works_with_clang(void **state)
{
    (void)state;
    build("clang++", "simulator.cu", "-fno-sanitize-link-runtime");
    check_cases("env");
}

static void tensor_cores_keep_one_bit_less_before_hopper(void **state)
{
    (void)state;
    build("g++", "simulator.cu", "-O0 -DKILN_ARCH=800");
    assert_contains(run("env", "forward", "truncation"), "8 0 0 8,");
}

static void works_under_sanitizers(void **state)
{
    (void)state;
    build("g++", "simulator.cu", SANITIZERS);
    check_cases("env");
    assert_refused(CAPTURE("./simulator", "shared_overrun"), 1, "global-buffer-overflow");
}

static void generated_kernels_are_clean(void **state)
{
    (void)state;
    output_of(KILN("gen", "neg", "softmax", "transpose", "matmul", "-t", "cuda", "--name",
                   "kernels", "-o", "."));
    build("g++", "simulated_calls.cu", SANITIZERS " -O0 -Wno-unknown-pragmas -I. kernels_cuda.cu");
    assert_string_equal(run("env", "forward", NULL), "0 wrong\n");
    assert_string_equal(run("env", "reverse", NULL), "0 wrong\n");
}

static void works_on_arm(void **state)
{
    (void)state;
    need_tool("qemu-aarch64");
    need_tool("aarch64-linux-gnu-gcc");
    build("clang", "simulator.cu",
          "--target=aarch64-linux-gnu -static -fno-sanitize-link-runtime -lm");
    check_cases("qemu-aarch64");
}

/* Otherwise the cases could drift into a language that only the simulator takes. */
static void the_cases_are_real_cuda(void **state)
{
    (void)state;
    need_tool("nvcc");
    output_of(CAPTURE("nvcc", "-ptx", source_path("tests/data/simulator.cu"), "-o", "cases.ptx"));
    assert_contains(get_file("cases.ptx"), "shfl.sync.bfly");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(works_with_gcc),
        cmocka_unit_test(works_with_clang),
        cmocka_unit_test(works_under_sanitizers),
        cmocka_unit_test(works_on_arm),
        cmocka_unit_test(the_cases_are_real_cuda),
        cmocka_unit_test(generated_kernels_are_clean),
        cmocka_unit_test(tensor_cores_keep_one_bit_less_before_hopper),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
