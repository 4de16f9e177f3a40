/* The files that `kiln gen` writes and that libkiln gives, in memory. */
#ifndef KILN_API_FILES_H
#define KILN_API_FILES_H

#include "api/bundle.h"
#include "emit/generate.h"

/* The options that decide what the files hold, tuning records aside. */
#define FILE_OPTIONS KERNEL_OPTIONS "--arch --name --config --team --split --bind "

/* What only the command has. All may be NULL. */
typedef struct Services {
    Choices (*find_choices)(Context *ctx, void *records, const Job *job);
    void *records;
    const char *(*compile_ptx)(Context *ctx, const char *source, int arch);
} Services;

/* Their paths are below -o, if that is given, and are also added to their bundle's outputs. */
Files bundle_files(Context *ctx, const Options *options, Bundles bundles, Services services);

#endif
