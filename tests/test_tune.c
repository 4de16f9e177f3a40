/* `kiln tune` and `kiln bench` on real variants, some of them spoilt by a compiler wrapper. */
#include "support/records.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The portable section compiles quickest. A generous budget keeps the search exhaustive. */
#define SMALL "--isa", "portable", "--size", "N=1000"
#define TUNE(database, ...) KILN("tune", __VA_ARGS__, SMALL, "--budget", "600", "--db", database)

#define SLOW "for (volatile int i = 0; i < 100000; i++) {}"

/* In a spoilt call of `neg`, a[0] points at x, a[1] at y and a[2] at N. */
#define X "(*(float **)a[0])"
#define Y "(*(float **)a[1])"
#define N "(*(int64_t *)a[2])"

static Names variants;

static void spoil(const char *faults)
{
    put_file("faults", faults);
    setenv("CC", source_path("tests/support/faulty_cc.sh"), 1);
}

static const char *fault(int variant, const char *statement)
{
    return format_text(test_context(), "%s %s\n", variants.items[variant], statement);
}

static int list_variants(void **state)
{
    (void)state;
    const char *line = output_of(KILN("variants", "neg", "--isa", "portable", "--device", "cpu"));
    for (const char *end; (end = strchr(line, '\n')); line = end + 1)
        PUSH(test_context(), variants, copy_text(test_context(), line, (size_t)(end - line)));
    return variants.count < 6;
}

static int mend(void **state)
{
    (void)state;
    return unsetenv("CC");
}

static const char *winner_of(json_t *result)
{
    return text_at(json_object_get(result, "winner"), "config");
}

static json_t *first_record(const char *database, const char *config)
{
    return json_array_get(records_where(exported_records(database), "config", config), 0);
}

/* Every variant but one is made slow, and none may run while the compiler does. */
static void the_fastest_variant_wins_and_is_built_in(void **state)
{
    (void)state;
    const char *fast = variants.items[variants.count / 2];
    Text faults = {test_context()};
    EACH (variant, variants)
        text_format(&faults, "%s if (!access(\"compiling\", F_OK)) abort(); %s\n", *variant,
                    *variant == fast ? "" : SLOW);
    spoil(text_string(&faults));
    json_t *result = first_result(TUNE("won.db", "neg", "--json", "-o", "tuned"));
    assert_string_equal(winner_of(result), fast);
    const char *changes = text_at(result, "changes");
    const char *chief = copy_text(test_context(), changes, strcspn(changes, ","));
    assert_contains(fast, chief);
    assert_lacks(variants.items[0], chief);
    assert_contains(strstr(output_of(TUNE("won.db", "neg")), "made by"), chief);
    assert_true(number_at(result, "gain") > 2);
    json_t *records = exported_records("won.db");
    assert_int_equal(count_distinct(records_where(records, "status", "ok"), "config"),
                     variants.count);
    assert_contains(get_file("tuned/neg_f32.c"), fast);
    put_file("won.jsonl", output_of(KILN("db", "export", "--db", "won.db")));
    output_of(KILN("gen", "neg", "--isa", "portable", "--db", "won.jsonl", "--strict", "--diff",
                   "-o", "tuned"));

    assert_int_equal(number_at(first_result(TUNE("won.db", "neg", "--json")), "measured"), 0);
    assert_true(json_equal(records, exported_records("won.db")));

    json_t *benched = first_result(KILN("bench", "neg", SMALL, "--db", "won.db", "--json"));
    assert_string_equal(text_at(benched, "config"), fast);
    assert_string_equal(text_at(benched, "origin"), "tuned");
}

typedef struct Fault {
    const char *statement, *status, *reason;
} Fault;

/* Spoils the first few variants, one way each. */
static void assert_recorded(const char *database, const Fault *faults, int count)
{
    Text text = {test_context()};
    for (int i = 0; i < count; i++)
        text_add(&text, fault(i, faults[i].statement));
    spoil(text_string(&text));
    assert_refused(TUNE(database, "neg"), 0, "some variants failed");
    for (int i = 0; i < count; i++) {
        json_t *record = first_record(database, variants.items[i]);
        assert_string_equal(text_at(record, "status"), faults[i].status);
        assert_contains(text_at(record, "reason"), faults[i].reason);
    }
    json_t *passed = records_where(exported_records(database), "status", "ok");
    assert_int_equal(count_distinct(passed, "config"), variants.count - count);
}

