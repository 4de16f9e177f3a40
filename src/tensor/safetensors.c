/* The safetensors format: the length of a JSON header, that header, and the tensors' bytes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "tensor/formats.h"

enum { MAX_HEADER_BYTES = 100000000, DATA_ALIGNMENT = 8 };

static const char metadata_key[] = "__metadata__";

static const char *const dtypes[TYPE_COUNT] = {
    [TYPE_BOOL] = "BOOL", [TYPE_I8] = "I8",          [TYPE_I16] = "I16",        [TYPE_I32] = "I32",
    [TYPE_I64] = "I64",   [TYPE_U8] = "U8",          [TYPE_U16] = "U16",        [TYPE_U32] = "U32",
    [TYPE_U64] = "U64",   [TYPE_F16] = "F16",        [TYPE_BF16] = "BF16",      [TYPE_F32] = "F32",
    [TYPE_F64] = "F64",   [TYPE_F8E4M3] = "F8_E4M3", [TYPE_F8E5M2] = "F8_E5M2", [TYPE_C64] = "C64",
};

bool is_safetensors(File file)
{
    size_t at = sizeof(uint64_t);
    while (at < file.length && file.bytes[at] && strchr(" \t\r\n", file.bytes[at]))
        at++;
    return at < file.length && file.bytes[at] == '{';
}

/* Also narrows `file` to the bytes after the header. */
static json_t *read_header(Context *ctx, File *file)
{
    uint64_t length;
    if (!is_safetensors(*file))
        fail(ctx, NOWHERE, "%s: %s", file->path,
             file->length ? "this is not a safetensors file" : "the file is empty");
    memcpy(&length, file->bytes, sizeof length);
    if (length > MAX_HEADER_BYTES)
        fail(ctx, NOWHERE, "%s: a header of %" PRIu64 " bytes is more than the format allows",
             file->path, length);
    if (length > file->length - sizeof length)
        fail(ctx, NOWHERE, "%s: the file ends inside its header", file->path);
    json_error_t error;
    json_t *header = json_loadb(file->bytes + sizeof length, length,
                                JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!header)
        fail(ctx, NOWHERE, "%s: the header is damaged: %s", file->path, error.text);
    json_owned(ctx, header);
    json_object_del(header, metadata_key);
    file->bytes += sizeof length + length;
    file->length -= sizeof length + length;
    return header;
}

static Names tensor_names(Context *ctx, json_t *header)
{
    Names names = {0};
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at))
        PUSH(ctx, names, json_object_iter_key(at));
    return names;
}

/* How many natural numbers the list has, or -1 if it is anything else or too long. */
static int read_naturals(const json_t *list, int capacity, int64_t *numbers)
{
    if (!json_is_array(list) || json_array_size(list) > (size_t)capacity)
        return -1;
    int count = (int)json_array_size(list);
    for (int i = 0; i < count; i++) {
        const json_t *number = json_array_get(list, (size_t)i);
        numbers[i] = json_integer_value(number);
        if (!json_is_integer(number) || numbers[i] < 0)
            return -1;
    }
    return count;
}

static Type read_dtype(Context *ctx, const char *subject, const json_t *entry)
{
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    if (!dtype)
        fail(ctx, NOWHERE, "%s has no dtype", subject);
    for (Type type = 0; type < TYPE_COUNT; type++)
        if (same_text(dtype, dtypes[type]))
            return type;
    fail(ctx, NOWHERE, "%s has the dtype %s, for which kiln has no type", subject, dtype);
}

/* A tensor's bytes, counted from the end of the header. */
typedef struct Span {
    const char *subject; /* for messages */
    size_t begin, end;
} Span;

static const char *subject_of(Context *ctx, File file, const char *name)
{
    return format_text(ctx, "%s: tensor '%s'", file.path, name);
}

static Span read_span(Context *ctx, const char *subject, const json_t *entry)
{
    int64_t ends[2] = {0};
    if (read_naturals(json_object_get(entry, "data_offsets"), 2, ends) != 2 || ends[0] > ends[1])
        fail(ctx, NOWHERE, "%s has damaged data_offsets", subject);
    return (Span){subject, (size_t)ends[0], (size_t)ends[1]};
}

