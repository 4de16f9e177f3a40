/* Which variants to try next, going by a cost model and by the times of those tried so far. */
#ifndef KILN_TUNE_GUIDE_H
#define KILN_TUNE_GUIDE_H

#include "tune/variant.h"

/* Fills `chosen` up to `count` with variants that have neither a score nor a failure, the most
 * promising first. They are chosen to differ from each other, since they are timed together. */
void guide_suggest(Context *ctx, Variants variants, Variants *chosen, int count);

/* The departure without which a variant would lose most, by the same model; NULL if it has none. */
const Departure *guide_chief_departure(Context *ctx, Variants variants, const Variant *variant);

#endif
