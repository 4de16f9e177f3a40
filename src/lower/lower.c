/* Block IR to Loop IR: a pass for each launch, and the plans that run them. */
#include "lower/lower.h"

#include "ir/runs.h"
#include "ir/verify.h"
#include "lower/lowering.h"
#include "lower/repeats.h"
#include "schedule/schedule.h"

static Tensors own_tensors(Context *ctx, Stmt *grid, bool are_local)
{
    Tensors tensors = {0};
    Map seen = {0};
    Exprs loads = all_accesses(ctx, stmt_accesses(ctx, grid));
    EACH (load, loads) {
        Tensor *tensor = (*load)->tensor;
        if (!tensor_is_param(tensor) && !tensor->is_private &&
            (tensor->role == ROLE_LOCAL) == are_local && map_add(ctx, &seen, tensor))
            PUSH(ctx, tensors, tensor);
    }
    map_clear(ctx, &seen);
    return tensors;
}

/* The name that the scheduler gave, or else that of the last tensor written outside the launch. */
static const char *launch_name(Context *ctx, Stmt *grid)
{
    if (grid->text)
        return grid->text;
    const char *name = "empty";
    Exprs writes = stmt_accesses(ctx, grid).writes;
    EACH (write, writes)
        name = (*write)->tensor->role == ROLE_LOCAL ? name : (*write)->tensor->name;
    return name;
}

static int widest_vector(Context *ctx, const Machine *machine, const Pass *pass)
{
    Map seen = {0};
    Exprs nodes = {0};
    block_collect(ctx, pass->setup, &seen, &nodes);
    block_collect(ctx, pass->body, &seen, &nodes);
    int width = 1;
    EACH (node, nodes) {
        if ((*node)->op == OP_INTRINSIC && !machine->is_cpu)
            return 0;
        width = (*node)->lanes > width ? (*node)->lanes : width;
    }
    return width;
}

/* Declares those of the grid's named values that need no index which is still unbound. */
static void place_named(Frame *frame, Copy *copy, const Stmt *grid)
{
    Context *ctx = frame->lowering->ctx;
    EACH (named, grid->named) {
        bool is_ready = true;
        EACH (index, (*named)->indices)
            is_ready &= map_get(&copy->values, expr_var(ctx, *index)) != NULL;
        if (is_ready)
            place(frame->lowering, frame->scope, translate(frame, copy, *named));
    }
}

/* The grid's indices come from the program's number by division, as the digits of a number do. */
static void bind_grid(Frame *frame, const Stmt *grid)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Copy *copy = copy_new(ctx, frame, NULL);
    Expr **digits = NEW_ARRAY(ctx, Expr *, grid->ranges.count);
    Expr *rest = expr_var(ctx, lowering->pass->program);
    /* A first digit that is always 0 would cost each of a GPU's workers a division. */
    int first = grid->workers > 1 && grid->ranges.count > 1 && grid->ranges.items[0].end->high <= 1;
    for (int i = grid->ranges.count - 1; i >= 0; i--) {
        const Range *range = &grid->ranges.items[i];
        Expr *count = expr_binary(ctx, OP_MAX, range->end, expr_int(ctx, 0));
        map_put(ctx, &lowering->hints, count, format_text(ctx, "%s_count", range->index->name));
        if (range->end->op == OP_FLOORDIV || range->end->op == OP_QUOT)
            map_put(ctx, &lowering->hints, range->end->args[1],
                    format_text(ctx, "%s_length", range->index->name));
        digits[i] = i > first ? expr_binary(ctx, OP_REM, rest, count) : rest;
        rest = i > first ? expr_binary(ctx, OP_QUOT, rest, count) : expr_int(ctx, 0);
        if (i > first + 1)
            map_put(ctx, &lowering->hints, rest, format_text(ctx, "above_%s", range->index->name));
    }
    place_named(frame, copy, grid);
    place_all(lowering, frame->scope, (Exprs){digits, grid->ranges.count, 0});
    for (int i = 0; i < grid->ranges.count; i++) {
        Var *index = grid->ranges.items[i].index;
        Expr *value = digits[i]->count || (first && i == first)
                          ? declare(lowering, frame->scope, index->name, digits[i], false)
                          : digits[i];
        map_put(ctx, &copy->values, expr_var(ctx, index), value);
        if (i == first)
            lowering->pass->slowest = (Range){value->var, NULL, grid->ranges.items[i].end};
    }
    place_named(frame, copy, grid);
}

