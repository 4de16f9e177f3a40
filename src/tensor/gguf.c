/* Reads the GGUF format: counts, metadata, a description of each tensor, and the tensors' bytes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/map.h"
#include "base/text.h"
#include "tensor/formats.h"

enum { DEFAULT_ALIGNMENT = 32, MAX_DIMENSIONS = 4, MAX_ARRAY_DEPTH = 16, MAX_TENSORS = 1 << 20 };

typedef struct TensorType {
    const char *name;
    int weights, bytes; /* of one block */
    Type type;          /* where a block is one number */
} TensorType;

/* By ggml's numbers. Those that it has retired are missing. */
static const TensorType tensor_types[] = {
    [0] = {"F32", 1, 4, TYPE_F32},    [1] = {"F16", 1, 2, TYPE_F16},
    [2] = {"Q4_0", 32, 18},           [3] = {"Q4_1", 32, 20},
    [6] = {"Q5_0", 32, 22},           [7] = {"Q5_1", 32, 24},
    [8] = {"Q8_0", 32, 34},           [9] = {"Q8_1", 32, 36},
    [10] = {"Q2_K", 256, 84},         [11] = {"Q3_K", 256, 110},
    [12] = {"Q4_K", 256, 144},        [13] = {"Q5_K", 256, 176},
    [14] = {"Q6_K", 256, 210},        [15] = {"Q8_K", 256, 292},
    [16] = {"IQ2_XXS", 256, 66},      [17] = {"IQ2_XS", 256, 74},
    [18] = {"IQ3_XXS", 256, 98},      [19] = {"IQ1_S", 256, 50},
    [20] = {"IQ4_NL", 32, 18},        [21] = {"IQ3_S", 256, 110},
    [22] = {"IQ2_S", 256, 82},        [23] = {"IQ4_XS", 256, 136},
    [24] = {"I8", 1, 1, TYPE_I8},     [25] = {"I16", 1, 2, TYPE_I16},
    [26] = {"I32", 1, 4, TYPE_I32},   [27] = {"I64", 1, 8, TYPE_I64},
    [28] = {"F64", 1, 8, TYPE_F64},   [29] = {"IQ1_M", 256, 56},
    [30] = {"BF16", 1, 2, TYPE_BF16}, [34] = {"TQ1_0", 256, 54},
    [35] = {"TQ2_0", 256, 66},        [39] = {"MXFP4", 32, 17},
    [40] = {"NVFP4", 64, 36},         [41] = {"Q1_0", 128, 18},
    [42] = {"Q2_0", 64, 18},          [43] = {"F8_E4M3", 1, 1, TYPE_F8E4M3},
};

/* The types of metadata, and the size of each that has a fixed one. */
enum { VALUE_U32 = 4, VALUE_STRING = 8, VALUE_ARRAY = 9 };
static const int value_bytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

typedef struct Cursor {
    Context *ctx;
    File file;
    size_t at;
    const char *subject; /* what is being read, for messages */
} Cursor;

typedef struct Stored {
    Array array;
    uint64_t offset; /* from the start of the tensors' bytes */
} Stored;

bool is_gguf(File file)
{
    return file.length >= 4 && memcmp(file.bytes, "GGUF", 4) == 0;
}

bool is_gguf_block_format(const char *name)
{
    for (int i = 0; i < COUNT_OF(tensor_types); i++)
        if (tensor_types[i].weights > 1 && strcasecmp(name, tensor_types[i].name) == 0)
            return true;
    return false;
}

static const char *take(Cursor *cursor, size_t bytes)
{
    if (bytes > cursor->file.length - cursor->at)
        fail(cursor->ctx, NOWHERE, "%s: the file ends inside %s", cursor->file.path,
             cursor->subject);
    cursor->at += bytes;
    return cursor->file.bytes + cursor->at - bytes;
}

static uint64_t read_number(Cursor *cursor, size_t bytes)
{
    uint64_t number = 0;
    memcpy(&number, take(cursor, bytes), bytes);
    return number;
}

