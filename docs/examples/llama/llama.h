/* A Llama-style decoder. A function that fails says why, and exits with 1. */
#ifndef LLAMA_H
#define LLAMA_H

#include <stddef.h>
#include <stdint.h>

#include "kernels.h"

/* ---- gguf.c ---- */

typedef struct {
    const char *bytes; /* not terminated */
    size_t length;
} String;

/* A key of the metadata, or a tensor. */
typedef struct {
    String name;
    uint64_t type;
    const char *data;      /* a key's value */
    uint64_t offset;       /* of a tensor, from the start of the tensors */
    int64_t columns, rows; /* of a tensor; a vector has one row */
    int is_used;
} Entry;

typedef struct {
    const char *path;
    const char *at, *end; /* what has yet to be read; in the end, the tensors */
    Entry *keys, *tensors;
    size_t key_count, tensor_count;
} File;

_Noreturn void die(const char *format, ...);
void *allocate(size_t count, size_t size); /* of zeros */

File open_file(const char *path);

/* NULL if there is none. */
Entry *find_key(const File *file, const char *name);
Entry *find_tensor(const File *file, const char *name);

/* A `fallback` of 0 makes the key a must. */
double key_number(const File *file, const char *name, double fallback);
int key_is(const File *file, const char *name, const char *text);
String *key_strings(const File *file, const char *name, int64_t *count);

/* ---- team.c ---- */

typedef struct Team Team;

Team *new_team(int size);

/* Runs the job on every member of the team at once, and waits for them. */
void run_team(Team *team, void (*job)(kiln_team *member, void *data), void *data);

/* Gives `member`, once the workspace has so many bytes. All members must ask for the same. */
const kiln_team *with_room(kiln_team *member, int64_t bytes);

/* ---- matrix.c ---- */

typedef struct {
    const struct Format *format;
    int64_t rows, blocks; /* a plain number counts as a block of one */
    const char *stored;   /* in the file */
    void *packed;
} Matrix;

/* The tensor must have that shape. */
Matrix find_matrix(const File *file, const char *name, int64_t rows, int64_t columns);
void pack(Matrix *matrix);

/* y = x times the transpose of a packed matrix, for `count` rows of x. */
void multiply(kiln_team *member, const float *x, const Matrix *matrix, float *y, int64_t count);
void read_row(const Matrix *matrix, int64_t row, float *y);

/* ---- model.c ---- */

typedef struct Model Model;

/* With room in its cache for so many tokens. */
Model *load_model(const File *file, int64_t vocabulary, int64_t room, int threads);

/* Takes in tokens from `position` on, after those that were fed at the positions before it. Scores
 * every token as the next one, and gives the likeliest. */
int64_t feed(Model *model, const int64_t *tokens, int64_t count, int64_t position, float *logits);

/* ---- text.c ---- */

void print_token(const File *file, String token);

/* For the calls of generated code. */
#define MUST(call) ((call) == KILN_OK ? (void)0 : die("%s failed", #call))

/* A member's part of a kernel: PART(member, NAME, (TENSORS AND SCALARS), SIZES). Each such call
 * opens with a barrier, so it may read what the last one wrote. */
#define PART(member, name, operands, ...)        \
    MUST(name##_part(LIST operands, __VA_ARGS__, \
                     with_room(member, name##_workspace(__VA_ARGS__, (member)->size))))
#define LIST(...) __VA_ARGS__

#endif
