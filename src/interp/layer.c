/* The contents of tensors, as sparse layers of estimates over the caller's memory. */
#include "interp/layer.h"

#include "interp/doubt.h"
#include "interp/drift.h"
#include <math.h>

enum { PAGE_CELLS = 64 };

typedef struct Cell {
    Estimate estimate; /* not yet narrowed while it is being added to */
    Sum *sum;          /* of a float's `+=` */
    uint64_t written;  /* the clock then; 0 for never */
    bool is_adding;
    bool is_contested; /* by several programs, of which any may come last */
} Cell;

Layer *layer_bottom(Interp *interp, const Tensor *tensor, Buffer buffer)
{
    Layer *layer = NEW(interp->ctx, Layer);
    int64_t bytes = type_info[tensor->type].bytes;
    *layer = (Layer){tensor, buffer, .span = (int64_t)buffer.bytes / bytes};
    if (tensor_is_param(tensor))
        layer->lowest = (buffer.start - buffer.data) / bytes;
    map_put(interp->ctx, &interp->layers, tensor, layer);
    return layer;
}

Layer *layer_push(Interp *interp, Layer *below)
{
    Layer *layer = NEW(interp->ctx, Layer);
    *layer = (Layer){below->tensor, below->buffer, below, NULL, below->lowest, below->span};
    map_put(interp->ctx, &interp->layers, below->tensor, layer);
    return layer;
}

static int64_t offset_of(const Layer *layer, const int64_t *at)
{
    return buffer_offset(&layer->buffer, layer->tensor->rank, at);
}

static Cell *find_cell(const Layer *layer, int64_t offset)
{
    int64_t place = offset - layer->lowest;
    Cell *page = layer->pages ? layer->pages[place / PAGE_CELLS] : NULL;
    return page ? &page[place % PAGE_CELLS] : NULL;
}

static Cell *make_cell(Interp *interp, Layer *layer, int64_t offset)
{
    if (!layer->pages)
        layer->pages = NEW_ARRAY(interp->ctx, Cell *, layer->span / PAGE_CELLS + 1);
    Cell **page = &layer->pages[(offset - layer->lowest) / PAGE_CELLS];
    if (!*page)
        *page = NEW_ARRAY(interp->ctx, Cell, PAGE_CELLS);
    return &(*page)[(offset - layer->lowest) % PAGE_CELLS];
}

static bool is_local(const Layer *layer)
{
    return layer->tensor->role == ROLE_LOCAL;
}

/* What an earlier program left in a local does not count. */
static bool is_written(const Interp *interp, const Layer *layer, const Cell *cell)
{
    return cell && cell->written > (is_local(layer) ? interp->program_start : 0);
}

bool layer_holds(const Layer *layer, const int64_t *at)
{
    const Cell *cell = find_cell(layer, offset_of(layer, at));
    return cell && cell->written;
}

/* One addition has no order to choose, so it is exact. */
static Estimate cell_estimate(const Interp *interp, const Layer *layer, const Cell *cell)
{
    if (!cell->is_adding)
        return cell->estimate;
    Type stored = layer->tensor->type;
    Estimate total = cell->sum && cell->sum->count > 2
                         ? sum_estimate(cell->sum, type_info[stored].compute, interp->leeway)
                         : cell->estimate;
    return estimate_narrow(&total, stored);
}

static Estimate poison(const Interp *interp, Type stored)
{
    Value value = type_is_float(stored) ? (Value){.real = NAN} : type_highest(stored);
    return interp->leeway.is_tracked ? estimate_unknown(value, type_info[stored].compute)
                                     : estimate_exact(value);
}

/* False if the layer leaves the element as it was. */
static bool read_own(Interp *interp, Layer *layer, const int64_t *at, int64_t offset, bool keep,
                     Estimate *estimate)
{
    const Cell *cell = find_cell(layer, offset);
    if (is_written(interp, layer, cell)) {
        *estimate = cell_estimate(interp, layer, cell);
        return true;
    }
    if (!layer->source || !layer->element_of(interp, layer->source, at, estimate))
        return false;
    if (keep)
        *make_cell(interp, layer, offset) = (Cell){*estimate, .written = 1};
    return true;
}

Estimate layer_read(Interp *interp, Layer *layer, const int64_t *at, Type stored, bool keep)
{
    int64_t offset = offset_of(layer, at);
    const char *memory = layer->buffer.data;
    if (memory && !layer->below)
        return estimate_exact(element_get(memory, stored, offset));

    Estimate estimate;
    bool is_unknown = layer->is_unknown;
    while (layer && !read_own(interp, layer, at, offset, keep, &estimate)) {
        layer = layer->below;
        is_unknown |= layer && layer->is_unknown;
    }
    if (layer && layer->is_carried && interp->probe)
        estimate = probe_point(interp->probe, &estimate, layer->tensor->type, offset);
    if (layer)
        estimate = estimate_reinterpret(&estimate, layer->tensor->type, stored, interp->leeway);
    else if (memory)
        estimate = estimate_exact(element_get(memory, stored, offset));
    else
        estimate = poison(interp, stored);
    return is_unknown ? estimate_unknown(estimate.value, type_info[stored].compute) : estimate;
}

