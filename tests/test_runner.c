/* `--runner`, through wrappers that stand for ssh and adb and through qemu; and `--cold`. */
#include "support/records.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "device/device.h"

#define SMALL "--isa", "portable", "--size", "N=1000"
#define THROUGH "--runner", "./runner"

/* Each script counts its runs in $run. */
static void put_runner(const char *script)
{
    put_file("runs", "");
    put_file("runner", format_text(test_context(),
                                   "#!/bin/sh\necho >>runs\nrun=$(wc -l <runs)\n%s\n", script));
    assert_int_equal(chmod("runner", 0700), 0);
}

/* The program is moved, so that nothing can be read from where it was built, and has no
 * environment.
 */
static const char elsewhere[] = "mkdir -p 'far away' && mv \"$1\" 'far away/program' && "
                                "cd 'far away' && exec env -i ./program";

static int mend(void **state)
{
    (void)state;
    return unsetenv("CC");
}

static void a_kernel_is_tuned_where_the_program_is_copied(void **state)
{
    (void)state;
    put_runner(elsewhere);
    Captured run =
        KILN("tune", "neg", SMALL, THROUGH, "--budget", "600", "--db", "far.db", "--json");
    assert_string_equal(run.err, "");
    json_t *result = first_result(run);
    assert_true(number_at(result, "timed") > 3);
    assert_true(number_at(result, "timed") == number_at(result, "variants"));
    assert_string_equal(text_at(json_object_get(result, "device"), "key"),
                        device_key_of_host(test_context()).key);
    assert_string_equal(
        text_at(first_result(KILN("bench", "neg", SMALL, "--db", "far.db", "--json")), "origin"),
        "tuned");
}

static void run_passes_scalars_packed_inputs_and_checks(void **state)
{
    (void)state;
    put_runner(elsewhere);
    const char *scaled = "kernel k(a: f32[M, K], b: f32[K, N], s: i32) -> (y: f32[M, N]) {"
                         "y[i, j] = s * sum(p: a[i, p] * b[p, j]) }";
    assert_string_equal(output_of(KILN("run", "-e", scaled, "[[1,2]]", "[[3,4],[5,6]]", "-2",
                                       "--pack", "b", "--isa", "portable", THROUGH)),
                        "[[-26.0, -32.0]]\n");
    const char *gather = "kernel k(x: f32[N], at: i64[M]) -> (y: f32[M]) { y[i] = x[at[i]] }";
    assert_refused(
        KILN("run", "-e", gather, "[1,2]", "[0,77]", "--check", "--isa", "portable", THROUGH), 1,
        "77");
}

static void a_wrong_variant_is_caught_there(void **state)
{
    (void)state;
    put_runner(elsewhere);
    setenv("CC", source_path("tests/support/faulty_cc.sh"), 1);
    put_file("faults", ".*tiles=4 (*(float **)a[0])[0] = 5;\n.*tiles=2 raise(SIGSEGV);\n");
    assert_refused(KILN("bench", "neg", SMALL, THROUGH, "--config", "tiles=4"), 1,
                   "the input 'x' was written");
    assert_refused(KILN("bench", "neg", SMALL, THROUGH, "--config", "tiles=2"), 1,
                   "Segmentation fault");
}

static void noise_does_no_harm(void **state)
{
    (void)state;
    put_runner(
        "printf 'Welcome!\\n\\0\\377 no newline'; head -c 200000 /dev/zero >&2\n"
        "\"$1\" | while IFS= read -r line; do printf 'tick\\n[board] %s\\r\\n' \"$line\"; done\n"
        "echo logout");
    assert_string_equal(output_of(KILN("run", "neg", "[1,2]", "--isa", "portable", THROUGH)),
                        "[-1.0, -2.0]\n");
}

#define TUNE_TWO(database) \
    KILN("tune", "neg", SMALL, THROUGH, "--config", "tiles=4", "--budget", "1", "--db", database)

static void assert_survived(const char *fault, const char *database, const char *message)
{
    put_runner(format_text(test_context(), "if [ $run = 3 ]; then %s; fi\nexec \"$1\"", fault));
    assert_refused(TUNE_TWO(database), 0, message);
    json_t *records = exported_records(database);
    assert_int_equal(json_array_size(records_where(records, "status", "ok")),
                     json_array_size(records));
    assert_int_equal(json_array_size(records_where(records, "stage", "winner")), 1);
}

