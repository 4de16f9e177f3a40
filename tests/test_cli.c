/* The command as a user meets it: options, exit codes, WHAT and ARG, and the files written. */
#include "support/support.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"

#define FORMAT(...) format_text(test_context(), __VA_ARGS__)
#define INTERPRET(...) output_of(KILN("run", "-t", "interp", __VA_ARGS__))

static const char manifest[] =
    "kernel scale(x: T[N], factor: T = 2) -> (y: T[N]) { y[i] = x[i] * factor }\n"
    "export small = scale with T = f16\n"
    "export triple = scale with T = f32, factor = 3\n";

static json_t *json_of(Captured captured)
{
    json_error_t error;
    json_t *value = json_loads(output_of(captured), 0, &error);
    if (!value)
        fail_test("not JSON (%s):\n%s", error.text, captured.out);
    return json_owned(test_context(), value);
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    assert_non_null(text);
    return text;
}

static const char *first_line(const char *text)
{
    return copy_text(test_context(), text, strcspn(text, "\n"));
}

/* Runs a line in which `kiln` is the command under test. */
static Captured shell(const char *line)
{
    return CAPTURE("sh", "-c", format_text(test_context(), "kiln() { \"$0\" \"$@\"; }; %s", line),
                   kiln_path());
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
    assert_false(has_file("no"));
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
    assert_false(has_file("no"));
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

/* ---- What is written, and what is never replaced ---- */

#define GENERATE(...) KILN("gen", "--isa", "portable", __VA_ARGS__)

static int enter_folder(void **state)
{
    char *folder = mkdtemp(FORMAT("%s", "folder-XXXXXX"));
    *state = getcwd(NULL, 0);
    return folder ? chdir(folder) : -1;
}

static int leave_folder(void **state)
{
    int status = chdir(*state);
    free(*state);
    return status;
}

#define IN_OWN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

/* Of every file below the working directory. */
static const char *checksums(void)
{
    return output_of(shell("find . -type f -exec cksum {} + | sort"));
}

static void assert_changes_nothing(const char *line, int status, const char *message)
{
    const char *before = checksums();
    assert_refused(shell(line), status, message);
    assert_string_equal(checksums(), before);
}

/* Every kind of file. A script that prints the start of a PTX file stands for nvcc. */
static const char *generate_all_kinds(void)
{
    put_file("model.kiln", manifest);
    put_file("nvcc", "#!/bin/sh\nwhile [ $# -gt 1 ] && [ \"$1\" != -o ]; do shift; done\n"
                     "[ \"$1\" != -o ] || printf '// PTX\\n.version 6.0\\n' >\"$2\"\n");
    assert_int_equal(chmod("nvcc", 0700), 0);
    return "NVCC=$PWD/nvcc kiln gen model.kiln --isa portable -t c,cuda,ptx,opencl --bind torch "
           "-o out --depfile out/model.d";
}

static void only_generated_files_are_replaced(void **state)
{
    (void)state;
    const char *command = generate_all_kinds();
    Names paths =
        split_text(test_context(), FORMAT("%sout/model.d", output_of(shell(command))), '\n');
    assert_int_equal(paths.count, 11);
    const char *header = get_file("out/model.h"), *code = get_file("out/model.c");
    EACH (path, paths) {
        output_of(shell("rm -r out; mkdir out"));
        put_file(*path, "/* Calls the code generated by kiln 0.1.0 from model.kiln. */\n");
        assert_changes_nothing(command, 1, FORMAT("%s was not generated by kiln", *path));
    }
    const char *const written_by_users[][2] = {
        {"out/model.c", FORMAT("int mine;\n%s", code)},
        {"out/model.c", header},
        {"out/model.d", "all: model.o\n"},
        {"out/model.d", "model.h model.c: model.kiln\n\tkiln gen model.kiln -o .\n"},
        {"out/model.d", "model.o: model.c model.h\nmodel.h:\n"},
    };
    for (int i = 0; i < COUNT_OF(written_by_users); i++) {
        output_of(shell("rm out/*"));
        put_file(written_by_users[i][0], written_by_users[i][1]);
        assert_changes_nothing(command, 1, "was not generated by kiln");
    }
}

static void generated_files_are_known_after_tools_have_touched_them(void **state)
{
    (void)state;
    static const char *const changes[] = {
        "sed -i 's/$/\\r/' out/*",
        "sed -i '1s/^/\\xef\\xbb\\xbf/' out/*",
        "sed -i '1i // SPDX: MIT\\n\\n/* Ours.\\n */' out/*.[ch] && sed -i '1i # MIT' out/*.py",
        "sed -i '1s/ by kiln/\\n * by\\n * kiln/' out/*.h",
        "sed -i '1i <<<<<<< HEAD' out/*.c out/*.json",
        "sed -i 's/by kiln [0-9.]*/by kiln 0.0.1/; s/ -o out//' out/*",
        "truncate -s 0 out/*",
    };
    const char *command = generate_all_kinds();
    output_of(shell(command));
    const char *expected = checksums();
    for (int i = 0; i < COUNT_OF(changes); i++) {
        output_of(shell(changes[i]));
        assert_string_not_equal(checksums(), expected);
        output_of(shell(command));
        assert_string_equal(checksums(), expected);
    }
}

static void no_output_replaces_an_input_or_another_output(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "kiln gen k.kiln -o out --depfile k.kiln",
        "kiln gen k.kiln:small -o out --depfile \"$PWD/k.kiln\"",
        "kiln gen k.kiln -o out --depfile out/../k.kiln",
        "kiln gen k.kiln -o out --db none.jsonl --depfile ./none.jsonl",
        "kiln gen k.kiln -o out --depfile kiln.db",
        "kiln gen k.h -o .",
        "kiln run relu m.safetensors:y -o m.safetensors",
        "kiln run relu x=x.npy -o soft.npy",
        "kiln run relu hard.npy -o x.npy",
        "kiln run relu /dev/stdin -o x.npy <x.npy",
        "kiln run k.kiln:small 1 -o source.npy",
        "kiln report -o kiln.db",
        "kiln report --db none.jsonl -o .//none.jsonl",
        "kiln db export -o kiln.db",
    };
    put_file("k.kiln", manifest);
    put_file("k.h", manifest);
    INTERPRET("abs", "[1]", "-o", "x.npy");
    INTERPRET("abs", "[1]", "-o", "m.safetensors");
    output_of(shell("ln -s x.npy soft.npy && ln x.npy hard.npy && ln -s k.kiln source.npy && "
                    "ln -s out/k.c ahead && : >none.jsonl && kiln db import none.jsonl"));
    for (int i = 0; i < COUNT_OF(lines); i++)
        assert_changes_nothing(lines[i], 2, "would replace the input");
    assert_changes_nothing("kiln gen k.kiln -o out --depfile ./out/k.h", 2, "other output out/k.h");
    assert_changes_nothing("kiln gen k.kiln -o out --depfile ahead", 2, "other output out/k.c");
}

