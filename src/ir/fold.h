/* What expr_make() does to a node before it is shared. For src/ir/ alone. */
#ifndef KILN_IR_FOLD_H
#define KILN_IR_FOLD_H

#include "ir/kernel.h"

typedef struct ExprTable {
    Expr **slots;
    int count, capacity;
    Map polynomials; /* index.c's normal forms */
    Map proofs;      /* prove.c's answers */
} ExprTable;

/* Sets `is_index`, `low` and `high` from the operands'. */
void set_bounds(Expr *expr);

/* A simpler expression with the same value, or NULL. */
Expr *fold(Context *ctx, const Expr *expr);

#endif
