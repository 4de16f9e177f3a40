/* The typical values of a kernel's expressions in one call. */
#ifndef KILN_TUNE_TYPICAL_H
#define KILN_TUNE_TYPICAL_H

#include "tensor/arguments.h"

typedef struct Typical {
    Context *ctx;
    const Arguments *arguments;
    Map values; /* of variables and expressions: a Value */
} Typical;

/* It knows the sizes and scalars of the arguments, which must be resolved. */
Typical typical_new(Context *ctx, const Arguments *arguments);

/* A load counts as the mean of its tensor. */
Value typical_value(Typical *typical, const Expr *expr);

/* `key` is a variable or an expression. */
void typical_assume(Typical *typical, const void *key, Value value);

/* The range's length. Inner bounds that depend on its index are then taken at its middle. */
double typical_enter(Typical *typical, Range range);

/* The tensors that a statement of a kernel's body writes if it is a loop, which change by the turn.
 */
Map written_in_loop(Context *ctx, Stmt *stmt);

#endif
