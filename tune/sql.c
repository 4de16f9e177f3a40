/* A thin layer over SQLite. */
#include "tune/sql.h"

#include <stdarg.h>
#include <string.h>

/* Long enough for another process to merge a fleet's results. */
enum { LOCK_WAIT_MILLISECONDS = 300000 };

static _Noreturn void fail_sql(Context *ctx, Sql *sql)
{
    const char *path = *sql->path ? sql->path : "a temporary database";
    int cause = sqlite3_system_errno(sql->handle);
    switch (sqlite3_errcode(sql->handle)) {
    case SQLITE_NOTADB:
        fail(ctx, NOWHERE, "%s is not a tuning database", path);
    case SQLITE_CORRUPT:
        fail(ctx, NOWHERE, "%s is damaged: %s", path, sqlite3_errmsg(sql->handle));
    case SQLITE_FULL:
        fail(ctx, NOWHERE, "cannot write %s: the disk is full", path);
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
        if (cause)
            fail(ctx, NOWHERE, "%s: %s: %s", path, sqlite3_errmsg(sql->handle), strerror(cause));
        break;
    default:
        break;
    }
    fail(ctx, NOWHERE, "%s: %s", path, sqlite3_errmsg(sql->handle));
}

static void close_sql(void *resource)
{
    Sql *sql = resource;
    sqlite3_stmt *statement;
    while (sql->handle && (statement = sqlite3_next_stmt(sql->handle, NULL)))
        sqlite3_finalize(statement);
    sqlite3_close(sql->handle);
}

Sql *sql_open(Context *ctx, const char *path, bool may_create)
{
    Sql *sql = NEW(ctx, Sql);
    *sql = (Sql){ctx, path};
    context_defer(ctx, close_sql, sql);
    /* Otherwise ":memory:" and "file:..." would not be file names. */
    const char *literal = *path && *path != '/' ? format_text(ctx, "./%s", path) : path;
    /* A reader too must be able to write, to undo the transaction of a writer that was killed. */
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (may_create ? SQLITE_OPEN_CREATE : 0);
    if (sqlite3_open_v2(literal, &sql->handle, flags, NULL) != SQLITE_OK)
        fail_sql(ctx, sql);
    sqlite3_busy_timeout(sql->handle, LOCK_WAIT_MILLISECONDS);
    return sql;
}

Sql *sql_copy(Context *ctx, Sql *sql)
{
    Sql *copy = sql_open(ctx, "", true);
    sqlite3_backup *backup = sqlite3_backup_init(copy->handle, "main", sql->handle, "main");
    if (backup)
        sqlite3_backup_step(backup, -1);
    if (!backup || sqlite3_backup_finish(backup) != SQLITE_OK)
        fail_sql(ctx, copy);
    return copy;
}

void sql_script(Context *ctx, Sql *sql, const char *script)
{
    if (sqlite3_exec(sql->handle, script, NULL, NULL, NULL) != SQLITE_OK)
        fail_sql(ctx, sql);
}

sqlite3_stmt *sql_start(Context *ctx, Sql *sql, const char *query, const char *types, ...)
{
    sqlite3_stmt *statement = map_get(&sql->statements, query);
    if (!statement) {
        if (sqlite3_prepare_v2(sql->handle, query, -1, &statement, NULL) != SQLITE_OK)
            fail_sql(ctx, sql);
        map_put(sql->owner, &sql->statements, query, statement);
    }
    sqlite3_reset(statement);
    va_list values;
    va_start(values, types);
    for (int i = 0; types[i]; i++) {
        if (types[i] == 'i')
            sqlite3_bind_int64(statement, i + 1, va_arg(values, int64_t));
        else if (types[i] == 'f')
            sqlite3_bind_double(statement, i + 1, va_arg(values, double));
        else
            sqlite3_bind_text(statement, i + 1, va_arg(values, const char *), -1, SQLITE_STATIC);
    }
    va_end(values);
    return statement;
}

bool sql_next(Context *ctx, Sql *sql, sqlite3_stmt *statement)
{
    int result = sqlite3_step(statement);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        fail_sql(ctx, sql);
    return result == SQLITE_ROW;
}

int64_t sql_finish(Context *ctx, Sql *sql, sqlite3_stmt *statement)
{
    int64_t value = 0;
    while (sql_next(ctx, sql, statement))
        value = sqlite3_column_int64(statement, 0);
    return value;
}

const char *sql_text(Context *ctx, sqlite3_stmt *statement, int column)
{
    const char *text = (const char *)sqlite3_column_text(statement, column);
    return text ? copy_string(ctx, text) : "";
}
