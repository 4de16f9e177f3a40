/* The text of an operation of operations.table, on the texts of its operands. */
#ifndef KILN_EMIT_PRINTER_OPERATION_H
#define KILN_EMIT_PRINTER_OPERATION_H

#include "emit/printer/state.h"

const char *apply(Printer *printer, const char *name, Site site, const char *const *args);
#define APPLY(printer, operation, site, ...) \
    apply(printer, operation, site, (const char *const[]){__VA_ARGS__})
bool can_apply(Printer *printer, const char *operation, Site site);
const char *apply_scan(Printer *printer, const char *combine, Site site,
                       const char *const operands[2]);
const char *apply_fold(Printer *printer, const char *combine, Site site, const char *vector);
const char *apply_transpose(Printer *printer, Site site, const char *rows, const char *columns);

/* A helper's body where vectors are arrays: a loop that gives lane k of the result the `value`. */
const char *lane_loop(Printer *printer, const char *type, int lanes, const char *value);

/* A helper's definition, with each line of `body` broken to fit. */
const char *helper_text(Printer *printer, const char *start, const char *signature,
                        const char *body);

#endif
