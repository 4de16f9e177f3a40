/* Files, literals, and the formats of arrays. The bytes here are written by hand. */
#include "support/support.h"
#include "tensor/array_file.h"
#include "tensor/formats.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tensor/array.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static const char *compact(const Array *array)
{
    Text text = {test_context()};
    text_format(&text, "%s%s ", type_name(array->type),
                shape_text(text.ctx, array->rank, array->dims));
    for (const char *at = array_text(text.ctx, array); *at; at++)
        text_add_bytes(&text, at, *at != ' ' && *at != '\n');
    return text_string(&text);
}

typedef struct Literal {
    const char *text;
    Type type;
    const char *expected; /* the array, or a part of the error */
} Literal;

static void literals_are_read_exactly(void **state)
{
    (void)state;
    static const Literal literals[] = {
        {"[[1,nan],[-inf,0]]", TYPE_F32, "f32[2, 2] [[1.0,nan],[-inf,0.0]]"},
        {" [ [ ] , [ ] , ] ", TYPE_COUNT, "f64[2, 0] [[],[]]"},
        {"-0", TYPE_F64, "f64[] -0.0"},
        {"[0.1, 1e-5, 1e16, 123456.75, 16777217]", TYPE_F32,
         "f32[5] [0.1,1e-05,1e+16,123456.75,16777216.0]"},
        {"[0.30000000000000004, 5e-324]", TYPE_COUNT, "f64[2] [0.30000000000000004,5e-324]"},
        {"1.0000000596046447754", TYPE_F32, "f32[] 1.0000001"}, /* just over a tie */
        {"[2049, 2051, 1e6]", TYPE_F16, "f16[3] [2048.0,2052.0,inf]"},
        {"[460, 0x1p-9]", TYPE_F8E4M3, "f8e4m3[2] [448.0,0.001953125]"},
        {"[9007199254740993, -9223372036854775808]", TYPE_COUNT,
         "i64[2] [9007199254740993,-9223372036854775808]"},
        {"18446744073709551615", TYPE_COUNT, "u64[] 18446744073709551615"},
        {"[1e2, 0x7f, -128.0]", TYPE_I8, "i8[3] [100,127,-128]"},
        {"[True, false]", TYPE_COUNT, "bool[2] [true,false]"},
        {"[1+2j, -3j, (0.5-infj), 4]", TYPE_C64, "c64[4] [1.0+2.0j,0.0-3.0j,0.5-infj,4.0+0.0j]"},
    };
    for (int i = 0; i < COUNT_OF(literals); i++) {
        assert_true(array_is_literal(literals[i].text));
        Array array = array_parse(test_context(), literals[i].text, literals[i].type);
        assert_string_equal(compact(&array), literals[i].expected);
    }
    assert_false(array_is_literal("1.npy"));
    assert_false(array_is_literal("input"));
    assert_false(array_is_literal("[old].safetensors:x"));
}

static void parse_literal(Context *ctx, void *data)
{
    const Literal *literal = data;
    array_parse(ctx, literal->text, literal->type);
}

static void bad_literals_are_refused(void **state)
{
    (void)state;
    Literal literals[] = {
        {"[[1,2],[3]]", TYPE_F32, "differ in length"},
        {"[1,[2]]", TYPE_F32, "one depth"},
        {"[[],1]", TYPE_F32, "one depth"},
        {"[1,2", TYPE_F32, "expected ',' or ']' at character 5"},
        {"[1,,2]", TYPE_F32, "expected a number"},
        {"--1", TYPE_F32, "expected a number"},
        {"[1]x", TYPE_F32, "expected the end"},
        {"[[[[[[[[[[[[[1]]]]]]]]]]]]]", TYPE_F32, "too deeply"},
        {"256", TYPE_U8, "u8 cannot hold 256: it takes whole numbers from 0 to 255"},
        {"-1", TYPE_U64, "u64 cannot hold -1"},
        {"9223372036854775808", TYPE_I64, "i64 cannot hold"},
        {"-9223372036854775809", TYPE_I64, "i64 cannot hold"},
        {"[1.5]", TYPE_I32, "i32 cannot hold 1.5"},
        {"nan", TYPE_I32, "i32 cannot hold nan"},
        {"2", TYPE_BOOL, "bool cannot hold 2"},
        {"1j", TYPE_F64, "complex"},
    };
    for (int i = 0; i < COUNT_OF(literals); i++)
        assert_contains(failure_of(parse_literal, &literals[i]), literals[i].expected);
}

