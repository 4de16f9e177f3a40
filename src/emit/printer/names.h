/* The names of variables and helpers, and the forms that masks take. */
#ifndef KILN_EMIT_PRINTER_NAMES_H
#define KILN_EMIT_PRINTER_NAMES_H

#include "emit/printer/state.h"

const char *declare_name(Printer *printer, const char *wanted);
const char *declare_var(Printer *printer, const Var *var, Form form);
Form form_of_var(Printer *printer, const Var *var);
const char *type_suffix(Printer *printer, Form form, int lanes);
Form mask_form_for(Printer *printer, Form form, int lanes);
bool is_pair(Printer *printer, Site site);

/* Chooses the name of a helper: `stem`, then the lane count, times the elements `packed` into each.
 */
const char *helper_name(Printer *printer, const char *stem, int lanes, int packed,
                        const char *ending);

#endif
