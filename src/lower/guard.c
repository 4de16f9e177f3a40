/* The tests that keep subscripts in range, and the part of a loop that can do without them. */
#include "ir/edges.h"
#include "lower/lowering.h"

#include <assert.h>

/* A load may be hoisted out of any loop whose index its offset does not use, so what is known only
 * inside such a loop (that it is not empty, for one) must not excuse its test. */
static Facts facts_for(const Frame *frame, Expr *load)
{
    Context *ctx = frame->lowering->ctx;
    const Expr *offset = index_simplify(ctx, load_offset(ctx, load));
    Facts facts = {0};
    int innermost = frame->ranges.count;
    while (innermost > 0 && !expr_uses(offset, frame->ranges.items[innermost - 1].index))
        innermost--;
    for (int i = 0; i < innermost; i++)
        PUSH(ctx, facts.ranges, frame->ranges.items[i]);
    if (frame->interior && expr_uses(offset, frame->interior))
        facts.conditions = frame->assumed;
    return facts;
}

/* A subscript that is clamped or wrapped into its dimension is in range unless that is empty. */
static Expr *weakest_test(Context *ctx, Facts facts, Expr *test, Expr *length)
{
    Op op = test->op == OP_LT || test->op == OP_LE ? test->args[test->op == OP_LE]->op : OP_CONST;
    if (op != OP_MAX && op != OP_MIN && op != OP_MOD && op != OP_REM)
        return test;
    Expr *has_some = expr_less(ctx, expr_int(ctx, 0), length);
    facts.conditions.capacity = facts.conditions.count;
    PUSH(ctx, facts.conditions, has_some);
    return index_prove(ctx, &facts, test) ? has_some : test;
}

Exprs load_checks(const Frame *frame, Expr *load)
{
    Context *ctx = frame->lowering->ctx;
    Exprs checks = {0};
    Facts facts = load->detail ? facts_for(frame, load) : (Facts){0};
    for (int d = 0; d < load->count; d++) {
        /* A stride of 0 hides the subscript, so the read may be moved out of an empty loop. */
        bool is_checked = load->detail >> d & 1;
        if (!is_checked && !expr_is_int(load->tensor->strides[d], 0))
            continue;
        Exprs tests = {0};
        Expr *subscript = is_checked
                              ? index_simplify(ctx, unguarded_subscript(ctx, load, d, &tests))
                              : expr_int(ctx, 0);
        PUSH(ctx, tests, expr_binary(ctx, OP_LE, expr_int(ctx, 0), subscript));
        PUSH(ctx, tests, expr_less(ctx, subscript, load->tensor->dims[d]));
        EACH (test, tests)
            if (!index_prove(ctx, &facts, *test))
                PUSH(ctx, checks, weakest_test(ctx, facts, *test, load->tensor->dims[d]));
    }
    return checks;
}

/* The ranges inside a loop's body, and whatever else only has a value in there. */
typedef struct Inside {
    Ranges ranges;
    Map variables;
    Exprs writes;
} Inside;

static void note_statements(Context *ctx, Block block, Inside *inside)
{
    EACH (stmt, block) {
        APPEND(ctx, inside->ranges, (*stmt)->ranges);
        if ((*stmt)->var)
            map_put(ctx, &inside->variables, (*stmt)->var, *stmt);
        note_statements(ctx, (*stmt)->body, inside);
    }
}

static bool is_known_outside(Context *ctx, const Inside *inside, Expr *expr)
{
    EACH (range, inside->ranges)
        if (expr_uses(expr, range->index))
            return false;
    Exprs nodes = expr_nodes(ctx, expr);
    EACH (node, nodes) {
        bool is_written = (*node)->op == OP_LOAD && touches(inside->writes, (*node)->tensor);
        if (is_written || ((*node)->op == OP_VAR && map_get(&inside->variables, (*node)->var)))
            return false;
    }
    return !expr->reduces;
}

/* The check as it stands at its worst over the inner ranges, or NULL if that cannot be said. */
static Expr *worst_case(Context *ctx, const Inside *inside, Expr *check)
{
    if (is_known_outside(ctx, inside, check))
        return check;
    Expr *margin = margin_of(ctx, check);
    if (!margin || !margin->is_index)
        return NULL;
    margin = index_extreme(ctx, margin, inside->ranges, false);
    if (!margin || !is_known_outside(ctx, inside, margin))
        return NULL;
    return expr_binary(ctx, OP_LE, expr_int(ctx, 0), margin);
}

