/* Measurements in and out of a database: JSON Lines, other databases, and the T4 results format. */
#ifndef KILN_TUNE_EXCHANGE_H
#define KILN_TUNE_EXCHANGE_H

#include "tune/database.h"

/* Takes the text of an export a piece at a time, since the whole may be very large. */
typedef struct Writer {
    void (*write)(void *data, const char *text);
    void *data;
} Writer;

/* One measurement a line, sorted by their bytes. */
void export_lines(Context *ctx, Database *database, Filter filter, Writer writer);

/* One document in version 1.0.0 of the autotuning community's T4 results format. */
void export_t4(Context *ctx, Database *database, Filter filter, Writer writer);

/* Whether the path can be read only once. */
bool is_pipe(const char *path);

/* Whether the path names JSON Lines rather than a database: by its extension, or as a pipe. */
bool is_export(const char *path);

/* Adds an export's measurements; only those of `kernel`, unless that is NULL. Fails with the number
 * of any line that is not a measurement. */
void import_lines(Context *ctx, Database *database, const char *path, const char *kernel);

/* A database, or a temporary one with the contents of an export. */
Database *open_measurements(Context *ctx, const char *path);

/* A temporary database with the measurements that pass the filter, and all those of the export at
 * `path`, if there is one. Fails if a file there holds anything but an export in that format. */
Database *join_with_export(Context *ctx, Database *database, Filter filter, const char *path,
                           bool is_t4);

typedef struct Merged {
    int64_t added, present;
} Merged;

/* Adds all that some databases and exports hold to the database at `path`, which may be new. If any
 * of them is faulty, nothing changes. */
Merged merge_measurements(Context *ctx, const char *path, Names sources, Filter filter);

#endif
