/* A measurement to and from JSON. */
#include "tune/measurement.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/system.h"
#include "base/text.h"

const char *const stage_names[STAGE_COUNT] = {"search", "final", "winner"};
const char *const status_names[STATUS_COUNT] = {"ok",        "build_failed", "crashed",
                                                "timed_out", "wrong_answer", "refused"};

static int compare_settings(const void *a, const void *b)
{
    return strcmp(((const Setting *)a)->name, ((const Setting *)b)->name);
}

const char *settings_text(Context *ctx, Config settings)
{
    settings.items = duplicate(ctx, settings.items, (size_t)settings.count * sizeof(Setting));
    SORT(settings, compare_settings);
    return settings.count ? config_text(ctx, settings) : "";
}

json_t *settings_json(Context *ctx, const char *text)
{
    return config_json(config_parse(ctx, text));
}

double round_digits(double number, int digits)
{
    char text[40];
    snprintf(text, sizeof text, "%.*g", digits, number);
    return strtod(text, NULL);
}

const char *time_text(Context *ctx, int64_t time)
{
    time_t seconds = time / 1000;
    struct tm parts = {0};
    char text[40];
    gmtime_r(&seconds, &parts);
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
    return format_text(ctx, "%s.%03dZ", text, (int)(time % 1000));
}

json_t *problem_json(Context *ctx, const Problem *problem)
{
    const DeviceRecord *device = &problem->device;
    /* clang-format off */
    json_t *object = json_pack(
        "{ss ss ss ss s{ss ss ss so} so si}",
        "kernel", problem->kernel,
        "bindings", problem->bindings,
        "target", problem->target,
        "isa", problem->isa,
        "device", "name", device->name, "key", device->key, "family", device->family,
                  "properties", settings_json(ctx, device->properties),
        "sizes", settings_json(ctx, problem->sizes),
        "threads", problem->threads);
    /* clang-format on */
    if (!object)
        fail(ctx, NOWHERE, "a record of %s holds text that is not UTF-8", problem->kernel);
    if (*problem->file)
        json_object_set_new(object, "file", json_text(ctx, problem->file));
    if (*problem->export)
        json_object_set_new(object, "export", json_text(ctx, problem->export));
    return object;
}

json_t *measurement_json(Context *ctx, const Measurement *measurement)
{
    const Conditions *conditions = &measurement->conditions;
    bool passed = measurement->status == STATUS_OK;
    /* The order of the fields is the order in which an export is sorted. */
    json_t *object = json_pack("{si}", "version", FORMAT_VERSION);
    json_object_update_new(object, problem_json(ctx, &measurement->problem));
    /* clang-format off */
    json_t *rest = json_pack(
        "{ss sb ss ss ss ss ss so so si sf sf sf sf ss ss ss}",
        "config", measurement->config,
        "default", measurement->is_default,
        "time", time_text(ctx, measurement->time),
        "code", format_text(ctx, "%016" PRIx64, measurement->code),
        "stage", stage_names[measurement->stage],
        "status", status_names[measurement->status],
        "reason", measurement->reason,
        "median_ns", passed ? json_real(measurement->median) : json_null(),
        "spread_ns", passed ? json_real(measurement->spread) : json_null(),
        "samples", measurement->samples,
        "bytes", measurement->bytes,
        "flops", measurement->flops,
        "peak_gb_per_s", conditions->peak_bandwidth,
        "peak_gflop_per_s", conditions->peak_compute,
        "compiler", conditions->compiler,
        "driver", conditions->driver,
        "kiln", conditions->kiln);
    /* clang-format on */
    if (json_object_update_new(object, rest) != 0) {
        json_decref(object);
        fail(ctx, NOWHERE, "a record of %s holds text that is not UTF-8",
             measurement->problem.kernel);
    }
    return object;
}

static const char *text_field(Context *ctx, json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    if (!text)
        fail(ctx, NOWHERE, "\"%s\" is missing or is not a string", name);
    return text;
}

/* Empty if it is left out. */
static const char *optional_text_field(Context *ctx, json_t *object, const char *name)
{
    return json_object_get(object, name) ? text_field(ctx, object, name) : "";
}

/* Rounded as an export rounds it, so that importing the export finds the same measurement. */
static double number_field(Context *ctx, json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    if (!json_is_number(value) || json_number_value(value) < 0 || json_number_value(value) > 1e30)
        fail(ctx, NOWHERE, "\"%s\" is missing or is not a number from 0 to 1e30", name);
    return round_digits(json_number_value(value), 15);
}

static int count_field(Context *ctx, json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    json_int_t count = json_integer_value(value);
    if (!json_is_integer(value) || count < 0 || count > INT32_MAX)
        fail(ctx, NOWHERE, "\"%s\" is missing or is not a count", name);
    return (int)count;
}

/* False if it is left out. */
static bool flag_field(Context *ctx, json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    if (value && !json_is_boolean(value))
        fail(ctx, NOWHERE, "\"%s\" must be true or false", name);
    return json_is_true(value);
}

