/* Which elements statements touch, and how those move as an index does. */
#ifndef KILN_IR_ACCESS_H
#define KILN_IR_ACCESS_H

#include "ir/index.h"
#include "ir/machine.h"

/* As OP_LOAD nodes. A `+=` is among both. */
typedef struct Accesses {
    Exprs reads, writes;
} Accesses;

Accesses block_accesses(Context *ctx, Block block);
Accesses stmt_accesses(Context *ctx, Stmt *stmt);
Exprs all_accesses(Context *ctx, Accesses accesses);
bool touches(Exprs loads, const Tensor *tensor);

/* Whether an assignment reads the tensor that it writes, other than by being a `+=`. */
bool reads_own_target(Context *ctx, Stmt stmt);

/* A visitor whose data is a Map from tensors to those that take over their accesses. */
Expr *move_to_mapped(Rewriter *rewriter, Expr *expr);

/* Whether the order of the two matters: one writes a tensor that the other touches. */
bool accesses_conflict(const Accesses *a, const Accesses *b);

/* A checked subscript where(index < end, x, -1) is just x wherever the load happens. Gives x, and
 * appends such conditions to `guards`, which may be NULL. */
Expr *unguarded_subscript(Context *ctx, const Expr *load, int d, Exprs *guards);

/* The load as it is away from the edges, with no clamp, wrap or mirror in its subscripts. It may be
 * out of range, so it serves only for costs and hints. */
Expr *away_from_edges(Context *ctx, const Expr *load);

/* In elements from the tensor's start. */
Expr *load_offset(Context *ctx, const Expr *load);

/* How far a load moves as `index` goes up by one; NULL if that varies with the index. */
Expr *load_step(Context *ctx, const Expr *load, Var *index);

/* The column that a load from a packed operand takes, or NULL; and whether the index takes it from
 * each column to the next, which is its neighbour within a group. */
Expr *interleaved_column(const Expr *load);
bool reads_interleaved(Context *ctx, Expr *expr);
bool runs_across_group(Context *ctx, const Expr *load, Var *index);

bool is_contiguous(Context *ctx, const Expr *load, Var *index);

/* A constant so small that whole vectors and a few shuffles reach the lanes. */
bool is_close_step(const Expr *step);

/* Whether it uses the index of a loop on the host; a `tune` constant; a STMT_LET's variable; or one
 * of those that is set again. */
bool uses_turns(Context *ctx, Expr *expr);
bool uses_tunes(Context *ctx, Expr *expr);
bool uses_variables(Context *ctx, Expr *expr);
bool uses_mutable(Context *ctx, Expr *expr);

/* Whether it follows from sizes and scalars alone. */
bool is_known_on_entry(Context *ctx, Expr *expr);

Expr *unnamed(Expr *expr);

/* A value as a statement, for the analyses that take blocks. */
Block block_of(Context *ctx, Expr *value);
bool has_inner_loops(Block body);

/* The ranges of the nests and reductions that have no others inside. */
Ranges innermost_loops(Context *ctx, Block body);

/* Whether `body` uses a variable that one of the `earlier` statements declares. */
bool uses_results(Context *ctx, Block body, Block earlier);

bool is_named_reduction(const Stmt *stmt);
bool is_position(const Expr *expr); /* an argmax or argmin */
Range reduction_range(const Expr *reduction);
Expr *range_extent(Context *ctx, Range range);

/* The reductions in `expr` that are inside no other, appended to `found`. */
void outer_reductions(Context *ctx, Expr *expr, Map *seen, Exprs *found);

/* The reductions inside one that are the same for all its terms, the innermost first. They are
 * computed before its loop. */
Exprs invariant_reductions(Context *ctx, Expr *reduction);

/* How many indices of its range one step of a spread covers. */
int64_t spread_span(Spread spread);

/* Whether the range is sure not to be empty, and to be covered by one step. */
bool range_is_one_step(Context *ctx, Range range);

#endif