/* All of a pass but its statements. */
static Pass unlowered_pass(Context *ctx, Stmt *grid)
{
    Pass pass = {launch_name(ctx, grid),
                 expr_int(ctx, 1),
                 .workers = grid->workers,
                 .resident = grid->resident,
                 .locals = own_tensors(ctx, grid, true),
                 .scratch = own_tensors(ctx, grid, false),
                 .grid = grid,
                 .features = features_used(ctx, grid->body)};
    for (int i = grid->ranges.count - 1; i >= 0; i--) {
        Expr *count = expr_binary(ctx, OP_MAX, grid->ranges.items[i].end, expr_int(ctx, 0));
        pass.programs = expr_mul(ctx, count, pass.programs);
    }
    return pass;
}

static Pass lower_pass(Lowering lowering, Pass pass)
{
    Context *ctx = lowering.ctx;
    Stmt *grid = pass.grid;
    pass.grid = NULL;
    pass.locals.capacity = pass.locals.count; /* a plan and its twin share the list */
    pass.program = var_new(ctx, VAR_INDEX, "program", TYPE_I64);
    pass.worker = var_new(ctx, VAR_INDEX, "worker", TYPE_I64);
    pass.program->low = pass.worker->low = 0;
    pass.worker->high = pass.workers - 1;
    lowering.pass = &pass;
    lowering.setup = scope_open(&lowering, NULL, &pass.setup);
    Frame frame = {&lowering, scope_open(&lowering, lowering.setup, &pass.body),
                   .team = pass.workers, .ranges = grid->ranges};
    frame.rank = pass.workers > 1 ? expr_var(ctx, pass.worker) : expr_int(ctx, 0);
    scope_own(&lowering, frame.scope, pass.program);
    memory_changes_in(&lowering, frame.scope, stmt_accesses(ctx, grid).writes);
    bind_grid(&frame, grid);
    lower_block(&frame, with_aligned_runs(&lowering, grid->body));
    pass.width = widest_vector(ctx, lowering.machine, &pass);
    return pass;
}

static void add_scratch(Context *ctx, Plan *plan, Tensors scratch)
{
    EACH (tensor, scratch) {
        if (map_get(&plan->slots, *tensor))
            continue;
        map_put(ctx, &plan->slots, *tensor, duplicate(ctx, &plan->scratch.count, sizeof(int)));
        PUSH(ctx, plan->scratch, *tensor);
    }
}

static void add_launches(Context *ctx, Plan *plan, Repeats *repeats, Block launches, Block loops)
{
    loops.capacity = loops.count; /* each inner loop extends a copy */
    EACH (stmt, launches) {
        if ((*stmt)->kind == STMT_FOR) {
            Block inner = loops;
            PUSH(ctx, inner, *stmt);
            add_launches(ctx, plan, repeats, (*stmt)->body, inner);
            continue;
        }
        Pass pass = unlowered_pass(ctx, *stmt);
        pass.loops = loops;
        pass.repeats = find_repeat(ctx, repeats, *stmt, pass.scratch);
        add_scratch(ctx, plan, pass.scratch);
        PUSH(ctx, plan->passes, pass);
    }
}

static Plan unlowered_plan(Context *ctx, const Kernel *kernel, const Machine *machine,
                           Config config)
{
    Scheduled scheduled = schedule_kernel(ctx, kernel, machine, config);
    Plan plan = {scheduled.config, expr_bool(ctx, true), *machine};
    add_launches(ctx, &plan, &(Repeats){0}, scheduled.kernel.body, (Block){0});
    return plan;
}

