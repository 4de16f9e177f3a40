/* How far a long recurrence may drift, where intervals have grown too wide to say. */
#ifndef KILN_INTERP_DRIFT_H
#define KILN_INTERP_DRIFT_H

#include "interp/state.h"

typedef struct Expected {
    int64_t element; /* in row-major order */
    Estimate estimate;
    double drift; /* the furthest from its value that a probe has landed */
} Expected;

/* For one tensor. */
typedef struct Expectation {
    Expected *elements;
    int64_t count;
    Array input; /* a copy of what must not change; without data if that goes unchecked */
} Expectation;

/* The end of an element's interval that the probe carries on with. */
Estimate probe_point(Probe probe, const Estimate *estimate, Type stored, int64_t offset);

/* Whether some interval is a good part of the size of the tensor's values. */
bool is_too_wide(const Expectation *expectation, Type stored);

void note_drift(Expected *expected, const Estimate *probed);

/* Once all the probes are noted, narrows each interval to what they make likely. */
void narrow_to_drift(Expectation *expectation, Type stored);

#endif