/* Of two bounds on the index that differ by a constant, only the tighter need be tested. False if
 * there are too many already. */
static bool add_bound(Context *ctx, Exprs *bounds, Expr *bound)
{
    enum { MOST_BOUNDS = 64 };
    Expr *margin = margin_of(ctx, bound);
    EACH (known, *bounds) {
        Expr *other = margin_of(ctx, *known);
        if (!margin || !other || !margin->is_index || !other->is_index)
            continue;
        const Expr *slack = index_simplify(ctx, expr_sub(ctx, margin, other));
        if (slack->op == OP_CONST) {
            *known = slack->low < 0 ? bound : *known;
            return true;
        }
    }
    if (bounds->count == MOST_BOUNDS)
        return false;
    PUSH(ctx, *bounds, bound);
    return true;
}

static Expr *all_of(Context *ctx, Exprs conditions)
{
    Expr *all = expr_bool(ctx, true);
    EACH (condition, conditions)
        all = expr_and(ctx, all, *condition);
    return all;
}

typedef struct Bounds {
    Exprs begun, ongoing;
} Bounds;

/* Adds a condition to the interior, if it changes at most once as the index rises. */
static bool assume(Context *ctx, Bounds *bounds, Var *index, Expr *condition, int64_t reach)
{
    Expr *first = expr_var(ctx, index);
    Expr *last = index_simplify(ctx, expr_add(ctx, first, expr_int(ctx, reach - 1)));
    Expr *margin = margin_of(ctx, condition);
    Expr *threshold;
    Expr *step;
    Expr *rest;
    bool falls;
    if (!expr_uses(condition, index)) {
        falls = false;
    } else if (lane_threshold(ctx, condition, index, &threshold, &falls)) {
        condition =
            falls ? expr_less(ctx, last, threshold) : expr_binary(ctx, OP_LE, threshold, first);
    } else if (margin && margin->is_index && index_split(ctx, margin, index, &step, &rest) &&
               step->op == OP_CONST) {
        falls = step->high < 0;
        margin = expr_add(ctx, expr_mul(ctx, step, falls ? last : first), rest);
        condition = expr_binary(ctx, OP_LE, expr_int(ctx, 0), index_simplify(ctx, margin));
    } else {
        return false;
    }
    return add_bound(ctx, falls ? &bounds->ongoing : &bounds->begun, condition);
}

/* where(index < limit, value, constant) is an edge too, and mostly true. */
static bool is_masking(const Expr *expr, const Var *index)
{
    if (expr->op != OP_SELECT || expr->args[2]->op != OP_CONST)
        return false;
    const Expr *condition = expr->args[0];
    return (condition->op == OP_LT || condition->op == OP_LE) && expr_uses(condition, index) &&
           condition->args[0]->is_index && condition->args[1]->is_index;
}

Expr *without_bend(const Frame *frame, Expr *expr)
{
    Exprs conditions = {0};
    Expr *straight = bend_of(frame->lowering->ctx, expr, frame->interior, &conditions);
    EACH (condition, conditions)
        if (!expr_is_int(*condition, true) && !exprs_have(frame->assumed, *condition))
            return NULL;
    return straight;
}

static Expr *with_subscript(Context *ctx, const Expr *load, int d, Expr *subscript)
{
    Expr *subscripts[MAX_RANK];
    for (int e = 0; e < load->count; e++)
        subscripts[e] = e == d ? subscript : load->args[e];
    return expr_rebuild(ctx, load_checked(ctx, load, load->detail | 1 << d), subscripts);
}

/* What a clamp holds, if it is nothing but minima and maxima against what the index leaves alone.
 */
static Expr *inside_clamp(Expr *subscript, const Var *index)
{
    if ((subscript->op != OP_MIN && subscript->op != OP_MAX) || !subscript->is_index)
        return subscript;
    bool is_second = expr_uses(subscript->args[1], index);
    return is_second && expr_uses(subscript->args[0], index)
               ? subscript
               : inside_clamp(subscript->args[is_second], index);
}

