/* The tables under templates/tables/, which say how each dialect writes each operation.
 * operations.table there explains the notation. */
#ifndef KILN_EMIT_PRINTER_TABLE_H
#define KILN_EMIT_PRINTER_TABLE_H

#include "base/map.h"
#include "ir/type.h"

/* A Type, or the mask of 64-bit lanes; TYPE_BOOL is then the mask of 32-bit lanes. */
typedef int Form;
enum { FORM_WIDE_MASK = TYPE_COUNT, FORM_COUNT };

const char *form_name(Form form);
bool form_from_name(const char *name, Form *form);
bool form_is_wide(Form form);

typedef enum RowKind { ROW_IN_PLACE, ROW_EXPRESSION, ROW_BODY, ROW_LIBRARY } RowKind;

typedef struct Row {
    RowKind kind;
    const char *text;
    unsigned forms;   /* a bit for each */
    unsigned lanes;   /* the counts, which are powers of two, or-ed together */
    bool is_lanewise; /* of operations.table */
    bool is_words;    /* likewise */
    bool is_fallback; /* of fallback.table */
    struct Row *next; /* with the same name */
} Row;

typedef struct Table {
    Map rows;
} Table;

/* Adds the rows of templates/tables/NAME.table after those that are there. */
void table_load(Context *ctx, Table *table, const char *name);

/* The first that fits, or NULL. */
const Row *table_find(const Table *table, const char *name, Form form, int lanes);

#endif