static void a_runner_that_dies_or_hangs_costs_one_trial(void **state)
{
    (void)state;
    assert_survived("echo 'no route' >&2; exit 255", "died.db",
                    "exited with status 255, having said: no route");
    assert_survived("timeout 5 sed -u 60q | \"$1\"; exit 1", "cut.db", "exited with status 1");
    assert_survived("sleep 1000", "hung.db", "the runner timed out");
}

static void a_runner_that_stays_dead_loses_no_record(void **state)
{
    (void)state;
    put_runner("[ $run -le 2 ] || exit 9\nexec \"$1\"");
    assert_refused(TUNE_TWO("dead.db"), 1, "the runner './runner' exited with status 9");
    assert_int_equal(json_array_size(records_where(exported_records("dead.db"), "status", "ok")),
                     1);
}

static void mistakes_are_named(void **state)
{
    (void)state;
    assert_refused(KILN("tune", "neg", "--runner", "no-such-runner"), 1, "no-such-runner");
    assert_refused(KILN("tune", "neg", "--runner", "echo"), 1, "the runner 'echo' exited");
    assert_refused(KILN("tune", "neg", "--runner", "env", "-t", "cuda"), 2, "-t c and -t opencl");
    put_runner("\"$1\" | tr 0-8 1-9 & sleep 0.2");
    assert_refused(KILN("run", "neg", "1", THROUGH), 1, "the runner './runner'");
    assert_false(file_exists("kiln.db"));
}

/* qemu's Cortex-A53 is part 0xd03, which runs in order. */
static void another_processor_is_tuned_through_an_emulator(void **state)
{
    (void)state;
    need_tool("aarch64-linux-gnu-gcc");
    need_tool("qemu-aarch64");
    setenv("CC", "aarch64-linux-gnu-gcc", 1);
    json_t *result = first_result(KILN("tune", "silu", "--size", "N=1000", "--budget", "0.01",
                                       "--cold", "--runner", "qemu-aarch64 -cpu cortex-a53", "--db",
                                       "arm.db", "--json", "-o", "arm"));
    assert_string_equal(text_at(result, "isa"), "neon");
    assert_string_equal(text_at(json_object_get(result, "device"), "key"), "arm/0x41/0xd03");
    assert_string_equal(text_at(json_object_get(result, "device"), "family"), "arm/0x41/in-order");
    assert_contains(get_file("arm/silu_f32.h"), "arm/0x41/0xd03");
}

static void opencl_is_reached_too(void **state)
{
    (void)state;
    if (!strstr(output_of(KILN("devices")), "opencl:0"))
        skip();
#define OPENCL "bench", "neg", "-t", "opencl", "--size", "N=100000", "--json"
    json_t *there = first_result(KILN(OPENCL, "--runner", "env"));
    assert_true(json_equal(json_object_get(there, "device"),
                           json_object_get(first_result(KILN(OPENCL)), "device")));
}

static void cold_records_are_kept_apart(void **state)
{
    (void)state;
#define ONCE "tune", "neg", SMALL, "--config", "tiles=1", "--db", "cold.db"
    assert_contains(output_of(KILN(ONCE, "--cold")), "N=1000, cold");
    assert_int_equal(number_at(first_result(KILN(ONCE, "--json")), "measured"), 1);
    assert_int_equal(number_at(first_result(KILN(ONCE, "--cold", "--json")), "measured"), 0);
    assert_int_equal(
        json_array_size(parse_json(output_of(KILN("db", "list", "--db", "cold.db", "--json")))), 2);
}

#define CASE(test) cmocka_unit_test_teardown(test, mend)

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        CASE(a_kernel_is_tuned_where_the_program_is_copied),
        CASE(run_passes_scalars_packed_inputs_and_checks),
        CASE(a_wrong_variant_is_caught_there),
        CASE(noise_does_no_harm),
        CASE(a_runner_that_dies_or_hangs_costs_one_trial),
        CASE(a_runner_that_stays_dead_loses_no_record),
        CASE(mistakes_are_named),
        CASE(another_processor_is_tuned_through_an_emulator),
        CASE(opencl_is_reached_too),
        CASE(cold_records_are_kept_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