/* How many items follow, each of at least `least` bytes. */
static size_t read_count(Cursor *cursor, const char *items, size_t least)
{
    uint64_t count = read_number(cursor, 8);
    size_t left = cursor->file.length - cursor->at;
    if (count > left / least)
        fail(cursor->ctx, NOWHERE, "%s: %s claims %" PRIu64 " %s, but the file ends %zu bytes on",
             cursor->file.path, cursor->subject, count, items, left);
    return (size_t)count;
}

static const char *read_name(Cursor *cursor)
{
    size_t length = read_count(cursor, "bytes", 1);
    const char *bytes = take(cursor, length);
    if (length == 0 || memchr(bytes, '\0', length))
        fail(cursor->ctx, NOWHERE, "%s: %s is damaged", cursor->file.path, cursor->subject);
    return copy_text(cursor->ctx, bytes, length);
}

static int read_value_type(Cursor *cursor)
{
    uint64_t type = read_number(cursor, 4);
    if (type >= COUNT_OF(value_bytes))
        fail(cursor->ctx, NOWHERE, "%s: %s has the unknown type %" PRIu64, cursor->file.path,
             cursor->subject, type);
    return (int)type;
}

static void skip_value(Cursor *cursor, int type, int depth)
{
    if (type != VALUE_ARRAY) {
        take(cursor,
             type == VALUE_STRING ? read_count(cursor, "bytes", 1) : (size_t)value_bytes[type]);
        return;
    }
    if (depth == MAX_ARRAY_DEPTH)
        fail(cursor->ctx, NOWHERE, "%s: %s nests arrays too deeply", cursor->file.path,
             cursor->subject);
    int item = read_value_type(cursor);
    size_t least = value_bytes[item] ? (size_t)value_bytes[item] : 8;
    for (size_t left = read_count(cursor, "items", least); left > 0; left--)
        skip_value(cursor, item, depth + 1);
}

/* Gives the alignment of the tensors, which is all that kiln needs of the metadata. */
static size_t read_metadata(Cursor *cursor, size_t count)
{
    size_t alignment = DEFAULT_ALIGNMENT;
    for (size_t i = 0; i < count; i++) {
        cursor->subject = format_text(cursor->ctx, "the name of key %zu", i);
        const char *key = read_name(cursor);
        cursor->subject = format_text(cursor->ctx, "the value of '%.100s'", key);
        int type = read_value_type(cursor);
        if (!same_text(key, "general.alignment")) {
            skip_value(cursor, type, 0);
            continue;
        }
        alignment = type == VALUE_U32 ? read_number(cursor, 4) : 0;
        if (alignment == 0 || (alignment & (alignment - 1)))
            fail(cursor->ctx, NOWHERE, "%s: %s must be a u32 that is a power of two",
                 cursor->file.path, cursor->subject);
    }
    return alignment;
}

/* Gives the array its type. A row of weights becomes a row of blocks, each a row of bytes. */
static void read_tensor_type(Cursor *cursor, Array *array)
{
    uint64_t number = read_number(cursor, 4);
    if (number >= COUNT_OF(tensor_types) || !tensor_types[number].name)
        fail(cursor->ctx, NOWHERE, "%s: %s has the unknown type %" PRIu64, cursor->file.path,
             cursor->subject, number);
    const TensorType *type = &tensor_types[number];
    array->type = type->weights == 1 ? type->type : TYPE_U8;
    if (type->weights == 1)
        return;
    int64_t row = array->rank ? array->dims[array->rank - 1] : 1;
    if (array->rank == 0 || row % type->weights != 0)
        fail(cursor->ctx, NOWHERE, "%s: %s has rows of %" PRId64 ", but a block of %s holds %d",
             cursor->file.path, cursor->subject, row, type->name, type->weights);
    array->format = type->name;
    array->dims[array->rank - 1] = row / type->weights;
    array->dims[array->rank++] = type->bytes;
}

