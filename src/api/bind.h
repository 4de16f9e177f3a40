/* What --bind adds to a bundle. */
#ifndef KILN_API_BIND_H
#define KILN_API_BIND_H

#include "api/bundle.h"
#include "emit/python/module.h"

NumpyFunctions bind_numpy(Context *ctx, Jobs jobs);

/* The ops for some jobs. The kernels that autograd and vmap need are appended to `derived`. */
TorchOps bind_torch(Context *ctx, Jobs jobs, Jobs *derived);

#endif
