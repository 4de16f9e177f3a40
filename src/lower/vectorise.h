/* Turns a scalar function into one that works on several lanes at once. */
#ifndef KILN_LOWER_VECTORISE_H
#define KILN_LOWER_VECTORISE_H

#include "ir/kernel.h"

/* The parameters have `lanes` lanes, but for those whose bit is set in `uniform`, and so has the
 * result. The body's conditions are scalars, and its loads from tables are reads. `guarded` is as
 * for call_where(). */
Function *vectorise_function(Context *ctx, Map *guarded, const Function *function, int lanes,
                             unsigned uniform, bool can_shuffle);

/* `call`, with no promise for the lanes outside `mask`, whose arguments then cannot keep a loop
 * going. A function with no such loop is called as it was. `guarded` remembers the functions that
 * this makes; start it empty. */
Expr *call_where(Context *ctx, Map *guarded, Expr *call, Expr *mask);

#endif
