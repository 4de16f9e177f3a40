/* Which variants to try next, going by the times of those tried so far. */
#ifndef KILN_TUNE_GUIDE_H
#define KILN_TUNE_GUIDE_H

#include "tune/variant.h"

/* Up to `count` of the variants that have neither a score nor a failure, the most promising first.
 * They are chosen to differ from each other, since they are timed together. */
Variants guide_suggest(Context *ctx, Variants variants, int count);

#endif
