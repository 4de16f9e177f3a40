/* Generated code's choice among tuned variants, by device, family and size. */
#include "support/devices.h"

#include "lang/lang.h"

#include <string.h>

/* Its result says which variant ran. */
static const char probe[] = "kernel probe(x: f32[M, N]) -> (y: i64[1]) {\n"
                            "    tune B in {1, 2, 3, 4, 5}\n"
                            "    grid p < 1 {\n"
                            "        y[i] = B\n"
                            "    }\n"
                            "}\n";

typedef enum Place { NO_PLACE, OWN, FAMILY, SIBLING, STRANGER } Place;

typedef struct Winner {
    Place place;
    int variant;
    int64_t m, n;
} Winner;

typedef struct Trial {
    int64_t m, n;
    int expected;
} Trial;

static const struct Case {
    Winner winners[5];
    Trial trials[5];
} cases[] = {
    /* Another family's winner is of no use. */
    {{{STRANGER, 2, 8, 8}}, {{8, 8, 1}}},
    /* A device's own winner beats its family's, even at a worse size. */
    {{{FAMILY, 2, 8, 8}, {SIBLING, 3, 8, 8}, {OWN, 4, 512, 8}, {STRANGER, 5, 8, 8}}, {{8, 8, 4}}},
    {{{SIBLING, 3, 8, 8}, {FAMILY, 2, 512, 8}}, {{8, 8, 2}}},
    {{{STRANGER, 5, 8, 8}, {SIBLING, 3, 512, 8}}, {{8, 8, 3}}},
    /* 11 is nearer to 1 by difference, but to 100 by ratio. */
    {{{OWN, 2, 1, 4}, {OWN, 3, 100, 4}, {OWN, 4, 1, 400}},
     {{9, 4, 2}, {11, 4, 3}, {10, 4, 2}, {0, 0, 2}, {2, 100, 4}}},
    /* The nearest in the first size is not the nearest in all. */
    {{{OWN, 5, 64, 1}, {OWN, 2, 8, 500}, {OWN, 3, 16, 2}, {OWN, 4, 32, 4}},
     {{60, 400, 2}, {8, 1, 3}, {999, 1, 5}, {30, 5, 4}}},
    /* A winner that is no longer legal is left out. */
    {{{OWN, -7, 8, 8}}, {{8, 8, 1}}},
};

static const Kernel *kernel_of(Context *ctx, const char *text, const char *name)
{
    Source *source = NEW(ctx, Source);
    *source = (Source){"test.kiln", text, strlen(text)};
    return request_instantiate(ctx, &(Request){.module = module_load(ctx, source), .name = name});
}

static DeviceKey key_at(Context *ctx, Place place, DeviceKey own)
{
    /* Each other name begins like the device's own, and holds what a string must escape. */
    const char *family = format_text(ctx, "%s0", own.family);
    const DeviceKey keys[] = {
        [OWN] = own,
        [FAMILY] = {NULL, own.family},
        [SIBLING] = {format_text(ctx, "%s \"*/\\?\?/\n", own.key), own.family},
        [STRANGER] = {format_text(ctx, "%s/other", family), family},
    };
    return keys[place];
}

static Config sizes_of(Context *ctx, int64_t m, int64_t n)
{
    return config_with(ctx, config_with(ctx, (Config){0}, "M", m), "N", n);
}

static Choice choice_of(Context *ctx, const Device *device, Winner winner)
{
    return (Choice){.device = key_at(ctx, winner.place, device->key),
                    .machine = device->machine,
                    .sizes = sizes_of(ctx, winner.m, winner.n),
                    .config = config_with(ctx, (Config){0}, "B", winner.variant),
                    .note = "a note */ that stays a comment"};
}

