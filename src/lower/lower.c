/* Block IR to Loop IR: statements, passes and plans. */
#include "lower/lower.h"

#include "ir/edges.h"
#include "ir/runs.h"
#include "ir/verify.h"
#include "lower/lowering.h"
#include "lower/repeats.h"
#include "schedule/schedule.h"

/* A value that is only being moved keeps its bits, and needs no conversion. */
static void store_raw_bits(Context *ctx, Expr **target, Expr **value)
{
    Type stored = (*target)->stored;
    Expr *source = (*value)->op == OP_NAMED ? (*value)->args[0] : *value;
    bool has_bits = (source->op == OP_LOAD || source->op == OP_DECODE) && source->stored == stored;
    if (!type_is_float(stored) || !type_is_narrow(stored) || !has_bits)
        return;
    Expr raw = **target;
    raw.type = TYPE_I32;
    raw.stored = type_info[stored].raw;
    *target = expr_make(ctx, raw);
    *value = expr_convert(ctx, TYPE_I32, expr_encode(ctx, stored, source));
}

void write_memory(const Frame *frame, Expr *target, Expr *value, Expr *wanted, StoreMode mode)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Expr *mask = target->args[2];
    Expr *condition = expr_binary(ctx, OP_EQ, frame->rank, expr_int(ctx, 0));
    if (mask->op == OP_SPLAT || mask->lanes == 1) {
        condition = expr_and(ctx, condition, mask->op == OP_SPLAT ? mask->args[0] : mask);
        mask = expr_bool(ctx, true);
    }
    Expr **part = wanted->lanes > 1 ? &mask : &condition;
    *part = expr_and(ctx, *part, wanted);

    Expr shape = *target;
    shape.var = NULL;
    shape.args = (Expr *[]){target->args[0], target->args[1], mask};
    for (int i = 0; i < shape.count; i++)
        shape.args[i] =
            place_offset(lowering, frame->scope, i == 0 ? target->tensor : NULL, shape.args[i]);
    if (mode == STORE_STREAM && (target->lanes == 1 || mask->lanes > 1))
        mode = STORE_SET;
    if (mode == STORE_STREAM && target->detail != ACCESS_WORDS)
        shape.detail = ACCESS_ALIGNED;
    Stmt write = {STMT_WRITE, .target = expr_make(ctx, shape),
                  .value = expr_splat(ctx, value, target->lanes), .mode = mode};
    emit_if(frame, place(lowering, frame->scope, condition), write);
}

/* One fence at the end completes all of a thread's streaming stores. */
void fence_when(Lowering *lowering, Expr *condition)
{
    Block *finish = &lowering->pass->finish;
    EACH (stmt, *finish)
        if ((*stmt)->kind == STMT_FENCE ||
            ((*stmt)->kind == STMT_IF && (*stmt)->value == condition))
            return;
    emit_if(&(Frame){lowering, scope_open(lowering, NULL, finish)}, condition, (Stmt){STMT_FENCE});
}

static void lower_assign(Frame *frame, const Stmt *stmt);

/* A held row's vectors that are masked lane by lane are stored in turn, each in a branch. Otherwise
 * all the loads would start at once, and each would take a register. */
static bool lower_in_turn(const Frame *frame, const Stmt *stmt)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    const Var *lane = frame->lane.index;
    if (!lane || !lane->is_short || lane->spread.workers == 1 || frame->copies.count == 1 ||
        !tensor_is_param(stmt->target->tensor) || stmt->value->reduces || stmt->target->reduces ||
        unnamed(frame->copies.items[frame->copies.count - 1]->mask)->op != OP_FIRST_LANES)
        return false;
    EACH (copy, frame->copies) {
        Expr *is_inside = expr_less(ctx, (*copy)->base, translate(frame, *copy, frame->lane.end));
        Stmt branch = {STMT_IF, .value = place(lowering, frame->scope, is_inside)};
        Frame inner = frame_within(frame, &branch.body);
        inner.copies = (Copies){0};
        copy_new(ctx, &inner, *copy);
        lower_assign(&inner, stmt);
        emit(frame, branch);
        memory_changes(lowering, frame->scope, stmt->target->tensor);
    }
    return true;
}

