/* What the files that turn sums of small integers' products into dot instructions share. */
#ifndef KILN_SCHEDULE_DOTS_H
#define KILN_SCHEDULE_DOTS_H

#include "schedule/normalise/codes.h"
#include "schedule/normalise/normalise.h"

/* The sum of left * right over `depth`, inside the sums over `outer`. The right operand has the
 * result's columns, and is read once; the left one is small, and may be copied. */
typedef struct IntegerSum {
    Scheduler *s;
    Block *out;    /* takes the copies */
    Ranges around; /* of all the indices that the operands may use */
    Ranges outer;
    Range depth;
    Expr *left, *right;
    Vars columns;   /* the statement's indices that only the right operand uses */
    bool has_rows;  /* some others are only the left one's */
    bool is_scaled; /* it is part of a term of another sum */
} IntegerSum;

/* How the right operand reaches an instruction: `period` elements at a time, each less `bias`. */
typedef struct Unpacking {
    const Multiply *multiply;
    int64_t period;
    Var *step;      /* counts the periods */
    Integers order; /* of a period's elements, in its words */
    Exprs words;
    int64_t bias;
    int64_t largest; /* that the magnitude of one product can be */
    bool has_runs;
} Unpacking;

/* dot_factors.c. A term as the integers that change along a sum, and scales that do not. */
typedef struct Factors {
    Exprs varying; /* none if their product might wrap, or if a float changes too */
    Expr *scale;   /* an i64 */
    Exprs floats;
} Factors;

Factors factors_of(Context *ctx, Expr *term, const Var *depth);
double magnitude_of(Context *ctx, Expr *integer);

/* The product of the floats. It is NaN if one is so large or small that, in some order, the factors
 * might leave the normal range. */
Expr *float_scale(Context *ctx, Exprs floats);

/* dot_unpacking.c. With `whole`, one period is all of the sum. False if no instruction fits. */
bool find_unpacking(const IntegerSum *sum, bool whole, Unpacking *unpacking);

/* `operand` with another value for the sum's index. */
Expr *at_depth(const IntegerSum *sum, Expr *operand, Expr *position);

/* dot_staging.c. The elements `members` of each period, from period `first` on. */
typedef struct Selection {
    int64_t period;
    Integers members;
    Expr *first, *periods;
} Selection;

/* Gives the load, at the sum's index, of a tensor of `type` that has those elements of the operand
 * side by side, and zeros in place of any past the end. It is a copy only if it must be. */
Expr *side_by_side(const IntegerSum *sum, Expr *operand, Type type, Selection selection);

/* Computes ahead the parts of a sum's terms that are the same for all the `columns`. */
Expr *with_row_scales_ahead(Scheduler *s, Block *out, Expr *sum, Ranges around, Vars columns);

/* dot_sums.c: the sum as an i64, or NULL if no instruction helps. */
Expr *sum_by_dots(const IntegerSum *sum);

/* The same sums of another term, as they stand. */
Expr *plain_sum(const IntegerSum *sum, Expr *term);

/* dot_spelling.c: moves into a statement the temporaries that are only steps of its product. */
Block with_steps_inlined(Scheduler *s, Block block);

/* Arithmetic that is exact in 64 bits, and is no subscript's. */
Expr *exactly(Context *ctx, Op op, Expr *a, Expr *b);

#endif
