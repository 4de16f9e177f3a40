/* Cutting plans down to an Excerpt. */
#ifndef KILN_EMIT_EXCERPT_H
#define KILN_EMIT_EXCERPT_H

#include "emit/unit.h"

/* The plans with only the passes that the routine's excerpt asks for, or as they are if it has
 * none.
 */
Plans excerpt_plans(Unit *unit, const Routine *routine, Plans plans);

/* For unit_define(). Excerpts are built by the dozen, and most of their passes are the same, so
 * they share them. */
const Routine *pass_owner(const Routine *routine);

#endif
