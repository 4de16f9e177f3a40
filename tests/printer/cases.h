/* The cases that every dialect must pass. */
#ifndef KILN_TESTS_PRINTER_CASES_H
#define KILN_TESTS_PRINTER_CASES_H

#include "printer/rig.h"

/* The pointwise ones come first, in the same order at any lane count. */
void add_cases(Rig *rig);

Rig rig_with_cases(Target target, Isa isa, int lanes);

/* Runs them at each width, and fails the test on a wrong result, or a pointwise one that differs
 * from the first width's. `widths` ends with 0. */
void check_dialect(Target target, Isa isa, const int *widths);

#endif
