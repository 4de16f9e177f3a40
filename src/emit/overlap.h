/* Which tensors may share memory, by the rules that the header states. */
#ifndef KILN_EMIT_OVERLAP_H
#define KILN_EMIT_OVERLAP_H

#include "emit/pass.h"

/* What the header promises. Nothing of the scheduling that it takes is kept. */
InPlace promised_in_place(Context *ctx, const Kernel *kernel);

/* Whether a GPU kernel may declare its pointer to this tensor `restrict`. */
bool may_restrict(Context *ctx, const Routine *routine, const Draft *draft, const Tensor *tensor);

#endif
