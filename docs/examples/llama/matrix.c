/* Matrices of weights, each with the kernels of its own format. */
#define _DEFAULT_SOURCE
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "llama.h"

enum { HUGE_PAGE = 2 << 20, LEAST_ARENA = 64 << 20, CACHE_LINE = 64 };

struct Format {
    int weights, bytes; /* of one block */
    int64_t (*size)(int64_t blocks, int64_t rows);
    int (*pack)(const void *w, void *packed, int64_t blocks, int64_t rows);
    int64_t (*linear_workspace)(int64_t m, int64_t blocks, int64_t rows, int threads);
    int (*linear_part)(const float *x, const void *w, float *y, int64_t m, int64_t blocks,
                       int64_t rows, const kiln_team *member);
    int (*dequantize)(const void *w, float *y, int64_t blocks);
};

static int dequantize_f32(const void *w, float *y, int64_t count)
{
    return widen_f32(w, y, count);
}

static int dequantize_f16(const void *w, float *y, int64_t count)
{
    return widen_f16(w, y, count);
}

#define KERNELS(name)                                                          \
    linear_##name##_w_size, linear_##name##_w_pack, linear_##name##_workspace, \
        linear_##name##_part, dequantize_##name

/* By the number of the type in a file. */
/* clang-format off */
static const struct Format formats[] = {
    [0] = {1, 4, KERNELS(f32)},
    [1] = {1, 2, KERNELS(f16)},
    [2] = {32, 18, KERNELS(q4_0)},
    [6] = {32, 22, KERNELS(q5_0)},
    [8] = {32, 34, KERNELS(q8_0)},
    [12] = {256, 144, KERNELS(q4_k)},
    [13] = {256, 176, KERNELS(q5_k)},
    [14] = {256, 210, KERNELS(q6_k)},
    [20] = {32, 18, KERNELS(iq4_nl)},
    [39] = {32, 17, KERNELS(mxfp4)},
};
/* clang-format on */

Matrix find_matrix(const File *file, const char *name, int64_t rows, int64_t columns)
{
    Entry *tensor = find_tensor(file, name);
    if (!tensor)
        die("%s has no tensor %s", file->path, name);
    if (tensor->type >= sizeof formats / sizeof *formats || !formats[tensor->type].weights)
        die("%s: %s is of type %u, which has no kernel here", file->path, name,
            (unsigned)tensor->type);
    const struct Format *format = &formats[tensor->type];
    if (tensor->rows != rows || tensor->columns != columns || columns % format->weights != 0)
        die("%s: %s should be %lld rows of %lld, in whole blocks", file->path, name,
            (long long)rows, (long long)columns);
    const int64_t blocks = columns / format->weights;
    const uint64_t length = (uint64_t)(file->end - file->at);
    if (tensor->offset > length ||
        (length - tensor->offset) / format->bytes / blocks < (uint64_t)rows)
        die("%s ends before %s does", file->path, name);
    if (tensor->offset % 8 != 0)
        die("%s: %s is not aligned", file->path, name);
    tensor->is_used = 1;
    return (Matrix){format, rows, blocks, file->at + tensor->offset, NULL};
}

/* Decoding reads all the weights for each token, which is quicker from huge pages. A small matrix
 * would waste most of one, so they are dealt out of arenas. */
static void *take_memory(size_t bytes)
{
    static char *next;
    static size_t left;
    bytes = (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    if (bytes > left) {
        left = (bytes + LEAST_ARENA) / HUGE_PAGE * HUGE_PAGE;
        next = aligned_alloc(HUGE_PAGE, left);
        if (!next)
            die("out of memory");
#ifdef MADV_HUGEPAGE
        madvise(next, left, MADV_HUGEPAGE); /* only for speed, so it may fail */
#endif
    }
    left -= bytes;
    next += bytes;
    return next - bytes;
}

void pack(Matrix *matrix)
{
    const struct Format *format = matrix->format;
    matrix->packed = take_memory(format->size(matrix->blocks, matrix->rows));
    MUST(format->pack(matrix->stored, matrix->packed, matrix->blocks, matrix->rows));

    /* Lets the file's pages go, so that the weights are not in memory twice. */
    const size_t before = (uintptr_t)matrix->stored % sysconf(_SC_PAGESIZE);
    madvise((char *)matrix->stored - before, before + matrix->rows * matrix->blocks * format->bytes,
            MADV_DONTNEED);
}

void multiply(kiln_team *member, const float *x, const Matrix *matrix, float *y, int64_t count)
{
    PART(member, matrix->format->linear, (x, matrix->packed, y), count, matrix->blocks,
         matrix->rows);
}

void read_row(const Matrix *matrix, int64_t row, float *y)
{
    const struct Format *format = matrix->format;
    MUST(format->dequantize(matrix->stored + row * matrix->blocks * format->bytes, y,
                            matrix->blocks));
}
