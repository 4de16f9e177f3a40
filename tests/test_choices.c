/* Which variant generated code runs, given imported records of devices that are not here. */
#include "support/devices.h"
#include "support/records.h"

#include <stdio.h>

#include "tune/choices.h"

/* Its result tells which variant ran. */
static const char marker[] = "kernel mark() -> (y: i64[N]) {\n"
                             "    tune B in {1, 2, 3, 4, 5}\n"
                             "    grid p < N {\n"
                             "        view part = y[p :+ 1]\n"
                             "        part[i] = B\n"
                             "    }\n"
                             "}\n";

typedef struct Fleet {
    const Device *device;
    Text lines;
    const char *own, *sibling, *cousin, *stranger; /* keys */
} Fleet;

static Fleet fleet_around(void **state)
{
    Context *ctx = test_context();
    Devices devices = devices_under_test(state);
    const Device *device = devices.items[devices.count - 1];
    const char *family = device->key.family;
    return (Fleet){device,
                   {ctx},
                   device->key.key,
                   format_text(ctx, "%s/9001", family),
                   format_text(ctx, "%s/9002", family),
                   "Elsewhere/1/1"};
}

static void add_record(Fleet *fleet, const char *key, int size, int variant, double median,
                       const char *stage)
{
    Context *ctx = test_context();
    const Machine *machine = &fleet->device->machine;
    text_add(&fleet->lines, record_line((Record){
                                format_text(ctx, "B=%d", variant), median, stage, .kernel = "mark",
                                .bindings = "", .target = target_names[machine->target],
                                .isa = machine->target == TARGET_C ? isa_names[machine->isa] : "",
                                .key = key, .sizes = format_text(ctx, "{\"N\":%d}", size)}));
}

static void import_fleet(const Fleet *fleet, const char *database)
{
    put_file("fleet.jsonl", text_string(&fleet->lines));
    remove(database);
    output_of(KILN("db", "import", "fleet.jsonl", "--db", database));
}

/* `expected` has pairs of a size and the variant for it, up to a size of 0. */
static void assert_runs(const Fleet *fleet, const char *wanted, const int *expected)
{
    Context *ctx = test_context();
    const Device *device = fleet->device;
    static const Source source = {"marker", marker, sizeof marker - 1};
    Request request = {module_load(ctx, &source), "mark"};
    const Kernel *kernel = request_instantiate(ctx, &request);
    import_fleet(fleet, "fleet.db");
    Tuning tuning = {"fleet.db", wanted, 1U << device->machine.target};
    EntryPoint entry = {kernel, "mark", .choices = choices_find(ctx, &tuning, &request, kernel)};
    Binary *binary = binary_new(ctx, device, (FileSet){.entries = {&entry, 1, 1}});
    binaries_build(ctx, &binary, 1, 1);
    Call call = {binary_load(ctx, binary)};
    for (; expected[0]; expected += 2) {
        Arguments *arguments = arguments_new(ctx, kernel);
        arguments_set_size(ctx, arguments, "N", expected[0]);
        arguments_complete(ctx, arguments, (Setup){0});
        Resident *resident = resident_new(ctx, device, arguments);
        call_run(ctx, call, resident);
        resident_download(ctx, resident);
        assert_int_equal(element_get(arguments->params[0].buffer.data, TYPE_I64, 0).integer,
                         expected[1]);

        Choice asked = {device->key, device->machine,
                        config_with(ctx, (Config){0}, "N", expected[0])};
        const Choice *benched = choices_nearest(entry.choices, &asked);
        assert_int_equal(benched ? config_get(benched->config, "B", 0) : 1, expected[1]);
    }
}

#define ASSERT_RUNS(fleet, wanted, ...) assert_runs(fleet, wanted, (const int[]){__VA_ARGS__, 0})

