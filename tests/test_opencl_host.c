/* The OpenCL host file under a user's program: events, threads, small devices and failed builds. */
#include "support/support.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"

enum { NO_DEVICE = 77 };

#define RUSTICL "env", "OCL_ICD_VENDORS=rusticl.icd", "RUSTICL_ENABLE=llvmpipe"

/* So few work-groups that each must take several programs. */
static void build_program(const char *host_file, const char *program)
{
    output_of(CAPTURE("cc", "-std=c99", "-O1", "-Wall", "-Wextra", "-pedantic", "-Werror",
                      "-pthread", "-DKILN_MAX_BLOCKS=2", "-I.", fixture("opencl.c"), host_file,
                      "-lOpenCL", "-lm", "-o", program));
}

static int set_up(void **state)
{
    (void)state;
    output_of(KILN("gen", fixture("set.kiln"), "-t", "opencl", "-o", "."));
    build_program("set_cl.c", "user");
    output_of(CAPTURE("cc", "-pthread", "-I.", "-include", fixture("disguise.h"),
                      fixture("opencl.c"), "set_cl.c", "-lOpenCL", "-lm", "-o", "disguised"));
    return 0;
}

static const char *output_unless_skipped(Captured captured)
{
    if (captured.status == NO_DEVICE)
        skip();
    return output_of(captured);
}

static void orders_work_by_events_from_many_threads(void **state)
{
    (void)state;
    Captured run = CAPTURE("env", "OCL_ICD_VENDORS=pocl.icd", "./user", "threads");
    assert_contains(output_unless_skipped(run), "status 0");
}

static void an_f64_kernel_fails_alone(void **state)
{
    (void)state;
    const char *log = output_unless_skipped(CAPTURE(RUSTICL, "./user"));
    assert_contains(log, "status 0");
    assert_lacks(log, "axpy_cl needs");
}

static void long_rows_are_right_or_fail(void **state)
{
    (void)state;
    const char *log =
        output_unless_skipped(CAPTURE("env", "OCL_ICD_VENDORS=pocl.icd", "./user", "long"));
    assert_contains(log, "a row of 8388608 gives 0");
    assert_lacks(log, "cuts long loops");
    log = output_unless_skipped(CAPTURE(RUSTICL, "./user", "long"));
    assert_contains(log, "a row of 131072 gives 0");
}

/* No size tells how long this loop is. */
static void a_loop_that_the_data_ends_is_right_or_fails(void **state)
{
    (void)state;
    output_unless_skipped(CAPTURE(RUSTICL, "./user"));
    put_file("count.kiln", "fn count(x: f32) {\n    n = x * 0\n"
                           "    while n < x {\n        n = n + 1\n    }\n    return n\n}\n");
    Captured counted =
        CAPTURE(RUSTICL, kiln_path(), "run", "count.kiln:count", "[60000]", "-t", "opencl");
    assert_contains(output_of(counted), "60000");
    counted = CAPTURE(RUSTICL, kiln_path(), "run", "count.kiln:count", "[70000]", "-t", "opencl");
    if (counted.status)
        assert_refused(counted, 1, "cuts long loops short");
    else
        assert_contains(counted.out, "70000");
}

static void late_allocations_and_poor_rounding_are_device_errors(void **state)
{
    (void)state;
    output_of(CAPTURE("cc", "-pthread", "-I.", fixture("opencl_failure.c"), "-lOpenCL", "-lm", "-o",
                      "failing"));
    output_unless_skipped(CAPTURE("env", "OCL_ICD_VENDORS=pocl.icd", "./failing"));
}

static void falls_back_on_a_small_device(void **state)
{
    (void)state;
    need_tool("oclgrind");
    const char *log =
        output_of(CAPTURE("oclgrind", "--data-races", "--check-api", "--max-wgsize", "1",
                          "--local-mem-size", "1024", "--log", "races.txt", "./user"));
    assert_contains(log, "status 0");
    assert_contains(log, "is too large for this device");
    assert_lacks(get_file("races.txt"), "race");
    assert_lacks(get_file("races.txt"), "Invalid ");
}

/* What the device says of itself spares a build; what only a built kernel says costs one. */
static void a_device_builds_its_own_rung_and_steps_down(void **state)
{
    static const struct {
        const char *disguise, *items, *bytes;
        int builds, launched;
    } devices[] = {
        {"VENDOR=Any", "1024", "32768", 1, 256}, {"VENDOR=ARM", "1024", "32768", 1, 64},
        {"VENDOR=AMD", "128", "32768", 1, 64},   {"VENDOR=Intel", "32", "4096", 1, 32},
        {"ITEMS=128", "256", "32768", 2, 64},    {"ITEMS=16", "64", "4096", 3, 1},
    };
    (void)state;
    need_tool("oclgrind");
    for (int i = 0; i < COUNT_OF(devices); i++) {
        const char *log = output_of(CAPTURE("env", "TRACE=1", devices[i].disguise, "oclgrind",
                                            "--max-wgsize", devices[i].items, "--local-mem-size",
                                            devices[i].bytes, "./disguised"));
        const char *launch = format_text(test_context(), "launched %d items", devices[i].launched);
        assert_contains(log, launch);
        assert_int_equal(occurrences(log, launch), occurrences(log, "launched"));
        assert_int_equal(occurrences(log, "built with"), devices[i].builds);
    }
}

