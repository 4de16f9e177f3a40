/* Gives a strip of a right operand that is not packed the layout of one that is. All that one step
 * of the sum may read of a tensor is copied, a word at a time if its elements are narrow:
 *
 *     for each step b of the K-block, word e of a block, and column j of the strip
 *         w_qs_strip[b, e, j] = the word at w[j, b].qs[4 * e]
 */
#include "schedule/build/build.h"

#include "ir/runs.h"

enum { MOST_ELEMENTS = 1024, QUAD = 4 };

typedef struct Interleaver {
    Block *block;
    Strip *strip;
    Vars inner; /* the indices of the sums inside a term */
    Expr *column, *step;
} Interleaver;

/* A load as the first element of what one step reads, and a place in that along some dimensions. */
typedef struct Window {
    Expr *first;
    int count;
    int dims[MAX_RANK];
    int64_t lengths[MAX_RANK];
    Expr *places[MAX_RANK];
} Window;

static bool uses_inner(const Interleaver *interleaver, const Expr *expr)
{
    EACH (index, interleaver->inner)
        if (expr_uses(expr, *index))
            return true;
    return false;
}

/* How much of dimension `d` a step may read, from `start` on; 0 if that cannot be told. */
static int64_t window_along(Context *ctx, const Interleaver *interleaver, const Expr *load, int d,
                            Expr **start)
{
    Var *depth = interleaver->strip->depth;
    Expr *subscript = load->args[d], *step, *rest;
    if (subscript->reads || (load->detail >> d & 1) ||
        !index_split(ctx, subscript, depth, &step, &rest) || step->op != OP_CONST)
        return 0;
    EACH (index, rest->indices)
        if (!uses_inner(interleaver, expr_var(ctx, *index)))
            return 0;
    const Expr *dim = load->tensor->dims[d];
    *start = expr_mul(ctx, expr_var(ctx, depth), step);
    if (step->low == 0)
        return dim->op == OP_CONST ? dim->low : 0;
    Expr *reached = expr_mul(ctx, step, interleaver->strip->steps);
    return rest->low >= 0 && rest->high < step->low && index_equal(ctx, reached, (Expr *)dim)
               ? step->low
               : 0;
}

static bool find_window(Context *ctx, const Interleaver *interleaver, Expr *load, Window *window)
{
    Expr **starts = duplicate(ctx, load->args, (size_t)load->count * sizeof(Expr *));
    int64_t elements = 1;
    *window = (Window){0};
    for (int d = 0; d < load->count; d++) {
        bool is_needed = uses_inner(interleaver, load->args[d]);
        Expr *start = NULL;
        int64_t length =
            is_needed || d == load->count - 1 ? window_along(ctx, interleaver, load, d, &start) : 0;
        if ((is_needed && !length) || length > MOST_ELEMENTS / elements)
            return false;
        if (length <= 1 && !is_needed)
            continue;
        window->dims[window->count] = d;
        window->lengths[window->count] = length;
        window->places[window->count++] = index_simplify(ctx, expr_sub(ctx, load->args[d], start));
        starts[d] = start;
        elements *= length;
    }
    window->first = expr_rebuild(ctx, load, starts);
    return window->count + 2 <= MAX_RANK;
}

/* The elements in a word of the window's last dimension, or 1 if it is not read in words. */
static int elements_per_word(const Window *window)
{
    const Expr *load = window->first;
    int last = window->count - 1, length = 4 / type_info[load->tensor->type].bytes;
    bool has_words = last >= 0 && window->dims[last] == load->count - 1 && length > 1 &&
                     type_is_integer(load->tensor->type) && !load->tensor->values &&
                     expr_is_int(load->tensor->strides[load->count - 1], 1) &&
                     window->lengths[last] % length == 0;
    return has_words ? length : 1;
}

