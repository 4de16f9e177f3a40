/* Assignments over ranges, as both the transformations and the scheduler see them. */
#ifndef KILN_IR_ASSIGNMENT_H
#define KILN_IR_ASSIGNMENT_H

#include "ir/access.h"

/* The first dimension whose subscript is `axis` alone, or -1. */
int axis_position(const Expr *load, const Var *axis);

/* Whether a range is the same wherever it stands, and known before the kernel runs. */
bool is_fixed(Context *ctx, Range range);

/* Whether it is also the same in every turn of the host's loops, as the size of scratch must be. */
bool has_one_size(Context *ctx, Range range);

/* A new tensor with an element for each point of such ranges, and the load of that element. */
Expr *tensor_over(Context *ctx, const char *name, Role role, Type type, Ranges ranges);

/* Whether an assignment sets each element of its tensor exactly once. */
bool sets_every_element(Context *ctx, const Stmt *stmt);

/* Whether elements that differ in `index` are sure to have different targets; and whether any index
 * fails that. */
bool determines(Context *ctx, const Stmt *stmt, const Var *index);
bool is_scatter(Context *ctx, const Stmt *stmt);

/* `expr` made safe to evaluate with these indices outside their ranges. What substitutes such
 * values for them must visit with for_any_operands(), which drops what a division assumed of its
 * operands.
 */
Expr *with_checked_loads(Context *ctx, Expr *expr, Vars indices);
Expr *for_any_operands(Rewriter *rewriter, Expr *expr);

/* Whether it reaches a loop in a user's function, which need not end for made-up arguments. */
bool calls_users_loop(Context *ctx, Expr *expr);

/* The condition that a load's checked subscripts are all in range. */
Expr *in_range(Context *ctx, const Expr *load);

/* Adds an assignment to `block` with index variables of its own. */
void add_afresh(Context *ctx, Block *block, Stmt stmt);

/* hoist.c: gives reductions statements of their own, whose targets have `role`. */
Block hoist_reductions(Context *ctx, Block block, Role role);

#endif
