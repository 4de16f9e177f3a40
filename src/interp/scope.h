/* The steps that work out one loop's expressions, in order. */
#ifndef KILN_INTERP_SCOPE_H
#define KILN_INTERP_SCOPE_H

#include "interp/state.h"

typedef struct Step Step;
typedef LIST(Step *) Steps;

struct Step {
    Estimate (*run)(Interp *interp, const Step *step);
    const Expr *expr;
    const Estimate **operands;
    Estimate result;
    union {
        struct Layer *layer;
        struct Fold *fold;
        struct Call *call;
    };
};

/* The inside of one loop, or with no index, what lies outside all of a statement's loops. */
typedef struct Scope {
    struct Scope *outer;
    const Var *index;
    Estimate *slot; /* the index's value */
    int depth;
    int full_depth; /* of the statement's innermost loop; for a reduction's scope, its own */
    Steps steps;
    Map results;   /* Expr to its Step */
    uint64_t runs; /* how often its steps have run */
} Scope;

Scope *scope_new(Interp *interp, Scope *outer, const Var *index);

void scope_run(Interp *interp, Scope *scope);

#endif
