/* What the interpreter's parts share.
 *
 * Each statement's expressions are flattened once into steps (steps.c), each placed in the
 * outermost loop that it can be. A statement at the top of a kernel puts a new layer over its
 * target (layer.c), so that it reads only what came before it. Where its subscripts can be
 * inverted, the layer stays empty and each element is worked out when it is first read (action.c).
 * That is what makes checking a sample of a large result cheap. A grid or a `for` runs in full, in
 * one new layer for each tensor that it writes. */
#ifndef KILN_INTERP_STATE_H
#define KILN_INTERP_STATE_H

#include "base/random.h"
#include "interp/accumulate.h"
#include "interp/interp.h"

typedef struct Action Action;
typedef LIST(Action *) Actions;

/* Which point of an interval a loop carries on with; see drift.c. */
typedef enum Probe {
    PROBE_NONE,
    PROBE_LOW,
    PROBE_HIGH,
    PROBE_NEAR,
    PROBE_MIXED,
    PROBE_REMIXED,
    PROBE_COUNT
} Probe;

/* One element that an assignment is about to write, or add to. */
typedef struct Store {
    const Stmt *stmt;
    const struct Scope *scope; /* of its innermost index */
    struct Layer *written;
    struct Layer *read; /* what its own loads of the target see */
    const int64_t *at;
    const Estimate *value;
} Store;

typedef struct Interp {
    Context *ctx;
    const Arguments *arguments;
    Config config;
    Leeway leeway;
    int samples;
    Random random;
    Probe probe;
    Block body;     /* of the kernel, as written */
    Map slots;      /* Var to Estimate, for all but the indices of assignments and reductions */
    Map layers;     /* Tensor to its top Layer */
    Map routines;   /* Function to its Actions */
    uint64_t clock; /* counts the assignments run */
    uint64_t launch_start;  /* the clock when this grid, or statement outside any, began */
    uint64_t program_start; /* and when this program of it did */
    bool in_grid;
    int64_t shared_stores;  /* counts the elements written, but for locals */
    struct Path *path;      /* through the function that is running, or NULL */
    int64_t doubtful_cells; /* counts the elements that subscripts in doubt have reached */
    bool is_lost;           /* too much was in doubt to follow, so any result would do */

    double deadline;   /* past it, unless it is 0, the run fails and sets `is_late` */
    int64_t unwatched; /* steps since it last looked at the clock */
    bool *is_late;

    /* A call is a step, and its function's body is statements of steps. These lead back up. The
     * second is for once the slots of the function's parameters are set, which it may change. */
    const Actions *(*routine_of)(struct Interp *interp, const Function *function);
    Estimate (*routine_run)(struct Interp *interp, const Actions *routine);

    /* If this is set, every statement runs in full and in order, and it is told of each store. */
    void (*watch)(struct Interp *interp, const Store *store);
} Interp;

#endif