static void crashes_and_failed_builds_are_recorded_and_tried_again(void **state)
{
    (void)state;
    static const Fault faults[] = {
        {"raise(SIGSEGV);", "crashed", "Segmentation fault"},
        {"return 2;", "refused", "memory"},
        {"static int calls; if (++calls == 7) _exit(0);", "crashed", "ended the process"},
        {"this is not C;", "build_failed", "error"},
    };
    assert_recorded("crashes.db", faults, COUNT_OF(faults));
    spoil("");
    assert_int_equal(number_at(first_result(TUNE("crashes.db", "neg", "--json")), "measured"),
                     COUNT_OF(faults));
}

static void wrong_answers_are_recorded(void **state)
{
    (void)state;
    static const Fault faults[] = {
        {"if (" N " == 1000) return 0;", "wrong_answer", "at N=1000"},
        {"if (" N " == 1000) " Y "[-1] = 1;", "wrong_answer", "y"},
        {"if (" N " == 1000) " X "[500] = 99;", "wrong_answer", "x"},
        {"for (int64_t i = 0; i < " N "; i++) if (" X "[i] != " X "[i]) return 0;", "wrong_answer",
         "y["},
    };
    assert_recorded("wrong.db", faults, COUNT_OF(faults));
}

/* The budget is spent at once, but the run goes on until a variant passes. */
static void a_hang_is_cut_short(void **state)
{
    (void)state;
    spoil(fault(0, "pause();"));
    json_t *result =
        first_result(KILN("tune", "neg", SMALL, "--budget", "0.01", "--db", "hang.db", "--json"));
    assert_string_equal(text_at(first_record("hang.db", variants.items[0]), "status"), "timed_out");
    assert_int_equal(number_at(result, "timed"), 1);
}

static void if_none_passes_it_fails_and_says_why(void **state)
{
    (void)state;
    spoil(".* return 0;\n");
    Captured run = TUNE("none.db", "neg", "-o", "never");
    assert_refused(run, 1, "no variant passed");
    assert_contains(run.err, "wrong answer");
    assert_false(file_exists("never"));
    assert_refused(KILN("bench", "neg", SMALL), 1, "wrong answer");
    output_of(KILN("gen", "neg", "--db", "none.db", "-o", "plain"));
    assert_contains(get_file("plain/neg_f32.c"), "untuned");
}

static void a_killed_run_resumes(void **state)
{
    (void)state;
    spoil(fault(variants.count - 1, "kill(getppid(), SIGKILL); pause();"));
    assert_int_equal(TUNE("killed.db", "neg").status, 128 + 9);
    int kept = (int)json_array_size(exported_records("killed.db"));
    assert_in_range(kept, 1, variants.count - 1);
    output_of(KILN("gen", "neg", "--db", "killed.db", "-o", "unraced"));
    assert_contains(get_file("unraced/neg_f32.c"), "untuned");
    spoil("");
    json_t *result = first_result(TUNE("killed.db", "neg", "--json"));
    assert_int_equal(number_at(result, "measured"), variants.count - kept);
    assert_int_equal(number_at(result, "timed"), variants.count);
}

static void shards_cover_each_variant_once_while_sharing_a_database(void **state)
{
    (void)state;
    Captured run = CAPTURE("sh", "-c",
                           "for i in 1 2 3; do \"$KILN\" tune neg --isa portable --size N=1000 "
                           "--budget 600 --shard $i/3 --db shards.db & done; wait");
    assert_string_equal(run.err, "");
    json_t *searched = records_where(exported_records("shards.db"), "stage", "search");
    assert_int_equal(json_array_size(searched), count_distinct(searched, "config"));
    assert_int_equal(count_distinct(exported_records("shards.db"), "config"), variants.count);

    /* The shards' winners then meet in one race, with nothing searched again. */
    assert_int_equal(number_at(first_result(TUNE("shards.db", "neg", "--json")), "measured"), 0);
    output_of(KILN("db", "prune", "--db", "shards.db"));
    assert_int_equal(
        json_array_size(records_where(exported_records("shards.db"), "stage", "winner")), 1);
}