static void lower_assign(Frame *frame, const Stmt *stmt)
{
    Context *ctx = frame->lowering->ctx;
    if (lower_in_turn(frame, stmt))
        return;
    Expr *parts[] = {simplify(frame, stmt->target), simplify(frame, stmt->value)};
    parts[1] = lower_matrix_sums(frame, parts[1]);
    lower_reductions(frame, (Exprs){parts, 2, 2}, NULL);
    Tensor *tensor = stmt->target->tensor;
    bool is_copy = stmt->mode == STORE_ASYNC || stmt->mode == STORE_BULK;
    if (is_copy && lower_copy(frame, parts[0], parts[1], stmt->mode))
        return;
    bool is_cached = stmt->mode == STORE_STREAM && !frame->streams;
    StoreMode mode = is_copy || is_cached ? STORE_SET : stmt->mode;
    if (mode == STORE_SET && lower_as_words(frame, parts[0], parts[1]))
        return;
    if (mode == STORE_SET || mode == STORE_STREAM)
        store_raw_bits(ctx, &parts[0], &parts[1]);
    Frame writing = *frame;
    writing.target = tensor;
    Exprs values = values_of_copies(&writing, parts[1]);
    EACH (copy, frame->copies) {
        Expr *target = translate_target(frame, *copy, parts[0]);
        Expr *value = values.items[(*copy)->number];
        /* A private element past an edge is never counted, so it may as well be set. */
        if (tensor->is_private)
            emit_set(frame, target->args[0], value);
        else
            write_memory(frame, target, value, (*copy)->stores, mode);
    }
    memory_changes(frame->lowering, frame->scope, tensor);
    if (mode == STORE_STREAM)
        fence_when(frame->lowering, stmt->step);
}

/* The reductions of the next few declarations run in one loop, if none needs another's result. */
static Exprs independent_values(Context *ctx, Block rest)
{
    Exprs values = {0};
    EACH (stmt, rest) {
        if (!is_named_reduction(*stmt) ||
            uses_results(ctx, (Block){stmt, 1, 1}, (Block){rest.items, values.count, values.count}))
            break;
        PUSH(ctx, values, (*stmt)->value);
    }
    return values;
}

static void lower_let(Frame *frame, Block rest)
{
    Context *ctx = frame->lowering->ctx;
    const Stmt *stmt = rest.items[0];
    map_put(ctx, &frame->lowering->sources, stmt->var, stmt->value);
    Expr *value = simplify(frame, stmt->value);
    Exprs reductions = frame->team == 1 ? independent_values(ctx, rest) : (Exprs){0};
    lower_reductions(frame, reductions.count ? reductions : (Exprs){&value, 1, 1},
                     value->op == OP_REDUCE ? stmt->var->name : NULL);
    Exprs values = values_of_copies(frame, expr_named(ctx, stmt->var->name, value));
    EACH (copy, frame->copies) {
        Expr *held = values.items[(*copy)->number];
        /* A private element may change while this value is still needed. */
        if (value->reads && value->op != OP_REDUCE && held->op == OP_VAR && held->var->is_mutable)
            held = declare(frame->lowering, frame->scope, stmt->var->name, held, false);
        map_put(ctx, &(*copy)->values, expr_var(ctx, stmt->var), held);
    }
}

static void lower_predicated(const Frame *frame, const Stmt *stmt)
{
    Context *ctx = frame->lowering->ctx;
    Frame inner = frame_without_copies(frame);
    Expr *condition = simplify(frame, stmt->value);
    EACH (parent, frame->copies) {
        Copy *copy = copy_new(ctx, &inner, *parent);
        copy->stores = expr_and(ctx, copy->stores, translate(frame, *parent, condition));
    }
    lower_block(&inner, stmt->body);
}

