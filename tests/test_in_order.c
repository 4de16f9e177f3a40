/* The forms of launch that scans, recurrences and convolutions take, and that each is right. */
#include "support/kernel_checks.h"

#include "base/text.h"
#include "support/language.h"

static const char file[] = "tests/data/in_order.kiln";

static const char *shown(const char *kernel, const char *stage, const char *target)
{
    const char *what = format_text(test_context(), "%s:%s", source_path(file), kernel);
    return output_of(KILN("show", what, "--stage", stage, "-t", target,
                          same_text(target, "c") ? "--isa" : NULL, "avx2"));
}

static void each_takes_the_form_that_suits_it(void **state)
{
    (void)state;
    static const struct {
        const char *kernel, *form;
        int launches;
    } cases[] = {
        {"along", "launch y: scan", 1},
        {"integral", "launch y: recurrence", 1},
        {"smooth", "launch y: recurrence", 1},
        {"cheapest_path", "for b < K", 1},
        {"diffuse", "once for each t < M, on the host", 2},
        {"guarded_convolution", "for pixel < M * N", 3},
        {"depthwise", "neighbouring pixels share", 1},
        {"padded_pool", "neighbouring pixels share", 1},
        {"coloured_edges", "for c < 3 * N", 2},
        {"wide_blur", "x_padded: on chip", 3},
        {"state_space", "once for each t < M, on the host", 2},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *schedule = shown(cases[i].kernel, "schedule", "c");
        assert_contains(schedule, cases[i].form);
        assert_int_equal(occurrences(schedule, "\nlaunch "), cases[i].launches);
    }
    assert_contains(shown("guarded_convolution", "schedule", "cuda"), "product through shared");
    assert_contains(shown("along", "schedule", "cuda"), "for chunk < (N + 31) // 32");
}

/* A reduction that is not carried would leave a loop over its own index. */
static void a_sum_over_a_prefix_or_a_suffix_is_carried(void **state)
{
    (void)state;
    const char *loops = shown("spelled_out", "loop", "c");
    assert_contains(loops, "scan(add");
    assert_int_equal(occurrences(loops, " k "), 0);
}

/* Added one at a time in f32, tenths are wrong in the second digit after a million of them. */
static void a_long_scan_keeps_its_accuracy(void **state)
{
    (void)state;
    put_file("long.kiln", "kernel k(a: f32[1]) -> (y: f32[2]) {\n"
                          "    along[j < 3000000] = cumsum(j: a[0])\n"
                          "    down[i < 3000000, j < 5] = cumsum(i: a[0])\n"
                          "    y[0] = along[2999999]; y[1] = down[2999999, 4]\n}");
    static const char *const sections[] = {"portable", NULL};
    for (int i = 0; i < COUNT_OF(sections); i++) {
        const char *out =
            output_of(KILN("run", "long.kiln", "[0.1]", sections[i] ? "--isa" : NULL, sections[i]));
        Array y = array_parse(test_context(), out, TYPE_F64);
        assert_float_equal(array_number(&y, 0), 300000, 0.1);
        assert_float_equal(array_number(&y, 1), 300000, 0.1);
    }
}

/* The sizes cross the edges of vectors, chunks, tiles and blocks. */
static const KernelCase in_order[] = {
    {file, "along", "", {"M=1,N=1", "M=3,N=0", "M=3,N=83", "M=1,N=2100"}},
    {file, "along", "T=i64", {"M=2,N=83"}},
    {file, "down", "", {"M=1,N=1", "M=0,N=5", "M=70,N=19", "M=600,N=5"}},
    {file, "spelled_out", "", {"M=1,N=1", "M=5,N=70"}},
    {file, "integral", "", {"M=1,N=1", "M=35,N=83"}},
    {file, "smooth", "", {"M=0,N=3", "M=9,N=1100"}},
    {file, "cheapest_path", "", {"K=6,M=3,N=4"}},
    {file, "diffuse", "", {"M=3,N=1", "M=4,N=70"}},
    {file, "diffuse", "", {"M=4,N=70"}, "host=0"},
    {file, "guarded_convolution", "", {"M=1,N=1,C=2,K=3", "M=5,N=7,C=60,K=19", "M=3,N=3,C=0,K=6"}},
    {file, "strided_convolution", "", {"M=5,N=8,C=3,K=9"}},
    {file, "depthwise", "", {"M=1,N=1,C=1", "M=4,N=7,C=19"}},
    {file, "depthwise", "C=16", {"M=3,N=14"}},
    {file, "padded_pool", "", {"M=1,N=1,C=1", "M=4,N=11,C=19"}},
    {file, "guards", "", {"M=4,N=21"}},
    {file, "edges", "", {"M=1,N=1", "M=3,N=70"}},
    {file, "coloured_edges", "", {"M=1,N=1", "M=2,N=4", "M=3,N=41"}},
    {file, "coloured_edges", "", {"M=2,N=41"}, "block=16"},
    {file, "coloured_blur", "", {"M=1,N=1", "M=2,N=3", "M=9,N=41"}},
    {file, "coloured_blur", "", {"M=3,N=70"}, "columns=16"},
    {file, "wide_blur", "", {"M=1,N=1,K=4", "M=5,N=40,K=7", "M=2,N=3,K=0", "M=0,N=3,K=2"}},
    {file, "state_space", "", {"M=5,N=19"}},
};

static void they_agree_with_the_interpreter(void **state)
{
    Devices devices = devices_under_test(state);
    KernelCases cases = {(KernelCase *)in_order, COUNT_OF(in_order), COUNT_OF(in_order)};
    EACH (device, devices)
        assert_string_equal(check_kernels(test_context(), &(Rig){*device}, cases), "");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_takes_the_form_that_suits_it),
        cmocka_unit_test(a_sum_over_a_prefix_or_a_suffix_is_carried),
        cmocka_unit_test(a_long_scan_keeps_its_accuracy),
        ON_EVERY_DEVICE(they_agree_with_the_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
