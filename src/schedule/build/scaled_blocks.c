/* A GPU's product of blocks, in which each term scales some dots, as a quantised format's does:
 *
 *     for each K-block of the sum
 *         unpack into shared memory each part of the term that is a row's or a column's alone
 *         for each step of the K-block
 *             add the term to the totals
 *
 * Those parts are scales, and words of four bytes. On tensor cores, the words of a chain of dots
 * lie side by side, and the chain is a matrix product of its own. */
#include "schedule/build/tiling.h"

#include <string.h>

#include "ir/runs.h"

/* Keeps the rows of a local of scales off each other's banks. */
enum { PADDING = 8 };

typedef struct StagedWords {
    Exprs words;
    Tensor *local;
} StagedWords;

/* One nest copies all of one side's parts, which share their loads. */
typedef struct Side {
    Range along, depth;
    Rewriter place; /* from the product's indices to that nest's */
    Block copies;
    Map locals; /* part -> its local */
    LIST(StagedWords) chains;
} Side;

typedef struct Unpacker {
    const Tiling *tiling;
    Side left, right;
    Expr *step;    /* within the K-block */
    TileNest nest; /* of the present product */
    Map done;
} Unpacker;

static Expr *clamped(Context *ctx, Expr *start, Range tile, Range whole)
{
    return at_most(ctx, expr_add(ctx, start, expr_var(ctx, tile.index)),
                   expr_sub(ctx, whole.end, expr_int(ctx, 1)));
}

/* Past an edge it repeats the last elements, so no load needs a test and neighbouring ones can be
 * joined. */
static Side side_new(const Tiling *tiling, Expr *from, bool is_left)
{
    Context *ctx = tiling->s->ctx;
    Blocking block = tiling->product->block;
    Range axis = is_left ? tiling->row : tiling->column;
    Side side = {
        range_to(ctx, axis.index->name, expr_int(ctx, is_left ? block.m : block.n), in_order),
        range_to(ctx, tiling->depth.index->name, expr_int(ctx, block.k), in_order),
        {ctx}};
    map_put(ctx, &side.place.done, expr_var(ctx, axis.index),
            clamped(ctx, is_left ? tiling->row_start : tiling->column_start, side.along, axis));
    map_put(ctx, &side.place.done, expr_var(ctx, tiling->depth.index),
            clamped(ctx, from, side.depth, tiling->depth));
    return side;
}

static void copy_part(Context *ctx, Side *side, Expr *target, Expr *part)
{
    block_add(ctx, &side->copies,
              (Stmt){STMT_ASSIGN, .target = target, .value = rewrite(&side->place, part),
                     .overlaps = true});
}

static Expr *element(Context *ctx, Tensor *local, Expr *first, Expr *second)
{
    return expr_load(ctx, local, (Expr *[]){first, second}, 0);
}

static Tensor *local_of_part(Context *ctx, Side *side, Expr *part)
{
    Tensor *local = map_get(&side->locals, part);
    if (local)
        return local;
    local = local_new(ctx, name_after(ctx, part, "tile"), part->type, 2,
                      (int64_t[]){side->depth.end->low, side->along.end->low}, PADDING);
    map_put(ctx, &side->locals, part, local);
    Expr *depth = expr_var(ctx, side->depth.index), *along = expr_var(ctx, side->along.index);
    copy_part(ctx, side, element(ctx, local, depth, along), part);
    return local;
}

/* Each step has whole fragments of words, which zeros fill up. */
static Expr *word_at(Context *ctx, Exprs words, Expr *step, Expr *word)
{
    Expr *length = expr_int(ctx, round_up(words.count, FRAGMENT_WORDS));
    return expr_add(ctx, expr_mul(ctx, step, length), word);
}

static Tensor *local_of_words(Context *ctx, Side *side, Exprs words)
{
    EACH (chain, side->chains)
        if (chain->words.count == words.count &&
            !memcmp(chain->words.items, words.items, (size_t)words.count * sizeof(Expr *)))
            return chain->local;
    int64_t length = round_up(words.count, FRAGMENT_WORDS);
    Tensor *local = local_new(ctx, name_after(ctx, words.items[0], "tile"), TYPE_I32, 2,
                              (int64_t[]){side->along.end->low, side->depth.end->low * length}, 0);
    local->is_swizzled = true;
    PUSH(ctx, side->chains, (StagedWords){words, local});
    for (int i = 0; i < length; i++) {
        Expr *at = word_at(ctx, words, expr_var(ctx, side->depth.index), expr_int(ctx, i));
        copy_part(ctx, side, element(ctx, local, expr_var(ctx, side->along.index), at),
                  i < words.count ? words.items[i] : expr_number(ctx, TYPE_I32, 0));
    }
    return local;
}

static Expr *from_tiles(Unpacker *unpacker, Expr *expr);

