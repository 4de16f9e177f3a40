/* Other processors and systems, on which a job (guest/job.h) is built and run. */
#ifndef KILN_TESTS_EMULATORS_H
#define KILN_TESTS_EMULATORS_H

#include "devices.h"

#include "base/process.h"

typedef struct Trip Trip;

typedef struct Emulator {
    const char *name;
    Isa isa;              /* the section that it is there to run */
    const char *compiler; /* with its options */
    const char *command;  /* that runs the guest; "@PATH" is a file of the source tree */
    const char *needs;    /* a further file that must be there, or NULL */
    bool is_big_endian;
    Process (*prepare)(const Trip *trip); /* the process leaves its results in job.bin */
} Emulator;

struct Trip {
    Context *ctx;
    const char *directory; /* holds kernels.c, entries.c and job.bin */
    const Emulator *emulator;
    size_t job_bytes;
};

/* They end with one that has no name. The first for each section is its usual one. */
extern const Emulator emulators[];

const Emulator *emulator_named(const char *name);
bool has_emulator(const Emulator *emulator);

const char *path_in(const Trip *trip, const char *name);

#endif
