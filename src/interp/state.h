/* What the interpreter's parts share.
 *
 * Each statement's expressions are flattened once into steps (steps.c), each placed in the
 * outermost loop that it can be. A statement at the top of a kernel puts a new layer over its
 * target (layer.c), so that it reads only what came before it. Where its subscripts can be
 * inverted, the layer stays empty and each element is worked out when it is first read (action.c).
 * That is what makes checking a sample of a large result cheap. */
#ifndef KILN_INTERP_STATE_H
#define KILN_INTERP_STATE_H

#include "base/random.h"
#include "interp/accumulate.h"
#include "interp/interp.h"

typedef struct Action Action;
typedef LIST(Action *) Actions;

typedef struct Interp {
    Context *ctx;
    const Arguments *arguments;
    Config config;
    Leeway leeway;
    int samples;
    Random random;
    Block body;     /* of the kernel, as written */
    Map slots;      /* Var to Estimate, for all but the indices of assignments and reductions */
    Map layers;     /* Tensor to its top Layer */
    Map routines;   /* Function to its Actions */
    uint64_t clock; /* counts the assignments run */
    uint64_t program_start; /* the clock when this program of a grid began */
    int64_t shared_stores;  /* counts the elements written, but for locals */
    struct Path *path;      /* through the function that is running, or NULL */
    int64_t doubtful_cells; /* counts the elements that subscripts in doubt have reached */
    bool is_lost;           /* too much was in doubt to follow, so any result would do */
} Interp;

/* doubt.c: the outcomes of an integer that steers the work, and is not exact. */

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

/* steps.c */

typedef LIST(struct Step *) Steps;

/* The inside of one loop, or with no index, what lies outside all of a statement's loops. */
typedef struct Scope {
    struct Scope *outer;
    const Var *index;
    Estimate *slot; /* the index's value */
    int depth;
    int full_depth; /* of the statement's innermost loop; for a reduction's scope, its own */
    Steps steps;
    Map results;   /* Expr to its Step */
    uint64_t runs; /* how often its steps have run */
} Scope;

Scope *scope_new(Interp *interp, Scope *outer, const Var *index);

/* Adds steps for `expr` to `scope` or those around it, and gives where they leave its value. */
const Estimate *scope_add(Interp *interp, Scope *scope, const Expr *expr);
void scope_run(Interp *interp, Scope *scope);

Estimate *variable_slot(Interp *interp, const Var *var);

/* Of an expression with no free index. */
Value evaluate_once(Interp *interp, const Expr *expr);

/* fold.c */

typedef struct Fold Fold;

/* For an OP_REDUCE that is placed in `scope`. */
Fold *fold_new(Interp *interp, Scope *scope, const Expr *expr);
Estimate fold_run(Interp *interp, Fold *fold);

/* layer.c */

/* What one statement or grid makes of a tensor. The bottom layer is the caller's memory, or for
 * scratch, poison. */
typedef struct Layer {
    const Tensor *tensor;
    Buffer buffer;
    struct Layer *below;
    struct Cell **pages; /* by offset from the lowest element */
    int64_t lowest, span;
    Action *source;  /* the assignment that gives elements on demand, or NULL */
    bool is_unknown; /* something was written, and there is no telling where */
    bool is_partial; /* only a sample of its grid's programs ran */
} Layer;

Layer *layer_top(Interp *interp, const Tensor *tensor);
Layer *layer_push(Interp *interp, const Tensor *tensor);

/* What a load gives: 0 out of range, and any of the elements that subscripts in doubt may mean. */
Estimate layer_load(Interp *interp, Layer *layer, const Estimate *const *subscripts, Type stored);

/* An element that is in range. `keep` remembers one that had to be worked out. */
Estimate layer_read(Interp *interp, Layer *layer, const int64_t *at, Type stored, bool keep);
void layer_write(Interp *interp, Layer *layer, const int64_t *at, const Estimate *estimate,
                 StoreMode mode);
/* The same for a write that may not happen. */
void layer_write_perhaps(Interp *interp, Layer *layer, const int64_t *at, const Estimate *estimate,
                         StoreMode mode);
bool layer_holds(const Layer *layer, const int64_t *at);

/* action.c */

void run_kernel(Interp *interp);

/* What an assignment writes to an element; false if it writes nothing there. */
bool action_element(Interp *interp, Action *action, const int64_t *at, Estimate *estimate);

/* A function's body, ready to run. */
const Actions *routine_of(Interp *interp, const Function *function);

/* Once the slots of the function's parameters are set. It may change them. */
Estimate routine_run(Interp *interp, const Actions *routine);

#endif