Expr *clamped_in_pieces(const Frame *frame, Expr *load)
{
    Context *ctx = frame->lowering->ctx;
    Var *lane = frame->lane.index;
    int d = load->count - 1;
    if (!lane || d < 0 || load->tensor->role != ROLE_INPUT || load->tensor->values ||
        frame->lowering->pass->workers > 1 || !expr_uses(load->args[d], lane))
        return load;
    assert(d < MAX_RANK);
    Expr *moving = inside_clamp(load->args[d], lane);
    Expr *value = with_subscript(ctx, load, d, moving);
    if (moving == load->args[d] || !is_contiguous(ctx, value, lane))
        return load;
    /* Past each limit, the whole clamp gives what it does at that limit. */
    Exprs clamps = {0};
    for (Expr *clamp = load->args[d]; clamp != moving;
         clamp = clamp->args[expr_uses(clamp->args[1], lane)])
        PUSH(ctx, clamps, clamp);
    if (clamps.count > 2 || (clamps.count == 2 && clamps.items[0]->op == clamps.items[1]->op))
        return load;
    EACH (item, clamps) {
        const Expr *clamp = *item;
        Expr *limit = clamp->args[!expr_uses(clamp->args[1], lane)];
        Rewriter at_limit = {ctx};
        map_put(ctx, &at_limit.done, moving, limit);
        value = expr_select(ctx,
                            clamp->op == OP_MAX ? expr_less(ctx, moving, limit)
                                                : expr_less(ctx, limit, moving),
                            with_subscript(ctx, load, d, rewrite(&at_limit, load->args[d])), value);
    }
    return value;
}

/* The innermost loop drops the tests that do not move with the lanes. */
static bool is_left_to(const Var *innermost, const Expr *check, const Var *lane)
{
    return innermost && !expr_uses(check, lane);
}

/* With the lanes on an outer index, a test of it or of a variable that follows from it is a mask,
 * and cannot choose between loops. */
static bool differs_by_lane(const Frame *frame, Range range, Expr *test)
{
    Exprs variables = expr_find(frame->lowering->ctx, test, OP_VAR);
    EACH (variable, variables) {
        const Expr *value = value_in_copy(frame->copies.items[0], *variable);
        if ((*variable)->var->kind != VAR_INDEX && value && value->lanes > 1)
            return true;
    }
    const Var *lane = frame->lane.index;
    return lane && lane != range.index && expr_uses(test, lane);
}

Interior find_interior(const Frame *frame, Range range, Block body, int64_t reach)
{
    Context *ctx = frame->lowering->ctx;
    Exprs assumed = {0};
    Bounds bounds = {0};
    Accesses accesses = block_accesses(ctx, body);
    Inside inside = {.writes = accesses.writes};
    note_statements(ctx, body, &inside);
    Exprs nodes = block_nodes(ctx, body);
    bool ends_in_nest = body.count == 1 && body.items[0]->kind == STMT_NEST &&
                        body.items[0]->ranges.count && !has_inner_loops(body.items[0]->body) &&
                        frame->lowering->pass->workers == 1;
    const Var *innermost =
        ends_in_nest ? body.items[0]->ranges.items[body.items[0]->ranges.count - 1].index : NULL;
    for (int i = nodes.count - 1; i >= 0; i--)
        if (nodes.items[i]->op == OP_REDUCE)
            PUSH(ctx, inside.ranges, reduction_range(nodes.items[i]));

    EACH (node, nodes) {
        Exprs checks = {0};
        if ((*node)->op == OP_LOAD && expr_uses(*node, range.index)) {
            checks = load_checks(frame, *node);
            for (int d = 0; d < (*node)->count; d++)
                bend_of(ctx, (*node)->args[d], range.index, &checks);
        } else if (is_masking(*node, range.index)) {
            PUSH(ctx, checks, (*node)->args[0]);
        }
        EACH (check, checks) {
            Expr *worst = is_left_to(innermost, *check, range.index)
                              ? NULL
                              : worst_case(ctx, &inside, *check);
            Facts so_far = {frame->ranges, assumed};
            if (!worst || differs_by_lane(frame, range, worst) || exprs_have(assumed, *check) ||
                index_prove(ctx, &so_far, expr_unary(ctx, OP_NOT, *check)))
                continue;
            if (assume(ctx, &bounds, range.index, worst, reach))
                PUSH(ctx, assumed, *check);
        }
    }
    /* Narrow lanes serve scalars that are within their types, and leave any others to the edge
     * loop. */
    EACH (node, nodes) {
        Expr *fits = is_as_declared(ctx, *node);
        if (fits && has_narrow_steps(frame, range, body)) {
            PUSH(ctx, assumed, fits);
            PUSH(ctx, bounds.begun, fits);
        }
    }
    return (Interior){assumed, all_of(ctx, bounds.begun), all_of(ctx, bounds.ongoing)};
}