static void text_and_json_have_their_forms(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Array array = array_parse(ctx, "[[0.1,nan],[-inf,2]]", TYPE_F32);
    assert_string_equal(array_text(ctx, &array), "[[0.1, nan],\n [-inf, 2.0]]");
    assert_string_equal(array_json(ctx, &array),
                        "{\"dtype\": \"f32\", \"shape\": [2, 2], "
                        "\"data\": [[0.10000000149011612, \"nan\"], [\"-inf\", 2.0]]}");
    array = array_parse(ctx, "1-2j", TYPE_C128);
    assert_contains(array_json(ctx, &array), "\"shape\": [], \"data\": [1.0, -2.0]");
}

typedef struct Conversion {
    const char *text;
    Type from, to;
    const char *expected; /* the array, or a part of the error */
} Conversion;

static Array converted(Context *ctx, const Conversion *conversion)
{
    Array from = array_parse(ctx, conversion->text, conversion->from);
    return array_convert(ctx, &from, conversion->to);
}

static void conversion_rounds_floats_once_and_keeps_integers(void **state)
{
    (void)state;
    static const char floats[] = "[-2.9, 1e20, nan, 2049.0000001]";
    static const Conversion conversions[] = {
        {floats, TYPE_F64, TYPE_F16, "f16[4] [-2.9003906,inf,nan,2050.0]"},
        {floats, TYPE_F64, TYPE_C64, "c64[4] [-2.9+0.0j,1e+20+0.0j,nan+0.0j,2049.0+0.0j]"},
        {"[-128, 127]", TYPE_I64, TYPE_I8, "i8[2] [-128,127]"},
        {"[-0.0, 255]", TYPE_F16, TYPE_U8, "u8[2] [0,255]"},
        {"[0, 1]", TYPE_F32, TYPE_BOOL, "bool[2] [false,true]"},
        {"-0x1p63", TYPE_F64, TYPE_I64, "i64[] -9223372036854775808"},
        {"0x1p63", TYPE_F32, TYPE_U64, "u64[] 9223372036854775808"},
        /* 2^24 + 2^16 + 1 is just over a tie in bf16, and becomes one in f32. */
        {"16842753", TYPE_I32, TYPE_BF16, "bf16[] 16908288.0"},
    };
    for (int i = 0; i < COUNT_OF(conversions); i++) {
        Array array = converted(test_context(), &conversions[i]);
        assert_string_equal(compact(&array), conversions[i].expected);
    }
}

static void convert(Context *ctx, void *conversion)
{
    converted(ctx, conversion);
}

static void conversion_refuses_what_a_list_refuses(void **state)
{
    (void)state;
    Conversion conversions[] = {
        {"[1, 300, 70000]", TYPE_I64, TYPE_I8, "i8 cannot hold 300: it takes whole numbers from"},
        {"-129", TYPE_I16, TYPE_I8, "i8 cannot hold -129"},
        {"128", TYPE_U8, TYPE_I8, "i8 cannot hold 128"},
        {"-1", TYPE_I8, TYPE_U64, "u64 cannot hold -1"},
        {"18446744073709551615", TYPE_U64, TYPE_I64, "i64 cannot hold 18446744073709551615"},
        {"2", TYPE_U8, TYPE_BOOL, "bool cannot hold 2"},
        {"0.5", TYPE_BF16, TYPE_BOOL, "bool cannot hold 0.5"},
        {"-2.5", TYPE_F32, TYPE_I32, "i32 cannot hold -2.5"},
        {"nan", TYPE_F64, TYPE_I32, "i32 cannot hold nan"},
        {"-inf", TYPE_F16, TYPE_I64, "i64 cannot hold -inf"},
        {"9.223372036854776e+18", TYPE_F64, TYPE_I64, "i64 cannot hold 9.2"},
        {"1.8446744073709552e+19", TYPE_F64, TYPE_U64, "u64 cannot hold 1.8"},
    };
    for (int i = 0; i < COUNT_OF(conversions); i++) {
        const char *message = failure_of(convert, &conversions[i]);
        assert_contains(message, conversions[i].expected);
        Literal literal = {conversions[i].text, conversions[i].to};
        assert_string_equal(message, failure_of(parse_literal, &literal));
    }
    assert_contains(failure_of(convert, &(Conversion){"1j", TYPE_C64, TYPE_F32}), "imaginary");
}

