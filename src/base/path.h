/* Which file a path means, however it is spelled. */
#ifndef KILN_BASE_PATH_H
#define KILN_BASE_PATH_H

#include "base/context.h"

/* What follows the last slash. */
const char *path_base(const char *path);

/* What comes before it, or ".". */
const char *path_parent(Context *ctx, const char *path);

/* Absolute, with no symbolic link, "." or ".."; NULL if there is no such file. */
const char *path_real(Context *ctx, const char *path);

/* The same, but the file and its directories need not exist yet. */
const char *path_resolve(Context *ctx, const char *path);

/* A text that two paths share only if they lead to one file, or will once that is written. NULL for
 * a directory, a device or a pipe, which writing does not replace. */
const char *path_identity(Context *ctx, const char *path);

/* The path from the working directory, with no "./" first and no slash last. It stays absolute only
 * if the two have no directory in common but the root. */
const char *path_relative(Context *ctx, const char *path);

#endif
