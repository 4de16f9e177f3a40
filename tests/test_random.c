/* Property tests: on random functions and kernels, every target agrees with the interpreter, across
 * variants, bound sizes, transformations and threads, between guard pages.
 *
 * The run is quick, and KILN_SEED picks its cases. `./dev stress` is the long one. */
#include "support/random_cases.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The second run, under the sanitizers, takes fewer. */
#ifdef __SANITIZE_ADDRESS__
enum { CASES = 4 };
#else
enum { CASES = 16 };
#endif

static void try_platform(const Platform *platform, int count, bool only_generates)
{
    Context *ctx = test_context();
    uint64_t first =
        hash_bytes(test_seed() + only_generates, platform->name, strlen(platform->name));
    RandomCase cases[CASES];
    for (int i = 0; i < count; i++)
        cases[i] = random_case(ctx, first % 1000000000 + (uint64_t)i);
    try_cases(ctx, platform, cases, count, only_generates);
    int failures = 0, compared = 0;
    for (int i = 0; i < count; i++) {
        if (cases[i].fault)
            print_error("%s\n  %s\n", case_text(ctx, platform, &cases[i]), cases[i].fault);
        failures += cases[i].fault != NULL;
        compared += cases[i].comparisons > 0;
    }
    assert_int_equal(failures, 0);
    assert_true(compared >= count / 4);
}

static void try_devices(void **state, bool only_generates)
{
    Devices devices = devices_under_test(state);
    EACH (device, devices) {
        bool is_opencl = (*device)->kind == DEVICE_OPENCL;
        int count = is_opencl && !only_generates ? CASES / 2 : CASES;
        /* The last section of a CPU, and any other device, goes through the calls of --team. */
        bool lends = device == devices.items + devices.count - 1;
        try_platform(
            &(Platform){device_label(*device), lends ? lending(test_context(), *device) : *device},
            count, only_generates);
        if (is_opencl && (*device)->machine.is_cpu)
            try_platform(&(Platform){"opencl-gpu", scheduled_as_gpu(test_context(), *device, 256)},
                         count, only_generates);
    }
}

static void variants_are_well_formed(void **state)
{
    try_devices(state, true);
}

static void results_agree_with_the_interpreter(void **state)
{
    try_devices(state, false);
}

static void the_cases_reach_what_users_do(void **state)
{
    (void)state;
    enum { SEEDS = 2000 };
    int bound = 0, constant = 0, varied = 0, wrapping = 0, transformed[TRANSFORM_COUNT] = {0};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        RandomCase test = random_case(test_context(), seed);
        bound += find_binding(test.invention.bindings, "N") != NULL;
        constant += test.invention.constants.count > 0;
        varied += test.variant != 0;
        wrapping += strstr(test.invention.source, "* 1000003") != NULL;
        EACH (transform, test.transforms)
            transformed[transform->kind]++;
    }
    assert_true(bound > SEEDS / 10 && constant > SEEDS / 10 && varied > SEEDS / 2);
    assert_true(wrapping > SEEDS / 100);
    for (int kind = 0; kind < TRANSFORM_COUNT; kind++)
        assert_true(transformed[kind] > SEEDS / 50);
}

static void instantiate_invention(Context *ctx, void *invention)
{
    Request request = invention_request(ctx, invention);
    request_instantiate(ctx, &request);
}

/* A case that the language refuses counts as no failure, so a stale pattern would go unseen. */
static void every_pattern_is_valid_source(void **state)
{
    (void)state;
    Context *ctx = test_context();
    int refused = 0;
    for (uint64_t seed = 0; seed < 600; seed++) {
        Invention invention = (seed % 2 ? invent_integers : invent_forms)(ctx, &(Random){seed});
        if (context_try(ctx, instantiate_invention, &invention))
            continue;
        print_error("%s: %s\n", ctx->error.message, invention.source);
        refused++;
    }
    assert_int_equal(refused, 0);
}

/* This compiler turns every subtraction of floats into an addition. */
static void a_failure_shrinks_to_its_cause(void **state)
{
    (void)state;
    Context *ctx = test_context();
    put_file("cc.sh",
             "for a; do case $a in *.c) sed -i 's/ - x\\([0-9]\\)\\[/ + x\\1[/' $a;; esac; "
             "done\nexec cc -O0 \"$@\"\n");
    setenv("CC", format_text(ctx, "sh %s/cc.sh", getcwd(NEW_ARRAY(ctx, char, 4096), 4096)), 1);
    const Device *cpu = device_with_isa(ctx, device_pick(ctx, TARGET_C, NULL), ISA_PORTABLE, 0);
    Platform platform = {"portable", cpu};
    RandomCase test = random_case(ctx, 1);
    test.transforms.count = 0;
    test.variant = 0;
    test.config = config_parse(ctx, "B=2"); /* dropping its `tune` is a fault of another kind */
    test.invention = (Invention){
        "kernel invented(x0: f32[M], x1: f32[M], x2: f32[M, N]) -> (y3: f32[M], y4: f32[M]) { "
        "tune B in {1, 2}; t5[i] = max(j: x2[i, j]); "
        "y3[i] = (t5[i] * sqrt(abs((x0[i] - x1[i])))); y4[i] = x1[i] }"};
    try_cases(ctx, &platform, &test, 1, false);
    assert_non_null(test.fault);
    test = shrink_case(ctx, &platform, test, 600);
    unsetenv("CC");
    assert_contains(test.invention.source, " - x1[i])");
    assert_lacks(test.invention.source, "x2");
    assert_lacks(test.invention.source, "sqrt");
    assert_lacks(test.invention.source, "y4");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(variants_are_well_formed),
        ON_EVERY_DEVICE(results_agree_with_the_interpreter),
        cmocka_unit_test(the_cases_reach_what_users_do),
        cmocka_unit_test(every_pattern_is_valid_source),
        cmocka_unit_test(a_failure_shrinks_to_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
