/* A statement in a fast form that may give NaN too often, and again in an exact form for the rows
 * where it did:
 *
 *     y[i, j] = fast
 *     has_nan[i] = any(j: y[i, j] != y[i, j])
 *     y[i, j < N * has_nan[i]] = exact
 */
#ifndef KILN_IR_RETRY_H
#define KILN_IR_RETRY_H

#include "ir/assignment.h"

/* Empties its range where the condition fails, so that a rare path costs nothing there. */
Expr *reduction_only_if(Context *ctx, Expr *reduction, Expr *condition);

/* Whether it is an assignment over fixed ranges, which a temporary could hold. */
bool is_over_a_box(Context *ctx, const Stmt *stmt);
bool can_run_twice(Context *ctx, Stmt *stmt);

/* The two statements differ only in their values. */
void add_with_retry(Context *ctx, Block *out, Stmt fast, Stmt exact);

#endif
