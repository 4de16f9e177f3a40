/* Finding devices, and building and calling kernels on them. */
#include "support/devices.h"

#include <stdlib.h>
#include <string.h>

#include "base/process.h"
#include "lang/lang.h"

enum { ROWS = 5, COLUMNS = 3001 };

/* It has each kind of argument, and a negative stride puts its pointer inside its memory. */
static const char accumulate_source[] =
    "kernel accumulate(x: f32[M, N] strides [-N, 1], scale: f32, shift: i8, on: bool,\n"
    "                  inout y: f32[M, N]) {\n"
    "    y[i, j] = y[i, j] + where(on, scale * x[i, j] + shift, 0)\n"
    "}\n";

static EntryPoints accumulate(Context *ctx)
{
    static const Source source = {"test.kiln", accumulate_source, sizeof accumulate_source - 1};
    const Kernel *kernel =
        request_instantiate(ctx, &(Request){module_load(ctx, &source), "accumulate"});
    EntryPoints entries = {0};
    PUSH(ctx, entries, (EntryPoint){kernel, kernel->name});
    return entries;
}

static void give(Context *ctx, Arguments *arguments, const char *name, Array array)
{
    arguments_give(ctx, arguments, name, duplicate(ctx, &array, sizeof array));
}

/* Element i of x is i, and y starts at zero. */
static Arguments *accumulate_arguments(Context *ctx, const Kernel *kernel)
{
    Array x = array_new(ctx, TYPE_F32, 2, (const int64_t[]){ROWS, COLUMNS});
    for (int i = 0; i < ROWS * COLUMNS; i++)
        ((float *)x.data)[i] = (float)i;
    Arguments *arguments = arguments_new(ctx, kernel);
    give(ctx, arguments, "x", x);
    give(ctx, arguments, "y", array_new(ctx, TYPE_F32, x.rank, x.dims));
    give(ctx, arguments, "scale", array_parse(ctx, "0.5", TYPE_F32));
    give(ctx, arguments, "shift", array_parse(ctx, "-3", TYPE_I8));
    give(ctx, arguments, "on", array_parse(ctx, "true", TYPE_BOOL));
    arguments_complete(ctx, arguments, (Setup){GUARD_BYTES, .misalign = 1});
    return arguments;
}

static void assert_called(Context *ctx, const Arguments *arguments, int times)
{
    Array y = arguments_read(ctx, arguments_find(arguments, "y"));
    for (int i = 0; i < ROWS * COLUMNS; i++)
        if (array_number(&y, i) != times * (0.5 * i - 3))
            fail(ctx, NOWHERE, "y[%d] is %g after %d calls", i, array_number(&y, i), times);
    assert_null(arguments_damage(ctx, arguments));
}

static void calls_and_times(void **state)
{
    Context *ctx = test_context();
    const Device *device = devices_under_test(state).items[0];
    EntryPoints entries = accumulate(ctx);
    const Loaded *loaded = load_entries(ctx, device, entries);
    Arguments *zeros = accumulate_arguments(ctx, entries.items[0].kernel);
    Arguments *first = arguments_copy(ctx, zeros, (Setup){GUARD_BYTES, .misalign = 3});
    Arguments *second = arguments_copy(ctx, zeros, (Setup){GUARD_PAGE_AFTER});
    Resident *residents[] = {resident_new(ctx, device, first), resident_new(ctx, device, second)};

    for (int threads = 1; threads <= 3; threads++)
        call_run(ctx, (Call){loaded, .threads = threads, .is_captured = threads == 2},
                 residents[0]);
    resident_download(ctx, residents[0]);
    assert_called(ctx, first, 3);

    arguments_restore(first, zeros);
    resident_upload(ctx, residents[0]);
    assert_true(call_time(ctx, (Call){loaded, .threads = 2}, residents, 2, 7) > 0);
    resident_download(ctx, residents[0]);
    resident_download(ctx, residents[1]);
    assert_called(ctx, first, 4);
    assert_called(ctx, second, 3);
}

static void run_accumulate(Context *ctx, void *device)
{
    EntryPoint entry = accumulate(ctx).items[0];
    Arguments *arguments = accumulate_arguments(ctx, entry.kernel);
    device_run(ctx, device, entry, arguments, 2);
    assert_called(ctx, arguments, 1);
}

static void run_in_child(Context *ctx, void *device, Channel *channel)
{
    (void)channel;
    device_pin(ctx, 1);
    run_accumulate(ctx, device);
}

/* This runs first, while the process has started no driver; by then it has had CPU threads. */
static void children_can_use_what_the_parent_found(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Devices devices = device_list(ctx, NULL);
    run_accumulate(ctx, (void *)devices.items[0]);
    EACH (device, devices) {
        Process child = {.body = run_in_child, .data = (void *)*device, .seconds = 300};
        if (!process_run(ctx, &child))
            fail_test("%s: %s", (*device)->id, process_ending_text(ctx, &child));
    }
}

static void pick_absent(Context *ctx, void *data)
{
    device_pick(ctx, TARGET_C, data);
}

static void picks_by_id_or_name(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Devices devices = device_list(ctx, NULL);
    EACH (item, devices) {
        const Device *device = *item;
        assert_string_equal(device_pick(ctx, TARGET_COUNT, device->id)->name, device->name);
        assert_int_equal(strncmp(device->key.key, device->key.family, strlen(device->key.family)),
                         0);
        assert_true(device->cores > 0 && device->memory_bytes > 0);
    }
    assert_string_equal(device_pick(ctx, TARGET_C, NULL)->id, "cpu");
    assert_string_equal(device_pick(ctx, TARGET_PTX, "SIMUL")->id, "sim");
    assert_contains(failure_of(pick_absent, "sim"), "no device for target c matches 'sim'");
    assert_contains(failure_of(pick_absent, "abacus"), "choose from cpu (");
}

