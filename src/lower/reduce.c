/* Finds the reductions in a statement, and gives each the loop that suits it. */
#include "ir/long_sum.h"
#include "lower/accumulate.h"

#include <assert.h>

/* The fast loop only skips the steps with no hit; the edge loop then finds the position. */
static void search_step(Frame *frame, void *data)
{
    const Member *member = data;
    Context *ctx = frame->lowering->ctx;
    Expr *term = simplify(frame, member->term);
    int lanes = frame->lane.index->spread.width;
    Expr **hits = NEW_ARRAY(ctx, Expr *, frame->copies.count);
    EACH (copy, frame->copies)
        hits[(*copy)->number] =
            expr_splat(ctx, expr_and(ctx, (*copy)->counts, translate(frame, *copy, term)), lanes);
    Expr *position = member->total[0];
    if (frame->is_edge) {
        for (int c = frame->copies.count - 1; c >= 0; c--) {
            hits[c] = place(frame->lowering, frame->scope, expr_named(ctx, "hit", hits[c]));
            Stmt found = {STMT_IF, .value = expr_unary(ctx, OP_ANY, hits[c])};
            Frame inner = frame_within(frame, &found.body);
            emit_set(&inner, position,
                     expr_add(ctx, frame->copies.items[c]->base,
                              expr_unary(ctx, OP_FIRST_TRUE, hits[c])));
            if (frame->copies.count == 1)
                emit(&inner, (Stmt){STMT_BREAK});
            emit(frame, found);
        }
    }
    if (frame->is_edge && frame->copies.count == 1)
        return;
    Expr *any = expr_unary(ctx, OP_ANY, combine_pairwise(ctx, OP_OR, hits, frame->copies.count));
    Stmt stop = {STMT_IF, .value = place(frame->lowering, frame->scope, any)};
    block_add(ctx, &stop.body, (Stmt){STMT_BREAK});
    emit(frame, stop);
}

static bool can_search(const Frame *frame, const Expr *node)
{
    return node->detail == REDUCE_FIRST && node->var->spread.width > 1 &&
           frame->copies.count == 1 && !node->args[0]->reduces && !node->var->is_short &&
           range_extent(frame->lowering->ctx, reduction_range(node))->op != OP_CONST;
}

static void search(Frame *frame, Expr *node, const char *name)
{
    Context *ctx = frame->lowering->ctx;
    Member member = {node, REDUCE_FIRST, node->args[0]};
    Expr *position = new_accumulator(frame, &member, "position", TYPE_I64, 1);
    member.total = &position;
    spread_range(frame, reduction_range(node), block_of(ctx, member.term), search_step, &member);
    finish_member(&(Reducer){frame, reduction_range(node)}, &member, name);
}

static void add_member(Reducer *reducer, Expr *node)
{
    Context *ctx = reducer->frame->lowering->ctx;
    Expr *index = expr_var(ctx, reducer->range.index);
    Expr *term = expr_substitute(ctx, node->args[0], node->var, index);
    if (node->detail == REDUCE_FIRST)
        term = expr_select(ctx, term, index, expr_int(ctx, INT64_MAX));
    PUSH(ctx, reducer->members, (Member){node, (Reduction)node->detail, term});
}

/* For a reduction that wants lanes when an outer index has them already: each of those lanes
 * becomes a copy, and their vectors are folded together. Lanes past the end repeat the last. */
static void reduce_each_lane(Frame *frame, Copy *parent, Expr *node)
{
    Context *ctx = frame->lowering->ctx;
    int lanes = frame->lane.index->spread.width;
    assert(parent);
    Frame inner = frame_without_copies(frame);
    inner.lane = (Range){0};
    inner.rows = NULL;
    for (int lane = 0; lane < lanes; lane++) {
        Copy *copy = copy_new(ctx, &inner, parent);
        Expr *at = index_simplify(ctx, expr_add(ctx, parent->base, expr_int(ctx, lane)));
        if (!expr_is_int(parent->mask, true))
            at = expr_binary(
                ctx, OP_MIN, at,
                index_simplify(ctx, expr_sub(ctx, translate(frame, parent, frame->lane.end),
                                             expr_int(ctx, 1))));
        copy->mask = expr_bool(ctx, true);
        map_put(ctx, &copy->values, expr_var(ctx, frame->lane.index), at);
    }
    Reducer reducer = {&inner, reduction_range(node), lanes, node->var->spread.tiles};
    add_member(&reducer, node);
    reduce_together(&reducer);
    const Member *member = &reducer.members.items[0];
    Expr *value = fold_together(ctx, combiner(member), member->total, lanes);
    value = place(frame->lowering, frame->scope, expr_named(ctx, "totals", value));
    map_put(ctx, &parent->values, node, expr_convert(ctx, node->type, value));
}

