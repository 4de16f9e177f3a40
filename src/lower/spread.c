/* The loops that deal a range out to workers, tiles and lanes.
 *
 * A range that one step covers needs no loop. Any other gets a fast loop over whole steps, with no
 * masks and no tests of subscripts, and an edge loop that takes what is left a vector at a time. */
#include "lower/lowering.h"

typedef struct Spreader {
    Frame frame; /* with the range entered, and the team divided */
    Range range;
    Spread spread;
    Block body;
    Exprs writes;
    Visit visit;
    void *data;
    Expr *first; /* this worker's first index */
    Expr *end;
    Var *counter;
    bool has_whole_vectors; /* the plan's sizes leave none of them partly in range */
    bool ends_early;        /* its last whole step starts early, so as to end with the interior */
} Spreader;

Copy *copy_new(Context *ctx, Frame *frame, Copy *parent)
{
    Copy *copy = NEW(ctx, Copy);
    Expr *always = expr_bool(ctx, true);
    *copy = (Copy){parent, .number = frame->copies.count, .mask = always, .counts = always,
                   .stores = always};
    if (parent) {
        copy->row = parent->row;
        copy->base = parent->base;
        copy->mask = parent->mask;
        copy->stores = parent->stores;
    }
    PUSH(ctx, frame->copies, copy);
    return copy;
}

Frame frame_without_copies(const Frame *frame)
{
    Frame inner = *frame;
    inner.copies = (Copies){0};
    return inner;
}

Frame frame_within(const Frame *frame, Block *block)
{
    Frame inner = *frame;
    inner.scope = scope_open(frame->lowering, frame->scope, block);
    return inner;
}

Frame branch_within(const Frame *frame, Block *block, Exprs writes)
{
    Frame inner = frame_within(frame, block);
    inner.scope->is_branch = true;
    inner.scope->index = frame->scope->index;
    memory_changes_in(frame->lowering, inner.scope, writes);
    return inner;
}

/* Gives a copy the index `at`, or a vector from there on, of which `count` are in range. A scalar
 * that may be out of range repeats the last index instead, so that its loads need no mask. */
static void bind_index(const Spreader *spreader, Copy *copy, Expr *at, Expr *count)
{
    Context *ctx = spreader->frame.lowering->ctx;
    int width = spreader->spread.width;
    Expr *value = at;
    if (count)
        copy->counts = first_lanes(ctx, count, width);
    if (copy->counts->op == OP_FIRST_LANES && spreader->has_whole_vectors)
        copy->counts =
            expr_splat(ctx, expr_named(ctx, "live", expr_less(ctx, at, spreader->end)), width);
    if (width > 1) {
        if (copy->counts->op == OP_FIRST_LANES)
            copy->counts = expr_named(ctx, "live", copy->counts);
        copy->base = at;
        copy->mask = copy->counts;
        value = expr_add(ctx, at, expr_make(ctx, (Expr){OP_IOTA, TYPE_I64, width}));
    } else if (!expr_is_int(copy->counts, true)) {
        Expr *last = index_simplify(ctx, expr_sub(ctx, spreader->end, expr_int(ctx, 1)));
        value = expr_named(ctx, spreader->range.index->name, expr_binary(ctx, OP_MIN, at, last));
        copy->stores = expr_and(ctx, copy->stores, copy->counts);
    }
    map_put(ctx, &copy->values, expr_var(ctx, spreader->range.index), value);
}

/* Visits `tiles` vectors from `at` on, for each of the outer copies. `end` is NULL if all fit. */
static void visit_step(const Spreader *spreader, Frame frame, Expr *at, int tiles, Expr *end)
{
    Context *ctx = frame.lowering->ctx;
    int64_t stride = (int64_t)spreader->spread.workers * spreader->spread.width;
    bool is_rows = stride == 1 && tiles > 1 && !end;
    frame.rows = is_rows ? spreader->range.index : frame.rows;
    frame.copies = (Copies){0};
    EACH (parent, spreader->frame.copies) {
        for (int tile = 0; tile < tiles; tile++) {
            Expr *start = index_simplify(ctx, expr_add(ctx, at, expr_int(ctx, tile * stride)));
            Expr *count = end ? index_simplify(ctx, expr_sub(ctx, end, start)) : NULL;
            if (tile > 0 && count && count->high <= 0)
                break;
            Copy *copy = copy_new(ctx, &frame, *parent);
            copy->tile = tile;
            copy->row = is_rows ? tile : copy->row;
            bind_index(spreader, copy, start, count);
        }
    }
    spreader->visit(&frame, spreader->data);
}

