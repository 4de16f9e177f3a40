/* NumPy's npy format: a magic string, a version, a Python dictionary as the header, and the data.
 */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "tensor/formats.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = 6, VERSION_BYTES = 2, DATA_ALIGNMENT = 64 };

/* NumPy's codes, less the byte order. */
static const char *const codes[TYPE_COUNT] = {
    [TYPE_BOOL] = "b1", [TYPE_I8] = "i1",    [TYPE_I16] = "i2", [TYPE_I32] = "i4",
    [TYPE_I64] = "i8",  [TYPE_U8] = "u1",    [TYPE_U16] = "u2", [TYPE_U32] = "u4",
    [TYPE_U64] = "u8",  [TYPE_F16] = "f2",   [TYPE_F32] = "f4", [TYPE_F64] = "f8",
    [TYPE_C64] = "c8",  [TYPE_C128] = "c16",
};

/* What else numpy.dtype() takes for them, on 64-bit Linux. NumPy never writes these; others do. */
static const char *const aliases[TYPE_COUNT] = {
    [TYPE_BOOL] = "?,bool",          [TYPE_I8] = "b,int8",
    [TYPE_I16] = "h,int16",          [TYPE_I32] = "i,int32",
    [TYPE_I64] = "l,q,int64,int",    [TYPE_U8] = "B,uint8",
    [TYPE_U16] = "H,uint16",         [TYPE_U32] = "I,uint32",
    [TYPE_U64] = "L,Q,uint64",       [TYPE_F16] = "e,float16,half",
    [TYPE_F32] = "f,float32,single", [TYPE_F64] = "d,float64,double,float",
    [TYPE_C64] = "F,complex64",      [TYPE_C128] = "D,complex128,complex",
};

typedef struct Reader {
    Context *ctx;
    const char *path;
    const char *at, *end; /* within the header */
    Array array;
    bool is_big_endian, is_fortran;
} Reader;

static _Noreturn void refuse(const Reader *reader, const char *cause)
{
    fail(reader->ctx, NOWHERE, "%s: %s", reader->path, cause);
}

static _Noreturn void refuse_header(const Reader *reader, const char *expected)
{
    refuse(reader, format_text(reader->ctx, "the npy header is damaged: expected %s", expected));
}

static bool accept(Reader *reader, const char *word)
{
    while (reader->at < reader->end && isspace((unsigned char)*reader->at))
        reader->at++;
    size_t length = strlen(word);
    if ((size_t)(reader->end - reader->at) < length || memcmp(reader->at, word, length) != 0)
        return false;
    reader->at += length;
    return true;
}

static void expect(Reader *reader, const char *word)
{
    if (!accept(reader, word))
        refuse_header(reader, format_text(reader->ctx, "'%s'", word));
}

/* After an item of a tuple or dictionary, which may have a comma before its closer. */
static bool has_another(Reader *reader, const char *closer)
{
    if (accept(reader, ","))
        return !accept(reader, closer);
    expect(reader, closer);
    return false;
}

static const char *read_string(Reader *reader)
{
    accept(reader, "u"); /* as Python 2 wrote it */
    if (!accept(reader, "'") && !accept(reader, "\""))
        refuse_header(reader, "a string");
    const char *start = reader->at;
    char quote = start[-1];
    while (reader->at < reader->end && *reader->at != quote && !iscntrl((unsigned char)*reader->at))
        reader->at++;
    if (reader->at == reader->end || *reader->at != quote)
        refuse_header(reader, "the end of a string");
    return copy_text(reader->ctx, start, (size_t)(reader->at++ - start));
}

