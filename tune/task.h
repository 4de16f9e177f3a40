/* One kernel to measure, on one device and at one size. */
#ifndef KILN_TUNE_TASK_H
#define KILN_TUNE_TASK_H

#include "tune/identity.h"
#include "tune/work.h"

typedef struct Task {
    Request request;
    const Kernel *kernel;
    Arrays inputs; /* the user's own data, by name */
    const Device *device;
    int threads;
    bool is_cold; /* each call finds its inputs in no cache */
    Config sizes; /* as asked for; once settled, all of them and no others */
    Problem problem;
} Task;

typedef LIST(Task) Tasks;

/* Takes sizes that were not asked for from the inputs, makes up the rest, and sets `problem`. Fails
 * if the kernel cannot run at those sizes. */
void task_settle(Context *ctx, Task *task);

/* The same task for another context, since expressions of two contexts never mix. */
Task *task_copy(Context *ctx, const Task *task);

/* With the task's inputs and sizes given, to be completed by the caller. */
Arguments *task_arguments(Context *ctx, const Task *task);

/* Resolved arguments at sizes that fill no tile, and as large as `steps` of work allow. They have
 * the task's scalars but not its tensors. NULL if the kernel's requirements admit none. */
Arguments *task_ragged_arguments(Context *ctx, const Task *task, double steps, Setup setup);

/* A call at the task's sizes, with no memory. Those that it leaves open are made up. */
const Arguments *task_sizes(Context *ctx, const Task *task);

#endif