typedef struct Sample {
    int version; /* of npy; 0 for safetensors */
    const char *header;
    const char *data;
    size_t length;
    const char *expected; /* the array, or a part of the error */
} Sample;

static File sample_file(Context *ctx, const Sample *sample)
{
    Text text = {ctx};
    uint64_t length = strlen(sample->header);
    if (sample->version)
        text_format(&text, "\x93NUMPY%c%c", sample->version, 0);
    text_add_bytes(&text, (const char *)&length,
                   sample->version == 1 ? 2
                   : sample->version    ? 4
                                        : 8);
    text_add(&text, sample->header);
    text_add_bytes(&text, sample->data, sample->length);
    return (File){"the file", text.bytes, text.length};
}

static Array decode(Context *ctx, const Sample *sample, File file)
{
    return sample->version ? npy_decode(ctx, file) : safetensors_decode(ctx, file, NULL, "w");
}

#define NPY(descr, order, shape) \
    "{'descr': " descr ", 'fortran_order': " order ", 'shape': " shape ", }\n"
#define TENSOR(name, dtype, shape, span) \
    "\"" name "\": {\"dtype\": \"" dtype "\", \"shape\": " shape ", \"data_offsets\": " span "}"

static const Sample good_samples[] = {
    {1, NPY("'<f4'", "False", "(2,)"), BYTES("\0\0\x80\x3f\0\0\0\xc0"), "f32[2] [1.0,-2.0]"},
    {2, NPY("'>i2'", "False", "(2,)"), BYTES("\1\2\xff\xfe"), "i16[2] [258,-2]"},
    {3, NPY("'|u1'", "True", "(2, 3)"), BYTES("\1\2\3\4\5\6"), "u8[2, 3] [[1,3,5],[2,4,6]]"},
    {1, NPY("'>c8'", "False", "()"), BYTES("\x3f\x80\0\0\x40\0\0\0"), "c64[] 1.0+2.0j"},
    {1, NPY("'<f8'", "True", "(2L, 0L)"), BYTES(""), "f64[2, 0] [[],[]]"},
    {1, NPY("'<V2'", "False", "(1,)"), BYTES("\xc0\x3f"), "bf16[1] [1.5]"},
    {1, NPY("[('f8e4m3', '|u1')]", "False", "(1,)"), BYTES("\x7e"), "f8e4m3[1] [448.0]"},
    {1, "{\"shape\":(1,),\"descr\":\"|b1\",\"fortran_order\":False}", BYTES("\1"),
     "bool[1] [true]"},
    {1, "{u'descr': u'>h', u'fortran_order': False, u'shape': ()}", BYTES("\1\2"), "i16[] 258"},
    {1, NPY("'float16'", "False", "()"), BYTES("\0\x3c"), "f16[] 1.0"},
    {0, " \r\n\t{" TENSOR("w", "U8", "[]", "[0, 1]") "}\n", BYTES("\7"), "u8[] 7"},
    {0, "{" TENSOR("only", "F16", "[]", "[0, 2]") "}  ", BYTES("\0\x3c"), "f16[] 1.0"},
    {0, "{\"__metadata__\": {\"format\": \"pt\"}, " TENSOR("x", "I8", "[1]", "[0, 1]") "}",
     BYTES("\xff"), "i8[1] [-1]"},
    {0, "{" TENSOR("a", "F4", "[2]", "[0, 1]") ", " TENSOR("w", "BF16", "[1, 1]", "[1, 3]") "}",
     BYTES("\7\x80\xbf"), "bf16[1, 1] [[-1.0]]"},
};

