/* Made-up contents for tensors, from a seed. */
#ifndef KILN_TENSOR_FILL_H
#define KILN_TENSOR_FILL_H

#include "tensor/arguments.h"

/* Fills the buffer of one of the arguments, as `setup.fill` and `setup.seed` say. */
void fill_made_up(Context *ctx, const Arguments *arguments, const Argument *argument, Setup setup);

#endif
