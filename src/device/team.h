/* Calls generated C as an engine would, through NAME_part on a team of threads. */
#ifndef KILN_DEVICE_TEAM_H
#define KILN_DEVICE_TEAM_H

#include "device/runtime.h"

/* Every thread of the pool makes `turns` calls back to back, which take the frames in turn. The
 * last item of each frame is the slot that holds the workspace. Gives the seconds that they took,
 * and the status of the first thread's last call. */
double team_call(Context *ctx, const Device *device, Thunk thunk, Frames frames, int turns,
                 int *status);

#endif