static void files_are_read_as_people_save_them(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(good_samples); i++) {
        const Sample *sample = &good_samples[i];
        Array array = decode(test_context(), sample, sample_file(test_context(), sample));
        assert_string_equal(compact(&array), sample->expected);
    }
}

typedef struct Damage {
    const Sample *sample;
    size_t missing; /* bytes cut from the end */
} Damage;

static void decode_damaged(Context *ctx, void *data)
{
    const Damage *damage = data;
    File file = sample_file(ctx, damage->sample);
    file.length -= damage->missing;
    decode(ctx, damage->sample, file);
}

static void damaged_files_are_refused(void **state)
{
    (void)state;
    static const Sample samples[] = {
        {4, NPY("'<f4'", "False", "()"), BYTES("abcd"), "version 4"},
        {1, NPY("'<f4'", "False", "(2,)"), BYTES("abcd"), "f32[2] takes 8 bytes, but 4 follow"},
        {1, NPY("'<f4'", "False", "()") "a", BYTES("bcde"), "after the dictionary"},
        {1, NPY("'|O'", "False", "()"), BYTES(""), "pickled Python objects"},
        {1, NPY("[('a', '<f4')]", "False", "()"), BYTES("abcd"), "structured"},
        {1, NPY("'|V1'", "False", "()"), BYTES("a"), "which 8-bit type"},
        {1, NPY("'<f4'", "False", "(-1,)"), BYTES(""), "expected a dimension"},
        {1, NPY("'<f4'", "False", "(4294967296, 4294967296)"), BYTES(""), "too large"},
        {1, NPY("'<f4'", "False", "(99999999999999999999,)"), BYTES(""), "too large"},
        {1, NPY("'|u1'", "False", "(1,1,1,1,1,1,1,1,1,1,1,1,1)"), BYTES("a"),
         "too many dimensions"},
        {1, "{'descr': '<f4', 'shape': ()}", BYTES("abcd"), "'fortran_order'"},
        {0, "{\"w\": ", BYTES(""), "the header is damaged"},
        {0, "{}", BYTES(""), "holds no tensor"},
        {0, "{\"w\": 1}", BYTES(""), "tensor 'w' has no dtype"},
        {0, "{" TENSOR("w", "F4", "[2]", "[0, 1]") "}", BYTES("a"), "dtype F4"},
        {0, "{" TENSOR("w", "U8", "[-1]", "[0, 1]") "}", BYTES("a"), "shape"},
        {0, "{" TENSOR("w", "U8", "[1]", "[1, 0]") "}", BYTES("a"), "data_offsets"},
        {0, "{" TENSOR("w", "F32", "[1]", "[0, 1]") "}", BYTES("a"), "takes 4 bytes, but it has 1"},
        {0, "{" TENSOR("w", "U8", "[1]", "[5, 6]") "}", BYTES("a"), "5 bytes past the end"},
        {0, "{" TENSOR("w", "U8", "[1]", "[0, 1]") "}", BYTES("\r\n"), "belong to no tensor"},
        {0, "{" TENSOR("w", "U8", "[1]", "[1, 2]") "}", BYTES("ab"), "starts at byte 1"},
        {0, "{" TENSOR("w", "U8", "[2]", "[0, 2]") ", " TENSOR("v", "U8", "[1]", "[1, 2]") "}",
         BYTES("ab"), "'v' starts at byte 1, but those before it end at 2"},
        {0, "{" TENSOR("a", "U8", "[1]", "[0, 1]") ", " TENSOR("b", "U8", "[1]", "[1, 2]") "}",
         BYTES("ab"), "it holds a, b"},
        {0, "{" TENSOR("w", "U8", "[1]", "[0, 1]") ", " TENSOR("w", "U8", "[1]", "[1, 2]") "}",
         BYTES("ab"), "duplicate"},
    };
    for (int i = 0; i < COUNT_OF(samples); i++) {
        const char *message = failure_of(decode_damaged, &(Damage){&samples[i]});
        assert_contains(message, "the file");
        assert_contains(message, samples[i].expected);
    }
}

