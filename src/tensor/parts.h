/* The tensors of a call that hold numbers. A tensor of structs counts as one for each field. */
#ifndef KILN_TENSOR_PARTS_H
#define KILN_TENSOR_PARTS_H

#include "tensor/arguments.h"

typedef LIST(Argument) Parts;

/* They share the argument's memory. A scalar has none. */
Parts argument_parts(Context *ctx, const Argument *argument);

/* Those of all the arguments, in order. */
Parts arguments_parts(Context *ctx, const Arguments *arguments);

#endif
