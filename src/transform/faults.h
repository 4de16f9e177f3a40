/* What can go wrong in a statement, as conditions over its indices. `check` searches them. */
#ifndef KILN_TRANSFORM_FAULTS_H
#define KILN_TRANSFORM_FAULTS_H

#include "ir/kernel.h"

enum { MOST_SITES = 256 };

typedef struct Fault {
    CheckSite site;         /* less its position and indices, which are the statement's */
    Ranges ranges;          /* the statement's, then those of the reductions around it */
    Expr *happens;          /* bool */
    Expr *value, *limit;    /* i64, for the record */
    Expr *const *dimension; /* that is subscripted, or NULL */
    bool is_in_scratch;     /* that dimension is no parameter's or table's */
    const char *cause;      /* of one in a function: the text without the function's name */
} Fault;

typedef LIST(Fault) Faults;

/* Start one as `{ctx}`, and keep it for a whole kernel. */
typedef struct FaultFinder {
    Context *ctx;
    Map risky;    /* a node or a function -> whether anything in it can go wrong */
    Map watchers; /* a function -> its Watchers */
} FaultFinder;

/* Operands first, and without those of its body. */
Faults statement_faults(FaultFinder *finder, const Stmt *stmt);

#endif
