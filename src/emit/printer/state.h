/* What the parts of the printer share. Each builds only on those before it: names, pattern,
 * operation, expression, write, statement, function and printer. */
#ifndef KILN_EMIT_PRINTER_STATE_H
#define KILN_EMIT_PRINTER_STATE_H

#include "emit/printer.h"
#include "emit/printer/helpers.h"
#include "emit/printer/syntax.h"
#include "emit/printer/table.h"

typedef enum Layout {
    LAYOUT_REGISTERS, /* a vector is one register, or a pair if its lanes have 64 bits */
    LAYOUT_BUILT_IN,  /* the language has vectors of every type */
    LAYOUT_ARRAYS     /* a vector is an array in a struct */
} Layout;

typedef struct Dialect {
    const char *tables[8]; /* those that come before portable.table */
    Layout layout;
    int lanes;              /* C: of the section's own vectors */
    const char *tag;        /* C: ends the names of helpers of any other lane count */
    const char *forced;     /* starts a helper that must be inlined */
    const char *plain;      /* and any other */
    bool has_unroll_pragma; /* that all of its compilers take */
} Dialect;

/* Once its loops have ended, a later loop over an index of that name uses it again. */
typedef struct Counter {
    const Var *var;
    bool is_busy;
} Counter;

/* The function being printed. */
typedef struct Scope {
    Map names;              /* of variables and tensors */
    Map in_use;             /* by name */
    Names declared;         /* in order, so that a block's can be released */
    Map mask_forms;         /* of the variables that hold wide masks */
    LIST(Counter) counters; /* those in scope, the latest last */
    Form usual_mask;        /* for a mask that may as well have either width */
    Form result;

    /* The statement being printed, whose shared or long parts get lines of their own. */
    Text *out; /* NULL where no line can come first */
    int depth;
    const char *part_name;
    const Expr *root;
    Map reached; /* nodes that the statement has more than once map to themselves */
    Map parts;
} Scope;

/* Where an operation is applied. */
typedef struct Site {
    Form form; /* for memory, the stored type */
    int lanes;
    bool is_half;      /* to one register of a pair */
    const char *space; /* of the pointer; NULL if it has none to state */
} Site;

struct Printer {
    Context *lasting; /* of the whole file */
    Target target;
    const Dialect *dialect;
    Table table, signatures;
    Map globals;       /* names of the file's own functions, and of helpers */
    Map ever_declared; /* names of variables, which helpers must avoid */
    Helpers helpers;
    Names headers;
    PartDefiner *define_part;
    void *part_data;
    TableDefiner *define_table;
    void *table_data;
    Printer *plain; /* of the same C file's portable section, or NULL */

    /* A table's rows apply operations, and expressions call functions, whose bodies have
     * statements. These lead back up to operation.c and function.c. Bit i of `uniform` says that
     * argument i is a scalar. */
    const char *(*apply)(Printer *printer, const char *name, Site site, const char *const *args);
    const char *(*function_helper)(Printer *printer, Function *function, int lanes,
                                   unsigned uniform);

    /* The rest starts afresh with each printer_work_in(). */
    Context *ctx;
    Scope *scope;
    Map functions; /* by a key that holds their addresses, to their helpers' names */
    Map costs;     /* of functions */
    Map guarded;   /* for call_where() */
};

#endif
