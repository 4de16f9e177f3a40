/* Reductions, indexing, products and block kernels against the interpreter: on every device,
 * between guard pages, at ragged and empty sizes, with plain and with special data.
 *
 * Each kernel runs as its default and a seeded choice of its other variants. KILN_VARIANTS says how
 * many of those: by default a sample of the kernels get one, and with KILN_FULL all get three.
 * Each device takes a seeded half of the kernels, and OpenCL on a CPU a quarter, unless KILN_FULL
 * is set. KILN_KERNEL keeps only the kernels whose names start with it. */
#include "support/kernel_checks.h"

#include <stdlib.h>
#include <string.h>

#include "support/language.h"

/* The second run, under the sanitizers, takes a sample. */
#ifdef __SANITIZE_ADDRESS__
enum { SAMPLE = 5 };
#else
enum { SAMPLE = 0 };
#endif

enum { VARIED_SHARE = 3 };

/* PoCL takes half a second over each kernel, and test_gpu.c gives OpenCL samples of its own. */
static KernelCases sample_for(const Device *device, KernelCases cases)
{
    if (getenv("KILN_FULL") || getenv("KILN_KERNEL"))
        return cases;
    int share = device->kind == DEVICE_OPENCL && device->machine.is_cpu ? 4 : 2;
    const char *label = device_label(device);
    return kernel_cases_sample(test_context(), cases, SAMPLE ? SAMPLE : cases.count / share,
                               hash_bytes(test_seed(), label, strlen(label)));
}

static void kernels_agree_with_the_interpreter(void **state)
{
    Context *ctx = test_context();
    Devices devices = devices_under_test(state);
    const char *variants = getenv("KILN_VARIANTS");
    KernelCases all = kernel_cases_named(ctx, example_kernel_cases(ctx), getenv("KILN_KERNEL"));
    assert_true(all.count > 0);
    int more = variants ? (int)strtol(variants, NULL, 10) : getenv("KILN_FULL") ? 3 : 1;
    EACH (device, devices) {
        KernelCases cases = sample_for(*device, all), plain = {0}, varied = {0};
        EACH (source, cases) {
            const char *key =
                format_text(ctx, "%s %s %s", source->name, source->bindings, device_label(*device));
            KernelCases *list = variants || is_sampled(key, VARIED_SHARE) ? &varied : &plain;
            PUSH(ctx, *list, *source);
        }
        assert_string_equal(check_kernels(ctx, &(Rig){*device}, plain), "");
        assert_string_equal(check_kernels(ctx, &(Rig){*device, more}, varied), "");
    }
}

static void a_constant_mask_reads_no_idle_lane(void **state)
{
    static const char *const types[] = {"T=f16", "T=bf16", "T=i16", "T=u8", "T=f32", "T=f64"};
    Context *ctx = test_context();
    Devices devices = devices_under_test(state);
    KernelCases cases = {0};
    for (int i = 0; i < COUNT_OF(types); i++)
        PUSH(ctx, cases, (KernelCase){"tests/data/shapes.kiln", "flatten", types[i], {""}});
    EACH (device, devices) {
        bool is_avx512 = (*device)->machine.isa == ISA_AVX512;
        Rig rig = {*device, .config = config_parse(ctx, is_avx512 ? "width=8" : "")};
        assert_string_equal(check_kernels(ctx, &rig, cases), "");
    }
}

static Array result_of(Context *ctx, const Device *device, Call call, const Kernel *kernel)
{
    Arguments *arguments = arguments_new(ctx, kernel);
    arguments_set_size(ctx, arguments, "M", 64);
    arguments_set_size(ctx, arguments, "N", 1000);
    arguments_complete(ctx, arguments, (Setup){.fill = FILL_PLAIN});
    Resident *resident = resident_new(ctx, device, arguments);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);
    return arguments_read(ctx, arguments_find(arguments, "y"));
}

/* Stored straight to f16, `exp` could take a shorter formula than it does for the maximum. */
static void keeping_a_temporary_changes_no_bit(void **state)
{
    Context *ctx = test_context();
    Devices devices = devices_under_test(state);
    const Kernel *kernel =
        instantiate_text(ctx,
                         "kernel k(x: f32[M, N]) -> (m: f32[M], y: f16[M, N]) { t[i, j] = "
                         "exp(x[i, j]); m[i] = max(j: t[i, j]); y[i, j] = t[i, j] }",
                         "");
    EntryPoints entries = {0};
    PUSH(ctx, entries, (EntryPoint){kernel, "again", .config = config_parse(ctx, "keep=0")});
    PUSH(ctx, entries, (EntryPoint){kernel, "kept", .config = config_parse(ctx, "keep=1")});
    EACH (device, devices) {
        const Loaded *loaded = load_entries(ctx, *device, entries);
        Array again = result_of(ctx, *device, (Call){loaded, 0}, kernel);
        Array kept = result_of(ctx, *device, (Call){loaded, 1}, kernel);
        assert_true(array_number(&kept, 0) > 0);
        assert_int_equal(memcmp(again.data, kept.data, array_bytes(&kept)), 0);
    }
}

/* A CPU counts positions in blocks of 2^20. Each row has its peak every two million elements. */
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
        ON_DEVICE(a_constant_mask_reads_no_idle_lane, cpu),
        ON_DEVICE(keeping_a_temporary_changes_no_bit, cpu),
        cmocka_unit_test(argmax_gives_the_first_peak_of_a_very_long_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
