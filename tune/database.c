/* Opening the database, and adding, finding and removing measurements. */
#include "tune/database.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "tune/schema.h"

/* Checking this much takes some tens of milliseconds. */
enum { QUICKLY_CHECKED_BYTES = 4 << 20 };

enum { MOST_LEADERS = 32 };

struct Database {
    Sql *sql;
};

/* A new file that could not even take the tables, as on a full disk, is not left behind. */
static void remove_if_empty(void *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 && status.st_size == 0)
        unlink(path);
}

static Database *database_of(Context *ctx, Sql *sql)
{
    Database *database = NEW(ctx, Database);
    database->sql = sql;
    return database;
}

Database *database_open(Context *ctx, const char *path, Opening opening)
{
    struct stat status = {0};
    if (stat(path, &status) != 0) {
        if (opening != OPEN_OR_CREATE || errno != ENOENT || !*path)
            fail(ctx, NOWHERE, "cannot open the database %s: %s", path, strerror(errno));
        context_defer(ctx, remove_if_empty, copy_string(ctx, path));
    } else if (!S_ISREG(status.st_mode) || status.st_size == 1) {
        /* SQLite would take a file of one byte for an empty database, and overwrite it. */
        fail(ctx, NOWHERE, "%s is not a tuning database", path);
    }
    Sql *sql = sql_open(ctx, path, opening == OPEN_OR_CREATE);
    int version = schema_version(ctx, sql);
    if (opening != OPEN_TO_LOOK_UP || status.st_size <= QUICKLY_CHECKED_BYTES)
        schema_check(ctx, sql);
    bool may_change = opening == OPEN_TO_CHANGE || opening == OPEN_OR_CREATE;
    if (may_change && sqlite3_db_readonly(sql->handle, "main"))
        fail(ctx, NOWHERE, "cannot write %s: the file is read-only", path);
    if (version < SCHEMA_VERSION) {
        sql = may_change ? sql : sql_copy(ctx, sql);
        schema_migrate(ctx, sql);
    }
    return database_of(ctx, sql);
}

Database *database_scratch(Context *ctx)
{
    Sql *sql = sql_open(ctx, "", true);
    schema_migrate(ctx, sql);
    return database_of(ctx, sql);
}

void database_begin(Context *ctx, Database *database)
{
    sql_script(ctx, database->sql, "BEGIN IMMEDIATE");
}

void database_commit(Context *ctx, Database *database)
{
    sql_script(ctx, database->sql, "COMMIT");
}

/* Each of the next three runs a query that takes the columns of one table's row. */
static int64_t ask_device(Context *ctx, Sql *sql, const char *query, const DeviceRecord *device)
{
    return sql_finish(ctx, sql,
                      sql_start(ctx, sql, query, "ssss", device->key, device->family, device->name,
                                device->properties));
}

static int64_t ask_problem(Context *ctx, Sql *sql, const char *query, const Problem *problem,
                           int64_t device)
{
    return sql_finish(ctx, sql,
                      sql_start(ctx, sql, query, "ssssisiss", problem->kernel, problem->bindings,
                                problem->target, problem->isa, device, problem->sizes,
                                (int64_t)problem->threads, problem->file, problem->export));
}

static int64_t ask_conditions(Context *ctx, Sql *sql, const char *query,
                              const Conditions *conditions)
{
    return sql_finish(ctx, sql,
                      sql_start(ctx, sql, query, "sssff", conditions->kiln, conditions->compiler,
                                conditions->driver, conditions->peak_bandwidth,
                                conditions->peak_compute));
}

static const char find_device[] =
    "SELECT id FROM device WHERE (key, family, name, properties) = (?, ?, ?, ?)";
static const char find_problem[] =
    "SELECT id FROM problem "
    "WHERE (kernel, bindings, target, isa, device, sizes, threads, file, export) = "
    "(?, ?, ?, ?, ?, ?, ?, ?, ?)";
static const char find_conditions[] =
    "SELECT id FROM conditions "
    "WHERE (kiln, compiler, driver, peak_gb_per_s, peak_gflop_per_s) = (?, ?, ?, ?, ?)";

