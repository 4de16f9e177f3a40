/* The reduce tiler. Along rows, a program takes whole points of the axes and the lanes go to the
 * loops inside. Down columns, a CPU program keeps a row of accumulators and sweeps memory in order.
 */
#include "schedule/long_sum.h"
#include "schedule/scheduler.h"

enum { ROWS_IN_A_SWEEP = 8, MOST_SWEEPS = 1024, ASSUMED_LENGTH = 256 };

/* Up to this length, a sweep's own sum needs no carry between its blocks. */
enum { LONGEST_SWEEP = LONGEST_CHAIN / 2 * (LONGEST_CHAIN / 2) };

/* On a GPU: the elements of a row that one worker holds, and of a program's kept temporary. */
enum { MOST_HELD = 32, LONGEST_KEPT = 4096 };

/* The steps of a statement's loops, as far as sizes tell them. */
static Expr *loop_length(Context *ctx, const Stmt *stmt)
{
    Expr *length = expr_int(ctx, 1);
    Ranges ranges = {stmt->ranges.items, stmt->ranges.count, stmt->ranges.count};
    Exprs reductions = stmt->value ? expr_find(ctx, stmt->value, OP_REDUCE) : (Exprs){0};
    EACH (reduction, reductions)
        PUSH(ctx, ranges, reduction_range(*reduction));
    EACH (range, ranges) {
        bool is_chunk = !expr_is_int(range->start, 0);
        Expr *part =
            is_fixed(ctx, *range) ? range->end : expr_int(ctx, is_chunk ? 1 << 20 : ASSUMED_LENGTH);
        length = expr_mul(ctx, length, part);
    }
    return length;
}

/* Of the first of the longest loops, by what is proved or else by how many sizes they multiply.
 * `with_inner` counts the loops in their bodies too, which makes it a measure of work. */
static Expr *row_length(Context *ctx, Block body, bool with_inner)
{
    Expr *longest = expr_int(ctx, 1);
    EACH (stmt, body) {
        Expr *length = loop_length(ctx, *stmt);
        if (with_inner)
            length = expr_mul(ctx, length, row_length(ctx, (*stmt)->body, true));
        if (length->high > longest->high ||
            expr_find(ctx, length, OP_MUL).count > expr_find(ctx, longest, OP_MUL).count)
            longest = length;
    }
    return longest;
}

/* Whether rows that go through the inner loops together would share a load, as in a product of a
 * matrix and a vector. */
static bool rows_share_loads(Context *ctx, Ranges axes, Block body)
{
    Var *row = axes.items[axes.count - 1].index;
    EACH (stmt, body) {
        if ((*stmt)->kind != STMT_LET || !(*stmt)->value->reduces)
            continue;
        Exprs reads = expr_find(ctx, (*stmt)->value, OP_LOAD);
        EACH (read, reads)
            if ((*read)->indices.count && !expr_uses(*read, row))
                return true;
    }
    return false;
}

static void rows_on_cpu(Scheduler *s, const Group *group, Ranges axes, Block body)
{
    Context *ctx = s->ctx;
    bool has_locals = keep_rows(s, group, &body, NULL, INT64_MAX);
    int64_t block = axes.count ? CHOOSE(s, "block", 16384, 65536) : 1;
    int width = choose_width(s, body);
    int rows = 1;
    bool shares = axes.count && rows_share_loads(ctx, axes, body);
    /* A position ends in a long chain of folds, which a second row can run beside. */
    bool seeks = is_named_reduction(body.items[0]) && is_position(body.items[0]->value);
    if (axes.count && !has_locals && is_rectangular(ctx, body, axes.items[axes.count - 1].index))
        rows = (int)smaller_of(
            shares ? CHOOSE(s, "rows", 4, 1, 2, 8) : CHOOSE(s, "rows", seeks ? 2 : 1, 1, 2, 4), 8);
    int64_t most = has_wide_values(ctx, body) ? 2 : 4;
    int tiles = (int)(rows > 2 ? CHOOSE(s, "tiles", most / 2, 1)
                               : CHOOSE(s, "tiles", most, most / 2, 2 * most / rows));

    Expr *one = expr_int(ctx, 1);
    Expr *work = expr_binary(ctx, OP_MAX,
                             expr_mul(ctx, row_length(ctx, body, true), expr_int(ctx, rows)), one);
    Expr *steps =
        expr_binary(ctx, OP_MAX, expr_binary(ctx, OP_FLOORDIV, expr_int(ctx, block), work), one);
    Expr **lengths = lengths_for_work(ctx, axes, expr_mul(ctx, steps, expr_int(ctx, rows)));
    if (axes.count)
        axes.items[axes.count - 1].index->spread.tiles = rows;
    Stmt *pass = pass_add(s, 1);
    Ranges ranges = tile_axes(s, pass, axes, &body, lengths);
    /* The few rows of a matrix product take turns at each part of the other operand. */
    if (shares && group->is_sealed && pass->ranges.count >= 2) {
        Range *last = &pass->ranges.items[pass->ranges.count - 1];
        Range before = last[-1];
        last[-1] = *last;
        *last = before;
    }
    spread_inside(s, body, (Style){1, tiles, width});
    if (ranges.count && (rows == 1 || shares))
        offer_prefetching(s, body, ranges.items[ranges.count - 1].index);
    const Stmt *last = body.items[body.count - 1];
    if (rows == 1 && last->ranges.count == 1)
        offer_streaming(s, last->body, last->ranges.items[0]);
    nest_add(ctx, &pass->body, ranges, body);
}

