/* Input as people save it gives what a clean file gives, their slips are named, and their text
 * stays text. test_tensor.c has the damaged arrays, and test_records.c the damaged exports and
 * HTML. */
#include "support/language.h"
#include "support/records.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "lower/lower.h"

#define MARK "\xEF\xBB\xBF"
#define FORMAT(...) format_text(test_context(), __VA_ARGS__)
#define INTERPRET(...) KILN("run", "-t", "interp", __VA_ARGS__)
#define GENERATE(...) KILN("gen", "--isa", "portable", __VA_ARGS__)

/* Runs a line in which `kiln` is the command under test. */
#define SHELL(line) CAPTURE("sh", "-c", FORMAT("kiln() { \"$KILN\" \"$@\"; }; %s", line))

static const char *with_each(const char *text, const char *part, const char *replacement)
{
    Text result = {test_context()};
    assert_contains(text, part);
    for (const char *found; (found = strstr(text, part)); text = found + strlen(part))
        text_format(&result, "%.*s%s", (int)(found - text), text, replacement);
    text_add(&result, text);
    return text_string(&result);
}

/* ---- Source ---- */

static const char clean[] = "# Caf\u00E9\n"
                            "kernel k(x: T[N], bias: f32) -> (y: T[N]) {\n"
                            "    assert x[i] > 0, \"tr\u00E8s mal\" # na\u00EFve\n"
                            "    y[i] = x[i] -\n"
                            "        bias\n"
                            "}\n"
                            "export small = check(k) with T = bf16, N = 65536\n";

static const char *generated_from(const char *source)
{
    put_file("k.kiln", source);
    output_of(GENERATE("k.kiln", "-o", "."));
    return get_file("small.c");
}

static void every_way_of_saving_source_gives_the_same_bytes(void **state)
{
    (void)state;
    const char *expected = generated_from(clean);
    const char *saved[] = {
        with_each(clean, "\n", "\r\n"),
        with_each(clean, "\n", "\r"),
        FORMAT(MARK "%s", clean),
        FORMAT("%.*s", (int)strlen(clean) - 1, clean),
        with_each(clean, "Caf\u00E9", "Caf\xE9 \" \xFF\xFE"),
        with_each(clean, "Caf\u00E9", "\u044F\u0434\u0440\u043E \u6838 \u0646\u0648 \U0001F525"),
    };
    for (int i = 0; i < COUNT_OF(saved); i++)
        assert_string_equal(generated_from(saved[i]), expected);
    assert_contains(expected, "na\u00EFve");
}

/* The banner shows the source as it was written. */
static const char *code_of(const char *file)
{
    return strstr(file, "#include");
}

static void every_spelling_gives_the_same_code(void **state)
{
    (void)state;
    static const char *const spellings[][2] = {
        {"    ", "\t"},    {"f32", "Float32"},   {"bf16", "BF16"},      {"bf16", "bfloat16"},
        {"65536", "64Ki"}, {"65536", "0x10000"}, {"65536", "6.5536e4"},
    };
    const char *expected = code_of(generated_from(clean));
    for (int i = 0; i < COUNT_OF(spellings); i++)
        assert_string_equal(
            code_of(generated_from(with_each(clean, spellings[i][0], spellings[i][1]))), expected);
}

static const char *rms_norm_with(const char *type, const char *sizes)
{
    return output_of(KILN("show", "rms_norm", "--stage", "tensor", "--dtype", type, "-D", sizes));
}

static void options_take_every_spelling(void **state)
{
    (void)state;
    const char *expected = rms_norm_with("f16", "M=1000000,N=65536");
    assert_contains(expected, "f16[1000000, 65536]");
    assert_string_equal(rms_norm_with("F16", "M=1e6, N=64Ki"), expected);
    assert_string_equal(rms_norm_with("torch.Float16", " N = 0x10000 , M = 1E6 "), expected);
    assert_refused(KILN("show", "relu", "--stage", "tensor", "-D", "N=64K"), 1, "64Ki");
    assert_refused(KILN("bench", "relu", "--size", "N=1.5"), 2, "whole number");
}

