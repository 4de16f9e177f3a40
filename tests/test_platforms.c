/* Generated C on other processors and systems, under emulators and against the interpreter. */
#include "support/kernel_checks.h"
#include "support/random_cases.h"

#include <string.h>

enum { RANDOM_CASES = 4 };

/* Narrow types, structs and packing are where byte order and 32-bit pointers would show. */
static KernelCase kernels[] = {
    {NULL, "gelu", "T=f16", {"N=37"}},
    {NULL, "neg", "T=bf16", {"N=77"}},
    {NULL, "log", "T=f32", {"N=37"}},
    {NULL, "softmax", "T=f32", {"M=3,N=37"}},
    {NULL, "matmul", "T=f32", {"M=13,N=37,K=19"}},
    {NULL, "linear_q4_0", "", {"M=1,NB=3,N=21", "M=9,NB=2,N=5"}},
    {"tests/data/dots.kiln", "vectors", "A=i8 B=u8", {"K=301"}},
};

static const Emulator *needed_emulator(const char *name)
{
    const Emulator *emulator = emulator_named(name);
    if (!has_emulator(emulator))
        skip();
    return emulator;
}

static void results_are_right(void **state)
{
    Context *ctx = test_context();
    const Emulator *emulator = needed_emulator(*state);
    KernelCases cases = {kernels, COUNT_OF(kernels)};
    assert_string_equal(check_in_section(ctx, emulator, emulator->isa, 0, cases), "");

    Platform platform = emulated_platform(ctx, emulator->name, emulator, emulator->isa, 0);
    uint64_t first = hash_bytes(test_seed(), emulator->name, strlen(emulator->name)) % 1000000000;
    RandomCase tests[RANDOM_CASES];
    for (int i = 0; i < RANDOM_CASES; i++)
        tests[i] = random_case(ctx, first + (uint64_t)i);
    try_cases(ctx, &platform, tests, RANDOM_CASES, false);
    for (int i = 0; i < RANDOM_CASES; i++)
        if (tests[i].fault)
            fail_test("%s\n  %s", case_text(ctx, &platform, &tests[i]), tests[i].fault);
}

/* This kernel fills a triangle, whose rows gcc 12's vectoriser gets wrong on POWER. */
static void partial_stores_are_right_on_power(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const Emulator *emulator = needed_emulator("ppc64le");
    Platform platform = emulated_platform(ctx, emulator->name, emulator, emulator->isa, 0);
    RandomCase test = random_case(ctx, 1798704380572);
    try_cases(ctx, &platform, &test, 1, false);
    if (test.fault)
        fail_test("%s\n  %s", case_text(ctx, &platform, &test), test.fault);
}

static void portable_c_is_right_in_either_byte_order(void **state)
{
    (void)state;
    KernelCases cases = {kernels, COUNT_OF(kernels)};
    assert_string_equal(
        check_in_section(test_context(), needed_emulator("s390x"), ISA_PORTABLE, 0, cases), "");
}

/* Unoptimised code keeps every vector on the stack, at whatever alignment that has. */
static void windows_needs_no_aligned_stack(void **state)
{
    (void)state;
    const Emulator *wine = needed_emulator("wine");
    output_of(KILN("gen", "softmax", "--isa", "avx2", "-o", "."));
    output_of(capture_words("%s -O0 -c softmax_f32.c", wine->compiler));
    const char *code = output_of(CAPTURE("x86_64-w64-mingw32-objdump", "-d", "softmax_f32.o"));
    assert_contains(code, "vmovups %ymm");
    assert_lacks(code, "vmovaps");
    assert_lacks(code, "vmovdqa");
}

/* The winner is found again by a file that has every section. */
static void tunes_through_a_runner(void **state)
{
    Context *ctx = test_context();
    const Emulator *emulator = needed_emulator(*state);
    const char *path = strchr(emulator->command, '@');
    const char *runner = format_text(ctx, "%.*s%s", (int)(path - emulator->command),
                                     emulator->command, source_path(path + 1));
    const char *database = format_text(ctx, "%s.db", emulator->name);
    const char *report = output_of(CAPTURE(
        "env", format_text(ctx, "CC=%s", emulator->compiler), kiln_path(), "tune", "relu", "--size",
        "N=4096", "--budget", "1", "--runner", runner, "--db", database, "--json"));
    if (emulator->isa == ISA_WASM128)
        assert_contains(report, "\"isa\": \"wasm128\"");
    assert_contains(report, "\"failures\": []");
    output_of(KILN("gen", "relu", "--db", database, "-o", "."));
    assert_contains(get_file("relu_f32.c"), "relu_f32, with T = f32, tuned:");
}

#define ON(test, name)                            \
    {                                             \
#test "_on_" name, test, NULL, NULL, name \
    }

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        ON(results_are_right, "wasi"),
        ON(results_are_right, "riscv64"),
        ON(results_are_right, "ppc64le"),
        ON(results_are_right, "arm"),
        ON(results_are_right, "s390x"),
        ON(results_are_right, "wine"),
        cmocka_unit_test(partial_stores_are_right_on_power),
        cmocka_unit_test(portable_c_is_right_in_either_byte_order),
        cmocka_unit_test(windows_needs_no_aligned_stack),
        ON(tunes_through_a_runner, "wasi"),
        ON(tunes_through_a_runner, "wine"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
