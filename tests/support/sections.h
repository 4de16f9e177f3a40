/* Running any section of generated C, whatever this CPU is: natively where it can, else on an
 * emulator. */
#ifndef KILN_TESTS_SECTIONS_H
#define KILN_TESTS_SECTIONS_H

#include "emulators.h"

typedef struct SectionCall {
    int entry;
    Arguments *arguments; /* completed; under an emulator, each tensor may span 2 MiB */
} SectionCall;

typedef LIST(SectionCall) SectionCalls;

/* NULL if this CPU runs the section itself. */
const Emulator *emulator_for(Isa isa);

/* Whether the cross compiler and the emulator are there, if they are needed; the second skips the
 * test if not. */
bool has_section(Isa isa);
void need_section(Isa isa);

/* Whether the tensors are small enough for an emulator. */
bool section_can_hold(const Arguments *arguments);

/* Builds the entries with that section alone, less the features that it `lacks`, makes the calls,
 * and leaves the outputs in their arguments. Fails if a call crashes or returns an error. Under an
 * emulator, the page after each tensor is forbidden. */
void section_run(Context *ctx, Isa isa, unsigned lacks, EntryPoints entries, SectionCalls calls);
void section_run_on(Context *ctx, const Emulator *emulator, Isa isa, unsigned lacks,
                    EntryPoints entries, SectionCalls calls);

/* Runs the function `void run(unsigned char *memory)` of a C file, on an emulator and a copy of the
 * memory, which it gives. NULL if this CPU runs the section itself. */
const void *section_emulate(Context *ctx, Isa isa, const char *source, const void *memory,
                            size_t size);

#endif