/* The loops, at any depth, that run over a whole row. */
static void find_row_loops(Context *ctx, Block body, const Expr *length, Ranges *loops)
{
    EACH (stmt, body) {
        Ranges own = {(*stmt)->ranges.items, (*stmt)->ranges.count, (*stmt)->ranges.count};
        Exprs reductions = (*stmt)->value ? expr_find(ctx, (*stmt)->value, OP_REDUCE) : (Exprs){0};
        EACH (reduction, reductions)
            PUSH(ctx, own, reduction_range(*reduction));
        EACH (range, own)
            if (range->end == length && expr_is_int(range->start, 0))
                PUSH(ctx, *loops, *range);
        find_row_loops(ctx, (*stmt)->body, length, loops);
    }
}

/* How long a row of unknown length the workers hold in registers, or 0. A much shorter row would
 * leave most of them idle, so it goes with the longer ones to the schedule that has loops. */
static int64_t choose_hold(Scheduler *s, Block body, Expr *length, int workers)
{
    Context *ctx = s->ctx;
    Ranges loops = {0};
    find_row_loops(ctx, body, length, &loops);
    if (length->op == OP_CONST || loops.count < 2 || s->is_fallback ||
        !CHOOSE(s, "keep", machine_has(s->machine, PREFERS_HELD_ROWS), 0, 1))
        return 0;
    int64_t most = (int64_t)workers * (has_wide_values(ctx, body) ? MOST_HELD / 2 : MOST_HELD);
    int64_t hold = smaller_of(CHOOSE(s, "hold", most / 2, most, most / 4, most / 8, 128, 0), most);
    if (hold)
        schedule_only_when(s, IF_KEPT,
                           expr_and(ctx, expr_less(ctx, expr_int(ctx, hold / 4), length),
                                    expr_binary(ctx, OP_LE, length, expr_int(ctx, hold))));
    return hold;
}

/* OpenCL's shuffles are offered only for a device that has them, though anyone may ask. */
static void offer_subgroups(Scheduler *s)
{
    if (machine_has(s->machine, HAS_OPTIONAL_SUBGROUPS) &&
        (s->machine->subgroup || config_get(s->asked, "subgroup", 0)))
        CHOOSE(s, "subgroup", 0, s->machine->subgroup);
}

/* Two vectors for each worker, or more if one subgroup can then have the row without barriers. */
static int64_t team_for_row(const Scheduler *s, int64_t length, int width, int workers)
{
    int64_t team = power_of_two_above((smaller_of(length, INT32_MAX) + width - 1) / width / 2);
    int64_t subgroup = machine_subgroup(s->machine, s->chosen);
    if (subgroup && length <= subgroup * MOST_HELD)
        team = smaller_of(team, subgroup);
    return smaller_of(workers, team);
}

static void hold_rows(Context *ctx, Block body, const Expr *length, int64_t hold)
{
    Ranges loops = {0};
    find_row_loops(ctx, body, length, &loops);
    EACH (loop, loops)
        loop->index->is_short = spread_span(loop->index->spread) >= hold;
}

