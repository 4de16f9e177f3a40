/* Loads and saves arrays, in whichever format a file has or its name asks for. */
#include "tensor/array_file.h"

#include <string.h>

#include "tensor/formats.h"

/* By what the file holds, since a pipe has no extension. If it is of no format, the one that its
 * name suggests says why. */
static Array array_decode(Context *ctx, File file, const char *name, const char *wanted)
{
    static const char pointer[] = "version https://git-lfs";
    if (file.length >= strlen(pointer) && memcmp(file.bytes, pointer, strlen(pointer)) == 0)
        fail_with_note(ctx, NOWHERE, "`git lfs pull` fetches it",
                       "%s is a Git LFS pointer, not the data itself", file.path);
    bool is_known = is_npz(file) || is_safetensors(file) || (is_npy(file) && !name);
    if (is_gguf(file) || (!is_known && file_has_extension(file.path, ".gguf")))
        return gguf_decode(ctx, file, name, wanted);
    if (is_known ? is_npz(file) : file_has_extension(file.path, ".npz"))
        return npz_decode(ctx, file, name, wanted);
    if (name || (!is_npy(file) && (is_known || file_has_extension(file.path, ".safetensors"))))
        return safetensors_decode(ctx, file, name, wanted);
    return npy_decode(ctx, file);
}

bool array_file_has_names(const char *path)
{
    return file_has_extension(path, ".npz") || file_has_extension(path, ".safetensors") ||
           file_has_extension(path, ".gguf");
}

const char *array_path_of(Context *ctx, const char *value)
{
    const char *colon = file_exists(value) ? NULL : strchr(value, ':');
    for (; colon; colon = strchr(colon + 1, ':')) {
        const char *path = copy_text(ctx, value, (size_t)(colon - value));
        if (array_file_has_names(path))
            return path;
    }
    return value;
}

Array array_load(Context *ctx, const char *value, const char *wanted)
{
    const char *path = array_path_of(ctx, value);
    const char *name = path == value ? NULL : value + strlen(path) + 1;
    return array_decode(ctx, file_map(ctx, path), name, wanted);
}

void arrays_save(Context *ctx, const char *path, Arrays arrays)
{
    File file;
    if (file_has_extension(path, ".safetensors"))
        file = safetensors_encode(ctx, path, arrays);
    else if (file_has_extension(path, ".npz"))
        file = npz_encode(ctx, path, arrays);
    else if (!file_has_extension(path, ".npy"))
        fail(ctx, NOWHERE, "%s: the name must end in .npy, .npz or .safetensors", path);
    else if (arrays.count != 1)
        fail_with_note(ctx, NOWHERE, "an .npz or .safetensors file holds any number, by name",
                       "%s: an npy file holds one array, but there are %d", path, arrays.count);
    else
        file = npy_encode(ctx, path, &arrays.items[0]);
    file_write(ctx, path, file.bytes, file.length);
}
