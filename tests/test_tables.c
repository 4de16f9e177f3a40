/* `const` tables in generated code: their values on every device, their names, and their text. */
#include "support/devices.h"
#include "support/language.h"

#include <math.h>
#include <string.h>

/* Subscripts run from -MARGIN, and end as far past a table. */
enum { MARGIN = 5 };

/* Lengths that fill one, two and four vectors of some section, or more; and one that OpenCL takes
 * as a buffer. */
static const struct Sample {
    Type type;
    int length;
} samples[] = {
    {TYPE_F32, 5},  {TYPE_F32, 30}, {TYPE_F32, 64},   {TYPE_F32, 70}, {TYPE_I8, 16},
    {TYPE_U8, 256}, {TYPE_F16, 9},  {TYPE_BF16, 70},  {TYPE_BOOL, 7}, {TYPE_U32, 12},
    {TYPE_I64, 9},  {TYPE_F64, 9},  {TYPE_I16, 4200},
};

/* Exact in the type, and 0 outside the table. */
static double entry_at(struct Sample sample, int64_t at)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY};
    if (at < 0 || at >= sample.length)
        return 0;
    if (sample.type == TYPE_BOOL)
        return at % 3 != 1;
    double number = (double)((at * 37 + 11) % 251 - (type_info[sample.type].is_signed ? 125 : 0));
    if (!type_is_float(sample.type))
        return number;
    return at >= 1 && at <= COUNT_OF(specials) ? specials[at - 1] : number / 4;
}

/* Every table has the same name. A statement reads it, and so does a function. */
static const char *sample_source(Context *ctx, struct Sample sample)
{
    Names entries = {0};
    for (int at = 0; at < sample.length; at++) {
        double entry = entry_at(sample, at);
        PUSH(ctx, entries,
             sample.type == TYPE_BOOL ? entry ? "true" : "false" : format_text(ctx, "%g", entry));
    }
    const char *type = type_name(sample.type);
    return format_text(ctx,
                       "const TABLE: %s[%d] = [%s]\n"
                       "fn mirrored(q) { last = %d; return TABLE[last - q] }\n"
                       "kernel look(q: i32[N]) -> (y: %s[N], z: %s[N]) {\n"
                       "    y[i] = TABLE[q[i]]; z[i] = mirrored(q[i])\n"
                       "}\n",
                       type, sample.length, join_names(ctx, entries, ", "), sample.length - 1, type,
                       type);
}

static Arguments *run_on(Context *ctx, const Device *device, Call call, const Kernel *kernel,
                         const Array *q)
{
    Arguments *arguments = arguments_new(ctx, kernel);
    arguments_give(ctx, arguments, "q", q);
    arguments_complete(ctx, arguments, (Setup){GUARD_BYTES, .poison = true});
    Resident *resident = resident_new(ctx, device, arguments);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);
    return arguments;
}

/* The last two are far outside. */
static Array subscripts_for(Context *ctx, int length)
{
    int64_t count = length + 2 * MARGIN + 2;
    Array q = array_new(ctx, TYPE_I32, 1, &count);
    int32_t *items = q.data;
    for (int i = 0; i < count - 2; i++)
        items[i] = i - MARGIN;
    items[count - 2] = 1 << 30;
    items[count - 1] = -(1 << 30);
    return q;
}

static void expect_element(const Device *device, const Array *array, int64_t at, double expected,
                           const char *what)
{
    double found = array_number(array, at);
    if (found != expected && !(isnan(found) && isnan(expected)))
        fail_test("%s on %s: %s[%lld] is %g, not %g", what, device_label(device), array->name,
                  (long long)at, found, expected);
}

static void check_sample(Context *ctx, const Device *device, Call call, EntryPoint entry)
{
    struct Sample sample = samples[call.entry];
    Array q = subscripts_for(ctx, sample.length);
    Arguments *arguments = run_on(ctx, device, call, entry.kernel, &q);
    Array y = arguments_read(ctx, &arguments->params[1]);
    Array z = arguments_read(ctx, &arguments->params[2]);
    for (int64_t i = 0; i < q.dims[0]; i++) {
        int64_t at = (int64_t)array_number(&q, i);
        expect_element(device, &y, i, entry_at(sample, at), entry.name);
        expect_element(device, &z, i, entry_at(sample, sample.length - 1 - at), entry.name);
    }
}

