/* kiln show --stage launch, against arithmetic done by hand and NVIDIA's own tools. */
#include "base/json.h"
#include "device/device.h"
#include "support/sass.h"

static json_t *only_call(Captured run)
{
    json_t *list = json_owned(test_context(), json_loads(output_of(run), 0, NULL));
    assert_int_equal(json_array_size(list), 1);
    return json_array_get(list, 0);
}

static json_int_t launch_field(json_t *call, size_t launch, const char *key)
{
    json_t *value = json_object_get(json_array_get(json_object_get(call, "launches"), launch), key);
    assert_true(json_is_integer(value));
    return json_integer_value(value);
}

static void grids_follow_the_sizes_with_no_compiler(void **state)
{
    (void)state;
    put_file("flip.kiln", "kernel flip(inout x: f32[N]) { x[i] = x[N - 1 - i] }\n");
    json_t *call = only_call(CAPTURE("env", "NVCC=absent", kiln_path(), "show", "flip.kiln", "-t",
                                     "cuda", "--stage", "launch", "--size", "N=1000", "--config",
                                     "block=64,width=4,tiles=1", "--json"));
    /* A copy of x, and then the flip, each at 256 elements a block. */
    assert_int_equal(json_integer_value(json_object_get(call, "scratch_bytes")), 4000);
    assert_int_equal(json_array_size(json_object_get(call, "launches")), 2);
    assert_int_equal(launch_field(call, 1, "grid"), 4);
    assert_int_equal(launch_field(call, 1, "block"), 64);
    assert_null(json_object_get(json_array_get(json_object_get(call, "launches"), 0), "registers"));

    assert_refused(KILN("show", "flip.kiln", "--stage", "launch", "--size", "M=3"), 2,
                   "there is no size 'M'");
    assert_refused(KILN("show", "flip.kiln", "--size", "N=3"), 2, "only with --stage launch");
}

static void resources_are_those_of_the_generated_file(void **state)
{
    (void)state;
    need_tool("nvcc");
    json_t *call = only_call(KILN("show", "transpose", "-t", "cuda", "--arch", "sm_90", "--stage",
                                  "launch", "--size", "M=1024,N=1024", "--json"));
    json_t *launch = json_array_get(json_object_get(call, "launches"), 0);
    output_of(KILN("gen", "transpose", "-t", "ptx", "--arch", "sm_90", "-o", "."));
    Sass sass =
        sass_of("transpose_f32.ptx", "sm_90", json_string_value(json_object_get(launch, "kernel")));
    assert_int_equal(launch_field(call, 0, "registers"), sass.registers);
    assert_true(sass_count(sass_loop(sass.code, "STS"), "STS") > 0);
    assert_contains(CAPTURE("ptxas", "-v", "-arch", "sm_90", "transpose_f32.ptx").err,
                    format_text(test_context(), " %lld bytes smem",
                                (long long)launch_field(call, 0, "shared_bytes")));
}

static void occupancy_is_what_the_toolkit_calculates(void **state)
{
    (void)state;
    need_tool("nvcc");
    output_of(CAPTURE("nvcc", "-cudart", "none", source_path("tests/data/occupancy.cpp"), "-o",
                      "occupancy"));
    Names lines = split_text(test_context(), output_of(CAPTURE("./occupancy")), ';');
    assert_true(lines.count > 100);
    EACH (line, lines) {
        Config row = config_parse(test_context(), *line);
        Occupancy own =
            cuda_occupancy((int)config_get(row, "arch", 0), (int)config_get(row, "threads", 1),
                           (int)config_get(row, "registers", 0), config_get(row, "shared", 0));
        if (own.blocks != config_get(row, "blocks", 0))
            fail_test("%d blocks for %s", own.blocks, *line);
    }
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(grids_follow_the_sizes_with_no_compiler),
        cmocka_unit_test(resources_are_those_of_the_generated_file),
        cmocka_unit_test(occupancy_is_what_the_toolkit_calculates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
