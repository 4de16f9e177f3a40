#include "lower/accumulate.h"

#include "ir/long_sum.h"

/* A long sum starts afresh after this many steps, so that rounding errors stay small. One that
 * is known to be at most twice as long does not. */
enum { STEPS_IN_A_BLOCK = LONGEST_CHAIN / 2 };

static const char *const accumulator_names[REDUCE_COUNT] = {
    [REDUCE_SUM] = "sum",      [REDUCE_PROD] = "product",   [REDUCE_MAX] = "largest",
    [REDUCE_MIN] = "smallest", [REDUCE_ANY] = "any_true",   [REDUCE_ALL] = "all_true",
    [REDUCE_XOR] = "parity",   [REDUCE_FIRST] = "position",
};

Op combiner(const Member *member)
{
    return reduction_info[member->kind].combine;
}

static Expr *identity(Context *ctx, const Member *member, Type type)
{
    return expr_identity(ctx, member->kind, type);
}

static Expr *fold_lanes(Context *ctx, Op combine, Expr *value, Spread spread)
{
    if (spread.width == 1 || value->lanes == 1)
        return value;
    return expr_make(
        ctx, (Expr){OP_FOLD, value->type, .count = 1, .args = &value, .detail = (int)combine});
}

static bool is_inexact(const Member *member)
{
    return member->kind == REDUCE_SUM && type_is_float(member->term->type);
}

static bool is_product_sum(const Member *member, Expr *term)
{
    return is_inexact(member) && unnamed(term)->op == OP_MUL;
}

/* What the total `so_far`, which may be NULL, becomes with this copy's term. In a loop the total is
 * a variable that changes, so the term is placed apart from it. */
static Expr *add_term(const Frame *frame, const Member *member, Copy *copy, Expr *term,
                      Expr *so_far, bool in_loop)
{
    Context *ctx = frame->lowering->ctx;
    Expr *dot =
        dot_of_tiles(frame, member->node, frame->copies.items[copy->number - copy->tile % 2], term);
    if (dot && copy->tile % 2)
        return so_far;
    bool fuses = so_far && is_product_sum(member, term) && expr_is_int(copy->counts, true);
    Expr *value = dot ? dot : translate(frame, copy, fuses ? unnamed(term) : term);
    bool is_whole = so_far && member->kind == REDUCE_SUM && expr_is_int(copy->counts, true);
    Expr *dots = is_whole ? add_dots(frame, value, so_far, in_loop) : NULL;
    if (dots)
        return dots;
    if (fuses && value->op == OP_SPLAT)
        value = value->args[0];
    fuses = fuses && value->op == OP_MUL;
    Expr *parts[] = {fuses
                         ? value->args[0]
                         : expr_select(ctx, copy->counts, value, identity(ctx, member, term->type)),
                     fuses ? value->args[1] : NULL};
    if (in_loop)
        place_all(frame->lowering, frame->scope, (Exprs){parts, fuses ? 2 : 1, 0});
    if (fuses)
        return expr_ternary(ctx, OP_MAD, parts[0], parts[1], so_far);
    if (!so_far)
        return parts[0];
    /* The first operand of a maximum is tested for NaN, which the total should not wait for. */
    bool goes_first = member->kind == REDUCE_MAX || member->kind == REDUCE_MIN;
    return expr_binary(ctx, combiner(member), goes_first ? parts[0] : so_far,
                       goes_first ? so_far : parts[0]);
}

/* Folds the term's lanes first, so a mask that is alike in all of them costs one selection. The
 * order of the terms does not depend on the mask. */
static Expr *add_folded(const Frame *frame, const Member *member, Copy *copy, Expr *term,
                        Expr *so_far, bool in_loop)
{
    Context *ctx = frame->lowering->ctx;
    Spread spread = frame->lane.index->spread;
    Expr *value = expr_splat(ctx, translate(frame, copy, term), spread.width);
    /* With a name, a later statement finds the results in registers. */
    if (value->op == OP_CALL)
        value = expr_named(ctx, "terms", value);
    Expr *nothing = identity(ctx, member, term->type), *live = copy->counts;
    Op combine = combiner(member);
    if (live->op == OP_SPLAT)
        value = expr_select(ctx, live->args[0], fold_lanes(ctx, combine, value, spread), nothing);
    else
        value = fold_lanes(ctx, combine, expr_select(ctx, live, value, nothing), spread);
    if (in_loop)
        value = place(frame->lowering, frame->scope, value);
    return so_far ? expr_binary(ctx, combine, so_far, value) : value;
}