static void pick_foreign_section(Context *ctx, void *data)
{
    (void)data;
    const Device *cpu = device_pick(ctx, TARGET_C, NULL);
    device_with_isa(ctx, cpu, cpu->machine.isa == ISA_NEON ? ISA_AVX2 : ISA_NEON, 0);
}

static void refuses_a_section_that_the_cpu_lacks(void **state)
{
    (void)state;
    assert_contains(failure_of(pick_foreign_section, NULL), "cannot run the");
}

/* The error from running with this as the C compiler. It must name no temporary file. */
static const char *failure_with_compiler(const Device *device, const char *compiler)
{
    Context *ctx = test_context();
    const char *usual = join_names(ctx, command_from_environment(ctx, "CC", "cc"), " ");
    setenv("CC", compiler, 1);
    const char *message = failure_of(run_accumulate, (void *)device);
    setenv("CC", usual, 1);
    assert_lacks(message, "/kiln-");
    return message;
}

static void explains_a_failed_build(void **state)
{
    const Device *cpu = devices_under_test(state).items[0];
    assert_contains(failure_with_compiler(cpu, "abacus -O3"),
                    "cannot find the C compiler 'abacus'");
    assert_contains(failure_with_compiler(cpu, "cc -ffast-math"), "without -ffast-math");
    assert_contains(failure_with_compiler(cpu, "true"), "cannot load the compiled kernels");
}

static void explains_missing_headers(void **state)
{
    const Device *device = devices_under_test(state).items[0];
    put_file("stdint.h", "");
    assert_contains(failure_with_compiler(device, "cc -nostdinc -I."), "needs the OpenCL headers");
}

typedef struct Sabotage {
    const Device *device;
    const char *file, *before, *insertion;
} Sabotage;

static void run_sabotaged(Context *ctx, void *data)
{
    const Sabotage *sabotage = data;
    EntryPoints entries = accumulate(ctx);
    Binary *binary = binary_new(ctx, sabotage->device, (FileSet){.entries = entries});
    const char *path = format_text(ctx, "%s/%s", binary->directory, sabotage->file);
    Text changed = {ctx};
    const char *rest = get_file(path);
    for (const char *place; (place = strstr(rest, sabotage->before)); rest = place + 1)
        text_format(&changed, "%.*s%s%c", (int)(place - rest), rest, sabotage->insertion, *place);
    text_add(&changed, rest);
    put_file(path, text_string(&changed));
    binaries_build(ctx, &binary, 1, 1);
    Arguments *arguments = accumulate_arguments(ctx, entries.items[0].kernel);
    call_run(ctx, (Call){binary_load(ctx, binary)}, resident_new(ctx, sabotage->device, arguments));
}

static void passes_on_the_build_log(void **state)
{
    Sabotage sabotage = {devices_under_test(state).items[0], "kernels_cl.c", "get_group_id",
                         "abacus + "};
    const char *message = failure_of(run_sabotaged, &sabotage);
    assert_contains(message, "cannot build the kernels");
    assert_contains(message, "abacus");
}

static void passes_on_a_refusal(void **state)
{
    Sabotage sabotage = {devices_under_test(state).items[0], "kernels_cuda.cu", "blockIdx.x",
                         "(threadIdx.x == 1 && (__syncthreads(), false)) + "};
    const char *message = failure_of(run_sabotaged, &sabotage);
    assert_contains(message, "accumulate failed on sim");
    assert_contains(message, "divergent barrier");
}

/* Only that the loops run and are not optimised away: no machine is near these ceilings. */
static void measures_limits(void **state)
{
    Limits limits = device_limits(test_context(), devices_under_test(state).items[0], 1 << 20, 1);
    assert_true(limits.read_bytes > 0 && limits.read_bytes < 1e15);
    assert_true(limits.copy_bytes > 0 && limits.copy_bytes < 1e15);
    assert_true(limits.flops > 0 && limits.flops < 1e16);
}

static void compile_nonsense(Context *ctx, void *data)
{
    (void)data;
    compile_ptx(ctx, "__global__ void broken() { abacus(); }", 80);
}

static void compiles_ptx(void **state)
{
    (void)state;
    need_tool("nvcc");
    const char *ptx =
        compile_ptx(test_context(), get_file(source_path("templates/device/limits.cu")), 90);
    assert_contains(ptx, ".target sm_90");
    assert_contains(ptx, "fma.rn.f32");
    assert_contains(failure_of(compile_nonsense, NULL), "\"abacus\" is undefined");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(children_can_use_what_the_parent_found),
        cmocka_unit_test(picks_by_id_or_name),
        cmocka_unit_test(refuses_a_section_that_the_cpu_lacks),
        ON_EVERY_DEVICE(calls_and_times),
        ON_DEVICE(explains_a_failed_build, cpu),
        ON_DEVICE(explains_missing_headers, opencl),
        ON_DEVICE(passes_on_the_build_log, opencl),
        ON_DEVICE(passes_on_a_refusal, sim),
        ON_DEVICE(measures_limits, cpu),
        ON_DEVICE(measures_limits, opencl),
        ON_DEVICE(measures_limits, cuda),
        cmocka_unit_test(compiles_ptx),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
