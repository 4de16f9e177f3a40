/* Each row of data/cases.tsv is a fault that users of other systems have hit, with the right
 * value. data/library_cases.tsv adds the function library's edges and the manual's random formulas,
 * with values worked out in Python, and data/index_cases.tsv has indices that wrap or stray.
 * All of them run on the interpreter and on every device. */
#include "support/devices.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"
#include "interp/interp.h"

/* Odd, and enough that each element of a short row meets every lane, in the body and the tail. */
enum { REPEATS = 67 };
enum { FAULT, WORDS, EXPECTED, TOLERANCE, POINTWISE, COLUMNS };

typedef struct Case {
    const char *fault, *words, *expected;
    double tolerance;
    bool is_pointwise;
    Job job;
} Case;

typedef LIST(Case) Cases;

/* In a list, `7{3}` stands for `7,7,7`. */
static const char *with_runs_written_out(Context *ctx, const char *text)
{
    for (const char *brace = text; (brace = strchr(brace, '{')); brace++) {
        char *end;
        long count = strtol(brace + 1, &end, 10);
        if (*end != '}')
            continue;
        const char *start = brace;
        while (!strchr("[,", start[-1]))
            start--;
        Names copies = {0};
        for (long i = 0; i < count; i++)
            PUSH(ctx, copies, copy_text(ctx, start, (size_t)(brace - start)));
        return format_text(ctx, "%.*s%s%s", (int)(start - text), text, join_names(ctx, copies, ","),
                           with_runs_written_out(ctx, end + 1));
    }
    return text;
}

static Cases read_cases(Context *ctx, const char *path, Cases cases)
{
    int before = cases.count;
    const char *text = strchr(get_file(source_path(path)), '\n');
    char *rest = copy_text(ctx, text + 1, strlen(text + 1));
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        const char *cells[COLUMNS];
        for (int i = 0; i < COLUMNS; i++)
            assert_non_null(cells[i] = strsep(&line, "\t"));
        Array tolerance = array_parse(ctx, cells[TOLERANCE], TYPE_F64);
        PUSH(ctx, cases,
             (Case){cells[FAULT], cells[WORDS], with_runs_written_out(ctx, cells[EXPECTED]),
                    array_number(&tolerance, 0), same_text(cells[POINTWISE], "yes")});
    }
    assert_true(cases.count > before);
    return cases;
}

/* The words are those of `kiln run`, with single quotes around any that hold spaces. */
static Job job_of(Context *ctx, const char *text)
{
    Names words = {0};
    for (char *rest = copy_string(ctx, text); rest;) {
        bool is_quoted = *rest == '\'';
        rest += is_quoted;
        const char *word = strsep(&rest, is_quoted ? "'" : " ");
        if (word[0])
            PUSH(ctx, words, word);
    }
    Options options = options_parse(ctx, "a case", "-e -D --dtype", words);
    separate_inputs(ctx, &options);
    return resolve_job(ctx, &options);
}

static Array repeated(Context *ctx, const Array *array)
{
    int64_t length = array_count(array) * REPEATS;
    Array longer = array_new(ctx, array->type, 1, &length);
    longer.name = array->name;
    for (size_t i = 0; i < REPEATS; i++)
        memcpy((char *)longer.data + i * array_bytes(array), array->data, array_bytes(array));
    return longer;
}

static Cases prepared_cases(Context *ctx)
{
    Cases cases = read_cases(ctx, "tests/data/cases.tsv", (Cases){0});
    cases = read_cases(ctx, "tests/data/library_cases.tsv", cases);
    cases = read_cases(ctx, "tests/data/index_cases.tsv", cases);
    EACH (row, cases) {
        row->job = job_of(ctx, with_runs_written_out(ctx, row->words));
        EACH (input, row->job.inputs)
            if (row->is_pointwise)
                *input = repeated(ctx, input);
    }
    return cases;
}

static Arguments *arguments_of(Context *ctx, const Case *row)
{
    Arguments *arguments = job_arguments(ctx, &row->job);
    arguments_complete(ctx, arguments, (Setup){.guard = GUARD_BYTES, .poison = true});
    return arguments;
}

static bool is_close(double actual, double expected, double tolerance)
{
    if (isnan(expected))
        return isnan(actual);
    if (isinf(expected))
        return actual == expected;
    return fabs(actual - expected) <= tolerance * fabs(expected);
}

/* The result is the last tensor that the kernel writes. Prints what is wrong with it. */
static bool is_right(Context *ctx, const Case *row, const Arguments *arguments, const char *where)
{
    const Argument *written = &arguments->params[arguments->kernel->params.count - 1];
    Array actual = arguments_read(ctx, written);
    Array expected = array_parse(ctx, row->expected, TYPE_F64);
    if (row->is_pointwise)
        expected = repeated(ctx, &expected);
    assert_string_equal(shape_text(ctx, actual.rank, actual.dims),
                        shape_text(ctx, expected.rank, expected.dims));
    assert_null(arguments_damage(ctx, arguments));
    for (int64_t i = 0; i < array_count(&expected); i++) {
        double got = array_number(&actual, i), wanted = array_number(&expected, i);
        if (!is_close(got, wanted, row->tolerance)) {
            print_error("%s, on %s: element %d of `%s` is %.17g, not %.17g\n", row->fault, where,
                        (int)i, row->words, got, wanted);
            return false;
        }
    }
    return true;
}

static void known_faults_are_absent_on_the_interpreter(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Cases cases = prepared_cases(ctx);
    int wrong = 0;
    EACH (row, cases) {
        Arguments *arguments = arguments_of(ctx, row);
        interp_run(ctx, arguments, (Config){0});
        wrong += !is_right(ctx, row, arguments, "the interpreter");
    }
    assert_int_equal(wrong, 0);
}

static int count_wrong(Context *ctx, const Device *device, Cases cases)
{
    EntryPoints entries = {0};
    for (int i = 0; i < cases.count; i++)
        PUSH(ctx, entries, (EntryPoint){cases.items[i].job.kernel, format_text(ctx, "row%d", i)});
    const Loaded *loaded = load_entries(ctx, device, entries);
    int wrong = 0;
    for (int i = 0; i < cases.count; i++) {
        const Case *row = &cases.items[i];
        if (!device->has_f64 && strstr(row->words, "f64"))
            continue;
        Arguments *arguments = arguments_of(ctx, row);
        Resident *resident = resident_new(ctx, device, arguments);
        call_run(ctx, (Call){loaded, i}, resident);
        resident_download(ctx, resident);
        wrong += !is_right(ctx, row, arguments, device_label(device));
    }
    return wrong;
}

static void known_faults_are_absent(void **state)
{
    Devices devices = devices_under_test(state);
    Cases cases = prepared_cases(test_context());
    int wrong = 0;
    EACH (device, devices)
        wrong += count_wrong(test_context(), *device, cases);
    assert_int_equal(wrong, 0);
}

/* A driver for a CPU would take the CPU's schedules. */
static void known_faults_are_absent_from_gpu_schedules(void **state)
{
    Context *ctx = test_context();
    Device *device = scheduled_as_gpu(ctx, devices_under_test(state).items[0], 256);
    assert_int_equal(count_wrong(ctx, device, prepared_cases(ctx)), 0);
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_faults_are_absent_on_the_interpreter),
        ON_EVERY_DEVICE(known_faults_are_absent),
        ON_DEVICE(known_faults_are_absent_from_gpu_schedules, opencl),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
