/* Reading files, and writing them so that a failure leaves nothing partial. Every error names the
 * path and the cause. */
#ifndef KILN_BASE_FILE_H
#define KILN_BASE_FILE_H

#include "base/context.h"

typedef struct File {
    const char *path;
    const char *bytes;
    size_t length;
} File;

typedef LIST(File) Files;

bool file_exists(const char *path);

/* Whether `path` ends in `extension` (".npy"), in any case. */
bool file_has_extension(const char *path, const char *extension);

/* The bytes, terminated. It stops one byte past `limit`, so that the caller can refuse a huge file
 * or an endless pipe at no cost; SIZE_MAX reads everything. */
File file_read(Context *ctx, const char *path, size_t limit);

/* The bytes, read-only and not terminated, for as long as the context lasts. Only the pages that
 * are used get read. */
File file_map(Context *ctx, const char *path);

/* "cannot VERB PATH: ...", with the text of an errno. */
_Noreturn void fail_on_file(Context *ctx, const char *verb, const char *path, int error);

/* Replaces all of the files or none, even if a signal ends the process. Missing directories are
 * made, and removed again on failure. */
void files_write(Context *ctx, Files files);
void file_write(Context *ctx, const char *path, const void *bytes, size_t length);

#endif
