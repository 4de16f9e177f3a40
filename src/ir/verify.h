/* Checks that IR is well formed: its types, its scopes and its lanes. A fault is kiln's own. */
#ifndef KILN_IR_VERIFY_H
#define KILN_IR_VERIFY_H

#include "ir/loop.h"

/* Tensor or Block IR, and the functions that it calls. Fails, showing the faulty expression. */
void verify_kernel(Context *ctx, const Kernel *kernel);

/* The Loop IR that was made from `kernel`. */
void verify_plans(Context *ctx, const Kernel *kernel, Plans plans);

#endif
