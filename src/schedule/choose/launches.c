/* The schedules of each launch: the first, and one for each set of sizes that those before it do
 * not serve. Only one of them runs in any call. */
#include "schedule/choose/choose.h"

#include <assert.h>

void begin_schedule(Chooser *c)
{
    c->made = 0;
    c->assumed = expr_bool(c->ctx, true);
    c->choices = (Choices){0};
}

static Schedule choose_one(Chooser *c, const Group *group)
{
    Context *ctx = c->ctx;
    begin_schedule(c);
    Group own = group_copy(&(Rewriter){ctx}, group);
    Schedule schedule = {.workers = 1};
    if (own.shared_axes)
        choose_chain(c, &own, &schedule);
    else if (own.inner.count)
        choose_pipeline(c, &own, &schedule);
    else
        schedule = choose_form(c, &own);
    schedule.name = c->stage;
    schedule.choices = c->choices;
    return schedule;
}

/* The group's own temporaries that the schedule would put in scratch, and that are cheaper to
 * compute again. */
static Map homeless_temporaries(Chooser *c, const Group *group, const Schedule *schedule)
{
    Map homeless = {0};
    Exprs writes = block_accesses(c->ctx, schedule->body).writes;
    EACH (write, writes) {
        const Tensor *tensor = (*write)->tensor;
        const Placement *placement = map_get(&c->placed, tensor);
        bool is_kept = false;
        EACH (row, schedule->kept)
            is_kept |= row->tensor == tensor;
        if (placement && placement->may_recompute && map_get(&group->own, tensor) && !is_kept)
            map_add(c->ctx, &homeless, tensor);
    }
    return homeless;
}

static Schedule choose_without_scratch(Chooser *c, Group group)
{
    for (;;) {
        Schedule schedule = choose_one(c, &group);
        Map homeless = homeless_temporaries(c, &group, &schedule);
        Group inlined = homeless.count && schedule.form != FORM_RECURRENCE
                            ? group_with_inlined(c->s, &group, &homeless)
                            : group;
        /* Nothing is left of a group whose readers have all been folded away. */
        if (inlined.statements.count == group.statements.count || !inlined.statements.count)
            return schedule;
        group = inlined;
    }
}

static Tensors results_of(Context *ctx, const Group *group)
{
    Tensors results = {0};
    EACH (write, group->accesses.writes)
        if (!map_get(&group->own, (*write)->tensor))
            PUSH(ctx, results, (*write)->tensor);
    return results;
}

static Block statements_of(Context *ctx, const Group *group)
{
    Block statements = {0};
    Groups members = group_members(ctx, group);
    EACH (member, members)
        APPEND(ctx, statements, member->statements);
    return statements;
}

static Mode mode_without(Mode mode, Assumption given_up)
{
    if (given_up == ASSUME_LARGE || mode == MODE_DEFAULTS)
        return MODE_DEFAULTS;
    return given_up == ASSUME_SHORT ? MODE_ADDS : MODE_FOLLOWS;
}

static void add_schedules(Chooser *c, ScheduleList *out, const Group *group, Expr *when, Mode mode);

/* For sizes at which a pipeline's or a chain's groups are launches of their own. */
static void add_members(Chooser *c, ScheduleList *out, const Group *group, Expr *when, Mode mode)
{
    Groups members = group_members(c->ctx, group);
    const char *stage = c->stage;
    for (int i = 0; i < members.count; i++) {
        c->stage = i + 1 < members.count ? group_result(&members.items[i])->name : stage;
        add_schedules(c, out, &members.items[i], when, mode);
    }
}

static void add_schedules(Chooser *c, ScheduleList *out, const Group *group, Expr *when, Mode mode)
{
    Context *ctx = c->ctx;
    uint64_t hash = group_hash(ctx, group);
    c->mode = mode;
    c->is_idle = false;
    c->allowed = mode == MODE_DEFAULTS ? ASSUME_LARGE : ASSUME_ANYTHING;
    note_stage(c, c->stage);
    for (;;) {
        Schedule schedule = choose_without_scratch(c, *group);
        schedule.hash = hash;
        schedule.statements = statements_of(ctx, group);
        schedule.when = expr_and(ctx, when, c->assumed);
        ScheduleList steps = choose_split(c, group, &schedule);
        if (!expr_is_int(c->assumed, false) && !(steps.count && expr_is_int(schedule.when, false)))
            PUSH(ctx, *out, schedule);
        APPEND(ctx, *out, steps);
        if (expr_is_int(c->assumed, true))
            return;
        when = expr_and(ctx, when, expr_not(ctx, c->assumed));
        unsigned first = c->made & -c->made;
        if (first == ASSUME_FUSED) {
            add_members(c, out, group, when, expr_is_int(c->assumed, false) ? mode : MODE_DEFAULTS);
            return;
        }
        c->allowed = first == ASSUME_LARGE ? 0 : c->allowed & ~first;
        c->mode = mode_without(c->mode, first);
        c->is_idle = holds_when_tuning(c, expr_not(ctx, when));
    }
}

ScheduleList choose_schedules(Chooser *c, Groups groups)
{
    ScheduleList schedules = {0};
    Names names = launch_names(c->ctx, groups);
    for (int i = 0; i < groups.count; i++) {
        int first = schedules.count;
        c->stage = names.items[i];
        add_schedules(c, &schedules, &groups.items[i], expr_bool(c->ctx, true), MODE_OFFERS);
        for (int k = first; k < schedules.count; k++)
            schedules.items[k].loop = groups.items[i].loop;
        assert(schedules.count > first);
        schedules.items[schedules.count - 1].results = results_of(c->ctx, &groups.items[i]);
    }
    return schedules;
}