static Plan lower_plan(Context *ctx, Plan plan, bool may_align, Map *guarded)
{
    Map asked = {0};
    Lowering lowering = {
        ctx, &plan.machine, &plan, .may_align = may_align, .asked = &asked, .guarded = guarded};
    plan.passes.items = duplicate(ctx, plan.passes.items, (size_t)plan.passes.count * sizeof(Pass));
    EACH (pass, plan.passes)
        if (!pass->repeats)
            *pass = lower_pass(lowering, *pass);
    return plan;
}

static bool has_only_vectors(const Kernel *kernel)
{
    EACH (param, kernel->params)
        if (param->tensor && param->tensor->rank > 1)
            return false;
    return true;
}

/* CUDA first tries 32-bit indices. Only a vector is at all likely to be too long for those, so for
 * anything else a plan with a twin leaves that case to the twin. */
static void add_plan(Context *ctx, Plans *plans, const Kernel *kernel, const Machine *machine,
                     Plan plan, bool is_first, bool has_twin)
{
    if (machine->is_cpu) {
        PUSH(ctx, *plans, plan);
        return;
    }
    Plan fast =
        shorten_plan(ctx, kernel, &plan, is_first && machine_has(machine, PREFERS_SHORT_INDICES));
    PUSH(ctx, *plans, fast);
    if (fast.when != plan.when && (!has_twin || has_only_vectors(kernel)))
        PUSH(ctx, *plans, shorten_plan(ctx, kernel, &plan, false));
}

/* A plan that needs alignment has a twin: the same schedule without, which gives the same bits. */
Plans lower_kernel(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
{
    Plans plans = {0};
    Map guarded = {0};
    Plan unlowered = unlowered_plan(ctx, kernel, machine, config);
    Plan plan = lower_plan(ctx, unlowered, true, &guarded);
    bool has_twin = plan.aligned.count || plan.when != unlowered.when;
    add_plan(ctx, &plans, kernel, machine, plan, true, has_twin);
    if (has_twin)
        add_plan(ctx, &plans, kernel, machine, lower_plan(ctx, unlowered, false, &guarded), false,
                 false);
    verify_plans(ctx, kernel, plans);
    return plans;
}

typedef struct Planning {
    const Kernel *kernel;
    Machine machine;
    Config config;
    Plan plan;
} Planning;

static void try_plan(Context *ctx, void *data)
{
    Planning *planning = data;
    planning->plan = unlowered_plan(ctx, planning->kernel, &planning->machine, planning->config);
}

/* C asks for no alignment and shortens no index, so its plans do not depend on their statements.
 * One that uses a feature is followed by one without it. That may have other stages than the
 * configuration names, and then takes its defaults. */
Plans plan_kernel(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
{
    if (machine->target != TARGET_C)
        return lower_kernel(ctx, kernel, machine, config);
    Plans plans = {0};
    Planning planning = {kernel, *machine, config, unlowered_plan(ctx, kernel, machine, config)};
    PUSH(ctx, plans, planning.plan);
    while (plan_features(&planning.plan)) {
        planning.machine.lacks |= 1U << highest_feature(plan_features(&planning.plan));
        if (!context_try(ctx, try_plan, &planning))
            planning.plan = unlowered_plan(ctx, kernel, &planning.machine, (Config){0});
        PUSH(ctx, plans, planning.plan);
    }
    return plans;
}

Pass lowered_pass(Context *ctx, const Kernel *kernel, const Plan *plan, const Pass *pass)
{
    if (!pass->grid)
        return *pass;
    Plan alone = {plan->config, plan->when, plan->machine};
    PUSH(ctx, alone.passes, *pass);
    alone = lower_plan(ctx, alone, false, &(Map){0});
    verify_plans(ctx, kernel, (Plans){&alone, 1, 1});
    return alone.passes.items[0];
}
