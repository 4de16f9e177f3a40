/* What a checked kernel's entry point does besides. */
#ifndef KILN_EMIT_RECORD_H
#define KILN_EMIT_RECORD_H

#include "emit/unit.h"

/* What callers pass: a checked kernel's record gives way to a `kiln_check` after the sizes. */
Fields public_arguments(Context *ctx, const Kernel *kernel, Fields fields);

/* What a checked entry point passes on for `field`; NULL if that is its own argument. */
const char *record_value(const Kernel *kernel, Target target, const Field *field);

/* `is_lent`: the record is part of the caller's workspace. */
void add_record_opening(Text *out, const Kernel *kernel, Target target, bool is_lent);

/* The expression that finishes the call and gives its status. */
const char *record_closing(Context *ctx, const Kernel *kernel, Target target, bool is_lent,
                           Fields fields, const char *status);

#endif