static void a_saved_program_is_restored_or_refused(void **state)
{
#define SAVING(...)        \
    output_unless_skipped( \
        CAPTURE("env", "OCL_ICD_VENDORS=pocl.icd", __VA_ARGS__, "saved", "saved.bin"))
    static const char *const damaged = "restoring gives 1\nthe saved program is damaged";
    (void)state;
    assert_contains(SAVING("./user"), damaged);
    assert_contains(SAVING("./user"), "restoring gives 0");
    File saved = file_read(test_context(), "saved.bin", SIZE_MAX);
    char *bytes = duplicate(test_context(), saved.bytes, saved.length);
    bytes[saved.length / 2] ^= 1;
    FILE *file = fopen("saved.bin", "wb");
    assert_true(file && fwrite(bytes, 1, saved.length, file) == saved.length && !fclose(file));
    assert_contains(SAVING("./user"), damaged);

    /* This one has two binaries. */
    assert_contains(SAVING("ITEMS=64", "./disguised"), "for another device or driver");
    const char *log = SAVING("ITEMS=64", "TRACE=1", "./disguised");
    assert_contains(log, "restoring gives 0");
    assert_contains(log, "launched 64 items");
}

static void a_restored_program_knows_that_loops_are_cut(void **state)
{
    (void)state;
    output_unless_skipped(CAPTURE(RUSTICL, "./user", "saved", "mesa.bin"));
    const char *log = output_of(CAPTURE(RUSTICL, "./user", "long", "mesa.bin"));
    assert_contains(log, "restoring gives 0");
    assert_contains(log, "a row of 131072 gives 0");
}

/* Oclgrind is a plain 1.2 device. */
static void a_subgroup_variant_falls_back_where_there_are_none(void **state)
{
    (void)state;
    need_tool("oclgrind");
    output_of(KILN("gen", fixture("set.kiln"), "-t", "opencl", "--config", "subgroup=8", "-o",
                   "shuffled"));
    assert_contains(get_file("shuffled/set.cl"), "sub_group_shuffle_xor(");
    build_program("shuffled/set_cl.c", "shuffling");
    const char *log = output_of(CAPTURE("oclgrind", "--check-api", "./shuffling"));
    assert_contains(log, "status 0");
    assert_contains(log, "totals_y_kernel needs wider subgroups");
    assert_lacks(log, "too large");
    assert_lacks(output_of(KILN("variants", "reduce_sum", "-t", "opencl")), "subgroup");
}

static void a_failed_build_keeps_its_log(void **state)
{
    (void)state;
    const char *host = get_file("set_cl.c");
    const char *line = strstr(host, "\"#pragma OPENCL FP_CONTRACT");
    assert_non_null(line);
    put_file("broken_cl.c", format_text(test_context(), "%.*s\"#error on purpose\\n\"%s",
                                        (int)(line - host), host, line));
    build_program("broken_cl.c", "broken");
    const char *log = output_unless_skipped(CAPTURE("env", "OCL_ICD_VENDORS=pocl.icd", "./broken"));
    assert_contains(log, "status 4");
    assert_contains(log, "on purpose");
}

static void refuses_fast_math(void **state)
{
    (void)state;
    need_tool("clang");
    assert_refused(CAPTURE("clang", "-cl-fast-relaxed-math", "-fsyntax-only", "set.cl"), 1,
                   "without -cl-fast-relaxed-math");
}

static void builds_as_cpp(void **state)
{
    (void)state;
    need_tool("clang++");
    output_of(CAPTURE("clang++", "-xc++", "-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror",
                      "-c", "set_cl.c"));
    assert_contains(output_of(CAPTURE("nm", "set_cl.o")), " T set_cl_create\n");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(orders_work_by_events_from_many_threads),
        cmocka_unit_test(an_f64_kernel_fails_alone),
        cmocka_unit_test(long_rows_are_right_or_fail),
        cmocka_unit_test(a_loop_that_the_data_ends_is_right_or_fails),
        cmocka_unit_test(late_allocations_and_poor_rounding_are_device_errors),
        cmocka_unit_test(falls_back_on_a_small_device),
        cmocka_unit_test(a_device_builds_its_own_rung_and_steps_down),
        cmocka_unit_test(a_saved_program_is_restored_or_refused),
        cmocka_unit_test(a_restored_program_knows_that_loops_are_cut),
        cmocka_unit_test(a_subgroup_variant_falls_back_where_there_are_none),
        cmocka_unit_test(a_failed_build_keeps_its_log),
        cmocka_unit_test(refuses_fast_math),
        cmocka_unit_test(builds_as_cpp),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
