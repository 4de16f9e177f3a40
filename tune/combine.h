/* A variant departs from the defaults in one stage. This puts the gains of several together. */
#ifndef KILN_TUNE_COMBINE_H
#define KILN_TUNE_COMBINE_H

#include "tune/variant.h"

/* Each stage's settings from the fastest variant that changes it, among those in `ranked` that are
 * ahead of the default. Empty unless they come from two variants or more. */
Config combined_config(Context *ctx, Variants ranked);

#endif
