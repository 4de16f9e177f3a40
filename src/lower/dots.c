/* Dot instructions in the terms of a sum. */
#include "ir/runs.h"
#include "lower/lowering.h"

static Expr *as_pairs(Context *ctx, Expr *factor)
{
    Expr read = *unnamed(factor);
    if (read.op != OP_READ || read.detail != ACCESS_CONTIGUOUS ||
        !expr_is_int(read.args[2], true) || (read.stored != TYPE_I8 && read.stored != TYPE_U8))
        return NULL;
    read.detail = ACCESS_PAIRS;
    return expr_make(ctx, read);
}

Expr *dot_of_tiles(const Frame *frame, const Expr *sum, Copy *first, Expr *term)
{
    Context *ctx = frame->lowering->ctx;
    const Copy *next =
        first->number + 1 < frame->copies.count ? frame->copies.items[first->number + 1] : NULL;
    if (sum->detail != REDUCE_SUM || term->type != TYPE_I32 || unnamed(term)->op != OP_MUL ||
        !next || next->parent != first->parent || !expr_is_int(next->mask, true) ||
        sum->var->spread.width == 1)
        return NULL;
    Machine plain = *frame->lowering->machine;
    plain.lacks = ALL_FEATURES;
    const Multiply *multiply = machine_multiply(&plain, TYPE_I16, LAYOUT_RUNS);
    Expr *a = as_pairs(ctx, translate(frame, first, unnamed(term)->args[0]));
    Expr *b = as_pairs(ctx, translate(frame, first, unnamed(term)->args[1]));
    return multiply && a && b ? expr_dot(ctx, multiply, a, b, expr_number(ctx, TYPE_I32, 0), 0)
                              : NULL;
}

Expr *add_dots(const Frame *frame, Expr *value, Expr *so_far, bool in_loop)
{
    Context *ctx = frame->lowering->ctx;
    if (!dot_onto(ctx, value, so_far))
        return NULL;
    Expr *args[] = {value->args[0], value->args[1], so_far};
    if (value->args[2]->op == OP_DOT)
        args[2] = add_dots(frame, value->args[2], so_far, in_loop);
    if (in_loop)
        place_all(frame->lowering, frame->scope, (Exprs){args, 2, 0});
    return expr_rebuild(ctx, value, args);
}

Expr *after_dots(const Frame *frame, Expr *term, Expr *total)
{
    if (!term || unnamed(term)->op != OP_DOT || total->type != TYPE_I32 || total->lanes == 1 ||
        !frame->lowering->machine->is_cpu)
        return total;
    return expr_make(frame->lowering->ctx, (Expr){OP_INTRINSIC, TYPE_I32, total->lanes, 1, &total,
                                                  total->lanes, TYPE_I32, .name = "settled"});
}

/* The dots that each add to the one before, the first first. */
static Exprs chain_of(Context *ctx, Expr *dot)
{
    Exprs chain = {0};
    if (dot->args[2]->op == OP_DOT && same_text(dot->args[2]->name, dot->name))
        chain = chain_of(ctx, dot->args[2]);
    PUSH(ctx, chain, dot);
    return chain;
}

/* A chain's operands and running totals, for each copy. */
typedef struct Chain {
    const Frame *frame;
    Exprs dots;
    Exprs *words; /* of the right operand, by dot */
    Exprs totals;
} Chain;

static Expr *left_word(const Chain *chain, int copy, int dot)
{
    const Frame *frame = chain->frame;
    return translate(frame, frame->copies.items[copy], chain->dots.items[dot]->args[0]);
}

/* Each copy has a variable that takes the dots in turn, so that they print as a loop. */
static void declare_totals(Chain *chain, int lanes)
{
    Lowering *lowering = chain->frame->lowering;
    Context *ctx = lowering->ctx;
    for (int c = 0; c < chain->totals.count; c++)
        chain->totals.items[c] =
            declare(lowering, chain->frame->scope, numbered(ctx, "dots", c, chain->totals.count),
                    expr_splat(ctx, chain->totals.items[c], lanes), true);
}

static void add_in_turn(Chain *chain, int lanes)
{
    const Frame *frame = chain->frame;
    declare_totals(chain, lanes);
    for (int c = 0; c < chain->totals.count; c++) {
        for (int i = 0; i < chain->dots.count; i++) {
            Expr *args[] = {place(frame->lowering, frame->scope, left_word(chain, c, i)),
                            chain->words[i].items[c], chain->totals.items[c]};
            emit_set(frame, args[2],
                     expr_rebuild(frame->lowering->ctx, chain->dots.items[i], args));
        }
    }
}

/* How far apart the copies for one column of two neighbouring rows are; 0 if they do not pair up.
 */
