/* Rewrites of Tensor IR that no setting steers. They leave statements whose elements can be done in
 * any order, and give different spellings of one computation the same form. */
#ifndef KILN_SCHEDULE_NORMALISE_H
#define KILN_SCHEDULE_NORMALISE_H

#include "schedule/analyse/analyse.h"

/* prepare.c: `tunes` has the value of each `tune` constant. False if they break a requirement. */
bool prepare_statements(Scheduler *s, const Kernel *kernel, Config tunes, Block *block);
void use_cheaper_formulas(Context *ctx, Block block);

/* native.c */
Block with_native_exponentials(Scheduler *s, Block block);

/* collisions.c: changes the user's grids in which programs may add to the same element. */
void order_collisions(Scheduler *s, Block block);

/* windows.c: writes out the terms of small reductions over a window. */
void unroll_windows(Scheduler *s, Block block);

/* ranges.c: stores and computes integers in the narrowest types that their bounds allow. */
Block narrow_integers(Scheduler *s, Block block);

/* convolutions.c: pads the input of a product with a window, or makes its sums one. */
Block normalise_convolutions(Scheduler *s, Block block);

/* Gives the load of such a padded copy; or the operand, if it has no window or is not one function
 * of a few positions. `around` has the ranges of all its indices. */
Expr *padded_copy(Context *ctx, Block *out, Expr *operand, Ranges around);

/* dots.c: has dot instructions do the sums of small integers' products. */
Block normalise_dots(Scheduler *s, Block block);

/* narrow.c. Does in 32 bits the i64 arithmetic on loaded values that fits; and stores in 8 or 16
 * the temporaries that sums read. */
Expr *in_32_bits(Context *ctx, Expr *value);
Expr *node_in_32_bits(Context *ctx, Expr *expr);     /* only its outermost operation */
Expr *with_low_bits_only(Context *ctx, Expr *value); /* of what it converts to i32 */
Block with_narrow_operands(Scheduler *s, Block block);

/* products.c: orders nested sums, and groups their factors, so that a product is seen as one. */
Block normalise_products(Scheduler *s, Block block);

/* Gives what stands for a sum of floats that is regrouped as `better`. Where that is not finite,
 * `suspect` becomes true; add_guarded() then has such rows computed again as `written`. */
Expr *guard_sum(Context *ctx, Block *out, const Stmt *stmt, Expr *sum, Expr *better,
                Expr **suspect);
void add_guarded(Context *ctx, Block *out, Stmt written, Expr *value, Expr *suspect);

/* tables.c: computes once the expensive operands of products that depend on no input. */
Block tabulate_operands(Scheduler *s, Block block);

/* complex_scatter.c: has both parts of a complex `=` keep the same of any duplicate targets. */
Block keep_parts_together(Scheduler *s, Block block, Role role);

/* hazard.c: leaves statements whose elements can be done in any order, scatters aside. */
bool can_add_atomically(const Scheduler *s, const Stmt *stmt);
Block remove_hazards(Scheduler *s, Block block, Role role);

/* coalesce.c: merges loops that every operand steps through as one run. A reduction that reads an
 * `unsettled` tensor is left as it is: a formula or a part of the tensor may yet take its place. */
void coalesce_reductions(Context *ctx, Block block, Map *unsettled);
void coalesce_ranges(Context *ctx, Ranges *ranges, Block *body);

/* The same for any `outer` and a fixed `inner`; false if they do not merge. */
bool merge_ranges(Context *ctx, Block *body, Range outer, Range inner, Range *merged);

/* borders.c: the same for the pixels whose windows pass no edge. `border` does the others. */
bool merge_inside_border(Context *ctx, Block *body, Range pixels, Range channels, Range *merged,
                         Block *border);
Range border_channels(Block border);

#endif
