/* The threads that run generated C, through its KILN_PARALLEL_FOR. Unlike OpenMP's, they need
 * nothing of the user's compiler, can be pinned, and work again after a fork. There is one pool for
 * each process, and one thread at a time may use it. */
#ifndef KILN_DEVICE_POOL_H
#define KILN_DEVICE_POOL_H

#include "base/context.h"

enum { POOL_MAX_THREADS = 1024 };

typedef void (*PoolTask)(void *data, int64_t begin, int64_t end);

/* Sets how many threads share the work from now on, the caller among them. 0 counts as 1. */
void pool_resize(Context *ctx, int threads);
int pool_threads(void);

/* Shares out runs of [0, count), and waits for them all. */
void pool_run(int64_t count, PoolTask task, void *data);

/* Runs task(data, n, n + 1) on each thread n, all at once, so that they may meet at barriers. */
void pool_run_on_each(PoolTask task, void *data);
void pool_barrier(void *unused);

#endif
