/* The types and functions that a section's code needs. Each is printed once, at a place that does
 * not depend on which export asked for it first. */
#ifndef KILN_EMIT_PRINTER_HELPERS_H
#define KILN_EMIT_PRINTER_HELPERS_H

#include "base/map.h"

typedef struct Helper {
    const char *name, *text;
    int level; /* above that of every helper that it mentions */
} Helper;

typedef struct Helpers {
    Context *ctx;
    Map by_key, by_name;
    LIST(Helper *) waiting; /* not yet taken */
} Helpers;

/* The name that was noted under `key`, or NULL. */
const char *helpers_find(const Helpers *helpers, const char *key);
void helpers_note(Helpers *helpers, const char *key, const char *name);

/* Notes `name`, which must outlive `helpers`, and keeps a copy of its definition. */
void helpers_add(Helpers *helpers, const char *key, const char *name, const char *text);

/* The definitions added since the last call: callees first, and otherwise by name. */
const char *helpers_take(Helpers *helpers);

#endif
