/* Branches, bounds and subscripts that depend on a value in doubt.
 *
 * i32(10 * exp(x)) may be 26 or 27, and a correct kernel may go on with either. Each outcome is
 * followed, and the result allows what any of them gives, and nothing else. */
#include "interp/doubt.h"

/* Past these, any result is allowed. */
enum { MOST_DECISIONS = 24, MOST_PATHS = 256, MOST_OUTCOMES = 64, MOST_CELLS = 1 << 24 };

/* For each decision that a call has met so far, the outcome taken and how many there are. The
 * outcomes are counted from the best one. */
typedef struct Path {
    int taken[MOST_DECISIONS], outcomes[MOST_DECISIONS];
    int length, next;
} Path;

static bool has_few_outcomes(const Estimate *estimate)
{
    return estimate->high.bits - estimate->low.bits < MOST_OUTCOMES;
}

static bool is_best_path(const Path *path)
{
    for (int i = 0; i < path->length; i++)
        if (path->taken[i])
            return false;
    return true;
}

int64_t decide(Interp *interp, const Estimate *estimate)
{
    Path *path = interp->path;
    if (estimate->is_exact)
        return estimate->value.integer;
    if (!path || path->next == MOST_DECISIONS || !has_few_outcomes(estimate)) {
        interp->is_lost = true;
        /* Off the best path, a loop that is in doubt might never end. */
        return !path || is_best_path(path) ? estimate->value.integer : 0;
    }
    int64_t low = estimate->low.integer;
    int at = path->next++, outcomes = (int)(estimate->high.integer - low) + 1;
    if (at == path->length) {
        path->taken[path->length++] = 0;
        path->outcomes[at] = outcomes;
    }
    return low + (estimate->value.integer - low + path->taken[at]) % outcomes;
}

/* Counts on like an odometer; false after the last. */
static bool next_path(Path *path)
{
    while (path->length > 0 && ++path->taken[path->length - 1] == path->outcomes[path->length - 1])
        path->length--;
    path->next = 0;
    return path->length > 0;
}

Estimate over_paths(Interp *interp, Estimate (*run)(Interp *, const void *), const void *data,
                    Type type)
{
    Path path, *outer = interp->path;
    bool was_lost = interp->is_lost;
    path.length = path.next = 0;
    interp->path = &path;
    interp->is_lost = false;
    Estimate result = run(interp, data);
    for (int paths = 1; !interp->is_lost && next_path(&path); paths++) {
        Estimate other = run(interp, data);
        result = estimate_either(&result, &other, type);
        interp->is_lost |= paths == MOST_PATHS;
    }
    if (interp->is_lost)
        result = estimate_unknown(result.value, type);
    interp->path = outer;
    interp->is_lost = was_lost;
    return result;
}

int64_t furthest_end(const Estimate *end, bool *is_followed)
{
    bool is_near = end->high.bits - end->value.bits < MOST_OUTCOMES;
    *is_followed &= is_near;
    return is_near ? end->high.integer : end->value.integer;
}

Reach subscripts_reach(Interp *interp, const Buffer *buffer, int rank,
                       const Estimate *const *subscripts)
{
    Reach reach = {rank, .count = 1};
    for (int d = 0; d < rank; d++) {
        int64_t low = subscripts[d]->low.integer, high = subscripts[d]->high.integer;
        reach.may_miss_all |= low < 0 || high >= buffer->dims[d];
        reach.first[d] = low < 0 ? 0 : low;
        high = high < buffer->dims[d] ? high : buffer->dims[d] - 1;
        reach.dims[d] = high < reach.first[d] ? 0 : high - reach.first[d] + 1;
        reach.count *= reach.dims[d];
    }
    if (reach.count > 1) {
        bool fits = reach.count <= MOST_CELLS - interp->doubtful_cells;
        interp->doubtful_cells += fits ? reach.count : 0;
        reach.count = fits ? reach.count : -1;
    }
    return reach;
}

void reach_element(const Reach *reach, int64_t number, int64_t *at)
{
    for (int d = reach->rank - 1; d >= 0; d--) {
        at[d] = reach->first[d] + number % reach->dims[d];
        number /= reach->dims[d];
    }
}
