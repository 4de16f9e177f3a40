/* Deciding the winner of a search. */
#ifndef KILN_TUNE_RACE_H
#define KILN_TUNE_RACE_H

#include "tune/trial.h"

typedef struct Verdict {
    Variants raced; /* each with its timing from the race */
    Variant *winner;
} Verdict;

/* `finalists` starts with the one to beat, which is the default unless that has failed. Timing
 * takes about `seconds`. There is no winner if they all fail. */
Verdict race_run(Context *ctx, Rig *rig, Variants finalists, double seconds);

#endif