static void errors_have_the_same_place_however_lines_end(void **state)
{
    (void)state;
    static const char *const sources[] = {"fn f(x) =\n  z\n", "fn f(x) =\r\n  z\r\n",
                                          "fn f(x) =\r  z\r", MARK "\n  z"};
    for (int i = 0; i < COUNT_OF(sources); i++) {
        put_file("bad.kiln", sources[i]);
        Captured result = GENERATE("bad.kiln", "-o", "no");
        assert_refused(result, 1, "bad.kiln:2:3: error: ");
        assert_contains(result.err, "\n  z\n  ^\n");
    }
    put_file("bad.kiln", MARK "fn f(x) = z");
    assert_refused(GENERATE("bad.kiln", "-o", "no"), 1, "bad.kiln:1:11: error: ");
}

static void what_was_pasted_or_mistyped_is_named(void **state)
{
    (void)state;
    static const char *const slips[][3] = {
        {"\"tr", "\u201Ctr", "curly quote"},
        {"\"tr", "'tr", "double quotes"},
        {"= x", "=\u00A0x", "non-breaking space"},
        {"] -", "] \u2212", "write -"},
        {"] -", "] - \\", "goes on by itself"},
        {"        bias", "\u03B2", "unexpected '\u03B2'"},
        {"export", MARK "export", "byte-order mark"},
        {"# Caf\u00E9", "// Cafe", "a comment starts with #"},
        {"f32", "FP8", "unknown type 'FP8'"},
    };
    for (int i = 0; i < COUNT_OF(slips); i++) {
        put_file("bad.kiln", with_each(clean, slips[i][0], slips[i][1]));
        Captured result = GENERATE("bad.kiln", "-o", "no");
        assert_refused(result, 1, "bad.kiln:");
        assert_contains(result.err, slips[i][2]);
    }
    assert_false(file_exists("no"));
}

