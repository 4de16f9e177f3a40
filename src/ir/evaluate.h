/* Works out expressions that read only tables. Functions run as they are written, so the result is
 * the same on every machine. */
#ifndef KILN_IR_EVALUATE_H
#define KILN_IR_EVALUATE_H

#include "ir/kernel.h"

typedef struct Evaluator {
    Context *ctx;
    const char *name; /* of what is being worked out; this and the next are for the error */
    Position position;
    Map variables;
    int64_t steps;
} Evaluator;

void evaluator_set(Evaluator *evaluator, const Var *var, Value value);

/* Fails after very many steps in all, which is how a loop that never ends shows. */
Value evaluate_constant(Evaluator *evaluator, const Expr *expr);

#endif
