/* Tuning records for tests. */
#include "records.h"

#include <string.h>

#include "tune/measurement.h"

static const char *or_else(const char *text, const char *fallback)
{
    return text ? text : fallback;
}

const char *record_line(Record record)
{
    Context *ctx = test_context();
    const char *key = or_else(record.key, "MadeUp/1/1"), *target = or_else(record.target, "c");
    const char *median = record.status ? "null" : format_text(ctx, "%.1f", record.median);
    return format_text(
        ctx,
        "{\"version\":1,\"kernel\":\"%s\",\"bindings\":\"%s\",\"target\":\"%s\",\"isa\":\"%s\","
        "\"device\":{\"name\":\"%s\",\"key\":\"%s\",\"family\":\"%.*s\",\"properties\":{}},"
        "\"sizes\":%s,\"threads\":%d,%s\"config\":\"%s\",\"default\":%s,"
        "\"time\":\"2026-01-01T00:00:%02d.000Z\",\"code\":\"%s\",\"stage\":\"%s\",\"status\":\"%"
        "s\","
        "\"reason\":\"%s\",\"median_ns\":%s,\"spread_ns\":%s,\"samples\":9,\"bytes\":8000.0,"
        "\"flops\":1000.0,\"peak_gb_per_s\":100.0,\"peak_gflop_per_s\":50.0,\"compiler\":\"cc 1\","
        "\"driver\":\"\",\"kiln\":\"0.1.0\"}\n",
        or_else(record.kernel, "neg"), or_else(record.bindings, "T=f32"), target,
        or_else(record.isa, same_text(target, "c") ? "portable" : ""), or_else(record.name, key),
        key, (int)(strrchr(key, '/') - key), key, or_else(record.sizes, "{\"N\":1000}"),
        record.threads ? record.threads : 1,
        record.file ? format_text(ctx, "\"file\":\"%s\",", record.file) : "", record.config,
        record.is_default ? "true" : "false", record.second,
        or_else(record.code, "0123456789abcdef"), or_else(record.stage, "search"),
        or_else(record.status, "ok"), or_else(record.reason, ""), median,
        record.status ? "null" : "1.5");
}

void put_records(const char *path, const Record *records)
{
    Text text = {test_context()};
    for (; records->config; records++)
        text_add(&text, record_line(*records));
    put_file(path, text_string(&text));
}

static json_t *kept(json_t *value)
{
    return json_owned(test_context(), value);
}

json_t *parse_json(const char *text)
{
    json_error_t error;
    json_t *value = json_loads(text, 0, &error);
    if (!value)
        fail_test("not JSON (%s): %s", error.text, text);
    return kept(value);
}

json_t *exported_records(const char *database)
{
    json_t *records = kept(json_array());
    const char *line = output_of(KILN("db", "export", "--db", database));
    for (const char *end; (end = strchr(line, '\n')); line = end + 1)
        json_array_append(records,
                          parse_json(copy_text(test_context(), line, (size_t)(end - line))));
    return records;
}

const char *text_at(json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    if (!text)
        fail_test("there is no text under '%s'", key);
    return text;
}

double number_at(json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    if (!json_is_number(value))
        fail_test("there is no number under '%s'", key);
    return json_number_value(value);
}

json_t *records_where(json_t *records, const char *key, const char *text)
{
    json_t *found = kept(json_array()), *record;
    size_t i;
    json_array_foreach (records, i, record)
        if (same_text(text_at(record, key), text))
            json_array_append(found, record);
    return found;
}

int count_distinct(json_t *records, const char *key)
{
    json_t *seen = kept(json_object()), *record;
    size_t i;
    json_array_foreach (records, i, record)
        json_object_set_new(seen, text_at(record, key), json_true());
    return (int)json_object_size(seen);
}

json_t *first_result(Captured captured)
{
    return json_array_get(parse_json(output_of(captured)), 0);
}
