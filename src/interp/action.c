/* Statements, made ready once and then run: in full, or for one element of their target. */
#include "interp/action.h"

#include "interp/doubt.h"
#include "interp/layer.h"
#include "interp/scope.h"
#include "interp/steps.h"
#include "ir/access.h"
#include "lang/lang.h"

/* Reading an element on demand recurses through the statements before it. */
enum { MAX_LAZY_STATEMENTS = 400 };

typedef struct Loop {
    Scope *scope;
    const Estimate *start, *end;
} Loop;

/* A write that waits until its statement has read everything. */
typedef struct Write {
    int64_t at[MAX_RANK];
    Estimate estimate;
    bool is_sure;
} Write;

/* One step in undoing a subscript such as 2 * i + D. */
typedef struct Undo {
    Op op;
    const Estimate *operand;
} Undo;

/* How to find an index from the subscripts of an element. */
typedef struct Inverse {
    int dimension;
    LIST(Undo) undos;
} Inverse;

struct Action {
    const Stmt *stmt;
    Scope *outside;
    Loop *loops; /* one for each range */
    const Estimate *value;
    Estimate *variable;
    Actions body, otherwise;

    /* Assignments. */
    Layer *layer, *layer_read;
    Scope *inside;
    const Estimate *subscripts[MAX_RANK];
    bool reads_own_target;
    int doubts; /* how many of the indices may be past the ends of their ranges */
    LIST(Write) writes;
    Inverse *inverses; /* one for each range, if elements are worked out on demand */
    int entered;       /* how many loops' steps hold for the present indices */

    /* Grids. */
    int64_t program, programs;
    bool is_sampled;
    double share; /* of the programs that are run */
};

static Actions prepare_block(Interp *interp, Block block);

static Scope *prepare_loops(Interp *interp, Action *action)
{
    const Stmt *stmt = action->stmt;
    Scope *scope = action->outside = scope_new(interp, NULL, NULL);
    action->loops = NEW_ARRAY(interp->ctx, Loop, stmt->ranges.count);
    for (int r = 0; r < stmt->ranges.count; r++) {
        const Range *range = &stmt->ranges.items[r];
        action->loops[r] =
            (Loop){scope_new(interp, scope, range->index), scope_add(interp, scope, range->start),
                   scope_add(interp, scope, range->end)};
        scope = action->loops[r].scope;
        scope->full_depth = stmt->ranges.count;
        if (stmt->kind != STMT_ASSIGN)
            scope->slot = variable_slot(interp, range->index);
    }
    return scope;
}

static Action *prepare(Interp *interp, const Stmt *stmt)
{
    Action *action = NEW(interp->ctx, Action);
    action->stmt = stmt;
    Scope *inside = action->inside = prepare_loops(interp, action);
    if (stmt->value)
        action->value = scope_add(interp, inside, stmt->value);
    if (stmt->var)
        action->variable = variable_slot(interp, stmt->var);
    if (stmt->kind == STMT_ASSIGN) {
        for (int d = 0; d < stmt->target->count; d++)
            action->subscripts[d] = scope_add(interp, inside, stmt->target->args[d]);
        action->layer = action->layer_read = layer_top(interp, stmt->target->tensor);
        action->reads_own_target = reads_own_target(interp->ctx, *stmt);
    }
    action->body = prepare_block(interp, stmt->body);
    action->otherwise = prepare_block(interp, stmt->otherwise);
    return action;
}

static Actions prepare_block(Interp *interp, Block block)
{
    Actions actions = {0};
    EACH (stmt, block)
        if ((*stmt)->kind != STMT_ASSERT)
            PUSH(interp->ctx, actions, prepare(interp, *stmt));
    return actions;
}

/* Gives what a function returns, or NULL to go on. */
typedef const Estimate *Visit(Interp *interp, Action *action);

