/* Temporary directories that are removed however the process ends. */
#ifndef KILN_BASE_TEMPORARY_H
#define KILN_BASE_TEMPORARY_H

#include "base/context.h"

/* The absolute path of a new, private directory below $TMPDIR. It goes, with all that it holds,
 * when the context is destroyed or the process is killed. */
const char *temporary_directory(Context *ctx);

#endif
