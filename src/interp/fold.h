/* A reduction, ready to run. */
#ifndef KILN_INTERP_FOLD_H
#define KILN_INTERP_FOLD_H

#include "interp/scope.h"

typedef LIST(const Estimate *) Keys;

typedef struct Fold {
    const Expr *expr;
    Scope *scope;
    const Estimate *start, *end;

    /* A float sum of sums or of products is one sum, which a kernel may take in any order. */
    struct Fold *inner;
    const Estimate *term, *factor;

    /* The same for the present index; where that may be past the end, they allow for no term. */
    Estimate present[2];

    const Scope *statement;
    Keys keys; /* its free indices, if it is worth remembering */
    Map memories;

    /* A scan has the same terms whatever the index that it runs along is, only more or fewer. */
    bool is_scan, is_reversed;
    Keys line_keys; /* its other free indices */
    Map lines;
} Fold;

bool is_float_sum(const Expr *expr);

/* Decides what is remembered of a fold that is placed in `scope`. */
void fold_plan(Interp *interp, Fold *fold, const Scope *scope);
Estimate fold_run(Interp *interp, Fold *fold);

#endif
