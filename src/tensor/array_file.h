/* Arrays from and to files, by their paths. */
#ifndef KILN_TENSOR_ARRAY_FILE_H
#define KILN_TENSOR_ARRAY_FILE_H

#include "tensor/array.h"

/* From "file.npy", "file.npz:name", "file.safetensors:name" or "file.gguf:name". The name may be
 * left out if the file has only one array, or one called `wanted` (which may be NULL). */
Array array_load(Context *ctx, const char *value, const char *wanted);

/* Whether the extension is that of a format which holds arrays by name. */
bool array_file_has_names(const char *path);

/* The file that array_load() reads. */
const char *array_path_of(Context *ctx, const char *value);

/* By the extension: any number of named arrays as npz or safetensors, or exactly one as npy. */
void arrays_save(Context *ctx, const char *path, Arrays arrays);

#endif
