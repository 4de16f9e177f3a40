/* Makes steps of expressions. */
#ifndef KILN_INTERP_STEPS_H
#define KILN_INTERP_STEPS_H

#include "interp/layer.h"
#include "interp/scope.h"

/* Adds steps for `expr` to `scope` or those around it, and gives where they leave its value. */
const Estimate *scope_add(Interp *interp, Scope *scope, const Expr *expr);

Estimate *variable_slot(Interp *interp, const Var *var);

/* Of an expression with no free index. */
Value evaluate_once(Interp *interp, const Expr *expr);

/* A tensor gets its bottom layer when it is first asked for. */
Layer *layer_top(Interp *interp, const Tensor *tensor);

#endif
