/* Runs of narrow elements that are handled as one 32-bit word, the first in its lowest bits. */
#ifndef KILN_IR_RUNS_H
#define KILN_IR_RUNS_H

#include "ir/kernel.h"
#include "ir/machine.h"

/* The load of the run that starts at this element, which may be at any address. All of the run must
 * be in range if its first element is, unless the machine CAN_CUT_RUNS. */
Expr *load_run(Context *ctx, const Expr *load);

/* Of an OP_LOAD or OP_READ: whether it takes a run, and how many elements it takes in each lane. */
bool is_run(const Expr *access);
int run_length(const Expr *access);

/* An instruction of LAYOUT_RUNS. `largest` bounds what it adds to an integer total; 0 if it wraps.
 */
Expr *expr_dot(Context *ctx, const Multiply *multiply, Expr *a, Expr *b, Expr *total,
               int64_t largest);

/* The row of the machine's table that a dot was made from, or NULL. */
const Multiply *multiply_of(const Machine *machine, const Expr *dot);

/* A dot, or a chain of them, that adds to `total` in place of 0. NULL for any other expression. */
Expr *dot_onto(Context *ctx, Expr *dot, Expr *total);

/* The features that the instructions in these statements need. */
unsigned features_used(Context *ctx, Block block);

#endif
