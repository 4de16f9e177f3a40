/* Finds one expression, in the counters of a small loop nest, for each of a list of expressions:
 *
 *     b[k], b[k + 8], b[k + N], b[k + N + 8]      is      b[k + u * N + v * 8]  for u < 2, v < 2
 *
 * Variables that differ become the elements of an array. For roll.c alone. */
#ifndef KILN_LOWER_TEMPLATE_H
#define KILN_LOWER_TEMPLATE_H

#include "ir/kernel.h"

/* The place in an array that a variable has been given. */
typedef struct Element {
    Var *array;
    int position;
} Element;

typedef struct Matcher {
    Context *ctx;
    const Map *declared; /* the variables that may become elements, to their STMT_LETs */
    Map *elements;       /* those that have, to an Element */
    const Map *movable;  /* the variables whose values may be computed inside the loops instead */
    Ranges loops;        /* outermost first; each starts at 0 and has a constant end */
    int count;           /* of their turns, and so of each list */

    Block lets;   /* what each turn must declare first */
    Map moved;    /* the variables that those stand for */
    Vars bound;   /* that have become elements here; see matcher_undo() */
    Map solved;   /* the first of a list of variables, to its Solution */
    bool misfits; /* other loops might have served where these did not */
} Matcher;

/* NULL if there is none. */
Expr *find_template(Matcher *matcher, Expr *const *list);

/* Takes back the elements that the matcher made. */
void matcher_undo(Matcher *matcher);

#endif
