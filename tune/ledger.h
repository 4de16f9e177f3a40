/* Between a search's variants and their records in the database. */
#ifndef KILN_TUNE_LEDGER_H
#define KILN_TUNE_LEDGER_H

#include "tune/database.h"
#include "tune/task.h"
#include "tune/variant.h"

typedef struct Ledger {
    Database *database;
    const Task *task;
    Conditions conditions;
    Workload work;
    int64_t latest; /* the time of the problem's latest record */
} Ledger;

/* Copies to the task's problem what was measured of the same code on the same device and at the
 * same size, but under another name or path. `path` is the database's. */
void ledger_inherit(Context *ctx, Database *database, const char *path, const Task *task);

/* Sets the variant's code; false, with the reason in ctx->error, if it cannot be generated. */
bool ledger_hash(Context *ctx, const Ledger *ledger, Variant *variant);

/* Marks the winners so far as incumbents, and gives a score to each variant that was timed with
 * today's code and tools. Failures are tried again, since their cause may have passed. True if one
 * of those variants has won a race against all the others. */
bool ledger_recall(Context *ctx, Ledger *ledger, Variants variants);

/* Commits the timings or failures of the variants together; `winner` may be NULL. */
void ledger_record(Context *ctx, Ledger *ledger, Variants variants, Stage stage,
                   const Variant *winner);

#endif
