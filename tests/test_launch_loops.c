/* Loops around launches, on every device, against the same loops written in C. */
#include "support/devices.h"
#include "support/language.h"

#include <string.h>

/* Enough for several programs on any device, and no multiple of a vector. */
enum { LENGTH = 20011 };

/* Each turn reads what other programs wrote in the last, so none of these fits one launch. */
static const char *const sources[] = {
    "kernel nested(inout h: i32[N], n: i32) {\n"
    "    for a < n {\n"
    "        for b < a {\n"
    "            t[i < N] = h[(i + 1) % N] + b\n"
    "            h[i < minimum(6000 * a, N)] = t[i]\n"
    "        }\n"
    "        u[i < N] = h[N - 1 - i]\n"
    "        h[i] = u[i] + a\n"
    "    }\n"
    "}\n",

    /* The turn moves a load off its alignment, and the second loop has the first one's text. */
    "kernel twice(inout h: i32[N], n: i32) {\n"
    "    for a < n { t[i < N] = h[N - 1 - i] + a; h[i < N - a] = t[i + a] }\n"
    "    for a < n - 1 { u[i < N] = h[N - 1 - i] + a; h[i < N - a] = u[i + a] }\n"
    "}\n",
};

static void expect_nested(int32_t *h, int32_t *t, int n)
{
    for (int a = 0; a < n; a++) {
        for (int b = 0; b < a; b++) {
            for (int i = 0; i < LENGTH; i++)
                t[i] = h[(i + 1) % LENGTH] + b;
            for (int i = 0; i < LENGTH && i < 6000 * a; i++)
                h[i] = t[i];
        }
        for (int i = 0; i < LENGTH; i++)
            t[i] = h[LENGTH - 1 - i] + a;
        memcpy(h, t, LENGTH * sizeof *h);
    }
}

static void expect_twice(int32_t *h, int32_t *t, int n)
{
    for (int turns = n; turns >= n - 1; turns--) {
        for (int a = 0; a < turns; a++) {
            for (int i = 0; i < LENGTH; i++)
                t[i] = h[LENGTH - 1 - i] + a;
            for (int i = 0; i < LENGTH - a; i++)
                h[i] = t[i + a];
        }
    }
}

static void check_call(Context *ctx, const Device *device, Call call, const Kernel *kernel, int n)
{
    Array h = array_new(ctx, TYPE_I32, 1, (int64_t[]){LENGTH});
    int32_t *expected = h.data;
    for (int i = 0; i < LENGTH; i++)
        expected[i] = 7 * i;
    Arguments *arguments = arguments_new(ctx, kernel);
    arguments_give(ctx, arguments, "h", &h);
    arguments_give(ctx, arguments, "n", &(Array){.type = TYPE_I32, .data = &n});
    arguments_complete(ctx, arguments, (Setup){GUARD_BYTES});
    Resident *resident = resident_new(ctx, device, arguments);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);

    (call.entry ? expect_twice : expect_nested)(expected, NEW_ARRAY(ctx, int32_t, LENGTH), n);
    if (memcmp(arguments->params[0].buffer.data, expected, array_bytes(&h)) != 0)
        fail_test("%s is wrong on %s with n = %d", kernel->name, device_label(device), n);
    assert_null(arguments_damage(ctx, arguments));
}

static void every_turn_runs_in_order(void **state)
{
    static const int counts[] = {-1, 0, 1, 4};
    Context *ctx = test_context();
    EntryPoints entries = {0};
    for (int i = 0; i < COUNT_OF(sources); i++) {
        const Kernel *kernel = instantiate_text(ctx, sources[i], "");
        PUSH(ctx, entries, (EntryPoint){kernel, kernel->name});
    }
    Devices devices = devices_under_test(state);
    EACH (device, devices) {
        const Loaded *loaded = load_entries(ctx, *device, entries);
        for (int entry = 0; entry < entries.count; entry++)
            for (int i = 0; i < COUNT_OF(counts); i++)
                check_call(ctx, *device, (Call){loaded, entry, .threads = 2},
                           entries.items[entry].kernel, counts[i]);
    }
}

static void the_loop_stage_shows_the_loops(void **state)
{
    (void)state;
    const char *text = output_of(KILN("show", "-e", sources[0], "--stage", "loop"));
    assert_contains(text, "    for a < ");
    assert_contains(text, "        for b < a {\n            launch ");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_loop_stage_shows_the_loops),
        ON_EVERY_DEVICE(every_turn_runs_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
