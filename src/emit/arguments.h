/* An entry point's arguments, as each target has them. */
#ifndef KILN_EMIT_ARGUMENTS_H
#define KILN_EMIT_ARGUMENTS_H

#include "emit/printer.h"

/* One argument of an entry point. Those with neither tensor nor variable are the target's own. */
typedef struct Field {
    const char *type, *name;
    const Tensor *tensor;
    const Var *var;
    bool is_offset; /* into the tensor's buffer */
} Field;

typedef LIST(Field) Fields;

const char *target_suffix(Target target);

/* Begins a function of `printer`, in which these are the names. */
Fields name_arguments(Context *ctx, Printer *printer, const Kernel *kernel, Target target,
                      const char *set_name);
const char *parameters_text(Context *ctx, Fields arguments);

#endif
