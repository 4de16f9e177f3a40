/* One configuration of a kernel on a machine, and what is known of it. */
#ifndef KILN_TUNE_VARIANT_H
#define KILN_TUNE_VARIANT_H

#include "device/device.h"
#include "schedule/space.h"
#include "tune/measurement.h"

/* Nanoseconds a call. */
typedef struct Timing {
    double median, spread;
    int samples; /* 0 if it was not timed */
} Timing;

typedef struct Variant {
    Config config;
    const char *text;
    Departures departures;
    const Machine *machine; /* that it is scheduled for, if that is not the device's own */

    /* These belong to trial.c. */
    const Binary *binary; /* NULL until it is built */
    int entry;
    Excerpt excerpt; /* what of it is built, unless it is to be whole */
    bool is_whole;
    int batch_limit; /* unless 0, the most variants that it may share a binary with */
    bool is_checked, is_excused;
    Timing timing; /* from its latest trial */
    Timing ratio;  /* of its samples to the first entrant's in the same rounds */
    Status status;
    const char *reason;

    /* These belong to the search. */
    double score;  /* its time, less the machine's drift between trials; 0 until it has one */
    uint64_t code; /* 0 until it is needed */
    bool is_default, is_incumbent;
    bool is_rival;    /* it is only for this search's own to be compared with */
    bool is_seed;     /* it won at another size, or on another device */
    bool is_explored; /* its neighbours are in the field */
} Variant;

typedef LIST(Variant *) Variants;

Variant *variant_new(Context *ctx, Config config);

/* Whether it has a score or a failure. */
bool variant_is_tried(const Variant *variant);

/* "block=4096,tiles=2: timed out after 2 s" */
const char *variant_failure_text(Context *ctx, const Variant *variant);

/* The hash of a configuration's code; false, with the reason in ctx->error, if it is not legal. */
bool variant_code(Context *ctx, const Kernel *kernel, const Machine *machine, Config config,
                  uint64_t *code);

/* What a record's configuration is called now, if stages have been renamed since; else the same. */
Config variant_recorded(Context *ctx, const Kernel *kernel, const Machine *machine,
                        const char *config, uint64_t code);

/* With every setting that it leaves to its default. Fails if it is not legal. */
Config variant_complete(Context *ctx, const Kernel *kernel, const Machine *machine, Config config);

/* The same, but with the defaults that `gen --config` would ship to the machine. */
Config variant_shipped(Context *ctx, const Kernel *kernel, const Machine *machine, Config pinned);

/* What untuned generated code runs on the machine. */
Config variant_default(Context *ctx, const Kernel *kernel, const Machine *machine);

#endif
