/* Long sums, rows and keys that are split across a GPU's blocks: how many blocks that makes, and
 * the results against the interpreter. */
#include "base/json.h"
#include "support/kernel_checks.h"

#include <string.h>

#define SPLITS "tests/data/splits.kiln"

enum { MULTIPROCESSORS = 132 };

typedef struct Shape {
    const char *file, *name, *bindings, *sizes;
    int launches;
} Shape;

static json_t *call_of(const Shape *shape, const char *config)
{
    Context *ctx = test_context();
    Names bindings = split_text(ctx, shape->bindings, ' ');
    const char *what = shape->file
                           ? format_text(ctx, "%s:%s", source_path(shape->file), shape->name)
                           : shape->name;
    const char *text = format_text(
        ctx, "NVCC=absent '%s' show '%s' -t cuda --stage launch --json -D %s --size %s %s",
        kiln_path(), what, join_names(ctx, bindings, " -D "), shape->sizes, config);
    json_t *calls = json_owned(ctx, json_loads(output_of(CAPTURE("sh", "-c", text)), 0, NULL));
    return json_array_get(calls, 0);
}

static json_t *field_of(json_t *call, size_t launch, const char *key)
{
    return json_object_get(json_array_get(json_object_get(call, "launches"), launch), key);
}

static int count_launches(json_t *call)
{
    return (int)json_array_size(json_object_get(call, "launches"));
}

/* A last launch that only combines partial results may be small. */
static void long_reductions_fill_the_device(void **state)
{
    (void)state;
    static const Shape shapes[] = {
        {NULL, "matmul", "T=f16", "M=1,K=4096,N=4096", 2},
        {NULL, "matmul", "T=f16", "M=128,K=65536,N=128", 2},
        {NULL, "matmul", "T=f32", "M=3,K=5000,N=1001", 2},
        {NULL, "matmul", "T=f32", "M=128,K=65536,N=128", 2},
        {NULL, "linear", "T=bf16", "M=16,K=4096,N=4096", 2},
        {NULL, "linear", "T=f16", "M=1,K=131072,N=16", 2},
        {NULL, "linear_q4_0", "T=f16", "M=48,NB=448,N=4096", 3},
        {NULL, "softmax", "T=f16", "M=1,N=128256", 3},
        {NULL, "softmax", "T=f32 M=1 N=128256", "M=1", 3},
        {NULL, "log_softmax", "T=f32", "M=4,N=50257", 3},
        {NULL, "layer_norm", "T=f32", "M=2,N=100000", 3},
        {NULL, "reduce_argmax", "T=f32", "M=1,N=128256", 3},
        {NULL, "reduce_sum", "T=f32", "M=1,N=67108864", 2},
        {SPLITS, "column_sums", "T=f32", "M=1048576,N=64", 2},
        {NULL, "attention", "T=f16 D=128", "H=32,S=1,L=8192", 2},
        {NULL, "causal_attention", "T=bf16 D=64", "H=32,S=1,L=8192", 2},
        {NULL, "cached_attention", "T=f16 D=128 length=8000", "H=32,G=8,S=1,L=8192", 2},
    };
    for (const Shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        json_t *call = call_of(shape, "");
        assert_int_equal(count_launches(call), shape->launches);
        for (int i = 0; i + 1 < shape->launches; i++) {
            int blocks = (int)json_integer_value(field_of(call, (size_t)i, "grid"));
            if (blocks < MULTIPROCESSORS)
                fail_test("%s at %s has %d blocks", shape->name, shape->sizes, blocks);
        }
    }
}

/* Fused with what follows, they would have one block for each batch. */
static void column_sums_are_split_before_a_row_takes_them(void **state)
{
    (void)state;
    json_t *call = call_of(&(Shape){SPLITS, "pooled", "T=f32", "B=8,M=4096,N=1024"}, "");
    assert_true(json_integer_value(field_of(call, 0, "grid")) >= MULTIPROCESSORS);
}