/* Each relative has a winner that is poor on the other, and variant 4 is good on both. */
static void add_relatives(Fleet *fleet)
{
    add_record(fleet, fleet->stranger, 100, 5, 1, "winner");
    add_record(fleet, fleet->sibling, 100, 2, 100, "winner");
    add_record(fleet, fleet->sibling, 100, 4, 110, "final");
    add_record(fleet, fleet->sibling, 100, 3, 300, "search");
    add_record(fleet, fleet->cousin, 100, 3, 10, "winner");
    add_record(fleet, fleet->cousin, 100, 4, 11, "final");
    add_record(fleet, fleet->cousin, 100, 2, 30, "search");
}

static void its_own_winner_at_the_nearest_size(void **state)
{
    Fleet fleet = fleet_around(state);
    add_relatives(&fleet);
    add_record(&fleet, fleet.own, 10, 2, 50, "winner");
    add_record(&fleet, fleet.own, 10, 5, 49, "final");
    add_record(&fleet, fleet.own, 1000, 3, 50, "winner");
    ASSERT_RUNS(&fleet, NULL, 1, 2, 99, 2, 101, 3, 3000, 3);
}

static void else_the_best_across_its_family(void **state)
{
    Fleet fleet = fleet_around(state);
    add_relatives(&fleet);
    add_record(&fleet, fleet.cousin, 2000, 5, 50, "winner");
    ASSERT_RUNS(&fleet, NULL, 100, 4, 1500, 5);
}

static void else_the_default(void **state)
{
    Fleet fleet = fleet_around(state);
    add_record(&fleet, fleet.stranger, 100, 5, 1, "winner");
    ASSERT_RUNS(&fleet, NULL, 100, 1);
}

static void device_narrows_the_records(void **state)
{
    Fleet fleet = fleet_around(state);
    add_relatives(&fleet);
    add_record(&fleet, fleet.own, 100, 5, 50, "winner");
    ASSERT_RUNS(&fleet, "9002", 100, 3);
}

static const char *family_of(const char *key)
{
    return device_key_of_cpu(test_context(), key).family;
}

/* Models 85 and 143 are Xeons, 92 is an Atom and 158 a Core. */
static void a_family_is_narrower_than_the_makers(void **state)
{
    (void)state;
    assert_string_equal(family_of("GenuineIntel/6/85"), family_of("GenuineIntel/6/143"));
    assert_string_not_equal(family_of("GenuineIntel/6/85"), family_of("GenuineIntel/6/92"));
    assert_string_not_equal(family_of("GenuineIntel/6/85"), family_of("GenuineIntel/6/158"));
    assert_string_equal(family_of("AuthenticAMD/25/17"), "AuthenticAMD/25");

    need_tool("qemu-x86_64");
    put_file("mark.kiln", marker);
    PUT_RECORDS("xeon.jsonl", {"B=2", 9, "winner", .kernel = "mark", .bindings = "",
                               .key = "GenuineIntel/6/143"});
    output_of(KILN("gen", "mark.kiln", "--isa", "portable", "--db", "xeon.jsonl", "-o", "."));
    put_file("which.c", "#include \"mark.h\"\n"
                        "int main(void) { int64_t y = 0; mark(&y, 1); return (int)y; }\n");
    output_of(CAPTURE("cc", "which.c", "mark.c", "-lm"));
#ifdef __x86_64__
    assert_int_equal(CAPTURE("qemu-x86_64", "-cpu", "Skylake-Server", "./a.out").status, 2);
    assert_int_equal(CAPTURE("qemu-x86_64", "-cpu", "Denverton", "./a.out").status, 1);
#endif
}

static void an_illegal_winner_is_left_out(void **state)
{
    (void)state;
    PUT_RECORDS("old.jsonl", {"abolished=3", 10, "winner"});
    assert_refused(KILN("gen", "neg", "--db", "old.jsonl", "-o", "old"), 0, "no longer legal");
    assert_contains(get_file("old/neg_f32.c"), "untuned");
    assert_refused(KILN("gen", "neg", "--db", "old.jsonl", "-o", "old", "--strict"), 1, "stale");
}

static void a_winner_whose_settings_mean_nothing_is_left_out(void **state)
{
    (void)state;
    PUT_RECORDS("old.jsonl", {"block=4096,sweep=2", 10, "winner"});
    Captured run = KILN("gen", "neg", "--db", "old.jsonl", "-o", "old");
    assert_refused(run, 0, "sweep no longer means anything");
    assert_contains(run.err, "run kiln tune again");
    assert_contains(get_file("old/neg_f32.c"), "untuned");
}

