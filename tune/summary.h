/* What a database says of one problem, for people to read. */
#ifndef KILN_TUNE_SUMMARY_H
#define KILN_TUNE_SUMMARY_H

#include "tune/database.h"

/* Of each configuration, only the latest measurement counts, and none from before an edit. */
typedef struct Summary {
    Problem problem;
    Measurements timed; /* fastest first */
    Measurements failed;
    const Measurement *winner;  /* NULL if none passed; the default if no race was run */
    const Measurement *untuned; /* the default; NULL if it has no time */
    bool is_stale;              /* the kernel was edited after them all, so none is listed */
} Summary;

typedef LIST(Summary) Summaries;

Summary summarize(Context *ctx, Database *database, const Problem *problem);

/* `records` is the path of the database or export, from which the kernels' files are found. */
Summaries summarize_all(Context *ctx, Database *database, const char *records, Filter filter);

/* The default's time over the winner's; 0 if either is missing. */
double summary_gain(const Summary *summary);

/* The problem, the counts, the winner, the default and the failures. */
json_t *summary_json(Context *ctx, const Summary *summary);
json_t *summaries_json(Context *ctx, Summaries summaries);

/* Of whichever of the device's measured limits a call comes closer to. */
typedef struct Share {
    double fraction;
    const char *limit; /* "memory" or "compute"; NULL if the limits are unknown */
} Share;

Share share_of_limit(const Measurement *measurement);
const char *share_text(Context *ctx, const Measurement *measurement); /* "87% of memory" */

/* Three digits and a unit: "12.3 us". */
const char *duration_text(Context *ctx, double nanoseconds);

/* With a question mark for each control character: what a database holds is not to be trusted with
 * a terminal. */
const char *printable_text(Context *ctx, const char *text);

#endif
