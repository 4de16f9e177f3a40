/* What the elaborators of reductions share. */
#ifndef KILN_LANG_REDUCTION_H
#define KILN_LANG_REDUCTION_H

#include "lang/elaborate.h"

typedef struct Reducer Reducer;

/* One reduction as written. */
typedef struct Written {
    Elaborator *el;
    const Reducer *reducer;
    Position position;
    Nodes indices, users;
} Written;

struct Reducer {
    const char *name;
    Term (*elaborate)(const Written *written);
    Reduction reduction;
    unsigned kinds;
    bool is_scan;
};

/* reduction.c */

Ranges open_indices(const Written *written);
Term elaborate_term(const Written *written);
Expr *reduce_and_close(Elaborator *el, Reduction reduction, Ranges ranges, Expr *body);
Term elaborate_total(const Written *written);
bool depends_on_another(Ranges ranges);
Expr *length_of(Context *ctx, Expr *end);

/* mean.c */

Term elaborate_mean(const Written *written);
Term elaborate_mean_rest(const Written *written); /* what rounding the mean leaves over */
Term elaborate_variance(const Written *written);

#endif
