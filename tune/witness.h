/* Holding one variant's results to another's, at a size that is too large for the interpreter. */
#ifndef KILN_TUNE_WITNESS_H
#define KILN_TUNE_WITNESS_H

#include "tensor/arguments.h"

/* Whether all of a kernel's variants agree to the bit. */
bool variants_give_same_bits(Context *ctx, const Kernel *kernel);

/* Of two copies of one call's arguments, after it. NULL if they differ by no more than the order of
 * a sum's terms would explain; else how they differ. */
const char *witness_mismatch(Context *ctx, const Arguments *witness, const Arguments *result);

#endif