/* Opens a scope in which the counter, and whatever the body writes, have new values. */
static Frame enter_iteration(const Spreader *spreader, const Frame *outer, Block *block)
{
    Frame inner = frame_within(outer, block);
    inner.scope->index = spreader->counter;
    scope_own(outer->lowering, inner.scope, spreader->counter);
    memory_changes_in(outer->lowering, inner.scope, spreader->writes);
    return inner;
}

/* Places what is invariant in a condition on the counter, and leaves the rest as a tree. */
static Expr *place_condition(const Spreader *spreader, const Frame *outer, Expr *condition)
{
    Frame sealed = frame_within(outer, NULL);
    scope_own(outer->lowering, sealed.scope, spreader->counter);
    return place(outer->lowering, sealed.scope, condition);
}

static void emit_loop(const Spreader *spreader, const Frame *outer, Stmt loop)
{
    loop.kind = STMT_LOOP;
    loop.var = spreader->counter;
    emit(outer, loop);
    memory_changes_in(outer->lowering, outer->scope, spreader->writes);
}

static int64_t reach_of(Spread spread, int tiles)
{
    return ((int64_t)(tiles - 1) * spread.workers + 1) * spread.width;
}

/* A condition of Block IR on the index, for the counter and every outer copy. */
static Expr *for_all_copies(const Spreader *spreader, Expr *condition)
{
    Context *ctx = spreader->frame.lowering->ctx;
    Expr *all = expr_bool(ctx, true);
    Map seen = {0};
    condition =
        expr_substitute(ctx, condition, spreader->range.index, expr_var(ctx, spreader->counter));
    EACH (copy, spreader->frame.copies) {
        Expr *one = translate(&spreader->frame, *copy, condition);
        if (!map_get(&seen, one))
            all = expr_and(ctx, all, one);
        map_put(ctx, &seen, one, one);
    }
    return all;
}

/* A step in which every lane is in range. */
static void whole_step(const Spreader *spreader, Frame frame, Expr *at, int tiles)
{
    if (tiles == spreader->spread.tiles && !frame.is_partial)
        prefetch_for(
            &(LoopStep){&frame, spreader->range.index, spreader->spread, spreader->body, at});
    visit_step(spreader, frame, at, tiles, NULL);
}

static void fast_loop(const Spreader *spreader, const Frame *outer, const Interior *interior,
                      int tiles)
{
    Context *ctx = outer->lowering->ctx;
    Expr *counter = expr_var(ctx, spreader->counter);
    int64_t reach = reach_of(spreader->spread, tiles);
    Expr *fits = reach == 1 ? expr_less(ctx, counter, spreader->end)
                            : expr_binary(ctx, OP_LE, expr_add(ctx, counter, expr_int(ctx, reach)),
                                          spreader->end);
    Stmt loop = {
        .step = expr_int(ctx, (int64_t)tiles * spreader->spread.workers * spreader->spread.width)};
    fits = expr_and(ctx, fits, for_all_copies(spreader, interior->ongoing));
    Expr *last = spreader->ends_early ? last_that_holds(ctx, fits, spreader->counter) : NULL;
    if (last) {
        const char *name = format_text(ctx, "%s_last", spreader->counter->name);
        last = place(outer->lowering, outer->scope, expr_named(ctx, name, last));
        fits = expr_binary(ctx, OP_LE, counter, last);
        /* After an edge, one short step brings the stores back into line with the row's start. */
        bool is_in_line = index_is_multiple(ctx, spreader->first, loop.step->low) &&
                          !expr_uses(interior->begun, spreader->range.index);
        Expr *next = is_in_line
                         ? loop.step
                         : expr_sub(ctx, loop.step, expr_binary(ctx, OP_REM, counter, loop.step));
        Expr *shorter = expr_binary(ctx, OP_MIN, expr_sub(ctx, last, counter), next);
        loop.step = expr_select(ctx, expr_less(ctx, counter, last), shorter, loop.step);
    }
    loop.value = place_condition(spreader, outer, fits);
    Frame inner = enter_iteration(spreader, outer, &loop.body);
    if (interior->assumed.count) {
        inner.interior = spreader->range.index;
        inner.assumed = interior->assumed;
    }
    whole_step(spreader, inner, counter, tiles);
    emit_loop(spreader, outer, loop);
}

