/* Whether a kernel has been edited since it was measured, going by nothing but a record. */
#ifndef KILN_TUNE_EDITS_H
#define KILN_TUNE_EDITS_H

#include "tune/measurement.h"

/* True if the record's file, found from the database or export at `records`, now gives its variant
 * other code. False if that cannot be told, as when the file is elsewhere. */
bool is_edited_since(Context *ctx, const Measurement *record, const char *records);

#endif