/* The name keeps what the chain starts from apart from whatever else is added to it. */
static Expr *chain_on_tensor_cores(Unpacker *unpacker, const DotChain *chain)
{
    Context *ctx = unpacker->tiling->s->ctx;
    Range word =
        range_to(ctx, "word", expr_int(ctx, round_up(chain->left.count, FRAGMENT_WORDS)), in_order);
    Expr *at = word_at(ctx, chain->left, unpacker->step, expr_var(ctx, word.index));
    Tensor *left = local_of_words(ctx, &unpacker->left, chain->left);
    Tensor *right = local_of_words(ctx, &unpacker->right, chain->right);
    Expr *term =
        expr_dot(ctx, chain->multiply, element(ctx, left, unpacker->nest.row, at),
                 element(ctx, right, unpacker->nest.column, at), expr_number(ctx, TYPE_I32, 0), 0);
    Expr *start = from_tiles(unpacker, chain->start);
    return expr_named(ctx, "dots", expr_add(ctx, start, matrix_sum(ctx, word, term, 1)));
}

static Expr *unpack(Unpacker *unpacker, Expr *expr)
{
    const Tiling *tiling = unpacker->tiling;
    Context *ctx = tiling->s->ctx;
    bool has_row = expr_uses(expr, tiling->row.index);
    bool has_column = expr_uses(expr, tiling->column.index);
    if (!has_row && !has_column && !expr_uses(expr, tiling->depth.index))
        return expr;
    if (!has_row || !has_column) {
        Tensor *local = local_of_part(ctx, has_column ? &unpacker->right : &unpacker->left, expr);
        return element(ctx, local, unpacker->step,
                       has_column ? unpacker->nest.column : unpacker->nest.row);
    }
    DotChain chain;
    if (tiling->schedule->form == FORM_TENSOR_CORES &&
        find_dot_chain(tiling->s, tiling->product->sums.items, expr, &chain))
        return chain_on_tensor_cores(unpacker, &chain);
    Expr **args = NEW_ARRAY(ctx, Expr *, expr->count);
    for (int i = 0; i < expr->count; i++)
        args[i] = from_tiles(unpacker, expr->args[i]);
    return expr_rebuild(ctx, expr, args);
}

/* The expression, with its largest parts that are not both a row's and a column's read from shared
 * memory. Those that are the same for the whole block need no copy. */
static Expr *from_tiles(Unpacker *unpacker, Expr *expr)
{
    Expr *result = map_get(&unpacker->done, expr);
    if (!result) {
        result = unpack(unpacker, expr);
        map_put(unpacker->tiling->s->ctx, &unpacker->done, expr, result);
    }
    return result;
}

static void add_term(Unpacker *unpacker, Block *out, const Expr *sum, Tensor *totals)
{
    const Tiling *tiling = unpacker->tiling;
    Context *ctx = tiling->s->ctx;
    unpacker->nest = tile_nest(tiling);
    unpacker->done = (Map){0};
    Expr *term = expr_substitute(ctx, sum->args[0], sum->var, expr_var(ctx, tiling->depth.index));
    term = from_tiles(unpacker, term);
    Expr *total = tile_element(ctx, totals, unpacker->nest.ranges), *bare = unnamed(term);
    Expr *value = type_is_float(total->type) && bare->op == OP_MUL
                      ? expr_ternary(ctx, OP_MAD, bare->args[0], bare->args[1], total)
                      : expr_add(ctx, total, term);
    assign_add(ctx, out, unpacker->nest.ranges, total, value);
}

static void add_copies(const Tiling *tiling, Block *out, const Side *side)
{
    Ranges ranges = {(Range[]){side->along, side->depth}, 2, 2};
    if (side->copies.count)
        deal_nest(tiling->s, nest_add(tiling->s->ctx, out, ranges, side->copies),
                  (Style){tiling->schedule->workers, 1, 1});
}

/* The tiles have no zeros past the sum's end, so the steps stop there. An empty sum has no last
 * element to repeat. */
void add_scaled_blocks(const Tiling *tiling)
{
    Context *ctx = tiling->s->ctx;
    const Product *product = tiling->product;
    if (tiling->depth.end->high <= 0)
        return;
    SumLoops loops = add_k_loops(tiling);
    Expr *from = start_of(tiling, loops.number);
    Expr *count =
        at_most(ctx, expr_sub(ctx, tiling->depth.end, from), expr_int(ctx, product->block.k));
    Range steps = range_to(ctx, tiling->depth.index->name, count, in_order);
    Unpacker unpacker = {tiling, side_new(tiling, from, true), side_new(tiling, from, false),
                         expr_var(ctx, steps.index)};
    Stmt loop = {STMT_FOR};
    PUSH(ctx, loop.ranges, steps);
    for (int i = 0; i < product->sums.count; i++)
        add_term(&unpacker, &loop.body, product->sums.items[i].sum, tiling->totals[i].parts);
    add_copies(tiling, loops.body, &unpacker.left);
    add_copies(tiling, loops.body, &unpacker.right);
    block_add(ctx, loops.body, loop);
}