static void only_a_comment_may_hold_stray_bytes(void **state)
{
    (void)state;
    /* Latin-1, a lone continuation, an overlong form, a surrogate, past U+10FFFF, and cut short. */
    static const char *const strays[] = {
        "\xE9", "\xA0", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82"};
    for (int i = 0; i < COUNT_OF(strays); i++) {
        const char *said = FORMAT("error: byte 0x%02X is not UTF-8", (unsigned char)*strays[i]);
        put_file("bad.kiln", with_each(clean, "\u00E8s", FORMAT("\u00E8\\\"#%s", strays[i])));
        assert_refused(GENERATE("bad.kiln", "-o", "no"), 1, FORMAT("bad.kiln:3:29: %s", said));
        put_file("bad.kiln", with_each(clean, "= x", FORMAT("=%sx", strays[i])));
        assert_refused(GENERATE("bad.kiln", "-o", "no"), 1, FORMAT("bad.kiln:4:11: %s", said));

        const char *replaced =
            FORMAT("na%.*sve", 3 * (int)strlen(strays[i]), "\uFFFD\uFFFD\uFFFD\uFFFD");
        assert_contains(generated_from(with_each(clean, "\u00EF", strays[i])), replaced);
        assert_contains(output_of(KILN("show", "k.kiln:k", "--json")), replaced);
    }
    static const char with_nul[] = "fn f(x) { # a\0b\n return x }";
    file_write(test_context(), "nul.kiln", with_nul, sizeof with_nul - 1);
    assert_contains(output_of(KILN("show", "nul.kiln", "--json")), "# a\uFFFDb\\n return x }");
    assert_false(file_exists("no"));
}

static void wide_text_is_refused(void **state)
{
    (void)state;
    static const char *const starts[][2] = {{"\xFF\xFE{\0", "1:1: "},
                                            {"\xFE\xFF\0{", "1:1: "},
                                            {"{\0}\0", "1:2: "},
                                            {"\0{\0}", "1:1: "}};
    for (int i = 0; i < COUNT_OF(starts); i++) {
        file_write(test_context(), "wide.kiln", starts[i][0], 4);
        const Captured results[] = {GENERATE("wide.kiln", "-o", "no"),
                                    KILN("db", "import", "wide.kiln", "--db", "no")};
        for (int k = 0; k < COUNT_OF(results); k++) {
            assert_refused(results[k], 1, FORMAT("wide.kiln:%s", starts[i][1]));
            assert_contains(results[k].err, "is not UTF-8");
        }
    }
    assert_false(file_exists("no"));
}

/* ---- Arrays ---- */

static const char matrix[] = "[[1,2,3],[4,5,6]]";

static void put_npy(const char *path, int version, const char *header, const char *data, int bytes)
{
    Text file = {test_context()};
    uint32_t length = (uint32_t)strlen(header);
    text_format(&file, "\x93NUMPY%c%c", version, 0);
    text_add_bytes(&file, (const char *)&length, version == 1 ? 2 : 4);
    text_add(&file, header);
    text_add_bytes(&file, data, (size_t)bytes);
    file_write(test_context(), path, file.bytes, file.length);
}

static const char *negated(const char *argument)
{
    return output_of(INTERPRET("neg", argument, "--dtype", "i16", "--json"));
}

static void arrays_give_what_their_literals_give(void **state)
{
    (void)state;
    static const struct {
        const char *literal, *descr, *order, *shape, *data;
        int bytes;
    } arrays[] = {
        {matrix, "<i2", "False", "(2, 3)", "\1\0\2\0\3\0\4\0\5\0\6\0", 12},
        {matrix, ">i2", "True", "(2, 3)", "\0\1\0\4\0\2\0\5\0\3\0\6", 12},
        {"[[],[]]", "<i2", "True", "(2, 0)", "", 0},
        {"258", ">i2", "False", "()", "\1\2", 2},
    };
    for (int i = 0; i < COUNT_OF(arrays); i++) {
        const char *expected = negated(arrays[i].literal);
        const char *header = FORMAT("{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n",
                                    arrays[i].descr, arrays[i].order, arrays[i].shape);
        for (int version = 1; version <= 3; version++) {
            put_npy("my data.npy", version, header, arrays[i].data, arrays[i].bytes);
            assert_string_equal(negated("my data.npy"), expected);
        }
    }
}

static void many_empty_rows_are_not_spelled_out(void **state)
{
    (void)state;
    put_npy("rows.npy", 1, "{'descr': '<i2', 'fortran_order': True, 'shape': (4294967296, 0)}", "",
            0);
    assert_contains(negated("rows.npy"), "\"shape\": [4294967296, 0], \"data\": []}");
}

static void an_array_is_known_by_what_it_holds(void **state)
{
    (void)state;
    static const char header[] = "{\"__metadata__\":{\"format\":\"pt\"},\"w\":{\"dtype\":\"I8\","
                                 "\"shape\":[2,3],\"data_offsets\":[0,6]}}";
    Text file = {test_context()};
    text_add_bytes(&file, (const char *)&(uint64_t){strlen(header)}, sizeof(uint64_t));
    text_format(&file, "%s\1\2\3\4\5\6", header);
    file_write(test_context(), "my model.safetensors", file.bytes, file.length);
    file_write(test_context(), "model.bin", file.bytes, file.length);
    const char *expected = negated(matrix);
    assert_string_equal(negated("my model.safetensors:w"), expected);
    assert_string_equal(negated("model.bin"), expected);
    assert_string_equal(
        output_of(SHELL("cat model.bin | kiln run -t interp neg /dev/stdin --dtype i16 --json")),
        expected);

    put_file("lfs.safetensors", "version https://git-lfs.example/spec/v1\nsize 548105171\n");
    assert_refused(INTERPRET("neg", "lfs.safetensors:w"), 1, "lfs.safetensors is a Git LFS");
}

/* NumPy wrote these; see make.py beside them. */
static const char *archive(const char *value)
{
    return FORMAT("%s/%s", source_path("tests/data/arrays"), value);
}

static void an_npz_file_gives_the_array_named(void **state)
{
    (void)state;
    static const char *const files[] = {"stored.npz", "compressed.npz", "zip64.npz"};
    static const char *const names[] = {"", ":x", ":layers/0.weight", ":größe:0"};
    const char *expected = negated(matrix);
    for (int i = 0; i < COUNT_OF(files); i++)
        for (int j = 0; j < COUNT_OF(names); j++)
            assert_string_equal(negated(archive(FORMAT("%s%s", files[i], names[j]))), expected);
    assert_string_equal(negated(archive("unnamed.npz")), expected);
    assert_string_equal(negated(archive("pickled.npz:x")), expected);
    assert_string_equal(
        output_of(SHELL(FORMAT("cat '%s' | kiln run -t interp neg /dev/stdin --json",
                               archive("compressed.npz")))),
        expected);

    output_of(INTERPRET("frexp", "[8,0.75]", "-o", "both.npz"));
    assert_string_equal(output_of(INTERPRET("neg", "both.npz:exponent")), "[-4, 0]\n");
    assert_refused(INTERPRET("neg", "both.npz:mantissa", "-o", "both.npz"), 2, "both.npz");
}

static void a_bad_npz_file_is_explained(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"stored.npz:bias", "no array 'bias'\nnote: it holds x, layers/0.weight, größe:0, other"},
        {"stored.npz:ohter", "did you mean 'other'?"},
        {"pickled.npz:ragged", "pickled.npz:ragged: it holds pickled Python objects"},
        {"empty.npz", "holds no array"},
        {"checkpoint.npz", "holds no npy file"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(INTERPRET("neg", archive(cases[i][0])), 1, cases[i][1]);
    assert_refused(INTERPRET("-e", "fn f(a) = a", archive("stored.npz")), 1, "holds 4 arrays");

    File file = file_read(test_context(), archive("stored.npz"), SIZE_MAX);
    file_write(test_context(), "cut.npz", file.bytes, file.length - 30);
    assert_refused(INTERPRET("neg", "cut.npz:x"), 1, "may be cut short");
    *(char *)memmem(file.bytes, file.length, "\4\0\5\0\6\0", 6) = 9;
    file_write(test_context(), "changed.npz", file.bytes, file.length);
    assert_refused(INTERPRET("neg", "changed.npz:x"), 1, "changed.npz:x is damaged: CRC");
    put_file("text.npz", "1, 2, 3");
    assert_refused(INTERPRET("neg", "text.npz:x"), 1, "this is not an npz file");
}

static void structs_are_given_and_printed_as_bytes(void **state)
{
    (void)state;
    static const char swap[] = "struct Pair { a: u8, b: u16 }\n"
                               "kernel swap(x: Pair[N]) -> (y: Pair[N]) {\n"
                               "    y[i].a = x[i].b >> 8; y[i].b = x[i].a\n"
                               "}";
    assert_string_equal(output_of(INTERPRET("-e", swap, "[[1,0,2,3]]")), "[[3, 0, 1, 0]]\n");
    assert_refused(INTERPRET("-e", swap, "[[1,2,3]]"), 1,
                   "'x' is a tensor of Pair, but it was given u8[1, 3]\n"
                   "note: give its bytes: u8 of rank 2, with 4 as the last dimension");
    assert_refused(INTERPRET("-e", swap, archive("stored.npz")), 1, "it was given i16[2, 3]");
}

static void a_size_that_nothing_settles_is_named(void **state)
{
    (void)state;
    assert_refused(INTERPRET("topk", "[[1,3,2]]"), 1, "nothing settles the size K");
    assert_refused(INTERPRET("conv2d", "[[[[1,2]]]]", "[[[[3,4]]]]", "[0,0]"), 1,
                   "with C = 2, groups = 1 it must be [1, 1, 2, 2]");
}

/* ---- Exports ---- */

static const char *reversed_keys(const char *line)
{
    json_t *object = parse_json(line), *value;
    const char *key, *members = "";
    json_object_foreach (object, key, value) {
        char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS);
        members = FORMAT("\"%s\" : %s%s%s", key, text, *members ? ", " : "", members);
        free(text);
    }
    return FORMAT("{ %s }\n", members);
}

