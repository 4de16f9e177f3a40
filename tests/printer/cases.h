/* The cases that every dialect must pass. */
#ifndef KILN_TESTS_PRINTER_CASES_H
#define KILN_TESTS_PRINTER_CASES_H

#include "printer/rig.h"

/* The pointwise ones come first, in the same order at any lane count. */
void add_cases(Rig *rig);

#endif
