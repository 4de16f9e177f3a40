/* Which records are a kernel's, given that files move, kernels are renamed, and two files may each
 * define a kernel of one name. */
#ifndef KILN_TUNE_LINEAGE_H
#define KILN_TUNE_LINEAGE_H

#include "lang/lang.h"
#include "tune/database.h"

/* A problem whose measurements serve a kernel wherever their code is the kernel's. */
typedef struct Relative {
    Problem problem;
    bool is_own; /* it was recorded for this very kernel, so other code means a stale record */
} Relative;

typedef LIST(Relative) Relatives;

/* `records` is the path of the database or export, and `device` is as in Filter. */
Relatives find_relatives(Context *ctx, Database *database, const char *records,
                         const Request *request, const Kernel *kernel, const char *device);

#endif
