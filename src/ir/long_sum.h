/* Float sums whose rounding error must not grow with their length.
 *
 * Terms are added into a part, which is moved into a total before it has taken too many. What that
 * move rounds away starts the next part, as in Kahan's summation, so the total loses next to
 * nothing however many parts there are. */
#ifndef KILN_IR_LONG_SUM_H
#define KILN_IR_LONG_SUM_H

#include "ir/kernel.h"

/* The most additions that one accumulator may take in a row. */
enum { LONGEST_CHAIN = 512 };

/* What was rounded away when `total + part` gave `sum`. */
Expr *rounded_away(Context *ctx, Expr *total, Expr *part, Expr *sum);

/* `lost`, or 0 where an infinite sum has left it meaningless. */
Expr *carry_of(Context *ctx, Expr *lost);

/* Adds the statements that set the element `total` to `before + part`. The element `part` is left
 * with the carry, or with the whole sum if it `is_last`. */
void move_to_total(Context *ctx, Block *body, Expr *total, Expr *before, Expr *part, Expr *is_last);

/* The loops over the blocks of a sum, in runs that one part may take. */
typedef struct SumLoops {
    Expr *number;     /* of the present block */
    Block *body;      /* for each block */
    Block *after_run; /* NULL if there is only one run */
} SumLoops;

/* Whether `sum` needs more than one run. */
bool is_long_sum(const Expr *sum);
Expr *blocks_of_sum(Context *ctx, const Expr *sum, int64_t length);
SumLoops add_sum_loops(Context *ctx, Block *out, const Expr *sum, int64_t length);

#endif