/* The file lists dimensions from the innermost outward. */
static Stored read_description(Cursor *cursor, size_t number)
{
    Context *ctx = cursor->ctx;
    cursor->subject = format_text(ctx, "the name of tensor %zu", number);
    Array array = {read_name(cursor)};
    cursor->subject = format_text(ctx, "the description of '%.100s'", array.name);
    uint64_t rank = read_number(cursor, 4);
    if (rank > MAX_DIMENSIONS)
        fail(ctx, NOWHERE, "%s: %s claims %" PRIu64 " dimensions, but the format allows %d",
             cursor->file.path, cursor->subject, rank, MAX_DIMENSIONS);
    array.rank = (int)rank;
    for (int d = array.rank - 1; d >= 0; d--)
        array.dims[d] = (int64_t)read_number(cursor, 8);
    read_tensor_type(cursor, &array);
    size_t bytes;
    if (!shape_bytes(array.type, array.rank, array.dims, &bytes))
        fail(ctx, NOWHERE, "%s: %s has a shape that is damaged or too large", cursor->file.path,
             cursor->subject);
    return (Stored){array, read_number(cursor, 8)};
}

static int compare_places(const void *first, const void *second)
{
    const Stored *a = first, *b = second;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (array_bytes(&a->array) > 0) - (array_bytes(&b->array) > 0);
}

static uint64_t padded(uint64_t bytes, size_t alignment)
{
    return (bytes + alignment - 1) / alignment * alignment;
}

/* Points each array at its bytes. The format has no checksum, so the only sign of a wrong shape is
 * that the tensors do not follow one another. ggml refuses such a file too. */
static void place_tensors(const Cursor *cursor, Stored *tensors, size_t count, size_t alignment)
{
    File file = cursor->file;
    uint64_t start = padded(cursor->at, alignment), expected = 0;
    qsort(tensors, count, sizeof *tensors, compare_places);
    for (Stored *tensor = tensors; tensor < tensors + count; tensor++) {
        if (tensor->offset != expected)
            fail(cursor->ctx, NOWHERE,
                 "%s: tensor '%.100s' starts at byte %" PRIu64
                 ", but those before it end at %" PRIu64,
                 file.path, tensor->array.name, tensor->offset, expected);
        uint64_t end = expected + array_bytes(&tensor->array);
        if (start + end > file.length)
            fail(cursor->ctx, NOWHERE,
                 "%s: tensor '%.100s' runs %" PRIu64 " bytes past the end of the file", file.path,
                 tensor->array.name, start + end - file.length);
        tensor->array.data = (void *)(file.bytes + start + expected);
        expected = padded(end, alignment);
    }
}

static void read_version(Cursor *cursor)
{
    File file = cursor->file;
    if (!is_gguf(file))
        fail(cursor->ctx, NOWHERE, "%s: %s", file.path,
             file.length ? "this is not a GGUF file" : "the file is empty");
    take(cursor, 4);
    uint64_t version = read_number(cursor, 4);
    if (version && version % (1 << 24) == 0)
        fail(cursor->ctx, NOWHERE, "%s: a big-endian GGUF file cannot be read", file.path);
    if (version != 2 && version != 3)
        fail(cursor->ctx, NOWHERE, "%s is GGUF version %" PRIu64 ", but kiln reads 2 and 3",
             file.path, version);
}

Array gguf_decode(Context *ctx, File file, const char *name, const char *wanted)
{
    enum { LEAST_DESCRIPTION = 8 + 1 + 4 + 4 + 8, LEAST_KEY = 8 + 1 + 4 + 1 };
    Cursor cursor = {ctx, file, .subject = "its header"};
    read_version(&cursor);
    size_t count = read_count(&cursor, "tensors", LEAST_DESCRIPTION);
    if (count > MAX_TENSORS)
        fail(ctx, NOWHERE, "%s: its header claims %zu tensors, and kiln reads up to %d", file.path,
             count, MAX_TENSORS);
    size_t alignment = read_metadata(&cursor, read_count(&cursor, "keys", LEAST_KEY));

    Stored *tensors = NEW_ARRAY(ctx, Stored, count);
    Names names = {0};
    Map seen = {0};
    for (size_t i = 0; i < count; i++) {
        tensors[i] = read_description(&cursor, i);
        const char *own = tensors[i].array.name;
        if (map_get_named(&seen, own))
            fail(ctx, NOWHERE, "%s has two tensors called '%.100s'", file.path, own);
        map_put_named(ctx, &seen, own, &seen);
        PUSH(ctx, names, own);
    }
    name = choose_name(ctx, file.path, "tensor", names, name, wanted);
    place_tensors(&cursor, tensors, count, alignment);
    const Stored *chosen = tensors;
    while (!same_text(chosen->array.name, name))
        chosen++;
    return chosen->array;
}
