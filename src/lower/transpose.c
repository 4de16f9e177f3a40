/* Where there are as many copies as lanes, the two can change places in registers. That turns
 * strided reads into contiguous ones, and many folds of one vector into one fold of many. */
#include "ir/runs.h"
#include "lower/lowering.h"

enum { QUAD = 4 };

Expr *pick_runs(Context *ctx, bool odd, int run, Expr *a, Expr *b)
{
    return expr_make(ctx,
                     (Expr){odd ? OP_ODDS : OP_EVENS, a->type, a->lanes, 2, (Expr *[]){a, b}, run});
}

/* Vector `number` of `count`, after the rounds that exchange runs of `run` lanes and longer. The
 * copies all ask for the same nodes, so each exchange is done once. */
static Expr *exchanged(Context *ctx, Expr *const *vectors, int count, int number, int run)
{
    if (run == count)
        return vectors[number];
    Expr *low = exchanged(ctx, vectors, count, number & ~run, 2 * run);
    Expr *high = exchanged(ctx, vectors, count, number | run, 2 * run);
    return pick_runs(ctx, number & run, run, low, high);
}

/* Two vectors' lanes in turn, as two vectors; or with `undoes`, the other way. */
static void interleave(Context *ctx, Expr *vectors[2], bool undoes)
{
    int lanes = vectors[0]->lanes;
    for (int step = 1; step < lanes; step *= 2) {
        int run = undoes ? lanes / 2 / step : step;
        Expr *evens = pick_runs(ctx, false, run, vectors[0], vectors[1]);
        vectors[1] = pick_runs(ctx, true, run, vectors[0], vectors[1]);
        vectors[0] = evens;
    }
}

/* Whether the lanes reach one half of adjacent pairs, as those of a complex tensor do. */
static bool is_half_of_pairs(const Frame *frame, const Expr *load, const Expr *read)
{
    int last = load->count - 1;
    return read->op == OP_READ && read->detail == ACCESS_STRIDED && !is_run(read) &&
           expr_is_int(read->args[1], 2) && expr_is_int(read->args[2], true) &&
           can_transpose(frame->lowering->machine, read->type) &&
           expr_is_int(load->tensor->dims[last], 2) &&
           expr_is_int(load->tensor->strides[last], 1) &&
           (expr_is_int(load->args[last], 0) || expr_is_int(load->args[last], 1));
}

/* The whole vector that starts `distance` elements on from a strided read. */
static Expr *contiguous_at(Context *ctx, const Expr *read, Expr *distance)
{
    Expr shape = *read;
    shape.detail = ACCESS_CONTIGUOUS;
    shape.args = (Expr *[]){index_simplify(ctx, expr_add(ctx, read->args[0], distance)),
                            expr_int(ctx, 1), read->args[2]};
    return expr_make(ctx, shape);
}

static Expr *read_half(Context *ctx, const Expr *load, const Expr *read)
{
    int64_t half = load->args[load->count - 1]->value.integer;
    Expr *vectors[] = {contiguous_at(ctx, read, expr_int(ctx, -half)),
                       contiguous_at(ctx, read, expr_int(ctx, read->lanes - half))};
    interleave(ctx, vectors, true);
    return vectors[half];
}

/* The number of the target that lies `distance` elements after the first, or -1. */
static int neighbour(Context *ctx, Exprs targets, const Expr *first, int distance)
{
    Expr *offset = expr_add(ctx, first->args[0], expr_int(ctx, distance));
    for (int i = 0; i < targets.count; i++)
        if (index_equal(ctx, targets.items[i]->args[0], offset))
            return i;
    return -1;
}

/* Two or four vectors' lanes in turn, as that many vectors. */
static void interleave_all(Context *ctx, Expr **vectors, int count)
{
    if (count == 2) {
        interleave(ctx, vectors, false);
        return;
    }
    Expr *evens[] = {vectors[0], vectors[2]};
    Expr *odds[] = {vectors[1], vectors[3]};
    interleave(ctx, evens, false);
    interleave(ctx, odds, false);
    for (ptrdiff_t half = 0; half < 2; half++) {
        vectors[2 * half] = evens[half];
        vectors[2 * half + 1] = odds[half];
        interleave(ctx, vectors + 2 * half, false);
    }
}