Estimate layer_load(Interp *interp, Layer *layer, const Estimate *const *subscripts, Type stored)
{
    int rank = layer->tensor->rank;
    int64_t at[MAX_RANK];
    bool is_inside = true, is_exact = true;
    for (int d = 0; d < rank; d++) {
        at[d] = subscripts[d]->value.integer;
        is_inside &= at[d] >= 0 && at[d] < layer->buffer.dims[d];
        is_exact &= subscripts[d]->is_exact;
    }
    const Estimate zero = estimate_exact((Value){0});
    Estimate element = is_inside ? layer_read(interp, layer, at, stored, true) : zero;
    if (is_exact)
        return element;
    Type type = type_info[stored].compute;
    Reach reach = subscripts_reach(interp, &layer->buffer, rank, subscripts);
    if (reach.count < 0)
        return estimate_unknown(element.value, type);
    for (int64_t i = 0; i < reach.count; i++) {
        reach_element(&reach, i, at);
        Estimate other = layer_read(interp, layer, at, stored, true);
        element = estimate_either(&element, &other, type);
    }
    return reach.may_miss_all ? estimate_either(&element, &zero, type) : element;
}

static void set_cell(Interp *interp, const Layer *layer, Cell *cell, const Estimate *estimate)
{
    Type stored = layer->tensor->type;
    Estimate narrowed = estimate_narrow(estimate, stored);
    cell->is_contested = !is_local(layer) && cell->written > interp->launch_start &&
                         (cell->is_contested || cell->written <= interp->program_start);
    if (interp->leeway.is_tracked && (cell->is_contested || cell->written == interp->clock)) {
        Estimate rival = cell_estimate(interp, layer, cell);
        narrowed = estimate_either(&narrowed, &rival, type_info[stored].compute);
    }
    cell->estimate = narrowed;
    cell->is_adding = false;
}

static void start_adding(Interp *interp, Layer *layer, Cell *cell, const int64_t *at)
{
    Type stored = layer->tensor->type;
    Estimate old = layer_read(interp, layer, at, stored, false);
    cell->estimate = estimate_flushed(&old, type_info[stored].compute, interp->leeway);
    cell->is_adding = true;
    cell->is_contested &= cell->written > interp->launch_start;
    if (!type_is_float(stored))
        return;
    if (!cell->sum)
        cell->sum = NEW(interp->ctx, Sum);
    *cell->sum = (Sum){0};
    sum_add(cell->sum, &cell->estimate, interp->leeway);
}

/* A statement rounds its total once. Outside locals the sum goes on from one statement of a grid to
 * the next, since other programs' terms may come in any order. */
static void add_to_cell(Interp *interp, Layer *layer, Cell *cell, const int64_t *at,
                        const Estimate *term)
{
    Type stored = layer->tensor->type;
    bool is_new_statement = cell->written != interp->clock;
    if (!cell->is_adding || cell->written <= interp->launch_start ||
        (is_new_statement && is_local(layer))) {
        start_adding(interp, layer, cell, at);
    } else if (is_new_statement && cell->sum) {
        cell->sum->total = cell_estimate(interp, layer, cell).value.real;
        cell->sum->slack += type_is_narrow(stored) ? float_epsilon(stored) : 0;
    }
    cell->estimate =
        estimate_binary(OP_ADD, type_info[stored].compute, &cell->estimate, term, interp->leeway);
    if (cell->sum)
        sum_add(cell->sum, term, interp->leeway);
}

void layer_write(Interp *interp, Layer *layer, const int64_t *at, const Estimate *estimate,
                 StoreMode mode)
{
    Cell *cell = make_cell(interp, layer, offset_of(layer, at));
    if (mode == STORE_ADD)
        add_to_cell(interp, layer, cell, at, estimate);
    else
        set_cell(interp, layer, cell, estimate);
    cell->written = interp->clock;
    interp->shared_stores += !is_local(layer);
}

void layer_write_perhaps(Interp *interp, Layer *layer, const int64_t *at, const Estimate *estimate,
                         StoreMode mode)
{
    Type stored = layer->tensor->type, type = type_info[stored].compute;
    /* Adding -0 changes nothing, not even another zero. */
    Estimate instead = mode != STORE_ADD     ? layer_read(interp, layer, at, stored, false)
                       : type_is_float(type) ? estimate_exact((Value){.real = -0.0})
                                             : estimate_exact((Value){0});
    Estimate either = estimate_either(estimate, &instead, type);
    layer_write(interp, layer, at, &either, mode);
}