/* Calls that wait for the same time tie, however busy the machine is. */
static const char *waiting(int variant, int microseconds)
{
    return fault(
        variant,
        format_text(test_context(),
                    "struct timespec t, u; clock_gettime(CLOCK_MONOTONIC, &t); do "
                    "clock_gettime(CLOCK_MONOTONIC, &u); while ((u.tv_sec - t.tv_sec) * 1e9 "
                    "+ (u.tv_nsec - t.tv_nsec) < %d000);",
                    microseconds));
}

static const char *winner_after(int challenger)
{
    return winner_of(first_result(KILN("tune", "neg", SMALL, "--budget", "1", "--db", "tie.db",
                                       "--json", "--config", variants.items[challenger])));
}

static void on_a_tie_the_incumbent_stays(void **state)
{
    (void)state;
    spoil(format_text(test_context(), "%s%s%s%s%s", waiting(0, 400), waiting(1, 201),
                      waiting(2, 200), waiting(3, 100), waiting(4, 800)));
    assert_string_equal(winner_after(4), variants.items[0]);
    assert_string_equal(winner_after(1), variants.items[1]);
    assert_string_equal(winner_after(2), variants.items[1]);
    assert_string_equal(winner_after(3), variants.items[3]);
}

/* Every challenger is far ahead, but on buffers that are aligned as malloc() leaves them. */
static void a_gain_that_the_bouts_do_not_see_again_is_none(void **state)
{
    (void)state;
    Text faults = {test_context()};
    text_add(&faults, waiting(0, 100));
    for (int i = 1; i < variants.count; i++)
        text_add(&faults, fault(i, "if ((uintptr_t)" X " % 64 == 16) usleep(1000);"));
    spoil(text_string(&faults));
    json_t *result = first_result(TUNE("lucky.db", "neg", "--json"));
    assert_string_equal(winner_of(result), variants.items[0]);
    assert_true(number_at(result, "gain") == 1);
}

/* In a search, a call with short rows goes unchecked, since its loops are not even built. */
static void a_winner_is_checked_with_all_its_code(void **state)
{
    (void)state;
    spoil(".*tiles=2.* if (*(int64_t *)a[2] >= 8 && *(int64_t *)a[3] < 100) return 0;\n"
          ".*tiles=[^2].* " SLOW "\n");
    const char *sums = "kernel k(x: f32[M, N]) -> (y: f32[M]) { y[i] = sum(j: x[i, j]) }";
    assert_refused(
        KILN("tune", "-e", sums, "--size", "M=3,N=999", "--config", "tiles=2", "--db", "whole.db"),
        1, "wrong answer");
    json_t *records = exported_records("whole.db");
    assert_int_equal(json_array_size(records_where(records, "stage", "search")), 2);
    json_t *winner = json_array_get(records_where(records, "stage", "winner"), 0);
    assert_true(json_is_true(json_object_get(winner, "default")));
}

/* The interpreter would take minutes over this call. */
static void what_is_too_long_to_interpret_is_held_to_the_default(void **state)
{
    (void)state;
    const char *kernel = "kernel k(x: f32[N]) -> (y: f32[N]) { y[i] = x[i]; "
                         "for t < N // 8 { y[i] = y[i] * 0.5 + 1 } }";
#define LONG \
    "tune", "-e", kernel, "--size", "N=40000", "--budget", "1", "--db", "long.db", "--config"
    spoil(".*tiles=1.* if (" N " == 40000) return 0;\n");
    assert_string_equal(KILN(LONG, "tiles=2").err, "");
    assert_refused(KILN(LONG, "tiles=1"), 1, "but the default variant gives");
}

static void a_search_starts_from_the_winner_of_another_size(void **state)
{
    (void)state;
    const char *last = variants.items[variants.count - 1];
    PUT_RECORDS("seed.jsonl", {last, 10, "winner", .file = "catalogue", .sizes = "{\"N\":900}"},
                {variants.items[2], 10, "winner", .file = "catalogue", .sizes = "{\"N\":9}"});
    output_of(KILN("db", "import", "seed.jsonl", "--db", "seed.db"));
    for (int run = 0; run < 3; run++)
        output_of(KILN("tune", "neg", SMALL, "--budget", "0.01", "--db", "seed.db"));
    json_t *searched = records_where(exported_records("seed.db"), "stage", "search");
    assert_int_equal(json_array_size(searched), 3);
    assert_int_equal(json_array_size(records_where(searched, "config", last)), 1);
    assert_int_equal(json_array_size(records_where(searched, "config", variants.items[2])), 1);
}