static const Estimate *visit_points(Interp *interp, Action *action, int depth, Visit *visit)
{
    if (depth == action->stmt->ranges.count)
        return visit(interp, action);
    const Loop *loop = &action->loops[depth];
    const Estimate *returned = NULL;
    bool is_followed = true;
    int64_t end = action->stmt->kind == STMT_ASSIGN ? furthest_end(loop->end, &is_followed)
                                                    : decide(interp, loop->end);
    if (!is_followed)
        action->layer->is_unknown = true;
    for (int64_t i = loop->start->value.integer; i < end && !returned; i++) {
        bool is_in_doubt = i >= loop->end->low.integer;
        *loop->scope->slot = estimate_exact((Value){.integer = i});
        scope_run(interp, loop->scope);
        action->doubts += is_in_doubt;
        returned = visit_points(interp, action, depth + 1, visit);
        action->doubts -= is_in_doubt;
    }
    return returned;
}

static Estimate value_to_store(const Interp *interp, const Action *action)
{
    const Expr *target = action->stmt->target;
    return estimate_reinterpret(action->value, target->stored, target->tensor->type,
                                interp->leeway);
}

static void make_write(Interp *interp, const Action *action, const Write *write)
{
    (write->is_sure ? layer_write : layer_write_perhaps)(interp, action->layer, write->at,
                                                         &write->estimate, action->stmt->mode);
}

static const Estimate *write_element(Interp *interp, Action *action)
{
    Layer *layer = action->layer;
    Reach reach = subscripts_reach(interp, &layer->buffer, layer->tensor->rank, action->subscripts);
    Write write = {.estimate = value_to_store(interp, action),
                   .is_sure = reach.count == 1 && !reach.may_miss_all && action->doubts == 0};
    layer->is_unknown |= reach.count < 0;
    for (int64_t i = 0; i < reach.count; i++) {
        reach_element(&reach, i, write.at);
        if (interp->watch)
            interp->watch(interp, &(Store){action->stmt, action->inside, layer, action->layer_read,
                                           write.at, &write.estimate});
        if (action->reads_own_target)
            PUSH(interp->ctx, action->writes, write);
        else
            make_write(interp, action, &write);
    }
    return NULL;
}

static void run_assignment(Interp *interp, Action *action)
{
    if (!interp->in_grid)
        interp->launch_start = interp->program_start = interp->clock;
    interp->clock++;
    action->writes.count = 0;
    visit_points(interp, action, 0, write_element);
    EACH (write, action->writes)
        make_write(interp, action, write);
}

static const Estimate *run_action(Interp *interp, Action *action);

static const Estimate *run_block(Interp *interp, const Actions *actions)
{
    const Estimate *returned = NULL;
    for (int i = 0; i < actions->count && !returned; i++)
        returned = run_action(interp, actions->items[i]);
    return returned;
}

static const Estimate *run_body(Interp *interp, Action *action)
{
    return run_block(interp, &action->body);
}

static const Estimate *run_while(Interp *interp, Action *action)
{
    for (; decide(interp, action->value); scope_run(interp, action->outside)) {
        const Estimate *returned = run_body(interp, action);
        if (returned)
            return returned;
    }
    return NULL;
}

static const Estimate *count_program(Interp *interp, Action *action)
{
    (void)interp;
    action->programs++;
    return NULL;
}

/* A sample has the first program, the last, and enough others for the elements wanted. */
static const Estimate *run_program(Interp *interp, Action *action)
{
    bool is_first = action->program++ == 0, is_last = action->program == action->programs;
    if (action->is_sampled && !is_first && !is_last &&
        random_unit(&interp->random) >= action->share)
        return NULL;
    int64_t stores = interp->shared_stores;
    interp->program_start = interp->clock;
    run_body(interp, action);
    if (is_first)
        action->share = (1 + interp->samples / (double)(interp->shared_stores - stores + 1)) /
                        (double)action->programs;
    return NULL;
}

static void run_grid(Interp *interp, Action *action)
{
    action->program = action->programs = 0;
    visit_points(interp, action, 0, count_program);
    interp->launch_start = interp->clock;
    interp->in_grid = true;
    visit_points(interp, action, 0, run_program);
    interp->in_grid = false;
}

static const Estimate *run_action(Interp *interp, Action *action)
{
    scope_run(interp, action->outside);
    switch (action->stmt->kind) {
    case STMT_ASSIGN:
        run_assignment(interp, action);
        return NULL;
    case STMT_GRID:
        run_grid(interp, action);
        return NULL;
    case STMT_FOR:
        return visit_points(interp, action, 0, run_body);
    case STMT_IF:
        return run_block(interp,
                         decide(interp, action->value) ? &action->body : &action->otherwise);
    case STMT_WHILE:
        return run_while(interp, action);
    case STMT_RETURN:
        return action->value;
    default:
        *action->variable = *action->value;
        return NULL;
    }
}