static void every_truncation_is_refused(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(good_samples); i++) {
        size_t length = sample_file(test_context(), &good_samples[i]).length;
        for (size_t missing = 1; missing <= length; missing++)
            assert_contains(failure_of(decode_damaged, &(Damage){&good_samples[i], missing}),
                            "the file");
    }
}

static void every_type_survives_every_format(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Arrays arrays = {0};
    for (Type type = 0; type < TYPE_COUNT; type++) {
        Array array = array_parse(ctx, "[[1, 0, 1]]", type);
        array.name = type_name(type);
        arrays_save(ctx, "a b/one.npy", (Arrays){&array, 1});
        Array loaded = array_load(ctx, "a b/one.npy", NULL);
        assert_string_equal(compact(&loaded), compact(&array));
        arrays_save(ctx, "one.npz", (Arrays){&array, 1});
        loaded = array_load(ctx, format_text(ctx, "one.npz:%s", array.name), NULL);
        assert_string_equal(compact(&loaded), compact(&array));
        if (type != TYPE_C128)
            PUSH(ctx, arrays, array);
    }
    arrays_save(ctx, "all.safetensors", arrays);
    EACH (array, arrays) {
        Array loaded = array_load(ctx, format_text(ctx, "all.safetensors:%s", array->name), NULL);
        assert_string_equal(compact(&loaded), compact(array));
        assert_int_equal((uintptr_t)loaded.data % (uintptr_t)type_info[loaded.type].bytes, 0);
    }
}

static void write_files(Context *ctx, void *files)
{
    files_write(ctx, *(Files *)files);
}

static void a_failed_write_changes_nothing(void **state)
{
    (void)state;
    assert_int_equal(mkdir("set", 0777), 0);
    put_file("set/old", "before");
    File files[] = {{"set/old", BYTES("after")},
                    {"set/new/deep/file", BYTES("x")},
                    {"set/old/below", BYTES("x")}};
    assert_contains(failure_of(write_files, &(Files){files, 3}), "set/old/below: Not a directory");
    assert_string_equal(get_file("set/old"), "before");
    assert_string_equal(output_of(CAPTURE("ls", "-A", "set")), "old\n");
}

static void writing_keeps_links_and_modes(void **state)
{
    (void)state;
    put_file("real", "before");
    assert_int_equal(chmod("real", 0750), 0);
    assert_int_equal(symlink("real", "link"), 0);
    file_write(test_context(), "link", BYTES("after"));
    struct stat status;
    assert_int_equal(stat("real", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0750);
    assert_string_equal(get_file("real"), "after");
}

static void read_path(Context *ctx, void *path)
{
    file_read(ctx, path, SIZE_MAX);
}

static void reading_stops_past_the_limit(void **state)
{
    (void)state;
    put_file("digits", "0123456789");
    assert_string_equal(file_read(test_context(), "digits", 3).bytes, "0123");
    assert_string_equal(file_read(test_context(), "digits", 10).bytes, "0123456789");
    assert_contains(failure_of(read_path, "absent"), "cannot read absent: No such file");
    assert_contains(failure_of(read_path, "."), "Is a directory");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(literals_are_read_exactly),
        cmocka_unit_test(bad_literals_are_refused),
        cmocka_unit_test(text_and_json_have_their_forms),
        cmocka_unit_test(conversion_rounds_floats_once_and_keeps_integers),
        cmocka_unit_test(conversion_refuses_what_a_list_refuses),
        cmocka_unit_test(files_are_read_as_people_save_them),
        cmocka_unit_test(damaged_files_are_refused),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(every_type_survives_every_format),
        cmocka_unit_test(a_failed_write_changes_nothing),
        cmocka_unit_test(writing_keeps_links_and_modes),
        cmocka_unit_test(reading_stops_past_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
