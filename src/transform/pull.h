/* What the parts of vjp share. */
#ifndef KILN_TRANSFORM_PULL_H
#define KILN_TRANSFORM_PULL_H

#include "transform/derivative.h"

typedef struct Puller {
    Context *ctx;
    Deriver deriver;
    Block body;     /* where statements go */
    Shares found;   /* so far, in the statement in hand */
    Rewriter reuse; /* for that statement */
} Puller;

/* pull.c */

/* What an assignment hands to the elements that it reads. `change` is the gradient of the element
 * that it writes. It adds the statements that those shares need. */
Shares pull_assignment(Puller *puller, Stmt *stmt, Expr *change);

/* reverse.c */

/* Adds the loop that takes `loop` backwards, and gives `loop` the tapes that this needs.
 * `gradients` has one for each varying tensor that the loop touches. They are changed in place,
 * from the gradients after the loop to those before it. */
void add_reversed_loop(Puller *puller, Stmt *loop, const Map *gradients);

/* tape.c */

/* The tensors of which a loop may overwrite an element that it has read. */
Map overwritten_tensors(Context *ctx, Stmt *loop);

/* `element` for all `ranges`, copied to `copy`. */
typedef struct Saved {
    Ranges ranges;
    Expr *element, *copy;
} Saved;

/* Adds a copy of what `stmt` is about to write in `tensor`, within `loops`. If it `is_taped`,
 * each turn has a copy of its own. That is all of the tensor unless its elements are easy to find.
 */
Saved add_saved(Context *ctx, Block *block, Stmt *stmt, Tensor *tensor, Ranges loops,
                bool is_taped);

#endif
