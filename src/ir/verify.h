/* Checks that IR is well formed: its types, its scopes and its lanes. A fault is kiln's own, and
 * fails with the stage that made it and the faulty expression.
 *
 * Each stage calls these on what it gives. They do nothing unless the context `verifies`. */
#ifndef KILN_IR_VERIFY_H
#define KILN_IR_VERIFY_H

#include "ir/loop.h"

/* Tensor IR, and the functions that it calls. */
void verify_tensor_ir(Context *ctx, const Kernel *kernel, const char *stage);

/* Also that its ranges are dealt out to workers and lanes that the machine has. */
void verify_block_ir(Context *ctx, const Kernel *kernel, const Machine *machine);

/* The plans that were made from `kernel`. */
void verify_plans(Context *ctx, const Kernel *kernel, Plans plans);

#endif
