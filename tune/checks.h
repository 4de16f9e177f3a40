/* What a variant must get right before it is timed. */
#ifndef KILN_TUNE_CHECKS_H
#define KILN_TUNE_CHECKS_H

#include "tune/task.h"
#include "tune/variant.h"

typedef struct Checks Checks;

/* Makes up the data: small ragged calls with special values, and the call that is timed. */
Checks *checks_new(Context *ctx, const Task *task);

/* The call that is timed. Nothing is ever run on these, only on copies. */
const Arguments *checks_timed_call(const Checks *checks);

/* Has the interpreter work out what the variant should give, unless it has already. */
void checks_prepare(Context *ctx, Checks *checks, const Variant *variant);

/* A copy of a call's arguments, and its place on the device. */
typedef struct Buffers {
    Arguments *arguments;
    Resident *resident;
} Buffers;

/* The rest is for the child process that loads variants. */
Buffers buffers_new(Context *ctx, const Device *device, const Arguments *original, Setup setup);
void buffers_restore(Context *ctx, Buffers buffers, const Arguments *original);

/* Runs a prepared variant. NULL if it is right; else what was wrong, and at which sizes. */
const char *checks_run(Context *ctx, Checks *checks, const Variant *variant, Call call);

#endif