/* Two subscripts that stray one at a time; a loop that only some lanes go on with; a table that is
 * read along its rows; and a range that the host works out from it. */
static const char grid_source[] =
    "const GRID: i32[3, 5] = [[1, 2, 3, 4, 5], [11, 12, 13, 14, 15], [21, 22, 23, 24, 25]]\n"
    "fn first_few(n) { total = 0; for k < n & 3 { total += GRID[k, 4] }; return total }\n"
    "kernel look(q: i32[N]) -> (y: i32[N], z: i32[N], rows: i32[N, 5], few: i32[N]) {\n"
    "    few[i < first_few(N)] = 7\n"
    "    y[i] = GRID[q[i] // 7, q[i] % 7 - 1]\n"
    "    z[i] = first_few(q[i])\n"
    "    rows[i, j] = GRID[i % 3, j]\n"
    "}\n";

static void check_grid(Context *ctx, const Device *device, Call call, EntryPoint entry)
{
    static const int sums[] = {0, 5, 20, 45};
    Array q = subscripts_for(ctx, 21);
    Arguments *arguments = run_on(ctx, device, call, entry.kernel, &q);
    Array y = arguments_read(ctx, &arguments->params[1]);
    Array z = arguments_read(ctx, &arguments->params[2]);
    Array rows = arguments_read(ctx, &arguments->params[3]);
    Array few = arguments_read(ctx, &arguments->params[4]);
    for (int i = 0; i < sums[q.dims[0] & 3]; i++)
        expect_element(device, &few, i, 7, entry.name);
    assert_true(array_number(&few, sums[q.dims[0] & 3]) != 7);
    for (int i = 0; i < q.dims[0]; i++) {
        int at = (int)array_number(&q, i);
        bool is_inside = at >= 0 && at < 21 && at % 7 >= 1 && at % 7 <= 5;
        int entry_there = is_inside ? at / 7 * 10 + at % 7 : 0;
        expect_element(device, &y, i, entry_there, entry.name);
        expect_element(device, &z, i, sums[at & 3], entry.name);
        for (int j = 0; j < 5; j++)
            expect_element(device, &rows, 5 * i + j, i % 3 * 10 + j + 1, entry.name);
    }
}

static void tables_give_their_entries_or_zero(void **state)
{
    Context *ctx = test_context();
    EntryPoints entries = {0};
    for (int i = 0; i < COUNT_OF(samples); i++)
        PUSH(ctx, entries,
             (EntryPoint){
                 instantiate_text(ctx, sample_source(ctx, samples[i]), ""),
                 format_text(ctx, "look_%s_%d", type_name(samples[i].type), samples[i].length)});
    EntryPoint grid = {instantiate_text(ctx, grid_source, ""), "look_in_grid"};
    PUSH(ctx, entries, grid);
    Devices devices = devices_under_test(state);
    EACH (device, devices) {
        const Loaded *loaded = load_entries(ctx, *device, entries);
        for (int i = 0; i < COUNT_OF(samples); i++)
            if (samples[i].type != TYPE_F64 || (*device)->has_f64)
                check_sample(ctx, *device, (Call){loaded, i}, entries.items[i]);
        check_grid(ctx, *device, (Call){loaded, COUNT_OF(samples)}, grid);
    }
}

static const char shared_source[] =
    "const TAPS = [0.25, 0.5, 0.25]\n"
    "const LEVELS: i8[16] = [-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7]\n"
    "const gamma = [1.5, 2.5]\n"
    "const FILE: u16[2] = [1, 2]\n"
    "kernel pick(q: u8[N], x: T[N]) -> (y: T[N]) {\n"
    "    y[i] = x[i] * TAPS[q[i]] + LEVELS[q[i] & 15] + gamma[q[i]] + FILE[q[i]]\n"
    "}\n"
    "export one = pick\n"
    "export again = pick with N = 64\n"
    "export wide = pick with T = f64\n";

