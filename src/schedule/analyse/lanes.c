/* Deals the nests and reductions of a body out to workers, tiles and lanes. The outermost loops
 * take the workers, and the loop that costs least takes the lanes. */
#include "schedule/analyse/analyse.h"

/* A worker holds up to this many vectors of a fixed range at once, in place of a loop. */
enum { MOST_TILES = 8, WORKERS_ALONG_A_ROW = 16, CHEAP_SUM = 20 };

static int64_t steps_to_cover(Context *ctx, Range range, int64_t span)
{
    int64_t most = smaller_of(range_extent(ctx, range)->high, INT32_MAX);
    return most < 1 ? 1 : divide_up(most, span);
}

static void deal(Scheduler *s, Range range, int workers, int tiles, int width)
{
    int64_t steps = steps_to_cover(s->ctx, range, (int64_t)workers * width);
    bool is_constant = range_extent(s->ctx, range)->op == OP_CONST;
    if (steps < tiles || (s->is_gpu && is_constant && steps <= MOST_TILES && tiles > 0))
        tiles = (int)steps;
    range.index->spread = (Spread){workers, tiles > 0 ? tiles : 1, width};
}

static void spread_reductions(Scheduler *s, Expr *expr, Style style)
{
    Context *ctx = s->ctx;
    Map seen = {0};
    Exprs reductions = {0};
    outer_reductions(ctx, expr, &seen, &reductions);
    EACH (reduction, reductions) {
        Range range = reduction_range(*reduction);
        Exprs invariants = invariant_reductions(ctx, *reduction);
        Rewriter known = {ctx};
        EACH (invariant, invariants) {
            spread_reductions(s, *invariant, style);
            map_put(ctx, &known.done, *invariant,
                    expr_var(ctx, var_new(ctx, VAR_SCALAR, "known", (*invariant)->type)));
        }
        Block body = block_of(ctx, rewrite(&known, (*reduction)->args[0]));
        if (style.lane) {
            if (style.width > 1 && wants_own_lanes(s, *reduction, style.lane))
                deal(s, range, 1, steps_to_cover(ctx, range, style.width) <= 4 ? 4 : 1,
                     style.width);
            spread_inside(s, body, style);
            continue;
        }
        bool takes_lanes = style.width > 1 && steps_to_cover(ctx, range, 3) > 1 &&
                           best_lane(s, (Ranges){&range, 1, 1}, body) == 0;
        /* Several accumulators hide the latency of floats and vectors; scalar integers have none.
         */
        bool unrolls = !has_inner_loops(body) && (takes_lanes || type_is_float((*reduction)->type));
        deal(s, range, style.team, unrolls ? style.tiles : 0, takes_lanes ? style.width : 1);
        spread_inside(s, body,
                      (Style){1, style.tiles, style.width, takes_lanes ? range.index : NULL});
    }
}

static void move_last(Ranges ranges, int position)
{
    Range moved = ranges.items[position];
    for (int i = position; i + 1 < ranges.count; i++)
        ranges.items[i] = ranges.items[i + 1];
    ranges.items[ranges.count - 1] = moved;
}

static bool may_race(Context *ctx, const Stmt *nest)
{
    Stmt whole = *nest->body.items[0];
    whole.ranges = nest->ranges;
    return whole.kind == STMT_ASSIGN && whole.mode == STORE_ADD && is_scatter(ctx, &whole);
}

/* The last range takes the workers that it can use, and the one before it takes the rest. Nests of
 * one shape are dealt alike, which is what lets a local stay in registers. */
static int share_team(Scheduler *s, const Stmt *nest, int team, int width, int *along)
{
    Context *ctx = s->ctx;
    int count = nest->ranges.count;
    Range last = nest->ranges.items[count - 1];
    *along = (int)smaller_of(team, power_of_two_above(steps_to_cover(ctx, last, width)));
    if (count == 1)
        return team / *along;
    Range row = nest->ranges.items[count - 2];
    int64_t rows = power_of_two_above(steps_to_cover(ctx, row, 1));
    int down = (int)smaller_of(rows, team / smaller_of(*along, WORKERS_ALONG_A_ROW));
    *along = (int)smaller_of(*along, team / down);
    bool can_unroll = !expr_uses(last.end, row.index) && is_rectangular(ctx, nest->body, row.index);
    deal(s, row, down, can_unroll, 1);
    return team / down / *along;
}

