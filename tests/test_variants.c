/* Every variant of a pointwise kernel on every device: at each length to past twice the largest
 * tile and around each larger boundary, unaligned, in place, and between guard pages. */
#include "support/devices.h"

#include <string.h>

#include "lang/lang.h"
#include "schedule/schedule.h"
#include "support/language.h"

/* Two element sizes, so that one compile covers plain and narrowing loads and stores. */
static const char source[] = "kernel mix(a: f32[N], b: bf16[N]) -> (y: f32[N], z: bf16[N]) {\n"
                             "    y[i] = a[i] - 2 * b[i]\n"
                             "    z[i] = b[i] + 1\n"
                             "}\n";
enum { A, B, Y, Z };

/* Small integers, which bf16 holds exactly, with a period that no tile divides. */
static double b_at(int64_t i)
{
    return (double)(i % 251);
}

static const struct Placement {
    const char *name;
    Setup setup;
    bool is_in_place;
} placements[] = {
    {"ending at a guard page", {GUARD_PAGE_AFTER, .poison = true}},
    {"starting at a guard page", {GUARD_PAGE_BEFORE, .poison = true}},
    {"unaligned and in place", {GUARD_BYTES, .misalign = 1}, true},
};

typedef struct Sweep {
    const Device *device;
    const Kernel *kernel;
    Configs variants;
    const Loaded *loaded;
} Sweep;

static Arguments *arguments_for(Context *ctx, const Kernel *kernel, int64_t length, Setup setup)
{
    Array *a = NEW(ctx, Array), *b = NEW(ctx, Array);
    *a = array_new(ctx, TYPE_F32, 1, &length);
    *b = array_new(ctx, TYPE_BF16, 1, &length);
    for (int64_t i = 0; i < length; i++) {
        element_set(a->data, TYPE_F32, i, (Value){.real = (double)i});
        element_set(b->data, TYPE_BF16, i, (Value){.real = b_at(i)});
    }
    Arguments *arguments = arguments_new(ctx, kernel);
    arguments_give(ctx, arguments, "a", a);
    arguments_give(ctx, arguments, "b", b);
    arguments_complete(ctx, arguments, setup);
    return arguments;
}

static Array expected_output(Context *ctx, int output, int64_t length)
{
    Array array = array_new(ctx, output == Y ? TYPE_F32 : TYPE_BF16, 1, &length);
    for (int64_t i = 0; i < length; i++)
        element_set(array.data, array.type, i,
                    (Value){.real = output == Y ? (double)i - 2 * b_at(i) : b_at(i) + 1});
    return array;
}

static bool holds(const Argument *argument, const Array *array)
{
    size_t bytes = array_bytes(array);
    return bytes == 0 || memcmp(argument->buffer.data, array->data, bytes) == 0;
}

static void check_length(Context *ctx, const Sweep *sweep, int64_t length,
                         const struct Placement *placement)
{
    Arguments *arguments = arguments_for(ctx, sweep->kernel, length, placement->setup);
    if (placement->is_in_place) {
        arguments->params[Y].buffer = arguments->params[A].buffer;
        arguments->params[Z].buffer = arguments->params[B].buffer;
    }
    const Arguments *original = arguments_copy(ctx, arguments, (Setup){0});
    Array y = expected_output(ctx, Y, length), z = expected_output(ctx, Z, length);
    Resident *resident = resident_new(ctx, sweep->device, arguments);
    for (int i = 0; i < sweep->variants.count; i++) {
        arguments_restore(arguments, original);
        resident_upload(ctx, resident);
        call_run(ctx, (Call){sweep->loaded, i}, resident);
        resident_download(ctx, resident);
        const char *fault = !holds(&arguments->params[Y], &y)   ? "y is wrong"
                            : !holds(&arguments->params[Z], &z) ? "z is wrong"
                                                                : arguments_damage(ctx, arguments);
        if (fault)
            fail(ctx, NOWHERE, "%s: %s, %s, length %d, %s", fault, device_label(sweep->device),
                 config_text(ctx, sweep->variants.items[i]), (int)length, placement->name);
    }
}

/* The most elements that one worker, and one program, of any variant takes at a time. */
static void find_spans(const Sweep *sweep, int64_t *tile, int64_t *program)
{
    *tile = *program = 0;
    EACH (variant, sweep->variants) {
        int64_t held = config_get(*variant, "width", 1) * config_get(*variant, "tiles", 1);
        int64_t span = config_get(*variant, "block", 1);
        span *= sweep->device->kind == DEVICE_CPU ? 1 : held;
        *tile = held > *tile ? held : *tile;
        *program = span > *program ? span : *program;
    }
}

static void sweep_device(Context *ctx, void *data)
{
    Sweep *sweep = data;
    Source file = {"mix.kiln", source, sizeof source - 1};
    sweep->kernel = request_instantiate(ctx, &(Request){module_load(ctx, &file), "mix"});
    sweep->variants = nearest_variants(ctx, sweep->kernel, &sweep->device->machine);
    EntryPoints entries = {0};
    EACH (variant, sweep->variants) {
        const char *name = format_text(ctx, "variant%d", entries.count);
        PUSH(ctx, entries, (EntryPoint){sweep->kernel, name, .config = *variant});
    }
    sweep->loaded = load_entries(ctx, sweep->device, entries);

    int64_t tile, program;
    find_spans(sweep, &tile, &program);
    if (sweep->variants.count < 2 || tile < 2)
        fail(ctx, NOWHERE, "%s offers no choice of tiles", device_label(sweep->device));
    for (int64_t length = 0; length <= 2 * tile + 1; length++)
        for (int i = 0; i < COUNT_OF(placements); i++)
            check_length(ctx, sweep, length, &placements[i]);
    int turn = 0;
    for (int64_t boundary = 4 * tile; boundary <= 2 * program; boundary *= 2, turn++)
        for (int i = 0; i < COUNT_OF(placements); i++)
            check_length(ctx, sweep, boundary + i - 1,
                         &placements[(i + turn) % COUNT_OF(placements)]);
}

static void every_variant_is_right_at_every_length(void **state)
{
    Devices devices = devices_under_test(state);
    EACH (device, devices)
        context_scoped(test_context(), sweep_device, &(Sweep){*device});
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {ON_EVERY_DEVICE(every_variant_is_right_at_every_length)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
