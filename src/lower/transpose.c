/* Where there are as many copies as lanes, the two can change places in registers. That turns
 * strided reads into contiguous ones, and many folds of one vector into one fold of many. */
#include "lower/lowering.h"

static Expr *pick_runs(Context *ctx, bool odd, int run, Expr *a, Expr *b)
{
    return expr_make(ctx,
                     (Expr){odd ? OP_ODDS : OP_EVENS, a->type, a->lanes, 2, (Expr *[]){a, b}, run});
}

/* Vector `number` after the rounds that exchange runs of `run` lanes and longer. The copies all ask
 * for the same nodes, so each exchange is done once. */
static Expr *exchanged(Context *ctx, Expr *const *vectors, int number, int run)
{
    if (run == vectors[0]->lanes)
        return vectors[number];
    Expr *low = exchanged(ctx, vectors, number & ~run, 2 * run);
    return pick_runs(ctx, number & run, run, low, exchanged(ctx, vectors, number | run, 2 * run));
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
    return read->op == OP_READ && read->detail == ACCESS_STRIDED && expr_is_int(read->args[1], 2) &&
           expr_is_int(read->args[2], true) &&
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

static bool fill_pairs(Context *ctx, const Stmt *first, Stmt *second)
{
    return first->kind == STMT_ASSIGN && second->kind == STMT_ASSIGN && first->mode == STORE_SET &&
           second->mode == STORE_SET && first->target->tensor == second->target->tensor &&
           first->target->count > 0 &&
           expr_is_int(first->target->args[first->target->count - 1], 0) &&
           !first->value->reduces && !second->value->reduces && !first->target->detail &&
           !second->target->detail &&
           index_equal(ctx, expr_add(ctx, load_offset(ctx, first->target), expr_int(ctx, 1)),
                       load_offset(ctx, second->target)) &&
           !touches(stmt_accesses(ctx, second).reads, first->target->tensor);
}

/* Does the next two statements as whole vectors, if they store the two halves of adjacent pairs. */
bool lower_interleaved(const Frame *frame, Block rest)
{
    Context *ctx = frame->lowering->ctx;
    if (rest.count < 2 || !frame->lane.index || !fill_pairs(ctx, rest.items[0], rest.items[1]))
        return false;
    Expr *load = rest.items[0]->target;
    Exprs targets = {0};
    Exprs values = {0};
    EACH (copy, frame->copies) {
        Expr *target = translate_target(frame, *copy, load);
        if (!is_half_of_pairs(frame, load, target) || !expr_is_int((*copy)->stores, true))
            return false;
        Expr *halves[2];
        for (int i = 0; i < 2; i++)
            halves[i] = expr_splat(
                ctx, translate(frame, *copy, simplify(frame, rest.items[i]->value)), target->lanes);
        interleave(ctx, halves, false);
        for (int64_t i = 0; i < 2; i++) {
            PUSH(ctx, targets, contiguous_at(ctx, target, expr_int(ctx, i * target->lanes)));
            PUSH(ctx, values, halves[i]);
        }
    }
    place_all(frame->lowering, frame->scope, values);
    for (int i = 0; i < values.count; i++)
        write_memory(frame, targets.items[i], values.items[i], expr_bool(ctx, true), STORE_SET);
    memory_changes(frame->lowering, frame->scope, load->tensor);
    return true;
}

/* `read` is strided. If the copies read neighbouring elements, gives it as a row of a square. */
Expr *read_transposed(const Frame *frame, const Copy *copy, Expr *load, Expr *read)
{
    Context *ctx = frame->lowering->ctx;
    int lanes = read->lanes;
    if (is_half_of_pairs(frame, load, read))
        return read_half(ctx, load, read);
    const Expr *down = frame->rows ? load_step(ctx, load, frame->rows) : NULL;
    if (!down || !expr_is_int(down, 1) || frame->rows->spread.tiles != lanes ||
        !can_transpose(frame->lowering->machine, read->type) || !expr_is_int(read->args[2], true) ||
        load_checks(frame, load).count > 0)
        return read;
    Expr **vectors = NEW_ARRAY(ctx, Expr *, lanes);
    for (int lane = 0; lane < lanes; lane++) {
        Expr *row = expr_mul(ctx, read->args[1], expr_int(ctx, lane));
        vectors[lane] = contiguous_at(ctx, read, expr_sub(ctx, row, expr_int(ctx, copy->row)));
    }
    return exchanged(ctx, vectors, copy->row, 1);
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
