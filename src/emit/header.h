/* Each file's banner, and the header. */
#ifndef KILN_EMIT_HEADER_H
#define KILN_EMIT_HEADER_H

#include "emit/unit.h"

const char *banner_text(Unit *unit, const char *name);
void add_prefixed(Text *out, const char *prefix, const char *text); /* each line */
const char *file_name(Unit *unit, const char *extension);

/* A banner, then `text`. */
GeneratedFile finished_file(Unit *unit, const char *extension, const Text *text);
GeneratedFile header_file(Unit *unit, const char *includes, const char *declarations);

#endif