static void accumulate(Frame *frame, void *data)
{
    const Reducer *reducer = data;
    lower_block(frame, reducer->before);
    Exprs terms = {0};
    EACH (member, reducer->members)
        PUSH(frame->lowering->ctx, terms, simplify(frame, member->term));
    lower_reductions(frame, terms, NULL);
    Map seen = {0};
    EACH (term, terms)
        if ((*term)->op != OP_DOT)
            lower_dot_chains(frame, *term, &seen);
    EACH (copy, frame->copies) {
        int slot =
            (*copy)->parent->number * reducer->tiles + (reducer->is_one_step ? 0 : (*copy)->tile);
        for (int m = 0; m < terms.count; m++) {
            const Member *member = &reducer->members.items[m];
            Expr *total = (reducer->folds_first ? add_folded : add_term)(
                frame, member, *copy, terms.items[m], member->partial[slot], !reducer->is_one_step);
            if (reducer->is_one_step)
                member->partial[slot] = expr_splat(frame->lowering->ctx, total, reducer->lanes);
            else if (total != member->partial[slot])
                emit_set(frame, member->partial[slot], total);
        }
    }
}

Expr *new_accumulator(const Frame *frame, const Member *member, const char *name, Type type,
                      int lanes)
{
    Context *ctx = frame->lowering->ctx;
    Expr *start = expr_splat(ctx, identity(ctx, member, type), lanes);
    return declare(frame->lowering, frame->scope, name, start, true);
}

Expr *combine_pairwise(Context *ctx, Op combine, Expr **values, int count)
{
    if (count == 1)
        return values[0];
    Expr *left = combine_pairwise(ctx, combine, values, count / 2);
    return expr_binary(ctx, combine, left,
                       combine_pairwise(ctx, combine, values + count / 2, count - count / 2));
}

Expr *combine_all(Context *ctx, Op combine, Expr **tiles, Spread spread)
{
    return fold_lanes(ctx, combine, combine_pairwise(ctx, combine, tiles, spread.tiles), spread);
}

const char *numbered(Context *ctx, const char *name, int number, int count)
{
    return count > 1 ? format_text(ctx, "%s%d", name, number) : name;
}

/* Reduces over `range`, and leaves the result of each copy, lanes apart, in `partial[copy]`. */
static void reduce_partially(Reducer *reducer, Frame *frame, Range range)
{
    Context *ctx = frame->lowering->ctx;
    reducer->is_one_step = range_is_one_step(ctx, range);
    reducer->tiles = reducer->is_one_step ? 1 : reducer->tiles;
    int count = frame->copies.count * reducer->tiles;
    Block body = {reducer->before.items, reducer->before.count, reducer->before.count};
    EACH (member, reducer->members) {
        member->partial = NEW_ARRAY(ctx, Expr *, count);
        for (int i = 0; i < count && !reducer->is_one_step; i++) {
            const char *name = numbered(ctx, accumulator_names[member->kind], i, count);
            member->partial[i] =
                member->carry && i % reducer->tiles == 0
                    ? member->carry[i / reducer->tiles]
                    : new_accumulator(frame, member, name, member->term->type, reducer->lanes);
        }
        block_add(ctx, &body, (Stmt){STMT_RETURN, .value = member->term});
    }
    spread_range(frame, range, body, accumulate, reducer);
    EACH (member, reducer->members)
        for (int c = 0; c < frame->copies.count; c++)
            member->partial[c] = after_dots(
                frame, reducer->is_one_step ? NULL : member->term,
                combine_pairwise(ctx, combiner(member),
                                 member->partial + (ptrdiff_t)c * reducer->tiles, reducer->tiles));
}

/* Small integers can be added in 32 bits for as long as `terms` of them cannot overflow. */
static Expr *narrowed_term(Context *ctx, const Member *member, int64_t terms)
{
    Expr *term = member->term;
    if (member->kind != REDUCE_SUM || term->op != OP_CONVERT || type_is_float(term->type) ||
        terms > INT32_MAX || term->low < INT32_MIN / terms || term->high > INT32_MAX / terms)
        return term;
    return expr_convert(ctx, TYPE_I32, term);
}

static int64_t block_length(const Reducer *reducer)
{
    return STEPS_IN_A_BLOCK * spread_span(reducer->range.index->spread);
}

/* Only a block that is followed by another pays for this. */
static void keep_carries(const Frame *frame, Member *member, Expr *has_more)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    int count = frame->copies.count;
    Stmt more = {STMT_IF, .value = has_more};
    Frame inner = frame_within(frame, &more.body);
    for (int c = 0; c < count; c++) {
        Expr *total = member->total[c];
        Expr *part = declare(lowering, frame->scope, numbered(ctx, "part", c, count),
                             member->partial[c], false);
        Expr *lost = declare(lowering, inner.scope, numbered(ctx, "lost", c, count),
                             rounded_away(ctx, total, part, expr_add(ctx, total, part)), false);
        emit_set(&inner, member->carry[c], carry_of(ctx, lost));
        member->partial[c] = part;
    }
    emit(frame, more);
}

