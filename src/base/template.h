/* The files under templates/, as built into the binary. */
#ifndef KILN_BASE_TEMPLATE_H
#define KILN_BASE_TEMPLATE_H

#include "base/context.h"

/* Named by their path below templates/. The last entry has no name. */
extern const Source templates[];

const char *template_text(Context *ctx, const char *name);

#endif
