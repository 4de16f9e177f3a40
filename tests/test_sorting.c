/* The catalogue's sort and topk, against the C library's qsort. */
#include "support/kernel_checks.h"

#include <math.h>
#include <stdlib.h>

#include "tensor/array_file.h"

typedef struct Entry {
    double value;
    int64_t position;
} Entry;

static int compare_values(double a, double b)
{
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

static int ascending(const void *first, const void *second)
{
    const Entry *a = first, *b = second;
    int order = compare_values(a->value, b->value);
    return order ? order : (int)(a->position - b->position);
}

static int descending(const void *first, const void *second)
{
    const Entry *a = first, *b = second;
    int order = compare_values(b->value, a->value);
    return order ? order : (int)(a->position - b->position);
}

/* Many ties; and in floats, both zeros, the infinities and NaN. */
static Array rows_with_ties(Type type, int64_t length)
{
    static const double rare[] = {NAN, INFINITY, -INFINITY, -0.0, 0.0};
    Array x = array_new(test_context(), TYPE_F64, 2, (int64_t[]){2, length});
    double *values = x.data;
    for (int64_t i = 0; i < array_count(&x); i++) {
        uint64_t bits = hash_word(test_seed(), (uint64_t)i + 1) >> 20;
        values[i] = (double)(bits % 255) - 127;
        if (type_is_float(type))
            values[i] = bits % 31 < COUNT_OF(rare) ? rare[bits % 31] : values[i] / 7;
    }
    return array_convert(test_context(), &x, type);
}

/* `count` is topk's K, or negative for sort. */
static void check_order(Type type, int64_t length, int64_t count)
{
    Context *ctx = test_context();
    Array x = rows_with_ties(type, length);
    arrays_save(ctx, "x.npy", (Arrays){&x, 1, 1});
    output_of(KILN("run", count < 0 ? "sort" : "topk", "x.npy", "-t", "interp", "-o", "y.npz",
                   count < 0 ? NULL : "-D", format_text(ctx, "K=%d", (int)count)));
    Array values = array_load(ctx, "y.npz:values", NULL), ids = array_load(ctx, "y.npz:ids", NULL);
    int64_t given = count < 0 ? length : count;
    assert_int_equal(array_count(&ids), 2 * given);
    Entry *row = NEW_ARRAY(ctx, Entry, length);
    for (int64_t r = 0; r < 2; r++) {
        for (int64_t j = 0; j < length; j++)
            row[j] = (Entry){array_number(&x, r * length + j), j};
        qsort(row, (size_t)length, sizeof *row, count < 0 ? ascending : descending);
        for (int64_t k = 0; k < given; k++) {
            assert_int_equal(array_number(&ids, r * given + k), row[k].position);
            assert_int_equal(compare_values(array_number(&values, r * given + k), row[k].value), 0);
        }
    }
}

/* Up to 128 positions are picked one at a time, and more are sorted by digits. */
static void the_order_is_that_of_a_stable_sort(void **state)
{
    (void)state;
    static const Type types[] = {TYPE_F32, TYPE_F64, TYPE_BF16, TYPE_I8, TYPE_I64};
    static const int64_t sizes[][2] = {{1, -1}, {128, -1}, {129, -1},  {5, 0},
                                       {5, 5},  {1000, 3}, {200, 129}, {190, 3}};
    for (int t = 0; t < COUNT_OF(types); t++)
        for (int s = 0; s < COUNT_OF(sizes); s++)
            check_order(types[t], sizes[s][0], sizes[s][1]);
}

static void they_agree_with_the_interpreter(void **state)
{
    static const KernelCase sorts[] = {
        {NULL, "sort", "", {"M=2,N=0", "M=3,N=19", "M=2,N=300"}},
        {NULL, "topk", "T=f16", {"M=3,N=8,K=2", "M=2,N=700,K=5", "M=1,N=200,K=130"}},
    };
    Devices devices = devices_under_test(state);
    KernelCases cases = {(KernelCase *)sorts, COUNT_OF(sorts), COUNT_OF(sorts)};
    EACH (device, devices)
        assert_string_equal(check_kernels(test_context(), &(Rig){*device}, cases), "");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_order_is_that_of_a_stable_sort),
        ON_EVERY_DEVICE(they_agree_with_the_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