static const Stmt *streaming_store(const Spreader *spreader)
{
    EACH (stmt, spreader->body)
        if ((*stmt)->kind == STMT_ASSIGN && (*stmt)->mode == STORE_STREAM &&
            spreader->spread.width > 1)
            return *stmt;
    return NULL;
}

/* How far a store is past a multiple of `elements`. */
static Expr *misalignment(const Spreader *spreader, const Stmt *store, int64_t elements)
{
    Context *ctx = spreader->frame.lowering->ctx;
    Expr *offset = expr_substitute(ctx, load_offset(ctx, store->target), spreader->range.index,
                                   expr_var(ctx, spreader->counter));
    offset =
        index_simplify(ctx, translate(&spreader->frame, spreader->frame.copies.items[0], offset));
    return expr_make(ctx, (Expr){OP_MISALIGNED, TYPE_I64, .count = 1, .args = &offset,
                                 .detail = (int)elements, .tensor = store->target->tensor});
}

static bool divides(const Spreader *spreader, int64_t factor)
{
    Context *ctx = spreader->frame.lowering->ctx;
    return index_is_multiple(ctx, range_extent(ctx, spreader->range), factor);
}

/* Whether the body is statements, and not the terms of a reduction. */
static bool only_assigns(const Spreader *spreader)
{
    EACH (stmt, spreader->body)
        if ((*stmt)->kind == STMT_RETURN)
            return false;
    return spreader->body.count > 0;
}

/* A sum rounds differently under a mask, so its loop keeps one even where every lane is live. */
static bool needs_lane_mask(const Spreader *spreader, const Expr *past)
{
    int width = spreader->spread.width;
    return width > 1 &&
           (spreader->ends_early || !(only_assigns(spreader) && expr_is_int(past, 0) &&
                                      (spreader->has_whole_vectors || divides(spreader, width))));
}

/* Where the interior does not begin with the range, the edge loop goes around the fast one. */
static void edge_loop(const Spreader *spreader, const Interior *interior, Expr *begun, Expr *past)
{
    const Frame *outer = &spreader->frame;
    Context *ctx = outer->lowering->ctx;
    Expr *counter = expr_var(ctx, spreader->counter);
    Expr *stride = expr_int(ctx, (int64_t)spreader->spread.workers * spreader->spread.width);
    Stmt loop = {.value = place_condition(spreader, outer, expr_less(ctx, counter, spreader->end)),
                 .step = place_condition(spreader, outer, expr_sub(ctx, stride, past))};
    if (!expr_is_int(begun, true)) {
        Frame around = enter_iteration(spreader, outer, &loop.body);
        Stmt fast = {STMT_IF, .value = place_condition(spreader, &around, begun)};
        Frame chosen = frame_within(&around, &fast.body);
        fast_loop(spreader, &chosen, interior, spreader->spread.tiles);
        Stmt done = {STMT_IF,
                     .value = place_condition(spreader, &chosen,
                                              expr_binary(ctx, OP_LE, spreader->end, counter))};
        block_add(ctx, &done.body, (Stmt){STMT_BREAK});
        emit(&chosen, done);
        emit(&around, fast);
    }
    Frame inner = enter_iteration(spreader, outer, &loop.body);
    inner.is_edge = true;
    inner.streams = false;
    Expr *end = spreader->end;
    if (!expr_is_int(past, 0))
        end = expr_binary(ctx, OP_MIN, end, expr_add(ctx, counter, expr_sub(ctx, stride, past)));
    visit_step(spreader, inner, counter, 1, needs_lane_mask(spreader, past) ? end : NULL);
    emit_loop(spreader, outer, loop);
}

