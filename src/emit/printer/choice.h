/* The cheapest operation for an arithmetic primitive. */
#ifndef KILN_EMIT_PRINTER_CHOICE_H
#define KILN_EMIT_PRINTER_CHOICE_H

#include "ir/expr.h"

typedef struct Choice {
    const char *operation;
    Type type;
    int count;
    Expr *args[3];
} Choice;

Expr *cheaper_equivalent(Context *ctx, Expr *expr);
Choice choose_operation(Context *ctx, Expr *expr);

#endif