static void inout_data_is_restored_between_calls(void **state)
{
    (void)state;
    spoil(".* static float first; if (*(int64_t *)a[1] == 1000) { "
          "if (first && first != " X "[0]) abort(); first = " X "[0]; }\n");
    output_of(KILN("bench", "-e", "kernel halve(inout x: f32[N]) { x[i] = x[i] * 0.5 }", SMALL));
}

static void the_users_data_is_what_is_timed(void **state)
{
    (void)state;
    spoil(".* static int calls; if (++calls > 4 && (" N " != 5 || " X "[4] != 77)) abort();\n");
    json_t *result =
        first_result(KILN("bench", "neg", "[1,2,3,4,77]", "--isa", "portable", "--json"));
    assert_int_equal(number_at(json_object_get(result, "sizes"), "N"), 5);
}

static void an_edit_makes_records_stale_until_they_are_measured_again(void **state)
{
    (void)state;
#define PINNED "edit.kiln", SMALL, "--budget", "1", "--db", "edit.db", "--config", variants.items[3]
#define GENERATE "gen", "edit.kiln", "--db", "edit.db", "-o", "edit"
    spoil(fault(0, SLOW));
    put_file("edit.kiln", "kernel k(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] + 1 }");
    output_of(KILN("tune", PINNED));
    put_file("edit.kiln",
             "# Only a comment.\nkernel k(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] + 1 }");
    output_of(KILN(GENERATE, "--strict", "--name", "renamed"));
    assert_lacks(output_of(KILN("db", "list", "--db", "edit.db")), "stale");

    put_file("edit.kiln", "kernel k(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] + 2 }");
    assert_refused(KILN(GENERATE, "--strict"), 1, "stale");
    assert_false(file_exists("edit/k.c"));
    json_t *listed = first_result(KILN("db", "list", "--db", "edit.db", "--json"));
    assert_true(json_is_true(json_object_get(listed, "stale")) &&
                json_is_null(json_object_get(listed, "gain")));
    assert_refused(KILN(GENERATE), 0, "stale");
    assert_contains(get_file("edit/k.c"), variants.items[3]);
    assert_int_equal(number_at(first_result(KILN("tune", PINNED, "--json")), "measured"), 1);
    assert_string_equal(KILN(GENERATE, "--strict").err, "");
}

/* One variant is enough to have a winner. */
static json_t *tune_once(const char *what, const char *size, const char *database)
{
    return first_result(KILN("tune", what, "--isa", "portable", "--size", size, "--config",
                             variants.items[0], "--db", database, "--budget", "0.01", "--json"));
}

/* The header, whose banner lists the records that were used. */
static const char *generated_strictly(const char *what, const char *records)
{
    Captured run = KILN("gen", what, "--isa", "portable", "--name", "k", "--db", records,
                        "--strict", "-o", "strict");
    assert_string_equal(run.err, "");
    return get_file("strict/k.h");
}

static void put_adder(const char *path, const char *name, int addend)
{
    put_file(path, format_text(test_context(),
                               "kernel %s(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] + %d }\n"
                               "export adder = %s\n",
                               name, addend, name));
}

static void kernels_of_one_name_keep_their_own_records(void **state)
{
    (void)state;
    assert_int_equal(mkdir("sub", 0700), 0);
    put_adder("n.kiln", "norm", 1);
    put_adder("sub/n.kiln", "norm", 2);
    tune_once("n.kiln", "N=100", "norm.db");
    const char *alone = generated_strictly("n.kiln", "norm.db");
    assert_contains(alone, "N=100");
    assert_lacks(generated_strictly("sub/n.kiln", "norm.db"), "N=100");

    tune_once("sub/n.kiln", "N=100", "norm.db");
    tune_once("sub/n.kiln", "N=200", "norm.db");
    output_of(KILN("db", "prune", "--db", "norm.db"));
    output_of(KILN("db", "export", "--db", "norm.db", "-o", "norm.jsonl"));
    assert_string_equal(generated_strictly("n.kiln", "norm.db"), alone);
    assert_lacks(generated_strictly("n.kiln", "norm.jsonl"), "N=200");
    assert_contains(generated_strictly("sub/n.kiln", "norm.jsonl"), "N=100");

    /* What an edit left stale is still pruned, once it is measured again. */
    put_adder("n.kiln", "norm", 3);
    tune_once("n.kiln", "N=100", "norm.db");
    output_of(KILN("db", "prune", "--db", "norm.db"));
    assert_int_equal(json_array_size(records_where(exported_records("norm.db"), "file", "n.kiln")),
                     1);
}

