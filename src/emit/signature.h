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

typedef struct Prototype {
    const char *result, *name;
    Fields arguments;
    const char *failure; /* its result where the processor can run no section */
} Prototype;

typedef LIST(Prototype) Prototypes;

/* A routine's entry point, and what --team adds. */
Prototypes public_prototypes(Unit *unit, const Routine *routine);
const char *prototype_text(Context *ctx, const Prototype *prototype);

/* Declares those for a file that has no header. */
void add_bare_prototypes(Unit *unit, Text *out, const Routine *routine);

/* Of the function that gives the size of what a packer writes. `arguments` are the packer's. */
const char *size_signature(Context *ctx, const Routine *packer, Fields arguments);

/* A GPU file's host code from its plans on. `callees` has what add_routine() gave, by routine. */
const char *launchers_text(Unit *unit, const Section *section, const char *const *callees);

#endif
