/* The command as a user meets it: options, exit codes, WHAT and ARG. */
#include "support/records.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT(...) format_text(test_context(), __VA_ARGS__)
#define INTERPRET(...) output_of(KILN("run", "-t", "interp", __VA_ARGS__))

static const char manifest[] =
    "kernel scale(x: T[N], factor: T = 2) -> (y: T[N]) { y[i] = x[i] * factor }\n"
    "export small = scale with T = f16\n"
    "export triple = scale with T = f32, factor = 3\n";

static json_t *json_of(Captured captured)
{
    return parse_json(output_of(captured));
}

static void every_command_has_help_with_an_example(void **state)
{
    (void)state;
    static const char *const commands[] = {"ops",  "show",  "gen",     "run", "variants",
                                           "tune", "bench", "devices", "db",  "report"};
    const char *overview = output_of(KILN("--help"));
    for (int i = 0; i < COUNT_OF(commands); i++) {
        assert_contains(overview, format_text(test_context(), "\n  %s ", commands[i]));
        const char *help = output_of(KILN(commands[i], "--help"));
        assert_contains(help, format_text(test_context(), "example: kiln %s", commands[i]));
        assert_string_equal(help, output_of(KILN("help", commands[i])));
    }
    assert_string_equal(output_of(KILN("--version")), "kiln " KILN_VERSION "\n");
}