static const int64_t *result_of(Context *ctx, const Device *device, const Kernel *kernel, Call call,
                                int64_t m, int64_t n)
{
    Arguments *arguments = arguments_new(ctx, kernel);
    arguments_set_size(ctx, arguments, "M", m);
    arguments_set_size(ctx, arguments, "N", n);
    arguments_complete(ctx, arguments, (Setup){.fill = FILL_PLAIN});
    Resident *resident = resident_new(ctx, device, arguments);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);
    return (const int64_t *)arguments_find(arguments, "y")->buffer.data;
}

static void takes_the_nearest_winner(void **state)
{
    Context *ctx = test_context();
    const Device *device = devices_under_test(state).items[0];
    const Kernel *kernel = kernel_of(ctx, probe, "probe");
    EntryPoints entries = {0};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        EntryPoint entry = {kernel, format_text(ctx, "probe%d", i)};
        for (const Winner *winner = cases[i].winners; winner->place; winner++)
            PUSH(ctx, entry.choices, choice_of(ctx, device, *winner));
        PUSH(ctx, entries, entry);
    }
    const Loaded *loaded = load_entries(ctx, device, entries);
    for (int i = 0; i < COUNT_OF(cases); i++)
        for (int k = 0; k < COUNT_OF(cases[i].trials) && cases[i].trials[k].expected; k++) {
            Trial trial = cases[i].trials[k];
            int64_t taken = *result_of(ctx, device, kernel, (Call){loaded, i}, trial.m, trial.n);
            if (taken != trial.expected)
                fail_test("case %d, trial %d: took variant %d", i, k, (int)taken);
        }
}

/* Each block takes several rows in turn, through the same shared memory. */
static void a_capped_grid_covers_every_program(void **state)
{
    enum { ROWS = 70, COLUMNS = 5000 };
    Context *ctx = test_context();
    const Device *device = devices_under_test(state).items[0];
    const Kernel *kernel = kernel_of(
        ctx, "kernel rows(x: f32[M, N]) -> (y: i64[M]) { y[i] = sum(j < N: i + j) }", "rows");
    FileSet set = {0};
    PUSH(ctx, set.entries, (EntryPoint){kernel, "rows"});
    Binary *binary = binary_new(ctx, device, set);
    PUSH(ctx, binary->flags, "-DKILN_MAX_BLOCKS=2");
    binaries_build(ctx, &binary, 1, 1);
    const int64_t *y =
        result_of(ctx, device, kernel, (Call){binary_load(ctx, binary)}, ROWS, COLUMNS);
    for (int i = 0; i < ROWS; i++)
        assert_int_equal(y[i], i * COLUMNS + COLUMNS * (COLUMNS - 1) / 2);
}

static void put_tuned_files(Context *ctx, Choices choices)
{
    FileSet set = {.name = "probe",
                   .targets = 1 << TARGET_C | 1 << TARGET_CUDA | 1 << TARGET_OPENCL};
    PUSH(ctx, set.entries,
         (EntryPoint){kernel_of(ctx, probe, "probe"), "probe", .choices = choices});
    GeneratedFiles files = generate_files(ctx, &set);
    EACH (file, files)
        put_file(file->name, file->text);
    put_file("main.c", "#include \"probe.h\"\n"
                       "int main(void) { int64_t y = 0; probe(0, &y, 0, 0); return (int)y; }\n");
}

static Choice winner_on(Context *ctx, DeviceKey key, Machine machine, int threads, int variant)
{
    return (Choice){key, machine, .threads = threads,
                    .config = config_with(ctx, (Config){0}, "B", variant)};
}

static void tells_thread_counts_apart(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Choices choices = {0};
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        Machine machine = machine_default(TARGET_C, isa);
        PUSH(ctx, choices, winner_on(ctx, device_key_of_host(ctx), machine, 1, 2));
        PUSH(ctx, choices, winner_on(ctx, device_key_of_host(ctx), machine, 16, 3));
    }
    put_tuned_files(ctx, choices);
    output_of(CAPTURE("cc", "-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c",
                      "probe.c", "-lm"));
    assert_int_equal(CAPTURE("./a.out").status, 2);
    output_of(CAPTURE("cc", "-DKILN_THREAD_COUNT=8", "main.c", "probe.c", "-lm"));
    assert_int_equal(CAPTURE("./a.out").status, 3);
}