/* Where a CPU's vector loop chooses between two loads by its index, as a concatenation does: the
 * index at which the choice changes. Else NULL. */
static Expr *turning_point(const Frame *frame, Range range, Block body)
{
    Context *ctx = frame->lowering->ctx;
    const Expr *value =
        body.count == 1 && body.items[0]->kind == STMT_ASSIGN ? body.items[0]->value : NULL;
    Expr *point;
    bool is_below;
    if (!value || value->op != OP_SELECT || !value->args[1]->reads || !value->args[2]->reads ||
        value->reduces || frame->lowering->pass->workers > 1 || range_is_one_step(ctx, range) ||
        range.index->spread.width == 1 ||
        !exact_threshold(ctx, value->args[0], range.index, &point, &is_below))
        return NULL;
    return point->is_index && is_known_on_entry(ctx, point) ? point : NULL;
}

/* A nest's points are independent, so its edge loop does not wait for its fast loop. A barrier
 * there would be missed by the workers whose ranges end sooner. */
static void lower_point(Frame *frame, const Stmt *nest)
{
    Accesses pending = frame->lowering->unsynced;
    if (!lower_in_narrow_lanes(frame, nest->body))
        lower_block(frame, nest->body);
    if (nest->kind == STMT_NEST)
        frame->lowering->unsynced = pending;
}

/* Of an end that is where(c, n, 0) or n * c: gives c, and leaves n. Otherwise gives NULL. */
static Expr *split_condition(const Lowering *lowering, Expr **end)
{
    Expr *whole = (*end)->op == OP_VAR ? map_get(&lowering->sources, (*end)->var) : *end;
    if (whole && whole->op == OP_SELECT &&
        (expr_is_int(whole->args[1], 0) || expr_is_int(whole->args[2], 0))) {
        bool is_negated = expr_is_int(whole->args[1], 0);
        *end = whole->args[1 + is_negated];
        return is_negated ? expr_not(lowering->ctx, whole->args[0]) : whole->args[0];
    }
    if (whole && whole->op == OP_CONVERT && whole->args[0]->type == TYPE_BOOL) {
        *end = expr_int(lowering->ctx, 1);
        return whole->args[0];
    }
    for (int i = 0; whole && whole->op == OP_MUL && i < 2; i++) {
        Expr *factor = whole->args[i];
        Expr *condition = split_condition(lowering, &factor);
        if (condition) {
            *end = expr_mul(lowering->ctx, factor, whole->args[!i]);
            return condition;
        }
    }
    return NULL;
}

static void lower_nest(Frame *frame, void *data);

/* Block IR has no branches, so a loop that may be skipped is one whose range may be empty. */
static bool lower_as_branch(const Frame *frame, const Stmt *nest)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Range range = nest->ranges.items[0];
    if (lowering->pass->workers > 1 || range.start->low < 0 || range.end->reduces)
        return false;
    Expr *condition = split_condition(lowering, &range.end);
    if (!condition)
        return false;
    Stmt rest = *nest;
    rest.ranges.items =
        duplicate(ctx, nest->ranges.items, (size_t)nest->ranges.count * sizeof range);
    rest.ranges.items[0] = range;
    Stmt branch = {STMT_IF, .value = place(lowering, frame->scope,
                                           translate(frame, frame->copies.items[0], condition))};
    Exprs writes = block_accesses(ctx, nest->body).writes;
    Frame inner = branch_within(frame, &branch.body, writes);
    lower_nest(&inner, &rest);
    emit(frame, branch);
    memory_changes_in(lowering, frame->scope, writes);
    return true;
}