/* Turns stores at a step of 2 or 4 that fill each other's gaps into stores of whole vectors. */
static bool close_gaps(const Frame *frame, Exprs *targets, Exprs *values)
{
    Context *ctx = frame->lowering->ctx;
    const Expr *step = targets->items[0]->args[1];
    EACH (target, *targets)
        if ((*target)->detail != ACCESS_STRIDED || !expr_is_int((*target)->args[2], true) ||
            !can_transpose(frame->lowering->machine, (*target)->type) ||
            !(expr_is_int(step, 2) || expr_is_int(step, 4)))
            return false;
    Exprs places = {0};
    Exprs wholes = {0};
    EACH (target, *targets) {
        Expr **parts = NEW_ARRAY(ctx, Expr *, step->low);
        int count = 0;
        for (int at; count < step->low && (at = neighbour(ctx, *targets, *target, count)) >= 0;)
            parts[count++] = expr_splat(ctx, values->items[at], (*target)->lanes);
        if (count < step->low)
            continue;
        if (neighbour(ctx, *targets, *target, -1) >= 0)
            return false;
        interleave_all(ctx, parts, count);
        for (int64_t i = 0; i < count; i++) {
            PUSH(ctx, places, contiguous_at(ctx, *target, expr_int(ctx, i * (*target)->lanes)));
            PUSH(ctx, wholes, parts[i]);
        }
    }
    if (places.count != targets->count)
        return false;
    *targets = places;
    *values = wholes;
    return true;
}

/* Does these stores to one tensor as whole vectors; false if their lanes leave gaps. */
static bool store_interleaved(const Frame *frame, Block stores)
{
    Context *ctx = frame->lowering->ctx;
    Exprs targets = {0};
    Exprs values = {0};
    EACH (stmt, stores) {
        const Expr *step = (*stmt)->kind == STMT_ASSIGN
                               ? load_step(ctx, (*stmt)->target, frame->lane.index)
                               : NULL;
        if (!step || !is_close_step(step) || (*stmt)->mode != STORE_SET ||
            (*stmt)->value->reduces || (*stmt)->target->reduces ||
            (*stmt)->target->tensor != stores.items[0]->target->tensor ||
            step != load_step(ctx, stores.items[0]->target, frame->lane.index) ||
            (stmt > stores.items &&
             touches(stmt_accesses(ctx, *stmt).reads, (*stmt)->target->tensor)))
            return false;
        EACH (copy, frame->copies) {
            if (!expr_is_int((*copy)->stores, true))
                return false;
            PUSH(ctx, targets, translate_target(frame, *copy, simplify(frame, (*stmt)->target)));
            PUSH(ctx, values, translate(frame, *copy, simplify(frame, (*stmt)->value)));
        }
    }
    if (!targets.count || !close_gaps(frame, &targets, &values))
        return false;
    place_all(frame->lowering, frame->scope, values);
    for (int i = 0; i < values.count; i++)
        write_memory(frame, targets.items[i], values.items[i], expr_bool(ctx, true), STORE_SET);
    memory_changes(frame->lowering, frame->scope, stores.items[0]->target->tensor);
    return true;
}

int lower_interleaved(const Frame *frame, Block rest)
{
    if (!frame->lane.index || !can_transpose(frame->lowering->machine, TYPE_F32))
        return 0;
    for (int count = 1; count <= rest.count && count <= 4; count *= 2)
        if (store_interleaved(frame, (Block){rest.items, count, count}))
            return count;
    return 0;
}

