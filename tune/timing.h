/* Timing calls, and the statistics of their times. */
#ifndef KILN_TUNE_TIMING_H
#define KILN_TUNE_TIMING_H

#include "tune/checks.h"

/* Sorts the samples. */
Timing timing_of(double *nanoseconds, int count);

/* False for a time in which no device could have done the work. */
bool timing_is_possible(Timing timing, Workload work);

/* Of several bouts: the geometric mean of their medians, and their mean spread. */
Timing timing_pooled(const Timing *bouts, int count);

/* Whether the challenger is faster in every bout, and in all by more than noise would explain and
 * than choosing it at run time costs. Both are given by their ratios to calls of `nanoseconds`. */
bool timing_beats(const Timing *challenger, const Timing *holder, int bouts, double nanoseconds);

/* How many copies of its buffers a call takes in turn, so that it finds nothing in the caches from
 * the call before: if it is too large for them, or is to be cold where they cannot be emptied. */
int rotation_count(const Device *device, Workload work, bool is_cold);

/* Times calls on buffers of its own. It belongs in the child process that loads variants. */
typedef struct Stopwatch Stopwatch;
Stopwatch *stopwatch_new(Context *ctx, const Task *task, const Arguments *original, Workload work,
                         int offset);

/* Gives the least time that a call took, in nanoseconds. */
double stopwatch_warm_up(Context *ctx, Stopwatch *stopwatch, Call call);

/* Nanoseconds a call, over as many as the clock needs if each takes the time expected. */
double stopwatch_sample(Context *ctx, Stopwatch *stopwatch, Call call, double expected);

#endif
