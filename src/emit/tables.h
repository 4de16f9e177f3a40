/* The `const` tables of a file, each printed once as an array. */
#ifndef KILN_EMIT_TABLES_H
#define KILN_EMIT_TABLES_H

#include "emit/unit.h"

/* TableDefiners, whose data is the unit. The second is for the host code of a GPU target, where a
 * function may work out a count of programs. */
const char *define_table(void *unit, const Tensor *table, int64_t length);
const char *define_host_table(void *unit, const Tensor *table, int64_t length);

/* The arrays that `printer` has needed since the last call, each followed by an empty line. The
 * sections of a C file share theirs. `qualifiers` come before an array's type. */
const char *tables_text(Unit *unit, Printer *printer, const char *qualifiers);

/* OpenCL promises little constant memory, so a launch takes a large table as a buffer. */
bool is_table_buffer(const Unit *unit, const Tensor *table);

/* Its place among the program's buffers, which it joins if need be. */
int table_buffer_number(Unit *unit, const Tensor *table);

/* The host's arrays for those buffers, if there are any, and the code that uploads them. */
void add_table_buffers(Unit *unit, Text *out);

#endif
