/* What generated files run on a device that they have no records for. */
#ifndef KILN_EMIT_VARIANTS_H
#define KILN_EMIT_VARIANTS_H

#include "ir/loop.h"

/* No plans where the configuration does not suit the machine. */
Plans try_planning(Context *ctx, const Kernel *kernel, const Machine *machine, Config config);

/* The machine whose schedule such a device runs; `pinned` is --config, or empty. An OpenCL file is
 * written without knowing the device's limits, so there it is not the device's own. Whatever shows,
 * checks or times the default or a pinned variant must schedule for this. Fails if the device
 * cannot run the pinned variant. */
Machine shipped_machine(Context *ctx, const Kernel *kernel, const Machine *device, Config pinned);

#endif
