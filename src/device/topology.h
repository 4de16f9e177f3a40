/* This machine's cores and caches, as hwloc sees them. It is asked once for each process. */
#ifndef KILN_DEVICE_TOPOLOGY_H
#define KILN_DEVICE_TOPOLOGY_H

#include <pthread.h>

#include "base/context.h"

typedef struct Topology {
    char model[128];
    int all_cores;
    int cores;              /* those that the process could use when it first asked */
    int64_t cache_bytes[3]; /* that one core sees */
    int64_t memory_bytes;
} Topology;

const Topology *topology_get(Context *ctx);

/* Keeps a thread on one of the usable cores, counted round and round. A refusal is ignored, since
 * it only makes timings less steady. */
void topology_pin(Context *ctx, pthread_t thread, int core);

#endif
