/* Stores to tensors. */
#ifndef KILN_EMIT_PRINTER_WRITE_H
#define KILN_EMIT_PRINTER_WRITE_H

#include "emit/printer/state.h"

/* A scalar one must have no mask. */
void print_write(Printer *printer, Text *out, const Stmt *stmt, int depth);

#endif