/* Nor may the split's needs, such as alignment, send such a call to a slower twin. */
static void other_sizes_keep_one_launch_and_no_scratch(void **state)
{
    (void)state;
    static const Shape shapes[] = {
        {NULL, "matmul", "T=f16", "M=4096,K=4104,N=4104"},
        {NULL, "matmul", "T=f32", "M=1,K=60,N=4100"},
        {NULL, "softmax", "T=f16", "M=4097,N=50264"},
        {NULL, "layer_norm", "T=bf16", "M=1,N=4096"},
        {NULL, "attention", "T=f16 D=64", "H=3,S=1001,L=701"},
        {NULL, "cached_attention", "T=f16 D=64 length=701", "H=6,G=2,S=101,L=701"},
    };
    for (const Shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        json_t *call = call_of(shape, "");
        json_t *whole = call_of(shape, strstr(shape->name, "attention") ? "--config FILL=0"
                                                                        : "--config fill=0");
        assert_int_equal(count_launches(call), 1);
        assert_int_equal(json_integer_value(json_object_get(call, "scratch_bytes")), 0);
        if (!strstr(shape->name, "cached"))
            assert_true(json_equal(field_of(call, 0, "kernel"), field_of(whole, 0, "kernel")));
    }
}

static void chunks_of_a_product_still_copy_ahead(void **state)
{
    (void)state;
    static const char *const types[] = {"f16", "i8"};
    for (int i = 0; i < COUNT_OF(types); i++) {
        const char *source = "kernel k(x: T[8, K], w: T[8, K]) -> (y: f32[8, 8]) {\n"
                             "    y[i, j] = sum(k: x[i, k] * w[j, k])\n"
                             "}";
        output_of(KILN("gen", "-e", source, "--dtype", types[i], "-D", "K=20000", "--name", "k",
                       "-t", "cuda", "-o", "."));
        const char *kernel = strstr(get_file("k_cuda.cu"), "_chunks_kernel(");
        assert_non_null(kernel);
        assert_contains(kernel, "copy_async");
    }
}

/* Aligned, then ragged, then with no chunks at all. */
#define ROWS "M=2,N=1104", "M=3,N=531", "M=2,N=5"
#define COLUMNS "M=200,N=24", "M=77,N=133", "M=3,N=5"
#define PRODUCTS "M=20,K=264,N=40", "M=70,K=205,N=7", "M=2,K=200,N=136", "M=3,K=1031,N=5"
#define KEYS "H=2,S=1,L=200", "H=1,S=3,L=131", "H=1,S=3,L=2", "H=1,S=2,L=0"

static const char tiles[] = "chunk=64,block=64,tile_m=2,tile_n=2";

/* The first few always run, and the rest as a seeded sample. */
enum { ALWAYS = 4 };

static const KernelCase splits[] = {
    {NULL, "softmax", "T=f16", {ROWS, "M=1,N=9000"}, "chunk=8"},
    {NULL, "matmul", "T=f16", {PRODUCTS}, tiles},
    {SPLITS, "two_lengths", "", {"M=2,N=300,K=77", "M=1,N=0,K=500"}, "chunk=4"},
    {NULL, "cached_attention", "T=f16 D=16 length=150", {"H=6,G=1,S=2,L=333", "H=2,G=2,S=1,L=150"}},
    {NULL, "layer_norm", "T=f32", {ROWS}, "chunk=8"},
    {NULL, "log_softmax", "T=bf16 M=1 N=8200", {""}},
    {NULL, "reduce_argmax", "T=f32", {ROWS}, "chunk=1,fill=8"},
    {NULL, "reduce_any", "T=u8", {ROWS}, "chunk=8"},
    {NULL, "var_mean", "T=f64", {ROWS}, "chunk=8"},
    {SPLITS, "less_one", "", {ROWS}, "chunk=8"},
    {SPLITS, "normalise", "", {ROWS}, "chunk=8"},
    {SPLITS, "column_sums", "T=f16", {COLUMNS}},
    {SPLITS, "column_sums", "T=i32 N=3", {"M=9000"}},
    {SPLITS, "column_softmax", "T=f32", {COLUMNS}},
    {SPLITS, "column_argmin", "T=f32", {COLUMNS}},
    {NULL, "matmul", "T=f32", {PRODUCTS}, tiles},
    {NULL, "matmul", "T=bf16", {"M=9,K=1100,N=16", "M=5,K=2600,N=8"}, "fill=2,block=64"},
    {NULL, "matmul", "T=f16 K=256", {"M=9,N=16"}, tiles},
    {NULL, "matmul", "T=f16", {PRODUCTS}, "chunk=8,block=64,tile_m=2,tile_n=2,bulk=1"},
    {NULL, "bmm", "T=f16", {"B=2,M=9,K=264,N=16", "B=3,M=1,K=99,N=9"}, tiles},
    {NULL, "gated_linear", "T=f16", {PRODUCTS, "M=1,K=2100,N=3"}, tiles},
    {"tests/data/bytes.kiln", "rows", "A=u8 B=i8", {"M=9,N=12,K=1040", "M=9,N=7,K=801"}, tiles},
    {NULL, "linear_q4_0", "", {"M=11,N=21,NB=19", "M=2,N=3,NB=150"}, "chunk=4"},
    {NULL, "linear_q4_k", "", {"M=9,N=5,NB=14"}},
    {NULL, "attention", "T=f32 D=24", {KEYS}},
    {NULL, "causal_attention", "T=bf16 D=32", {KEYS}},
};

