/* Text as editors save it, made into one form. */
#ifndef KILN_BASE_ENCODING_H
#define KILN_BASE_ENCODING_H

#include "base/context.h"

/* Valid UTF-8: each byte that is not part of a character is taken as Latin-1. */
const char *utf8_text(Context *ctx, const char *text);

/* The same of a file, which also loses its byte-order mark and ends its lines in \n alone. Fails on
 * UTF-16 and UTF-32. */
const Source *plain_source(Context *ctx, const Source *saved);

/* Fails, naming the file, if it starts as UTF-16 or UTF-32 does. */
void refuse_wide_text(Context *ctx, const Source *saved);

/* Of the byte-order mark that the bytes start with, or 0. */
size_t mark_length(const char *bytes, size_t length);

#endif