static int row_distance(const Chain *chain)
{
    Exprs words = chain->words[0];
    int distance = 1;
    while (distance < words.count && words.items[distance] != words.items[0])
        distance++;
    bool pairs_up = words.count % (2 * distance) == 0 && !(distance & (distance - 1));
    for (int c = 0; pairs_up && c < words.count; c++)
        for (int i = 0; i < chain->dots.count; i++)
            pairs_up &= chain->words[i].items[c] == chain->words[i].items[c ^ distance];
    return pairs_up ? distance : 0;
}

/* Each pair of vectors, `distance` apart, becomes their even lanes and their odd lanes; or back. */
static void exchange_lanes(Context *ctx, Exprs vectors, int distance, int lanes)
{
    for (int c = 0; c < vectors.count; c++) {
        if (c & distance)
            continue;
        Expr *a = expr_splat(ctx, vectors.items[c], lanes);
        Expr *b = expr_splat(ctx, vectors.items[c + distance], lanes);
        vectors.items[c] = pick_runs(ctx, false, 1, a, b);
        vectors.items[c + distance] = pick_runs(ctx, true, 1, a, b);
    }
}

/* Two words of each of two rows. */
static Expr *left_square(const Chain *chain, int copy, int distance, int dot, int lanes)
{
    Context *ctx = chain->frame->lowering->ctx;
    Expr *rows[2];
    for (int r = 0; r < 2; r++)
        rows[r] = pick_runs(ctx, false, 1,
                            expr_splat(ctx, left_word(chain, copy + r * distance, dot), lanes),
                            expr_splat(ctx, left_word(chain, copy + r * distance, dot + 1), lanes));
    return expr_named(ctx, "rows", pick_runs(ctx, false, 2, rows[0], rows[1]));
}

/* Of two rows' variables, one has both rows of the even columns, and one those of the odd ones. */
static void add_in_squares(Chain *chain, const Multiply *multiply, int distance, int lanes)
{
    const Frame *frame = chain->frame;
    Context *ctx = frame->lowering->ctx;
    exchange_lanes(ctx, chain->totals, distance, lanes);
    declare_totals(chain, lanes);
    for (int i = 0; i < chain->dots.count; i += 2) {
        for (int c = 0; c < chain->totals.count; c++) {
            Expr *columns = pick_runs(ctx, c & distance, 1, chain->words[i].items[c],
                                      chain->words[i + 1].items[c]);
            Expr *args[] = {expr_named(ctx, "columns", columns),
                            left_square(chain, c & ~distance, distance, i, lanes)};
            place_all(frame->lowering, frame->scope, (Exprs){args, 2, 0});
            Expr *total = chain->totals.items[c];
            emit_set(frame, total, expr_dot(ctx, multiply, args[0], args[1], total, 0));
        }
    }
    exchange_lanes(ctx, chain->totals, distance, lanes);
}

static void lower_chain(const Frame *frame, Exprs dots)
{
    Context *ctx = frame->lowering->ctx;
    Chain chain = {frame, dots, NEW_ARRAY(ctx, Exprs, dots.count)};
    for (int i = 0; i < dots.count; i++)
        chain.words[i] = values_of_copies(frame, dots.items[i]->args[1]);
    chain.totals = values_of_copies(frame, dots.items[0]->args[2]);
    int lanes = frame->lane.index ? frame->lane.index->spread.width : 1;
    const Multiply *multiply = multiply_of(frame->lowering->machine, dots.items[0]);
    const Multiply *squares = multiply ? multiply->in_squares : NULL;
    bool has_squares = squares && dots.count % 2 == 0 && lanes == squares->m * squares->n &&
                       !expr_uses(dots.items[0]->args[0], frame->lane.index) &&
                       chain.words[0].items[0]->lanes == lanes && row_distance(&chain);
    if (has_squares)
        add_in_squares(&chain, squares, row_distance(&chain), lanes);
    else
        add_in_turn(&chain, lanes);
    EACH (copy, frame->copies)
        map_put(ctx, &(*copy)->values, dots.items[dots.count - 1],
                chain.totals.items[(*copy)->number]);
}

void lower_dot_chains(const Frame *frame, Expr *expr, Map *seen)
{
    Context *ctx = frame->lowering->ctx;
    if (expr->op == OP_REDUCE || !map_add(ctx, seen, expr))
        return;
    Exprs chain = expr->op == OP_DOT ? chain_of(ctx, expr) : (Exprs){0};
    if (chain.count > 1) {
        lower_dot_chains(frame, chain.items[0]->args[2], seen);
        lower_chain(frame, chain);
        return;
    }
    for (int i = 0; i < expr->count; i++)
        lower_dot_chains(frame, expr->args[i], seen);
}