static void records_follow_a_kernel_that_is_renamed_or_moved(void **state)
{
    (void)state;
    put_adder("old.kiln", "before", 1);
    tune_once("old.kiln", "N=100", "renamed.db");
    put_adder("old.kiln", "after", 2);
    assert_refused(KILN("gen", "old.kiln", "--db", "renamed.db", "--strict", "-o", "no"), 1,
                   "stale");
    put_adder("old.kiln", "after", 1);
    assert_contains(generated_strictly("old.kiln", "renamed.db"), "N=100");

    /* The first release recorded neither file nor export. */
    json_t *record =
        json_array_get(records_where(exported_records("renamed.db"), "stage", "winner"), 0);
    assert_int_equal(json_object_del(record, "file") | json_object_del(record, "export"), 0);
    assert_int_equal(json_dump_file(record, "first.jsonl", 0), 0);
    assert_contains(generated_strictly("old.kiln", "first.jsonl"), "N=100");

    assert_int_equal(rename("old.kiln", "new.kiln"), 0);
    assert_contains(generated_strictly("new.kiln", "renamed.db"), "N=100");
    assert_int_equal(number_at(tune_once("new.kiln", "N=100", "renamed.db"), "measured"), 0);

    put_file("fn.kiln", "fn before(x) = x * x + 1\nexport e = vjp(before)\n");
    tune_once("fn.kiln", "N=300", "renamed.db");
    assert_lacks(output_of(KILN("db", "list", "--db", "renamed.db")), "stale");
    put_file("fn.kiln", "fn after(x) = x * x * 3\nexport e = vjp(after)\n");
    assert_contains(output_of(KILN("db", "list", "--db", "renamed.db")), "stale");
    put_file("fn.kiln", "fn after(x) = x * x + 1\nexport e = vjp(after)\n");
    assert_contains(generated_strictly("fn.kiln", "renamed.db"), "N=300");
    put_file("fn.kiln", "fn before(x) = x * x + 1\n");
    tune_once("fn.kiln", "N=400", "renamed.db");
    put_file("fn.kiln", "fn after(x) = x * x + 1\n");
    assert_contains(generated_strictly("fn.kiln", "renamed.db"), "N=400");
}

static void put_stencil(const char *temporary)
{
    put_file("stencil.kiln",
             format_text(test_context(),
                         "kernel k(x: f32[N + 2]) -> (y: f32[N]) {\n"
                         "%s[i < N + 1] = sqrt(x[i] + x[i + 1])\ny[i] = %s[i] / %s[i + 1] }\n",
                         temporary, temporary, temporary));
}

static void renaming_a_temporary_stales_nothing(void **state)
{
    (void)state;
#define STENCIL "tune", "stencil.kiln", SMALL, "--db", "stencil.db", "--json", "--config"
    spoil(".*place=[01].* " SLOW "\n");
    put_stencil("pairs");
    output_of(KILN(STENCIL, "pairs.place=2,pairs.tiles=1"));
    put_stencil("sqrt_f32");
    assert_contains(generated_strictly("stencil.kiln", "stencil.db"), "sqrt_f32.tiles=1");
    json_t *again = first_result(KILN(STENCIL, "sqrt_f32.place=2,sqrt_f32.tiles=1"));
    assert_int_equal(number_at(again, "measured"), 0);
    assert_int_equal(number_at(again, "timed"), 2);
}

static void a_result_may_depend_on_a_tune_constant(void **state)
{
    (void)state;
    const char *kernel = "kernel mark() -> (y: i64[N]) { tune B in {1, 2}; "
                         "grid p < N { view part = y[p :+ 1]; part[i] = B } }";
    output_of(KILN("bench", "-e", kernel, SMALL, "--config", "B=2"));
    spoil(".* return 0;\n");
    assert_refused(KILN("bench", "-e", kernel, SMALL, "--config", "B=2"), 1, "should be 2");
}

