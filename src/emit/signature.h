/* An entry point, and the struct that carries its arguments. */
#ifndef KILN_EMIT_SIGNATURE_H
#define KILN_EMIT_SIGNATURE_H

#include "emit/unit.h"

/* An OpenCL tensor's offset is the field after it. */
const Field *routine_field(Context *ctx, const Routine *routine, Param param);
const char *field_text(Context *ctx, const Routine *routine, Param param); /* "args->x" */

/* Declares a scalar or size in the function at hand, from `args`. */
void add_unpacking(Text *out, Printer *printer, const Routine *routine, Var *var);
void add_args_struct(const Unit *unit, Text *out, const Routine *routine);
void add_entry_point(Unit *unit, Text *out, const Routine *routine, const char *callee);

/* Of the twin that --team adds. `arguments` are the entry point's. */
const char *twin_signature(Unit *unit, const Routine *routine, Fields arguments);

/* Of the function that gives the size of what a packer writes. `arguments` are the packer's. */
const char *size_signature(Context *ctx, const Routine *packer, Fields arguments);

/* A GPU file's host code from its plans on. `callees` has what add_routine() gave, by routine. */
const char *launchers_text(Unit *unit, const Section *section, const char *const *callees);

#endif
