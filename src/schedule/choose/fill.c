/* Filling a GPU. At sizes that give a launch few programs and long reductions, those are cut into
 * chunks, and a later launch combines their results in order. The chunks follow from the sizes and
 * the settings alone, so the bits do not depend on the device or on the grid. */
#include "schedule/choose/choose.h"

enum { USUAL_FILL = 256, USUAL_CHUNK = 256, CHUNKS_IN_A_PROGRAM = 16 };

typedef enum Shape { SHAPE_ROWS, SHAPE_COLUMNS, SHAPE_PRODUCT, SHAPE_BLOCKS } Shape;

typedef struct Rule {
    int64_t shortest; /* chunk, which grows and shrinks with the setting */
    int64_t step;     /* a chunk is a multiple of this, which keeps loads aligned and tiles whole */
    int64_t longer;   /* only a reduction of more than this many shortest chunks is cut */
    int64_t pieces;   /* chunks of tiles that are wanted, for each program that `fill` asks for */
    int64_t fewest;   /* chunks that are worth another launch */
} Rule;

/* Teams wait for memory, so more of them are wanted. Down columns, a program takes
 * several chunks. A term of a product of blocks is a whole block. */
static const Rule rules[] = {
    [SHAPE_ROWS] = {512, 64, 16, 4, 2},
    [SHAPE_COLUMNS] = {16, 8, 4, CHUNKS_IN_A_PROGRAM, 4},
    [SHAPE_PRODUCT] = {256, 64, 3, 1, 2},
    [SHAPE_BLOCKS] = {4, 4, 3, 1, 2},
};

static Shape shape_of(const Schedule *schedule)
{
    if (schedule->form == FORM_TENSOR_CORES || schedule->form == FORM_SHARED_TILES)
        return schedule->product.sums.items->left ? SHAPE_PRODUCT : SHAPE_BLOCKS;
    return schedule->form == FORM_ROW_TEAMS ? SHAPE_ROWS : SHAPE_COLUMNS;
}

/* A product with few tiles often has few rows, and a shorter tile leaves fewer partial results. */
static int64_t tile_rows(const Schedule *whole)
{
    int tiles = whole->product.rows.tiles;
    return tiles > 4 ? tiles / 2 : tiles;
}

/* Of an axis, in a program that has one chunk. */
static int64_t tile_length(const Schedule *whole, Shape shape, const Range *axis)
{
    const Product *product = &whole->product;
    bool is_last = axis == &whole->axes.items[whole->axes.count - 1];
    if (shape == SHAPE_COLUMNS && is_last)
        return axis->index->spread.width * round_up(whole->workers, CHUNKS_IN_A_PROGRAM) /
               CHUNKS_IN_A_PROGRAM;
    if (shape <= SHAPE_COLUMNS)
        return 1;
    if (axis->index == product->sums.items->row.index)
        return product->rows.workers * tile_rows(whole);
    return axis->index == product->sums.items->column.index ? product->block.n : 1;
}

static Expr *count_tiles(Context *ctx, const Schedule *whole, Shape shape)
{
    Expr *tiles = expr_int(ctx, 1);
    EACH (axis, whole->axes)
        tiles = expr_mul(ctx, tiles,
                         expr_ceil_div(ctx, at_least(ctx, axis->end, 0),
                                       expr_int(ctx, tile_length(whole, shape, axis))));
    return tiles;
}

/* Of the reductions that may be cut, or NULL. Only a product of blocks counts its inner sums. */
static Expr *longest_reduction(Context *ctx, const Group *group, Shape shape, int64_t shortest)
{
    Exprs reductions = long_reductions(ctx, group, shortest);
    Expr *longest = NULL;
    EACH (reduction, reductions) {
        Expr *end = (*reduction)->args[2];
        if (shape != SHAPE_BLOCKS && (*reduction)->args[0]->reduces)
            return NULL;
        longest = longest ? expr_binary(ctx, OP_MAX, longest, end) : end;
    }
    /* Other loops are cut in the same places. */
    EACH (stmt, group->statements)
        EACH (range, (*stmt)->ranges)
            if (longest && has_one_size(ctx, *range) && range->end->high > shortest &&
                !exprs_have(expr_nodes(ctx, longest), range->end))
                longest = expr_binary(ctx, OP_MAX, longest, range->end);
    return longest;
}

typedef struct Need {
    int64_t shortest, pieces;
    Expr *terms, *tiles;
    Expr *when;
} Need;

