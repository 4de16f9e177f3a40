/* How large scratch must be to serve a range whose end changes from turn to turn. */
#ifndef KILN_TRANSFORM_EXTENT_H
#define KILN_TRANSFORM_EXTENT_H

#include "ir/kernel.h"

/* `ranges`, whose ends may use the `outer` ranges and each other, with ends that are known on entry
 * and no less. Where there is none, the end is NULL. */
Ranges widest_ranges(Context *ctx, Ranges ranges, Ranges outer);

#endif
