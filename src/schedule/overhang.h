/* Tiles that hang over the end of an axis. */
#ifndef KILN_SCHEDULE_OVERHANG_H
#define KILN_SCHEDULE_OVERHANG_H

#include "schedule/scheduler.h"

/* A position on an axis, which may be past its end. */
typedef struct Overhang {
    Range axis;
    Expr *at;
} Overhang;

/* `value` at two such positions. Past an end it is safe to evaluate, and means nothing. */
Expr *overhanging_value(Context *ctx, Expr *value, Overhang first, Overhang second);

/* The same for a body of plain statements, which stores nothing past an end. */
Block overhanging_body(Context *ctx, Block body, Overhang row, Overhang column);

#endif
