/* GGUF files as values. The sample is from the `gguf` package; tests/data/arrays/make.py wrote it.
 */
#include "support/support.h"
#include "tensor/formats.h"

#include <string.h>

#define SAMPLE "tests/data/arrays/model.gguf"

static File sample(void)
{
    File file = file_read(test_context(), source_path(SAMPLE), SIZE_MAX);
    file.path = "m.gguf";
    return file;
}

static const char *value_of(const char *name)
{
    return format_text(test_context(), "%s:%s", source_path(SAMPLE), name);
}

static void decode_x(Context *ctx, void *file)
{
    gguf_decode(ctx, *(File *)file, "x", NULL);
}

/* Even where the tensor that is wanted is whole. */
static void every_truncation_is_refused(void **state)
{
    (void)state;
    File file = sample();
    while (--file.length >= 4) {
        const char *message = failure_of(decode_x, &file);
        if (!strstr(message, "the file ends") && !strstr(message, "past the end of the file"))
            fail_test("cut to %zu bytes: %s", file.length, message);
    }
}

static void a_wrong_byte_is_named(void **state)
{
    (void)state;
    static const struct {
        size_t at;
        unsigned char byte;
        const char *expected;
    } damages[] = {
        {0, 'g', "m.gguf: this is not a GGUF file"},
        {4, 1, "m.gguf is GGUF version 1"},
        {15, 0x80, "its header claims 9223372036854775810 tensors"},
        {17, 1, "its header claims 260 keys"},
        {26, 1, "the name of key 0 claims 65556 bytes, but the file ends 432 bytes on"},
        {32, 0, "the name of key 0 is damaged"},
        {52, 13, "the value of 'general.architecture' has the unknown type 13"},
        {93, 5, "'general.alignment' must be a u32 that is a power of two"},
        {97, 24, "'general.alignment' must be a u32 that is a power of two"},
        {129, 0x20, "the value of 'words' claims 2305843009213693954 items"},
        {225, 5, "the description of 'x' claims 5 dimensions"},
        {229, 9, "tensor 'y' starts at byte 16, but those before it end at 48"},
        {236, 0x80, "the description of 'x' has a shape that is damaged or too large"},
        {244, 0x40, "the description of 'x' has a shape that is damaged or too large"},
        {245, 4, "the description of 'x' has the unknown type 4"},
        {265, 'x', "m.gguf has two tensors called 'x'"},
        {270, 48, "the description of 'y' has rows of 48, but a block of Q4_0 holds 32"},
        {278, 5, "tensor 'y' runs 36 bytes past the end of the file"},
        {286, 200, "the description of 'y' has the unknown type 200"},
        {290, 0, "starts at byte 0, but those before it end at"},
    };
    for (int i = 0; i < COUNT_OF(damages); i++) {
        File file = sample();
        ((unsigned char *)file.bytes)[damages[i].at] = damages[i].byte;
        assert_contains(failure_of(decode_x, &file), damages[i].expected);
    }
}

static Captured last_bytes(const char *type, const char *definition, const char *name)
{
    const char *source = format_text(
        test_context(), "%s\nkernel k(w: %s[N, B]) -> (y: u8[N, B]) { y[i, b] = w[i, b].qs[15] }",
        definition, type);
    return KILN("run", "-t", "interp", "-e", source, value_of(name));
}

/* Each byte of the sample's blocks is its own position. */
static void blocks_go_to_a_struct_of_their_format_or_size(void **state)
{
    (void)state;
    const char *expected = "[[17, 35],\n [53, 71],\n [89, 107],\n [125, 143]]\n";
    assert_string_equal(output_of(last_bytes("Q4_0", "", "y")), expected);
    assert_string_equal(output_of(last_bytes("Own", "struct Own { qs0: u16, qs: u8[16] }", "y")),
                        expected);
    assert_refused(last_bytes("IQ4_NL", "", "y"), 1,
                   "'w' is a tensor of IQ4_NL, but it was given one of Q4_0");
    assert_refused(last_bytes("Own", "struct Own { qs: u8[16] }", "y"), 1,
                   "Own, which has 16 bytes, but a block of Q4_0 has 18");
    assert_refused(last_bytes("Q4_0", "", "x"), 1, "but it was given i16[2, 3]");
}

static void blocks_are_not_numbers(void **state)
{
    (void)state;
    assert_string_equal(output_of(KILN("run", "-t", "interp", "neg", value_of("x"))),
                        "[[-1, -2, -3],\n [-4, -5, -6]]\n");
    assert_refused(KILN("run", "neg", value_of("y")), 1, "holds blocks of Q4_0");
    assert_refused(KILN("run", "softmax", "--dtype", "f32", value_of("y")), 1, "holds blocks");
    assert_refused(KILN("run", "neg", value_of("z")), 1, "has no tensor 'z'");
    assert_refused(KILN("run", "neg", "1", "-o", "y.gguf"), 2, "-o takes FILE.npy");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(a_wrong_byte_is_named),
        cmocka_unit_test(blocks_go_to_a_struct_of_their_format_or_size),
        cmocka_unit_test(blocks_are_not_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