static void every_way_of_saving_an_export_gives_the_same_code(void **state)
{
    (void)state;
    const char *a = record_line((Record){"tiles=1", 10, "winner"});
    const char *b = record_line((Record){"tiles=2", 20});
    const char *both = FORMAT("%s%s", a, b);
    const char *saved[] = {
        both,
        with_each(both, "\n", "\r\n"),
        FORMAT("\n%s \t\r\n\n%.*s", b, (int)strlen(a) - 1, a),
        FORMAT(MARK "%s" MARK "\n" MARK "%s", a, b),
        FORMAT("%s%s", reversed_keys(a), reversed_keys(b)),
    };
    for (int i = 0; i < COUNT_OF(saved); i++) {
        put_file("my records.jsonl", saved[i]);
        assert_string_equal(output_of(KILN("db", "export", "--db", "my records.jsonl")), both);
        output_of(GENERATE("neg", "--db", "my records.jsonl", "-o", "clean", i ? "--diff" : NULL));
    }
    assert_contains(get_file("clean/neg_f32.c"), "fastest of 2 variants");

    /* A pipe can be read only once, and here neg comes second. */
    output_of(SHELL("cat my*.jsonl | kiln gen abs neg --isa portable --db /dev/stdin -o piped"));
    assert_string_equal(code_of(get_file("piped/neg_f32.c")), code_of(get_file("clean/neg_f32.c")));
}

