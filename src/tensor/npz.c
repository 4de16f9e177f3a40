/* NumPy's npz format: a zip archive that holds each array as NAME.npy. */
#include <string.h>
#include <zip.h>

#include "base/text.h"
#include "tensor/formats.h"

static const char extension[] = ".npy";

/* No deflated data grows by more. */
enum { GREATEST_EXPANSION = 1032 };

/* 2 January 1980, near the start of the format's dates, so that equal arrays give equal files. */
enum { ENTRY_TIME = 315662400 };

bool is_npz(File file)
{
    return file.length >= 4 &&
           (memcmp(file.bytes, "PK\3\4", 4) == 0 || memcmp(file.bytes, "PK\5\6", 4) == 0);
}

static void release_source(void *source)
{
    zip_source_free(source);
}

static void release_archive(void *archive)
{
    zip_discard(archive);
}

static void release_entry(void *entry)
{
    zip_fclose(entry);
}

static void release_error(void *error)
{
    zip_error_fini(error);
}

static zip_source_t *source_over(Context *ctx, File file)
{
    zip_source_t *source = zip_source_buffer_create(file.bytes, file.length, 0, NULL);
    if (!source)
        fail(ctx, NOWHERE, "%s: out of memory", file.path);
    context_defer(ctx, release_source, source);
    return source;
}

static zip_t *open_archive(Context *ctx, const char *path, zip_source_t *source, int flags)
{
    zip_error_t *error = NEW(ctx, zip_error_t);
    zip_error_init(error);
    context_defer(ctx, release_error, error);
    zip_t *archive = zip_open_from_source(source, flags, error);
    if (!archive && zip_error_code_zip(error) == ZIP_ER_NOZIP)
        fail(ctx, NOWHERE, "%s: the list of arrays at its end is missing, so it may be cut short",
             path);
    if (!archive)
        fail(ctx, NOWHERE, "%s: the archive is damaged: %s", path, zip_error_strerror(error));
    zip_source_keep(source); /* the archive has taken the context's reference */
    return archive;
}

static Names array_names(Context *ctx, zip_t *archive)
{
    Names names = {0};
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        const char *entry = zip_get_name(archive, (zip_uint64_t)i, 0);
        size_t length = entry ? strlen(entry) : 0;
        if (length >= strlen(extension) && same_text(entry + length - strlen(extension), extension))
            PUSH(ctx, names, copy_text(ctx, entry, length - strlen(extension)));
    }
    return names;
}

/* The read asks for a byte too many, since libzip tests the checksum only on meeting the end. */
static File read_entry(Context *ctx, File file, zip_t *archive, const char *name)
{
    const char *subject = format_text(ctx, "%s:%s", file.path, name);
    const char *entry_name = format_text(ctx, "%s%s", name, extension);
    zip_stat_t stat;
    zip_file_t *entry =
        zip_stat(archive, entry_name, 0, &stat) == 0 ? zip_fopen(archive, entry_name, 0) : NULL;
    if (!entry)
        fail(ctx, NOWHERE, "%s cannot be read: %s", subject, zip_strerror(archive));
    context_defer(ctx, release_entry, entry);
    if (stat.size / GREATEST_EXPANSION > file.length)
        fail(ctx, NOWHERE, "%s is damaged: the file is too small for its stated size", subject);
    char *bytes = allocate(ctx, 1, stat.size + 1);
    zip_int64_t length = zip_fread(entry, bytes, stat.size + 1);
    zip_int64_t more = length < 0 ? length : zip_fread(entry, &(char){0}, 1);
    if (more < 0)
        fail(ctx, NOWHERE, "%s is damaged: %s", subject, zip_file_strerror(entry));
    if ((zip_uint64_t)length != stat.size)
        fail(ctx, NOWHERE, "%s is damaged: it does not have its stated size", subject);
    return (File){subject, bytes, stat.size};
}

Array npz_decode(Context *ctx, File file, const char *name, const char *wanted)
{
    if (!is_npz(file))
        fail(ctx, NOWHERE, "%s: %s", file.path,
             file.length ? "this is not an npz file" : "the file is empty");
    zip_t *archive = open_archive(ctx, file.path, source_over(ctx, file), ZIP_RDONLY);
    context_defer(ctx, release_archive, archive);
    Names names = array_names(ctx, archive);
    if (!names.count && zip_get_num_entries(archive, 0) > 0)
        fail_with_note(ctx, NOWHERE, "if it is from torch.save(), save it as safetensors",
                       "%s is a zip archive, but holds no npy file", file.path);
    name = choose_name(ctx, file.path, "array", names, name, wanted);
    Array array = npy_decode(ctx, read_entry(ctx, file, archive, name));
    array.name = name;
    return array;
}

/* Uncompressed, as numpy.savez() does. */
static bool add_entry(zip_t *archive, const char *name, zip_source_t *source)
{
    zip_int64_t index = zip_file_add(archive, name, source, ZIP_FL_ENC_UTF_8);
    if (index < 0)
        return false;
    zip_source_keep(source);
    return zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_mtime(archive, (zip_uint64_t)index, ENTRY_TIME, 0) == 0;
}

static File contents_of(Context *ctx, const char *path, zip_source_t *source)
{
    zip_stat_t stat;
    if (zip_source_stat(source, &stat) == 0 && zip_source_open(source) == 0) {
        char *bytes = allocate(ctx, 1, stat.size);
        if (zip_source_read(source, bytes, stat.size) == (zip_int64_t)stat.size)
            return (File){path, bytes, stat.size};
    }
    fail(ctx, NOWHERE, "cannot write %s: %s", path, zip_error_strerror(zip_source_error(source)));
}

File npz_encode(Context *ctx, const char *path, Arrays arrays)
{
    Names names = {0};
    LIST(zip_source_t *) entries = {0};
    EACH (array, arrays) {
        PUSH(ctx, names, format_text(ctx, "%s%s", array->name, extension));
        PUSH(ctx, entries, source_over(ctx, npy_encode(ctx, path, array)));
    }
    zip_source_t *whole = source_over(ctx, (File){path});
    zip_t *archive = open_archive(ctx, path, whole, ZIP_TRUNCATE);
    int added = 0;
    while (added < names.count && add_entry(archive, names.items[added], entries.items[added]))
        added++;
    if (added < names.count || zip_close(archive) != 0) {
        context_defer(ctx, release_archive, archive);
        fail(ctx, NOWHERE, "cannot write %s: %s", path, zip_strerror(archive));
    }
    return contents_of(ctx, path, whole);
}