/* 0 if there is none. */
static int64_t problem_id(Context *ctx, Sql *sql, const Problem *problem)
{
    int64_t device = ask_device(ctx, sql, find_device, &problem->device);
    return ask_problem(ctx, sql, find_problem, problem, device);
}

static int64_t enter_problem(Context *ctx, Sql *sql, const Problem *problem)
{
    int64_t id = problem_id(ctx, sql, problem);
    if (id)
        return id;
    ask_device(ctx, sql, "INSERT OR IGNORE INTO device VALUES (NULL, ?, ?, ?, ?)",
               &problem->device);
    ask_problem(ctx, sql, "INSERT INTO problem VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", problem,
                ask_device(ctx, sql, find_device, &problem->device));
    return sqlite3_last_insert_rowid(sql->handle);
}

static int64_t enter_conditions(Context *ctx, Sql *sql, const Conditions *conditions)
{
    int64_t id = ask_conditions(ctx, sql, find_conditions, conditions);
    if (id)
        return id;
    ask_conditions(ctx, sql, "INSERT INTO conditions VALUES (NULL, ?, ?, ?, ?, ?)", conditions);
    return sqlite3_last_insert_rowid(sql->handle);
}

bool database_add(Context *ctx, Database *database, const Measurement *measurement)
{
    Sql *sql = database->sql;
    int64_t problem = enter_problem(ctx, sql, &measurement->problem);
    int64_t conditions = enter_conditions(ctx, sql, &measurement->conditions);
    sqlite3_stmt *insert = sql_start(
        ctx, sql, "INSERT OR IGNORE INTO measurement VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
        "isiiififiisiff", problem, measurement->config, (int64_t)measurement->code,
        measurement->time, (int64_t)measurement->stage, measurement->median, conditions,
        measurement->spread, (int64_t)measurement->samples, (int64_t)measurement->status,
        measurement->reason, (int64_t)measurement->is_default, measurement->bytes,
        measurement->flops);
    sql_finish(ctx, sql, insert);
    return sqlite3_changes(sql->handle) > 0;
}

void database_reconfigure(Context *ctx, Database *database, const Measurement *measurement,
                          const char *config)
{
    Sql *sql = database->sql;
    const char *query = "UPDATE OR REPLACE measurement SET config = ? "
                        "WHERE (problem, config, code) = (?, ?, ?)";
    sql_finish(ctx, sql,
               sql_start(ctx, sql, query, "sisi", config,
                         problem_id(ctx, sql, &measurement->problem), measurement->config,
                         (int64_t)measurement->code));
}

static Problem problem_of_row(Context *ctx, sqlite3_stmt *row)
{
    return (Problem){
        .kernel = sql_text(ctx, row, 0),
        .bindings = sql_text(ctx, row, 1),
        .target = sql_text(ctx, row, 2),
        .isa = sql_text(ctx, row, 3),
        .device = {sql_text(ctx, row, 4), sql_text(ctx, row, 5), sql_text(ctx, row, 6),
                   sql_text(ctx, row, 7)},
        .sizes = sql_text(ctx, row, 8),
        .threads = sqlite3_column_int(row, 9),
        .file = sql_text(ctx, row, 10),
        .export = sql_text(ctx, row, 11),
    };
}

#define SELECT_PROBLEMS(condition)                                                          \
    "SELECT kernel, bindings, target, isa, key, family, name, properties, sizes, threads, " \
    "file, export FROM problem JOIN device ON device.id = problem.device "                  \
    "WHERE " condition " AND (?2 IS NULL OR bindings = ?2) "                                \
    "AND (?3 IS NULL OR key = ?3 OR instr(lower(name), lower(?3))) "                        \
    "ORDER BY kernel, bindings, file, export, target, isa, family, key, name, properties, " \
    "length(sizes), sizes, threads"

