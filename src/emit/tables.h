/* The `const` tables of a file, each printed once as an array. */
#ifndef KILN_EMIT_TABLES_H
#define KILN_EMIT_TABLES_H

#include "emit/unit.h"

/* A TableDefiner, whose data is the unit. */
const char *define_table(void *unit, const Tensor *table, int64_t length);

/* The arrays that have been defined since the last call, each followed by an empty line.
 * `qualifiers` come before an array's type, which is as `printer` has it. */
const char *tables_text(Unit *unit, Printer *printer, const char *qualifiers);

/* OpenCL promises little constant memory, so a launch takes a large table as a buffer. */
bool is_table_buffer(const Unit *unit, const Tensor *table);

/* Its place among the program's buffers, which it joins if need be. */
int table_buffer_number(Unit *unit, const Tensor *table);

/* The host's arrays for those buffers, if there are any, and the code that uploads them. */
void add_table_buffers(Unit *unit, Text *out);

#endif