static const Actions *routine_of(Interp *interp, const Function *function)
{
    Actions *routine = map_get(&interp->routines, function);
    if (!routine) {
        routine = NEW(interp->ctx, Actions);
        *routine = prepare_block(interp, function->body);
        map_put(interp->ctx, &interp->routines, function, routine);
    }
    return routine;
}

static Estimate routine_run(Interp *interp, const Actions *routine)
{
    const Estimate *returned = run_block(interp, routine);
    return returned ? *returned : estimate_exact((Value){0});
}

static bool is_fixed(const Expr *expr)
{
    return expr->indices.count == 0 && !expr->reads;
}

/* Whether it is integer arithmetic on indices, sizes and scalars, which is never in doubt. */
static bool is_plain(Context *ctx, Expr *expr)
{
    Exprs nodes = expr_nodes(ctx, expr);
    EACH (node, nodes)
        if (type_is_float((*node)->type) || (*node)->op == OP_CALL ||
            ((*node)->op == OP_VAR && (*node)->var->kind == VAR_LOCAL))
            return false;
    return !expr->reads;
}

/* Whether it is a constant by which an index can be multiplied once without wrapping. */
static bool is_small_factor(const Expr *expr)
{
    return expr->op == OP_CONST && expr->value.integer > 0 && expr->value.integer <= 1 << 24;
}

/* Peels the subscript down to the index; false if something else is in the way. */
static bool invert(Interp *interp, Action *action, const Expr *subscript, const Var *index,
                   Inverse *inverse)
{
    for (int products = 0; subscript->op != OP_VAR;) {
        Op op = subscript->op;
        if (op != OP_ADD && op != OP_SUB && op != OP_MUL)
            return false;
        int fixed = op != OP_SUB && is_fixed(subscript->args[0]) ? 0 : 1;
        const Expr *operand = subscript->args[fixed];
        if (!is_fixed(operand) || (op == OP_MUL && (products++ || !is_small_factor(operand))))
            return false;
        Undo undo = {op == OP_MUL   ? OP_FLOORDIV
                     : op == OP_ADD ? OP_SUB
                                    : OP_ADD,
                     scope_add(interp, action->outside, operand)};
        PUSH(interp->ctx, inverse->undos, undo);
        subscript = subscript->args[1 - fixed];
    }
    return subscript->var == index;
}

static bool find_inverse(Interp *interp, Action *action, const Var *index, Inverse *inverse)
{
    const Expr *target = action->stmt->target;
    for (int d = 0; d < target->count; d++) {
        *inverse = (Inverse){d};
        if (invert(interp, action, target->args[d], index, inverse))
            return true;
    }
    return false;
}

/* Whether each element is written for at most one point, which its subscripts give away. */
static bool find_inverses(Interp *interp, Action *action)
{
    const Stmt *stmt = action->stmt;
    if (buffer_may_overlap(&action->layer->buffer, stmt->target->count))
        return false;
    for (int d = 0; d < stmt->target->count; d++)
        if (!is_plain(interp->ctx, stmt->target->args[d]))
            return false;
    EACH (range, stmt->ranges)
        if (!is_plain(interp->ctx, range->end))
            return false;
    action->inverses = NEW_ARRAY(interp->ctx, Inverse, stmt->ranges.count);
    for (int r = 0; r < stmt->ranges.count; r++)
        if (!find_inverse(interp, action, stmt->ranges.items[r].index, &action->inverses[r]))
            return false;
    return true;
}

/* Runs the steps of those loops whose indices differ from the last element's. */
static bool enter_loops(Interp *interp, Action *action, const int64_t *at)
{
    for (int r = 0; r < action->stmt->ranges.count; r++) {
        const Loop *loop = &action->loops[r];
        Estimate index = estimate_exact((Value){.integer = at[action->inverses[r].dimension]});
        EACH (undo, action->inverses[r].undos)
            index = estimate_binary(undo->op, TYPE_I64, &index, undo->operand, interp->leeway);
        int64_t i = index.value.integer;
        if (i < loop->start->value.integer || i >= loop->end->value.integer)
            return false;
        if (r < action->entered && loop->scope->slot->value.integer == i)
            continue;
        *loop->scope->slot = index;
        scope_run(interp, loop->scope);
        action->entered = r + 1;
    }
    return true;
}

