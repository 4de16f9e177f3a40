/* How much a call has to do, whatever the variant. */
#ifndef KILN_TUNE_WORK_H
#define KILN_TUNE_WORK_H

#include "tensor/arguments.h"

typedef struct Workload {
    double bytes;     /* each element that is used, moved once */
    double footprint; /* the same, but one that is read and written counts once */
    double flops; /* float arithmetic as written, with calls expanded; a fused one counts as two */
    double steps; /* operations of any kind: what the interpreter's time goes by */
} Workload;

/* Of resolved arguments. A loop's bound that is loaded counts at the mean of its tensor, so such a
 * kernel needs completed ones for a fair figure. */
Workload work_estimate(Context *ctx, const Arguments *arguments);

#endif
