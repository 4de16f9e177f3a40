/* Transformations, from Tensor IR to Tensor IR. Each leaves its kernel as it was, and gives a new
 * one that may share tensors, variables and statements with it, and has the same name. */
#ifndef KILN_TRANSFORM_TRANSFORM_H
#define KILN_TRANSFORM_TRANSFORM_H

#include "lang/lang.h"

/* Each float tensor `x`, input or output, is followed by its tangent `x_dot`. */
Kernel *transform_jvp(Context *ctx, const Kernel *kernel);

/* Takes the inputs, then `y_grad` for each float output; gives `x_grad` for each float input.
 * An `inout` tensor becomes an input, and its gradient is `inout`. */
Kernel *transform_vjp(Context *ctx, const Kernel *kernel);

/* Gives a leading dimension of extent `size` to the tensors named (all, if none is) and to those
 * that are written. `size` is a constant or a new VAR_SIZE. */
Kernel *transform_batch(Context *ctx, const Kernel *kernel, Names operands, Expr *size);
bool batch_covers(Names operands, const char *name, Role role);

/* Also finds the first subscript out of range, division by zero or failed assertion, and writes it
 * to a last output, the kernel's `record`. */
Kernel *transform_check(Context *ctx, const Kernel *kernel);

/* Adds an output with the last value of each temporary named. Those become the `temporaries`. */
Kernel *transform_show(Context *ctx, const Kernel *kernel, Names names);

/* Marks these inputs as packed, in place: the kernel computes what it did. */
void pack_inputs(Context *ctx, const Kernel *kernel, Mentions names);
Names packable_inputs(Context *ctx, const Kernel *kernel);

/* Fails, saying what went wrong and where, unless the record that a call left is empty. */
void check_verdict(Context *ctx, const Kernel *kernel, const int64_t *record);

/* The kernel of a request with its transformations applied; request_instantiate() leaves them. */
Kernel *transform_request(Context *ctx, const Request *request);

/* What request_parameters() gives, for the signature that the transformations leave. */
Declareds transform_parameters(Context *ctx, const Request *request);

#endif
