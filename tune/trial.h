/* Building variants and timing them in child processes, with each fault laid on its variant. */
#ifndef KILN_TUNE_TRIAL_H
#define KILN_TUNE_TRIAL_H

#include "tune/heat.h"

/* The most variants in one compile. */
enum { BATCH_SIZE = 12 };

typedef struct Rig {
    const Task *task;
    Checks *checks;
    Workload work;
    int cores;      /* to compile on */
    int first_core; /* to time on */
    volatile Scoreboard *board;

    /* The caller may change these. */
    double patience; /* seconds allowed to a build or a call, beyond what its work explains */
    double deadline; /* work that it cuts short leaves its variants untimed, not failed */
    Variant *owed;   /* unless NULL, it and the first variant are built whatever the deadline */
    void (*on_failure)(Context *ctx, void *data, Variant *variant);
    void *data;

    /* Learnt on the way; 0 until then. */
    double build_seconds; /* of the first build that worked */
    double shortest_heat; /* in seconds */
    double fastest_call;  /* in seconds */
    const char *mishap;   /* as in Progress; empty if there was none */

    int entries;      /* named so far */
    int false_starts; /* heats in a row that a runner did not start */
} Rig;

/* `place` tells apart processes that share a machine, so that they time on different cores. */
Rig *rig_new(Context *ctx, const Task *task, int place, Allowance allowance);

/* Sets the peaks, for a working set like the task's. They stay 0 if they cannot be measured in
 * the time. */
void rig_measure_limits(Context *ctx, const Rig *rig, Conditions *conditions, double seconds);

/* From now on it is built and checked with all its code, and not only what runs at the task's
 * sizes.
 */
void trial_make_whole(Variant *variant);

/* Compiles those that have no binary, in batches and in parallel. The first is made whole. */
void trial_build(Context *ctx, Rig *rig, Variants variants);

/* Builds, checks and times up to MOST_ENTRANTS variants together. Each ends with a timing or with a
 * status and a reason, unless the deadline came first. */
void trial_run(Context *ctx, Rig *rig, Variants variants, Pace pace);

#endif
