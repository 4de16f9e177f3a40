/* Expressions at the sizes of one call. */
#ifndef KILN_IR_SIZES_H
#define KILN_IR_SIZES_H

#include "ir/expr.h"
#include "ir/target.h"

/* With a constant for each size that `sizes` names. */
Expr *at_sizes(Context *ctx, Expr *expr, Config sizes);

#endif