/* The workers past the last row repeat it and store nothing, so that all reach each barrier. */
static void rows_on_gpu(Scheduler *s, const Group *group, Ranges axes, Block body)
{
    Context *ctx = s->ctx;
    int workers = choose_workers(s);
    offer_subgroups(s);
    int width = choose_width(s, body);
    Expr *length = row_length(ctx, body, false);
    int64_t hold = choose_hold(s, body, length, workers);
    int64_t usual = hold || length->op == OP_CONST
                        ? workers / team_for_row(s, hold ? hold : length->high, width, workers)
                        : 4;
    int64_t rows = !axes.count ? 1
                   : hold      ? usual
                               : smaller_of(workers, CHOOSE(s, "rows", usual, 1, 8, 32));
    int64_t step = workers / rows * width;
    int tiles = (int)(hold ? (hold + step - 1) / step : CHOOSE(s, "tiles", 2, 1, 4));
    Range slot = range_new(ctx, "row", expr_int(ctx, 0), expr_int(ctx, rows));
    slot.index->spread.workers = (int)rows;
    if (hold * rows <= LONGEST_KEPT)
        keep_rows(s, group, &body, rows > 1 ? &slot : NULL, INT64_MAX);
    Stmt *pass = pass_add(s, workers);
    for (int a = 0; a < axes.count - (rows > 1); a++)
        grid_each(s, pass, axes.items[a], &body);
    if (rows > 1) {
        Range axis = axes.items[axes.count - 1];
        Expr *row =
            expr_add(ctx, grid_tile(s, pass, axis, slot.end).start, expr_var(ctx, slot.index));
        Expr *clamped = expr_binary(ctx, OP_MIN, row, expr_sub(ctx, axis.end, expr_int(ctx, 1)));
        Stmt live = {STMT_IF, .value = expr_less(ctx, row, axis.end),
                     .body = substitute_in(ctx, body, axis.index, clamped)};
        body = (Block){0};
        block_add(ctx, &body, live);
    }
    spread_inside(s, body, (Style){workers / (int)rows, tiles, width});
    if (hold)
        hold_rows(ctx, body, length, hold);
    nest_add(ctx, &pass->body, (Ranges){&slot, rows > 1, 1}, body);
}

void tile_reduce(Scheduler *s, const Group *group, Ranges axes, Block body)
{
    if (s->is_gpu)
        rows_on_gpu(s, group, axes, body);
    else
        rows_on_cpu(s, group, axes, body);
}

/* A long reduction that moves from row to row of some operand, and needs no other's result. */
static bool runs_down_columns(Context *ctx, const Stmt *stmt, Var *lane)
{
    Expr *value = stmt->value;
    if (!is_named_reduction(stmt) || is_position(value) || uses_variables(ctx, value) ||
        range_extent(ctx, reduction_range(value))->high < 8 * ROWS_IN_A_SWEEP ||
        value->args[0]->reduces)
        return false;
    Exprs reads = expr_find(ctx, value, OP_LOAD);
    EACH (read, reads) {
        const Expr *step = load_step(ctx, *read, value->var);
        if (expr_uses(*read, lane) && step && step->high > 64)
            return true;
    }
    return false;
}

static Range column_copy(Context *ctx, Range column, Rewriter *rename)
{
    Range copy = range_new(ctx, column.index->name, column.start, column.end);
    copy.index->spread = column.index->spread;
    *rename = (Rewriter){ctx};
    map_put(ctx, &rename->done, expr_var(ctx, column.index), expr_var(ctx, copy.index));
    return copy;
}

/* Adds the loops that leave the reduction in a local, and gives the load of its result. The sweeps
 * grow with a very long column, so that their number, and with it the rounding error, stays small.
 */
