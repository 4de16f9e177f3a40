/* A thin layer over SQLite: statements prepared once, and errors that name the file. */
#ifndef KILN_TUNE_SQL_H
#define KILN_TUNE_SQL_H

#include <sqlite3.h>

#include "base/map.h"

typedef struct Sql {
    Context *owner;
    const char *path; /* "" for a temporary database */
    sqlite3 *handle;
    Map statements; /* by the address of their text */
} Sql;

/* It closes with the context, undoing what was not committed. */
Sql *sql_open(Context *ctx, const char *path, bool may_create);

/* A temporary database with the same contents. */
Sql *sql_copy(Context *ctx, Sql *sql);

void sql_script(Context *ctx, Sql *sql, const char *script);

/* `query` must be a constant. `types` has a letter for each parameter: i for int64_t, f for double
 * and s for a text, which may be NULL and must last while the statement runs. */
sqlite3_stmt *sql_start(Context *ctx, Sql *sql, const char *query, const char *types, ...);

/* Moves to the next row; false, with the file unlocked, once there is none. */
bool sql_next(Context *ctx, Sql *sql, sqlite3_stmt *statement);

/* Runs a statement to its end, and gives the first column of its last row, or 0. */
int64_t sql_finish(Context *ctx, Sql *sql, sqlite3_stmt *statement);

/* A copy, and never NULL. */
const char *sql_text(Context *ctx, sqlite3_stmt *statement, int column);

#endif
