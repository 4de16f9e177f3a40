/* What expr_make() does to a node before it is shared. For src/ir/ alone. */
#ifndef KILN_IR_FOLD_H
#define KILN_IR_FOLD_H

#include "ir/kernel.h"

typedef struct ExprSlot {
    Expr *expr;
    uint64_t hash;
} ExprSlot;

typedef struct ExprTable {
    const struct ExprTable *outer; /* see expr_scoped() */
    ExprSlot *slots;
    int count, capacity;
    bool is_verbatim;
    Map polynomials; /* index.c's normal forms */
    Map proofs;      /* prove.c's answers */
} ExprTable;

/* Sets `low`, `high`, `is_index`, `is_exact` and `reach` from the operands'. */
void set_bounds(Expr *expr);

/* A simpler expression with the same value, or NULL. */
Expr *fold(Context *ctx, const Expr *expr);

/* The same in a verbatim context: only what the language itself defines to be constant or idle. */
Expr *fold_verbatim(Context *ctx, const Expr *expr);

#endif
