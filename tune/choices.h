/* From a database or an export to the tuned choices that generated code is built with. */
#ifndef KILN_TUNE_CHOICES_H
#define KILN_TUNE_CHOICES_H

#include "emit/generate.h"
#include "lang/lang.h"

/* Set the first four; the rest belongs to choices_find(). */
typedef struct Tuning {
    const char *path;   /* of a database or a .jsonl, which must exist; it is only read */
    const char *device; /* NULL for all; else an id or part of a name */
    unsigned targets;   /* as in FileSet */
    unsigned isas;

    Names warnings; /* one for each stale or unusable winner so far; --strict fails on any */

    struct Database *database;
    const char *filter; /* `device`, as the database knows it */
    Map loaded;         /* the kernels read from an export */
} Tuning;

/* The winners for each device and size, then the best across each family. `kernel` is what
 * transform_request() made of `request`. None if it was never tuned. */
Choices choices_find(Context *ctx, Tuning *tuning, const Request *request, const Kernel *kernel);

/* The one that generated code would take for a call like `call`, which needs only its device,
 * machine, sizes and threads. NULL if it would take the default. */
const Choice *choices_nearest(Choices choices, const Choice *call);

#endif
