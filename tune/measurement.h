/* A measurement, as the database keeps it and as an export writes it. */
#ifndef KILN_TUNE_MEASUREMENT_H
#define KILN_TUNE_MEASUREMENT_H

#include "base/json.h"
#include "ir/target.h"

/* Of an export's lines. */
enum { FORMAT_VERSION = 1 };

/* Databases hold the numbers of these two enumerations, so they can only grow at the end. */
typedef enum Stage {
    STAGE_SEARCH,
    STAGE_FINAL,  /* raced again among the fastest, and lost */
    STAGE_WINNER, /* and won */
    STAGE_COUNT
} Stage;

typedef enum Status {
    STATUS_OK,
    STATUS_BUILD_FAILED,
    STATUS_CRASHED,
    STATUS_TIMED_OUT,
    STATUS_WRONG,
    STATUS_REFUSED, /* the entry point or the driver gave an error */
    STATUS_COUNT
} Status;

extern const char *const stage_names[STAGE_COUNT];
extern const char *const status_names[STATUS_COUNT];

/* All four together identify a device. */
typedef struct DeviceRecord {
    const char *key, *family; /* as in DeviceKey */
    const char *name;
    const char *properties; /* as settings_text() writes them */
} DeviceRecord;

/* What variants compete at. No text is NULL. */
typedef struct Problem {
    const char *kernel; /* its name in the source, with transformations: "vjp(rms_norm)" */
    const char *bindings;
    const char *target;
    const char *isa; /* empty unless the target is C */
    DeviceRecord device;
    const char *sizes; /* and strides, as settings_text() writes them */
    int threads;
    const char *file;   /* as identify_file() gives it; empty if unknown */
    const char *export; /* the C name that it was given; empty if none */
} Problem;

/* What one run of the tuner has in common. */
typedef struct Conditions {
    const char *kiln, *compiler, *driver; /* their versions */
    double peak_bandwidth, peak_compute;  /* measured, in GB/s and GFLOP/s; 0 if unknown */
} Conditions;

typedef struct Measurement {
    Problem problem;
    const char *config;
    uint64_t code; /* generate_hash() */
    int64_t time;  /* milliseconds since 1970 */
    Stage stage;
    Status status;
    const char *reason;    /* of a failure; else empty */
    double median, spread; /* nanoseconds a call; the spread is the interquartile range */
    int samples;
    bool is_default;
    double bytes, flops; /* the least work that a call must do */
    Conditions conditions;
} Measurement;

typedef LIST(Measurement) Measurements;

/* "M=512,N=4096", sorted by name so that equal settings have equal text. */
const char *settings_text(Context *ctx, Config settings);

/* That, or any configuration's text, as an object. */
json_t *settings_json(Context *ctx, const char *text);

/* To `digits` significant ones. */
double round_digits(double number, int digits);

/* "2026-01-31T23:59:59.999Z" */
const char *time_text(Context *ctx, int64_t time);

/* The flags with which JSON keeps a measurement's numbers exactly. */
#define MEASUREMENT_JSON_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(15))

json_t *problem_json(Context *ctx, const Problem *problem);
json_t *measurement_json(Context *ctx, const Measurement *measurement);

/* Its texts point into `object`. Fails, naming the field, on one that is missing or absurd. */
Measurement measurement_from_json(Context *ctx, json_t *object);

#endif