static Expr *in_strip(Context *ctx, const Strip *strip, Expr *value, Expr *column, Expr *step)
{
    Range idle = range_new(ctx, "idle", expr_int(ctx, 0), expr_int(ctx, 1));
    value = overhanging_value(ctx, value,
                              (Overhang){strip->column, expr_add(ctx, strip->first_column, column)},
                              (Overhang){idle, idle.start});
    return expr_substitute(ctx, value, strip->depth, expr_add(ctx, strip->k_block.start, step));
}

/* Where the columns lie end to end, the copy that takes much of each record asks for the next
 * strip, in order, and evenly over its `loops`. */
static void prefetch_next_strip(Context *ctx, Strip *strip, const Window *window, Ranges loops)
{
    Expr *first = window->first;
    const Tensor *whole = first->tensor->whole ? first->tensor->whole : first->tensor;
    Expr *across = load_step(ctx, first, strip->column.index);
    Expr *along = load_step(ctx, first, strip->depth);
    int64_t elements = 1;
    for (int i = 0; i < window->count; i++)
        elements *= window->lengths[i];
    if (!strip->prefetches || !across || !along || along->op != OP_CONST || along->low < 1 ||
        3 * elements < along->low || !expr_is_int(first->tensor->strides[first->count - 1], 1) ||
        !index_equal(ctx, across, expr_mul(ctx, along, strip->steps)) ||
        !map_add(ctx, &strip->copies, whole))
        return;
    int64_t span = spread_span(strip->lanes), share = along->low * span;
    Expr *done = expr_mul(ctx, strip->k_block.start, expr_int(ctx, share));
    EACH (loop, loops) {
        share = loop == loops.items ? share : divide_up(share, loop->end->low);
        done = expr_add(ctx, done, expr_mul(ctx, expr_var(ctx, loop->index), expr_int(ctx, share)));
    }
    Expr *next = with_indices(ctx, first, strip->column.index,
                              expr_add(ctx, strip->first_column, expr_int(ctx, span)), strip->depth,
                              expr_int(ctx, 0));
    Expr **subscripts = duplicate(ctx, next->args, (size_t)next->count * sizeof(Expr *));
    Var *step = loops.items[loops.count - 1].index;
    step->is_far_ahead = true;
    for (int64_t at = 0; at < share * step->spread.tiles;
         at += LINE_BYTES / type_info[first->tensor->type].bytes) {
        subscripts[next->count - 1] = expr_add(ctx, done, expr_int(ctx, at));
        PUSH(ctx, step->ahead, expr_load(ctx, next->tensor, subscripts, 0));
    }
}

static Tensor *add_copy(Context *ctx, const Interleaver *interleaver, const Window *window,
                        int unit)
{
    Strip *strip = interleaver->strip;
    Expr *source = window->first, *place[MAX_RANK] = {0};
    Expr **subscripts = duplicate(ctx, source->args, (size_t)source->count * sizeof(Expr *));
    int64_t dims[MAX_RANK] = {strip->most_steps};
    Ranges ranges = {0};
    PUSH(ctx, ranges, range_to(ctx, strip->depth->name, strip->k_block.length, in_order));
    for (int i = 0; i < window->count; i++) {
        int size = i == window->count - 1 ? unit : 1;
        dims[i + 1] = window->lengths[i] / size;
        Range range =
            range_to(ctx, size > 1 ? "word" : "item", expr_int(ctx, dims[i + 1]), in_order);
        range.index->spread.tiles = size > 1 && dims[i + 1] >= QUAD ? QUAD : 1;
        Expr **subscript = &subscripts[window->dims[i]];
        *subscript = expr_add(ctx, *subscript,
                              expr_mul(ctx, expr_var(ctx, range.index), expr_int(ctx, size)));
        PUSH(ctx, ranges, range);
    }
    dims[ranges.count] = spread_span(strip->lanes);
    PUSH(ctx, ranges,
         range_to(ctx, strip->column.index->name, expr_int(ctx, spread_span(strip->lanes)),
                  (Spread){1, 1, strip->lanes.width}));
    for (int d = 0; d < ranges.count; d++)
        place[d] = expr_var(ctx, ranges.items[d].index);
    source = expr_rebuild(ctx, source, subscripts);
    source = in_strip(ctx, strip, unit > 1 ? load_run(ctx, source) : source,
                      place[ranges.count - 1], place[0]);
    Tensor *local = local_new(ctx, name_after(ctx, window->first, "strip"), source->type,
                              ranges.count, dims, 0);
    prefetch_next_strip(ctx, strip, window, (Ranges){ranges.items, ranges.count - 1});
    assign_add(ctx, interleaver->block, ranges, expr_load(ctx, local, place, 0), source)->text =
        format_text(ctx, "pack_%s", local->name);
    return local;
}

