/* What a database says of one problem, for people to read. */
#ifndef KILN_TUNE_SUMMARY_H
#define KILN_TUNE_SUMMARY_H

#include "tune/database.h"

/* Of each configuration, only the latest measurement counts. */
typedef struct Summary {
    Problem problem;
    Measurements timed; /* fastest first */
    Measurements failed;
    const Measurement *winner;  /* NULL if none passed; the fastest if no race was run */
    const Measurement *untuned; /* the default; NULL if it has no time */
} Summary;

Summary summarize(Context *ctx, Database *database, const Problem *problem);

/* The default's time over the winner's; 0 if either is missing. */
double summary_gain(const Summary *summary);

/* The problem, the counts, the winner, the default and the failures. */
json_t *summary_json(Context *ctx, const Summary *summary);

/* Three digits and a unit: "12.3 us". */
const char *duration_text(Context *ctx, double nanoseconds);

/* With a question mark for each control character: what a database holds is not to be trusted with
 * a terminal. */
const char *printable_text(Context *ctx, const char *text);

#endif