static void an_ambiguous_export_is_refused(void **state)
{
    (void)state;
    static const char *const faults[][3] = {
        {"\"threads\":1", "\"threads\":1,\"threads\":2", "duplicate"},
        {"false", "\"true\"", "\"default\""},
        {"{\"version", "<<<<<<< HEAD\n{\"version", "merge conflict"},
    };
    const char *line = record_line((Record){"tiles=1", 10});
    for (int i = 0; i < COUNT_OF(faults); i++) {
        put_file("bad.jsonl", FORMAT("%s%s", line, with_each(line, faults[i][0], faults[i][1])));
        Captured result = GENERATE("neg", "--db", "bad.jsonl", "-o", "no");
        assert_refused(result, 1, "bad.jsonl:2: ");
        assert_contains(result.err, faults[i][2]);
    }
    assert_false(file_exists("no"));
}

static void a_name_stays_text_in_sql_and_on_a_terminal(void **state)
{
    (void)state;
    static const char name[] = "x'); DROP TABLE device; --%\\u001b[2J";
    const char *line = record_line((Record){"tiles=1", 10, "winner", .name = name});
    put_file("odd.jsonl", line);
    output_of(KILN("db", "import", "odd.jsonl", "--db", "file:it's?mode=memory"));
    Captured kept = KILN("db", "export", "--db", "./file:it's?mode=memory", "--device", "'); drop");
    assert_true(json_equal(parse_json(output_of(kept)), parse_json(line)));
    assert_string_equal(output_of(KILN("db", "export", "--db", "odd.jsonl", "--device", "x%")), "");
    assert_contains(GENERATE("neg", "--db", "odd.jsonl", "-o", "odd").err, "--%?[2J");
    assert_refused(GENERATE("\033[2J.kiln", "-o", "no"), 1, "cannot read ?[2J.kiln");
}

/* ---- Paths and streams ---- */

static void paths_may_hold_anything(void **state)
{
    (void)state;
    static const char directory[] = "a b;'c\"$(d)`e`";
    assert_int_equal(mkdir(directory, 0700) | mkdir("lr=0.1", 0700), 0);
    const char *source = FORMAT("%s/my f.kiln", directory);
    put_file(source, "fn f(x) = x + 1");
    const char *setting = FORMAT("TMPDIR=%s", directory);
    assert_string_equal(output_of(CAPTURE("env", setting, kiln_path(), "run", source, "[1]")),
                        "[2.0]\n");
    assert_refused(GENERATE(source, "--depfile", "no/f.d", "-o", "no"), 1, "cannot name");

    /* Neither of these is NAME=VALUE. */
    put_file("lr=0.1/f.kiln", get_file(source));
    output_of(INTERPRET("neg", "[1]", "-o", "lr=0.1/x.npy"));
    assert_string_equal(output_of(INTERPRET("lr=0.1/f.kiln", "lr=0.1/x.npy")), "[0.0]\n");

    /* It must be refused before nvcc runs, so any program will stand for that. */
    assert_refused(
        CAPTURE("env", setting, "NVCC=false", kiln_path(), "gen", source, "-t", "ptx", "-o", "no"),
        1, "nvcc cannot work in");
}

