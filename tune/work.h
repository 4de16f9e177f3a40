/* How much a call has to do, whatever the variant. */
#ifndef KILN_TUNE_WORK_H
#define KILN_TUNE_WORK_H

#include "tensor/arguments.h"

typedef struct Workload {
    double bytes;     /* each element that is used, moved once */
    double footprint; /* the same, but one that is read and written counts once */
    double flops;     /* float arithmetic, with calls expanded; a fused one counts as two */
    double steps;     /* operations of any kind: what the interpreter's time goes by */
} Workload;

/* Of resolved arguments, as the source is written. A loop's bound that is loaded counts at the mean
 * of its tensor, so such a kernel needs completed ones for a fair figure. */
Workload work_estimate(Context *ctx, const Arguments *arguments);

/* The same, but with flops as distinct_flops() counts them: what a time is to be divided into. */
Workload work_needed(Context *ctx, const Arguments *arguments);

#endif
