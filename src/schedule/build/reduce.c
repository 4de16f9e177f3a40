/* Builders for reductions along rows and down columns. */
#include "schedule/build/build.h"

#include "ir/long_sum.h"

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

/* Adds a loop that does `body` for each of the program's columns. */
static void add_for_columns(Context *ctx, Block *out, Range column, Spread lanes, Block body)
{
    Range own = range_new(ctx, column.index->name, column.start, column.end);
    own.index->spread = lanes;
    nest_add(ctx, out, (Ranges){&own, 1, 1},
             substitute_in(ctx, body, column.index, expr_var(ctx, own.index)));
}

/* Gives the present column's element of a new row of accumulators. */
static Expr *add_accumulators(Context *ctx, const Sweep *sweep, Block *out, const char *name,
                              const Expr *reduction, Range column)
{
    Type type = reduction->type;
    Expr *place = expr_sub(ctx, expr_var(ctx, column.index), column.start);
    Expr *element = expr_load(ctx, local_new(ctx, name, type, 1, &sweep->columns, 0), &place, 0);
    Block body = {0};
    block_add(ctx, &body,
              (Stmt){STMT_ASSIGN, .target = element,
                     .value = expr_identity(ctx, (Reduction)reduction->detail, type)});
    add_for_columns(ctx, out, column, (Spread){1, 1, sweep->lanes.width}, body);
    return element;
}

/* Adds the loops that leave the reduction in a local, and gives the load of its result. */
static Expr *add_sweeps(Context *ctx, const Sweep *sweep, Block *out, const Stmt *let, Range column)
{
    Expr *whole = let->value;
    Reduction kind = (Reduction)whole->detail;
    Expr counted = *whole;
    counted.args = (Expr *[]){NULL, NULL, range_extent(ctx, reduction_range(whole))};
    const char *name = let->var->name;
    Expr *total = add_accumulators(ctx, sweep, out, format_text(ctx, "%ss", name), whole, column);
    Expr *part =
        is_long_sum(&counted)
            ? add_accumulators(ctx, sweep, out, format_text(ctx, "%s_parts", name), whole, column)
            : total;
    SumLoops loops = add_sum_loops(ctx, out, &counted, sweep->rows);
    Expr *rows = expr_int(ctx, sweep->rows);
    Expr *start = expr_add(ctx, whole->args[1], expr_mul(ctx, loops.number, rows));
    Expr *terms =
        expr_reduce(ctx, kind, whole->var, start,
                    at_most(ctx, whole->args[2], expr_add(ctx, start, rows)), whole->args[0]);
    Block adding = {0}, moving = {0};
    block_add(ctx, &adding,
              (Stmt){STMT_ASSIGN, .target = part,
                     .value = expr_binary(ctx, reduction_info[kind].combine, part, terms)});
    add_for_columns(ctx, loops.body, column, sweep->lanes, adding);
    if (loops.after_run) {
        move_to_total(ctx, &moving, total, total, part, expr_bool(ctx, false));
        add_for_columns(ctx, loops.after_run, column, (Spread){1, 1, sweep->lanes.width}, moving);
    }
    return total;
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