/* Covers the whole range, if the store's condition holds. A step is a whole cache line, since one
 * that also takes plain stores is very slow. */
static void streaming_loops(Spreader spreader, const Stmt *store, Stmt *choice)
{
    Context *ctx = spreader.frame.lowering->ctx;
    map_put(ctx, &spreader.frame.lowering->hints, store->step, "is_large");
    choice->value = place_condition(&spreader, &spreader.frame, store->step);
    spreader.frame = frame_within(&spreader.frame, &choice->body);
    emit(&spreader.frame, (Stmt){STMT_COMMENT, .text = "Aligned stores that bypass the caches."});
    spreader.frame.streams = spreader.frame.is_realigned = true;
    int bytes = spreader.spread.width * type_info[store->target->stored].bytes;
    spreader.spread.tiles = bytes < LINE_BYTES ? LINE_BYTES / bytes : 1;
    int64_t span = spread_span(spreader.spread);
    Interior interior = find_interior(&spreader.frame, spreader.range, spreader.body, span);
    Expr *is_aligned =
        expr_binary(ctx, OP_EQ, misalignment(&spreader, store, span), expr_int(ctx, 0));
    edge_loop(&spreader, &interior,
              expr_and(ctx, for_all_copies(&spreader, interior.begun), is_aligned),
              misalignment(&spreader, store, spreader.spread.width));
}

/* A loop with nothing before or after it declares its own counter. */
static void only_loop(const Spreader *spreader, int tiles)
{
    const Frame *outer = &spreader->frame;
    Lowering *lowering = outer->lowering;
    Context *ctx = lowering->ctx;
    Stmt loop = {STMT_FOR, .step = expr_int(ctx, (int64_t)tiles * spreader->spread.workers *
                                                     spreader->spread.width)};
    loop.asks_unrolling = spreader->spread.is_unrolled;
    Expr *first = place(lowering, outer->scope, spreader->first);
    PUSH(ctx, loop.ranges,
         (Range){spreader->counter, first, place_condition(spreader, outer, spreader->end)});
    Frame inner = enter_iteration(spreader, outer, &loop.body);
    inner.is_edge = true;
    whole_step(spreader, inner, expr_var(ctx, spreader->counter), tiles);
    emit(outer, loop);
    memory_changes_in(lowering, outer->scope, spreader->writes);
}

static Stmt start_counter(Spreader *spreader)
{
    const Frame *frame = &spreader->frame;
    spreader->counter->is_mutable = spreader->counter->is_counter = true;
    return (Stmt){STMT_LET, .var = spreader->counter,
                  .value = place(frame->lowering, frame->scope, spreader->first)};
}

/* Puts the counter's start after what the loops from `from` on hoisted, and just before them. */
static void insert_start(Context *ctx, Block *block, int from, Stmt start)
{
    while (block->items[from]->kind == STMT_LET || block->items[from]->kind == STMT_COMMENT)
        from++;
    Stmt *added = block_add(ctx, block, start);
    for (int i = block->count - 1; i > from; i--)
        block->items[i] = block->items[i - 1];
    block->items[from] = added;
}

/* For a condition that the loop does not change. */
static void fast_loop_if(const Spreader *spreader, const Interior *interior, Expr *condition)
{
    const Frame *frame = &spreader->frame;
    if (expr_is_int(condition, true)) {
        fast_loop(spreader, frame, interior, spreader->spread.tiles);
        return;
    }
    Stmt fast = {STMT_IF, .value = place_condition(spreader, frame, condition)};
    Frame chosen = frame_within(frame, &fast.body);
    fast_loop(spreader, &chosen, interior, spreader->spread.tiles);
    emit(frame, fast);
    memory_changes_in(frame->lowering, frame->scope, spreader->writes);
}

