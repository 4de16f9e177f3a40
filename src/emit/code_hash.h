/* A hash of what printed code does. */
#ifndef KILN_EMIT_CODE_HASH_H
#define KILN_EMIT_CODE_HASH_H

#include "base/context.h"

/* Comments, layout, and the names of what the code itself declares make no difference. */
uint64_t code_hash(Context *ctx, const char *code);

#endif
