/* A program that is spoken to through its standard streams, a line at a time. */
#ifndef KILN_BASE_DIALOGUE_H
#define KILN_BASE_DIALOGUE_H

#include "base/context.h"

typedef struct Dialogue Dialogue;

/* It is run with no shell, and ended with the context. No wait for it lasts longer than `seconds`,
 * unless that is 0. */
Dialogue *dialogue_start(Context *ctx, Names command, double seconds);

/* These give false and NULL once the program has ended or has kept silent for too long. */
bool dialogue_send(Dialogue *dialogue, const char *bytes, size_t length);

/* What follows `mark` in the next line that has it; valid until the next call. Other lines are
 * noise.
 */
const char *dialogue_receive(Dialogue *dialogue, const char *mark);

/* After either has failed: how it ended, with the last of its noise and its standard error. */
const char *dialogue_ending(Context *ctx, Dialogue *dialogue);

#endif