static bool shares_loop(Range range, const Expr *node)
{
    Spread first = range.index->spread;
    Spread second = node->var->spread;
    return range.start == node->args[1] && range.end == node->args[2] && !is_position(node) &&
           first.workers == second.workers && first.tiles == second.tiles &&
           first.width == second.width;
}

static void reduce_and_finish(Reducer *reducer, const char *name)
{
    reduce_together(reducer);
    EACH (member, reducer->members)
        finish_member(reducer, member, name);
}

/* Has a term take a stored value from a variable. False if it reads other elements too. */
static bool forward_store(Context *ctx, Member *member, const Stmt *store)
{
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, store->target,
            expr_narrow(ctx, store->target->stored, store->value));
    member->term = rewrite(&rewriter, member->term);
    return !touches(expr_find(ctx, member->term, OP_LOAD), store->target->tensor);
}

bool lower_with_reductions(Frame *frame, const Stmt *nest, Exprs reductions, const char *name)
{
    Context *ctx = frame->lowering->ctx;
    if (nest->kind != STMT_NEST || nest->ranges.count != 1 || nest->body.count != 1 ||
        frame->lane.index || has_inner_loops(nest->body))
        return false;
    Range range = nest->ranges.items[0];
    Stmt store = *nest->body.items[0];
    if (store.kind != STMT_ASSIGN || store.mode != STORE_SET || store.target->detail ||
        store.target->tensor->is_private || !is_contiguous(ctx, store.target, range.index) ||
        range.end->reads)
        return false;
    Reducer reducer = {frame, range, range.index->spread.width, range.index->spread.tiles};
    Var *var = var_new(ctx, VAR_LOCAL, format_text(ctx, "new_%s", store.target->tensor->name),
                       store.value->type);
    block_add(ctx, &reducer.before, (Stmt){STMT_LET, .var = var, .value = store.value});
    store.value = expr_var(ctx, var);
    block_add(ctx, &reducer.before, store);
    EACH (node, reductions) {
        if (!shares_loop(range, *node) || (*node)->detail == REDUCE_FIRST ||
            invariant_reductions(ctx, *node).count)
            return false;
        add_member(&reducer, *node);
        if (!forward_store(ctx, &reducer.members.items[reducer.members.count - 1], &store))
            return false;
    }
    EACH (node, reductions)
        EACH (load, (*node)->var->ahead)
            PUSH(ctx, range.index->ahead,
                 expr_substitute(ctx, *load, (*node)->var, expr_var(ctx, range.index)));
    EACH (node, reductions)
        (*node)->var->ahead = (Exprs){0};
    reduce_and_finish(&reducer, reductions.count == 1 ? name : NULL);
    memory_changes(frame->lowering, frame->scope, store.target->tensor);
    return true;
}

/* Leaves the reduction over `range` in the variable `result`. */
static void reduce_into(Frame branch, Expr *node, Range range, Expr *result)
{
    Context *ctx = branch.lowering->ctx;
    Copy *parent = branch.copies.items[0];
    branch.copies = (Copies){0};
    Copy *copy = copy_new(ctx, &branch, parent);
    Reducer reducer = {&branch, range, range.index->spread.width, range.index->spread.tiles};
    add_member(&reducer, node);
    reduce_and_finish(&reducer, "part");
    emit_set(&branch, result, map_get(&copy->values, node));
}

/* A range that is loaded, as a sparse row's is, is mostly short and inside its tensors. One test of
 * that spares it the tests of each step, and the blocks of a long sum. False if there are none. */
