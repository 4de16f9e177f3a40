/* --team: generated files on their caller's threads and memory. */
#include "support/devices.h"

static void threads_share_calls_without_races(void **state)
{
    (void)state;
    static const char *const sizes[] = {"1", "2", "3", "7", "64"};
    output_of(KILN("gen", fixture("team.kiln"), "--team", "--isa", "avx2,neon", "-o", "."));
    output_of(CAPTURE("cc", "-std=c99", "-O1", "-Wall", "-Wextra", "-pedantic", "-Werror",
                      "-fsanitize=thread", "-I.", fixture("team_host.c"), "-lm"));
    /* ThreadSanitizer needs less randomness in addresses than some kernels give. */
    for (int i = 0; i < COUNT_OF(sizes); i++)
        output_of(CAPTURE("setarch", "-R", "./a.out", sizes[i]));
}

static void cuda_stays_inside_its_workspace(void **state)
{
    (void)state;
    output_of(KILN("gen", fixture("team.kiln"), "--team", "-t", "cuda", "-o", "."));
    output_of(CAPTURE("c++", "-xc++", "-std=c++17", "-fsanitize=address", "-I.", "-I",
                      source_path("templates/sim"), fixture("team_cuda_host.c"), "-pthread"));
    output_of(CAPTURE("env", "ASAN_OPTIONS=detect_leaks=0", "./a.out"));
}

static void opencl_refuses_a_small_workspace(void **state)
{
    devices_under_test(state);
    output_of(KILN("gen", fixture("team.kiln"), "--team", "-t", "opencl", "-o", "."));
    output_of(CAPTURE("cc", "-std=c99", "-Wall", "-Wno-unused", "-Werror", "-I.",
                      fixture("team_opencl_host.c"), "-pthread", "-lOpenCL", "-lm"));
    output_of(CAPTURE("env", "OCL_ICD_VENDORS=pocl.icd", "./a.out"));
}

static void commands_call_the_twin(void **state)
{
    const char *device = devices_under_test(state).items[0]->id;
    const char *flip = "kernel flip(inout x: f32[N]) { x[i] = x[N - 1 - i] }";
    assert_string_equal(output_of(KILN("run", "-e", flip, "[1,2,3]", "--team", "--threads", "3",
                                       "--device", device)),
                        "[3.0, 2.0, 1.0]\n");
}

static void a_name_that_a_twin_takes_is_refused(void **state)
{
    (void)state;
    put_file("two.kiln", "export step = neg\nexport step_part = abs\n");
    assert_refused(KILN("gen", "two.kiln", "--team", "-o", "."), 1, "'step_part' twice");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_calls_without_races),
        cmocka_unit_test(cuda_stays_inside_its_workspace),
        ON_DEVICE(opencl_refuses_a_small_workspace, opencl),
        ON_EVERY_DEVICE(commands_call_the_twin),
        cmocka_unit_test(a_name_that_a_twin_takes_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
