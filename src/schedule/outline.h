/* Which of the source's statements each launch of a call computes. */
#ifndef KILN_SCHEDULE_OUTLINE_H
#define KILN_SCHEDULE_OUTLINE_H

#include "schedule/space.h"

typedef struct LaunchOutline {
    const char *name;
    LIST(Position) statements; /* in the source's order, with those that are inlined into it */
} LaunchOutline;

typedef LIST(LaunchOutline) LaunchOutlines;

/* Those that run at the space's sizes, in order. */
LaunchOutlines schedule_outline(Context *ctx, Space space, Config config);

#endif