static Type read_code(Reader *reader)
{
    const char *written = read_string(reader);
    const char *code = written + (*written && strchr("<>|=", *written));
    reader->is_big_endian = *written == '>';
    for (Type type = 0; type < TYPE_COUNT; type++)
        if (same_text(code, codes[type]) ||
            names_have(split_text(reader->ctx, aliases[type], ','), code))
            return type;
    if (same_text(code, "V2"))
        return TYPE_BF16;
    if (same_text(code, "f1"))
        return TYPE_F8E5M2;
    if (same_text(code, "O"))
        fail_with_note(reader->ctx, NOWHERE, "save an array of numbers, with rows of one length",
                       "%s: it holds pickled Python objects, which kiln does not read",
                       reader->path);
    if (same_text(code, "V1"))
        fail_with_note(reader->ctx, NOWHERE, "save it as safetensors, which names the format",
                       "%s: the dtype '%s' does not say which 8-bit type it is", reader->path,
                       written);
    refuse(reader, format_text(reader->ctx, "kiln has no type for the dtype '%s'", written));
}

static void read_descr(Reader *reader)
{
    if (!accept(reader, "[")) {
        reader->array.type = read_code(reader);
        return;
    }
    expect(reader, "(");
    Type type = TYPE_BOOL;
    bool is_ours = type_from_name(read_string(reader), &type) && !codes[type] &&
                   accept(reader, ",") && read_code(reader) == type_info[type].raw &&
                   accept(reader, ")") && accept(reader, "]");
    if (!is_ours)
        refuse(reader, "kiln has no type for a structured dtype");
    reader->array.type = type;
}

static void read_order(Reader *reader)
{
    reader->is_fortran = accept(reader, "True");
    if (!reader->is_fortran && !accept(reader, "False"))
        refuse_header(reader, "True or False");
}

static int64_t read_dimension(Reader *reader)
{
    const char *start = reader->at;
    int64_t dimension = 0;
    for (; reader->at < reader->end && isdigit((unsigned char)*reader->at); reader->at++)
        if (__builtin_mul_overflow(dimension, 10, &dimension) ||
            __builtin_add_overflow(dimension, *reader->at - '0', &dimension))
            refuse(reader, "a dimension is too large");
    if (reader->at == start)
        refuse_header(reader, "a dimension");
    accept(reader, "L"); /* as Python 2 wrote it */
    return dimension;
}

static void read_shape(Reader *reader)
{
    Array *array = &reader->array;
    expect(reader, "(");
    for (bool more = !accept(reader, ")"); more; more = has_another(reader, ")")) {
        if (array->rank == MAX_ARRAY_RANK)
            refuse(reader, "the array has too many dimensions");
        array->dims[array->rank++] = read_dimension(reader);
    }
}

static const struct {
    const char *key;
    void (*read)(Reader *reader);
} fields[] = {{"descr", read_descr}, {"fortran_order", read_order}, {"shape", read_shape}};

static void read_dictionary(Reader *reader)
{
    bool is_read[COUNT_OF(fields)] = {false};
    expect(reader, "{");
    for (bool more = !accept(reader, "}"); more; more = has_another(reader, "}")) {
        const char *key = read_string(reader);
        int i = 0;
        while (i < COUNT_OF(fields) && !same_text(key, fields[i].key))
            i++;
        if (i == COUNT_OF(fields) || is_read[i])
            refuse_header(reader, "'descr', 'fortran_order' and 'shape', once each");
        expect(reader, ":");
        fields[i].read(reader);
        is_read[i] = true;
    }
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (!is_read[i])
            refuse_header(reader, format_text(reader->ctx, "the key '%s'", fields[i].key));
    /* Otherwise the header's length is wrong, and some of the data would be skipped. */
    if (!accept(reader, "#") && reader->at != reader->end)
        refuse_header(reader, "only spaces after the dictionary");
}

bool is_npy(File file)
{
    return file.length >= MAGIC_BYTES + VERSION_BYTES &&
           memcmp(file.bytes, magic, MAGIC_BYTES) == 0;
}

