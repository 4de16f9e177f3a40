/* The text of types, and of the rows of tables. */
#ifndef KILN_EMIT_PRINTER_PATTERN_H
#define KILN_EMIT_PRINTER_PATTERN_H

#include "emit/printer/state.h"

typedef struct Pattern {
    const char *operation;
    Site site;
    Form result;
    int count; /* of parameters to replace; none in a helper's body */
    const char *const *names, *const *args;
} Pattern;

const char *expand(Printer *printer, const Pattern *pattern, const char *text);
const char *macro_text(Printer *printer, char letter, Site site);

const char *type_text(Printer *printer, Site site);

#endif
