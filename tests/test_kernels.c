/* Reductions, indexing, products and block kernels against the interpreter: on every device,
 * between guard pages, at ragged and empty sizes, with plain and with special data.
 *
 * Each kernel runs as its default and a seeded choice of its other variants. KILN_VARIANTS says how
 * many of those: by default a sample of the kernels get one, and with KILN_FULL all get three.
 * KILN_KERNEL keeps only the kernels whose names start with it. */
#include "support/kernel_checks.h"

#include <stdlib.h>

/* The second run, under the sanitizers, takes a sample. */
#ifdef __SANITIZE_ADDRESS__
enum { SAMPLE = 24 };
#else
enum { SAMPLE = 0 };
#endif

enum { VARIED_SHARE = 3 };

static void kernels_agree_with_the_interpreter(void **state)
{
    Context *ctx = test_context();
    Devices devices = devices_under_test(state);
    const char *variants = getenv("KILN_VARIANTS");
    KernelCases cases = kernel_cases_named(ctx, example_kernel_cases(ctx), getenv("KILN_KERNEL"));
    cases = kernel_cases_sample(ctx, cases, getenv("KILN_FULL") ? 0 : SAMPLE, 1);
    assert_true(cases.count > 0);
    int more = variants ? (int)strtol(variants, NULL, 10) : getenv("KILN_FULL") ? 3 : 1;
    EACH (device, devices) {
        KernelCases plain = {0}, varied = {0};
        EACH (source, cases) {
            const char *key =
                format_text(ctx, "%s %s %s", source->name, source->bindings, device_label(*device));
            PUSH(ctx, *(variants || is_sampled(key, VARIED_SHARE) ? &varied : &plain), *source);
        }
        assert_string_equal(check_kernels(ctx, &(Rig){*device}, plain), "");
        assert_string_equal(check_kernels(ctx, &(Rig){*device, more}, varied), "");
    }
}

/* A CPU counts positions in stretches of 2^20. Each row has its peak every two million elements. */
static void argmax_gives_the_first_peak_of_a_very_long_row(void **state)
{
    (void)state;
    const char *source = "kernel k(at: i32[M], n: i64) -> (y: i64[M]) { "
                         "y[i] = argmax(j < n: f32(i32(j) % 2000000 == at[i])) }";
    assert_string_equal(
        output_of(KILN("run", "-e", source, "[5,1048575,1048576,1999999,-1]", "4100000")),
        "[5, 1048575, 1048576, 1999999, 0]\n");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(kernels_agree_with_the_interpreter),
        cmocka_unit_test(argmax_gives_the_first_peak_of_a_very_long_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
