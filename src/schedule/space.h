/* A kernel's variants as a space to move in. It may be far too large to list, so it is listed a
 * little at a time, and any point of it can say which are next to it. */
#ifndef KILN_SCHEDULE_SPACE_H
#define KILN_SCHEDULE_SPACE_H

#include "ir/kernel.h"
#include "ir/target.h"

typedef struct Space {
    const Kernel *kernel;
    const Machine *machine;
    Config sizes; /* at which the variants will be timed; empty if that is not known */
} Space;

/* A setting that does not have its default. */
typedef struct Departure {
    const char *name;    /* with its stage: "across.tiles" */
    const char *setting; /* without: "tiles" */
    const char *launch;  /* the only one that it changes; NULL if it may change any */
    double share;        /* that launch's part of a call, by the cost model */
    int64_t usual, value;
} Departure;

typedef LIST(Departure) Departures;

typedef struct Point {
    Config config; /* every setting, defaults included */
    Departures departures;
} Point;

/* Only the settings that depart. */
Config departures_config(Context *ctx, Departures departures);

/* False if the configuration is not legal. */
bool space_point(Context *ctx, Space space, Config config, Point *point);

/* The configurations that differ from this one in a single setting. Some may not be legal. */
Configs space_neighbours(Context *ctx, Space space, Point point);

/* The points that depart in at most one launch, in a fixed order: the default, and then those with
 * fewest departures first. listing_next() gives false after the last. */
typedef struct Listing Listing;
Listing *listing_new(Context *ctx, Space space);
bool listing_next(Listing *listing, Point *point);

/* A recorded configuration under the names that the stages have now. It has every setting, in the
 * order in which they are chosen, so they are matched by place. Empty if they do not match. */
Config space_renamed(Context *ctx, Space space, Config recorded);

#endif