static void a_manifest_is_tuned_at_its_own_sizes(void **state)
{
    (void)state;
    put_file("two.kiln", "export flip = neg with T = f16 at (N = 10), (N = 300)\n");
    json_t *results =
        parse_json(output_of(KILN("tune", "two.kiln", "--isa", "portable", "--threads", "2", "--db",
                                  "two.db", "--json", "--config", variants.items[0])));
    assert_int_equal(json_array_size(results), 2);
    json_t *second = json_array_get(results, 1);
    assert_int_equal(number_at(json_object_get(second, "sizes"), "N"), 300);
    assert_int_equal(number_at(second, "threads"), 2);
    output_of(KILN("gen", "neg", "--dtype", "float16", "--db", "two.db", "-o", "two"));
    assert_contains(get_file("two/neg_f16.c"), "at N=300, 2 threads");
}

static void tune_on(const char *target, const char *device)
{
    const char *database = format_text(test_context(), "%s.db", target);
    json_t *result = first_result(KILN("tune", "neg", "-t", target, "--device", device, "--size",
                                       "N=5000", "--budget", "0.01", "--db", database, "--json"));
    assert_string_equal(text_at(result, "target"), target);
    assert_true(number_at(json_object_get(result, "winner"), "median_ns") > 100);
    assert_string_equal(
        KILN("gen", "neg", "-t", target, "--db", database, "--strict", "-o", target).err, "");
    const char *file = same_text(target, "cuda") ? "cuda/neg_f32_cuda.cu" : "opencl/neg_f32_cl.c";
    assert_contains(get_file(file), text_at(json_object_get(result, "device"), "name"));
}

static void opencl_is_tuned(void **state)
{
    (void)state;
    if (!strstr(output_of(KILN("devices")), "opencl:0"))
        skip();
    tune_on("opencl", "opencl:0");
}

/* `option` pins a configuration, or else is one that changes nothing. */
static void assert_commands_agree(const char *option, const char *value)
{
#define PRODUCT "matmul", "-t", "opencl", option, value
    json_t *benched = first_result(KILN("bench", PRODUCT, "--size", "M=9,N=9,K=9", "--json"));
    const char *config = text_at(benched, "config");
    assert_string_equal(first_line(output_of(KILN("show", PRODUCT, "--stage", "block"))) + 2,
                        config);
    if (!same_text(option, "--config"))
        assert_string_equal(first_line(output_of(KILN("variants", PRODUCT))), config);

    /* The first kernel for the device's kind is the one that it runs. */
    output_of(KILN("gen", PRODUCT, "-o", "agreed"));
    const char *shipped = get_file("agreed/matmul_f32.cl");
    if (strncmp(text_at(json_object_get(benched, "device"), "key"), "cpu/", 4) == 0)
        shipped = strstr(shipped, "#if KILN_ON(KILN_CPU");
    assert_non_null(shipped);
    assert_contains(first_line(strstr(shipped, "/* pack=")), config);
}

static void what_is_shown_and_timed_on_opencl_is_what_ships(void **state)
{
    (void)state;
    if (!strstr(output_of(KILN("devices")), "opencl:0"))
        skip();
    assert_commands_agree("--dtype", "f32");
    assert_commands_agree("--config", "pack=1");
    assert_contains(output_of(KILN("variants", "matmul", "-t", "opencl", "--device", "gpu")),
                    "block=256");
}

static void cuda_is_tuned(void **state)
{
    (void)state;
    need_tool("c++");
    bool has_gpu = strstr(output_of(KILN("devices")), "cuda:0") && has_tool("nvcc");
    tune_on("cuda", has_gpu ? "cuda:0" : "sim");
}

static void bench_divides_the_work_by_the_time(void **state)
{
    (void)state;
    json_t *result = first_result(KILN("bench", "add", SMALL, "--json"));
    double time = number_at(result, "median_ns");
    assert_true(fabs(number_at(result, "gb_per_s") * time / 12000 - 1) < 1e-3);
    assert_true(fabs(number_at(result, "gflop_per_s") * time / 1000 - 1) < 1e-3);
    assert_true(number_at(result, "share_of_limit") > 0);
    assert_string_equal(text_at(result, "origin"), "untuned");
    assert_false(file_exists("kiln.db"));
}

