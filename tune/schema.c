/* The database's tables and their migrations. docs/tuning.md explains each column. */
#include "tune/schema.h"

#include <string.h>

enum { APPLICATION_ID = 0x6b696c6e }; /* "kiln" */

/* Step i takes version i to version i + 1, and a new file goes through them all. A step that has
 * been released never changes: add another, raise SCHEMA_VERSION, and teach measurement_from_json()
 * to fill in what older exports lack. */
static const char *const migrations[] = {
    "CREATE TABLE device (\n"
    "    id INTEGER PRIMARY KEY,\n"
    "    key TEXT NOT NULL,\n"
    "    family TEXT NOT NULL,\n"
    "    name TEXT NOT NULL,\n"
    "    properties TEXT NOT NULL,\n"
    "    UNIQUE (key, family, name, properties));\n"
    "CREATE TABLE problem (\n"
    "    id INTEGER PRIMARY KEY,\n"
    "    kernel TEXT NOT NULL,\n"
    "    bindings TEXT NOT NULL,\n"
    "    target TEXT NOT NULL,\n"
    "    isa TEXT NOT NULL,\n"
    "    device INTEGER NOT NULL REFERENCES device,\n"
    "    sizes TEXT NOT NULL,\n"
    "    threads INTEGER NOT NULL,\n"
    "    UNIQUE (kernel, bindings, target, isa, device, sizes, threads));\n"
    "CREATE TABLE conditions (\n"
    "    id INTEGER PRIMARY KEY,\n"
    "    kiln TEXT NOT NULL,\n"
    "    compiler TEXT NOT NULL,\n"
    "    driver TEXT NOT NULL,\n"
    "    peak_gb_per_s REAL NOT NULL,\n"
    "    peak_gflop_per_s REAL NOT NULL,\n"
    "    UNIQUE (kiln, compiler, driver, peak_gb_per_s, peak_gflop_per_s));\n"
    "CREATE TABLE measurement (\n"
    "    problem INTEGER NOT NULL REFERENCES problem,\n"
    "    config TEXT NOT NULL,\n"
    "    code INTEGER NOT NULL,\n"
    "    time INTEGER NOT NULL, -- milliseconds since 1970\n"
    "    stage INTEGER NOT NULL, -- search, final, winner\n"
    "    median_ns REAL NOT NULL, -- 0 for a failure\n"
    "    conditions INTEGER NOT NULL REFERENCES conditions,\n"
    "    spread_ns REAL NOT NULL,\n"
    "    samples INTEGER NOT NULL,\n"
    "    status INTEGER NOT NULL, -- ok, build_failed, crashed, timed_out, wrong_answer, refused\n"
    "    reason TEXT NOT NULL,\n"
    "    is_default INTEGER NOT NULL,\n"
    "    bytes REAL NOT NULL,\n"
    "    flops REAL NOT NULL,\n"
    "    PRIMARY KEY (problem, config, code, time, stage, median_ns, conditions)) WITHOUT ROWID;",

    /* SQLite cannot alter a UNIQUE constraint, so the table is made again, with the same ids. */
    "CREATE TEMP TABLE old_problem AS SELECT * FROM problem;\n"
    "DROP TABLE problem;\n"
    "CREATE TABLE problem (\n"
    "    id INTEGER PRIMARY KEY,\n"
    "    kernel TEXT NOT NULL,\n"
    "    bindings TEXT NOT NULL,\n"
    "    target TEXT NOT NULL,\n"
    "    isa TEXT NOT NULL,\n"
    "    device INTEGER NOT NULL REFERENCES device,\n"
    "    sizes TEXT NOT NULL,\n"
    "    threads INTEGER NOT NULL,\n"
    "    file TEXT NOT NULL,\n"
    "    export TEXT NOT NULL,\n"
    "    UNIQUE (kernel, bindings, target, isa, device, sizes, threads, file, export));\n"
    "INSERT INTO problem SELECT *, '', '' FROM old_problem;\n"
    "DROP TABLE old_problem;",
};

_Static_assert(COUNT_OF(migrations) == SCHEMA_VERSION, "each version needs its step");

int schema_version(Context *ctx, Sql *sql)
{
    /* One statement, because another process may be creating the file. */
    sqlite3_stmt *row = sql_start(ctx, sql,
                                  "SELECT user_version, application_id, "
                                  "(SELECT count(*) FROM sqlite_master) "
                                  "FROM pragma_user_version, pragma_application_id",
                                  "");
    sql_next(ctx, sql, row);
    int version = sqlite3_column_int(row, 0), application = sqlite3_column_int(row, 1);
    bool is_empty = version == 0 && application == 0 && sqlite3_column_int(row, 2) == 0;
    sqlite3_reset(row);
    if (!is_empty && (application != APPLICATION_ID || version < 1))
        fail(ctx, NOWHERE, "%s is an SQLite file, but not a tuning database", sql->path);
    if (version > SCHEMA_VERSION)
        fail(ctx, NOWHERE, "%s has schema version %d, newer than this kiln's (%d); upgrade kiln",
             sql->path, version, SCHEMA_VERSION);
    return version;
}

void schema_check(Context *ctx, Sql *sql)
{
    sqlite3_stmt *row = sql_start(ctx, sql, "PRAGMA quick_check(1)", "");
    sql_next(ctx, sql, row);
    const char *verdict = sql_text(ctx, row, 0);
    sqlite3_reset(row);
    const char *last_line = strrchr(verdict, '\n');
    if (!same_text(verdict, "ok"))
        fail(ctx, NOWHERE, "%s is damaged: %s", sql->path, last_line ? last_line + 1 : verdict);
}

void schema_migrate(Context *ctx, Sql *sql)
{
    sql_script(ctx, sql, "BEGIN IMMEDIATE");
    /* Asked under the lock, because another process may have got here first. */
    for (int version = schema_version(ctx, sql); version < SCHEMA_VERSION; version++)
        sql_script(ctx, sql, migrations[version]);
    sql_script(ctx, sql,
               format_text(ctx, "PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
                           APPLICATION_ID, SCHEMA_VERSION));
}
