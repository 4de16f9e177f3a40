/* From a schedule to its launch. A chain's builder nests the others:
 *
 *     for each block of rows                one program each
 *         for each link
 *             for each program of the link, in turn
 */
#include "schedule/build/build.h"

#include "base/text.h"

static void declare(Context *ctx, Block *block, Var *var, Expr *value)
{
    block_add(ctx, block, (Stmt){STMT_LET, .var = var, .value = value});
}

static void build_chain(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    Context *ctx = s->ctx;
    const Chain *chain = &schedule->chain;
    int last = schedule->axes.count - 1;
    grid_each(ctx, launch, (Ranges){schedule->axes.items, last, last});
    for (int a = 0; a < last; a++)
        declare(ctx, &launch->body, chain->positions.items[a],
                expr_var(ctx, schedule->axes.items[a].index));
    Range rows = grid_tile(ctx, launch, schedule->axes.items[last], schedule->lengths[last]);
    declare(ctx, &launch->body, chain->positions.items[last], rows.start);
    declare(ctx, &launch->body, chain->rows, at_least(ctx, range_extent(ctx, rows), 1));
    EACH (link, chain->links) {
        const Stmt *inner = build_launch(s, link);
        nest_add(ctx, &launch->body, inner->ranges, inner->body)->text = link->name;
    }
}

static void (*const builders[FORM_COUNT])(Scheduler *, const Schedule *, Stmt *) = {
    [FORM_LOOPS] = build_loops,
    [FORM_TRANSPOSE] = build_transpose,
    [FORM_ROW_TEAMS] = build_row_teams,
    [FORM_ROW_BATCHES] = build_row_batches,
    [FORM_COLUMNS] = build_columns,
    [FORM_PANELS] = build_panels,
    [FORM_DOTS] = build_dots,
    [FORM_BLOCKS] = build_blocks,
    [FORM_SHARED_TILES] = build_gpu_product,
    [FORM_TENSOR_CORES] = build_gpu_product,
    [FORM_RECURRENCE] = build_loops,
    [FORM_SCAN] = build_loops,
    [FORM_GRID] = build_user_grid,
    [FORM_PIPELINE] = build_pipeline,
    [FORM_CHAIN] = build_chain,
};

const char *schedule_title(Context *ctx, const Schedule *schedule)
{
    return schedule->step ? format_text(ctx, "%s_%s", schedule->name, schedule->step)
                          : schedule->name;
}

/* At sizes that its schedule does not serve, a launch has no programs. */
Stmt *build_launch(Scheduler *s, const Schedule *schedule)
{
    Context *ctx = s->ctx;
    Stmt *launch = NEW(ctx, Stmt);
    *launch = (Stmt){STMT_GRID, .text = schedule_title(ctx, schedule), .workers = schedule->workers,
                     .resident = schedule->resident, .named = schedule->named};
    grid_index(ctx, launch, "runs", expr_convert(ctx, TYPE_I64, schedule->when));
    builders[schedule->form](s, schedule, launch);
    return launch;
}

/* The body of the loop, which is added where it stands if it is not the latest there. */
static Block *body_of(Context *ctx, Block *plan, const HostLoop *loop)
{
    if (!loop)
        return plan;
    Block *around = body_of(ctx, plan, loop->outer);
    Stmt *last = around->count ? around->items[around->count - 1] : NULL;
    if (!last || last->kind != STMT_FOR || last->ranges.items[0].index != loop->range.index) {
        last = block_add(ctx, around, (Stmt){STMT_FOR});
        PUSH(ctx, last->ranges, loop->range);
    }
    return &last->body;
}

Block in_host_loops(Context *ctx, ScheduleList schedules, Block launches)
{
    Block plan = {0};
    for (int i = 0; i < launches.count; i++) {
        Block *block = body_of(ctx, &plan, schedules.items[i].loop);
        PUSH(ctx, *block, launches.items[i]);
    }
    return plan;
}
