/* Lets any number of generated files be included in one source file. */
#ifndef KILN_EMIT_PRIVATE_NAMES_H
#define KILN_EMIT_PRIVATE_NAMES_H

#include "emit/unit.h"

/* Ends a C file with macros that give whatever follows it other names for the file's static
 * functions, types and tables. Those that begin with one of `own_prefixes` cannot clash, and are
 * left out. */
void add_private_names(const Unit *unit, Text *file, Names own_prefixes);

#endif