static Need need_of(Context *ctx, const Group *group, const Schedule *whole, int64_t fill,
                    int64_t chunk)
{
    Shape shape = shape_of(whole);
    Rule rule = rules[shape];
    int64_t shortest = round_up(rule.shortest * chunk, USUAL_CHUNK) / USUAL_CHUNK;
    Need need = {shortest, fill * rule.pieces,
                 longest_reduction(ctx, group, shape, rule.longer * shortest),
                 count_tiles(ctx, whole, shape), expr_bool(ctx, false)};
    if (need.terms && fill)
        need.when = expr_and(ctx, expr_less(ctx, expr_int(ctx, rule.longer * shortest), need.terms),
                             is_at_most(ctx, need.tiles, need.pieces / rule.fewest));
    return need;
}

/* All the terms of all the tiles, shared evenly among the pieces that are wanted. */
static Chunking chunking_of(Context *ctx, Need need, Shape shape)
{
    Rule rule = rules[shape];
    int64_t shortest = need.shortest, step = smaller_of(rule.step, shortest);
    Expr *terms = at_least(ctx, need.terms, 0);
    Expr *steps = expr_binary(ctx, OP_QUOT, expr_mul(ctx, terms, need.tiles),
                              expr_int(ctx, need.pieces * step));
    Expr *length = index_simplify(
        ctx, expr_mul(ctx, at_least(ctx, steps, shortest / step), expr_int(ctx, step)));
    return (Chunking){length, index_simplify(ctx, expr_ceil_div(ctx, terms, length)),
                      rule.longer * shortest, shape == SHAPE_ROWS};
}

static bool has_chunk_axis(const Group *group)
{
    return group->axes.count && group->axes.items[group->axes.count - 1].index->is_chunk;
}

static void suit_chunks(Chooser *c, const Schedule *whole)
{
    Shape shape = shape_of(whole);
    if (shape == SHAPE_ROWS) {
        CHOOSE(c, "rows", "each chunk has a program", 1);
    } else if (shape == SHAPE_COLUMNS) {
        CHOOSE(c, "rows", "there may be few columns", CHUNKS_IN_A_PROGRAM);
    } else {
        CHOOSE(c, "tile_m", "there may be few rows", tile_rows(whole));
    }
}

/* A worker has only a few partial results to combine, so it takes them one at a time. */
static void combine_plainly(Block body, const Expr *count)
{
    EACH (stmt, body) {
        const Expr *value = (*stmt)->value;
        if (is_named_reduction(*stmt) && value->args[2] == count)
            value->var->spread = (Spread){value->var->spread.workers, 1, 1};
    }
}

/* There are far more chunks down columns than of a product, so teams combine those. */
static Schedule choose_combination(Chooser *c, const Group *group, Shape shape)
{
    CHOOSE(c, "width", "there are few results, and each worker should have some", 1);
    Schedule schedule = {.workers = 1, .axes = group->axes, .body = group_body(c->s, group)};
    if (shape > SHAPE_COLUMNS || !has_inner_loops(schedule.body))
        return choose_form(c, group);
    CHOOSE(c, "rows", "neighbouring results share their cache lines",
           shape == SHAPE_ROWS ? 1 : CHUNKS_IN_A_PROGRAM);
    choose_rows(c, group, &schedule);
    return schedule;
}

/* What the schedule assumes is tested on the first chunk, which is the longest. */
static Schedule choose_chunks(Chooser *c, const Group *group, const Schedule *whole, Expr **when)
{
    Context *ctx = c->ctx;
    Range chunk = group->axes.items[group->axes.count - 1];
    c->allowed = shape_of(whole) > SHAPE_COLUMNS ? ASSUME_LARGE : 0;
    suit_chunks(c, whole);
    Schedule schedule = choose_form(c, group);
    if (schedule.form == FORM_ROW_TEAMS)
        combine_plainly(schedule.body, chunk.end);
    /* It does a part of the whole launch's work, so it fits the same registers. */
    if (schedule.form == FORM_ROW_TEAMS && whole->form == FORM_ROW_TEAMS)
        schedule.resident = whole->resident;
    *when = index_also(ctx, *when, expr_substitute(ctx, c->assumed, chunk.index, chunk.start));
    return schedule;
}

/* A chunk's length is a multiple of a number of steps, which has to stay in sight for alignment. */
static Exprs names_of_chunks(Context *ctx, const Schedule *schedule, Chunking how)
{
    Exprs named = {0}, factors = index_factors(ctx, how.length);
    EACH (steps, factors)
        PUSH(ctx, named, expr_named(ctx, "chunk_steps", *steps));
    PUSH(ctx, named, expr_named(ctx, "chunk_count", how.count));
    Ranges loops = innermost_loops(ctx, schedule->body);
    EACH (loop, loops)
        if (loop->end->indices.count && loop->end->indices.items[0]->is_chunk)
            PUSH(ctx, named, expr_named(ctx, "chunk_terms", loop->end));
    return named;
}

