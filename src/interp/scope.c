/* Opens and runs scopes. steps.c fills them. */
#include "interp/scope.h"

#include "base/process.h"

enum { STEPS_BETWEEN_LOOKS = 1 << 12 };

Scope *scope_new(Interp *interp, Scope *outer, const Var *index)
{
    Scope *scope = NEW(interp->ctx, Scope);
    int depth = outer ? outer->depth + 1 : 0;
    *scope = (Scope){outer, index, NEW(interp->ctx, Estimate), depth, depth};
    return scope;
}

static void look_at_clock(Interp *interp)
{
    interp->unwatched = 0;
    if (interp->deadline == 0 || clock_seconds() < interp->deadline)
        return;
    *interp->is_late = true;
    fail(interp->ctx, NOWHERE, "the interpreter ran out of time");
}

/* Every turn of every loop comes through here. */
void scope_run(Interp *interp, Scope *scope)
{
    interp->unwatched += 1 + scope->steps.count;
    if (interp->unwatched > STEPS_BETWEEN_LOOKS)
        look_at_clock(interp);
    scope->runs++;
    for (int i = 0; i < scope->steps.count; i++) {
        Step *step = scope->steps.items[i];
        step->result = step->run(interp, step);
    }
}
