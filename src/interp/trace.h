/* Follows a NaN that a statement is about to store back through its expression. */
#ifndef KILN_INTERP_TRACE_H
#define KILN_INTERP_TRACE_H

#include "interp/scope.h"

/* An expression with its value at hand. One that is reached twice is one node. */
typedef struct Trace {
    const Expr *expr;
    Scope *scope;
    const Estimate *value;
    struct Trace **operands; /* a reduction's first is in a scope of its own */
    uint64_t visit;          /* the run of the scope in which it was last found to read no NaN */
} Trace;

/* Adds the steps to `scope`, or those around it. They must run before the trace is asked. */
Trace *trace_new(Interp *interp, Scope *scope, const Expr *expr);

/* The load or scalar that the value's NaN comes from; NULL if every such operand is a number. An
 * operand of a branch that `where` does not take has no part in it. */
const Trace *trace_inherited(Interp *interp, Trace *trace);

/* Where a NaN that is not inherited arises. The reductions around it are left at that term. */
const Trace *trace_made(Interp *interp, Trace *trace);

/* With its operands' values: "0.0 / 0.0". */
const char *trace_text(Context *ctx, const Trace *trace);

#endif