static void the_wrong_kind_of_file_is_named(void **state)
{
    (void)state;
    static const char *const slips[][2] = {
        {"kiln gen folder.kiln -o no", "cannot read folder.kiln: Is a directory"},
        {"kiln run neg ./folder.npy", "folder.npy: Is a directory"},
        {"kiln gen neg --db folder.kiln -o no", "folder.kiln is not a tuning database"},
        {"kiln gen empty.kiln -o no", "empty.kiln defines no kernel"},
        {"kiln run neg empty.npy", "empty.npy: the file is empty"},
        {"kiln gen neg -o empty.npy/no", "empty.npy/no: Not a directory"},
        {"kiln run -t interp neg 1 >&-", "cannot write to standard output"},
        {"kiln run neg 1 <&- >&-", "cannot write to standard output"},
    };
    output_of(SHELL("mkdir folder.kiln folder.npy && touch empty.kiln empty.npy"));
    for (int i = 0; i < COUNT_OF(slips); i++)
        assert_refused(SHELL(slips[i][0]), 1, slips[i][1]);
    assert_refused(KILN("db", "export", "-o", "-"), 2, "/dev/stdout");
    assert_false(file_exists("no"));
}

/* ---- Users' text in generated files ---- */

/* Whatever would end a comment or a string, splice a line, or be taken for kiln's own. */
#define NOISE "*/ #error /* ?\?/ ?\?) %s%n @SET@ kiln_allocate( ''' \u00E9 \u202E\f\033"

#define STRICT "-Wall", "-Wextra", "-pedantic", "-Werror"

static const char noisy_path[] = "odd */\xE9\n#error ?\?/\\\n.kiln";

static void put_noisy_source(void)
{
    const char *source = FORMAT("fn f(x) { # \xE9 %s \"\"\" \\\n"
                                "    return x * x + x # *\\ \t\n"
                                "}\n"
                                "kernel k(x: T[N]) -> (y: T[N]) { # ?\?/\n"
                                "    assert x[i] > 0, \"%s \\\"\\\\\"\n"
                                "    assert x[i] < 9, \"%5000s\" # \xFF\n"
                                "    y[i] = f(x[i]) # %s\\\n"
                                "}\n",
                                NOISE, NOISE, "", NOISE);
    file_write(test_context(), noisy_path, source, strlen(source));
}

#define GENERATE_NOISE(...) \
    (put_noisy_source(),    \
     output_of(GENERATE(noisy_path, "--check", "--name", "noisy", "-o", ".", __VA_ARGS__)))

static const char *noisy_message(void)
{
    return FORMAT("an assertion failed: %s \"\\", NOISE);
}

static void text_stays_text_in_c(void **state)
{
    const char *compiler = *state;
    need_tool(compiler);
    GENERATE_NOISE("-t", "c,opencl");
    put_file("main.c", "#include <stdio.h>\n#include \"noisy.h\"\n"
                       "int main(void) { float x = -1; kiln_check check;\n"
                       "noisy(&x, &x, 1, &check); return fputs(check.text, stdout) < 0; }\n");
    output_of(CAPTURE(compiler, "-std=c99", STRICT, "-fsyntax-only", "noisy_cl.c"));
    output_of(CAPTURE(compiler, "-std=c99", STRICT, "main.c", "noisy.c", "-lm"));
    assert_string_equal(output_of(CAPTURE("./a.out")), noisy_message());
    output_of(CAPTURE("iconv", "-f", "UTF-8", "-t", "UTF-16", "noisy.c", "noisy.cl"));
}

/* These two build the CUDA file, and the copy of the OpenCL file in its host file. */
static void text_stays_text_on_gpus(void **state)
{
    (void)state;
    put_noisy_source();
    const char *said = "an assertion failed: */ #error /* ?\?/ ?\?) %s%n @SET@";
    assert_refused(KILN("run", noisy_path, "[-1]", "--check", "-t", "opencl"), 1, said);
    assert_refused(KILN("run", noisy_path, "[-1]", "--check", "-t", "cuda", "--device", "sim"), 1,
                   said);
}

static void text_stays_text_in_ptx(void **state)
{
    (void)state;
    need_tool("ptxas");
    GENERATE_NOISE("-t", "ptx", "--arch", "sm_90");
    output_of(CAPTURE("ptxas", "-arch=sm_90", "noisy.ptx"));
    json_t *entry =
        json_array_get(json_object_get(parse_json(get_file("noisy_ptx.json")), "entries"), 0);
    assert_string_equal(text_at(json_array_get(json_object_get(entry, "sites"), 0), "text"),
                        noisy_message());
}

