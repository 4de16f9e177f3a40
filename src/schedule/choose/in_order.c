/* Schedules whose body goes in order along one loop: recurrences and scans. */
#include "schedule/choose/choose.h"

enum { LONG_LOOP = 32 };

/* In instructions. A more expensive turn has enough work in flight with fewer vectors. */
enum { LIGHT_TURN = 40 };

/* Whether some turn has loops of its own, beyond those that are in order. */
static bool has_nests(Block body)
{
    EACH (stmt, body)
        if ((*stmt)->kind == STMT_FOR ? has_nests((*stmt)->body)
                                      : has_inner_loops((Block){stmt, 1, 1}))
            return true;
    return false;
}

/* Whether a turn's own loops are long, and serve the lanes better than any axis. */
static bool prefers_inner_lanes(Chooser *c, const Schedule *schedule)
{
    Ranges loops = innermost_loops(c->ctx, schedule->body);
    bool is_long = false;
    EACH (loop, loops)
        is_long |= loop->end->high > LONG_LOOP;
    return is_long && has_nests(schedule->body) &&
           best_lane(c->s, schedule->axes, schedule->body) < 0;
}

/* Makes the axis along which the stores lie side by side the last. False if there is none. */
static bool find_lanes(Context *ctx, Schedule *schedule)
{
    Ranges axes = schedule->axes;
    Exprs writes = block_accesses(ctx, schedule->body).writes;
    for (int a = axes.count - 1; a >= 0 && writes.count; a--) {
        Range lane = axes.items[a];
        if (!is_contiguous(ctx, writes.items[writes.count - 1], lane.index) ||
            !is_rectangular(ctx, schedule->body, lane.index))
            continue;
        for (int i = a; i + 1 < axes.count; i++)
            axes.items[i] = axes.items[i + 1];
        axes.items[axes.count - 1] = lane;
        return true;
    }
    return false;
}

/* The last axis gets the spread, and a program takes `length` of it. */
static void deal_points(Chooser *c, Schedule *schedule, Spread spread, Expr *length)
{
    int last = schedule->axes.count - 1;
    Var *index = schedule->axes.items[last].index;
    index->spread = spread;
    schedule->workers = spread.workers;
    schedule->lengths = NEW_ARRAY(c->ctx, Expr *, last + 1);
    schedule->lengths[last] = length;
    spread_inside(c->s, schedule->body, (Style){1, 0, spread.width, index});
}

/* Each worker takes one point, so that there are as many of them as there can be. */
static void points_on_gpu(Chooser *c, Schedule *schedule)
{
    find_lanes(c->ctx, schedule);
    const Expr *end = schedule->axes.items[schedule->axes.count - 1].end;
    int workers = (int)smaller_of(choose_workers(c), power_of_two_above(end->high));
    deal_points(c, schedule, (Spread){workers, 1, 1}, expr_int(c->ctx, workers));
}

/* Each turn goes across all of a program's columns, so that memory is taken in order. */
static void lanes_on_cpu(Chooser *c, Schedule *schedule)
{
    Range lane = schedule->axes.items[schedule->axes.count - 1];
    Expr *end = lane.end;
    int64_t columns = CHOOSE(c, "columns", "threads share out the columns", 1024, 256, 4096);
    int width = choose_width(c, schedule->body);
    Block turn = schedule->body.items[schedule->body.count - 1]->body;
    bool is_light = !has_wide_values(c->ctx, schedule->body) && !has_nests(schedule->body) &&
                    block_cost(c->s, turn, lane.index) <= LIGHT_TURN;
    int tiles = (int)CHOOSE(c, "tiles", "columns that go together hide each other's latency",
                            is_light ? 4 : 2, 1, 2, 4);
    deal_points(c, schedule, (Spread){1, tiles_within(tiles, end, width), width},
                even_length(c->ctx, end, columns, 64));
    schedule->turns_inside_out = true;
}

static void rows_together(Chooser *c, Schedule *schedule)
{
    Range last = schedule->axes.items[schedule->axes.count - 1];
    int rows =
        is_rectangular(c->ctx, schedule->body, last.index)
            ? (int)smaller_of(
                  CHOOSE(c, "rows", "rows that go together hide each other's latency", 4, 1, 2, 8),
                  8)
            : 1;
    rows = tiles_within(rows, last.end, 1);
    deal_points(c, schedule, (Spread){1, rows, 1}, expr_int(c->ctx, rows));
}

static void inner_lanes(Chooser *c, Schedule *schedule)
{
    schedule->workers = c->s->is_gpu ? choose_workers(c) : 1;
    int width = c->s->is_gpu ? 1 : choose_width(c, schedule->body);
    int tiles = c->s->is_gpu ? 1
                             : (int)CHOOSE(c, "tiles", "several vectors are in flight at once",
                                           has_wide_values(c->ctx, schedule->body) ? 2 : 4, 1, 2);
    spread_inside(c->s, schedule->body, (Style){schedule->workers, tiles, width});
}

void choose_recurrence(Chooser *c, Schedule *schedule)
{
    schedule->form = FORM_RECURRENCE;
    schedule->lengths = NEW_ARRAY(c->ctx, Expr *, schedule->axes.count);
    bool has_lanes = long_axis(schedule->axes) >= 0 && !prefers_inner_lanes(c, schedule) &&
                     find_lanes(c->ctx, schedule);
    if (!has_lanes && has_nests(schedule->body))
        inner_lanes(c, schedule);
    else if (!schedule->axes.count)
        spread_inside(c->s, schedule->body, (Style){1, 0, 1});
    else if (c->s->is_gpu)
        points_on_gpu(c, schedule);
    else if (has_lanes)
        lanes_on_cpu(c, schedule);
    else
        rows_together(c, schedule);
}

void choose_scan(Chooser *c, Schedule *schedule)
{
    Context *ctx = c->ctx;
    schedule->form = FORM_SCAN;
    schedule->lengths = NEW_ARRAY(ctx, Expr *, schedule->axes.count);
    if (c->s->is_gpu && schedule->axes.count) {
        points_on_gpu(c, schedule);
    } else if (c->s->is_gpu) {
        spread_inside(c->s, schedule->body, (Style){1, 0, 1});
    } else {
        Range along = schedule->body.items[0]->ranges.items[0];
        Expr *length = is_fixed(ctx, along) ? at_least(ctx, along.end, 1) : expr_int(ctx, 1);
        Expr *block = expr_int(ctx, schedule->axes.count ? choose_block(c, -1) : 1);
        schedule->lengths = lengths_for_work(
            ctx, schedule->axes, at_least(ctx, expr_binary(ctx, OP_FLOORDIV, block, length), 1));
        inner_lanes(c, schedule);
    }
}
