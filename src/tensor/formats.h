/* The npy, npz, safetensors and GGUF formats. */
#ifndef KILN_TENSOR_FORMATS_H
#define KILN_TENSOR_FORMATS_H

#include "base/file.h"
#include "tensor/array.h"

/* Whether the file starts as that format does. */
bool is_npy(File file);
bool is_npz(File file);
bool is_safetensors(File file);
bool is_gguf(File file);

/* NumPy has no bf16 or fp8. They are written as a structured type with one field, named for the
 * type, of unsigned integers: [('bf16', '<u2')]. That is read too, as is the bare '<V2' in which
 * ml_dtypes saves bf16. */
Array npy_decode(Context *ctx, File file);
File npy_encode(Context *ctx, const char *path, const Array *array);

/* One of a file's `names`, which are those of a `noun` such as "tensor". `name` must be among them,
 * unless it is NULL: then `wanted` chooses, as in array_load(). */
const char *choose_name(Context *ctx, const char *path, const char *noun, Names names,
                        const char *name, const char *wanted);

/* `name` and `wanted` are as above, here and below. */
Array npz_decode(Context *ctx, File file, const char *name, const char *wanted);
File npz_encode(Context *ctx, const char *path, Arrays arrays);

/* The format has no c128. */
Array safetensors_decode(Context *ctx, File file, const char *name, const char *wanted);
File safetensors_encode(Context *ctx, const char *path, Arrays arrays);

/* A tensor in a block format, of shape [N, K], becomes u8[N, blocks in K, bytes in a block]. */
Array gguf_decode(Context *ctx, File file, const char *name, const char *wanted);

/* Whether ggml has a block format of that name, in any case. */
bool is_gguf_block_format(const char *name);

#endif
