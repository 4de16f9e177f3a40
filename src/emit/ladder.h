/* The schedules that an OpenCL file holds for devices that it has no records for. */
#ifndef KILN_EMIT_LADDER_H
#define KILN_EMIT_LADDER_H

#include "ir/loop.h"

/* The bits of templates/opencl/rungs.h. Each GpuFamily is a rung too, and they come first. */
typedef enum Rung {
    RUNG_64_ITEMS = GPU_FAMILY_COUNT,
    RUNG_32_ITEMS,
    RUNG_CPU,
    RUNG_SMALL_CPU,
    RUNG_1_ITEM,
    RUNG_COUNT
} Rung;

enum { ALL_RUNGS = (1 << RUNG_COUNT) - 1 };

/* For every rung, in the order to try them. `pinned` is --config, or empty. It need only suit GPUs
 * or CPUs; the others, and the rungs for small GPUs, take their defaults. */
Plans ladder_plans(Context *ctx, const Kernel *kernel, Config pinned);

/* For a file that is built for this device alone. */
Plans device_plans(Context *ctx, const Kernel *kernel, const Machine *device, Config pinned);

/* A winner's, for the kind of device that it won on. None if it does not suit the machine. */
Plans winner_plans(Context *ctx, const Kernel *kernel, const Machine *device, Config config);

/* The first of the ladder's plans that the device builds. */
const Plan *first_plan_on(Plans ladder, const Machine *device);

/* A set of rungs as generated code writes it: "KILN_AMD | KILN_MALI". */
const char *rungs_text(Context *ctx, unsigned bits);

#endif