/* A narrow element, from the word that holds it at `place`. */
static Expr *element_in(Context *ctx, Expr *word, Expr *place, Type type)
{
    int bits = 8 * type_info[type].bytes;
    Expr *within = expr_binary(ctx, OP_MOD, place, expr_int(ctx, 32 / bits));
    Expr *count = expr_convert(ctx, TYPE_I32, expr_mul(ctx, within, expr_int(ctx, bits)));
    return expr_narrow(ctx, type, expr_binary(ctx, OP_SHR, word, count));
}

static Expr *from_copy(Rewriter *rewriter, Expr *load)
{
    Context *ctx = rewriter->ctx;
    Interleaver *interleaver = rewriter->data;
    Strip *strip = interleaver->strip;
    Window window;
    if (load->op != OP_LOAD || !expr_uses(load, strip->column.index) || load->tensor->values ||
        load->tensor->is_interleaved || is_contiguous(ctx, load, strip->column.index) ||
        (strip->row && expr_uses(load, strip->row)) || load->type == TYPE_BOOL ||
        !load_step(ctx, load, strip->column.index) || expr_find(ctx, load, OP_LOAD).count > 1 ||
        !find_window(ctx, interleaver, load, &window))
        return load;
    int unit = elements_per_word(&window), last = window.count - 1;
    if (is_run(load) && (unit == 1 ? last >= 0 && window.dims[last] == load->count - 1
                                   : !index_is_multiple(ctx, window.places[last], unit)))
        return load;
    if (unit > 1)
        window.first = load_run(ctx, window.first);
    Tensor *local = map_get(&strip->copies, window.first);
    if (!local)
        map_put(ctx, &strip->copies, window.first,
                local = add_copy(ctx, interleaver, &window, unit));
    Expr *place[MAX_RANK] = {interleaver->step};
    for (int i = 0; i < window.count; i++)
        place[i + 1] = index_divided(ctx, window.places[i], i == last ? unit : 1);
    place[window.count + 1] = interleaver->column;
    Expr *copy = expr_load(ctx, local, place, 0);
    return unit == 1 || is_run(load) ? copy
                                     : element_in(ctx, copy, window.places[last], load->stored);
}

/* A packed operand has columns past the last, so its loads need no test. */
static Expr *in_packed_strip(Rewriter *rewriter, Expr *load)
{
    const Interleaver *interleaver = rewriter->data;
    const Strip *strip = interleaver->strip;
    const Expr *column = interleaved_column(load);
    if (!column || column->op != OP_VAR || column->var != strip->column.index)
        return load;
    return expr_substitute(rewriter->ctx, load, column->var,
                           expr_add(rewriter->ctx, strip->first_column, interleaver->column));
}

Expr *interleave_operand(Context *ctx, Block *block, Strip *strip, Expr *term, Expr *column,
                         Expr *step)
{
    Interleaver interleaver = {block, strip, .column = column, .step = step};
    Exprs sums = expr_find(ctx, term, OP_REDUCE);
    EACH (sum, sums)
        PUSH(ctx, interleaver.inner, (*sum)->var);
    term = expr_rewrite(ctx, term, from_copy, &interleaver);
    term = expr_rewrite(ctx, term, in_packed_strip, &interleaver);
    return expr_rewrite(ctx, in_strip(ctx, strip, term, column, step), carry_digits, NULL);
}
