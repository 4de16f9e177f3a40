/* The functions that a kernel calls. */
#ifndef KILN_EMIT_PRINTER_FUNCTION_H
#define KILN_EMIT_PRINTER_FUNCTION_H

#include "emit/printer/state.h"

/* As Printer.function_helper. */
const char *function_helper(Printer *printer, Function *function, int lanes, unsigned uniform);

#endif
