/* The launches of one variant, under the names that generated files give them. */
#ifndef KILN_EMIT_LAUNCHES_H
#define KILN_EMIT_LAUNCHES_H

#include "emit/unit.h"

typedef struct PlanLaunches {
    const Plan *plan;
    Launches launches;
} PlanLaunches;

typedef struct VariantLaunches {
    LIST(PlanLaunches) plans; /* in the order in which they are tried */
    const char *cuda;         /* the source of the kernels, for a CUDA machine */
} VariantLaunches;

VariantLaunches variant_launches(Context *ctx, const Kernel *kernel, const Machine *machine,
                                 Config config);

#endif
