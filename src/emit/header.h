/* Each file's banner, and the header. */
#ifndef KILN_EMIT_HEADER_H
#define KILN_EMIT_HEADER_H

#include "emit/unit.h"

const char *banner_text(Unit *unit, const char *name);
void add_prefixed(Text *out, const char *prefix, const char *text); /* each line */
const char *file_name(Unit *unit, const char *extension);

/* A file's text starts as its banner. */
Text begin_file(Unit *unit, const char *extension);
GeneratedFile finished_file(Unit *unit, const char *extension, Text *text);
GeneratedFile header_file(Unit *unit, const char *includes, const char *declarations);

/* The includes, status codes and types that a header has. */
const char *header_types(Unit *unit);

#endif
