/* Random but valid kernels and functions, as source, for property tests. */
#ifndef KILN_TESTS_INVENT_H
#define KILN_TESTS_INVENT_H

#include "base/random.h"
#include "lang/lang.h"

/* Every dimension follows from one of these sizes, or from the constant that stands for it. */
enum { AXES = 3 };
extern const char *const axis_names[AXES];

/* How many nested loops run over each axis at some point of a kernel. */
typedef struct Nesting {
    int loops[AXES];
} Nesting;

typedef struct Invention {
    const char *source; /* on one line; it defines `invented` */
    Bindings bindings;  /* of a function: its operands' types */
    Shapes shapes;      /* and their shapes */
    LIST(Nesting) nestings;
    Config constants; /* by the names of the axes that they stand for */
} Invention;

/* A function of operands of mixed types, whose shapes broadcast; a block kernel; or a kernel of
 * several statements, with reductions, windows, masks, strides, `inout`, subscripts that leave
 * their tensor, and integers that wrap. */
Invention invent(Context *ctx, Random *random);

/* A kernel with tables, structs, calls, loops, edges, inferred ranges, scans or sorting. */
Invention invent_forms(Context *ctx, Random *random);

/* A product, a convolution or a filter of small integers. */
Invention invent_integers(Context *ctx, Random *random);

/* invent_stages.c */
Invention invent_stencils(Context *ctx, Random *random);
Invention invent_products(Context *ctx, Random *random);

/* Fixed-point arithmetic on images of 8 and 16 bits. */
Invention invent_narrow(Context *ctx, Random *random);

Request invention_request(Context *ctx, const Invention *invention);

#endif
