/* The host functions that choose and run a routine's plans. */
#ifndef KILN_EMIT_DISPATCH_H
#define KILN_EMIT_DISPATCH_H

#include "emit/unit.h"

/* Adds the routine's passes, plans and chooser, and gives the function that takes its `args`. */
const char *add_routine(Unit *unit, Section *section, Routine *routine);

/* Backend.conditions, where tensors are pointers. */
Names pointer_conditions(Context *ctx, const Routine *routine, const Plan *plan, Launches launches);

#endif