static void bench_gives_each_launch_its_source(void **state)
{
    (void)state;
    put_file("two.kiln", "kernel k(x: f32[N]) -> (y: f32[N]) {\n"
                         "    half[i] = x[i] / 2\n"
                         "    top = max(i: half[i])\n"
                         "    y[i] = x[i] - top\n}\n");
    json_t *result = first_result(KILN("bench", "two.kiln", SMALL, "--launches", "--json"));
    json_t *launches = json_object_get(result, "launches"), *launch;
    double total = 0;
    size_t i;
    json_array_foreach (launches, i, launch)
        total += number_at(launch, "median_ns");
    assert_true(fabs(total / number_at(result, "median_ns") - 1) < 0.01);
    json_t *first = json_object_get(json_array_get(launches, 0), "source");
    json_t *last = json_object_get(json_array_get(launches, i - 1), "source");
    assert_string_equal(json_string_value(json_array_get(first, 0)),
                        "two.kiln:2: half[i] = x[i] / 2");
    assert_string_equal(json_string_value(json_array_get(last, json_array_size(last) - 1)),
                        "two.kiln:4: y[i] = x[i] - top");
}

static void progress_shows_only_on_a_terminal(void **state)
{
    (void)state;
    need_tool("script");
    const char *command = "\"$KILN\" tune neg --isa portable --budget 0.01 --db shown.db";
    assert_contains(output_of(CAPTURE("script", "-qec", command, "/dev/null")), "(compiling)");
    assert_string_equal(KILN("tune", "neg", SMALL, "--budget", "0.01", "--db", "shown.db").err, "");
}

static void mistakes_are_refused_before_any_file_is_made(void **state)
{
    (void)state;
    assert_refused(KILN("tune", "neg", "--size", "Q=4"), 2, "'Q'");
    assert_refused(KILN("tune", "neg", "-D", "N=64", "--size", "N=128"), 2, "already bound");
    assert_refused(KILN("tune", "neg", "--size", "N=1e15"), 1, "GB of memory");
    assert_refused(KILN("tune", "neg", "--db", "x.jsonl"), 2, "export");
    assert_refused(KILN("tune", "neg", "[1,2]", "--size", "N=3"), 1, "N");
    assert_int_not_equal(KILN("tune", "neg", "--config", "nonsense=1").status, 0);
    setenv("CC", "no-such-compiler", 1);
    assert_refused(KILN("tune", "neg"), 1, "no-such-compiler");
    assert_false(file_exists("kiln.db"));
}

#define CASE(test) cmocka_unit_test_teardown(test, mend)

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        CASE(the_fastest_variant_wins_and_is_built_in),
        CASE(crashes_and_failed_builds_are_recorded_and_tried_again),
        CASE(wrong_answers_are_recorded),
        CASE(a_hang_is_cut_short),
        CASE(if_none_passes_it_fails_and_says_why),
        CASE(a_killed_run_resumes),
        CASE(shards_cover_each_variant_once_while_sharing_a_database),
        CASE(on_a_tie_the_incumbent_stays),
        CASE(a_gain_that_the_bouts_do_not_see_again_is_none),
        CASE(a_winner_is_checked_with_all_its_code),
        CASE(what_is_too_long_to_interpret_is_held_to_the_default),
        CASE(a_search_starts_from_the_winner_of_another_size),
        CASE(renaming_a_temporary_stales_nothing),
        CASE(inout_data_is_restored_between_calls),
        CASE(the_users_data_is_what_is_timed),
        CASE(an_edit_makes_records_stale_until_they_are_measured_again),
        CASE(kernels_of_one_name_keep_their_own_records),
        CASE(records_follow_a_kernel_that_is_renamed_or_moved),
        CASE(a_result_may_depend_on_a_tune_constant),
        CASE(a_manifest_is_tuned_at_its_own_sizes),
        CASE(opencl_is_tuned),
        CASE(what_is_shown_and_timed_on_opencl_is_what_ships),
        CASE(cuda_is_tuned),
        CASE(bench_divides_the_work_by_the_time),
        CASE(bench_gives_each_launch_its_source),
        CASE(progress_shows_only_on_a_terminal),
        CASE(mistakes_are_refused_before_any_file_is_made),
    };
    return cmocka_run_group_tests(tests, list_variants, NULL);
}
