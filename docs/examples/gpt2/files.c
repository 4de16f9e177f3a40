/* Reads the model's two files, model.safetensors and vocab.json. */
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpt2.h"

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("gpt2: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}

static FILE *open_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        die("cannot open %s: %s", path, strerror(errno));
    return file;
}

/* The file is the length of a JSON header, in 8 bytes, then the header, then the tensors. */
static FILE *weights;
static const char *weights_path;
static long data_start;
static char header[1 << 20]; /* less its spaces */

void open_weights(const char *path)
{
    weights = open_file(weights_path = path);
    uint64_t length;
    if (fread(&length, sizeof length, 1, weights) != 1 || length >= sizeof header ||
        fread(header, 1, length, weights) != length || header[0] != '{')
        die("%s does not start with a safetensors header", path);
    data_start = ftell(weights);
    char *end = header;
    for (size_t i = 0; i < length; i++)
        if (!isspace((unsigned char)header[i]))
            *end++ = header[i];
    *end = '\0';
}

/* What follows `text` in the header's entry for a tensor. */
static const char *after(const char *name, const char *text)
{
    char key[80];
    snprintf(key, sizeof key, "\"%s\":{", name);
    const char *entry = strstr(header, key);
    if (!entry)
        die("%s has no tensor %s", weights_path, name);
    const char *found = strstr(entry, text);
    if (!found || found > entry + strcspn(entry, "}"))
        die("%s: %s should have %s", weights_path, name, text);
    return found + strlen(text);
}

void read_tensor(float *target, int rows, int columns, const char *format, ...)
{
    char name[64], shape[64], *comma;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);

    if (rows)
        snprintf(shape, sizeof shape, "\"shape\":[%d,%d]", rows, columns);
    else
        snprintf(shape, sizeof shape, "\"shape\":[%d]", columns);
    after(name, shape);
    after(name, "\"dtype\":\"F32\"");

    const size_t bytes = sizeof(float) * columns * (rows ? rows : 1);
    const long begin = strtol(after(name, "\"data_offsets\":["), &comma, 10);
    if (begin < 0 || *comma != ',' || strtoul(comma + 1, NULL, 10) != begin + bytes)
        die("%s: the offsets of %s do not fit its shape", weights_path, name);
    if (fseek(weights, data_start, SEEK_SET) || fseek(weights, begin, SEEK_CUR) ||
        fread(target, 1, bytes, weights) != bytes)
        die("%s ends before %s does", weights_path, name);
}

typedef struct {
    unsigned char length, bytes[128];
} Word;

static Word words[VOCABULARY];

/* One character of a JSON string, whose first byte is `c`. None of GPT-2's is above U+0143. */
static int read_character(FILE *file, int c)
{
    unsigned code;
    if (c == '\\')
        return fscanf(file, "u%4x", &code) == 1 ? (int)code : getc(file);
    return c >= 0xc0 ? (c & 0x3f) << 6 | (getc(file) & 0x3f) : c;
}

/* The 68 bytes that have no glyph in Latin-1 are written, in order, as U+0100 and up. */
static int byte_of(int character)
{
    const int place = character - 0x100;
    return place < 0 ? character : place <= ' ' ? place : place < 67 ? 0x7f + place - 33 : 0xad;
}

/* The file is one object: {"word": id, ...}. */
void load_vocabulary(const char *path)
{
    FILE *file = open_file(path);
    for (int count = 0; count < VOCABULARY; count++) {
        Word word = {0};
        int c, id;
        do
            c = getc(file);
        while (c != '"' && c != EOF);
        while ((c = getc(file)) != '"' && c != EOF && word.length < sizeof word.bytes)
            word.bytes[word.length++] = (unsigned char)byte_of(read_character(file, c));
        if (c != '"' || fscanf(file, " :%6d", &id) != 1 || id < 0 || id >= VOCABULARY ||
            words[id].length)
            die("%s is not GPT-2's vocabulary: entry %d is missing or wrong", path, count + 1);
        words[id] = word;
    }
    fclose(file);
}

void print_token(int64_t token)
{
    fwrite(words[token].bytes, 1, words[token].length, stdout);
    fflush(stdout);
}
