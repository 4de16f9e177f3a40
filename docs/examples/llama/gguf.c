/* Maps a GGUF file, and lists its metadata and its tensors. */
#define _DEFAULT_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "llama.h"

/* The types of metadata, and the size of each that has a fixed one. */
enum { U32 = 4, I32, F32, STRING = 8, ARRAY, U64, I64, TYPES = 13 };
static const size_t sizes[TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("llama: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        die("out of memory");
    return memory;
}

static const char *take(File *file, size_t bytes)
{
    if (bytes > (size_t)(file->end - file->at))
        die("%s ends inside its header", file->path);
    file->at += bytes;
    return file->at - bytes;
}

static uint64_t read_number(File *file, size_t bytes)
{
    uint64_t number = 0;
    memcpy(&number, take(file, bytes), bytes);
    return number;
}

/* How many things follow. Each takes a byte or more. */
static size_t read_count(File *file)
{
    const uint64_t count = read_number(file, 8);
    if (count > (uint64_t)(file->end - file->at))
        die("%s has a length that runs past its end", file->path);
    return count;
}

static String read_string(File *file)
{
    const size_t length = read_count(file);
    return (String){take(file, length), length};
}

static void skip_value(File *file, uint64_t type)
{
    size_t count = 1;
    if (type == ARRAY) {
        type = read_number(file, 4);
        count = read_count(file);
    }
    if (type >= TYPES || type == ARRAY)
        die("%s has metadata of the unknown type %u", file->path, (unsigned)type);
    while (count-- > 0)
        take(file, type == STRING ? read_count(file) : sizes[type]);
}

static Entry read_key(File *file)
{
    Entry key = {.name = read_string(file)};
    key.type = read_number(file, 4);
    key.data = file->at;
    skip_value(file, key.type);
    return key;
}

static Entry read_tensor(File *file)
{
    Entry tensor = {.name = read_string(file)};
    const uint64_t rank = read_number(file, 4);
    if (rank != 1 && rank != 2)
        die("%s: %.*s is neither a vector nor a matrix", file->path, (int)tensor.name.length,
            tensor.name.bytes);
    tensor.columns = (int64_t)read_number(file, 8);
    tensor.rows = rank == 2 ? (int64_t)read_number(file, 8) : 1;
    tensor.type = read_number(file, 4);
    tensor.offset = read_number(file, 8);
    return tensor;
}

static File map_file(const char *path)
{
    struct stat status;
    const int descriptor = open(path, O_RDONLY);
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        die("cannot open %s: %s", path, strerror(errno));
    const char *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED || status.st_size < 4 || memcmp(bytes, "GGUF", 4) != 0)
        die("%s is not a GGUF file", path);
    return (File){.path = path, .at = bytes, .end = bytes + status.st_size};
}

File open_file(const char *path)
{
    File file = map_file(path);
    const char *start = take(&file, 4);
    const uint64_t version = read_number(&file, 4);
    if (version != 2 && version != 3)
        die("%s is GGUF version %u, and not 2 or 3", path, (unsigned)version);
    file.tensor_count = read_count(&file);
    file.key_count = read_count(&file);
    file.keys = allocate(file.key_count, sizeof(Entry));
    file.tensors = allocate(file.tensor_count, sizeof(Entry));
    for (size_t i = 0; i < file.key_count; i++)
        file.keys[i] = read_key(&file);
    for (size_t i = 0; i < file.tensor_count; i++)
        file.tensors[i] = read_tensor(&file);
    const size_t alignment = (size_t)key_number(&file, "general.alignment", 32);
    if (alignment == 0 || alignment % 8 != 0)
        die("%s has an alignment that is no multiple of 8", path);
    take(&file, (alignment - (size_t)(file.at - start) % alignment) % alignment);
    return file;
}

static int equals(String string, const char *text)
{
    return string.length == strlen(text) && memcmp(string.bytes, text, string.length) == 0;
}

static Entry *find(Entry *entries, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (equals(entries[i].name, name))
            return &entries[i];
    return NULL;
}

Entry *find_key(const File *file, const char *name)
{
    return find(file->keys, file->key_count, name);
}

Entry *find_tensor(const File *file, const char *name)
{
    return find(file->tensors, file->tensor_count, name);
}

/* The file, read from a key's value on. */
static File at_value(const File *file, const Entry *key)
{
    return (File){.path = file->path, .at = key->data, .end = file->end};
}

double key_number(const File *file, const char *name, double fallback)
{
    const Entry *key = find_key(file, name);
    if (!key && fallback == 0)
        die("%s has no key %s", file->path, name);
    if (!key)
        return fallback;
    File value = at_value(file, key);
    double number = 0;
    if (key->type == F32) {
        float real;
        memcpy(&real, key->data, sizeof real);
        number = real;
    } else if (key->type == U32 || key->type == I32 || key->type == U64 || key->type == I64) {
        number = (double)read_number(&value, sizes[key->type]);
    }
    if (!(number > 0 && number <= INT32_MAX))
        die("%s: %s should be a positive number below 2^31", file->path, name);
    return number;
}

int key_is(const File *file, const char *name, const char *text)
{
    const Entry *key = find_key(file, name);
    if (!key || key->type != STRING)
        return 0;
    File value = at_value(file, key);
    return equals(read_string(&value), text);
}

String *key_strings(const File *file, const char *name, int64_t *count)
{
    const Entry *key = find_key(file, name);
    if (!key)
        die("%s has no key %s", file->path, name);
    File value = at_value(file, key);
    if (key->type != ARRAY || read_number(&value, 4) != STRING)
        die("%s: %s should be an array of strings", file->path, name);
    *count = (int64_t)read_count(&value);
    String *strings = allocate(*count, sizeof *strings);
    for (int64_t i = 0; i < *count; i++)
        strings[i] = read_string(&value);
    return strings;
}
