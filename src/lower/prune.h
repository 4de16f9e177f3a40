/* Removes the statements of Loop IR, or of a function, that have no effect. */
#ifndef KILN_LOWER_PRUNE_H
#define KILN_LOWER_PRUNE_H

#include "ir/kernel.h"

/* Replaces each block by a copy. They run in turn, and may share variables. */
void prune_blocks(Context *ctx, Block *blocks, int count);

#endif