/* A Cortex-A72 is part 0xd08 of implementer 0x41; an A64FX has another implementer. */
static void tells_arm_processors_apart(void **state)
{
    (void)state;
    need_tool("aarch64-linux-gnu-gcc");
    need_tool("qemu-aarch64");
    Context *ctx = test_context();
    Machine machine = machine_default(TARGET_C, ISA_NEON);
    Choices choices = {0};
    PUSH(ctx, choices, winner_on(ctx, (DeviceKey){"arm/0x41/0xd08", "arm/0x41"}, machine, 1, 2));
    PUSH(ctx, choices, winner_on(ctx, (DeviceKey){NULL, "arm/0x41"}, machine, 1, 3));
    put_tuned_files(ctx, choices);
    output_of(CAPTURE("aarch64-linux-gnu-gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic",
                      "-Werror", "-static", "main.c", "probe.c", "-lm"));
    assert_int_equal(CAPTURE("qemu-aarch64", "-cpu", "cortex-a72", "./a.out").status, 2);
    assert_int_equal(CAPTURE("qemu-aarch64", "-cpu", "cortex-a53", "./a.out").status, 3);
    assert_int_equal(CAPTURE("qemu-aarch64", "-cpu", "a64fx", "./a.out").status, 1);
}

static void tuned_files_build_cleanly_as_cpp(void **state)
{
    (void)state;
    need_tool("clang++");
    Context *ctx = test_context();
    Choices choices = {0};
    for (Target target = 0; target < TARGET_COUNT; target++)
        if (target != TARGET_PTX)
            PUSH(ctx, choices,
                 winner_on(ctx, (DeviceKey){"a/b", "a"}, machine_default(target, ISA_AVX2), 1, 2));
    put_tuned_files(ctx, choices);
    assert_contains(get_file("probe.h"), "probe, tuned:\n *     B=2");
    output_of(CAPTURE("clang++", "-xc++", "-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror",
                      "-fsyntax-only", "probe.c", "probe_cl.c"));
    if (has_tool("nvcc"))
        output_of(CAPTURE("nvcc", "-Werror", "all-warnings", "-c", "probe_cuda.cu"));
}

static void the_hash_follows_the_code_alone(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const char *text = "kernel one(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] + 1 }\n"
                       "kernel uno(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] + 1 } # again\n"
                       "kernel two(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] + 2 }\n";
    const Target targets[] = {TARGET_C, TARGET_CUDA, TARGET_OPENCL};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        Machine machine = machine_default(targets[i], ISA_AVX2);
        Config usual = {0}, other = config_parse(ctx, "tiles=1"),
               third = config_parse(ctx, "tiles=2");
        const Kernel *one = kernel_of(ctx, text, "one");
        uint64_t hash = generate_hash(ctx, one, &machine, usual);
        assert_int_equal(hash, generate_hash(ctx, kernel_of(ctx, text, "uno"), &machine, usual));
        assert_int_not_equal(hash,
                             generate_hash(ctx, kernel_of(ctx, text, "two"), &machine, usual));
        assert_int_not_equal(generate_hash(ctx, one, &machine, other),
                             generate_hash(ctx, one, &machine, third));
    }
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tells_thread_counts_apart),
        cmocka_unit_test(tells_arm_processors_apart),
        cmocka_unit_test(tuned_files_build_cleanly_as_cpp),
        cmocka_unit_test(the_hash_follows_the_code_alone),
        ON_EVERY_DEVICE(takes_the_nearest_winner),
        ON_DEVICE(a_capped_grid_covers_every_program, sim),
        ON_DEVICE(a_capped_grid_covers_every_program, cuda),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
