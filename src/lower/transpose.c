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

/* `read` is strided. If the copies read neighbouring elements, gives it as a row of a square. */
Expr *read_transposed(const Frame *frame, const Copy *copy, Expr *load, Expr *read)
{
    Context *ctx = frame->lowering->ctx;
    int lanes = read->lanes;
    const Expr *down = frame->rows ? load_step(ctx, load, frame->rows) : NULL;
    if (!down || !expr_is_int(down, 1) || frame->rows->spread.tiles != lanes ||
        !can_transpose(frame->lowering->machine, read->type) || !expr_is_int(read->args[2], true) ||
        load_checks(frame, load).count > 0)
        return read;
    Expr **vectors = NEW_ARRAY(ctx, Expr *, lanes);
    for (int lane = 0; lane < lanes; lane++) {
        Expr *corner = expr_sub(ctx, read->args[0], expr_int(ctx, copy->row));
        Expr *offset = expr_add(ctx, corner, expr_mul(ctx, read->args[1], expr_int(ctx, lane)));
        Expr row = *read;
        row.detail = ACCESS_CONTIGUOUS;
        row.args = (Expr *[]){index_simplify(ctx, offset), expr_int(ctx, 1), read->args[2]};
        vectors[lane] = expr_make(ctx, row);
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