/* One lane of a mask that is made of comparisons with the lane index; else NULL. */
static Expr *lane_of_mask(Context *ctx, Expr *mask, int lane)
{
    mask = unnamed(mask);
    if (mask->lanes == 1 || mask->op == OP_SPLAT)
        return mask->lanes == 1 ? mask : mask->args[0];
    if (mask->op == OP_FIRST_LANES)
        return expr_less(ctx, expr_int(ctx, lane), mask->args[0]);
    Expr *a = mask->op == OP_AND ? lane_of_mask(ctx, mask->args[0], lane) : NULL;
    Expr *b = a ? lane_of_mask(ctx, mask->args[1], lane) : NULL;
    return b ? expr_and(ctx, a, b) : NULL;
}

static bool is_checked_along(const Frame *frame, Expr *load, const Var *index)
{
    Exprs checks = load_checks(frame, load);
    EACH (check, checks)
        if (expr_uses(*check, index))
            return true;
    return false;
}

/* Four copies that read neighbouring runs take them from squares of four lanes. */
static Expr *read_in_quads(Context *ctx, const Expr *read, int number)
{
    Expr *vectors[QUAD];
    Expr *first = expr_sub(ctx, read->args[0], expr_int(ctx, (int64_t)number * run_length(read)));
    for (int lane = 0; lane < QUAD; lane++) {
        Expr quads = *read;
        Expr *offset = expr_add(ctx, first, expr_mul(ctx, read->args[1], expr_int(ctx, lane)));
        Expr *step = expr_mul(ctx, read->args[1], expr_int(ctx, QUAD));
        quads.args =
            (Expr *[]){index_simplify(ctx, offset), index_simplify(ctx, step), read->args[2]};
        quads.detail = ACCESS_QUADS;
        vectors[lane] = expr_make(ctx, quads);
    }
    return exchanged(ctx, vectors, QUAD, number, 1);
}

/* `read` is strided. If the copies read neighbouring elements, gives it as a row of a square. */
Expr *read_transposed(const Frame *frame, const Copy *copy, Expr *load, Expr *read)
{
    Context *ctx = frame->lowering->ctx;
    int lanes = read->lanes;
    if (is_half_of_pairs(frame, load, read))
        return read_half(ctx, load, read);
    const Expr *down = frame->rows ? load_step(ctx, load, frame->rows) : NULL;
    if (!down || !expr_is_int(down, run_length(load)) ||
        !can_transpose(frame->lowering->machine, read->type) ||
        !lane_of_mask(ctx, read->args[2], 0) || is_checked_along(frame, load, frame->rows))
        return read;
    int copies = frame->rows->spread.tiles;
    if (copies == QUAD && lanes > QUAD && is_run(read) && expr_is_int(read->args[2], true))
        return read_in_quads(ctx, read, copy->row);
    if (copies != lanes)
        return read;
    Expr **vectors = NEW_ARRAY(ctx, Expr *, lanes);
    Expr *before = expr_int(ctx, (int64_t)copy->row * run_length(read));
    for (int lane = 0; lane < lanes; lane++) {
        Expr *row = expr_mul(ctx, read->args[1], expr_int(ctx, lane));
        Expr *live = lane_of_mask(ctx, read->args[2], lane);
        Expr *args[] = {read->args[0], read->args[1],
                        expr_is_int(live, true) ? live : expr_splat(ctx, live, lanes)};
        Expr own = *read;
        own.args = args;
        vectors[lane] = contiguous_at(ctx, &own, expr_sub(ctx, row, before));
    }
    return exchanged(ctx, vectors, lanes, copy->row, 1);
}

/* One vector whose lane k is the fold of vectors[k], which are overwritten. */
Expr *fold_together(Context *ctx, Op combine, Expr **vectors, int count)
{
    for (int run = 1; count > 1; run *= 2) {
        count /= 2;
        for (ptrdiff_t i = 0; i < count; i++) {
            Expr *evens = pick_runs(ctx, false, run, vectors[2 * i], vectors[2 * i + 1]);
            Expr *odds = pick_runs(ctx, true, run, vectors[2 * i], vectors[2 * i + 1]);
            vectors[i] = expr_binary(ctx, combine, evens, odds);
        }
    }
    return vectors[0];
}
