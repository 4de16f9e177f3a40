/* Names that the targets keep for themselves. printer.h has the rest. */
#ifndef KILN_EMIT_PRINTER_RESERVED_H
#define KILN_EMIT_PRINTER_RESERVED_H

#include "base/context.h"

/* As variable_name(), but a local may hide a function of libc that nothing calls. */
const char *local_name(Context *ctx, const char *name);

#endif
