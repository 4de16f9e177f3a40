/* Tensor IR to Block IR. space.h has the variants that a kernel offers. */
#ifndef KILN_SCHEDULE_SCHEDULE_H
#define KILN_SCHEDULE_SCHEDULE_H

#include "ir/kernel.h"
#include "ir/target.h"

/* A kernel in Block IR. */
typedef struct Scheduled {
    Kernel kernel;
    Config config; /* every setting, defaults included */
} Scheduled;

/* The schedule that `config` asks for. An empty configuration gives the default, which always fits
 * the machine. Fails on a setting that is unknown or illegal, or that does not fit. */
Scheduled schedule_kernel(Context *ctx, const Kernel *kernel, const Machine *machine,
                          Config config);

/* The same schedule for a reader, with the reason for each default. */
const char *schedule_text(Context *ctx, const Kernel *kernel, const Machine *machine,
                          Config config);

/* The one output that may be the same pointer as one of `inputs`, whatever the configuration. */
typedef struct InPlace {
    const Tensor *output;
    Tensors inputs;
} InPlace;

InPlace schedule_in_place(Context *ctx, const Kernel *kernel);

#endif