static void one_source_does_not_replace_the_files_of_another(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"\u5F52\u4E00.kiln", "\u6FC0\u6D3B.kiln"},
        {"a-b.kiln", "a_b.kiln"},
        {"it's.kiln", "it s.kiln"},
        {"k.kiln", "sub/k.kiln"},
    };
    static const char other[] = "export a = neg\nexport b = abs\n";
    assert_int_equal(mkdir("sub", 0700), 0);
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        put_file(pairs[i][0], manifest);
        put_file(pairs[i][1], other);
        output_of(GENERATE(pairs[i][0], "-o", "out"));
        const char *line = FORMAT("kiln gen \"%s\" -o out", pairs[i][1]);
        assert_changes_nothing(line, 1, FORMAT("was generated from '%s'", pairs[i][0]));
    }
    assert_changes_nothing("cd sub && kiln gen ../a_b.kiln -o ../out", 1, "from 'a-b.kiln'");
    put_file("mine.kiln", "fn relu(x) = x");
    output_of(GENERATE("relu", "-o", "out"));
    assert_changes_nothing("kiln gen mine.kiln -o out", 1, "from 'relu'");

    /* A source may be renamed, moved or rewritten, and --name takes the files over. */
    output_of(shell("mv a-b.kiln a.b.kiln && kiln gen a.b.kiln -o out"));
    put_file("a.b.kiln", other);
    output_of(shell("cd sub && kiln gen ../a.b.kiln -o ../out"));
    output_of(GENERATE("mine.kiln", "--name", "relu_f32", "-o", "out"));

    output_of(GENERATE("sub/k.kiln", "-o", "sub"));
    put_file("both.c", "#include \"out/k.h\"\n#include \"sub/k.h\"\n"
                       "int f(float *x) { return triple(x, x, 1) + a(x, x, 1); }\n");
    output_of(CAPTURE("cc", "-Wall", "-Werror", "-fsyntax-only", "both.c"));
}

static const char *command_in(const char *path)
{
    const char *heading = strstr(get_file(path), "To make it again:");
    assert_non_null(heading);
    return first_line(strstr(heading, "kiln gen "));
}

/* `line` writes `path` and other files, all below "out". */
static void assert_remade(const char *line, const char *path)
{
    output_of(shell(line));
    const char *expected = checksums(), *command = command_in(path);
    assert_lacks(command, "folder-");
    output_of(shell(FORMAT("rm -r out && %s", command)));
    assert_string_equal(checksums(), expected);
    output_of(shell("rm -r out"));
}

