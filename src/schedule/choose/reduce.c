/* Schedules for reductions. Along rows, a program takes whole points of the axes and the lanes go
 * to the loops inside. Down columns, a CPU's program keeps a row of accumulators. */
#include "schedule/choose/choose.h"

enum { ROWS_IN_A_SWEEP = 4, SHORTEST_COLUMN = 64, MOST_SWEPT = 2, ASSUMED_LENGTH = 256 };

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

/* Whether a reduction over a loaded range gathers, as the row of a sparse matrix does. */
static bool is_sparse(Context *ctx, Block body)
{
    Exprs nodes = block_nodes(ctx, body);
    EACH (node, nodes) {
        Exprs loads = (*node)->op == OP_REDUCE && (*node)->args[2]->reads
                          ? expr_find(ctx, (*node)->args[0], OP_LOAD)
                          : (Exprs){0};
        EACH (load, loads)
            if (!load_step(ctx, *load, (*node)->var) && expr_find(ctx, *load, OP_LOAD).count > 1)
                return true;
    }
    return false;
}

static int choose_row_width(Chooser *c, Block body)
{
    const int *widths = machine_processor(c->machine)->widths;
    if (has_vectors(c->s) && is_sparse(c->ctx, body))
        CHOOSE(c, "width", "a sparse row seldom fills a vector, and a gather saves little", 1,
               widths[0], widths[1]);
    return choose_width(c, body);
}

static int choose_rows_together(Chooser *c, const Schedule *schedule, bool shares)
{
    Ranges axes = schedule->axes;
    const Stmt *first = schedule->body.items[0];
    if (!axes.count || schedule->kept.count ||
        !is_rectangular(c->ctx, schedule->body, axes.items[axes.count - 1].index))
        return 1;
    if (shares)
        return (int)smaller_of(
            CHOOSE(c, "rows", "rows that go together share their loads", 4, 1, 2, 8), 8);
    bool seeks = is_named_reduction(first) && is_position(first->value);
    const char *reason = seeks
                             ? "a second row runs beside the long chain of folds that ends a search"
                             : "one row is one stream through memory";
    return (int)smaller_of(CHOOSE(c, "rows", reason, seeks ? 2 : 1, 1, 2, 4), 8);
}

