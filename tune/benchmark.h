/* Timing one variant, with nothing recorded. */
#ifndef KILN_TUNE_BENCHMARK_H
#define KILN_TUNE_BENCHMARK_H

#include "tune/task.h"
#include "tune/variant.h"

typedef struct LaunchTime {
    const char *name;
    double nanoseconds; /* in one call, over all the turns of any loop around it */
    LIST(Position) statements;
} LaunchTime;

typedef LIST(LaunchTime) LaunchTimes;

/* Builds, checks and times the configuration as a search would. Fails if the variant does. The
 * result has the problem, the timing, the work and the peaks. `launches`, unless NULL, gains those
 * that the call runs. */
Measurement benchmark_run(Context *ctx, const Task *task, Config config, LaunchTimes *launches);

#endif