static void check_splits(const Device *device)
{
    Context *ctx = test_context();
    KernelCases cases = {0};
    for (int i = 0; i < COUNT_OF(splits); i++)
        if (i < ALWAYS || is_sampled(format_text(ctx, "%s %d", device_label(device), i), 8))
            PUSH(ctx, cases, splits[i]);
    Rig rig = {device, .has_no_fallback = device->kind == DEVICE_OPENCL};
    PUSH(ctx, rig.flags, "-DKILN_MAX_BLOCKS=3");
    assert_string_equal(check_kernels(ctx, &rig, cases), "");
}

static void splits_agree_with_the_interpreter(void **state)
{
    Device device = *devices_under_test(state).items[0];
    device.machine.arch = device.kind == DEVICE_SIM ? 90 : device.machine.arch;
    check_splits(device.kind == DEVICE_OPENCL ? scheduled_as_gpu(test_context(), &device, 256)
                                              : &device);
}

static Array output_of_call(Call call, const Device *device, const Kernel *kernel, bool is_in_place)
{
    Context *ctx = test_context();
    Arguments *arguments = arguments_new(ctx, kernel);
    arguments_set_size(ctx, arguments, "M", 2);
    arguments_set_size(ctx, arguments, "N", 1001);
    arguments_complete(ctx, arguments, (Setup){.fill = FILL_PLAIN, .seed = 3});
    Argument *y = arguments_find(arguments, "y");
    if (is_in_place)
        y->buffer = arguments_find(arguments, "x")->buffer;
    Resident *resident = resident_new(ctx, device, arguments);
    resident_upload(ctx, resident);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);
    return arguments_read(ctx, y);
}

static void the_bits_do_not_depend_on_the_grid_or_on_overlap(void **state)
{
    Context *ctx = test_context();
    static const KernelCase cases[] = {{NULL, "layer_norm", "", {0}, "chunk=8,block=32"},
                                       {SPLITS, "less_one", "", {0}, "chunk=8,block=32"}};
    const Device *device = devices_under_test(state).items[0];
    EntryPoints entries = {0};
    for (int i = 0; i < COUNT_OF(cases); i++)
        PUSH(ctx, entries, kernel_case_entry(ctx, &cases[i], i));
    const Loaded *usual = load_entries(ctx, device, entries);
    const Loaded *narrow =
        load_entries_with(ctx, device, entries, split_text(ctx, "-DKILN_MAX_BLOCKS=1", ' '));
    for (int i = 0; i < entries.count; i++) {
        const Kernel *kernel = entries.items[i].kernel;
        Array apart = output_of_call((Call){usual, i}, device, kernel, false);
        Array in_place = output_of_call((Call){narrow, i}, device, kernel, true);
        assert_memory_equal(apart.data, in_place.data, array_bytes(&apart));
    }
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_reductions_fill_the_device),
        cmocka_unit_test(column_sums_are_split_before_a_row_takes_them),
        cmocka_unit_test(other_sizes_keep_one_launch_and_no_scratch),
        cmocka_unit_test(chunks_of_a_product_still_copy_ahead),
        ON_DEVICE(splits_agree_with_the_interpreter, sim),
        ON_DEVICE(splits_agree_with_the_interpreter, opencl),
        ON_DEVICE(splits_agree_with_the_interpreter, cuda),
        ON_DEVICE(the_bits_do_not_depend_on_the_grid_or_on_overlap, sim),
        ON_DEVICE(the_bits_do_not_depend_on_the_grid_or_on_overlap, cuda),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
