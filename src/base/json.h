/* What the users of Jansson share. */
#ifndef KILN_BASE_JSON_H
#define KILN_BASE_JSON_H

#include <jansson.h>

#include "base/context.h"

/* Gives `value`, which is released with the context. It may be NULL. */
json_t *json_owned(Context *ctx, json_t *value);

/* File and device names need not be UTF-8, which JSON must be. A stray byte becomes U+FFFD. */
json_t *json_text(Context *ctx, const char *text);
json_t *json_names(Context *ctx, Names names);

#endif