static void each_table_is_printed_once_under_its_name(void **state)
{
    (void)state;
    put_file("set.kiln", shared_source);
    output_of(KILN("gen", "set.kiln", "-t", "c,cuda,opencl", "-o", "."));
    const char *c = get_file("set.c");
    assert_int_equal(occurrences(c, "KILN_STATIC const float TAPS["), 1);
    assert_int_equal(
        occurrences(c, "KILN_STATIC const double TAPS_f64[3] = {\n    0.25, 0.5, 0.25,\n"), 1);
    assert_int_equal(occurrences(c, "KILN_STATIC const int8_t LEVELS[16] = {\n    -8, -7, -6,"), 1);
    assert_contains(c, "KILN_STATIC const float gamma_table[");
    assert_int_equal(occurrences(get_file("set_cuda.cu"), " const int8_t LEVELS[16] = {"), 1);
    const char *program = get_file("set.cl");
    assert_int_equal(occurrences(program, "__constant char LEVELS[16] = {"), 1);
    assert_contains(strstr(program, "#ifdef cl_khr_fp64"), "__constant double TAPS_f64[3]");
    output_of(CAPTURE("cc", "-std=c99", "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror",
                      "-include", "stdio.h", "-fsyntax-only", "set.c"));
}

static void a_small_table_is_looked_up_by_a_shuffle(void **state)
{
    (void)state;
    static const char *const shuffles[][2] = {{"avx512", "_mm512_permutexvar_epi32("},
                                              {"avx2", "_mm256_permutevar8x32_epi32("},
                                              {"neon", "vqtbl1q_s8("}};
    put_file("small.kiln", sample_source(test_context(), (struct Sample){TYPE_I8, 16}));
    for (int i = 0; i < COUNT_OF(shuffles); i++) {
        output_of(KILN("gen", "small.kiln", "--isa", shuffles[i][0], "-o", "."));
        assert_contains(get_file("look.c"), shuffles[i][1]);
        assert_lacks(get_file("look.c"), "gather");
        assert_lacks(get_file("look.c"), "load_indexed");
    }
}

/* The shift's count is an index, which makes the subscript i64. */
static void a_lookup_by_nibbles_keeps_to_32_bits(void **state)
{
    (void)state;
    put_file("nibble.kiln", "const SQUARES[n < 16]: u8 = n * n\n"
                            "kernel nibble(q: u8[N]) -> (y: u8[2, N]) {\n"
                            "    y[h, i] = SQUARES[(q[i] >> 4 * h) & 15]\n"
                            "}\n");
    output_of(KILN("gen", "nibble.kiln", "--isa", "avx2", "-o", "."));
    assert_lacks(get_file("nibble.c"), "i64x8");
    const char *text = output_of(KILN("run", "nibble.kiln", "[33,250,7]"));
    assert_contains(text, "[1, 100, 49]");
    assert_contains(text, "[4, 225, 0]");
}

static void opencl_takes_a_large_table_as_a_buffer(void **state)
{
    (void)state;
    put_file("ramp.kiln", "const RAMP[n < 20000] = n / 8\n"
                          "kernel ramp(q: i32[N]) -> (y: f32[N]) { y[i] = RAMP[q[i]] }\n");
    output_of(KILN("gen", "ramp.kiln", "-t", "opencl", "-o", "."));
    assert_lacks(get_file("ramp.cl"), "__constant");
    assert_contains(get_file("ramp.cl"), "__global const float *restrict RAMP");
    assert_contains(get_file("ramp_cl.c"), "[20000] = {\n    0.0f, 0.125f, 0.25f,");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_table_is_printed_once_under_its_name),
        cmocka_unit_test(a_small_table_is_looked_up_by_a_shuffle),
        cmocka_unit_test(a_lookup_by_nibbles_keeps_to_32_bits),
        cmocka_unit_test(opencl_takes_a_large_table_as_a_buffer),
        ON_EVERY_DEVICE(tables_give_their_entries_or_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
