/* What --team adds for each entry: a twin that works in the caller's memory and, in C, on the
 * caller's threads, and the function that says how much memory that takes. */
#ifndef KILN_EMIT_WORKSPACE_H
#define KILN_EMIT_WORKSPACE_H

#include "emit/unit.h"

/* How a target's twin takes what the caller lends. The struct of arguments points at that as
 * `kiln_loan`, which is NULL in a plain call. */
typedef struct Loan {
    const char *suffix;       /* of the twin's name */
    const char *type, *name;  /* of its last parameter */
    const char *kept_type;    /* of the variable `kiln_loan` that the twin makes of that */
    const char *declarations; /* the template that the header needs */
} Loan;

const Loan *target_loan(Target target);

/* Those of the entry point's `arguments` that NAME_workspace takes. */
Fields workspace_arguments(Context *ctx, const Kernel *kernel, Fields arguments);

/* All of NAME_workspace's, and the twin's last. `arguments` are the entry point's. */
Fields workspace_parameters(Unit *unit, const Routine *routine, Fields arguments);
Field loan_parameter(Unit *unit, Fields arguments);

/* Counts a plan's memory, for calls at which `when` holds. */
void note_workspace(Unit *unit, Routine *routine, const Plan *plan, Launches launches, Expr *when);

/* Whether NAME_workspace can work the expression out. */
bool workspace_knows(Context *ctx, const Routine *routine, Expr *expr);

/* After all the plans have been noted. */
void add_workspace_function(Unit *unit, Text *out, const Routine *routine);

/* The twin's lines that refuse a bad loan and declare `kiln_loan`. */
void add_loan_opening(Unit *unit, Text *out, const Routine *routine, Fields arguments);

/* C: the bytes that each thread needs of its own. */
int64_t thread_workspace_bytes(Launches launches);

#endif
