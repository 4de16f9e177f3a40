/* Reasoning about i64 index arithmetic, as polynomials over whatever is not a sum or a product. */
#ifndef KILN_IR_INDEX_H
#define KILN_IR_INDEX_H

#include "ir/kernel.h"

/* The normal form: polynomials that are equal become one node. */
Expr *index_simplify(Context *ctx, Expr *expr);
bool index_equal(Context *ctx, Expr *a, Expr *b);

/* A visitor that gives all index arithmetic its normal form. */
Expr *in_normal_form(Rewriter *rewriter, Expr *expr);

/* Writes `expr` as step * index + rest, where neither part uses the index; false if it cannot. */
bool index_split(Context *ctx, Expr *expr, Var *index, Expr **step, Expr **rest);

/* The same for any one factor of the normal form, which the parts may still hold inside others. */
bool index_split_factor(Context *ctx, Expr *expr, const Expr *factor, Expr **step, Expr **rest);
Exprs index_factors(Context *ctx, Expr *expr);

/* The terms of the normal form, which add up to it; and the one that is a number. */
Exprs index_terms(Context *ctx, Expr *expr);
int64_t index_constant(Context *ctx, Expr *expr);

/* Whether `expr` is always a multiple of `factor`, going by its coefficients. */
bool index_is_multiple(Context *ctx, Expr *expr, int64_t factor);

/* `expr` // `factor`, which stays a polynomial where it is such a multiple. */
Expr *index_divided(Context *ctx, Expr *expr, int64_t factor);

/* A visitor that takes the multiples of a constant divisor out of a quotient or a remainder, so
 * that (32 * b + 5) // 4 is 8 * b + 1. */
Expr *carry_digits(Rewriter *rewriter, Expr *expr);

/* Whether each term of `expr` is at most `scale` times some term of `product`, if no factor is 0.
 */
bool index_is_bounded_by(Context *ctx, Expr *expr, Expr *product, double scale);

/* The sum of the magnitudes of its coefficients. */
double index_weight(Context *ctx, Expr *expr);

/* What is known at some point: the ranges of indices, outermost first, and true conditions. */
typedef struct Facts {
    Ranges ranges;
    Exprs conditions;
    bool are_tested; /* on entry, for overflow too, so that their arithmetic does not wrap */
} Facts;

/* The greatest (or least) value of `expr` over non-empty `ranges`, free of their indices. NULL
 * unless it is affine in each of them. */
Expr *index_extreme(Context *ctx, Expr *expr, Ranges ranges, bool greatest);

/* Whether a condition made of comparisons, `and`, `or` and `not` is sure to hold. */
bool index_prove(Context *ctx, const Facts *facts, Expr *condition);
/* `known and condition`, or just `known` where that implies the other. */
Expr *index_also(Context *ctx, Expr *known, Expr *condition);

#endif
