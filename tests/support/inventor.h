/* What the inventors of values and of statements share. */
#ifndef KILN_TESTS_INVENTOR_H
#define KILN_TESTS_INVENTOR_H

#include "base/text.h"
#include "invent.h"

enum { MAX_INDICES = 4, MAX_DIMS = 3, MAX_OPERANDS = 4 };

typedef struct Index {
    const char *name;
    int axis;
} Index;

typedef struct Store {
    const char *name;
    Kind kind;
    int rank;
    int axes[MAX_DIMS];
    bool is_temporary;
} Store;

typedef struct Inventor {
    Context *ctx;
    Random *random;
    Invention invention;
    bool is_scalar; /* expressions have no reductions, and their leaves are the names of `readable`
                     */
    Type real, integer;      /* most floats' type, and every integer's */
    const char *sizes[AXES]; /* each axis as it is written: its name, or a number */
    Index indices[MAX_INDICES];
    int depth; /* how many indices are in scope */
    LIST(Store) readable;
    Names params, outputs, statements;
    int next_name;
} Inventor;

#define PICK(inventor, choices) ((choices)[roll(inventor, COUNT_OF(choices))])

int roll(Inventor *inventor, int limit);
bool one_in(Inventor *inventor, int count);
const char *fresh_name(Inventor *inventor, const char *prefix);
Type any_float(Inventor *inventor);
Type type_of_kind(Inventor *inventor, Kind kind);
Kind any_kind(Inventor *inventor);
void declare_store(Inventor *inventor, const Store *store, Type type, Role role);
const char *store_element(Inventor *inventor, const Store *store, const char **subscripts);
const char *load_subscript(Inventor *inventor, int needed);

/* The innermost index over an axis, or sometimes an outer one; NULL if there is none. */
const char *index_over(Inventor *inventor, int axis);

const char *load_old(Inventor *inventor, Store store);
const char *invent_leaf(Inventor *inventor, Kind kind);
const char *open_index(Inventor *inventor, int axis);
const char *invent_combination(Inventor *inventor, Kind kind, const char *a, const char *b);

/* A value that is sure to use the last `needed` indices, and so gives them their ranges. */
const char *invent_anchored(Inventor *inventor, Kind kind, int needed, int budget);

/* invent_access.c: a new input, read through a window, in halves, or as one long row. */
const char *invent_access(Inventor *inventor, Kind kind);
const char *new_scalar_of(Inventor *inventor, Type type);

/* invent_forms.c, which explains the notation of patterns. */
typedef struct Pattern {
    Nesting nesting; /* an axis that the host loops over counts twice, to keep the launches few */
    const char *text;
} Pattern;

const char *invent_by_pattern(Inventor *inventor, const Pattern *pattern);
const char *invent_form_kernel(Inventor *inventor);

/* invent_integers.c */
const char *invent_integer_kernel(Inventor *inventor);

/* invent_grid.c. The first gives a float made of these two. */
const char *invent_from(Inventor *inventor, const char *first, const char *second);
const char *invent_block_kernel(Inventor *inventor);

/* A form with its marks filled in: see invent_value.c. */
const char *invent_form(Inventor *inventor, const char *form, int budget);
const char *invent_value(Inventor *inventor, Kind kind, int budget);

#endif
