/* The float arithmetic that a call cannot do without. */
#ifndef KILN_TUNE_FLOPS_H
#define KILN_TUNE_FLOPS_H

#include "tensor/arguments.h"

/* 2 for a multiply-add, 1 for other float arithmetic, and 0 for the rest. */
int operation_flops(Op op, Type type);

/* Of resolved arguments. Each value counts once, however many statements, calls and turns of a loop
 * ask for it, and not at all if no output needs it. */
double distinct_flops(Context *ctx, const Arguments *arguments);

#endif
