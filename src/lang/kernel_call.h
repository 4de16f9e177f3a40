/* What the parts of a kernel's call share. */
#ifndef KILN_LANG_KERNEL_CALL_H
#define KILN_LANG_KERNEL_CALL_H

#include "lang/elaborate.h"

/* A parameter or an output of the callee, and what the caller gives for it. */
typedef struct Slot {
    const Parameter *parameter;
    const Node *node; /* the argument, or the target; NULL for a scalar that is left out */
    View *given;      /* NULL for a scalar, and for a result that is a new temporary */
    Term scalar;
    View *result; /* a temporary that the callee writes in place of `given` */
} Slot;

typedef struct NamedSize {
    const char *name;
    Expr *value;
} NamedSize;

typedef struct Call {
    Elaborator *el;
    const Node *node;
    const Definition *callee;
    LIST(Slot) slots;
    Request request; /* binds the callee's type variables, and any `tune` that is named */
    LIST(NamedSize) sizes;
} Call;

/* call_arguments.c. `target` is NULL where there is none. */
void take_operands(Call *call, Node *target);
const char *call_heading(const Call *call);

/* call_signature.c. The first is in the caller's scope, and the others are in the callee's. */
void infer_types(Call *call);
void declare_sizes_and_scalars(Call *call);

/* The callee's dimensions for the slot, having made sure that they are what the caller gives. */
void agree_on_shape(const Call *call, const Slot *slot, Expr *dims[MAX_RANK]);

#endif