/* The loops that share one counter: whole steps, then whole vectors, then the edge. */
static void counted_loops(Spreader *spreader, const Interior *interior, bool has_whole_steps)
{
    Frame *frame = &spreader->frame;
    Context *ctx = frame->lowering->ctx;
    Spread spread = spreader->spread;
    const Stmt *store = streaming_store(spreader);
    bool is_plain = interior->assumed.count == 0;
    Stmt start = start_counter(spreader);
    int from = frame->scope->block->count;
    if (store) {
        Stmt choice = {STMT_IF};
        streaming_loops(*spreader, store, &choice);
        if (expr_is_int(choice.value, true)) {
            EACH (stmt, choice.body)
                emit(frame, **stmt);
            insert_start(ctx, frame->scope->block, from, start);
            return;
        }
        emit(frame, choice);
        memory_changes_in(frame->lowering, frame->scope, spreader->writes);
    }
    bool is_whole = is_plain && divides(spreader, spread.width);
    /* A step in narrow lanes costs less than the few ordinary vectors that would take its place. */
    spreader->ends_early = has_whole_steps && !is_whole &&
                           has_narrow_steps(frame, spreader->range, spreader->body) &&
                           may_be_repeated(ctx, spreader->body);
    Expr *begun = for_all_copies(spreader, interior->begun);
    if (!expr_uses(begun, spreader->counter)) {
        if (has_whole_steps)
            fast_loop_if(spreader, interior, begun);
        begun = expr_bool(ctx, true);
    }
    /* Masks cost more than a short row's arithmetic, so a simple body also gets a loop of whole
     * vectors. */
    bool wants_middle = is_plain && !spreader->ends_early && spread.tiles > 1 &&
                        spread.workers == 1 && !has_inner_loops(spreader->body);
    frame->is_edge = is_whole;
    if (is_whole || (wants_middle && spread.width > 1))
        fast_loop(spreader, frame, interior, 1);
    if (!is_whole)
        edge_loop(spreader, interior, begun, expr_int(ctx, 0));
    insert_start(ctx, frame->scope->block, from, start);
}

static bool is_one_step_at_most(const Spreader *spreader)
{
    Lowering *lowering = spreader->frame.lowering;
    return lowering->pass->workers == 1 && spreader->spread.tiles > 1 && only_assigns(spreader) &&
           range_extent(lowering->ctx, spreader->range)->high == spread_span(spreader->spread);
}

/* The loop over whole steps would turn once at most, so it is an `if`. */
static void whole_step_or_loops(Spreader *spreader, const Interior *interior)
{
    Frame outer = spreader->frame;
    Lowering *lowering = outer.lowering;
    Context *ctx = lowering->ctx;
    Expr *extent = index_simplify(ctx, expr_sub(ctx, spreader->end, spreader->first));
    Expr *is_whole = expr_binary(ctx, OP_EQ, extent, expr_int(ctx, spread_span(spreader->spread)));
    if (is_whole->tree_size > 1)
        is_whole = expr_named(ctx, "is_whole", is_whole);
    Stmt choice = {STMT_IF, .value = place(lowering, outer.scope, is_whole)};
    whole_step(spreader, branch_within(&outer, &choice.body, spreader->writes), spreader->first,
               spreader->spread.tiles);
    spreader->frame = branch_within(&outer, &choice.otherwise, spreader->writes);
    spreader->frame.is_partial = true;
    counted_loops(spreader, interior, false);
    emit(&outer, choice);
    memory_changes_in(lowering, outer.scope, spreader->writes);
}

/* Whether the range is whole steps, and either all of them need their tests or none does. */
static bool is_all_or_nothing(const Spreader *spreader, const Interior *interior)
{
    return spreader->frame.lowering->pass->workers == 1 && only_assigns(spreader) &&
           expr_is_int(interior->ongoing, true) &&
           !expr_uses(interior->begun, spreader->range.index) &&
           divides(spreader, spread_span(spreader->spread));
}