static bool reduce_ragged(Frame *frame, Expr *node, const char *name)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Range range = reduction_range(node);
    if (!range.end->reads || !expr_is_int(range.start, 0) || frame->copies.count > 1 ||
        frame->lane.index || frame->interior || lowering->pass->workers > 1 ||
        node->args[0]->reduces)
        return false;
    Range brief = {index_new(ctx, range.index->name, range.end), range.start,
                   expr_binary(ctx, OP_MIN, range.end, expr_int(ctx, LONGEST_CHAIN))};
    brief.index->spread = (Spread){1, 1, range.index->spread.width};
    Expr *term = expr_substitute(ctx, node->args[0], range.index, expr_var(ctx, brief.index));
    Interior interior = find_interior(frame, brief, block_of(ctx, term), 1);
    if (!interior.assumed.count || range_is_one_step(ctx, brief))
        return false;
    Expr *last = expr_sub(ctx, brief.end, expr_int(ctx, 1));
    Expr *is_plain =
        expr_and(ctx, expr_binary(ctx, OP_LE, range.end, expr_int(ctx, LONGEST_CHAIN)),
                 expr_and(ctx, expr_substitute(ctx, interior.begun, brief.index, range.start),
                          expr_substitute(ctx, interior.ongoing, brief.index, last)));
    Stmt choice = {STMT_IF, .value = values_of_copies(frame, is_plain).items[0]};
    Expr *result = declare(lowering, frame->scope, name ? name : "total",
                           expr_number(ctx, node->type, 0), true);
    Frame plain = frame_within(frame, &choice.body);
    plain.ragged = plain.interior = brief.index;
    plain.assumed = interior.assumed;
    reduce_into(plain, node, brief, result);
    reduce_into(frame_within(frame, &choice.otherwise), node, range, result);
    emit(frame, choice);
    map_put(ctx, &frame->copies.items[0]->values, node,
            declare(lowering, frame->scope, "reduced", result, false));
    return true;
}

/* What an index, a variable or a reduction has become, or NULL. */
static const Expr *value_of(const Frame *frame, const Expr *node)
{
    const Copy *copy = frame->copies.items[0];
    while (copy && !map_get(&copy->values, node))
        copy = copy->parent;
    return copy ? map_get(&copy->values, node) : NULL;
}

static bool is_done(const Frame *frame, const Expr *node)
{
    return value_of(frame, node);
}

static void lower_invariants(Frame *frame, Expr *node)
{
    Exprs invariants = invariant_reductions(frame->lowering->ctx, node);
    EACH (invariant, invariants)
        lower_reductions(frame, (Exprs){invariant, 1, 1}, NULL);
}

/* One that reads nothing of an outer index's lanes stays a scalar, since a range may end at it. */
static int lanes_of(const Frame *frame, Expr *reduction)
{
    if (!frame->lane.index)
        return reduction->var->spread.width;
    Exprs nodes = {0};
    expr_collect(frame->lowering->ctx, reduction, &(Map){0}, &nodes);
    EACH (node, nodes) {
        const Expr *value = value_of(frame, *node);
        if (((*node)->op == OP_VAR && (*node)->var == frame->lane.index) ||
            (value && value->lanes > 1))
            return frame->lane.index->spread.width;
    }
    return 1;
}

void lower_reductions(Frame *frame, Exprs exprs, const char *name)
{
    Context *ctx = frame->lowering->ctx;
    Map seen = {0};
    Exprs nodes = {0};
    EACH (expr, exprs)
        outer_reductions(ctx, *expr, &seen, &nodes);
    EACH (node, nodes)
        if (!is_done(frame, *node) && (*node)->args[0]->reduces)
            lower_invariants(frame, *node);
    for (int i = 0; i < nodes.count; i++) {
        Expr *node = nodes.items[i];
        if (is_done(frame, node))
            continue;
        if (is_position(node)) {
            lower_position(frame, node);
            continue;
        }
        if (frame->lane.index && node->var->spread.width > 1) {
            EACH (copy, frame->copies)
                reduce_each_lane(frame, *copy, node);
            continue;
        }
        if (can_search(frame, node)) {
            search(frame, node, name);
            continue;
        }
        if (nodes.count == 1 && reduce_ragged(frame, node, name))
            continue;
        int lanes = lanes_of(frame, node);
        Reducer reducer = {frame, reduction_range(node), lanes, node->var->spread.tiles};
        for (int j = i; j < nodes.count; j++)
            if (shares_loop(reducer.range, nodes.items[j]) && !is_done(frame, nodes.items[j]) &&
                !can_search(frame, nodes.items[j]) &&
                (!frame->lane.index || lanes_of(frame, nodes.items[j]) == lanes))
                add_member(&reducer, nodes.items[j]);
        reduce_and_finish(&reducer, nodes.count == 1 ? name : NULL);
    }
}
