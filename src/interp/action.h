/* Runs statements. */
#ifndef KILN_INTERP_ACTION_H
#define KILN_INTERP_ACTION_H

#include "interp/state.h"

void run_kernel(Interp *interp);

#endif
