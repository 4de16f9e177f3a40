/* A source file as it was saved, made into the text that the lexer reads. */
#ifndef KILN_LANG_SOURCE_H
#define KILN_LANG_SOURCE_H

#include "base/context.h"

/* Valid UTF-8 with no byte-order mark, whose lines end in \n alone. A stray byte in a comment
 * becomes U+FFFD, and one anywhere else is an error. */
const Source *plain_source(Context *ctx, const Source *saved);

#endif
