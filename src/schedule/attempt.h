/* One run of the scheduler, with one configuration. */
#ifndef KILN_SCHEDULE_ATTEMPT_H
#define KILN_SCHEDULE_ATTEMPT_H

#include "schedule/choose/choose.h"

typedef struct Attempt {
    Chooser chooser;
    bool is_legal; /* its `tune` constants meet the kernel's requirements */
    ScheduleList schedules;
    Block launches;      /* one for each schedule */
    int64_t local_bytes; /* the most that a launch needs */
    int64_t excess;      /* the bytes by which they all overrun the machine's local memory */
    Map crowded;         /* by name: the stages that do */
} Attempt;

/* `sizes` are those at which the variants will be timed, if that is known. */
Attempt attempt_config(Context *ctx, const Kernel *kernel, const Machine *machine, Config config,
                       Config sizes);

/* The attempt nearest to `config` that fits the machine. Fails on a setting that is unknown or
 * illegal, or that does not fit. */
Attempt attempt_that_fits(Context *ctx, const Kernel *kernel, const Machine *machine,
                          Config config);

#endif
