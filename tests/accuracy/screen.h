/* Dismisses, a run of consecutive f32 inputs at a time, the results that cannot be the worst. */
#ifndef KILN_TESTS_SCREEN_H
#define KILN_TESTS_SCREEN_H

#include "subject.h"

/* A run starts at a multiple of this, so its inputs are evenly spaced. */
enum { RUN = 2048 };

typedef struct Screen {
    const Subject *subject;
    const float *inputs;
    double estimates[MOST_RESULTS][RUN];
    double slack[RUN]; /* a result nearer than this to its estimate is dismissed */

    /* Of each input's distance from the first, as long as they are `step` apart. */
    double step, sines[RUN], cosines[RUN];
} Screen;

/* Writes the run that starts with these bits. */
void screen_write_run(float *inputs, uint32_t first);

/* Sets the slack to just below an error of `worst`. */
void screen_prepare(Screen *screen, const float *inputs, double worst);

/* Whether this result, at one row or at every row, is dismissed. */
bool screen_passes(const Screen *screen, int result, const float *values, int row);
bool screen_passes_all(const Screen *screen, int result, const float *values);

#endif
