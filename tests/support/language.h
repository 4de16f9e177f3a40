/* Kernels from a line of source. */
#ifndef KILN_TESTS_LANGUAGE_H
#define KILN_TESTS_LANGUAGE_H

#include "support.h"

#include "ir/target.h"
#include "ir/verify.h"
#include "lang/lang.h"

/* The parts of a text between its spaces. */
Names split_words(const char *text);

/* `source` is a catalogue entry's name, or source whose last export, or else last definition, is
 * meant. `bindings` are as in "T=f16 N=4", and "pack=w" packs w. */
Request request_of_text(Context *ctx, const char *source, const char *bindings);

/* What a catalogue entry needs bound to take any sizes of 1 or more; usually nothing. */
const char *catalogue_bindings(const char *name);
void add_bindings(Context *ctx, Request *request, const char *bindings);

/* Also verifies the kernel. */
Kernel *instantiate_text(Context *ctx, const char *source, const char *bindings);

/* The first few hundred of the configurations that schedule/space.h lists. */
Configs nearest_variants(Context *ctx, const Kernel *kernel, const Machine *machine);

#endif