static void tested_or_not(const Spreader *spreader, const Interior *interior)
{
    const Frame *outer = &spreader->frame;
    Lowering *lowering = outer->lowering;
    Expr *is_inside = for_all_copies(spreader, interior->begun);
    if (expr_is_int(is_inside, false)) {
        only_loop(spreader, 1);
        return;
    }
    Stmt choice = {STMT_IF, .value = place(lowering, outer->scope, is_inside)};
    Spreader branch = *spreader;
    branch.frame = branch_within(outer, &choice.body, spreader->writes);
    branch.frame.interior = spreader->range.index;
    branch.frame.assumed = interior->assumed;
    if (range_is_one_step(lowering->ctx, spreader->range))
        whole_step(&branch, branch.frame, spreader->first, spreader->spread.tiles);
    else
        only_loop(&branch, spreader->spread.tiles);
    branch.frame = branch_within(outer, &choice.otherwise, spreader->writes);
    map_put(lowering->ctx, &branch.frame.scope->names, is_inside, expr_bool(lowering->ctx, false));
    only_loop(&branch, 1);
    emit(outer, choice);
    memory_changes_in(lowering, outer->scope, spreader->writes);
}

static void emit_loops(Spreader *spreader)
{
    Frame *frame = &spreader->frame;
    Context *ctx = frame->lowering->ctx;
    Spread spread = spreader->spread;
    spreader->counter = var_new(ctx, VAR_INDEX, spreader->range.index->name, TYPE_I64);
    spreader->counter->low = 0;
    const Stmt *store = streaming_store(spreader);
    Interior interior = {.begun = expr_bool(ctx, true), .ongoing = expr_bool(ctx, true)};
    /* A loop along which an outer index's vectors move has edges too. */
    if (spread.width > 1 ||
        (frame->lane.index && only_assigns(spreader) && frame->lowering->pass->workers == 1 &&
         !has_inner_loops(spreader->body)))
        interior =
            find_interior(frame, spreader->range, spreader->body, reach_of(spread, spread.tiles));
    bool is_plain = interior.assumed.count == 0;
    if (is_plain && !store &&
        divides(spreader, spread.tiles > 1 ? spread_span(spread) : spread.width)) {
        only_loop(spreader, spread.tiles);
        return;
    }

    Expr *extent = range_extent(ctx, spreader->range);
    if (is_plain && !store && extent->op == OP_CONST && spread.workers == 1 && extent->low > 0) {
        Spreader whole = *spreader;
        Expr *covered = expr_int(ctx, extent->low - extent->low % spread_span(spread));
        whole.end = index_simplify(ctx, expr_add(ctx, spreader->first, covered));
        only_loop(&whole, spread.tiles);
        frame->is_edge = true;
        visit_step(spreader, *frame, whole.end, spread.tiles, spreader->end);
        return;
    }

    if (is_plain && !store && is_one_step_at_most(spreader))
        whole_step_or_loops(spreader, &interior);
    else if (!is_plain && !store && is_all_or_nothing(spreader, &interior))
        tested_or_not(spreader, &interior);
    else
        counted_loops(spreader, &interior, frame->ragged != spreader->range.index);
}

/* Whether one step is better done as loops after all, which drop its tests where they are not
 * needed. A reduction of one step has no variables to carry out of a loop. */
static bool gains_by_splitting(const Spreader *spreader)
{
    const Frame *frame = &spreader->frame;
    Spread spread = spreader->spread;
    Context *ctx = frame->lowering->ctx;
    Accesses accesses = block_accesses(ctx, spreader->body);
    Exprs loads = all_accesses(ctx, accesses);
    EACH (load, loads)
        if ((*load)->tensor->is_private)
            return false;
    return frame->lowering->pass->workers == 1 && spread.width > 1 && accesses.writes.count &&
           only_assigns(spreader) && divides(spreader, spread_span(spread)) &&
           find_interior(frame, spreader->range, spreader->body, spread_span(spread))
                   .assumed.count > 0;
}

