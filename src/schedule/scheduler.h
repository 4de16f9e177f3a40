/* What every step from Tensor IR to Block IR works with. The folders import one way:
 *
 *     analyse <- normalise <- graph <- launch.h <- choose, build <- schedule.c
 */
#ifndef KILN_SCHEDULE_SCHEDULER_H
#define KILN_SCHEDULE_SCHEDULER_H

#include "base/integer.h"
#include "ir/assignment.h"
#include "ir/scan.h"

typedef struct Scheduler {
    Context *ctx;
    const Machine *machine;
    bool is_gpu; /* a program has several workers */
    Map costs;   /* function -> its cost */
    Map carried; /* temporaries that pass into, out of or round a loop, or are read in runs */
    bool ignores_scans;
} Scheduler;

/* A dimension of at most this many elements, such as a pixel's colours, is unrolled. */
enum { MOST_CHANNELS = 4 };

static const Spread in_order = {1, 1, 1};

Scheduler *scheduler_new(Context *ctx, const Machine *machine);

/* Whether all that is done with the tensor is in the statements in hand, so that it need not exist.
 */
bool is_transient(const Scheduler *s, const Tensor *tensor);

/* The position of the range that an assignment scans along, or -1. */
int scan_position(const Scheduler *s, const Stmt *stmt);

/* Whether the machine's vectors are written with intrinsics. */
bool has_vectors(const Scheduler *s);

int64_t power_of_two_above(int64_t count);
Expr *at_most(Context *ctx, Expr *a, Expr *b);
Expr *at_least(Context *ctx, Expr *a, int64_t least);
Expr *is_at_most(Context *ctx, Expr *a, int64_t most);

Range range_to(Context *ctx, const char *name, Expr *end, Spread spread);
Stmt *nest_add(Context *ctx, Block *block, Ranges ranges, Block body);
Stmt *assign_add(Context *ctx, Block *block, Ranges ranges, Expr *target, Expr *value);

/* `padding` elements follow each row, to keep the rows off each other's banks and cache sets. */
Tensor *local_new(Context *ctx, const char *name, Type type, int rank, const int64_t *dims,
                  int padding);

Block substitute_in(Context *ctx, Block block, Var *var, Expr *value);

/* Appends the statements to `found`, with the body of each `for` in its place. */
void flatten_loops(Context *ctx, Block body, Block *found);

/* As block_rewrite(), but a target is given to the visitor too, once its subscripts are done. */
Block move_accesses(Rewriter *rewriter, Block body);

/* A rewritten copy in which each range and reduction has a new index. It has no assertions. */
Block with_own_indices(Rewriter *rewriter, Block block);

#endif