static void reduce_one_block(Frame *frame, void *data)
{
    Reducer *reducer = data;
    Context *ctx = frame->lowering->ctx;
    Range block = present_block(frame, reducer->range, block_length(reducer));
    reduce_partially(reducer, frame, block);
    EACH (member, reducer->members) {
        if (member->carry) {
            Expr *next = expr_add(ctx, block.start, expr_int(ctx, block_length(reducer)));
            Expr *has_more =
                translate(frame, frame->copies.items[0], expr_less(ctx, next, reducer->range.end));
            keep_carries(frame, member, place(frame->lowering, frame->scope, has_more));
        }
        for (int c = 0; c < frame->copies.count; c++) {
            Expr *part = expr_convert(ctx, member->node->type, member->partial[c]);
            emit_set(frame, member->total[c],
                     expr_binary(ctx, combiner(member), member->total[c], part));
        }
    }
}

/* An accumulator for each copy. Their names count up by `step`. */
static Expr **new_totals(const Reducer *reducer, const Member *member, const char *name, int step)
{
    const Frame *frame = reducer->frame;
    Context *ctx = frame->lowering->ctx;
    int count = frame->copies.count;
    Expr **totals = NEW_ARRAY(ctx, Expr *, count);
    for (int c = 0; c < count; c++)
        totals[c] = new_accumulator(frame, member, numbered(ctx, name, c * step, count * step),
                                    member->node->type, reducer->lanes);
    return totals;
}

/* A sum of up to `most` terms may have so many blocks that their total needs a carry. */
static void reduce_in_blocks(Reducer *reducer, int64_t most)
{
    Frame *frame = reducer->frame;
    EACH (member, reducer->members) {
        member->total = new_totals(reducer, member, "running", 1);
        if (is_inexact(member) && most > STEPS_IN_A_BLOCK * block_length(reducer))
            member->carry =
                new_totals(reducer, member, accumulator_names[REDUCE_SUM], reducer->tiles);
    }
    spread_blocks(frame, reducer->range, block_length(reducer), reduce_one_block, reducer);
}

void finish_member(const Reducer *reducer, const Member *member, const char *name)
{
    Frame *frame = reducer->frame;
    Context *ctx = frame->lowering->ctx;
    Spread spread = reducer->range.index->spread;
    name = name ? name : "total";
    Exprs values = {0};
    for (int c = 0; c < frame->copies.count; c++) {
        Expr *value = fold_lanes(ctx, combiner(member), member->total[c], spread);
        if (spread.workers > 1)
            value =
                combine_team(frame, combiner(member), place(frame->lowering, frame->scope, value),
                             numbered(ctx, name, c, frame->copies.count));
        else if (value->op != OP_VAR)
            value = expr_named(ctx, name, value);
        PUSH(ctx, values, value);
    }
    if (spread.workers == 1)
        place_all(frame->lowering, frame->scope, values);
    for (int c = 0; c < frame->copies.count; c++)
        map_put(ctx, &frame->copies.items[c]->values, member->node,
                expr_convert(ctx, member->node->type, values.items[c]));
}

/* Where a team holds its row in registers, each accumulator is one number. */
static bool is_folded_first(const Reducer *reducer)
{
    const Var *index = reducer->range.index;
    EACH (member, reducer->members)
        if (!type_is_float(member->term->type))
            return false;
    return index->spread.workers > 1 && index->spread.width > 1 && index->is_short;
}

void reduce_together(Reducer *reducer)
{
    Context *ctx = reducer->frame->lowering->ctx;
    reducer->folds_first = is_folded_first(reducer);
    reducer->lanes = reducer->folds_first ? 1 : reducer->lanes;
    int64_t most = range_extent(ctx, reducer->range)->high;
    int64_t length = block_length(reducer);
    most = reducer->range.index->is_short ? spread_span(reducer->range.index->spread) : most;
    length *= most <= 2 * length ? 2 : 1;
    bool is_blocked = false;
    EACH (member, reducer->members) {
        member->term = narrowed_term(ctx, member, most < 1 ? 1 : most < length ? most : length);
        is_blocked |=
            most > length && (is_inexact(member) || member->term->type != member->node->type);
    }
    if (is_blocked)
        reduce_in_blocks(reducer, most);
    else
        reduce_partially(reducer, reducer->frame, reducer->range);
    EACH (member, reducer->members)
        member->total = is_blocked ? member->total : member->partial;
}
