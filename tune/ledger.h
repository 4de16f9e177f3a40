/* Between a search's variants and their records in the database. */
#ifndef KILN_TUNE_LEDGER_H
#define KILN_TUNE_LEDGER_H

#include "tune/database.h"
#include "tune/field.h"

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

/* Marks the winners so far as incumbents, and gives a score to each variant that was timed with
 * today's code and tools, or by the deadline to the fastest of them. Failures are tried again,
 * since their cause may have passed. Gives the one that has won a race against all the others, if
 * any has.
 */
const Variant *ledger_recall(Context *ctx, Ledger *ledger, Field *field, double deadline);

/* Marks as seeds the winners of the nearest sizes and of the most alike devices. */
void ledger_seed(Context *ctx, const Ledger *ledger, Field *field);

/* Commits the timings or failures of the variants together; `winner` may be NULL. */
void ledger_record(Context *ctx, Ledger *ledger, Variants variants, Stage stage,
                   const Variant *winner);

#endif