static void the_banner_holds_the_command_that_remakes_the_file(void **state)
{
    (void)state;
    static const char *const sources[] = {"it's.kiln", "a*/*b?\?.kiln", "\xE9\n\t\\%.kiln",
                                          "\u6838.kiln"};
    assert_int_equal(mkdir("a*", 0700), 0);
    for (int i = 0; i < COUNT_OF(sources); i++) {
        put_file(sources[i], manifest);
        setenv("SOURCE", sources[i], 1);
        assert_remade("kiln gen -o \"$PWD/out/\" --isa neon,avx2 \"$PWD/$SOURCE:scale\" "
                      "--dtype float16 -D N=4Ki",
                      "out/scale_f16.c");
    }
    assert_remade("kiln gen \".//$SOURCE\" --name k --bind torch -o out", "out/k_torch.py");
    assert_remade("kiln gen -e '\nfn f(x) {\n\treturn x*2 # /*\n}\n' --check --name f -o 'out/a b'",
                  "out/a b/f.h");

    put_file("block.kiln", "kernel k(x: T[M, N]) -> (y: T[M, N]) {\n"
                           "    grid m < M { t[j] = x[m, j]; y[m, j] = t[j] }\n}\n");
    assert_remade("kiln tune block.kiln --isa portable --size M=2,N=8 --budget 0.01 --db my.db "
                  "-o out",
                  "out/k_f32.c");
    output_of(KILN("db", "export", "--db", "my.db", "-o", "tuning.jsonl"));
    const char *line = "kiln gen block.kiln --size N=8 --db \"$PWD/tuning.jsonl\" -o out";
    assert_remade(line, "out/k_f32.c");
    output_of(shell(line));
    assert_contains(get_file("out/k_f32.c"), ", tuned:");

    /* As CMake calls it. */
    output_of(shell("top=$PWD; mkdir build; cd build; "
                    "kiln gen \"$top/it's.kiln\" --db \"$top/tuning.jsonl\" -o \"$top/build\""));
    assert_string_equal(command_in("build/it_s.h"),
                        "kiln gen '../it'\\''s.kiln' --db ../tuning.jsonl -o .");
}

static void diff_lists_what_differs_and_writes_nothing(void **state)
{
    (void)state;
    Captured missing = KILN("gen", "abs", "-o", "kept", "--diff");
    assert_int_equal(missing.status, 1);
    assert_string_equal(missing.out, "kept/abs_f32.h\nkept/abs_f32.c\n");
    assert_false(has_file("kept"));
    output_of(KILN("gen", "abs", "-o", "kept"));
    assert_string_equal(output_of(KILN("gen", "abs", "-o", "kept", "--diff")), "");
    const char *edited = FORMAT("%s\n", get_file("kept/abs_f32.c"));
    put_file("kept/abs_f32.c", edited);
    Captured changed = KILN("gen", "abs", "-o", "kept", "--diff");
    assert_int_equal(changed.status, 1);
    assert_string_equal(changed.out, "kept/abs_f32.c\n");
    assert_string_equal(get_file("kept/abs_f32.c"), edited);
}

static void diff_passes_over_line_ends_and_places(void **state)
{
    (void)state;
    const char *command = generate_all_kinds();
    output_of(shell(FORMAT("mkdir real && ln -s real out && %s", command)));
    output_of(shell("sed -i 's/$/\\r/' model.kiln real/* && : >none.jsonl"));
    assert_string_equal(output_of(shell(FORMAT("%s --diff", command))), "");
    const char *elsewhere = FORMAT("%.*s -o real --db none.jsonl --diff",
                                   (int)(strstr(command, " -o ") - command), command);
    assert_string_equal(output_of(shell(elsewhere)), "");
    output_of(shell("sed -i 's/kiln gen model/kiln gen other/' real/model.h"));
    assert_string_equal(shell(elsewhere).out, "real/model.h\n");
}

static void the_depfile_names_outputs_and_inputs(void **state)
{
    (void)state;
    put_file("a $b#.kiln", manifest);
    put_file("none.jsonl", "");
    output_of(KILN("gen", "a $b#.kiln", "--name", "k", "--db", "none.jsonl", "-o", "dep",
                   "--depfile", "dep/k.d"));
    assert_string_equal(get_file("dep/k.d"), "dep/k.h dep/k.c: a\\ $$b\\#.kiln none.jsonl\n"
                                             "a\\ $$b\\#.kiln:\nnone.jsonl:\n");
}

