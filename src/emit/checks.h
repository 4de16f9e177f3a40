/* What an entry point tests before it starts, and sizes that cannot overflow. */
#ifndef KILN_EMIT_CHECKS_H
#define KILN_EMIT_CHECKS_H

#include "emit/unit.h"

/* A test that fails returns `result`. */
void add_checks(Unit *unit, Text *out, const Kernel *kernel, const char *result);
void add_refusal(Text *out, const char *condition, const char *result);

Expr *scratch_elements(Context *ctx, const Tensor *scratch);

/* Gives KILN_OVERFLOW if it is too large. */
const char *scratch_bytes_text(Unit *unit, const Tensor *scratch);

/* Declares an array of those for all the plan's scratch, and gives its name. */
const char *add_scratch_sizes(Unit *unit, Text *out, const Plan *plan);

/* The requirements that are tested on entry. */
Requirements entry_requirements(Context *ctx, const Kernel *kernel);

#endif
