/* Random kernels as users would ask for them, run on a platform and compared with the interpreter.
 */
#ifndef KILN_TESTS_RANDOM_CASES_H
#define KILN_TESTS_RANDOM_CASES_H

#include "emulators.h"
#include "invent.h"

/* A device with the machine that it is scheduled for, or a section that this CPU has to emulate. */
typedef struct Platform {
    const char *name;
    const Device *device;
    const Emulator *emulator; /* or NULL */
} Platform;

typedef struct Run {
    Config sizes; /* of axes and strides; a size that it lacks is 2 */
    Setup setup;
    int threads;
} Run;

typedef struct RandomCase {
    uint64_t seed;
    Invention invention; /* its bindings may bind sizes too */
    Transforms transforms;
    uint64_t variant; /* picks the configuration; 0 keeps `config` */
    Config config;
    LIST(Run) runs;
    int packed; /* how many of the inputs of products, from the last back */

    /* From try_cases(), which also fills in `config`. */
    const char *fault; /* or NULL; `runs` is then only the one that failed, if that is known */
    bool is_in_a_run;  /* the fault came once the case had been built */
    int comparisons;   /* none if the language refuses the kernel, as it does some derivatives */
} RandomCase;

/* random_cases.c */
Platform emulated_platform(Context *ctx, const char *name, const Emulator *emulator, Isa isa,
                           unsigned lacks);
RandomCase random_case(Context *ctx, uint64_t seed);
Request case_request(Context *ctx, const RandomCase *test);

/* The `kiln run` command of its first run, without the data. */
const char *case_text(Context *ctx, const Platform *platform, const RandomCase *test);

/* try_cases.c: in child processes, so that a crash or a hang is a fault like any other. This
 * process must not have started a driver. With `only_generates`, nothing is compiled. */
void try_cases(Context *ctx, const Platform *platform, RandomCase *cases, int count,
               bool only_generates);

/* shrink.c: the smallest case that still fails, of those found in this many seconds. */
RandomCase shrink_case(Context *ctx, const Platform *platform, RandomCase failed, double seconds);

#endif
