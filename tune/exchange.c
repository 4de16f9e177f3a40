/* Export, import and merging. */
#include "tune/exchange.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/utf8.h"
#include "tune/sql.h"

/* A pass over measurements that holds one problem's in memory at a time. */
typedef struct Walk {
    Database *database;
    void (*visit)(Context *ctx, void *data, const Measurement *measurement);
    void *data;
    const Problem *problem;
} Walk;

static void walk_problem(Context *ctx, void *data)
{
    Walk *walk = data;
    Measurements measurements = database_read(ctx, walk->database, walk->problem, VIEW_ALL);
    EACH (measurement, measurements)
        walk->visit(ctx, walk->data, measurement);
}

static void walk_measurements(Context *ctx, Walk walk, Filter filter)
{
    Problems problems = database_problems(ctx, walk.database, filter);
    EACH (problem, problems) {
        walk.problem = problem;
        context_scoped(ctx, walk_problem, &walk);
    }
}

/* Releases the value. */
static const char *json_line(Context *ctx, json_t *value)
{
    char *text = json_dumps(value, MEASUREMENT_JSON_FLAGS);
    json_decref(value);
    if (!text)
        fail(ctx, NOWHERE, "out of memory");
    context_defer(ctx, free, text);
    return text;
}

static void add_line(Context *ctx, void *data, const Measurement *measurement)
{
    const char *line = json_line(ctx, measurement_json(ctx, measurement));
    sql_finish(ctx, data, sql_start(ctx, data, "INSERT INTO line VALUES (?)", "s", line));
}

void export_lines(Context *ctx, Database *database, Filter filter, Writer writer)
{
    /* SQLite sorts more than fits in memory. */
    Sql *sorter = sql_open(ctx, "", true);
    sql_script(ctx, sorter, "BEGIN; CREATE TABLE line (text)");
    walk_measurements(ctx, (Walk){database, add_line, sorter}, filter);
    sqlite3_stmt *row = sql_start(ctx, sorter, "SELECT text FROM line ORDER BY text", "");
    while (sql_next(ctx, sorter, row)) {
        writer.write(writer.data, (const char *)sqlite3_column_text(row, 0));
        writer.write(writer.data, "\n");
    }
}

static const char *const t4_invalidity[STATUS_COUNT] = {
    [STATUS_OK] = "correct",        [STATUS_BUILD_FAILED] = "compile", [STATUS_CRASHED] = "runtime",
    [STATUS_TIMED_OUT] = "timeout", [STATUS_WRONG] = "correctness",    [STATUS_REFUSED] = "runtime",
};

static json_t *t4_quantity(const char *name, double nanoseconds)
{
    return json_pack("{ss sf ss}", "name", name, "value", nanoseconds / 1e6, "unit", "ms");
}

/* T4 has no place for the kernel, device or size, so kiln's own record rides along. */
static json_t *t4_result(Context *ctx, const Measurement *measurement)
{
    bool passed = measurement->status == STATUS_OK;
    json_t *runtimes = json_array(), *quantities = json_array();
    if (passed) {
        json_array_append_new(runtimes, json_real(measurement->median / 1e6));
        json_array_append_new(quantities, t4_quantity("time", measurement->median));
        json_array_append_new(quantities, t4_quantity("spread", measurement->spread));
    }
    /* clang-format off */
    return json_pack("{ss so s{so} ss si so s[s] so}",
                     "timestamp", time_text(ctx, measurement->time),
                     "configuration", settings_json(ctx, measurement->config),
                     "times", "runtimes", runtimes,
                     "invalidity", t4_invalidity[measurement->status],
                     "correctness", passed,
                     "measurements", quantities,
                     "objectives", "time",
                     "kiln", measurement_json(ctx, measurement));
    /* clang-format on */
}

typedef struct T4Document {
    Writer writer;
    const char *separator;
} T4Document;

