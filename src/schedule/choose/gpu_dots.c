/* Sums of dot instructions on a GPU: the width of their totals, and the forms of a product of
 * blocks, in which each term scales some dots, as a quantised format's does. */
#include "schedule/choose/choose.h"

#include "ir/runs.h"

/* With no more rows than this, most of a tile would be idle. */
enum { FEW_ROWS = 8 };

/* A tile has this many workers side by side, each with this many columns. */
enum { ALONG = 16, WIDTH = 4 };

/* In a sum that is written out. */
enum { MOST_DOTS = 32 };

/* Any longer sums are left to another schedule. */
void shorten_totals(Chooser *c, Contractions sums)
{
    Context *ctx = c->ctx;
    EACH (product, sums) {
        Expr *sum = product->sum, *term = unnamed(sum->args[0]);
        if (term->op != OP_CONVERT || term->args[0]->op != OP_DOT || term->high <= 0)
            continue;
        Expr *is_short = is_at_most(ctx, sum->args[2], INT32_MAX / term->high);
        if (expr_is_int(is_short, false) || (c->is_nested && !expr_is_int(is_short, true)))
            continue;
        assume(c, ASSUME_LARGE, is_short);
        product->sum =
            expr_reduce(ctx, REDUCE_SUM, sum->var, sum->args[1], sum->args[2], term->args[0]);
    }
}

/* Nested sums are one, so that a short outer one leaves no worker idle. */
static bool find_merged_blocks(Context *ctx, Ranges axes, Expr *sum, Contraction *found)
{
    return find_block_product(ctx, axes, merged_sums(ctx, sum), found);
}

static Expr *write_out(Rewriter *rewriter, Expr *sum)
{
    Context *ctx = rewriter->ctx;
    if (sum->op != OP_REDUCE || sum->detail != REDUCE_SUM || type_is_float(sum->type) ||
        !expr_is_int(sum->args[1], 0) || sum->args[2]->op != OP_CONST ||
        sum->args[2]->low > MOST_DOTS ||
        sum->args[2]->low * expr_find(ctx, sum, OP_DOT).count > MOST_DOTS)
        return sum;
    Expr *total = expr_number(ctx, sum->type, 0);
    for (int64_t at = 0; at < sum->args[2]->low; at++) {
        Expr *term = expr_substitute(ctx, sum->args[0], sum->var, expr_int(ctx, at));
        Expr *chain = dot_onto(ctx, term, total);
        total = chain ? chain
                      : expr_arithmetic(ctx, OP_ADD, total, term,
                                        sum->type == TYPE_I64 ? WRAPS_FREELY : WRAPS_NEVER);
    }
    return total;
}

/* The products with the sums inside their terms written out. There are none unless all that a term
 * loads can be copied for the rows alone, or for the columns alone. */
static Contractions for_tiles(Context *ctx, Contractions sums)
{
    Contractions tiled = {0};
    EACH (product, sums) {
        Expr *sum = product->sum, *term = expr_rewrite(ctx, sum->args[0], write_out, NULL);
        if (!product->row.index || term->reduces || calls_users_loop(ctx, term))
            return (Contractions){0};
        Exprs loads = expr_find(ctx, term, OP_LOAD);
        EACH (load, loads)
            if (expr_uses(*load, product->row.index) && expr_uses(*load, product->column.index))
                return (Contractions){0};
        PUSH(ctx, tiled, *product);
        tiled.items[tiled.count - 1].sum =
            expr_rebuild(ctx, sum, (Expr *[]){term, sum->args[1], sum->args[2]});
    }
    return tiled;
}

static int dots_in(Context *ctx, Contractions sums)
{
    int dots = 0;
    EACH (product, sums)
        dots += expr_find(ctx, product->sum, OP_DOT).count;
    return dots;
}

