/* Where a subscript meets the edge of its tensor, as thresholds on a loop's index. */
#ifndef KILN_IR_EDGES_H
#define KILN_IR_EDGES_H

#include "ir/access.h"

/* What must not be negative for a comparison of i64 to hold; NULL for any other condition. */
Expr *margin_of(Context *ctx, const Expr *comparison);

/* Rewrites a comparison as index < threshold, or as its opposite. Even with a wild loaded start,
 * where the thresholds wrap, 0 <= start + i < size comes out false as a whole. */
bool lane_threshold(Context *ctx, Expr *comparison, Var *index, Expr **threshold, bool *is_below);

/* The same for a comparison that stands alone, and so must be right however its operands wrap. */
bool exact_threshold(Context *ctx, Expr *comparison, Var *index, Expr **threshold, bool *is_below);

/* A clamp or a wrap around an edge is mostly its operand that moves with the index. Gives that,
 * and adds the conditions for it; else NULL. */
Expr *bend_of(Context *ctx, Expr *expr, const Var *index, Exprs *conditions);

#endif
