/* The three levels as text, for `kiln show`. */
#ifndef KILN_IR_PRINT_H
#define KILN_IR_PRINT_H

#include "ir/loop.h"

/* Tensor IR as source that means the same, with every type and range spelled out. The catalogue's
 * functions are called by name; the others come first, specialised. */
const char *kernel_source_text(Context *ctx, const Kernel *kernel);

/* The same for several, as one file in which each function stands once. */
typedef LIST(const Kernel *) Kernels;
const char *kernels_source_text(Context *ctx, Kernels kernels);

/* Block IR and Loop IR, in a notation like the language's that is only for reading. */
const char *kernel_block_text(Context *ctx, const Kernel *kernel);
const char *plans_text(Context *ctx, Plans plans);
const char *expr_text(Context *ctx, const Expr *expr);

#endif
