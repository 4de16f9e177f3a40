/* Builders for reductions along rows and down columns. */
#include "schedule/build/build.h"

#include "ir/long_sum.h"

enum { MOST_SWEEPS = 1024 };

/* Up to this length, a sweep's own sum needs no carry between its blocks. */
enum { LONGEST_SWEEP = LONGEST_CHAIN / 2 * (LONGEST_CHAIN / 2) };

/*     for each few rows                 one program each
 *         a team of workers for each row goes through the body
 *
 * The workers past the last row repeat it and store nothing, so that all reach each barrier. */
void build_row_teams(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    if (schedule->rows == 1) {
        grid_each(ctx, launch, schedule->axes);
        nest_add(ctx, &launch->body, (Ranges){0}, with_kept_rows(ctx, schedule, NULL));
        return;
    }
    int last = schedule->axes.count - 1;
    Range axis = schedule->axes.items[last];
    Range slot =
        range_to(ctx, "row", expr_int(ctx, schedule->rows), (Spread){(int)schedule->rows, 1, 1});
    grid_each(ctx, launch, (Ranges){schedule->axes.items, last, last});
    Expr *row =
        expr_add(ctx, grid_tile(ctx, launch, axis, slot.end).start, expr_var(ctx, slot.index));
    Expr *clamped = at_most(ctx, row, expr_sub(ctx, axis.end, expr_int(ctx, 1)));
    Block body = with_kept_rows(ctx, schedule, expr_var(ctx, slot.index)), live = {0};
    block_add(ctx, &live,
              (Stmt){STMT_IF, .value = expr_less(ctx, row, axis.end),
                     .body = substitute_in(ctx, body, axis.index, clamped)});
    nest_add(ctx, &launch->body, (Ranges){&slot, 1, 1}, live);
}

/* Takes a variable to the later phases that use it, through a local with a slot for each row. */
static void carry(Context *ctx, Stmt *let, Expr *slot, int64_t slots, Block *phase,
                  const Block *end)
{
    Expr *element = NULL;
    for (Block *later = phase + 1; later < end; later++) {
        if (!uses_results(ctx, *later, (Block){&let, 1, 1}))
            continue;
        if (!element) {
            Tensor *local = local_new(ctx, format_text(ctx, "%ss", let->var->name), let->var->type,
                                      1, &slots, 0);
            element = expr_load(ctx, local, &slot, 0);
            block_add(ctx, phase,
                      (Stmt){STMT_ASSIGN, .target = element, .value = expr_var(ctx, let->var)});
        }
        *later = substitute_in(ctx, *later, let->var, expr_named(ctx, let->var->name, element));
    }
}

/*     for each batch of rows in the program's tile
 *         for each phase of the body
 *             for each row of the batch
 */
void build_row_batches(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    Ranges ranges = grid_tiles(ctx, launch, schedule);
    Range rows = ranges.items[--ranges.count];
    Expr *size = expr_int(ctx, schedule->rows);
    Expr *count = at_least(ctx, range_extent(ctx, rows), 0);
    Range batch = range_to(ctx, "batch", expr_ceil_div(ctx, count, size), in_order);
    rows.start = expr_add(ctx, rows.start, expr_mul(ctx, expr_var(ctx, batch.index), size));
    rows.end = at_most(ctx, rows.end, expr_add(ctx, rows.start, size));
    Expr *slot = expr_sub(ctx, expr_var(ctx, rows.index), rows.start);

    Block batches = {0};
    Stmt *loop = block_add(ctx, &batches, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, batch);
    Phases phases = cut_into_phases(ctx, with_kept_rows(ctx, schedule, slot));
    EACH (phase, phases) {
        for (int i = 0; i < phase->count; i++)
            if (phase->items[i]->kind == STMT_LET)
                carry(ctx, phase->items[i], slot, schedule->rows, phase,
                      phases.items + phases.count);
        Range own = range_new(ctx, rows.index->name, rows.start, rows.end);
        nest_add(ctx, &loop->body, (Ranges){&own, 1, 1},
                 substitute_in(ctx, *phase, rows.index, expr_var(ctx, own.index)));
    }
    nest_add(ctx, &launch->body, ranges, batches);
}

static Range column_copy(Context *ctx, Range column, Spread lanes, Rewriter *rename)
{
    Range copy = range_new(ctx, column.index->name, column.start, column.end);
    copy.index->spread = lanes;
    *rename = (Rewriter){ctx};
    map_put(ctx, &rename->done, expr_var(ctx, column.index), expr_var(ctx, copy.index));
    return copy;
}

/* Adds the loops that leave the reduction in a local, and gives the load of its result. The sweeps
 * grow with a very long column, so that their number, and with it the rounding error, stays small.
 */
static Expr *add_sweeps(Context *ctx, const Sweep *sweep, Block *out, const Stmt *let, Range column)
{
    Expr *whole = let->value;
    Reduction kind = (Reduction)whole->detail;
    Expr *place = expr_sub(ctx, expr_var(ctx, column.index), column.start);
    Expr *result = expr_load(
        ctx,
        local_new(ctx, format_text(ctx, "%ss", let->var->name), whole->type, 1, &sweep->columns, 0),
        &place, 0);
    Rewriter rename;
    Range own = column_copy(ctx, column, sweep->lanes, &rename);
    assign_add(ctx, out, (Ranges){&own, 1, 1}, rewrite(&rename, result),
               expr_const(ctx, whole->type, reduction_identity(kind, whole->type)));

    Expr *extent =
        expr_binary(ctx, OP_MAX, range_extent(ctx, reduction_range(whole)), expr_int(ctx, 0));
    bool is_inexact = kind == REDUCE_SUM && type_is_float(whole->type);
    Expr *length =
        expr_ceil_div(ctx, extent, expr_int(ctx, is_inexact ? LONGEST_CHAIN : MOST_SWEEPS));
    length = expr_binary(ctx, OP_MAX, length, expr_int(ctx, sweep->rows));
    length = expr_binary(ctx, OP_MIN, length, expr_int(ctx, LONGEST_SWEEP));
    Range sweeps = range_new(ctx, "sweep", expr_int(ctx, 0), expr_ceil_div(ctx, extent, length));
    Expr *start = expr_add(ctx, whole->args[1], expr_mul(ctx, expr_var(ctx, sweeps.index), length));
    Expr *end = expr_binary(ctx, OP_MIN, whole->args[2], expr_add(ctx, start, length));
    Expr *part = expr_reduce(ctx, kind, whole->var, start, end, whole->args[0]);
    own = column_copy(ctx, column, sweep->lanes, &rename);
    Stmt *loop = block_add(ctx, out, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, sweeps);
    assign_add(ctx, &loop->body, (Ranges){&own, 1, 1}, rewrite(&rename, result),
               rewrite(&rename, expr_binary(ctx, reduction_info[kind].combine, result, part)));
    return result;
}

/*     for each tile of columns          one program each
 *         for each few rows, in order
 *             add them to a row of accumulators
 *         for each column: the rest of the body
 */
void build_columns(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    int last = schedule->axes.count - 1;
    Range column = grid_tile(ctx, launch, schedule->axes.items[last], schedule->lengths[last]);
    grid_each(ctx, launch, (Ranges){schedule->axes.items, last, last});
    Block body = {0};
    EACH (item, schedule->body) {
        Stmt *stmt = block_add(ctx, &body, **item);
        EACH (swept, schedule->sweep.statements)
            if (*swept == *item)
                stmt->value = add_sweeps(ctx, &schedule->sweep, &launch->body, stmt, column);
    }
    nest_add(ctx, &launch->body, (Ranges){&column, 1, 1}, body);
}
