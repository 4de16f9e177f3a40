/* The inexact library functions that the interpreter knows by name. */
#ifndef KILN_INTERP_KNOWN_H
#define KILN_INTERP_KNOWN_H

#include "interp/estimate.h"
#include "ir/kernel.h"

typedef struct Known Known;

/* NULL for any other function, whose body is its meaning. */
const Known *known_function(const Function *function);

typedef struct KnownCall {
    const Known *known;
    const Function *function;
    Value (*run_body)(void *data, const Value *arguments); /* for those that libm lacks */
    void *data;
} KnownCall;

/* The true value, and around it the error that the catalogue allows. */
Estimate known_estimate(const KnownCall *call, const Estimate *const *arguments, Leeway leeway);

#endif
