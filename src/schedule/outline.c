/* A statement keeps its position through the scheduler's rewrites. One that no launch has was
 * inlined, and belongs to each launch that reads what it wrote. */
#include "schedule/outline.h"

#include <stdlib.h>
#include <string.h>

#include "ir/sizes.h"
#include "schedule/attempt.h"
#include "schedule/build/build.h"

static bool may_run(Context *ctx, const Stmt *launch, Config sizes)
{
    EACH (range, launch->ranges) {
        const Expr *end = at_sizes(ctx, range->end, sizes);
        if (end->op == OP_CONST && end->value.integer <= 0)
            return false;
    }
    return true;
}

static bool on_one_line(Position a, Position b)
{
    if (!a.source || a.source != b.source)
        return false;
    int first = a.offset < b.offset ? a.offset : b.offset;
    return !memchr(a.source->text + first, '\n', (size_t)abs(a.offset - b.offset));
}

static bool has_position(Block block, Position position)
{
    EACH (stmt, block)
        if (on_one_line((*stmt)->position, position) || has_position((*stmt)->body, position))
            return true;
    return false;
}

static bool is_in_any(ScheduleList schedules, Position position)
{
    EACH (schedule, schedules)
        if (has_position(schedule->statements, position))
            return true;
    return false;
}

static LaunchOutline outline_of(Context *ctx, const Schedule *schedule, ScheduleList running,
                                Block source)
{
    bool *is_part = NEW_ARRAY(ctx, bool, source.count);
    Map read = {0};
    for (int i = source.count - 1; i >= 0; i--) {
        Stmt *stmt = source.items[i];
        is_part[i] = has_position(schedule->statements, stmt->position) ||
                     (stmt->target && map_get(&read, stmt->target->tensor) &&
                      !is_in_any(running, stmt->position));
        Exprs loads = is_part[i] ? stmt_accesses(ctx, stmt).reads : (Exprs){0};
        EACH (load, loads)
            map_add(ctx, &read, (*load)->tensor);
    }
    LaunchOutline outline = {schedule_title(ctx, schedule)};
    for (int i = 0; i < source.count; i++)
        if (is_part[i] && source.items[i]->position.source)
            PUSH(ctx, outline.statements, source.items[i]->position);
    return outline;
}

LaunchOutlines schedule_outline(Context *ctx, Space space, Config config)
{
    Attempt attempt = attempt_that_fits(ctx, space.kernel, space.machine, config);
    ScheduleList running = {0};
    for (int i = 0; i < attempt.schedules.count; i++)
        if (may_run(ctx, attempt.launches.items[i], space.sizes))
            PUSH(ctx, running, attempt.schedules.items[i]);
    Block source = {0};
    flatten_loops(ctx, space.kernel->body, &source);
    LaunchOutlines outlines = {0};
    EACH (schedule, running) {
        LaunchOutline outline = outline_of(ctx, schedule, running, source);
        PUSH(ctx, outlines, outline);
    }
    return outlines;
}
