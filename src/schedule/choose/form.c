/* The form of a launch, which follows from its structure and from the loop that gets the lanes. */
#include "schedule/choose/choose.h"

static bool may_reorder(const Group *group)
{
    return !group->is_closed && !group->is_sealed;
}

/* A lane for each such row is several times slower, and takes long to compile. */
static bool tunes_long_rows(Chooser *c, Block body)
{
    enum { LONG_ROW = 64 };
    Context *ctx = c->ctx;
    Ranges loops = innermost_loops(ctx, body);
    bool are_long = c->sizes.count > 0;
    EACH (loop, loops)
        are_long = are_long && holds_when_tuning(c, expr_less(ctx, expr_int(ctx, LONG_ROW),
                                                              range_extent(ctx, *loop)));
    return are_long;
}

/* `lane` is the axis that gets the lanes, or -1 for the loops in the body. */
static void choose_along(Chooser *c, const Group *group, Schedule *schedule, int lane)
{
    Context *ctx = c->ctx;
    Ranges axes = schedule->axes;
    bool has_loops = has_inner_loops(schedule->body);
    if (has_loops && lane < 0 && axes.count && !c->s->is_gpu && may_reorder(group) &&
        is_rectangular(ctx, schedule->body, axes.items[axes.count - 1].index) &&
        CHOOSE(c, "across", "a lane for each row pays only if rows are very short", 0,
               tunes_long_rows(c, schedule->body) ? -1 : 1))
        lane = axes.count - 1;
    if (lane < 0 && has_loops) {
        choose_rows(c, group, schedule);
        return;
    }
    schedule->axes = (Ranges){0};
    for (int a = 0; a < axes.count; a++)
        if (a != lane)
            PUSH(ctx, schedule->axes, axes.items[a]);
    if (lane >= 0)
        PUSH(ctx, schedule->axes, axes.items[lane]);
    if (c->s->is_gpu || !axes.count || !choose_columns(c, schedule))
        choose_map(c, schedule);
}

/* The last axis still spans the whole row, so that every row has a program. */
static bool merge_channels(Context *ctx, Schedule *schedule)
{
    Ranges axes = schedule->axes;
    if (axes.count < 2)
        return false;
    Range pixels = axes.items[axes.count - 2], channels = axes.items[axes.count - 1];
    if (!merge_inside_border(ctx, &schedule->body, pixels, channels, &schedule->interior,
                             &schedule->border))
        return false;
    Expr *length = index_simplify(ctx, expr_mul(ctx, at_least(ctx, pixels.end, 0), channels.end));
    Range row = range_new(ctx, channels.index->name, expr_int(ctx, 0), length);
    schedule->body =
        substitute_in(ctx, schedule->body, schedule->interior.index, expr_var(ctx, row.index));
    schedule->axes = (Ranges){axes.items, axes.count - 2, axes.count - 2};
    PUSH(ctx, schedule->axes, row);
    return true;
}

static void choose_loops(Chooser *c, const Group *group, Schedule *schedule)
{
    if (has_vectors(c->s) && may_reorder(group) && merge_channels(c->ctx, schedule)) {
        choose_map(c, schedule);
        Range channels = border_channels(schedule->border);
        if (channels.end->op != OP_CONST)
            channels.index->spread.width = choose_width(c, schedule->body);
        return;
    }
    if (!group->is_closed)
        split_indices(c, &schedule->axes, &schedule->body);
    int lane = best_lane(c->s, schedule->axes, schedule->body);
    if (lane >= 0 && has_vectors(c->s) && may_reorder(group) &&
        inner_lanes_come_close(c->s, schedule->axes, schedule->body, lane) &&
        CHOOSE(c, "along", "a filter usually has more results than taps", 0, 1))
        choose_rows(c, group, schedule);
    else if (lane < 0 && assume_short_rows(c, group, schedule, &lane) && lane < 0)
        choose_short_rows(c, group, schedule);
    else
        choose_along(c, group, schedule, lane);
}

Schedule choose_form(Chooser *c, const Group *group)
{
    Schedule schedule = {.workers = 1, .axes = group->axes};
    if (group->statements.items[0]->kind == STMT_GRID) {
        choose_user_grid(c, group->statements.items[0], &schedule);
        return schedule;
    }
    schedule.body = group_body(c->s, group);
    coalesce_reductions(c->ctx, schedule.body, &(Map){0});
    coalesce_ranges(c->ctx, &schedule.axes, &schedule.body);
    if (group->statements.items[0]->kind == STMT_FOR)
        choose_recurrence(c, &schedule);
    else if (scan_position(c->s, group->statements.items[0]) >= 0)
        choose_scan(c, &schedule);
    else if (!choose_product(c, &schedule) &&
             !(c->s->is_gpu ? choose_blocks_on_gpu(c, group, &schedule)
                            : choose_blocks(c, &schedule)))
        choose_loops(c, group, &schedule);
    return schedule;
}
