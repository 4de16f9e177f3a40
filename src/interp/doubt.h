/* The outcomes of an integer that steers the work, and is not exact. */
#ifndef KILN_INTERP_DOUBT_H
#define KILN_INTERP_DOUBT_H

#include "interp/state.h"

/* Gives one, and has the function that is running tried again with each of the others. */
int64_t decide(Interp *interp, const Estimate *estimate);

/* Whatever a function may give, over all the paths that `run` may take through it. */
Estimate over_paths(Interp *interp, Estimate (*run)(Interp *, const void *), const void *data,
                    Type type);

/* How far a range may run. Clears `*is_followed` if that is too far past its best end. */
int64_t furthest_end(const Estimate *end, bool *is_followed);

/* The elements that subscripts may mean. */
typedef struct Reach {
    int rank;
    int64_t first[MAX_RANK], dims[MAX_RANK];
    int64_t count;     /* in range; -1 if they are too many to follow */
    bool may_miss_all; /* and be out of range */
} Reach;

Reach subscripts_reach(Interp *interp, const Buffer *buffer, int rank,
                       const Estimate *const *subscripts);
void reach_element(const Reach *reach, int64_t number, int64_t *at);

#endif