static bool action_element(Interp *interp, Action *action, const int64_t *at, Estimate *estimate)
{
    const Tensor *tensor = action->layer->tensor;
    if (!enter_loops(interp, action, at))
        return false;
    for (int d = 0; d < tensor->rank; d++)
        if (action->subscripts[d]->value.integer != at[d])
            return false;
    Estimate value = value_to_store(interp, action);
    if (action->stmt->mode == STORE_ADD) {
        Type type = type_info[tensor->type].compute;
        Estimate old = layer_read(interp, action->layer->below, at, tensor->type, false);
        old = estimate_flushed(&old, type, interp->leeway);
        value = estimate_binary(OP_ADD, type, &old, &value, interp->leeway);
    }
    *estimate = estimate_narrow(&value, tensor->type);
    return true;
}

static void start_assignment(Interp *interp, const Stmt *stmt)
{
    Action *action = prepare(interp, stmt);
    action->layer = layer_push(interp, action->layer);
    action->reads_own_target = false; /* its loads see the layer below */
    if (!interp->watch && interp->body.count <= MAX_LAZY_STATEMENTS &&
        find_inverses(interp, action)) {
        action->layer->source = action;
        action->layer->element_of = action_element;
        scope_run(interp, action->outside);
    } else {
        run_action(interp, action);
    }
}

/* The assignments to tensors that outlive a program. */
static void find_shared_writes(Context *ctx, Block block, Block *writes)
{
    EACH (stmt, block) {
        if ((*stmt)->kind == STMT_ASSIGN && (*stmt)->target->tensor->role != ROLE_LOCAL)
            PUSH(ctx, *writes, *stmt);
        find_shared_writes(ctx, (*stmt)->body, writes);
    }
}

/* Whether a write looks like one that no other program of the grid touches. */
static bool is_private(Context *ctx, const Stmt *grid, const Stmt *write)
{
    for (int d = 0; d < write->target->count; d++)
        if (!is_plain(ctx, write->target->args[d]))
            return false;
    EACH (range, grid->ranges)
        if (!expr_uses(write->target, range->index))
            return false;
    return write->mode == STORE_SET;
}

/* A grid or a loop, whose statements all write into the same layers. */
static void start_nest(Interp *interp, const Stmt *nest, bool is_last)
{
    Block writes = {0};
    find_shared_writes(interp->ctx, nest->body, &writes);
    bool is_sampled = nest->kind == STMT_GRID && is_last && interp->samples > 0;
    EACH (write, writes)
        is_sampled &= is_private(interp->ctx, nest, *write);

    Map pushed = {0};
    EACH (write, writes) {
        const Tensor *tensor = (*write)->target->tensor;
        if (map_get(&pushed, tensor))
            continue;
        Layer *layer = layer_push(interp, layer_top(interp, tensor));
        layer->is_partial = is_sampled;
        layer->is_carried = nest->kind == STMT_FOR;
        map_put(interp->ctx, &pushed, tensor, layer);
    }
    Action *action = prepare(interp, nest);
    action->is_sampled = is_sampled;
    run_action(interp, action);
}

static void check_tunes(Interp *interp)
{
    EACH (rule, interp->arguments->kernel->requirements)
        if (!evaluate_once(interp, rule->condition).integer)
            fail(interp->ctx, rule->position, "the configuration breaks a requirement: %s",
                 rule->text);
}

void run_kernel(Interp *interp)
{
    interp->routine_of = routine_of;
    interp->routine_run = routine_run;
    Block body = interp->body = kernel_verbatim(interp->ctx, interp->arguments->kernel)->body;
    check_tunes(interp);
    for (int i = 0; i < body.count; i++) {
        const Stmt *stmt = body.items[i];
        if (stmt->kind == STMT_ASSIGN)
            start_assignment(interp, stmt);
        else if (stmt->kind == STMT_GRID || stmt->kind == STMT_FOR)
            start_nest(interp, stmt, i == body.count - 1);
        else if (stmt->kind != STMT_ASSERT)
            run_action(interp, prepare(interp, stmt));
    }
}
