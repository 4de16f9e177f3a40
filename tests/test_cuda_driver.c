/* The CUDA device code with no GPU: data/fake_cuda.c is the driver, and the simulator's headers
 * stand in for nvcc's runtime. */
#include "support/devices.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "lang/lang.h"

static void *driver;

/* Once it is loaded, its name finds it before any real driver. */
static void need_fake_driver(void)
{
    need_tool("nvcc");
    if (driver)
        return;
    output_of(CAPTURE("nvcc", "-shared", "-cudart=none", "-Xcompiler", "-fPIC", "-Xlinker",
                      "-soname=libcuda.so.1", source_path("tests/data/fake_cuda.c"), "-o",
                      "fake.so"));
    driver = dlopen("./fake.so", RTLD_NOW);
    assert_non_null(driver);
    put_file("nvcc.sh", "shift 4 # -O2 -Xcompiler -fPIC -arch\n"
                        "exec c++ -x c++ -std=c++17 -nostdinc++ -fPIC -I\"$SIMULATOR\" \"$@\"\n");
    setenv("SIMULATOR", source_path("templates/sim"), 1);
}

static int counter(const char *name)
{
    const int *value = dlsym(driver, name);
    assert_non_null(value);
    return *value;
}

static void pick_gpu(Context *ctx, void *data)
{
    (void)data;
    device_pick(ctx, TARGET_CUDA, NULL);
}

static const char *failure_with_status(const char *status)
{
    setenv("FAKE_CUDA_STATUS", status, 1);
    const char *message = failure_of(pick_gpu, NULL);
    unsetenv("FAKE_CUDA_STATUS");
    assert_contains(message, "--device sim");
    return message;
}

/* This comes first, while the driver is still asked from a child. */
static void survives_a_broken_driver(void **state)
{
    (void)state;
    need_fake_driver();
    assert_lacks(failure_with_status("100"), "driver");
    assert_contains(failure_with_status("803"),
                    "the CUDA driver cannot start: not today (error 803)");
    assert_contains(failure_with_status("crash"), "crashed");
}

static void describes_the_device(void **state)
{
    (void)state;
    need_fake_driver();
    const Device *gpu = device_pick(test_context(), TARGET_CUDA, "fake gpu");
    assert_string_equal(gpu->id, "cuda:0");
    assert_string_equal(gpu->key.key, "sm_89/Fake GPU 77");
    assert_string_equal(gpu->driver, "CUDA 12.4");
    assert_string_equal(gpu->properties, "units=11,l2=5000,bus=384");
    assert_int_equal(gpu->machine.arch, 89);
    assert_int_equal(gpu->machine.local_bytes, 49152);
}

static EntryPoints negation(Context *ctx)
{
    const Kernel *kernel = request_instantiate(ctx, &(Request){module_catalogue(ctx), "neg"});
    EntryPoints entries = {0};
    PUSH(ctx, entries, (EntryPoint){kernel, kernel->name});
    return entries;
}

/* As far as calling it, which needs a GPU. */
static void nvcc_builds_a_loadable_library(void **state)
{
    (void)state;
    Context *ctx = test_context();
    need_fake_driver();
    const Device *gpu = device_pick(ctx, TARGET_CUDA, NULL);
    assert_contains(device_compiler(ctx, gpu), "release");
    assert_non_null(load_entries(ctx, gpu, negation(ctx)));
}

static void negate(Context *ctx, void *data)
{
    (void)data;
    const Device *gpu = device_pick(ctx, TARGET_CUDA, NULL);
    EntryPoints entries = negation(ctx);
    Array x = array_parse(ctx, "[1,2,3,4,5]", TYPE_F32);
    Arguments *arguments = arguments_new(ctx, entries.items[0].kernel);
    arguments_give(ctx, arguments, "x", &x);
    arguments_complete(ctx, arguments, (Setup){GUARD_BYTES, .misalign = 1});
    Call call = {load_entries(ctx, gpu, entries), .is_captured = true};
    Resident *resident = resident_new(ctx, gpu, arguments);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);
    Array y = arguments_read(ctx, arguments_find(arguments, "y"));
    assert_string_equal(array_text(ctx, &y), "[-1.0, -2.0, -3.0, -4.0, -5.0]");
    assert_float_equal(call_time(ctx, call, &resident, 1, 4), 0.0005, 1e-9);
    assert_int_equal(counter("fake_allocations"), 2);
}

static void calls_and_releases(void **state)
{
    (void)state;
    need_fake_driver();
    setenv("NVCC", "sh nvcc.sh", 1);
    context_scoped(test_context(), negate, NULL);
    unsetenv("NVCC");
    assert_int_equal(counter("fake_graph_launches"), 1);
    assert_int_equal(counter("fake_graphs"), 0);
    assert_int_equal(counter("fake_allocations"), 0);
}

static void upload_too_much(Context *ctx, void *data)
{
    (void)data;
    Arguments *arguments = arguments_new(ctx, negation(ctx).items[0].kernel);
    arguments_set_size(ctx, arguments, "N", 300000);
    arguments_complete(ctx, arguments, (Setup){.fill = FILL_PLAIN});
    resident_new(ctx, device_pick(ctx, TARGET_CUDA, NULL), arguments);
}

static void explains_a_full_device(void **state)
{
    (void)state;
    need_fake_driver();
    assert_contains(failure_of(upload_too_much, NULL), "bytes on cuda:0: out of memory");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(survives_a_broken_driver),       cmocka_unit_test(describes_the_device),
        cmocka_unit_test(nvcc_builds_a_loadable_library), cmocka_unit_test(calls_and_releases),
        cmocka_unit_test(explains_a_full_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
