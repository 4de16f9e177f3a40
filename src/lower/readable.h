/* Loop IR to Loop IR, for the people who read generated C. No step changes what is computed, nor
 * what an optimising compiler makes of it. Each takes blocks that are the caller's own to change.
 */
#ifndef KILN_LOWER_READABLE_H
#define KILN_LOWER_READABLE_H

#include "ir/loop.h"

/* outline.c: the steps below and then its own, on a pass for one worker that has been pruned. */
void make_readable(Context *ctx, Pass *pass);

/* squares.c: leaves the exchanges that it replaces to be pruned. */
Block gather_squares(Context *ctx, Block block);

/* roll.c: the blocks run in turn, and may share variables. Also declares the arrays. */
void roll_copies(Context *ctx, Block *blocks, int count);

/* part_names.c: names each STMT_PART that has no name. */
void name_parts(Context *ctx, Block block);

/* single_use.c */
void fold_single_uses(Context *ctx, Block *block);

#endif