static int builds_so_far(const char *tool)
{
    output_of(CAPTURE("env", "-u", "MAKEFLAGS", "-u", "MAKELEVEL", tool));
    return (int)strlen(get_file("log"));
}

/* The tool's own file names no input, so all that it knows of one comes from the dependency file.
 */
static void assert_follows_source(const char *tool, const char *source, const char *out)
{
    setenv("SOURCE", source, 1);
    setenv("OUT", out, 1);
    output_of(shell("rm -rf \"$OUT\" log k.d; mkdir -p \"$(dirname ./\"$SOURCE\")\""));
    put_file(source, "fn f(x) = x");
    put_file("gen.sh", "\"$KILN\" gen \"$SOURCE\" --isa portable --name k -o \"$OUT\" "
                       "--depfile k.d && printf . >>log\n");
    output_of(shell("touch -d yesterday ./\"$SOURCE\""));
    int first = builds_so_far(tool);
    int unchanged = builds_so_far(tool);
    output_of(shell("touch -d tomorrow ./\"$SOURCE\""));
    int edited = builds_so_far(tool);
    if (first != 1 || unchanged != 1 || edited != 2)
        fail_test("%s built %s into %s %d, %d and %d times", tool, source, out, first, unchanged,
                  edited);
}

static const char *const awkward_sources[] = {
    "arch=x86/k.kiln", "=.kiln",     "a+=b.kiln", "a:=b.kiln",    "50%/k.kiln",  "a b/c$d#e.kiln",
    "c:/k.kiln",       "k (1).kiln", "k[a].kiln", "~root/k.kiln", "{a},@!.kiln", "\u6838.kiln",
};

static const char *enter_awkward_folder(void)
{
    assert_int_equal(mkdir("label=x86", 0700), 0);
    assert_int_equal(chdir("label=x86"), 0);
    return FORMAT("%s/out", first_line(output_of(shell("pwd -P"))));
}

static void make_follows_any_path(void **state)
{
    (void)state;
    need_tool("make");
    put_file("Makefile", "$(OUT)/k.c:\n\t@sh gen.sh\n-include k.d\n");
    for (int i = 0; i < COUNT_OF(awkward_sources); i++)
        assert_follows_source("make", awkward_sources[i], "out");
    put_file("k1.kiln", "");
    static const char *const not_for_ninja[] = {"k[1].kiln", "k?.kiln", "k*.kiln", "'&\"<>^`.kiln"};
    for (int i = 0; i < COUNT_OF(not_for_ninja); i++)
        assert_follows_source("make", not_for_ninja[i], "out");
    assert_follows_source("make", "arch=x86/k.kiln", "out/arch=x86");
    put_file("Makefile", "all: out/50%/k.c\nout/50\\%/k.c:\n\t@sh gen.sh\n-include k.d\n");
    assert_follows_source("make", "k.kiln", "out/50%");
    const char *absolute = enter_awkward_folder();
    put_file("Makefile", "$(OUT)/k.c:\n\t@sh gen.sh\n-include k.d\n");
    assert_follows_source("make", "k.kiln", absolute);
}

static void ninja_follows_any_path(void **state)
{
    (void)state;
    need_tool("ninja");
    static const char rule[] = "rule gen\n  command = sh gen.sh\n  depfile = k.d\n";
    put_file("build.ninja", FORMAT("%sbuild out/k.h out/k.c: gen\n", rule));
    for (int i = 0; i < COUNT_OF(awkward_sources); i++)
        assert_follows_source("ninja", awkward_sources[i], "out");
    put_file("build.ninja", FORMAT("%s  deps = gcc\nbuild a=5%%/k.h a=5%%/k.c: gen\n", rule));
    assert_follows_source("ninja", "arch=x86/k.kiln", "a=5%");
    const char *absolute = enter_awkward_folder();
    put_file("build.ninja", FORMAT("%sbuild %s/k.h %s/k.c: gen\n", rule, absolute, absolute));
    assert_follows_source("ninja", "k.kiln", absolute);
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
        IN_OWN_FOLDER(only_generated_files_are_replaced),
        IN_OWN_FOLDER(generated_files_are_known_after_tools_have_touched_them),
        IN_OWN_FOLDER(no_output_replaces_an_input_or_another_output),
        IN_OWN_FOLDER(one_source_does_not_replace_the_files_of_another),
        IN_OWN_FOLDER(the_banner_holds_the_command_that_remakes_the_file),
        IN_OWN_FOLDER(diff_lists_what_differs_and_writes_nothing),
        IN_OWN_FOLDER(diff_passes_over_line_ends_and_places),
        IN_OWN_FOLDER(the_depfile_names_outputs_and_inputs),
        IN_OWN_FOLDER(make_follows_any_path),
        IN_OWN_FOLDER(ninja_follows_any_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