static Schedule choose_step(Chooser *c, const Group *step, const Schedule *whole, Mode mode,
                            Expr **when)
{
    Group own = group_copy(&(Rewriter){c->ctx}, step);
    bool has_chunks = has_chunk_axis(&own);
    begin_schedule(c);
    c->mode = has_chunks ? mode : MODE_DEFAULTS;
    c->allowed = 0;
    Schedule schedule = has_chunks ? choose_chunks(c, &own, whole, when)
                                   : choose_combination(c, &own, shape_of(whole));
    schedule.name = whole->name;
    schedule.step = has_chunks ? "chunks" : "combine";
    schedule.hash = whole->hash;
    schedule.statements = whole->statements;
    schedule.choices = c->choices;
    return schedule;
}

/* No chunk could keep a row for the next launch, so it is computed again where that is cheap. */
static Group without_rows(Chooser *c, const Group *group)
{
    Map rows = {0};
    EACH (stmt, group->statements) {
        const Tensor *tensor = (*stmt)->target->tensor;
        const Placement *placement = map_get(&c->placed, tensor);
        if ((*stmt)->ranges.count && placement && placement->may_recompute &&
            map_get(&group->own, tensor))
            map_add(c->ctx, &rows, tensor);
    }
    return rows.count ? group_with_inlined(c->s, group, &rows) : *group;
}

static bool can_hold(Context *ctx, Expr *known, Expr *condition)
{
    Facts facts = {.conditions = {&known, 1, 1}};
    return !expr_is_int(condition, false) && !index_prove(ctx, &facts, expr_not(ctx, condition));
}

/* The settings are offered only if the sizes that are bound leave a use for them. */
static Need choose_need(Chooser *c, const Group *group, Schedule *whole)
{
    Context *ctx = c->ctx;
    int64_t least = smaller_of(USUAL_CHUNK, asked_setting(c, "chunk", USUAL_CHUNK));
    int64_t most = asked_setting(c, "fill", 0);
    most = most > USUAL_FILL ? most : USUAL_FILL;
    Need widest = need_of(ctx, group, whole, most, least);
    if (!can_hold(ctx, whole->when, widest.when))
        return widest;
    Expr *within_reach = need_of(ctx, group, whole, 4 * USUAL_FILL, USUAL_CHUNK / 4).when;
    c->is_idle = holds_when_tuning(c, expr_not(ctx, within_reach));
    c->mode = MODE_ADDS;
    int64_t fill = CHOOSE(c, "fill", "two programs for each multiprocessor of a large GPU",
                          USUAL_FILL, 0, 4 * USUAL_FILL);
    int64_t chunk = fill ? CHOOSE(c, "chunk", "a shorter one would not repay its partial result",
                                  USUAL_CHUNK, USUAL_CHUNK / 4, 4 * USUAL_CHUNK)
                         : USUAL_CHUNK;
    whole->choices = c->choices;
    return need_of(ctx, group, whole, fill, chunk);
}

static ScheduleList choose_steps(Chooser *c, const Group *group, Schedule *whole)
{
    Context *ctx = c->ctx;
    Mode mode = c->mode == MODE_DEFAULTS ? MODE_DEFAULTS : MODE_FOLLOWS;
    ScheduleList steps = {0};
    Group own = without_rows(c, group);
    Need need = choose_need(c, &own, whole);
    if (!can_hold(ctx, whole->when, need.when))
        return steps;
    Chunking how = chunking_of(ctx, need, shape_of(whole));
    Groups groups = cut_into_chunks(ctx, &own, how);
    Expr *served = index_also(ctx, need.when, whole->when), *when = served;
    EACH (step, groups)
        PUSH(ctx, steps, choose_step(c, step, whole, mode, &when));
    EACH (step, steps) {
        step->when = when;
        step->named = names_of_chunks(ctx, step, how);
    }
    whole->when = expr_and(ctx, whole->when, expr_not(ctx, when == served ? need.when : when));
    return steps;
}

/* A device that allows only small programs has few multiprocessors, and is spared the code. */
bool splits_by_size(const Chooser *c)
{
    enum { FEWEST_WORKERS = 128 };
    return c->s->is_gpu && c->machine->max_workers >= FEWEST_WORKERS;
}

/* The chooser is left as the whole launch's schedule had it. */
ScheduleList choose_split(Chooser *c, const Group *group, Schedule *whole)
{
    if (!splits_by_size(c) || expr_is_int(whole->when, false) ||
        !long_reductions(c->ctx, group, 1).count)
        return (ScheduleList){0};
    Chooser before = *c;
    ScheduleList steps = choose_steps(c, group, whole);
    c->mode = before.mode;
    c->is_idle = before.is_idle;
    c->allowed = before.allowed;
    c->made = before.made;
    c->assumed = before.assumed;
    return steps;
}
