/* Block IR to Loop IR. */
#ifndef KILN_LOWER_LOWER_H
#define KILN_LOWER_LOWER_H

#include "ir/loop.h"

/* Schedules a kernel in Tensor IR as schedule_kernel() does, and lowers the result. */
Plans lower_kernel(Context *ctx, const Kernel *kernel, const Machine *machine, Config config);

/* The same, but a pass may be left for lowered_pass(). One at a time can then be lowered, printed
 * and forgotten. */
Plans plan_kernel(Context *ctx, const Kernel *kernel, const Machine *machine, Config config);
Pass lowered_pass(Context *ctx, const Kernel *kernel, const Plan *plan, const Pass *pass);

#endif