static void records_of_other_bindings_and_targets_are_not_used(void **state)
{
    (void)state;
    PUT_RECORDS("other.jsonl", {"tiles=2", 10, "winner", .bindings = "T=f16"},
                {"tiles=2", 10, "winner", .kernel = "negate"},
                {"tiles=2", 10, "winner", .target = "cuda"});
    output_of(KILN("gen", "neg", "-o", "plain"));
    output_of(KILN("gen", "neg", "--db", "other.jsonl", "-o", "plain", "--strict", "--diff"));
}

/* The C file of a kernel `k` with one winner at 1 thread and another at 2. */
static const char *tuned_at_two_thread_counts(const char *body, const char *one, const char *two)
{
    put_file("k.kiln",
             format_text(test_context(), "kernel k(x: f32[M, N], at: i64[N]) -> %s", body));
    const char *key = device_key_of_host(test_context()).key, *sizes = "{\"M\":5,\"N\":100000}";
    PUT_RECORDS("threads.jsonl",
                {one, 10, "winner", .kernel = "k", .bindings = "", .key = key, .sizes = sizes},
                {two, 10, "winner", .kernel = "k", .bindings = "", .key = key, .sizes = sizes,
                 .threads = 2},
                {one, 10, "winner", .kernel = "k", .bindings = "", .key = key,
                 .sizes = "{\"M\":5,\"N\":90000}"});
    output_of(KILN("gen", "k.kiln", "--isa", "portable", "--db", "threads.jsonl", "-o", "."));
    return get_file("k.c");
}

static const char *row_sums_with(const char *threads)
{
    put_file("main.c", "#include <stdio.h>\n#include \"k.h\"\nstatic float x[500000], y[5];\n"
                       "static int64_t at[100000];\nint main(void) {\n"
                       "for (int i = 0; i < 500000; i++) x[i] = 1.0f / (float)(1 + i % 977);\n"
                       "int status = k(x, at, y, 5, 100000);\n"
                       "for (int i = 0; i < 5; i++) printf(\"%a\\n\", y[i]);\nreturn status; }\n");
    output_of(CAPTURE("cc", threads, "main.c", "k.c", "-lm"));
    return output_of(CAPTURE("./a.out"));
}

static void the_thread_count_never_changes_the_bits(void **state)
{
    (void)state;
    const char *by_threads = "(double)(KILN_THREAD_COUNT)",
               *sum = "(y: f32[M]) { y[i] = sum(j: x[i, j]) }";
    tuned_at_two_thread_counts(sum, "split=1", "split=16");
    const char *alone = row_sums_with("-DKILN_THREAD_COUNT=1");
    assert_string_equal(row_sums_with("-DKILN_THREAD_COUNT=2"), alone);

    const char *const ordered[] = {sum, "(y: f32[M]) { y[i] = prod(j: x[i, j]) }",
                                   "(y: f32[M]) { y[i] = 0; y[at[j]] += x[0, j] }"};
    for (int i = 0; i < COUNT_OF(ordered); i++)
        assert_lacks(tuned_at_two_thread_counts(ordered[i], "tiles=1", "tiles=2"), by_threads);
    assert_contains(tuned_at_two_thread_counts("(y: f32[M, N]) { y[i, j] = x[i, j] + 1 }",
                                               "block=4096", "block=65536"),
                    by_threads);
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(its_own_winner_at_the_nearest_size),
        ON_EVERY_DEVICE(else_the_best_across_its_family),
        ON_EVERY_DEVICE(else_the_default),
        ON_DEVICE(device_narrows_the_records, cpu),
        cmocka_unit_test(the_thread_count_never_changes_the_bits),
        cmocka_unit_test(a_family_is_narrower_than_the_makers),
        cmocka_unit_test(an_illegal_winner_is_left_out),
        cmocka_unit_test(a_winner_whose_settings_mean_nothing_is_left_out),
        cmocka_unit_test(records_of_other_bindings_and_targets_are_not_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
