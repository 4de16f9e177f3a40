/* The search for a task's fastest variant. */
#ifndef KILN_TUNE_SEARCH_H
#define KILN_TUNE_SEARCH_H

#include "tune/database.h"
#include "tune/field.h"

/* The budget of one task, in seconds, if the user sets none. */
enum { DEFAULT_BUDGET = 11 };

typedef struct Progress {
    int total;         /* variants in this shard */
    bool has_more;     /* than those, which the search had no time to list */
    int timed, failed; /* by this run */
    int known;         /* timed by an earlier run, with the same code and tools */
    double fastest;    /* nanoseconds; 0 until one has passed */
    const char *activity;
    char first_failure[1024]; /* its configuration and reason */
    char mishap[1024];        /* the first fault of a runner's that no variant was blamed for */
    char changes[1024]; /* the winner's settings that are not the default's, the chief one first */
} Progress;

typedef struct Search {
    Database *database;
    double budget; /* seconds */
    Config pinned; /* unless empty, the one variant to try, against the default and the winners */
    Shard shard;

    void (*show)(void *data, const Task *task, const Progress *progress); /* or NULL */
    void *data;
} Search;

/* Goes on from what the database holds, and commits each measurement as it is made. Whatever the
 * budget, it tries one new variant, and goes on until one has passed or a few have failed. */
Progress search_run(Context *ctx, const Task *task, const Search *search);

#endif
