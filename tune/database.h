/* The tuning database: one SQLite file that keeps every measurement. */
#ifndef KILN_TUNE_DATABASE_H
#define KILN_TUNE_DATABASE_H

#include "tune/measurement.h"

#define DEFAULT_DATABASE "kiln.db"

typedef struct Database Database;

typedef enum Opening {
    OPEN_TO_LOOK_UP, /* as the next, but a large file is not checked from end to end */
    OPEN_TO_READ,
    OPEN_TO_CHANGE,
    OPEN_OR_CREATE
} Opening;

/* Open until the context ends. Fails, and leaves the file alone, if it is not kiln's, is damaged or
 * has a newer schema. An older schema is brought up to date: in the file only if that may change.
 */
Database *database_open(Context *ctx, const char *path, Opening opening);

/* An empty one that leaves no file. */
Database *database_scratch(Context *ctx);

/* Measurements are added between these two, all or none. One that is there already is skipped, and
 * gives false. */
void database_begin(Context *ctx, Database *database);
bool database_add(Context *ctx, Database *database, const Measurement *measurement);
void database_commit(Context *ctx, Database *database);

/* Gives the measurements of that one's configuration and code another text for the configuration.
 */
void database_reconfigure(Context *ctx, Database *database, const Measurement *measurement,
                          const char *config);

/* Each of these that is not NULL must match. `device` is a key, or part of a name in any case. */
typedef struct Filter {
    const char *kernel, *bindings, *device;
} Filter;

typedef LIST(Problem) Problems;

/* Those that have measurements, in an order that depends only on what they are. */
Problems database_problems(Context *ctx, Database *database, Filter filter);

/* A measurement stands until the same code is measured again at the same problem. */
typedef enum View { VIEW_ALL, VIEW_STANDING } View;

/* By configuration, code and time. */
Measurements database_read(Context *ctx, Database *database, const Problem *problem, View view);

/* Only what ranking needs, so that a million measurements are sifted in a fraction of a second. */
typedef struct Leader {
    const char *config;
    uint64_t code;
    int64_t time;
    Stage stage;
    double median;
    bool is_default;
} Leader;

typedef LIST(Leader) Ranking;

/* The best measurements that stand, fastest first. */
typedef struct Leaders {
    Ranking winners; /* several if separate races were merged */
    Ranking fastest; /* a few dozen at most */
    int timed;       /* configurations */
} Leaders;

Leaders database_leaders(Context *ctx, Database *database, const Problem *problem);

/* When the default was last timed with other code than its latest, so that what was measured up to
 * then is stale. -1 if it never was, or if the kernel's file is unknown. */
int64_t database_last_edit(Context *ctx, Database *database, const Problem *problem);

/* Keeps only the latest measurement of each configuration since that edit, or of each version of
 * its code if the kernel's file is unknown. Gives the number removed. */
int64_t database_prune(Context *ctx, Database *database, Filter filter);

/* Removes the problems, with all their measurements or with none. Gives the number of those. */
int64_t database_drop(Context *ctx, Database *database, Problems problems);

#endif
