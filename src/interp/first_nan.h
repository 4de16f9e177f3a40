/* Finds where a call first makes a NaN: stores one, from operands that held none. */
#ifndef KILN_INTERP_FIRST_NAN_H
#define KILN_INTERP_FIRST_NAN_H

#include "ir/target.h"
#include "tensor/arguments.h"

typedef enum NanOrigin {
    NAN_NONE,
    NAN_MADE,
    NAN_INPUT,     /* none is made, but one was given */
    NAN_UNWRITTEN, /* none is made, but an element is read that nothing has written */
    NAN_ORIGIN_COUNT
} NanOrigin;

typedef struct FirstNan {
    NanOrigin origin;

    /* The element: the one stored, given or read. Subscripts are as the source counts them. */
    const char *name;
    bool is_scalar;
    int rank;
    int64_t subscripts[MAX_RANK];
    const char *part; /* "real" or "imaginary"; NULL unless it is complex */

    /* Of the statement, if it was made or is unwritten. */
    Position position;
    Config indices;        /* of loops and grids, of the statement, then of reductions */
    const char *operation; /* that made it: "sqrt(-1.0)" */
} FirstNan;

/* Runs the statements in order, each through its indices in order, and stops at the first NaN that
 * is made. The arguments are complete, and stay as they are. */
FirstNan interp_first_nan(Context *ctx, const Arguments *arguments, Config config);

#endif