static Expr *sweep(Scheduler *s, Block *out, const Stmt *let, Range column, int64_t columns)
{
    Context *ctx = s->ctx;
    Expr *whole = let->value;
    Reduction kind = (Reduction)whole->detail;
    Expr *place = expr_sub(ctx, expr_var(ctx, column.index), column.start);
    Expr *result = expr_load(
        ctx, local_new(ctx, format_text(ctx, "%ss", let->var->name), whole->type, 1, &columns, 0),
        &place, 0);
    Rewriter rename;
    Range own = column_copy(ctx, column, &rename);
    assign_add(ctx, out, (Ranges){&own, 1, 1}, rewrite(&rename, result),
               expr_const(ctx, whole->type, reduction_identity(kind, whole->type)));

    Expr *extent =
        expr_binary(ctx, OP_MAX, range_extent(ctx, reduction_range(whole)), expr_int(ctx, 0));
    bool is_inexact = kind == REDUCE_SUM && type_is_float(whole->type);
    Expr *length =
        expr_ceil_div(ctx, extent, expr_int(ctx, is_inexact ? LONGEST_CHAIN : MOST_SWEEPS));
    length =
        expr_binary(ctx, OP_MAX, length, expr_int(ctx, CHOOSE(s, "sweep", ROWS_IN_A_SWEEP, 2)));
    length = expr_binary(ctx, OP_MIN, length, expr_int(ctx, LONGEST_SWEEP));
    Range sweeps = range_new(ctx, "sweep", expr_int(ctx, 0), expr_ceil_div(ctx, extent, length));
    Expr *start = expr_add(ctx, whole->args[1], expr_mul(ctx, expr_var(ctx, sweeps.index), length));
    Expr *end = expr_binary(ctx, OP_MIN, whole->args[2], expr_add(ctx, start, length));
    Expr *part = expr_reduce(ctx, kind, whole->var, start, end, whole->args[0]);
    own = column_copy(ctx, column, &rename);
    Stmt *loop = block_add(ctx, out, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, sweeps);
    assign_add(ctx, &loop->body, (Ranges){&own, 1, 1}, rewrite(&rename, result),
               rewrite(&rename, expr_binary(ctx, reduction_info[kind].combine, result, part)));
    return result;
}

static bool can_go_first(Context *ctx, Block body, int number)
{
    Accesses earlier = block_accesses(ctx, (Block){body.items, number, number});
    Accesses own = stmt_accesses(ctx, body.items[number]);
    return !accesses_conflict(&earlier, &own);
}

/* At most `most`, and such that threads get equal parts of a short row. */
static Expr *even_length(Context *ctx, Expr *end, int64_t most)
{
    Expr *step = expr_int(ctx, 128);
    end = expr_binary(ctx, OP_MAX, end, expr_int(ctx, 1));
    Expr *steps = expr_ceil_div(ctx, expr_ceil_div(ctx, end, step),
                                expr_ceil_div(ctx, end, expr_int(ctx, most)));
    steps = expr_binary(ctx, OP_MAX, steps, expr_int(ctx, 1));
    return expr_binary(ctx, OP_MIN, expr_mul(ctx, steps, step), expr_int(ctx, most));
}

bool tile_columns(Scheduler *s, Ranges axes, Block body)
{
    Context *ctx = s->ctx;
    Range lane = axes.items[axes.count - 1];
    if (!runs_down_columns(ctx, body.items[0], lane.index) || lane.end->high <= 64 ||
        s->machine->local_bytes < 16 << 10)
        return false;
    int64_t columns =
        smaller_of(CHOOSE(s, "columns", 512, 2048, 4096), smaller_of(lane.end->high, 4096));
    int width = choose_width(s, body);
    lane.index->spread = (Spread){
        1,
        (int)(has_wide_values(ctx, body) ? CHOOSE(s, "tiles", 4, 2) : CHOOSE(s, "tiles", 8, 4, 2)),
        width};
    Stmt *pass = pass_add(s, 1);
    Range column = grid_tile(s, pass, lane, even_length(ctx, lane.end, columns));
    for (int a = 0; a < axes.count - 1; a++)
        grid_each(s, pass, axes.items[a], &body);
    for (int i = 0, swept = 0; i < body.count && swept < 2; i++) {
        if (!runs_down_columns(ctx, body.items[i], lane.index) || !can_go_first(ctx, body, i))
            continue;
        body.items[i]->value = sweep(s, &pass->body, body.items[i], column, columns);
        swept++;
    }
    lane.index->spread.tiles = has_inner_loops(body) ? 4 : 1;
    spread_inside(s, body, (Style){1, 0, 1});
    nest_add(ctx, &pass->body, (Ranges){&column, 1, 1}, body);
    return true;
}
