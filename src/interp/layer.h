/* The contents of tensors. */
#ifndef KILN_INTERP_LAYER_H
#define KILN_INTERP_LAYER_H

#include "interp/state.h"

/* What one statement or grid makes of a tensor. The bottom layer is the caller's memory, or for
 * scratch, poison. */
typedef struct Layer {
    const Tensor *tensor;
    Buffer buffer;
    struct Layer *below;
    struct Cell **pages; /* by offset from the lowest element */
    int64_t lowest, span;
    Action *source; /* the assignment that gives elements on demand, or NULL */
    /* What that writes to an element; false if it writes nothing there. */
    bool (*element_of)(Interp *interp, Action *source, const int64_t *at, Estimate *estimate);
    bool is_unknown; /* something was written, and there is no telling where */
    bool is_carried; /* a loop outside any grid writes it */
    bool is_partial; /* only a sample of its grid's programs ran */
} Layer;

/* Each becomes its tensor's top layer. */
Layer *layer_bottom(Interp *interp, const Tensor *tensor, Buffer buffer);
Layer *layer_push(Interp *interp, Layer *below);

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

#endif
