/* Finds the launches that do the same as an earlier one, to other scratch. The layers of a model or
 * the steps of a solver are then lowered and printed once. */
#ifndef KILN_LOWER_REPEATS_H
#define KILN_LOWER_REPEATS_H

#include "ir/kernel.h"

/* All zeros at first. */
typedef struct Repeats {
    Map structures; /* of the launches so far, as text, to an int */
    int count;
} Repeats;

/* Call it for each launch in turn, with the scratch that it uses. Gives 1 + the number of the first
 * that differs only in names and in that list, or 0. */
int find_repeat(Context *ctx, Repeats *repeats, const Stmt *grid, Tensors scratch);

#endif
