/* From WHATs and options to kernels, bundled by the files that they will share. */
#ifndef KILN_API_BUNDLE_H
#define KILN_API_BUNDLE_H

#include "api/options.h"
#include "base/file.h"
#include "tensor/array.h"

/* One kernel that the command line asks for. */
typedef struct Job {
    Request request;      /* an export's own settings, then the command line's */
    const Kernel *kernel; /* its name is the C name */
    const char *bindings; /* as a banner or a record shows them: "T = bf16, N = 4096" */
    Arrays inputs;     /* the ARGs, named for their parameters and of the types that those take */
    const Array *like; /* where a function's operands were flattened, one of them as it was */
} Job;

typedef LIST(Job) Jobs;

/* Kernels that share one set of generated files. */
typedef struct Bundle {
    const char *name; /* of the files */
    Names words;      /* the arguments that ask for these kernels alone */
    Names paths;      /* of the source files, as they were given */
    Jobs jobs;
    Names outputs; /* the paths of its generated files, once there are any */
} Bundle;

typedef LIST(Bundle) Bundles;

/* Whether a WHAT is FILE.kiln or FILE.kiln:NAME, and not a name alone. */
bool names_a_file(const char *word);

/* The FILE of such a WHAT. */
const char *source_path_of(Context *ctx, const char *word);

/* A path as generated files record it. Build systems pass absolute ones, which would make the files
 * differ between checkouts. */
const char *path_argument(Context *ctx, const char *path);

/* A bundle for each WHAT, with requests as they stand in their source. There is always a job;
 * otherwise it fails. `text`, unless NULL, stands for whatever file is named. */
Bundles bundles_find(Context *ctx, const Options *options, const char *text);

/* Adds what the options say to each request. --name makes one bundle of all. */
Bundles bundles_bind(Context *ctx, const Options *options, Bundles bundles);

/* Makes the kernel of each job that has none yet, and completes the names and words. */
void bundles_instantiate(Context *ctx, const Options *options, Bundles bundles);

/* The files that the bundle's sources import, as paths from the working directory. */
Names bundle_imports(Context *ctx, const Bundle *bundle);

/* Its source files, then those. A build tool may read the list in another directory, so the imports
 * are absolute paths if a source was given as one. */
Names bundle_inputs(Context *ctx, const Bundle *bundle);

/* Lets a block kernel bind those of the sizes that its locals need. */
void hint_at_size(Context *ctx, Request *request, Config sizes);

/* The value of the last binding of that name, or NULL. */
const char *bound_value(Bindings bindings, const char *name);

#endif