static void wrong_usage_exits_2_and_says_why(void **state)
{
    (void)state;
    static const struct {
        const char *line, *message;
    } cases[] = {
        {"kiln", "usage: kiln COMMAND"},
        {"kiln gne", "did you mean 'gen'?"},
        {"kiln gen relu --dtpye f16 -o no", "did you mean '--dtype'?"},
        {"kiln gen relu --dtype bf61 -o no", "did you mean 'bf16'?"},
        {"kiln gen relu -t opncl -o no", "did you mean 'opencl'?"},
        {"kiln gen relu -t interp -o no", "only for kiln run"},
        {"kiln gen relu --arch hopper -o no", "such as sm_90"},
        {"kiln gen relu -D N -o no", "NAME=VALUE"},
        {"kiln gen relu --diff=yes -o no", "takes no value"},
        {"kiln gen relu -o no -o other", "-o is given twice"},
        {"kiln gen relu -o", "-o needs a value"},
        {"kiln gen relu", "-o DIR"},
        {"kiln gen -o no", "no kernel is named"},
        {"kiln run relu 1 --diff", "kiln run does not take --diff"},
        {"kiln run relu 1 2", "one argument too many: relu takes (x)"},
        {"kiln run relu ''", "the value of 'x' is empty"},
        {"kiln run relu x=1 x=2", "'x' is given twice"},
        {"kiln run clamp -D min=0 1 min=2", "'min' is bound to 0"},
        {"kiln run relu 1 -t c,opencl", "one target"},
        {"kiln run relu 1 --threads 0", "from 1 to"},
        {"kiln run relu 1 -o no.txt", "FILE.npy, FILE.npz or FILE.safetensors"},
        {"kiln run frexp 1 -o no.npy", "writes mantissa, exponent"},
        {"kiln bench relu --size N=1.5", "N must be a whole number"},
        {"kiln bench relu --size N=1,N=2", "gives N twice"},
        {"kiln tune relu --budget -1", "positive number of seconds"},
        {"kiln tune relu --shard 3/2", "from 0 to 2"},
        {"kiln show relu --stage looop", "'loop'"},
        {"kiln devices cpu", "does not take 'cpu'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Captured captured = shell(cases[i].line);
        assert_refused(captured, 2, cases[i].message);
        assert_string_equal(captured.out, "");
        assert_lacks(captured.err, "\033");
    }
    assert_false(file_exists("no"));
}

static void failed_work_exits_1_and_writes_nothing(void **state)
{
    (void)state;
    put_file("bad.kiln", "fn f(x) =\t2 * ex(x)\n");
    put_file("empty.kiln", "# nothing\n");
    Captured captured = KILN("gen", "relu", "bad.kiln", "-o", "no");
    assert_refused(captured, 1, "bad.kiln:1:15: error: ");
    assert_contains(captured.err, "fn f(x) =\t2 * ex(x)\n         \t    ^\n");
    assert_refused(KILN("gen", "glu", "-o", "no"), 1, "gelu");
    assert_refused(KILN("gen", "absent.kiln", "-o", "no"), 1, "absent.kiln");
    assert_refused(KILN("gen", "empty.kiln", "-o", "no"), 1, "empty.kiln defines no kernel");
    assert_refused(KILN("gen", "relu", "relu", "-o", "no"), 1, "would both write no/relu_f32.h");
    assert_refused(KILN("gen", "relu", "--db", "absent.db", "-o", "no"), 1, "absent.db");
    assert_refused(shell("ulimit -f 1; kiln gen gelu -o no"), 1, "gelu_f32");
    assert_refused(shell("kiln ops gelu >/dev/full"), 1, "cannot write to standard output");
    assert_false(file_exists("no"));
}

static void ops_lists_signatures_types_and_bounds(void **state)
{
    (void)state;
    const char *listing = output_of(KILN("ops", "tanh"));
    assert_contains(listing, "hardtanh(x, min_val = -1, max_val = 1)");
    assert_contains(listing, "4 ULP");
    assert_lacks(listing, "sigmoid(x)");
    json_t *entry = json_array_get(json_of(KILN("ops", "bitwise_xor", "--json")), 0);
    assert_string_equal(text_at(entry, "signature"), "bitwise_xor(a, b)");
    assert_int_equal(json_array_size(json_object_get(entry, "types")), 9);
    assert_contains(output_of(KILN("ops", "Q4_0")), "  struct Q4_0 { d: f16, qs: u8[16] }\n");
    assert_refused(KILN("ops", "sigmiod"), 1, "sigmoid");
}

static void show_prints_the_source_and_each_stage(void **state)
{
    (void)state;
    assert_contains(output_of(KILN("show", "bitwise_and")), "fn bitwise_and(");
    const char *source = "kernel twice(values: T[N]) -> (y: T[N]) { y[i] = values[i] * 2 }";
    assert_contains(output_of(KILN("show", "-e", source)), source);
    const char *tensor = output_of(KILN("show", "-e", source, "--stage", "tensor"));
    const char *block = output_of(KILN("show", "-e", source, "--stage", "block"));
    const char *loop = output_of(KILN("show", "-e", source, "--stage", "loop", "-t", "cuda"));
    assert_contains(tensor, "values[i]");
    assert_lacks(tensor, "grid");
    assert_contains(block, "grid");
    assert_contains(loop, "values");
}

static void devices_lists_the_cpu_first(void **state)
{
    (void)state;
    assert_contains(output_of(KILN("devices")), "\nsim ");
    json_t *cpu = json_array_get(json_of(KILN("devices", "--json")), 0);
    assert_string_equal(text_at(cpu, "id"), "cpu");
    assert_string_equal(text_at(cpu, "target"), "c");
}

static void a_listed_variant_can_be_pinned(void **state)
{
    (void)state;
    const char *listing = output_of(KILN("variants", "relu"));
    const char *second = first_line(strchr(listing, '\n') + 1);
    assert_string_not_equal(second, first_line(listing));
    assert_string_equal(output_of(KILN("run", "relu", "[-1,2]", "--config", second)),
                        "[0.0, 2.0]\n");
    json_t *first = json_array_get(json_of(KILN("variants", "relu", "--json")), 0);
    assert_true(json_is_integer(json_object_get(first, "width")));
    assert_contains(KILN("run", "relu", "1", "--config", "widht=1").err, "widht");
}

static void files_are_named_for_their_kernels(void **state)
{
    (void)state;
    assert_string_equal(
        output_of(KILN("gen", "relu", "--dtype", "BFloat16", "-t", "opencl,c,cuda", "-o", "a/b/")),
        "a/b/relu_bf16.h\na/b/relu_bf16.c\n"
        "a/b/relu_bf16_cuda.h\na/b/relu_bf16_cuda.cu\n"
        "a/b/relu_bf16_cl.h\na/b/relu_bf16_cl.c\na/b/relu_bf16.cl\n");
    put_file("my ops.kiln", manifest);
    assert_string_equal(output_of(KILN("gen", "my ops.kiln", "-o", ".")), "my_ops.h\nmy_ops.c\n");
    assert_contains(get_file("my_ops.h"), "int triple(const float *x, float *y, int64_t N);");
    assert_string_equal(output_of(KILN("gen", "my ops.kiln:small", "-o", ".")),
                        "small.h\nsmall.c\n");
    output_of(KILN("gen", "relu", "--name", "rectify", "-o", "."));
    assert_contains(get_file("rectify.h"), "int rectify(const float *x, float *y, int64_t N);");
    output_of(KILN("gen", "relu", "leaky_relu", "-Dnegative_slope=0.5", "--name=both", "-o."));
    assert_contains(get_file("both.h"), "int relu_f32(");
    assert_contains(get_file("both.h"), "int leaky_relu_f32(const float *x, float *y, int64_t N);");
}

static void what_picks_among_definitions(void **state)
{
    (void)state;
    put_file("scale.kiln", manifest);
    assert_refused(KILN("run", "scale.kiln", "[1]"), 2, "(small, triple); choose as in");
    assert_string_equal(INTERPRET("scale.kiln:triple", "[1]"), "[3.0]\n");
    assert_string_equal(INTERPRET("scale.kiln:triple", "-D", "factor=5", "[1]"), "[5.0]\n");
    assert_string_equal(INTERPRET("scale.kiln:scale", "[1]"), "[2.0]\n");
    const char *two = "fn inner(x) = x + 1; fn outer(x) = 2 * inner(x)";
    assert_string_equal(INTERPRET("-e", two, "[1]"), "[4.0]\n");
    assert_string_equal(INTERPRET("-e", two, "inner", "[1]"), "[2.0]\n");
}

static void arguments_go_by_position_or_name(void **state)
{
    (void)state;
    assert_string_equal(INTERPRET("sub", "[5]", "a=[7]"), "[2.0]\n");
    assert_string_equal(INTERPRET("clamp", "[nan,-3,2]", "-1", "max=1"), "[nan, -1.0, 1.0]\n");
    assert_string_equal(INTERPRET("clamp", "-D", "min=0", "[-3,2]", "1"), "[0.0, 1.0]\n");
    assert_string_equal(INTERPRET("neg", "-inf"), "inf\n");
    assert_string_equal(INTERPRET("frexp", "[8,0.75]"),
                        "mantissa = [0.5, 0.75]\nexponent = [4, 0]\n");
    const char *count = "kernel count() -> (y: i64[N]) { y[i] = i }";
    assert_string_equal(INTERPRET("-e", count, "N=3e0"), "[0, 1, 2]\n");
    assert_contains(KILN("run", "add", "[1]").err, "'b'");
}

static void functions_broadcast_by_their_inputs(void **state)
{
    (void)state;
    assert_string_equal(output_of(KILN("run", "add", "[[1],[2]]", "[10,20,30]", "--json")),
                        "{\"y\": {\"dtype\": \"f32\", \"shape\": [2, 3], "
                        "\"data\": [[11.0, 21.0, 31.0], [12.0, 22.0, 32.0]]}}\n");
    assert_contains(INTERPRET("neg", "[[1,2],[3,4]]", "--json"), "\"shape\": [2, 2]");
    assert_contains(INTERPRET("neg", "[[],[]]", "--json"), "\"shape\": [2, 0]");
    Captured captured = KILN("run", "add", "[1,2]", "[1,2,3]");
    assert_refused(captured, 1, "[2]");
    assert_contains(captured.err, "[3]");
}

static void files_settle_types_unless_dtype_does(void **state)
{
    (void)state;
    INTERPRET("abs", "[1.5,2049]", "--dtype", "f32", "-o", "f32.npy");
    INTERPRET("abs", "[1,2]", "--dtype", "f16", "-o", "f16.npy");
    INTERPRET("abs", "[1,2]", "--dtype", "i8", "-o", "i8.npy");
    assert_contains(INTERPRET("add", "f16.npy", "[1,1]", "--json"), "\"f16\"");
    assert_string_equal(INTERPRET("abs", "f32.npy", "--dtype", "f16"), "[1.5, 2048.0]\n");
    assert_string_equal(INTERPRET("add", "f16.npy", "f32.npy"), "[2.5, 2051.0]\n");
    assert_contains(INTERPRET("add", "i8.npy", "f16.npy", "--json"), "\"f16\"");
    const char *sum = "kernel k(a: T[N], b: T[N]) -> (y: T[N]) { y[i] = a[i] + b[i] }";
    assert_refused(KILN("run", "-e", sum, "f16.npy", "f32.npy"), 1, "'f32.npy' holds f32");
    assert_refused(KILN("run", "abs", "absent.npy"), 1, "absent.npy");
    INTERPRET("abs", "[300,70000]", "--dtype", "i64", "-o", "big.npy");
    INTERPRET("abs", "big.npy", "-o", "big.safetensors");
    const char *refusal = KILN("run", "abs", "[300]", "--dtype", "i8").err;
    assert_contains(refusal, "i8 cannot hold 300");
    assert_refused(KILN("run", "abs", "big.npy", "--dtype", "i8"), 1, refusal);
    assert_refused(KILN("run", "abs", "big.safetensors", "-D", "x=i8"), 1, refusal);
}

static void safetensors_hold_every_written_tensor(void **state)
{
    (void)state;
    const char *step = "kernel k(inout x: T[N]) -> (old: T[N]) { old[i] = x[i]; x[i] += 1 }";
    assert_string_equal(INTERPRET("-e", step, "[1,2]", "-o", "both.safetensors"), "");
    assert_string_equal(INTERPRET("abs", "both.safetensors:old"), "[1.0, 2.0]\n");
    assert_string_equal(INTERPRET("abs", "both.safetensors"), "[2.0, 3.0]\n");
}

static void source_saved_on_windows_gives_the_same_code(void **state)
{
    (void)state;
    assert_int_equal(mkdir("unix", 0700) | mkdir("windows", 0700), 0);
    put_file("unix/f.kiln", "fn f(x) {\n    return x + 1\n}\n");
    put_file("windows/f.kiln", "\xef\xbb\xbf"
                               "fn f(x) {\r\n    return x + 1\r\n}");
    output_of(shell("cd unix && kiln gen f.kiln -o . && cd ../windows && kiln gen f.kiln -o ."));
    assert_string_equal(get_file("windows/f_f32.c"), get_file("unix/f_f32.c"));
}

/* The text of the README's first fenced block that holds `part`. */
static const char *readme_block(const char *part)
{
    const char *readme = get_file(source_path("README.md"));
    for (const char *fence = strstr(readme, "\n```"); fence;) {
        const char *start = strchr(fence + 1, '\n') + 1, *end = strstr(start, "\n```");
        assert_non_null(end);
        const char *block = copy_text(test_context(), start, (size_t)(end - start) + 1);
        if (strstr(block, part))
            return block;
        fence = strstr(end + 1, "\n```");
    }
    fail_test("the README has no block with '%s'", part);
}

static void the_readme_shows_what_is_generated(void **state)
{
    (void)state;
    put_file("leaky.kiln", readme_block("fn leaky"));
    output_of(KILN("gen", "leaky.kiln", "-o", "readme"));
    const char *generated = format_text(test_context(), "%s%s", get_file("readme/leaky_f32.h"),
                                        get_file("readme/leaky_f32.c"));
    char *rest = format_text(test_context(), "%s", readme_block("int leaky_f32("));
    while (rest)
        assert_contains(generated, strsep(&rest, "\n"));
    put_file("norm.kiln", readme_block("kernel rms_norm"));
    assert_string_equal(output_of(KILN("gen", "norm.kiln", "-o", ".")),
                        "norm_bf16.h\nnorm_bf16.c\n");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_command_has_help_with_an_example),
        cmocka_unit_test(wrong_usage_exits_2_and_says_why),
        cmocka_unit_test(failed_work_exits_1_and_writes_nothing),
        cmocka_unit_test(ops_lists_signatures_types_and_bounds),
        cmocka_unit_test(show_prints_the_source_and_each_stage),
        cmocka_unit_test(devices_lists_the_cpu_first),
        cmocka_unit_test(a_listed_variant_can_be_pinned),
        cmocka_unit_test(files_are_named_for_their_kernels),
        cmocka_unit_test(what_picks_among_definitions),
        cmocka_unit_test(arguments_go_by_position_or_name),
        cmocka_unit_test(functions_broadcast_by_their_inputs),
        cmocka_unit_test(files_settle_types_unless_dtype_does),
        cmocka_unit_test(safetensors_hold_every_written_tensor),
        cmocka_unit_test(the_readme_shows_what_is_generated),
        cmocka_unit_test(source_saved_on_windows_gives_the_same_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
