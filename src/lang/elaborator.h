/* The elaborator's state, and the values, views and symbols that it works with. */
#ifndef KILN_LANG_ELABORATOR_H
#define KILN_LANG_ELABORATOR_H

#include "ir/index.h"
#include "lang/syntax.h"

/* A value as the language sees it. `type` may be narrow or complex; the expressions have its
 * compute type. A weak term comes from a literal, and takes the type of what it meets. */
typedef struct Term {
    Type type;
    Expr *re, *im;
    bool is_weak;
    struct View *view; /* only as an argument: one struct, and the rest means nothing */
} Term;

typedef LIST(Term) Terms;

/* The values of an index, or the subscripts of a dimension. */
typedef struct Span {
    Expr *start, *length;
} Span;

/* Where a view lies along one dimension of its parent. */
typedef struct Window {
    Expr *start;  /* NULL: it covers the whole dimension */
    Expr *length; /* NULL: it is one position, and the view has no such dimension */
} Window;

/* The elements of a tensor that an access reaches as its indices run over their ranges. */
typedef struct Region {
    Expr *element;
    Ranges ranges;
} Region;

/* Anything that takes subscripts: a whole tensor, or part of another view. */
typedef struct View {
    const char *name;
    Type type; /* wider than its parent's, if that is the argument of a call */
    int rank;
    Expr *extents[MAX_RANK];
    Expr *starts[MAX_RANK]; /* the first subscripts; NULL is 0 */
    Tensor *tensor;
    struct View *parent;
    Window windows[MAX_RANK];
    int proven; /* a bit for each of the parent's dimensions whose window is sure to be inside */
    Edge edge;
    bool is_weak;      /* a table with no stated type */
    bool is_read_only; /* an input of a kernel that is being called */
    const StructType *layout;

    /* The rest is kept for whole tensors only. */
    struct View **fields;
    struct Cover *cover;               /* of a temporary that is as large as its readers need */
    int number;                        /* of a temporary that could be: see cover.c */
    LIST(const struct View *) sources; /* of such a one: those that must be as large */
    bool is_result;                    /* of a call: it is stored as a parameter is */
    bool is_written;
    LIST(Region) regions; /* of an output: all that has been written; none if that is not known */
} View;

/* Values and tensors are looked up apart, so an index may share a tensor's name. */
typedef enum Space { SPACE_VALUES, SPACE_TENSORS, SPACE_COUNT } Space;

typedef struct Symbol {
    const char *name;
    Space space;
    Term term;
    Expr *start; /* of an index */
    View *view;  /* a tensor, or the rank-0 one that holds a value */
    bool is_temporary, is_used;
    Position position;
    struct Symbol *hidden; /* by this one */
} Symbol;

typedef struct TypeBinding {
    const char *name;
    Type type;
} TypeBinding;

typedef LIST(TypeBinding) TypeBindings;

/* What a function's meaning took from its surroundings, beyond its arguments. */
typedef struct Assumptions {
    TypeBindings types;
    bool uses_real;
    Type real; /* what float literals and integer division give when nothing else decides */
} Assumptions;

/* Elaborates one kernel, or one specialisation of a function. */
typedef struct Elaborator {
    Context *ctx;
    const Definition *definition;
    const Request *request; /* binds the type variables that no parameter does; may be NULL */
    struct Elaborator *caller;
    Terms arguments;
    TypeBindings types; /* bound by the arguments */
    Assumptions assumed;
    bool inherits_real;
    Map visible[SPACE_COUNT];
    LIST(Symbol *) symbols; /* in scope, the latest last */
    Block *block;           /* being added to */
    int depth, calls;       /* how many expressions and calls are open */
    int operations;         /* so far, with those of the user's functions */

    /* Kernels only. */
    Kernel *kernel;
    Facts facts;
    bool is_tested_on_entry; /* what is being elaborated is, for overflow too */
    Map required;
    int guards, subscripts; /* how many branches of `where`, and brackets, are open */
    bool in_grid, has_users_grid;
    int blocks;             /* how many are open, with those of the callers */
    int loops;              /* how many `for` are open outside any grid */
    const Node *right_side; /* of the statement in hand */
    const Node *target;
    Ranges target_ranges;
    struct Survey *survey;  /* belongs to cover.c */
    Definitions open_calls; /* of kernels, the outermost first */
    const char *prefix;     /* of the temporaries of a kernel that is being called */
    Bindings wanted_hints;
} Elaborator;

/* One definition for one list of argument types. */
typedef struct Specialisation {
    const Definition *definition;
    Terms arguments; /* only their types and weakness count */
    Assumptions assumed;
    Terms results;   /* the same, but a weak one is the literal that the function always gives */
    Functions parts; /* one for each real result, two for each complex one */
    struct Specialisation *next;
} Specialisation;

#endif