/* Takes `workers` parts of the team; the outer ranges get the high digits of a worker's number. */
static Expr *divide_team(Frame *frame, int workers)
{
    Context *ctx = frame->lowering->ctx;
    frame->team /= workers;
    Expr *team = expr_int(ctx, frame->team);
    Expr *coordinate = expr_binary(ctx, OP_QUOT, frame->rank, team);
    frame->rank = expr_binary(ctx, OP_REM, frame->rank, team);
    return coordinate;
}

void spread_range(Frame *frame, Range range, Block body, Visit visit, void *data)
{
    Context *ctx = frame->lowering->ctx;
    Spread spread = range.index->spread;
    Spreader spreader = {*frame, range, spread, body, block_accesses(ctx, body).writes,
                         visit,  data};
    Frame *inner = &spreader.frame;
    /* The scheduler never unrolls an index that an inner range depends on, so one copy speaks for
     * all. A loaded end may be hugely negative, which would wrap in a count of lanes. */
    Copy *any = frame->copies.items[0];
    Expr *start = translate(frame, any, range.start);
    spreader.end = index_simplify(ctx, translate(frame, any, range.end));
    if (!spreader.end->is_index)
        spreader.end = expr_binary(ctx, OP_MAX, spreader.end, expr_int(ctx, 0));
    if (spreader.end->reads) {
        Expr *end = place(frame->lowering, frame->scope, spreader.end);
        spreader.end =
            end->op == OP_VAR ? end : declare(frame->lowering, frame->scope, "end", end, false);
    }
    map_put(ctx, &frame->lowering->hints, spreader.end,
            format_text(ctx, "%s_end", range.index->name));
    Expr *coordinate = divide_team(inner, spread.workers);
    spreader.first = index_simplify(
        ctx, expr_add(ctx, start, expr_mul(ctx, coordinate, expr_int(ctx, spread.width))));
    inner->ranges.capacity = inner->ranges.count;
    PUSH(ctx, inner->ranges, range);
    inner->is_edge = false;
    if (spread.width > 1)
        inner->lane = range;
    spreader.has_whole_vectors = spread.width > 1 && has_whole_vectors(inner, body);

    if (!range_is_one_step(ctx, range) || gains_by_splitting(&spreader)) {
        bool is_shared = frame->team == frame->lowering->pass->workers;
        inner->diverges |= spread.workers > 1 || !(is_shared || is_known_on_entry(ctx, range.end));
        emit_loops(&spreader);
        return;
    }
    inner->is_edge = true;
    bool is_full = spread.tiles > 1 && spread_span(spread) == spread.tiles &&
                   expr_is_int(range_extent(ctx, range), spread.tiles);
    if (is_full && frame->lowering->machine->is_cpu)
        whole_step(&spreader, *inner, spreader.first, spread.tiles);
    else
        visit_step(&spreader, *inner, spreader.first, spread.tiles, spreader.end);
}

void spread_blocks(Frame *frame, Range range, int64_t length, Visit visit, void *data)
{
    Context *ctx = frame->lowering->ctx;
    Expr *extent = expr_binary(ctx, OP_MAX, range_extent(ctx, range), expr_int(ctx, 0));
    Range blocks = {var_new(ctx, VAR_INDEX, "block", TYPE_I64), expr_int(ctx, 0),
                    expr_ceil_div(ctx, extent, expr_int(ctx, length))};
    blocks.index->low = 0;
    spread_range(frame, blocks, (Block){0}, visit, data);
}

Range present_block(const Frame *frame, Range range, int64_t length)
{
    Context *ctx = frame->lowering->ctx;
    Expr *size = expr_int(ctx, length);
    Expr *number = expr_var(ctx, frame->ranges.items[frame->ranges.count - 1].index);
    range.start = index_simplify(ctx, expr_add(ctx, range.start, expr_mul(ctx, number, size)));
    range.end =
        expr_binary(ctx, OP_MIN, range.end, index_simplify(ctx, expr_add(ctx, range.start, size)));
    return range;
}
