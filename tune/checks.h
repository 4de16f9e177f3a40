/* What a variant must get right before it is timed. */
#ifndef KILN_TUNE_CHECKS_H
#define KILN_TUNE_CHECKS_H

#include "tune/task.h"
#include "tune/variant.h"

typedef struct Checks Checks;

/* Makes up small ragged calls with special values, and the call that is timed, and interprets them.
 */
Checks *checks_new(Context *ctx, const Task *task);

/* The call that is timed. Nothing is ever run on these, only on copies. */
const Arguments *checks_timed_call(const Checks *checks);

/* All variants are first held to one result, though a block kernel's may depend on its `tune`
 * constants. For a variant that failed, this has the interpreter work out its own, and gives true
 * if that is new: it then deserves another run. */
bool checks_reconsider(Context *ctx, Checks *checks, const Variant *variant);

/* A copy of a call's arguments, and its place on the device. */
typedef struct Buffers {
    Arguments *arguments;
    Resident *resident;
} Buffers;

/* The rest is for the child process that loads variants. */
Buffers buffers_new(Context *ctx, const Device *device, const Arguments *original, Setup setup);
void buffers_restore(Context *ctx, Buffers buffers, const Arguments *original);

/* Runs a variant. NULL if it is right; else what was wrong, and at which sizes. */
const char *checks_run(Context *ctx, Checks *checks, const Variant *variant, Call call);

#endif
