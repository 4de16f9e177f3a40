/* Timing calls, and the statistics of their times. */
#ifndef KILN_TUNE_TIMING_H
#define KILN_TUNE_TIMING_H

#include "tune/checks.h"

/* Sorts the samples. */
Timing timing_of(double *nanoseconds, int count);

/* False for a time in which no device could have done the work. */
bool timing_is_possible(Timing timing, Work work);

/* Whether the challenger is faster by more than noise would explain. */
bool timing_beats(Timing challenger, Timing incumbent);

/* How many copies of its buffers a call takes in turn, so that one that is too large for the caches
 * finds nothing there from the call before. */
int rotation_count(const Device *device, Work work);

/* Times calls on buffers of its own. It belongs in the child process that loads variants. */
typedef struct Stopwatch Stopwatch;
Stopwatch *stopwatch_new(Context *ctx, const Device *device, const Arguments *original, Work work);

/* Warms a call up, and gives how many of it make a sample that the clock can resolve. */
int stopwatch_calibrate(Context *ctx, Stopwatch *stopwatch, Call call);

/* Nanoseconds a call. */
double stopwatch_sample(Context *ctx, Stopwatch *stopwatch, Call call, int repeats);

#endif
