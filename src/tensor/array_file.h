/* Arrays from and to files, by their paths. */
#ifndef KILN_TENSOR_ARRAY_FILE_H
#define KILN_TENSOR_ARRAY_FILE_H

#include "tensor/array.h"

/* From "file.npy", "file.safetensors:tensor", or "file.safetensors" if that has only one tensor or
 * one called `wanted` (which may be NULL). */
Array array_load(Context *ctx, const char *value, const char *wanted);

/* The file that array_load() reads. */
const char *array_path_of(Context *ctx, const char *value);

/* By the extension: any number of named arrays as safetensors, or exactly one as npy. */
void arrays_save(Context *ctx, const char *path, Arrays arrays);

#endif