static void text_stays_text_in_python_and_json(void **state)
{
    (void)state;
    need_tool("python3");
    put_noisy_source();
    output_of(GENERATE(noisy_path, "--name", "noisy", "--bind", "torch", "-o", "."));
    const char *tree = output_of(CAPTURE("python3", "-W", "error", "-m", "ast", "noisy_torch.py"));
    assert_contains(get_file("noisy_torch.py"), "#error");
    assert_lacks(tree, "#error");
    json_t *shown = json_array_get(parse_json(output_of(KILN("show", noisy_path, "--json"))), 0);
    assert_contains(text_at(shown, "text"), NOISE);
    assert_contains(text_at(shown, "text"), "# \uFFFD\n");
}

/* ---- What fuzzing found ---- */

/* The sum's vectors were all hoisted out of a pass, which then took itself for scalar. */
static void a_sum_of_one_value_is_lowered_soundly(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const Kernel *kernel =
        instantiate_text(ctx, "kernel k(x: T[N]) -> (y: T[]) { y[] = sum(j < 4096: x[0]) }", "");
    Machine machine = machine_default(TARGET_CUDA, ISA_PORTABLE);
    verify_plans(ctx, kernel, lower_kernel(ctx, kernel, &machine, (Config){0}));
}

/* The test of each lane's row became the condition of a branch around the packing loop. */
static void a_product_of_gathered_rows_is_lowered_soundly(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const Kernel *kernel =
        instantiate_text(ctx,
                         "kernel k(x: T[M, K], w: T[V, K], ids: i32[N]) -> (y: T[M, N]) {\n"
                         "    y[i, j] = sum(k: x[i, k] * w[ids[j], k])\n"
                         "}",
                         "");
    Machine machine = machine_default(TARGET_C, ISA_AVX512);
    verify_plans(ctx, kernel, lower_kernel(ctx, kernel, &machine, (Config){0}));
}

/* A row was kept in a local, and then every use took it from a register. */
static void a_local_that_is_never_read_is_left_out(void **state)
{
    (void)state;
    const char *kernel = FORMAT("%s:gravity", source_path("docs/examples/science.kiln"));
    output_of(GENERATE(kernel, "--name", "gravity", "-o", "."));
    output_of(CAPTURE("cc", STRICT, "-fsyntax-only", "gravity.c"));
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_saving_source_gives_the_same_bytes),
        cmocka_unit_test(every_spelling_gives_the_same_code),
        cmocka_unit_test(options_take_every_spelling),
        cmocka_unit_test(errors_have_the_same_place_however_lines_end),
        cmocka_unit_test(what_was_pasted_or_mistyped_is_named),
        cmocka_unit_test(only_a_comment_may_hold_stray_bytes),
        cmocka_unit_test(wide_text_is_refused),
        cmocka_unit_test(arrays_give_what_their_literals_give),
        cmocka_unit_test(many_empty_rows_are_not_spelled_out),
        cmocka_unit_test(an_array_is_known_by_what_it_holds),
        cmocka_unit_test(an_npz_file_gives_the_array_named),
        cmocka_unit_test(a_bad_npz_file_is_explained),
        cmocka_unit_test(structs_are_given_and_printed_as_bytes),
        cmocka_unit_test(a_size_that_nothing_settles_is_named),
        cmocka_unit_test(every_way_of_saving_an_export_gives_the_same_code),
        cmocka_unit_test(an_ambiguous_export_is_refused),
        cmocka_unit_test(a_name_stays_text_in_sql_and_on_a_terminal),
        cmocka_unit_test(paths_may_hold_anything),
        cmocka_unit_test(the_wrong_kind_of_file_is_named),
        {"text_stays_text_with_gcc", text_stays_text_in_c, .initial_state = "gcc"},
        {"text_stays_text_with_clang", text_stays_text_in_c, .initial_state = "clang"},
        cmocka_unit_test(text_stays_text_on_gpus),
        cmocka_unit_test(text_stays_text_in_ptx),
        cmocka_unit_test(text_stays_text_in_python_and_json),
        cmocka_unit_test(a_sum_of_one_value_is_lowered_soundly),
        cmocka_unit_test(a_product_of_gathered_rows_is_lowered_soundly),
        cmocka_unit_test(a_local_that_is_never_read_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
