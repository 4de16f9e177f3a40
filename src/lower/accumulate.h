/* Accumulators for every copy and tile of a reduction, and combining them in a fixed order. */
#ifndef KILN_LOWER_ACCUMULATE_H
#define KILN_LOWER_ACCUMULATE_H

#include "lower/lowering.h"

/* One of the reductions that share a loop. */
typedef struct Member {
    Expr *node;
    Reduction kind;
    Expr *term;     /* in the shared index */
    Expr **partial; /* by copy, then tile */
    Expr **total;   /* by copy */
    Expr **carry;   /* by copy: its first accumulator, if that lasts from block to block */
} Member;

typedef struct Reducer {
    Frame *frame;
    Range range;
    int lanes, tiles;
    bool is_one_step; /* there is no loop, so the totals are expressions and not variables */
    LIST(Member) members;
    Block before;     /* statements that each step does first */
    bool folds_first; /* each vector of terms, so that `lanes` is 1 */
} Reducer;

Op combiner(const Member *member);
Expr *combine_pairwise(Context *ctx, Op combine, Expr **values, int count);
Expr *new_accumulator(const Frame *frame, const Member *member, const char *name, Type type,
                      int lanes);

/* Leaves each copy's result in `total`, with its lanes and workers still to be combined. */
void reduce_together(Reducer *reducer);

/* Combines those, and makes the result each copy's value of the member's node. */
void finish_member(const Reducer *reducer, const Member *member, const char *name);

#endif