Problems database_problems(Context *ctx, Database *database, Filter filter)
{
    /* Two texts, so that SQLite can look a kernel up in the index. */
    const char *query = filter.kernel ? SELECT_PROBLEMS("kernel = ?1") : SELECT_PROBLEMS("1");
    sqlite3_stmt *row =
        sql_start(ctx, database->sql, query, "sss", filter.kernel, filter.bindings, filter.device);
    Problems problems = {0};
    while (sql_next(ctx, database->sql, row))
        PUSH(ctx, problems, problem_of_row(ctx, row));
    return problems;
}

/* Ties in time are broken by content, so that the order of merging never matters. */
#define HAS_LATER(condition)                                                             \
    "EXISTS (SELECT 1 FROM measurement AS later "                                        \
    "WHERE later.problem = m.problem AND later.config = m.config AND " condition " AND " \
    "(later.time, later.stage, later.median_ns) > (m.time, m.stage, m.median_ns))"
#define IS_SUPERSEDED HAS_LATER("later.code = m.code")

static const char select_measurements[] =
    "SELECT config, code, time, stage, status, reason, median_ns, spread_ns, samples, is_default, "
    "bytes, flops, kiln, compiler, driver, peak_gb_per_s, peak_gflop_per_s "
    "FROM measurement AS m CROSS JOIN conditions ON conditions.id = m.conditions "
    "WHERE problem = ?1 AND (NOT ?2 OR NOT " IS_SUPERSEDED ") "
    "ORDER BY config, code, time, stage, median_ns";

static Measurement measurement_of_row(Context *ctx, sqlite3_stmt *row, const Problem *problem)
{
    return (Measurement){
        .problem = *problem,
        .config = sql_text(ctx, row, 0),
        .code = (uint64_t)sqlite3_column_int64(row, 1),
        .time = sqlite3_column_int64(row, 2),
        .stage = (Stage)sqlite3_column_int(row, 3),
        .status = (Status)sqlite3_column_int(row, 4),
        .reason = sql_text(ctx, row, 5),
        .median = sqlite3_column_double(row, 6),
        .spread = sqlite3_column_double(row, 7),
        .samples = sqlite3_column_int(row, 8),
        .is_default = sqlite3_column_int(row, 9),
        .bytes = sqlite3_column_double(row, 10),
        .flops = sqlite3_column_double(row, 11),
        .conditions = {sql_text(ctx, row, 12), sql_text(ctx, row, 13), sql_text(ctx, row, 14),
                       sqlite3_column_double(row, 15), sqlite3_column_double(row, 16)},
    };
}

Measurements database_read(Context *ctx, Database *database, const Problem *problem, View view)
{
    Sql *sql = database->sql;
    sqlite3_stmt *row = sql_start(ctx, sql, select_measurements, "ii",
                                  problem_id(ctx, sql, problem), (int64_t)(view == VIEW_STANDING));
    Measurements measurements = {0};
    while (sql_next(ctx, sql, row)) {
        Measurement measurement = measurement_of_row(ctx, row, problem);
        if ((unsigned)measurement.stage >= STAGE_COUNT ||
            (unsigned)measurement.status >= STATUS_COUNT ||
            (measurement.status == STATUS_OK && !(measurement.median > 0)))
            fail(ctx, NOWHERE, "%s is damaged: a measurement of %s makes no sense", sql->path,
                 problem->kernel);
        PUSH(ctx, measurements, measurement);
    }
    return measurements;
}

/* Keeps the list in order of time a call, and no longer than `most`. */
static void rank_leader(Context *ctx, Ranking *list, int most, Leader leader)
{
    if (list->count == most && leader.median > list->items[most - 1].median)
        return;
    leader.config = copy_string(ctx, leader.config);
    if (list->count < most)
        PUSH(ctx, *list, leader);
    int place = list->count - 1;
    for (; place > 0 && list->items[place - 1].median >= leader.median; place--)
        list->items[place] = list->items[place - 1];
    list->items[place] = leader;
}

