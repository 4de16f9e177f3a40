/* Timing one variant, with nothing recorded. */
#ifndef KILN_TUNE_BENCHMARK_H
#define KILN_TUNE_BENCHMARK_H

#include "tune/task.h"
#include "tune/variant.h"

/* Builds, checks and times the configuration as a search would. Fails if the variant does. The
 * result has the problem, the timing, the work and the peaks. */
Measurement benchmark_run(Context *ctx, const Task *task, Config config);

#endif
