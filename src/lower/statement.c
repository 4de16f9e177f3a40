/* Lowers each kind of statement, and puts barriers between those of a block. */
#include "lower/lowering.h"

#include "ir/edges.h"
#include "ir/runs.h"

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
