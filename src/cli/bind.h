/* What --bind torch adds to a unit. */
#ifndef KILN_CLI_BIND_H
#define KILN_CLI_BIND_H

#include "cli/cli.h"
#include "emit/torch.h"

/* The ops for some jobs. The kernels that autograd and vmap need are appended to `derived`. */
TorchOps bind_torch(Context *ctx, Jobs jobs, Jobs *derived);

#endif
