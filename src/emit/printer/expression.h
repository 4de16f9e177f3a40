/* The text of expressions. A `form` matters only for masks. */
#ifndef KILN_EMIT_PRINTER_EXPRESSION_H
#define KILN_EMIT_PRINTER_EXPRESSION_H

#include "emit/printer/state.h"

const char *form_text(Printer *printer, Expr *expr, Form form);
const char *plain_text(Printer *printer, Expr *expr);
Form natural_form(Printer *printer, Expr *expr);
void begin_statement(Printer *printer, Text *out, int depth, const char *name, Expr *a, Expr *b);

/* Of the masks that a function gives and takes. */
Form function_result_form(Printer *printer, const Function *function, int lanes);
Form parameter_form(Printer *printer, const Function *function, int index, int lanes);

/* Applies an operation on memory to the address and mask of `read`, and to `value` if given. */
const char *access_text(Printer *printer, const char *operation, Expr *read, const char *value);
const char *prefetch_text(Printer *printer, Expr *read, bool is_far);
Access access_of(const Expr *read);

/* Whether it moves the bits of an f32 or f64, which C lets it reach only as a float. */
bool is_punned(const Expr *read);

#endif