static void find_header(Reader *reader, File file)
{
    if (!is_npy(file))
        refuse(reader, file.length ? "this is not an npy file" : "the file is empty");
    int version = (unsigned char)file.bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        refuse(reader, format_text(reader->ctx, "npy version %d is not one of 1 to 3", version));
    size_t field = version == 1 ? 2 : 4, start = MAGIC_BYTES + VERSION_BYTES + field;
    uint32_t length = 0;
    if (file.length >= start)
        memcpy(&length, file.bytes + start - field, field);
    if (file.length < start + length)
        refuse(reader, "the file ends inside its header");
    reader->at = file.bytes + start;
    reader->end = reader->at + length;
}

static Array swap_bytes(Context *ctx, const Array *array)
{
    const TypeInfo *info = &type_info[array->type];
    size_t last = (size_t)(info->kind == KIND_COMPLEX ? info->bytes / 2 : info->bytes) - 1;
    Array result = array_new(ctx, array->type, array->rank, array->dims);
    size_t bytes = array_bytes(array);
    for (size_t i = 0; i < bytes; i++)
        ((char *)result.data)[i] = ((const char *)array->data)[i ^ last];
    return result;
}

static Array from_column_major(Context *ctx, const Array *array)
{
    Array result = array_new(ctx, array->type, array->rank, array->dims);
    int64_t bytes = type_info[array->type].bytes, count = array_count(array);
    int64_t subscripts[MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++, shape_step(array->rank, array->dims, subscripts)) {
        int64_t from = 0;
        for (int d = array->rank - 1; d >= 0; d--)
            from = from * array->dims[d] + subscripts[d];
        memcpy((char *)result.data + i * bytes, (const char *)array->data + from * bytes,
               (size_t)bytes);
    }
    return result;
}

Array npy_decode(Context *ctx, File file)
{
    Reader reader = {ctx, file.path};
    find_header(&reader, file);
    read_dictionary(&reader);

    Array array = reader.array;
    const char *shape = shape_text(ctx, array.rank, array.dims);
    size_t bytes, present = (size_t)(file.bytes + file.length - reader.end);
    if (!shape_bytes(array.type, array.rank, array.dims, &bytes))
        refuse(&reader, format_text(ctx, "the shape %s is too large", shape));
    /* numpy.save() may be called on one file many times, and numpy.load() gives the first. */
    if (present < bytes)
        refuse(&reader, format_text(ctx, "%s%s takes %zu bytes, but %zu follow the header",
                                    type_name(array.type), shape, bytes, present));
    array.data = (void *)reader.end;
    if (reader.is_big_endian)
        array = swap_bytes(ctx, &array);
    return reader.is_fortran ? from_column_major(ctx, &array) : array;
}

static void add_dictionary(Text *text, const Array *array)
{
    const TypeInfo *info = &type_info[array->type];
    char order = info->bytes == 1 ? '|' : '<';
    if (codes[array->type])
        text_format(text, "{'descr': '%c%s'", order, codes[array->type]);
    else
        text_format(text, "{'descr': [('%s', '%c%s')]", info->name, order, codes[info->raw]);
    text_add(text, ", 'fortran_order': False, 'shape': (");
    for (int d = 0; d < array->rank; d++)
        text_format(text, "%s%" PRId64, d ? ", " : "", array->dims[d]);
    text_add(text, array->rank == 1 ? ",), }" : "), }");
}

File npy_encode(Context *ctx, const char *path, const Array *array)
{
    Text header = {ctx}, text = {ctx};
    uint16_t length;
    add_dictionary(&header, array);
    while ((MAGIC_BYTES + VERSION_BYTES + sizeof length + header.length + 1) % DATA_ALIGNMENT)
        text_add(&header, " ");
    text_add(&header, "\n");
    length = (uint16_t)header.length;

    text_add(&text, magic);
    text_add_bytes(&text, "\1\0", VERSION_BYTES);
    text_add_bytes(&text, (const char *)&length, sizeof length);
    text_add(&text, text_string(&header));
    text_add_bytes(&text, array->data, array_bytes(array));
    return (File){path, text.bytes, text.length};
}