static void add_t4_result(Context *ctx, void *data, const Measurement *measurement)
{
    T4Document *document = data;
    document->writer.write(document->writer.data, document->separator);
    document->writer.write(document->writer.data, json_line(ctx, t4_result(ctx, measurement)));
    document->separator = ",\n";
}

void export_t4(Context *ctx, Database *database, Filter filter, Writer writer)
{
    writer.write(writer.data, "{\"schema_version\":\"1.0.0\",\"results\":[");
    T4Document document = {writer, "\n"};
    walk_measurements(ctx, (Walk){database, add_t4_result, &document}, filter);
    writer.write(writer.data, "\n]}\n");
}

bool is_pipe(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

bool is_export(const char *path)
{
    return file_has_extension(path, ".jsonl") || file_has_extension(path, ".json") || is_pipe(path);
}

enum { CONFLICT_MARKS = 7 };

typedef struct Import {
    Database *database;
    const char *kernel;
    FILE *file;
    char *line;
    size_t capacity, length;
} Import;

static void close_import(void *resource)
{
    Import *import = resource;
    free(import->line);
    fclose(import->file);
}

/* Parsing is most of the cost of a large export, and the lines that kiln wrote show their kernel
 * without it. */
static bool is_of_another_kernel(const Import *import)
{
    static const char start[] = "{\"version\":1,\"kernel\":\"";
    if (!import->kernel || !starts_with(import->line, start) ||
        strcmp(import->line + import->length - 2, "}\n") != 0)
        return false;
    const char *name = import->line + strlen(start);
    size_t length = strcspn(name, "\"");
    return length != strlen(import->kernel) || strncmp(name, import->kernel, length) != 0;
}

/* Any line may start with a byte-order mark, where files were joined. */
static bool is_blank(const Import *import)
{
    size_t mark = mark_length(import->line, import->length);
    return mark + strspn(import->line + mark, " \t\r\n") == import->length;
}

static void import_line(Context *ctx, void *data)
{
    Import *import = data;
    json_error_t error;
    size_t mark = mark_length(import->line, import->length);
    json_t *object =
        json_loadb(import->line + mark, import->length - mark, JSON_REJECT_DUPLICATES, &error);
    if (!object && strspn(import->line, "<=>|") >= CONFLICT_MARKS)
        fail(ctx, NOWHERE, "this marks a merge conflict; delete the marks and keep both sides");
    if (!object)
        fail(ctx, NOWHERE, "not a measurement in JSON: %s", error.text);
    json_owned(ctx, object);
    Measurement measurement = measurement_from_json(ctx, object);
    if (!import->kernel || same_text(import->kernel, measurement.problem.kernel))
        database_add(ctx, import->database, &measurement);
}

void import_lines(Context *ctx, Database *database, const char *path, const char *kernel)
{
    Import *import = NEW(ctx, Import);
    *import = (Import){database, kernel, fopen(path, "re")};
    if (!import->file)
        fail(ctx, NOWHERE, "cannot read %s: %s", path, strerror(errno));
    context_defer(ctx, close_import, import);
    database_begin(ctx, database);
    ssize_t length;
    for (long number = 1; (length = getline(&import->line, &import->capacity, import->file)) > 0;
         number++) {
        import->length = (size_t)length;
        size_t span = utf8_span(import->line, import->length);
        if (span < import->length)
            fail(ctx, NOWHERE, "%s:%ld:%zu: byte 0x%02X is not UTF-8 text; save the file as UTF-8",
                 path, number, span + 1, (unsigned char)import->line[span]);
        if (is_blank(import) || is_of_another_kernel(import))
            continue;
        if (!context_try_scoped(ctx, import_line, import))
            fail(ctx, NOWHERE, "%s:%ld: %s", path, number, ctx->error.message);
    }
    if (ferror(import->file))
        fail(ctx, NOWHERE, "cannot read %s: %s", path, strerror(errno));
    database_commit(ctx, database);
}

static Database *open_lines(Context *ctx, const char *path)
{
    Database *database = database_scratch(ctx);
    import_lines(ctx, database, path, NULL);
    return database;
}

Database *open_measurements(Context *ctx, const char *path)
{
    return is_export(path) ? open_lines(ctx, path) : database_open(ctx, path, OPEN_TO_READ);
}

typedef struct Merge {
    Database *into;
    const char *source;
    Merged merged;
} Merge;

static void merge_one(Context *ctx, void *data, const Measurement *measurement)
{
    Merge *merge = data;
    if (database_add(ctx, merge->into, measurement))
        merge->merged.added++;
    else
        merge->merged.present++;
}

static void merge_database(Context *ctx, Merge *merge, Database *source, Filter filter)
{
    database_begin(ctx, merge->into);
    walk_measurements(ctx, (Walk){source, merge_one, merge}, filter);
    database_commit(ctx, merge->into);
}

static void import_t4(Context *ctx, Database *database, const char *path)
{
    json_error_t error;
    json_t *document = json_owned(ctx, json_load_file(path, JSON_REJECT_DUPLICATES, &error));
    if (!document)
        fail(ctx, NOWHERE, "%s:%d: %s", path, error.line, error.text);
    json_t *results = json_object_get(document, "results"), *result;
    if (!json_is_array(results) || !json_object_get(document, "schema_version"))
        fail(ctx, NOWHERE, "it has no T4 results");
    size_t i;
    database_begin(ctx, database);
    json_array_foreach (results, i, result) {
        if (!json_object_get(result, "kiln"))
            fail(ctx, NOWHERE, "result %zu is not kiln's", i + 1);
        Measurement measurement = measurement_from_json(ctx, json_object_get(result, "kiln"));
        database_add(ctx, database, &measurement);
    }
    database_commit(ctx, database);
}

static void keep_t4(Context *ctx, void *merge)
{
    import_t4(ctx, ((Merge *)merge)->into, ((Merge *)merge)->source);
}

static void keep_lines(Context *ctx, void *merge)
{
    import_lines(ctx, ((Merge *)merge)->into, ((Merge *)merge)->source, NULL);
}

Database *join_with_export(Context *ctx, Database *database, Filter filter, const char *path,
                           bool is_t4)
{
    Merge merge = {database_scratch(ctx), path};
    struct stat status;
    bool has_contents = stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0;
    if (has_contents && !context_try(ctx, is_t4 ? keep_t4 : keep_lines, &merge))
        fail_with_note(ctx, NOWHERE, copy_string(ctx, ctx->error.message),
                       "-o %s would replace a file that is not an export in %s", path,
                       is_t4 ? "T4" : "JSON Lines");
    merge_database(ctx, &merge, database, filter);
    return merge.into;
}

/* What is imported may have any name. A pipe is not opened here, which would use it up. */
static bool is_sqlite_file(const char *path)
{
    static const char magic[] = "SQLite format 3";
    char start[sizeof magic] = "";
    FILE *file = is_export(path) ? NULL : fopen(path, "re");
    bool is_read = file && fread(start, sizeof start, 1, file) == 1;
    if (file)
        fclose(file);
    return is_read && memcmp(start, magic, sizeof magic) == 0;
}

static void gather_source(Context *ctx, void *data)
{
    Merge *merge = data;
    if (!is_sqlite_file(merge->source))
        import_lines(ctx, merge->into, merge->source, NULL);
    else
        merge_database(ctx, merge, database_open(ctx, merge->source, OPEN_TO_READ), (Filter){0});
}

Merged merge_measurements(Context *ctx, const char *path, Names sources, Filter filter)
{
    /* Gathered first, so that the database is not created, or locked, until all of them are read.
     */
    Merge gathered = {database_scratch(ctx)};
    EACH (source, sources) {
        gathered.source = *source;
        context_scoped(ctx, gather_source, &gathered);
    }
    Merge merge = {database_open(ctx, path, OPEN_OR_CREATE)};
    merge_database(ctx, &merge, gathered.into, filter);
    return merge.merged;
}
