/* The variants of a kernel that one section holds. variants.c gathers them. */
#ifndef KILN_EMIT_GATHER_H
#define KILN_EMIT_GATHER_H

#include "emit/unit.h"

typedef struct Tuned {
    const Choice *choice;
    int variant;
} Tuned;

typedef struct Variants {
    LIST(Plans) all; /* the first is the default */
    bool falls_back; /* a device may lack the kernels of another, and then takes the default */
    LIST(Tuned) tuned;
} Variants;

Variants gather_variants(Unit *unit, const Section *section, Routine *routine);
const char *choice_note(const Choice *choice);

#endif
