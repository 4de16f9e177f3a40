/* What part of a producer its readers need. */
#ifndef KILN_SCHEDULE_REGIONS_H
#define KILN_SCHEDULE_REGIONS_H

#include "schedule/scheduler.h"

enum { REGION_STILL = -1, REGION_WHOLE = -2 };

/* The positions in one dimension that are needed for position p on one of the consumer's axes: the
 * integers from (scale * p + low) / divisor to (scale * p + high) / divisor. A region that follows
 * no axis is either STILL, with a scale of 0, or not known, and so the WHOLE dimension. */
typedef struct Region {
    int axis;
    int64_t scale, low, high, divisor;
} Region;

/* `known` has the Region of each index that follows one of the consumer's `axes`. */
Region region_of(Context *ctx, Expr *subscript, const Map *known, Ranges axes);

Region region_along(int axis);
Region region_hull(Region a, Region b);
bool region_is_identity(Region region);

/* The most positions that `count` neighbouring ones of the consumer need. */
int64_t region_extent(Region region, int64_t count);

/* The first position that the consumer needs `at` one of its own, and the one after the last. */
Expr *region_start(Context *ctx, Region region, Expr *at);
Expr *region_end(Context *ctx, Region region, Expr *at);

#endif