Leaders database_leaders(Context *ctx, Database *database, const Problem *problem)
{
    /* The table's own order, backwards: the first row of a configuration and code is what stands.
     */
    const char *query = "SELECT config, code, time, stage, median_ns, is_default FROM measurement "
                        "WHERE problem = ? "
                        "ORDER BY config DESC, code DESC, time DESC, stage DESC, median_ns DESC";
    Sql *sql = database->sql;
    sqlite3_stmt *row = sql_start(ctx, sql, query, "i", problem_id(ctx, sql, problem));
    Leaders leaders = {0};
    Text config = {ctx};
    Leader seen = {0};
    bool is_counted = false;
    while (sql_next(ctx, sql, row)) {
        const char *text = (const char *)sqlite3_column_text(row, 0);
        uint64_t code = (uint64_t)sqlite3_column_int64(row, 1);
        bool is_same_config = same_text(text, seen.config);
        if (!text || (is_same_config && code == seen.code))
            continue;
        config.length = 0;
        text_add(&config, text);
        seen.config = text_string(&config);
        seen.code = code;
        seen.time = sqlite3_column_int64(row, 2);
        seen.stage = (Stage)sqlite3_column_int(row, 3);
        seen.median = sqlite3_column_double(row, 4);
        seen.is_default = sqlite3_column_int(row, 5);
        is_counted &= is_same_config;
        if (!(seen.median > 0))
            continue;
        leaders.timed += !is_counted;
        is_counted = true;
        rank_leader(ctx, &leaders.fastest, MOST_LEADERS, seen);
        if (seen.stage == STAGE_WINNER)
            rank_leader(ctx, &leaders.winners, INT_MAX, seen);
    }
    return leaders;
}

int64_t database_last_edit(Context *ctx, Database *database, const Problem *problem)
{
    const char *query =
        "WITH latest AS (SELECT code, time FROM measurement WHERE problem = ?1 AND is_default "
        "ORDER BY time DESC, code LIMIT 1) "
        "SELECT coalesce(max(m.time), -1) FROM measurement AS m, latest "
        "WHERE problem = ?1 AND is_default AND m.code != latest.code AND m.time < latest.time";
    Sql *sql = database->sql;
    if (!*problem->file)
        return -1;
    return sql_finish(ctx, sql, sql_start(ctx, sql, query, "i", problem_id(ctx, sql, problem)));
}

int64_t database_prune(Context *ctx, Database *database, Filter filter)
{
    Sql *sql = database->sql;
    /* Where the file is unknown, other code may be another kernel's and not an earlier version. */
    const char *query =
        "DELETE FROM measurement AS m WHERE problem = ?1 AND (time <= ?3 OR " HAS_LATER(
            "(?2 OR later.code = m.code)") ")";
    int64_t removed = 0;
    database_begin(ctx, database);
    Problems problems = database_problems(ctx, database, filter);
    EACH (problem, problems) {
        sql_finish(ctx, sql,
                   sql_start(ctx, sql, query, "iii", problem_id(ctx, sql, problem),
                             (int64_t)(*problem->file != '\0'),
                             database_last_edit(ctx, database, problem)));
        removed += sqlite3_changes(sql->handle);
    }
    database_commit(ctx, database);
    if (removed)
        sql_script(ctx, sql, "VACUUM");
    return removed;
}

int64_t database_drop(Context *ctx, Database *database, Problems problems)
{
    Sql *sql = database->sql;
    int64_t removed = 0;
    database_begin(ctx, database);
    EACH (problem, problems) {
        int64_t id = problem_id(ctx, sql, problem);
        sql_finish(ctx, sql,
                   sql_start(ctx, sql, "DELETE FROM measurement WHERE problem = ?", "i", id));
        removed += sqlite3_changes(sql->handle);
        sql_finish(ctx, sql, sql_start(ctx, sql, "DELETE FROM problem WHERE id = ?", "i", id));
    }
    sql_script(ctx, sql, "DELETE FROM device WHERE id NOT IN (SELECT device FROM problem)");
    database_commit(ctx, database);
    if (removed)
        sql_script(ctx, sql, "VACUUM");
    return removed;
}
