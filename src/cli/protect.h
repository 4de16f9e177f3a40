/* What a command may not replace: its inputs, its other outputs, and files that are not its own. */
#ifndef KILN_CLI_PROTECT_H
#define KILN_CLI_PROTECT_H

#include "api/bundle.h"

/* Fails if one of the paths leads to the same file as another, or as a source, an array or the
 * records that the options name. */
void protect_inputs(Context *ctx, const Options *options, Names outputs);

/* Fails unless `path` is vacant or holds a file that kiln generated from the bundle's source. */
void protect_foreign_file(Context *ctx, const Options *options, const Bundle *bundle,
                          const char *path);

/* Fails unless `path` is vacant or holds a dependency file. */
void protect_foreign_depfile(Context *ctx, const char *path);

/* A file's text as kiln would have written it, before git or an editor added carriage returns or a
 * byte-order mark. NULL if there is no such file, or if it is a device or a pipe. */
const char *text_on_disk(Context *ctx, const char *path);

#endif
