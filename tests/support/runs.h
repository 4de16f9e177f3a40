/* Kernels that the interpreter runs on literals. */
#ifndef KILN_TESTS_RUNS_H
#define KILN_TESTS_RUNS_H

#include "language.h"

/* Arguments and outputs are literals, with spaces between them. */
typedef struct Run {
    const char *source, *bindings, *arguments, *outputs;
} Run;

void check_run(const Run *run, const Kernel *kernel);

/* Each as it is written, and again as `kiln show --stage tensor` prints it. */
void check_runs(const Run *runs, int count);

#endif
