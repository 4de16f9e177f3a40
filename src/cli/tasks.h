/* From the command line to the kernels, devices and sizes that `tune` and `bench` measure. */
#ifndef KILN_CLI_TASKS_H
#define KILN_CLI_TASKS_H

#include "cli/cli.h"
#include "tune/task.h"

/* Every job, on a device of each target, at each of its sizes; all settled, and no two alike. */
Tasks resolve_tasks(Context *ctx, const Options *options, Bundles bundles);

/* The kernels at the sizes that were asked for, with no device yet. */
Tasks sized_tasks(Context *ctx, const Options *options, Bundles bundles);

#endif