static void rows_on_cpu(Chooser *c, const Group *group, Schedule *schedule)
{
    static const char latency[] = "enough accumulators to hide their latency";
    Context *ctx = c->ctx;
    Ranges axes = schedule->axes;
    Block body = schedule->body;
    schedule->kept = choose_kept_rows(c, group, body, 1, INT64_MAX);
    int64_t block = axes.count ? choose_block(c, -1) : 1;
    int width = choose_row_width(c, body);
    bool shares = axes.count && rows_share_loads(ctx, axes, body);
    int rows = choose_rows_together(c, schedule, shares);
    if (width == 1 && is_sparse(ctx, body))
        CHOOSE(c, "tiles", "each further loop over a short row ends in a branch that is missed", 1,
               2, 4);
    int64_t most = has_wide_values(ctx, body) ? 2 : 4;
    int tiles = (int)(rows > 2 ? CHOOSE(c, "tiles", latency, most / 2, 1)
                               : CHOOSE(c, "tiles", latency, most, most / 2, 2 * most / rows));

    Expr *work = at_least(ctx, expr_mul(ctx, row_length(ctx, body, true), expr_int(ctx, rows)), 1);
    Expr *steps = at_least(ctx, expr_binary(ctx, OP_FLOORDIV, expr_int(ctx, block), work), 1);
    schedule->lengths = lengths_for_work(ctx, axes, expr_mul(ctx, steps, expr_int(ctx, rows)));
    /* The few rows of a matrix product take turns at each part of the other operand. */
    schedule->swaps_programs = shares && group->is_sealed;
    spread_inside(c->s, body, (Style){1, tiles, width});
    if (axes.count) {
        Var *row = axes.items[axes.count - 1].index;
        row->spread.tiles = rows;
        if (!expr_is_int(schedule->lengths[axes.count - 1], 1) && (rows == 1 || shares))
            offer_prefetching(c, body, row);
    }
    const Stmt *last = body.items[body.count - 1];
    if (rows == 1 && last->ranges.count == 1)
        offer_streaming(c, last->body, last->ranges.items[0], (Ranges){0});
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
static int64_t choose_hold(Chooser *c, Block body, Expr *length, int workers)
{
    Context *ctx = c->ctx;
    Ranges loops = {0};
    find_row_loops(ctx, body, length, &loops);
    if (length->op == OP_CONST || loops.count < 2 || !may_assume(c, ASSUME_KEPT) ||
        !CHOOSE(c, "keep", "a row in registers is read once, where the compiler allows enough",
                machine_has(c->machine, PREFERS_HELD_ROWS), 0, 1))
        return 0;
    int64_t most = (int64_t)workers * (has_wide_values(ctx, body) ? MOST_HELD / 2 : MOST_HELD);
    int64_t hold = smaller_of(CHOOSE(c, "hold", "half of what the registers could hold", most / 2,
                                     most, most / 4, most / 8, 128, 0),
                              most);
    if (hold)
        assume(c, ASSUME_KEPT,
               expr_and(ctx, expr_less(ctx, expr_int(ctx, hold / 4), length),
                        is_at_most(ctx, length, hold)));
    return hold;
}

/* Optional shuffles are offered only for a device that has them, though anyone may ask. */
static void offer_subgroups(Chooser *c)
{
    int widest = c->machine->subgroup, usual = machine_processor(c->machine)->subgroup;
    usual = usual <= widest ? usual : 0;
    if (machine_has(c->machine, HAS_OPTIONAL_SUBGROUPS) && c->mode != MODE_DEFAULTS &&
        (widest || config_get(c->asked, "subgroup", 0)))
        choose_for(c, NULL, "subgroup",
                   usual ? "shuffles need no barrier" : "not every driver has shuffles",
                   (Integers){(int64_t[]){usual, 0, widest}, 3, 0});
}

/* Two vectors for each worker, or more if one subgroup can then have the row without barriers. */
static int64_t team_for_row(const Chooser *c, int64_t length, int width, int workers)
{
    int64_t team = power_of_two_above(divide_up(smaller_of(length, INT32_MAX), width) / 2);
    int64_t subgroup = chosen_subgroup(c);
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

/* Three short loops over a narrow row and two that all rows share, as a normalisation has, fit 64
 * registers. Held to that, a compiler leaves room for enough programs to keep memory busy. It
 * would write out loops of a known length, and spill. */
static int resident_programs(const Chooser *c, const Schedule *schedule, Expr *length, int in_hand)
{
    enum { RESIDENT_WORKERS = 1024, FEWEST_WORKERS = 128 };
    enum { MOST_IN_HAND = 16, MOST_LOOPS = 3, MOST_OPERANDS = 3, MOST_OPERATIONS = 200 };
    Context *ctx = c->ctx;
    Ranges loops = {0};
    find_row_loops(ctx, schedule->body, length, &loops);
    if (!machine_has(c->machine, PREFERS_HELD_ROWS) || schedule->workers < FEWEST_WORKERS ||
        length->op == OP_CONST || in_hand > MOST_IN_HAND || loops.count < 2 ||
        loops.count > MOST_LOOPS || has_wide_values(ctx, schedule->body) ||
        block_bulk(ctx, schedule->body).operations > MOST_OPERATIONS)
        return 0;
    Map rows = {0}, operands = {0};
    Exprs reads = block_accesses(ctx, schedule->body).reads;
    EACH (read, reads) {
        const Tensor *tensor = (*read)->tensor;
        if (!tensor_is_param(tensor))
            continue;
        if (!tensor_is_dense(ctx, tensor) || type_info[tensor->type].bytes != 2)
            return 0;
        map_add(ctx, &operands, tensor);
        if (tensor->rank > 1)
            map_add(ctx, &rows, tensor);
    }
    bool fits = rows.count == 1 && operands.count <= MOST_OPERANDS;
    return fits ? RESIDENT_WORKERS / schedule->workers : 0;
}

/* A loop that loads three vectors has enough in flight, and no registers for twice as many. */
static void narrow_crowded_loops(Context *ctx, Block body)
{
    EACH (stmt, body) {
        if ((*stmt)->kind != STMT_NEST || (*stmt)->ranges.count != 1)
            continue;
        Range range = (*stmt)->ranges.items[0];
        Exprs reads = stmt_accesses(ctx, *stmt).reads;
        int vectors = 0;
        EACH (read, reads)
            vectors += expr_uses(*read, range.index);
        if (vectors > 2 && !range_is_one_step(ctx, range))
            range.index->spread.tiles = 1;
    }
}

static void rows_on_gpu(Chooser *c, const Group *group, Schedule *schedule)
{
    Context *ctx = c->ctx;
    Block body = schedule->body;
    int workers = choose_workers(c);
    offer_subgroups(c);
    int width = choose_width(c, body);
    Expr *length = row_length(ctx, body, false);
    int64_t hold = choose_hold(c, body, length, workers);
    int64_t rows = hold || length->op == OP_CONST
                       ? workers / team_for_row(c, hold ? hold : length->high, width, workers)
                       : 4;
    if (!schedule->axes.count)
        rows = 1;
    else if (!hold)
        rows = smaller_of(workers, CHOOSE(c, "rows", "each worker gets a vector or two of a row",
                                          rows, 1, 8, 32));
    int64_t step = workers / rows * width;
    int tiles =
        (int)(hold ? divide_up(hold, step)
                   : CHOOSE(c, "tiles", "each worker has several loads in flight", 2, 1, 4));
    schedule->form = FORM_ROW_TEAMS;
    schedule->workers = workers;
    schedule->resident = resident_programs(c, schedule, length, tiles * width);
    schedule->rows = rows;
    if (hold * rows <= LONGEST_KEPT)
        schedule->kept = choose_kept_rows(c, group, body, rows, INT64_MAX);
    spread_inside(c->s, body, (Style){workers / (int)rows, tiles, width});
    if (hold)
        hold_rows(ctx, body, length, hold);
    else if (schedule->resident)
        narrow_crowded_loops(ctx, body);
}

void choose_rows(Chooser *c, const Group *group, Schedule *schedule)
{
    (c->s->is_gpu ? rows_on_gpu : rows_on_cpu)(c, group, schedule);
}

/* A long reduction that moves from row to row of some operand, and needs no other's result. */
static bool runs_down_columns(Context *ctx, const Stmt *stmt, Var *lane)
{
    Expr *value = stmt->value;
    if (!is_named_reduction(stmt) || is_position(value) || uses_variables(ctx, value) ||
        range_extent(ctx, reduction_range(value))->high < SHORTEST_COLUMN ||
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

static bool can_go_first(Context *ctx, Block body, int number)
{
    Accesses earlier = block_accesses(ctx, (Block){body.items, number, number});
    Accesses own = stmt_accesses(ctx, body.items[number]);
    return !accesses_conflict(&earlier, &own);
}

bool choose_columns(Chooser *c, Schedule *schedule)
{
    static const char latency[] = "enough accumulators to hide their latency";
    Context *ctx = c->ctx;
    Block body = schedule->body;
    int last = schedule->axes.count - 1;
    Range lane = schedule->axes.items[last];
    if (!runs_down_columns(ctx, body.items[0], lane.index) || lane.end->high <= 64 ||
        c->machine->local_bytes < 16 << 10)
        return false;
    Sweep *sweep = &schedule->sweep;
    sweep->columns =
        smaller_of(CHOOSE(c, "columns", "threads share out the columns", 1024, 512, 4096),
                   smaller_of(lane.end->high, 4096));
    int width = choose_width(c, body);
    int tiles = (int)CHOOSE(c, "tiles", latency, 4, 2, has_wide_values(ctx, body) ? -1 : 8);
    sweep->lanes = (Spread){1, tiles, width};
    sweep->rows =
        CHOOSE(c, "sweep", "as many streams as the hardware follows well", ROWS_IN_A_SWEEP, 8, 2);
    Block rest = {0};
    for (int i = 0; i < body.count; i++) {
        bool is_swept = sweep->statements.count < MOST_SWEPT &&
                        runs_down_columns(ctx, body.items[i], lane.index) &&
                        can_go_first(ctx, body, i);
        PUSH(ctx, *(is_swept ? &sweep->statements : &rest), body.items[i]);
    }
    schedule->form = FORM_COLUMNS;
    schedule->lengths = NEW_ARRAY(ctx, Expr *, last + 1);
    schedule->lengths[last] = even_length(ctx, lane.end, sweep->columns, 128);
    lane.index->spread = (Spread){1, has_inner_loops(rest) ? 4 : 1, width};
    spread_inside(c->s, rest, (Style){1, 0, 1});
    return true;
}
