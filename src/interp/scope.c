/* Opens and runs scopes. steps.c fills them. */
#include "interp/scope.h"

Scope *scope_new(Interp *interp, Scope *outer, const Var *index)
{
    Scope *scope = NEW(interp->ctx, Scope);
    int depth = outer ? outer->depth + 1 : 0;
    *scope = (Scope){outer, index, NEW(interp->ctx, Estimate), depth, depth};
    return scope;
}

void scope_run(Interp *interp, Scope *scope)
{
    scope->runs++;
    for (int i = 0; i < scope->steps.count; i++) {
        Step *step = scope->steps.items[i];
        step->result = step->run(interp, step);
    }
}
