/* What the parts of the printer share. */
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
    const char *tables[3]; /* those that come before portable.table */
    Layout layout;
    int lanes;          /* C: of the section's own vectors */
    const char *tag;    /* C: ends the names of helpers of any other lane count */
    const char *forced; /* starts a helper that must be inlined */
    const char *plain;  /* and any other */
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
    Printer *plain; /* of the same C file's portable section, or NULL */

    /* The rest starts afresh with each printer_work_in(). */
    Context *ctx;
    Scope *scope;
    Map functions; /* by a key that holds their addresses, to their helpers' names */
    Map costs;     /* of functions */
    Map guarded;   /* for call_where() */
};

/* Where an operation is applied. */
typedef struct Site {
    Form form; /* for memory, the stored type */
    int lanes;
    bool is_half;      /* to one register of a pair */
    const char *space; /* of the pointer; NULL if it has none to state */
} Site;

/* reserved.c: as variable_name(), but a local may hide a function of libc that nothing calls. */
const char *local_name(Context *ctx, const char *name);

/* printer.c */
const char *declare_name(Printer *printer, const char *wanted);
const char *declare_var(Printer *printer, const Var *var, Form form);
Form form_of_var(Printer *printer, const Var *var);
const char *type_text(Printer *printer, Site site);
const char *type_suffix(Printer *printer, Form form, int lanes);
Form mask_form_for(Printer *printer, Form form, int lanes);
bool is_pair(Printer *printer, Site site);

/* Chooses the name of a helper: `stem`, then the lane count. */
const char *helper_name(Printer *printer, const char *stem, int lanes, const char *ending);

/* operation.c: the text of an operation of operations.table on the texts of its operands. */
const char *apply(Printer *printer, const char *name, Site site, const char *const *args);
#define APPLY(printer, operation, site, ...) \
    apply(printer, operation, site, (const char *const[]){__VA_ARGS__})
bool can_apply(Printer *printer, const char *operation, Site site);
const char *apply_fold(Printer *printer, const char *combine, Site site, const char *vector);
const char *apply_transpose(Printer *printer, Site site, const char *rows, const char *columns);

/* pattern.c */
typedef struct Pattern {
    const char *operation;
    Site site;
    Form result;
    int count; /* of parameters to replace; none in a helper's body */
    const char *const *names, *const *args;
} Pattern;

const char *expand(Printer *printer, const Pattern *pattern, const char *text);
const char *macro_text(Printer *printer, char letter, Site site);

/* expression.c: `form` matters only for masks. */
const char *form_text(Printer *printer, Expr *expr, Form form);
const char *plain_text(Printer *printer, Expr *expr);
const char *index_text(Printer *printer, Expr *expr); /* where C would widen an i32 itself */
Form natural_form(Printer *printer, Expr *expr);
void begin_statement(Printer *printer, Text *out, int depth, const char *name, Expr *a, Expr *b);

/* choice.c: the cheapest operation for an arithmetic primitive. */
typedef struct Choice {
    const char *operation;
    Type type;
    int count;
    Expr *args[3];
} Choice;

Expr *cheaper_equivalent(Context *ctx, Expr *expr);
Choice choose_operation(Context *ctx, Expr *expr);

/* memory.c */
const char *read_text(Printer *printer, Expr *read);
const char *address_text(Printer *printer, Expr *address);
const char *misaligned_text(Printer *printer, Expr *expr);
const char *prefetch_text(Printer *printer, Expr *read);
void print_write(Printer *printer, Text *out, const Stmt *stmt, int depth);

/* function.c. Bit i of `uniform` says that argument i is a scalar. */
const char *function_helper(Printer *printer, Function *function, int lanes, unsigned uniform);
const char *function_call_text(Printer *printer, Expr *call);
Form function_result_form(Printer *printer, const Function *function, int lanes);

/* A helper's body where vectors are arrays: a loop that gives lane k of the result the `value`. */
const char *lane_loop(Printer *printer, const char *type, int lanes, const char *value);

/* A helper's definition, with each line of `body` broken to fit. */
const char *helper_text(Printer *printer, const char *start, const char *signature,
                        const char *body);

#endif
