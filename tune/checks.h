/* What a variant must get right before it is timed. */
#ifndef KILN_TUNE_CHECKS_H
#define KILN_TUNE_CHECKS_H

#include "tune/task.h"
#include "tune/variant.h"

typedef struct Checks Checks;

/* When the interpreter must stop, on clock_seconds(). It goes on to the second only while it has
 * finished no call at all. */
typedef struct Allowance {
    double usual, utmost;
} Allowance;

/* Makes up small ragged calls with special values, and the call that is timed, and interprets those
 * that there is time for. Fails if that is none. */
Checks *checks_new(Context *ctx, const Task *task, Allowance allowance);

/* The sizes of each call, for Excerpt.others. */
Configs checks_sizes(Context *ctx, const Checks *checks);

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

/* Runs a variant, unless it is checked already. NULL if it is right; else what was wrong, and at
 * which sizes. The first in each process must be whole: where the timed call was too long for the
 * interpreter, the others are held to its results. */
const char *checks_run(Context *ctx, Checks *checks, const Variant *variant, Call call);

#endif