/* What is left of a nest: its inner ranges and its body. */
static void lower_nest(Frame *frame, void *data)
{
    Context *ctx = frame->lowering->ctx;
    const Stmt *nest = data;
    if (nest->ranges.count == 0) {
        lower_point(frame, nest);
        return;
    }
    if (lower_as_walk(frame, nest) || lower_as_branch(frame, nest))
        return;
    Range range = nest->ranges.items[0];
    Expr *bounds[] = {range.start, range.end};
    lower_reductions(frame, (Exprs){bounds, 2, 2}, NULL);
    Stmt inner = *nest;
    inner.ranges = (Ranges){nest->ranges.items + 1, nest->ranges.count - 1, 0};
    Block body = nest->body;
    if (inner.ranges.count) {
        body = (Block){0};
        block_add(ctx, &body, inner);
    }
    if (nest->kind == STMT_NEST && lower_scans(frame, range, body))
        return;
    Expr *point = turning_point(frame, range, body);
    if (point) {
        spread_range(frame,
                     (Range){range.index, range.start, expr_binary(ctx, OP_MIN, range.end, point)},
                     body, lower_nest, &inner);
        range.start = expr_binary(ctx, OP_MAX, range.start, point);
    }
    spread_range(frame, range, body, lower_nest, &inner);
}

/* Its name goes to the loops that it becomes, for outline.c. */
static void lower_named_nest(Frame *frame, Stmt *nest)
{
    const Block *block = frame->scope->block;
    int from = block->count;
    lower_nest(frame, nest);
    for (int i = from; nest->text && i < block->count; i++)
        if (block->items[i]->body.count)
            block->items[i]->text = nest->text;
}

static void lower_stmt(Frame *frame, Block rest)
{
    Lowering *lowering = frame->lowering;
    Stmt *stmt = rest.items[0];
    switch (stmt->kind) {
    case STMT_ASSIGN:
        lower_assign(frame, stmt);
        break;
    case STMT_LET:
        lower_let(frame, rest);
        break;
    case STMT_IF:
        lower_predicated(frame, stmt);
        break;
    case STMT_AWAIT:
        lower_await(frame, stmt);
        break;
    case STMT_BARRIER:
    case STMT_COMMENT:
        emit(frame, *stmt);
        break;
    case STMT_FOR:
    case STMT_NEST:
        lower_named_nest(frame, stmt);
        break;
    default:
        fail(lowering->ctx, stmt->position, "internal: this statement is not Block IR");
    }
}

/* On a CPU, a nest shares its loop with the reductions that follow it. */
static bool lower_with_next(Frame *frame, Block rest)
{
    if (frame->lowering->pass->workers > 1 || rest.items[0]->kind != STMT_NEST)
        return false;
    Block next = {rest.items + 1, rest.count - 1, 0};
    Exprs reductions = independent_values(frame->lowering->ctx, next);
    return reductions.count &&
           lower_with_reductions(frame, rest.items[0], reductions, next.items[0]->var->name);
}

void lower_block(Frame *frame, Block block)
{
    Context *ctx = frame->lowering->ctx;
    for (int i = 0; i < block.count; i++) {
        Block rest = {block.items + i, block.count - i, 0};
        if (frame->team == 1) {
            int done = lower_interleaved(frame, rest);
            if (done)
                i += done - 1;
            else if (!lower_with_next(frame, rest))
                lower_stmt(frame, rest);
            continue;
        }
        /* What is inside a statement is ordered by the barriers inside it, and not against itself.
         * A loop's first statements also follow its last. */
        Accesses accesses = stmt_accesses(ctx, block.items[i]);
        settle_before_loops(frame, i ? block.items[i - 1] : NULL, block.items[i]);
        synchronise(frame, accesses, block.items[i]->overlaps);
        Accesses pending = frame->lowering->unsynced;
        if (block.items[i]->kind != STMT_FOR)
            frame->lowering->unsynced = (Accesses){0};
        lower_stmt(frame, rest);
        if (block.items[i]->kind != STMT_BARRIER)
            frame->lowering->unsynced = pending;
    }
}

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

/* The grid's indices are the digits of the program's number. */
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