/* Deals out a nest without inner lanes or teams, in the order that its ranges stand. */
void deal_nest(Scheduler *s, Stmt *nest, Style style)
{
    int along = 1;
    if (style.team > 1)
        share_team(s, nest, style.team, style.width, &along);
    deal(s, nest->ranges.items[nest->ranges.count - 1], along, style.tiles, style.width);
}

/* One cheap sum that each lane adds up in order, which waits on itself unless it has company. */
static bool is_plain_sum(Scheduler *s, Block body, Var *lane)
{
    Expr *value = body.count == 1 ? body.items[0]->value : NULL;
    Exprs sums = value ? expr_find(s->ctx, value, OP_REDUCE) : (Exprs){0};
    return sums.count == 1 && sums.items[0]->detail == REDUCE_SUM &&
           expr_cost(s, sums.items[0]) <= CHEAP_SUM && !wants_own_lanes(s, sums.items[0], lane);
}

/* One worker takes a scan's range in order. The lanes may go along it, unless they would regroup a
 * product, which could then overflow. */
static bool spread_scan(Scheduler *s, Stmt *nest, Style style)
{
    Context *ctx = s->ctx;
    const Stmt *only = nest->body.count == 1 ? nest->body.items[0] : NULL;
    int along =
        only && only->kind == STMT_ASSIGN ? scanned_range(ctx, only->value, nest->ranges) : -1;
    for (int i = along + 1; along >= 0 && i < nest->ranges.count; i++)
        along = expr_uses(nest->ranges.items[i].end, nest->ranges.items[along].index) ? -1 : along;
    if (along < 0)
        return false;
    move_last(nest->ranges, along);
    Range range = nest->ranges.items[nest->ranges.count - 1];
    Exprs reductions = expr_find(ctx, only->value, OP_REDUCE);
    bool has_lanes = !s->is_gpu && !style.lane && only->mode == STORE_SET &&
                     plain_scans(ctx, only->value, range).count == reductions.count;
    EACH (scan, reductions)
        has_lanes &= (*scan)->type != TYPE_BOOL &&
                     !((*scan)->detail == REDUCE_PROD && type_is_float((*scan)->type));
    deal(s, range, 1, has_lanes ? style.tiles : 0, has_lanes ? style.width : 1);
    if (nest->ranges.count > 1 && style.team > 1 && !may_race(ctx, nest))
        deal(s, nest->ranges.items[nest->ranges.count - 2], style.team, 0, 1);
    return true;
}

static void spread_nest(Scheduler *s, Stmt *nest, Style style)
{
    Context *ctx = s->ctx;
    EACH (range, nest->ranges)
        spread_reductions(s, range->end, (Style){1, 0, 1});
    if (spread_scan(s, nest, style))
        return;
    if (nest->ranges.count == 0 || style.lane) {
        spread_inside(s, nest->body, style);
        return;
    }
    int lane = best_lane(s, nest->ranges, nest->body);
    if (lane >= 0)
        move_last(nest->ranges, lane);
    Range last = nest->ranges.items[nest->ranges.count - 1];
    int width = lane >= 0 ? style.width : 1;
    int along = 1;
    int left =
        style.team > 1 && !may_race(ctx, nest) ? share_team(s, nest, style.team, width, &along) : 1;
    bool can_unroll = lane >= 0 || (s->is_gpu && is_rectangular(ctx, nest->body, last.index));
    can_unroll = can_unroll && (s->is_gpu || !has_inner_loops(nest->body) ||
                                is_plain_sum(s, nest->body, last.index));
    deal(s, last, along, can_unroll ? style.tiles : 0, width);
    /* What is left of the team must stay together, which only a nest without loops ensures. */
    EACH (range, nest->ranges)
        left = range_is_one_step(ctx, *range) ? left : 1;
    spread_inside(s, nest->body,
                  lane >= 0 ? (Style){1, 0, width, last.index}
                            : (Style){left, style.tiles, style.width});
}

/* No tiles at all means that nothing inside may be unrolled. */
void spread_inside(Scheduler *s, Block body, Style style)
{
    EACH (item, body) {
        Stmt *stmt = *item;
        if (stmt->target)
            spread_reductions(s, stmt->target, style);
        if (stmt->value)
            spread_reductions(s, stmt->value, style);
        if (stmt->kind == STMT_NEST) {
            spread_nest(s, stmt, style);
            continue;
        }
        EACH (range, stmt->ranges)
            spread_reductions(s, range->end, (Style){1, 0, 1});
        spread_inside(s, stmt->body, style);
    }
}
