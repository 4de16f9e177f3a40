/* Text is UTF-8. These find and replace the bytes that are not. */
#ifndef KILN_BASE_UTF8_H
#define KILN_BASE_UTF8_H

#include "base/context.h"

#define REPLACEMENT_CHARACTER "\uFFFD"

/* How many of the bytes come before the first stray one. A NUL counts as stray. */
size_t utf8_span(const char *bytes, size_t length);

/* With REPLACEMENT_CHARACTER for each stray byte. */
const char *utf8_text(Context *ctx, const char *text);

/* Of the byte-order mark that the bytes start with, or 0. */
size_t mark_length(const char *bytes, size_t length);

#endif
