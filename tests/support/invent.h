/* Random but valid kernels and functions, as source, for property tests. */
#ifndef KILN_TESTS_INVENT_H
#define KILN_TESTS_INVENT_H

#include "base/random.h"
#include "lang/lang.h"

/* Every dimension is one of these sizes. */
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
} Invention;

/* An expression of operands of mixed types, whose shapes broadcast. */
Invention invent_function(Context *ctx, Random *random);

/* Several statements, with reductions, strides, guarded and indirect subscripts and `inout`. */
Invention invent_kernel(Context *ctx, Random *random);

#endif