static int choice_field(Context *ctx, json_t *object, const char *name, const char *const *choices,
                        int count)
{
    const char *text = text_field(ctx, object, name);
    for (int i = 0; i < count; i++)
        if (same_text(text, choices[i]))
            return i;
    fail(ctx, NOWHERE, "\"%s\" cannot be '%s'", name, text);
}

static const char *settings_field(Context *ctx, json_t *object, const char *name)
{
    json_t *field = json_object_get(object, name), *value;
    if (!json_is_object(field))
        fail(ctx, NOWHERE, "\"%s\" is missing or is not an object", name);
    Config settings = {0};
    const char *key;
    json_object_foreach (field, key, value) {
        if (!json_is_integer(value) || !*key || strpbrk(key, "=,"))
            fail(ctx, NOWHERE, "\"%s\" must map names to integers", name);
        PUSH(ctx, settings, (Setting){key, json_integer_value(value)});
    }
    return settings_text(ctx, settings);
}

static int64_t time_field(Context *ctx, json_t *object)
{
    const char *text = text_field(ctx, object, "time");
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    int64_t time = rest ? utc_seconds(&parts) * 1000 : -1;
    if (rest && *rest == '.')
        time += strtol(rest + 1, NULL, 10) % 1000;
    if (time < 0 || !same_text(text, time_text(ctx, time)))
        fail(ctx, NOWHERE, "\"time\" is '%s', not of the form 2026-01-31T23:59:59.999Z", text);
    return time;
}

static uint64_t code_field(Context *ctx, json_t *object)
{
    const char *text = text_field(ctx, object, "code");
    if (!*text || strlen(text) > 16 || text[strspn(text, "0123456789abcdefABCDEF")])
        fail(ctx, NOWHERE, "\"code\" is '%s', not a hash of up to 16 hex digits", text);
    return strtoull(text, NULL, 16);
}

static Problem problem_from_json(Context *ctx, json_t *object)
{
    json_t *device = json_object_get(object, "device");
    if (!json_is_object(device))
        fail(ctx, NOWHERE, "\"device\" is missing or is not an object");
    Problem problem = {.isa = ""};
    problem.kernel = text_field(ctx, object, "kernel");
    problem.bindings = text_field(ctx, object, "bindings");
    problem.target = target_names[choice_field(ctx, object, "target", target_names, TARGET_COUNT)];
    if (problem.target == target_names[TARGET_C])
        problem.isa = isa_names[choice_field(ctx, object, "isa", isa_names, ISA_COUNT)];
    problem.device.key = text_field(ctx, device, "key");
    problem.device.family = text_field(ctx, device, "family");
    problem.device.name = text_field(ctx, device, "name");
    problem.device.properties = settings_field(ctx, device, "properties");
    problem.sizes = settings_field(ctx, object, "sizes");
    problem.threads = count_field(ctx, object, "threads");
    problem.file = optional_text_field(ctx, object, "file");
    problem.export = optional_text_field(ctx, object, "export");
    return problem;
}

static Conditions conditions_from_json(Context *ctx, json_t *object)
{
    Conditions conditions;
    conditions.kiln = text_field(ctx, object, "kiln");
    conditions.compiler = text_field(ctx, object, "compiler");
    conditions.driver = text_field(ctx, object, "driver");
    conditions.peak_bandwidth = number_field(ctx, object, "peak_gb_per_s");
    conditions.peak_compute = number_field(ctx, object, "peak_gflop_per_s");
    return conditions;
}

Measurement measurement_from_json(Context *ctx, json_t *object)
{
    int version = count_field(ctx, object, "version");
    if (version > FORMAT_VERSION)
        fail(ctx, NOWHERE, "format version %d is newer than this kiln's (%d); upgrade kiln",
             version, FORMAT_VERSION);
    Measurement measurement = {.problem = problem_from_json(ctx, object)};
    measurement.config = text_field(ctx, object, "config");
    config_parse(ctx, measurement.config);
    measurement.is_default = flag_field(ctx, object, "default");
    measurement.time = time_field(ctx, object);
    measurement.code = code_field(ctx, object);
    measurement.stage = choice_field(ctx, object, "stage", stage_names, STAGE_COUNT);
    measurement.status = choice_field(ctx, object, "status", status_names, STATUS_COUNT);
    measurement.reason = text_field(ctx, object, "reason");
    if (measurement.status == STATUS_OK) {
        measurement.median = number_field(ctx, object, "median_ns");
        measurement.spread = number_field(ctx, object, "spread_ns");
        if (measurement.median == 0)
            fail(ctx, NOWHERE, "\"median_ns\" cannot be 0");
    }
    measurement.samples = count_field(ctx, object, "samples");
    measurement.bytes = number_field(ctx, object, "bytes");
    measurement.flops = number_field(ctx, object, "flops");
    measurement.conditions = conditions_from_json(ctx, object);
    return measurement;
}
