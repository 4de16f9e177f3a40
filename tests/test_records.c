/* `kiln db` and `kiln report`, on records written by hand. */
#include "support/records.h"

#include <signal.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

static const char *exported(const char *database)
{
    return output_of(KILN("db", "export", "--db", database));
}

static void import(const char *source, const char *database)
{
    output_of(KILN("db", "import", source, "--db", database));
}

static File bytes_of(const char *path)
{
    return file_read(test_context(), path, SIZE_MAX);
}

static void assert_unchanged(File before)
{
    File after = bytes_of(before.path);
    assert_int_equal(after.length, before.length);
    assert_memory_equal(after.bytes, before.bytes, before.length);
}

static void put_many_records(const char *path, const char *kernel, int count)
{
    Text text = {test_context()};
    for (int i = 0; i < count; i++)
        text_add(&text, record_line((Record){format_text(test_context(), "block=%d", i + 1),
                                             100 + i, .kernel = kernel}));
    put_file(path, text_string(&text));
}

static void run_sql(const char *path, const char *script)
{
    sqlite3 *handle;
    assert_int_equal(sqlite3_open(path, &handle), SQLITE_OK);
    assert_int_equal(sqlite3_exec(handle, script, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(handle);
}

static void an_export_is_the_imported_lines_sorted(void **state)
{
    (void)state;
    Record a = {"block=16", 30, .kernel = "abs"}, b = {"block=128", 20, .is_default = true};
    Record c = {"block=16", .status = "crashed", .reason = "said \\\"no\\\""};
    PUT_RECORDS("unsorted.txt", c, a, b, a);
    import("unsorted.txt", "sorted.db");
    const char *expected =
        format_text(test_context(), "%s%s%s", record_line(a), record_line(b), record_line(c));
    assert_string_equal(exported("sorted.db"), expected);
    output_of(KILN("db", "export", "--db", "sorted.db", "-o", "sorted.jsonl"));
    assert_string_equal(get_file("sorted.jsonl"), expected);
    assert_refused(KILN("db", "export", "--db", "sorted.db", "-o", "./sorted.db"), 2, "replace");
}

static void merging_twice_or_in_another_order_changes_nothing(void **state)
{
    (void)state;
    Record shared = {"block=1", 10};
    PUT_RECORDS("a.jsonl", shared, {"block=2", 20, .key = "Other/2/2"});
    PUT_RECORDS("b.jsonl", {"block=3", 30}, shared);
    import("a.jsonl", "a.db");
    import("b.jsonl", "b.db");
    output_of(KILN("db", "merge", "a.db", "b.db", "--db", "ab.db"));
    output_of(KILN("db", "merge", "b.db", "a.db", "--db", "ba.db"));
    assert_string_equal(exported("ab.db"), exported("ba.db"));
    assert_int_equal(json_array_size(exported_records("ab.db")), 3);

    File before = bytes_of("ab.db");
    json_t *again = parse_json(
        output_of(KILN("db", "merge", "a.db", "b.jsonl", "ab.db", "--db", "ab.db", "--json")));
    assert_int_equal(number_at(again, "added"), 0);
    assert_int_equal(number_at(again, "present"), 3);
    assert_unchanged(before);
}

static const char *replaced(const char *text, const char *old, const char *replacement)
{
    const char *at = strstr(text, old);
    assert_non_null(at);
    return format_text(test_context(), "%.*s%s%s", (int)(at - text), text, replacement,
                       at + strlen(old));
}

static void a_faulty_line_is_named_and_nothing_is_imported(void **state)
{
    (void)state;
    static const char *const faults[][3] = {
        {"}\n", "", "not a measurement in JSON"},
        {"\"version\":1", "\"version\":2", "newer"},
        {"\"kernel\"", "\"colonel\"", "\"kernel\""},
        {"10.0", "-10.0", "median_ns"},
        {"10.0", "0", "median_ns"},
        {"\"search\"", "\"guess\"", "guess"},
        {"\"portable\"", "\"mmx\"", "mmx"},
        {"2026-01-01", "2026-02-31", "\"time\""},
        {"block=1", "block", "NAME=NUMBER"},
        {":1000}", ":\"many\"}", "\"sizes\""},
        {"abcdef", "abcdeg", "\"code\""},
    };
    PUT_RECORDS("good.jsonl", {"block=7", 70});
    import("good.jsonl", "kept.db");
    File before = bytes_of("kept.db");
    const char *line = record_line((Record){"block=1", 10});
    for (int i = 0; i < COUNT_OF(faults); i++) {
        put_file("bad.jsonl", format_text(test_context(), "%s\n%s", line,
                                          replaced(line, faults[i][0], faults[i][1])));
        Captured result = KILN("db", "import", "bad.jsonl", "--db", "kept.db");
        assert_refused(result, 1, "bad.jsonl:3:");
        assert_contains(result.err, faults[i][2]);
    }
    assert_unchanged(before);
    assert_refused(KILN("db", "import", "good.jsonl", "gone.jsonl", "--db", "new.db"), 1, "gone");
    assert_false(file_exists("new.db"));
}

static void assert_refused_by_all(const char *path, const char *part)
{
    File before = bytes_of(path);
    PUT_RECORDS("one.jsonl", {"block=1", 10});
    assert_refused(KILN("db", "list", "--db", path), 1, part);
    assert_refused(KILN("db", "prune", "--db", path), 1, part);
    assert_refused(KILN("db", "import", "one.jsonl", "--db", path), 1, part);
    assert_refused(KILN("gen", "neg", "-o", "never", "--db", path), 1, part);
    assert_refused(KILN("tune", "neg", "--db", path), 1, part);
    assert_refused(KILN("report", "-o", "never", "--db", path), 1, part);
    assert_unchanged(before);
    assert_false(file_exists("never"));
}

static void foreign_damaged_and_newer_files_are_left_alone(void **state)
{
    (void)state;
    put_file("notes.db", "Somebody's notes, which are no database at all.\n");
    assert_refused_by_all("notes.db", "notes.db is not a tuning database");
    put_file("byte.db", "x");
    assert_refused_by_all("byte.db", "not a tuning database");
    run_sql("other.db", "CREATE TABLE address (street)");
    assert_refused_by_all("other.db", "not a tuning database");

    put_many_records("many.jsonl", "neg", 1000);
    import("many.jsonl", "newer.db");
    File whole = bytes_of("newer.db");
    run_sql("newer.db", "PRAGMA user_version = 99");
    assert_refused_by_all("newer.db", "schema version 99, newer");

    file_write(test_context(), "short.db", whole.bytes, whole.length / 2);
    assert_refused_by_all("short.db", "short.db is damaged");
    char *scribbled = duplicate(test_context(), whole.bytes, whole.length);
    memset(scribbled + whole.length - 8192, 0x55, 4096);
    file_write(test_context(), "scribbled.db", scribbled, whole.length);
    assert_refused_by_all("scribbled.db", "scribbled.db is damaged");
}

/* A limit on the size of files stops a write half way, as a full disk does. */
static Captured import_within(const char *blocks, const char *source, const char *database)
{
    return CAPTURE("sh", "-c", "ulimit -f $1 && exec \"$KILN\" db import $2 --db $3", "sh", blocks,
                   source, database);
}

static void a_full_disk_changes_nothing(void **state)
{
    (void)state;
    PUT_RECORDS("one.jsonl", {"block=1", 10});
    import("one.jsonl", "full.db");
    File before = bytes_of("full.db");
    put_many_records("many.jsonl", "abs", 3000);
    assert_refused(import_within("128", "many.jsonl", "full.db"), 1, "full.db");
    assert_unchanged(before);
    assert_false(file_exists("full.db-journal"));
    assert_refused(import_within("1", "one.jsonl", "unborn.db"), 1, "unborn.db");
    assert_false(file_exists("unborn.db"));
}

static void a_killed_writer_is_undone(void **state)
{
    (void)state;
    put_many_records("many.jsonl", "neg", 1000);
    import("many.jsonl", "killed.db");
    const char *before = exported("killed.db");
    pid_t writer = fork();
    if (writer == 0) {
        sqlite3 *handle;
        sqlite3_open("killed.db", &handle);
        sqlite3_exec(handle, "PRAGMA cache_size = 1; BEGIN; UPDATE measurement SET samples = 5",
                     NULL, NULL, NULL);
        raise(SIGKILL);
    }
    waitpid(writer, NULL, 0);
    assert_true(file_exists("killed.db-journal"));
    assert_string_equal(exported("killed.db"), before);
}

static void several_writers_may_create_one_database(void **state)
{
    (void)state;
    for (int i = 0; i < 8; i++)
        put_many_records(format_text(test_context(), "part%d.jsonl", i),
                         format_text(test_context(), "kernel%d", i), 50);
    Captured result = CAPTURE(
        "sh", "-c", "for part in part*; do \"$KILN\" db import $part --db crowd.db & done; wait");
    assert_string_equal(result.err, "");
    assert_int_equal(json_array_size(exported_records("crowd.db")), 8 * 50);
}

static void put_history_of(const char *path, const char *file)
{
    PUT_RECORDS(path, {"block=1", 90, .is_default = true, .file = file},
                {"block=1", 80, "final", .second = 5, .is_default = true, .file = file},
                {"block=2", 10, "winner", .code = "000000000000000a", .file = file},
                {"block=2", 40, "winner", .second = 5, .file = file},
                {"block=3", 39, "final", .second = 5, .file = file},
                {"block=4", .status = "timed_out", .reason = "after 2 s", .file = file},
                {"block=1", 500, .key = "Far/9/9", .name = "Distant Chip", .file = file});
}

static void put_history(const char *path)
{
    put_history_of(path, "catalogue");
}

static void list_shows_the_standing_winner_and_its_gain(void **state)
{
    (void)state;
    put_history("history.jsonl");
    json_t *list = parse_json(
        output_of(KILN("db", "list", "--db", "history.jsonl", "--device", "madeup", "--json")));
    assert_int_equal(json_array_size(list), 1);
    json_t *summary = json_array_get(list, 0);
    assert_string_equal(text_at(json_object_get(summary, "winner"), "config"), "block=2");
    assert_int_equal(number_at(summary, "gain"), 2);
    assert_int_equal(number_at(summary, "timed"), 3);
    assert_string_equal(text_at(json_array_get(json_object_get(summary, "failures"), 0), "reason"),
                        "after 2 s");
    const char *table = output_of(KILN("db", "list", "--db", "history.jsonl"));
    assert_contains(table, "40.0 ns  2.00x  block=2");
    assert_contains(table, "Distant Chip");
    assert_refused(KILN("db", "list", "--db", "absent.db"), 1, "absent.db");
    assert_false(file_exists("absent.db"));
}

static void prune_keeps_the_latest_of_each_configuration(void **state)
{
    (void)state;
    put_history("history.jsonl");
    import("history.jsonl", "pruned.db");
    const char *listed = output_of(KILN("db", "list", "--db", "pruned.db"));
    assert_contains(output_of(KILN("db", "prune", "--db", "pruned.db")), " 2 superseded");
    assert_int_equal(json_array_size(exported_records("pruned.db")), 5);
    assert_lacks(exported("pruned.db"), "000000000000000a");
    assert_string_equal(output_of(KILN("db", "list", "--db", "pruned.db")), listed);
    assert_contains(output_of(KILN("db", "prune", "--db", "pruned.db")), " 0 superseded");
}

static void prune_keeps_other_code_if_the_file_is_unknown(void **state)
{
    (void)state;
    put_history_of("history.jsonl", NULL);
    import("history.jsonl", "unknown.db");
    assert_contains(output_of(KILN("db", "prune", "--db", "unknown.db")), " 1 superseded");
    assert_contains(exported("unknown.db"), "000000000000000a");
}

static void assert_drop_leaves(const char *const *command, int removed, int left)
{
    assert_contains(output_of(capture(command)),
                    format_text(test_context(), " %d measurements dropped", removed));
    assert_int_equal(json_array_size(exported_records("drop.db")), left);
}

static void drop_deletes_by_kernel_size_or_device(void **state)
{
    (void)state;
#define DROP(...) (const char *const[]){"kiln", "db", "drop", "--db", "drop.db", __VA_ARGS__, NULL}
    PUT_RECORDS("drop.jsonl", {"block=1", 9}, {"block=2", 9}, {"block=1", 9, .key = "Far/9/9"},
                {"block=1", 9, .sizes = "{\"M\":2,\"N\":64}"}, {"block=1", 9, .kernel = "abs"},
                {"block=1", 9, .kernel = "k", .file = "a.kiln"},
                {"block=1", 9, .kernel = "k", .file = "b.kiln"});
    import("drop.jsonl", "drop.db");
    assert_refused(capture(DROP("--json")), 2, "say what goes");
    assert_drop_leaves(DROP("abs", "--size", "N=64"), 0, 7);
    assert_drop_leaves(DROP("--size", "N=64"), 1, 6);
    assert_drop_leaves(DROP("--device", "far"), 1, 5);
    assert_drop_leaves(DROP("a.kiln:k"), 1, 4);
    assert_drop_leaves(DROP("neg", "b.kiln"), 3, 1);
    assert_lacks(output_of(KILN("db", "list", "--db", "drop.db")), "neg");
}

static void times_from_before_an_edit_are_not_listed(void **state)
{
    (void)state;
    PUT_RECORDS("edited.jsonl",
                {"block=1", 90, "final", .is_default = true, .code = "a", .file = "x"},
                {"block=2", 10, "winner", .code = "b", .file = "x"},
                {"block=1", 80, "winner", .is_default = true, .second = 5, .file = "x"});
    import("edited.jsonl", "edited.db");
    for (int pruned = 0; pruned < 2; pruned++) {
        assert_contains(output_of(KILN("db", "list", "--db", "edited.db")), "80.0 ns  1.00x");
        output_of(KILN("db", "prune", "--db", "edited.db"));
    }
}

static void an_export_keeps_what_its_file_holds(void **state)
{
    (void)state;
    Record mine = {"block=1", 10}, theirs = {"block=2", 20, .key = "Other/2/2"};
    PUT_RECORDS("mine.jsonl", mine, {"block=3", 30, .key = "Unwanted/3/3"});
    PUT_RECORDS("both.jsonl", mine, theirs);
    PUT_RECORDS("theirs.jsonl", theirs);
    static const char *const formats[] = {"jsonl", "t4"};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        const char *format = formats[i];
        output_of(KILN("db", "export", "--db", "theirs.jsonl", "--format", format, "-o", format));
        for (int again = 0; again < 2; again++) {
            output_of(KILN("db", "export", "--db", "mine.jsonl", "--device", "madeup", "--format",
                           format, "-o", format));
            assert_string_equal(
                get_file(format),
                output_of(KILN("db", "export", "--db", "both.jsonl", "--format", format)));
        }
    }
}

static void an_export_replaces_nothing_else(void **state)
{
    (void)state;
    PUT_RECORDS("one.jsonl", {"block=1", 10});
    import("one.jsonl", "precious.db");
    put_file("k.kiln", "fn f(x) = x\n");
    put_file("data.jsonl", "{\"prompt\": 1}\n");
    put_file("conflict.jsonl", "<<<<<<< HEAD\n");
    put_file("t4.json", "{\"schema_version\": \"1.0.0\", \"results\": [{}]}");
    static const char *const paths[] = {"precious.db", "k.kiln", "data.jsonl", "conflict.jsonl",
                                        "t4.json"};
    for (int i = 0; i < 2 * COUNT_OF(paths); i++) {
        File before = bytes_of(paths[i / 2]);
        assert_refused(KILN("db", "export", "--db", "one.jsonl", "-o", before.path, "--format",
                            i % 2 ? "t4" : "jsonl"),
                       1, "is not an export");
        assert_unchanged(before);
    }
}

static void t4_has_each_result_in_its_own_words(void **state)
{
    (void)state;
    PUT_RECORDS("t4.jsonl", {"block=1,tiles=4", 2500}, {"block=2", .status = "build_failed"},
                {"block=3", .status = "crashed"}, {"block=4", .status = "timed_out"},
                {"block=5", .status = "wrong_answer"});
    json_t *document =
        parse_json(output_of(KILN("db", "export", "--db", "t4.jsonl", "--format", "t4")));
    assert_string_equal(text_at(document, "schema_version"), "1.0.0");
    json_t *results = json_object_get(document, "results"), *first = json_array_get(results, 0);
    static const char *const words[] = {"correct", "compile", "runtime", "timeout", "correctness"};
    assert_int_equal(json_array_size(results), COUNT_OF(words));
    for (int i = 0; i < COUNT_OF(words); i++) {
        json_t *result = json_array_get(results, (size_t)i);
        assert_string_equal(text_at(result, "invalidity"), words[i]);
        assert_int_equal(number_at(result, "correctness"), i == 0);
        assert_true(json_is_array(json_object_get(json_object_get(result, "times"), "runtimes")));
    }
    assert_int_equal(number_at(json_object_get(first, "configuration"), "tiles"), 4);
    json_t *time = json_array_get(json_object_get(first, "measurements"), 0);
    assert_string_equal(text_at(time, "unit"), "ms");
    assert_true(number_at(time, "value") == 0.0025);
}

/* These two files were written by the first release. They must open in every later one. */
static void version_1_files_still_open(void **state)
{
    (void)state;
    File database = bytes_of(source_path("tests/data/version1.db"));
    file_write(test_context(), "old.db", database.bytes, database.length);
    File before = bytes_of("old.db");
    const char *lines = source_path("tests/data/version1.jsonl");
    assert_string_equal(exported("old.db"), exported(lines));
    assert_contains(output_of(KILN("db", "list", "--db", "old.db")), "gelu T=f32");
    output_of(KILN("gen", "gelu", "--db", "old.db", "-o", "old"));
    assert_contains(get_file("old/gelu_f32.c"), "fastest of");
    assert_unchanged(before);
    assert_contains(output_of(KILN("db", "import", lines, "--db", "old.db")), " 0 measurements");
    assert_string_equal(exported("old.db"), get_file(lines));
}

static void the_shipped_records_are_built_in(void **state)
{
    (void)state;
    output_of(KILN("gen", "rms_norm", "--db", source_path("tune/records/zen3.jsonl"), "-o", "."));
    assert_contains(get_file("rms_norm_f32.c"), "fastest of");
}

/* An empty file is version 0, and takes the same path as any older schema. */
static void only_a_writer_migrates_the_file(void **state)
{
    (void)state;
    put_file("empty.db", "");
    assert_string_equal(exported("empty.db"), "");
    assert_int_equal(bytes_of("empty.db").length, 0);
    PUT_RECORDS("one.jsonl", {"block=1", 10});
    import("one.jsonl", "empty.db");
    assert_string_equal(exported("empty.db"), get_file("one.jsonl"));
}

static void the_report_has_each_device_gain_and_failure(void **state)
{
    (void)state;
    put_history("history.jsonl");
    output_of(KILN("report", "--db", "history.jsonl", "-o", "report.html"));
    const char *page = get_file("report.html");
    assert_int_equal(occurrences(page, "<svg class=roofline"), 2);
    assert_int_equal(occurrences(page, "<g class='mark"), 2);
    assert_contains(page, "<h2>Distant Chip</h2>");
    assert_contains(page, "100 GB/s");
    assert_contains(page, "2.00x");
    assert_contains(page, "3 variants, from 39.0 ns to 80.0 ns");
    assert_contains(page, "after 2 s");
    assert_lacks(page, "http:");
    assert_lacks(page, "https:");
}

static void names_from_the_database_stay_text(void **state)
{
    (void)state;
    const char *markup = "</title><img src='x'>&\\u001b[2J";
    PUT_RECORDS("names.jsonl",
                {"<img>=1", 10, .kernel = markup, .bindings = markup, .name = markup,
                 .key = "<img>/1", .sizes = "{\"<img>\":1}"},
                {"<img>=2", .status = "crashed", .reason = markup, .kernel = markup});
    output_of(KILN("report", "--db", "names.jsonl", "-o", "names.html"));
    assert_lacks(get_file("names.html"), "<img");
    assert_contains(get_file("names.html"), "&lt;/title&gt;&lt;img src=&#39;x&#39;&gt;&amp;");
    assert_lacks(output_of(KILN("db", "list", "--db", "names.jsonl")), "\033");
}

static void wrong_usage_is_refused(void **state)
{
    (void)state;
    assert_refused(KILN("db"), 2, "list, export");
    assert_refused(KILN("db", "vacuum"), 2, "'vacuum'");
    assert_refused(KILN("db", "import"), 2, "files");
    assert_refused(KILN("db", "list", "x.db"), 2, "--db");
    assert_refused(KILN("db", "merge", "a.db", "-o", "b.db"), 2, "--db");
    assert_refused(KILN("db", "export", "--format", "csv"), 2, "csv");
    assert_refused(KILN("db", "prune", "--db", "x.jsonl"), 2, "export");
    assert_refused(KILN("report"), 2, "-o");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_export_is_the_imported_lines_sorted),
        cmocka_unit_test(merging_twice_or_in_another_order_changes_nothing),
        cmocka_unit_test(a_faulty_line_is_named_and_nothing_is_imported),
        cmocka_unit_test(foreign_damaged_and_newer_files_are_left_alone),
        cmocka_unit_test(a_full_disk_changes_nothing),
        cmocka_unit_test(a_killed_writer_is_undone),
        cmocka_unit_test(several_writers_may_create_one_database),
        cmocka_unit_test(list_shows_the_standing_winner_and_its_gain),
        cmocka_unit_test(prune_keeps_the_latest_of_each_configuration),
        cmocka_unit_test(prune_keeps_other_code_if_the_file_is_unknown),
        cmocka_unit_test(drop_deletes_by_kernel_size_or_device),
        cmocka_unit_test(times_from_before_an_edit_are_not_listed),
        cmocka_unit_test(an_export_keeps_what_its_file_holds),
        cmocka_unit_test(an_export_replaces_nothing_else),
        cmocka_unit_test(t4_has_each_result_in_its_own_words),
        cmocka_unit_test(version_1_files_still_open),
        cmocka_unit_test(the_shipped_records_are_built_in),
        cmocka_unit_test(only_a_writer_migrates_the_file),
        cmocka_unit_test(the_report_has_each_device_gain_and_failure),
        cmocka_unit_test(names_from_the_database_stay_text),
        cmocka_unit_test(wrong_usage_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
