/* Reductions that take one more term for each step of an index, as cumsum() does. They stay
 * reductions at every level; whatever goes through that index in order may carry the total. */
#ifndef KILN_IR_SCAN_H
#define KILN_IR_SCAN_H

#include "ir/access.h"

typedef struct Scan {
    Expr *term;        /* e[j], in the range's own index; NULL if it is no scan */
    bool is_reversed;  /* it starts from the range's end */
    bool is_exclusive; /* it has one term fewer, so that e[n - 1] is never used */
} Scan;

/* Matches reduce(k < j + 1: e[k]) and reduce(k < n - j: e[j + k]) for j < n, and each with one term
 * fewer. */
Scan as_scan(Context *ctx, Expr *reduction, Range along);

/* An index that changes only how many terms a reduction takes, from its first or from its last; or
 * NULL. It serves verbatim expressions too. */
const Var *scan_index(Context *ctx, const Expr *reduction, bool *is_reversed);

/* The outermost reductions of `value` that are scans from the start, with each position's term. */
Exprs plain_scans(Context *ctx, Expr *value, Range along);

/* The first of `ranges` along which `value` has one of those, or -1. */
int scanned_range(Context *ctx, Expr *value, Ranges ranges);

#endif