static int compare_spans(const void *first, const void *second)
{
    const Span *a = first, *b = second;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

/* The format has no checksum. That the tensors fill the file exactly is the only sign that no bytes
 * were added or lost before the one that is read. */
static void check_coverage(Context *ctx, File file, json_t *header)
{
    Names names = tensor_names(ctx, header);
    Span *spans = NEW_ARRAY(ctx, Span, names.count);
    for (int i = 0; i < names.count; i++)
        spans[i] = read_span(ctx, subject_of(ctx, file, names.items[i]),
                             json_object_get(header, names.items[i]));
    qsort(spans, (size_t)names.count, sizeof *spans, compare_spans);
    size_t covered = 0;
    for (const Span *span = spans; span < spans + names.count; covered = span++->end) {
        if (span->end > file.length)
            fail(ctx, NOWHERE, "%s runs %zu bytes past the end of the file", span->subject,
                 span->end - file.length);
        if (span->begin != covered)
            fail(ctx, NOWHERE, "%s starts at byte %zu, but those before it end at %zu",
                 span->subject, span->begin, covered);
    }
    if (covered != file.length)
        fail(ctx, NOWHERE, "%s: the last %zu bytes belong to no tensor", file.path,
             file.length - covered);
}

Array safetensors_decode(Context *ctx, File file, const char *name, const char *wanted)
{
    json_t *header = read_header(ctx, &file);
    Array array = {
        .name = choose_name(ctx, file.path, "tensor", tensor_names(ctx, header), name, wanted)};
    const json_t *entry = json_object_get(header, array.name);
    const char *subject = subject_of(ctx, file, array.name);

    array.type = read_dtype(ctx, subject, entry);
    array.rank = read_naturals(json_object_get(entry, "shape"), MAX_ARRAY_RANK, array.dims);
    size_t bytes;
    if (array.rank < 0 || !shape_bytes(array.type, array.rank, array.dims, &bytes))
        fail(ctx, NOWHERE, "%s has a shape that is damaged or too large", subject);
    Span span = read_span(ctx, subject, entry);
    if (span.end - span.begin != bytes)
        fail(ctx, NOWHERE, "%s is %s%s, which takes %zu bytes, but it has %zu", subject,
             type_name(array.type), shape_text(ctx, array.rank, array.dims), bytes,
             span.end - span.begin);
    check_coverage(ctx, file, header);
    array.data = (void *)(file.bytes + span.begin);
    return array;
}

/* The format allows no padding, so this order is what keeps every tensor aligned. */
static Arrays widest_first(Context *ctx, Arrays arrays)
{
    Arrays sorted = {0};
    for (int bytes = type_info[TYPE_C128].bytes; bytes > 0; bytes /= 2)
        EACH (array, arrays)
            if (type_info[array->type].bytes == bytes)
                PUSH(ctx, sorted, *array);
    return sorted;
}

static const char *quoted(Context *ctx, const char *path, const char *name)
{
    json_t *string = json_owned(ctx, json_string(name));
    size_t length = json_dumpb(string, NULL, 0, JSON_ENCODE_ANY);
    if (length == 0 || same_text(name, metadata_key))
        fail(ctx, NOWHERE, "%s: a tensor cannot be called '%s'", path, name ? name : "");
    char *text = allocate(ctx, 1, length + 1);
    json_dumpb(string, text, length, JSON_ENCODE_ANY);
    return text;
}

static Text write_header(Context *ctx, const char *path, Arrays arrays)
{
    Text header = {ctx};
    size_t offset = 0;
    text_add(&header, "{");
    EACH (array, arrays) {
        if (!dtypes[array->type])
            fail_with_note(ctx, NOWHERE, "an npy or npz file can", "%s: safetensors cannot hold %s",
                           path, type_name(array->type));
        text_format(&header, "%s%s: {\"dtype\": \"%s\", \"shape\": %s, ",
                    array == arrays.items ? "" : ", ", quoted(ctx, path, array->name),
                    dtypes[array->type], shape_text(ctx, array->rank, array->dims));
        text_format(&header, "\"data_offsets\": [%zu, %zu]}", offset, offset + array_bytes(array));
        offset += array_bytes(array);
    }
    text_add(&header, "}");
    while (header.length % DATA_ALIGNMENT)
        text_add(&header, " ");
    return header;
}

File safetensors_encode(Context *ctx, const char *path, Arrays arrays)
{
    Arrays sorted = widest_first(ctx, arrays);
    Text header = write_header(ctx, path, sorted), text = {ctx};
    uint64_t length = header.length;
    text_add_bytes(&text, (const char *)&length, sizeof length);
    text_add(&text, text_string(&header));
    EACH (array, sorted)
        text_add_bytes(&text, array->data, array_bytes(array));
    return (File){path, text.bytes, text.length};
}
