/* What NVIDIA's compilers make of a kernel: its resources and its machine code. */
#ifndef KILN_TESTS_SASS_H
#define KILN_TESTS_SASS_H

#include "support/support.h"

typedef struct Sass {
    int registers, spilled_bytes;
    const char *code; /* a line for each instruction or label */
} Sass;

/* Assembles one kernel of a file from `kiln gen -t ptx`, for an architecture such as "sm_90". Skips
 * the test without ptxas and nvdisasm. */
Sass sass_of(const char *ptx_file, const char *arch, const char *kernel);

/* How many instructions start with `opcode`, such as "HMMA" or "LDS.128". "" counts them all. */
int sass_count(const char *code, const char *opcode);

/* Of the loops with no inner loop that has `opcode`, the one that has most. Fails if none does. */
const char *sass_loop(const char *code, const char *opcode);

#endif
