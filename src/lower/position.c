/* argmax and argmin in one pass on a CPU: each lane keeps its best value and the step that brought
 * it. */
#include "lower/lowering.h"

/* Positions are as wide as the values, so 32-bit ones count from the start of a block. */
enum { BLOCK_LENGTH = 1 << 20 };

typedef struct Leader {
    Expr *value, *position;
} Leader;

typedef struct Seeker {
    Expr *node;
    Reduction kind; /* of the extreme */
    Range range;
    Type counter;
    int lanes;
    Leader *leaders, *overall; /* variables, by copy */
    Leader found;              /* while its step is looked at again */
} Seeker;

/* An earlier value keeps its place on a tie, and so does a NaN. */
static Expr *beats(Context *ctx, const Seeker *seeker, Expr *value, Expr *best)
{
    Expr *low = seeker->kind == REDUCE_MAX ? best : value;
    Expr *high = seeker->kind == REDUCE_MAX ? value : best;
    if (!type_is_float(value->type))
        return expr_less(ctx, low, high);
    return expr_and(ctx, expr_binary(ctx, OP_EQ, best, best),
                    expr_unary(ctx, OP_NOT, expr_binary(ctx, OP_LE, high, low)));
}

static void challenge(const Frame *frame, const Seeker *seeker, Leader leader, Leader rival)
{
    Context *ctx = frame->lowering->ctx;
    Expr *wins = beats(ctx, seeker, rival.value, leader.value);
    emit_set(frame, leader.position, expr_select(ctx, wins, rival.position, leader.position));
    emit_set(frame, leader.value,
             expr_binary(ctx, reduction_info[seeker->kind].combine, rival.value, leader.value));
}

static Expr *worst_value(Context *ctx, const Seeker *seeker)
{
    Type type = seeker->node->args[0]->type;
    return expr_identity(ctx, seeker->kind, type);
}

static Leader *new_leaders(const Frame *frame, const Seeker *seeker, int count, Type counter,
                           int lanes)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Expr *worst = worst_value(ctx, seeker);
    Leader *leaders = NEW_ARRAY(ctx, Leader, count);
    for (int i = 0; i < count; i++) {
        leaders[i].value = declare(lowering, frame->scope, numbered(ctx, "best", i, count),
                                   expr_splat(ctx, worst, lanes), true);
        leaders[i].position = declare(lowering, frame->scope, numbered(ctx, "best_at", i, count),
                                      expr_splat(ctx, expr_number(ctx, counter, 0), lanes), true);
    }
    return leaders;
}

/* The term of each copy, with the worst value past the end. */
static Exprs step_values(Frame *frame, const Seeker *seeker)
{
    Context *ctx = frame->lowering->ctx;
    Expr *term = simplify(frame, seeker->node->args[0]);
    lower_reductions(frame, (Exprs){&term, 1, 1}, NULL);
    Exprs values = {0};
    EACH (copy, frame->copies) {
        Expr *value = translate(frame, *copy, term);
        value = expr_select(ctx, (*copy)->counts, value, worst_value(ctx, seeker));
        PUSH(ctx, values, expr_splat(ctx, value, seeker->lanes));
    }
    return values;
}

static void seek_step(Frame *frame, void *data)
{
    const Seeker *seeker = data;
    Context *ctx = frame->lowering->ctx;
    Var *index = seeker->range.index;
    Exprs values = step_values(frame, seeker);
    Spread tiles = {1, frame->copies.items[frame->copies.count - 1]->tile + 1, 1};
    for (int c = 0; c < frame->copies.count; c += tiles.tiles) {
        Copy *copy = frame->copies.items[c];
        Expr *at =
            index->spread.width > 1 ? copy->base : translate(frame, copy, expr_var(ctx, index));
        at = index_simplify(ctx, expr_sub(ctx, at, translate(frame, copy, seeker->range.start)));
        Expr *value =
            combine_all(ctx, reduction_info[seeker->kind].combine, values.items + c, tiles);
        challenge(
            frame, seeker, seeker->leaders[copy->parent->number],
            (Leader){place(frame->lowering, frame->scope, expr_named(ctx, "value", value)),
                     place(frame->lowering, frame->scope, expr_convert(ctx, seeker->counter, at))});
    }
}

/* `at` where a value is the extreme, and elsewhere a position after all others. */
static Expr *where_extreme(Context *ctx, Expr *value, Expr *extreme, Expr *at)
{
    Expr *hit = expr_binary(ctx, OP_EQ, value, extreme);
    if (type_is_float(value->type))
        hit = expr_binary(ctx, OP_OR, hit, expr_binary(ctx, OP_NE, value, value));
    return expr_select(ctx, hit, at, expr_identity(ctx, REDUCE_MIN, at->type));
}

