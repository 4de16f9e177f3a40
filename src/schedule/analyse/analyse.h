/* Questions about statements: what they cost, which loop suits the lanes, and which sums are matrix
 * products. */
#ifndef KILN_SCHEDULE_ANALYSE_H
#define KILN_SCHEDULE_ANALYSE_H

#include "schedule/scheduler.h"

/* cost.c: rough instruction counts. */
int expr_cost(Scheduler *s, Expr *expr);
double block_cost(Scheduler *s, Block body, Var *lane);
int best_lane(Scheduler *s, Ranges ranges, Block body);
bool inner_lanes_come_close(Scheduler *s, Ranges ranges, Block body, int best);
bool wants_own_lanes(Scheduler *s, Expr *reduction, Var *lane);
bool is_rectangular(Context *ctx, Block body, Var *index);
bool has_wide_values(Context *ctx, Block body);
bool is_transposed(Context *ctx, const Expr *load, Var *lane, Var *row);

/* lanes.c: deals the nests and reductions of a body out to workers, tiles and lanes. */
typedef struct Style {
    int team, tiles, width;
    Var *lane; /* the outer index that has the lanes already, or NULL */
} Style;

void spread_inside(Scheduler *s, Block body, Style style);
void deal_nest(Scheduler *s, Stmt *nest, Style style);

/* A sum of products in which one operand goes with `row` and the other with `column`. */
typedef struct Contraction {
    Expr *sum;
    Expr *left, *right;
    Range row, column;
    /* On a CPU, nested sums are one: the inner ones take `period` steps, or else `outer` goes
     * around it. */
    int64_t period;
    Range outer;
    /* Or they are one, and the left operand is a load that each step moves by this much from where
     * it is at the first; else NULL. */
    Expr *offset;
} Contraction;

typedef LIST(Contraction) Contractions;

/* windows.c. A window's terms may be written out, or be a loop. A depthwise one is over the two
 * axes before the last, which has the channels. */
bool has_window_along(Context *ctx, Exprs loads, const Var *index);
bool is_depthwise(Context *ctx, Ranges axes, Exprs loads);

/* contraction.c. A fixed sum has one length for all its results, or for all of one chunk's. */
bool is_fixed_sum(Context *ctx, const Expr *expr);
bool is_sum(const Expr *expr);
bool find_contraction(Context *ctx, Ranges ranges, Expr *sum, Contraction *found);
bool find_nested_contraction(Context *ctx, Ranges axes, Expr *sum, Contraction *found);
Expr *merged_sums(Context *ctx, Expr *sum);
Expr *contraction_term(Context *ctx, const Contraction *product, Expr *left, Expr *right);
Expr *contraction_sum(Context *ctx, const Contraction *product, Range range, Expr *left,
                      Expr *right);
const char *name_after(Context *ctx, Expr *operand, const char *suffix);
bool is_contiguous_in(Context *ctx, Expr *operand, Var *index);
bool runs_along(Context *ctx, Expr *operand, Var *index, const Var *other);

/* A left operand is read a scalar at a time, so it needs no copy if its rows are ready as they
 * lie. */
bool is_plain_load(Context *ctx, Expr *operand); /* unchecked, affine and not narrow */
bool is_read_in_place(Context *ctx, Expr *left, Var *depth);

/* blocks.c. A sum whose columns take the lanes, whatever its terms are: one of scaled dots, or one
 * that reads a packed operand. It has no `left` or `right`, and may have no row. */
bool find_block_product(Context *ctx, Ranges axes, Expr *sum, Contraction *found);

/* A sum that is the whole term of such a one, and whose few steps become steps of its loop. */
bool is_short_sum(const Expr *term);

/* fragments.c: products for tensor cores. A warp's part of a result lies as those want it: its
 * workers stand eight down and four across, and each holds pairs of columns, eight apart. */
enum { WARP = 32, DOWN = 8, ACROSS = 4, PAIR = 2, FRAGMENT = 16, LONGEST_SIDE = 256 };

/* A fragment is as deep in bytes whatever it holds, and a sum of dots counts words. */
enum { FRAGMENT_WORDS = 8 };

/* Dots that each add to the one before, as a short sum of a row's words times a column's. */
typedef struct DotChain {
    const Multiply *multiply; /* of fragments */
    Exprs left, right;
    Expr *start; /* what the first adds to */
} DotChain;

bool is_exact_in(Expr *operand, Type type);
Type matrix_type(const Scheduler *s, const Contraction *product);
/* What multiplies fragments of the words that a sum of dots takes, or NULL. */
const Multiply *matrix_of_dots(const Scheduler *s, const Contraction *product);
bool find_dot_chain(const Scheduler *s, const Contraction *product, Expr *last, DotChain *chain);
bool find_matrix_product(const Scheduler *s, const Stmt *stmt, Contraction *product);
bool can_lie_in_fragments(Context *ctx, int64_t rows, const Stmt *stmt);

#endif