static void choose_tiles(Chooser *c, Schedule *schedule)
{
    static const char registers[] = "the totals and one step's words fit the registers";
    Product *product = &schedule->product;
    int workers = choose_workers(c);
    schedule->form = FORM_SHARED_TILES;
    schedule->workers = workers;
    int dots = dots_in(c->ctx, product->sums), along = (int)smaller_of(workers, ALONG);
    bool is_heavy = product->sums.count > 1 || dots > MOST_DOTS / 2;
    int fitting = !machine_has(c->machine, HAS_AMPLE_REGISTERS) ? 1 : is_heavy ? 2 : 4;
    int rows = (int)CHOOSE(c, "tile_m", registers, fitting, 4, 8, 2);
    product->rows = (Spread){workers / along, rows, 1};
    product->columns = (Spread){along, (int)CHOOSE(c, "tile_n", registers, 1, 2), WIDTH};
    int usual = dots <= MOST_DOTS / 2 ? 4 : dots <= MOST_DOTS ? 2 : 1;
    product->block = (Blocking){
        spread_span(product->rows), spread_span(product->columns),
        CHOOSE(c, "block_k", "the steps' words fit in shared memory", usual, 8, 4, 2, 1)};
}

/* The words that one step of the sums gives to tensor cores, with the zeros that fill fragments up.
 * Gives 0 unless they do at least half of their work on the sums' own words. */
static int words_in_fragments(Chooser *c, Contractions sums)
{
    Map below = {0};
    int own = 0, words = 0;
    EACH (product, sums) {
        Exprs dots = expr_find(c->ctx, product->sum, OP_DOT);
        for (int i = dots.count - 1; i >= 0; i--) {
            DotChain chain;
            if (map_get(&below, dots.items[i]) ||
                !find_dot_chain(c->s, product, dots.items[i], &chain))
                continue;
            for (Expr *dot = dots.items[i]; dot != unnamed(chain.start);
                 dot = unnamed(dot->args[2]))
                map_add(c->ctx, &below, dot);
            own += chain.left.count;
            words += (int)round_up(chain.left.count, FRAGMENT_WORDS);
        }
    }
    return 2 * own >= words ? words : 0;
}

/* Each step's integer totals need registers too, so a worker has fewer rows than for floats. */
static bool choose_blocks_in_fragments(Chooser *c, Schedule *schedule)
{
    Product *product = &schedule->product;
    int words = words_in_fragments(c, product->sums);
    if (!words || !choose_matrix_instructions(c))
        return false;
    CHOOSE(c, "block", "one program unpacks while others multiply", 128, 256, 64);
    schedule->workers = choose_workers(c);
    if (schedule->workers < 2 * WARP)
        return false;
    product->operand = TYPE_I32;
    choose_fragment_tiles(c, schedule, product->sums.count > 2 ? 2 : 4);
    int usual = words <= MOST_DOTS ? MOST_DOTS / (int)power_of_two_above(words) : 1;
    product->block.k =
        CHOOSE(c, "block_k", "the steps' words fit in shared memory", usual, 8, 4, 2, 1);
    return true;
}

static bool choose_block_tiles(Chooser *c, Schedule *schedule, Contractions sums)
{
    Context *ctx = c->ctx;
    Expr *is_large = expr_less(ctx, expr_int(ctx, FEW_ROWS), sums.items->row.end);
    if (expr_is_int(is_large, false) || c->is_nested || !may_assume(c, ASSUME_LARGE) ||
        !CHOOSE(c, "pack", "each unpacked word is used many times", 1, 0))
        return false;
    assume(c, ASSUME_LARGE, is_large);
    c->is_idle |= holds_when_tuning(c, expr_not(ctx, is_large));
    schedule->product.sums = sums;
    if (!choose_blocks_in_fragments(c, schedule))
        choose_tiles(c, schedule);
    return true;
}

bool choose_blocks_on_gpu(Chooser *c, const Group *group, Schedule *schedule)
{
    Block body = schedule->body;
    Contractions sums = find_products(c, schedule->axes, &body, find_merged_blocks);
    if (!sums.count)
        return false;
    schedule->body = body;
    Contractions tiled = for_tiles(c->ctx, sums);
    if (tiled.count && choose_block_tiles(c, schedule, tiled))
        return true;
    if (!sums.items->sum->args[0]->reduces)
        CHOOSE(c, "width", "neighbouring workers take neighbouring blocks", 1);
    choose_rows(c, group, schedule);
    return true;
}
