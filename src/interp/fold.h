/* A reduction, ready to run. */
#ifndef KILN_INTERP_FOLD_H
#define KILN_INTERP_FOLD_H

#include "interp/scope.h"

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
    LIST(const Estimate *) keys; /* its free indices, if it is worth remembering */
    Map memories;
} Fold;

bool is_float_sum(const Expr *expr);
Estimate fold_run(Interp *interp, Fold *fold);

#endif
