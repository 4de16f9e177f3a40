/* The PTX target: ptxas takes it without spills, and its JSON is enough to launch it. */
#include "support/support.h"

#include <string.h>

static const char samples[] = "export act = gelu with T = f16\n"
                              "export gate = silu_and_mul with T = bf16\n"
                              "export norm = rms_norm with T = bf16, N = 4096\n"
                              "export soft = softmax # \xc3\xa9\n"
                              "export turn = transpose\n"
                              "export product = matmul\n"
                              "export layer = linear with T = f16\n"
                              "export attend = attention with T = f16, D = 64\n";

static void assembles_without_spills(void **state)
{
    const char *arch = *state;
    need_tool("nvcc");
    if (!strstr(output_of(CAPTURE("nvcc", "--list-gpu-code")), arch))
        skip();
    put_file("samples.kiln", samples);
    output_of(KILN("gen", "samples.kiln", "-t", "ptx", "--arch", arch, "-o", "."));
    assert_contains(get_file("samples.ptx"), format_text(test_context(), ".target %s", arch));
    assert_contains(get_file("samples.ptx"), ".entry act_kernel(");
    output_of(
        CAPTURE("ptxas", "-arch", arch, "--warn-on-spills", "--warning-as-error", "samples.ptx"));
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

#define FOR_ARCH(arch)                                                                   \
    {                                                                                    \
        "assembles_without_spills_for_" arch, assembles_without_spills, NULL, NULL, arch \
    }

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        FOR_ARCH("sm_75"),
        FOR_ARCH("sm_80"),
        FOR_ARCH("sm_90"),
        FOR_ARCH("sm_120"),
        cmocka_unit_test(the_example_launches_what_the_json_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
