/* The sections of a C file: where each is compiled, and how a call picks one. */
#ifndef KILN_EMIT_SECTIONS_C_H
#define KILN_EMIT_SECTIONS_C_H

#include "emit/fixed_text.h"

/* The support that C's code may need, for add_prologue(). */
extern const Fragment c_support[];

/* Bit `Isa` for each section of the set. */
unsigned set_sections(const FileSet *set);

/* The #if condition under which a section is compiled beside `sections`; NULL if it always is. */
const char *section_guard(Context *ctx, Isa isa, unsigned sections);

/* Its heading and its code, under `guard` unless that is NULL. */
void add_section(Text *out, const Section *section, const char *guard);

/* The body of a function that returns the first of the `calls` whose section can run, or else
 * `failure`. They are indexed by instruction set, with NULL for a section that is left out. */
const char *section_choice_text(Context *ctx, const char *const *calls, const char *failure);

#endif
