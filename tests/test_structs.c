/* Tensors of structs in generated code, against the same structs as the C compiler lays them out.
 */
#include "support/devices.h"
#include "support/language.h"

#include <string.h>

enum { COUNT = 77 };

/* It has padding inside and at its end, and `v` starts half-way through 16 bytes. */
typedef struct Item {
    uint8_t tag;
    int16_t scale;
    int8_t q[3];
    float v[8];
    int32_t total;
    uint8_t flag;
} Item;

_Static_assert(sizeof(Item) % 16 == 0, "CUDA's wide loads must be worth trying");

static const char source[] =
    "struct Item { tag: u8, scale: i16, q: i8[3], v: f32[8], total: i32, flag: bool }\n"
    "fn weight(item: Item, k) = item.scale * item.q[k % 3]\n"
    "kernel update(old: Item[N], inout new: Item[N]) -> (y: f32[N, 8]) {\n"
    "    y[n, k] = old[n].v[k] + weight(old[n], k)\n"
    "    new[n].v[k] = 2 * old[n].v[k]\n"
    "    new[n].total += old[n].tag\n"
    "    new[n].flag = old[n].scale > 0\n"
    "}\n";

static void fill(Item *items, int seed)
{
    memset(items, 0x5a, COUNT * sizeof *items);
    for (int n = 0; n < COUNT; n++) {
        items[n].tag = (uint8_t)(3 * n + seed);
        items[n].scale = (int16_t)(10 * n - 300 + seed);
        items[n].total = 1000 * n;
        items[n].flag = 0;
        for (int k = 0; k < 3; k++)
            items[n].q[k] = (int8_t)(n - 20 * k);
        for (int k = 0; k < 8; k++)
            items[n].v[k] = (float)(8 * n + k + seed) / 2;
    }
}

/* The tensors start `shift` bytes past a multiple of 64. */
static void check_update(Context *ctx, const Device *device, Call call, const Kernel *kernel,
                         int shift)
{
    Arguments *arguments = arguments_new(ctx, kernel);
    arguments_set_size(ctx, arguments, "N", COUNT);
    arguments_complete(ctx, arguments, (Setup){GUARD_BYTES, shift, .fill = FILL_PLAIN});
    Item old[COUNT], new[COUNT];
    float y[COUNT][8];
    fill(old, 1);
    fill(new, 2);
    memcpy(arguments->params[0].buffer.data, old, sizeof old);
    memcpy(arguments->params[1].buffer.data, new, sizeof new);
    Resident *resident = resident_new(ctx, device, arguments);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);

    for (int n = 0; n < COUNT; n++) {
        for (int k = 0; k < 8; k++) {
            y[n][k] = old[n].v[k] + (float)(old[n].scale * old[n].q[k % 3]);
            new[n].v[k] = 2 * old[n].v[k];
        }
        new[n].total += old[n].tag;
        new[n].flag = old[n].scale > 0;
    }
    assert_memory_equal(arguments->params[1].buffer.data, new, sizeof new);
    assert_memory_equal(arguments->params[2].buffer.data, y, sizeof y);
}

static void fields_are_where_c_puts_them(void **state)
{
    Context *ctx = test_context();
    EntryPoint entry = {instantiate_text(ctx, source, ""), "update"};
    Devices devices = devices_under_test(state);
    EACH (device, devices) {
        Call call = {load_entries(ctx, *device, (EntryPoints){&entry, 1, 1})};
        check_update(ctx, *device, call, entry.kernel, 0);
        check_update(ctx, *device, call, entry.kernel, 4);
    }
}

static void the_header_shows_the_layout(void **state)
{
    (void)state;
    output_of(KILN("gen", "-e", source, "-t", "c,opencl", "-o", "."));
    const char *header = get_file("update.h");
    assert_contains(header, "int update(const void *old, void *new_, float *y, int64_t N);");
    assert_contains(header, "old   in     Item[N]\n");
    assert_contains(header, "struct Item has 48 bytes and an alignment of 4.");
    assert_contains(header, "  4  q: i8[3]\n *        8  v: f32[8]\n");
    assert_contains(get_file("update_cl.h"), "offset of a tensor of these is in bytes");
}

static void too_many_structs_are_refused(void **state)
{
    (void)state;
    output_of(KILN("gen", "-e", source, "--isa", "portable", "-o", "."));
    put_file("main.c", "#include \"update.c\"\n"
                       "int main(void)\n"
                       "{\n"
                       "    const int64_t most = (INT64_C(1) << 62) / 48;\n"
                       "    return update(0, 0, 0, most + 1) != KILN_BAD_ARGUMENT ||\n"
                       "           update(0, 0, 0, 0) != KILN_OK;\n"
                       "}\n");
    output_of(CAPTURE("cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "main.c", "-o", "main"));
    output_of(CAPTURE("./main"));
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_header_shows_the_layout),
        cmocka_unit_test(too_many_structs_are_refused),
        ON_EVERY_DEVICE(fields_are_where_c_puts_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
