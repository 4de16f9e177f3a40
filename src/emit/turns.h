/* How long a worker's loops may run, for drivers that limit them. */
#ifndef KILN_EMIT_TURNS_H
#define KILN_EMIT_TURNS_H

#include "ir/loop.h"

/* A size up to which no worker's loops can reach a driver's limit; 0 if none is known. */
int64_t largest_short_size(Context *ctx, const Plan *plan);

#endif