static Expr *lane_numbers(Context *ctx, const Seeker *seeker, int first)
{
    return expr_add(ctx, expr_make(ctx, (Expr){OP_IOTA, seeker->counter, seeker->lanes}),
                    expr_number(ctx, seeker->counter, first));
}

/* Moves `found` from the start of its step to the first element there with its value. */
static void look_again(Frame *frame, void *data)
{
    Seeker *seeker = data;
    Context *ctx = frame->lowering->ctx;
    Exprs hits = step_values(frame, seeker);
    place_all(frame->lowering, frame->scope, hits);
    for (int t = 0; t < hits.count; t++) {
        Expr *at = lane_numbers(ctx, seeker, t * seeker->lanes);
        hits.items[t] = declare(frame->lowering, frame->scope, numbered(ctx, "hit", t, hits.count),
                                where_extreme(ctx, hits.items[t], seeker->found.value, at), false);
    }
    Expr *within = combine_all(ctx, OP_MIN, hits.items, (Spread){1, hits.count, seeker->lanes});
    seeker->found.position =
        expr_add(ctx, seeker->found.position, expr_convert(ctx, TYPE_I64, within));
}

/* The best of one copy's lanes, and its first position as an i64. What holds a variable that
 * changes is declared where it stands, since place() would hoist it. */
static Leader winner(const Frame *frame, Seeker seeker, Copy *copy)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Var *index = seeker.range.index;
    Spread lanes = {1, 1, index->spread.width};
    Leader leader = seeker.leaders[copy->number];
    if (lanes.width > 1) {
        Expr *best = combine_all(ctx, reduction_info[seeker.kind].combine, &leader.value, lanes);
        best = declare(lowering, frame->scope, "extreme", best, false);
        if (index->spread.tiles == 1)
            leader.position = expr_add(ctx, leader.position, lane_numbers(ctx, &seeker, 0));
        Expr *hits = where_extreme(ctx, leader.value, best, leader.position);
        leader = (Leader){best, combine_all(ctx, OP_MIN, &hits, lanes)};
    }
    leader.position = expr_add(ctx, expr_convert(ctx, TYPE_I64, leader.position),
                               translate(frame, copy, seeker.range.start));
    leader.position = declare(lowering, frame->scope, "first_at", leader.position, false);
    if (index->spread.tiles == 1)
        return leader;

    Frame alone = frame_without_copies(frame);
    copy_new(ctx, &alone, copy);
    seeker.found = leader;
    index->is_short = true;
    spread_range(&alone, (Range){index, leader.position, seeker.range.end}, (Block){0}, look_again,
                 &seeker);
    index->is_short = false;
    return seeker.found;
}

static Leader *seek(Frame *frame, Seeker *seeker)
{
    Context *ctx = frame->lowering->ctx;
    seeker->leaders =
        new_leaders(frame, seeker, frame->copies.count, seeker->counter, seeker->lanes);
    spread_range(frame, seeker->range, block_of(ctx, seeker->node->args[0]), seek_step, seeker);
    Leader *winners = NEW_ARRAY(ctx, Leader, frame->copies.count);
    EACH (copy, frame->copies)
        winners[(*copy)->number] = winner(frame, *seeker, *copy);
    return winners;
}

static void seek_in_block(Frame *frame, void *data)
{
    Seeker seeker = *(Seeker *)data;
    seeker.range = present_block(frame, seeker.range, BLOCK_LENGTH);
    const Leader *winners = seek(frame, &seeker);
    for (int c = 0; c < frame->copies.count; c++)
        challenge(frame, &seeker, seeker.overall[c], winners[c]);
}

void lower_position(Frame *frame, Expr *node)
{
    Context *ctx = frame->lowering->ctx;
    int outer_lanes = frame->lane.index ? frame->lane.index->spread.width : 1;
    Seeker seeker = {node, node->detail == REDUCE_ARGMAX ? REDUCE_MAX : REDUCE_MIN,
                     reduction_range(node), TYPE_I64, outer_lanes * node->var->spread.width};
    if (seeker.lanes > 1 && type_info[node->args[0]->type].bytes == 4)
        seeker.counter = TYPE_I32;
    if (seeker.counter == TYPE_I32 && range_extent(ctx, seeker.range)->high > BLOCK_LENGTH) {
        seeker.overall = new_leaders(frame, &seeker, frame->copies.count, TYPE_I64, outer_lanes);
        spread_blocks(frame, seeker.range, BLOCK_LENGTH, seek_in_block, &seeker);
    } else {
        seeker.overall = seek(frame, &seeker);
    }
    for (int c = 0; c < frame->copies.count; c++)
        map_put(ctx, &frame->copies.items[c]->values, node, seeker.overall[c].position);
}
