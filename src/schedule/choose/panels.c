/* The register tile and the cache blocks of a matrix product on a CPU. */
#include "ir/packing.h"
#include "schedule/choose/choose.h"

/* A right operand of up to this many elements is not prefetched. A packed one is a weight, which
 * others have pushed out of the caches since its last use; that tells if one block has all rows. */
enum { CACHED_ELEMENTS = 1 << 16, CACHED_WEIGHTS = 1 << 12 };

/* What threads need to finish together, and the fewest rows that are worth loading a panel for. */
enum { ENOUGH_BLOCKS = 32, FEWEST_ROWS = 48 };

/* A few rows are bound by reading the right operand, so their blocks follow its long rows. */
enum { THIN_ROWS = 32, THIN_COLUMNS = 1024, THIN_DEPTH = 16, THIN_SUM = 1 << 15 };

static const char deep[] = "a panel stays in the first cache";
static const char high[] = "a block's rows stay in the second cache";
static const char wide[] = "wider where the left operand is packed too";

/* Fills the vector registers with accumulators, less those for a row of one operand and a splat.
 * Of 32 registers, eight rows of three leave the best tile for the edge, if there may be one. */
Spread choose_register_tile(Chooser *c, const Contraction *product, int width, int *rows)
{
    static const char reason[] = "the accumulators fill the vector registers";
    bool has_32 = machine_processor(c->machine)->registers >= 32;
    int64_t vectors = (has_32 || width == 1 ? 4 : 2) / (type_info[product->left->type].bytes / 4) /
                      (width == 16 && !has_32 ? 2 : 1);
    vectors = vectors < 1 ? 1 : vectors;
    Expr *columns = product->column.end;
    bool is_whole = columns->op == OP_CONST && columns->low % (vectors * width) == 0 &&
                    product->row.end->high % 6 == 0;
    int64_t tiles = vectors == 4 && width > 1 && !is_whole
                        ? CHOOSE(c, "tile_n", reason, 3, 4)
                        : CHOOSE(c, "tile_n", reason, vectors, vectors == 1 ? 2 : 3);
    int64_t height = machine_has(c->machine, SPILLS_EAGERLY) ? 4 : 6;
    int64_t most = width == 1 ? 3 : height * vectors / tiles;
    *rows =
        (int)CHOOSE(c, "tile_m", reason, most < 1 ? 1 : smaller_of(most, 16), most > 4 ? 4 : -1);
    return (Spread){1, (int)tiles, width};
}

/* For a driver, whose local memory may be as small as a second cache. It deals out many programs at
 * a time, so its threads finish together only if the blocks are many. */
static Blocking choose_cramped_blocking(Chooser *c, bool packs_left)
{
    int64_t depth = packs_left ? 128 : 256, width = packs_left ? 192 : 48;
    Blocking block;
    block.k = CHOOSE(c, "block_k", deep, depth, 128, 256, 512, 32);
    block.m = CHOOSE(c, "block_m", high, 192, 96, 48, 24);
    block.n = CHOOSE(c, "block_n", wide, width, 2 * width, packs_left ? 96 : 192);
    return block;
}

static int64_t known_parts(const Expr *length, int64_t most)
{
    return length->op == OP_CONST && length->low > most ? (length->low - 1) / most + 1 : 1;
}

static bool has_enough_blocks(const Schedule *schedule, Blocking block)
{
    const Contraction *first = schedule->product.sums.items;
    double count = 1;
    EACH (axis, schedule->axes)
        count *= (double)known_parts(axis->end, axis->index == first->row.index      ? block.m
                                                : axis->index == first->column.index ? block.n
                                                                                     : 1);
    return count >= ENOUGH_BLOCKS;
}

/* Where neither operand is copied, a small block costs no more than a large one, but for the tables
 * of a convolution's offsets. */
static Blocking shared_among_threads(const Schedule *schedule, Blocking block)
{
    const Contraction *first = schedule->product.sums.items;
    int64_t span = spread_span(schedule->product.columns);
    int64_t narrowest = first->offset ? round_up(2 * (int64_t)PACKED_GROUP, span) : span;
    while (!has_enough_blocks(schedule, block) && block.n > narrowest)
        block.n = block.n / 2 > narrowest ? block.n / 2 / span * span : narrowest;
    while (!has_enough_blocks(schedule, block) && block.m / 2 >= FEWEST_ROWS &&
           first->column.end->low < ENOUGH_BLOCKS / 4 * narrowest)
        block.m /= 2;
    return block;
}

/* The defaults suit the smallest caches now common; a device's own size is offered to the tuner. */
static Blocking choose_blocking(Chooser *c, const Schedule *schedule)
{
    const Contraction *first = schedule->product.sums.items;
    bool packs_left = !first->offset && !is_read_in_place(c->ctx, first->left, first->sum->var);
    if (c->machine->local_bytes < 4 << 20)
        return choose_cramped_blocking(c, packs_left);
    int64_t bytes = type_info[first->left->type].bytes;
    Blocking block, usual = {256, packs_left ? 384 : 192};
    if (!packs_left && !c->is_nested && first->column.end->op == OP_CONST &&
        reads_interleaved(c->ctx, first->right))
        usual = shared_among_threads(schedule, usual);
    block.k = CHOOSE(c, "block_k", deep, 2048 / bytes, 1024 / bytes, 512 / bytes);
    int64_t by_cache = smaller_of(c->machine->cache_bytes[1] / 2 / (block.k * bytes), 1024);
    block.m = CHOOSE(c, "block_m", high, usual.m, usual.m / 2, 2 * usual.m,
                     by_cache < 24 ? -1 : by_cache);
    block.n = CHOOSE(c, "block_n", wide, usual.n, (usual.n + 1) / 2, 2 * usual.n);
    return block;
}

/* Four rows still keep the multipliers busy. They are worth their code where the count of rows is
 * known to waste some, or the operand is packed, as a model's weights are for a few tokens. */
static int choose_short_tile(Chooser *c, const Product *product)
{
    enum { SHORT = 4, LEAST_SAVING = 64 };
    const Expr *rows = product->sums.items->row.end;
    int height = product->rows.tiles;
    if (height <= SHORT || product->has_pairs || product->columns.width == 1)
        return 0;
    int64_t spare = round_up(rows->low, height) - rows->low;
    bool saves = rows->op == OP_CONST ? spare >= height - SHORT && spare * LEAST_SAVING >= rows->low
                                      : reads_interleaved(c->ctx, product->sums.items->right);
    int64_t chosen =
        saves ? CHOOSE(c, "tile_last", "the last rows do not fill a tile", SHORT, 0) : 0;
    return chosen < height ? (int)chosen : 0;
}

/* The block in whole tiles, and no larger than the product can be. */
static Blocking fitted(Context *ctx, const Product *product, Blocking block)
{
    const Contraction *first = product->sums.items;
    return (Blocking){
        round_up(smaller_of(block.m, at_least(ctx, first->row.end, 1)->high), product->rows.tiles),
        round_up(smaller_of(block.n, at_least(ctx, first->column.end, 1)->high),
                 spread_span(product->columns)),
        smaller_of(block.k, first->sum->args[2]->high)};
}

static Expr *is_thin(Chooser *c, const Product *product)
{
    Context *ctx = c->ctx;
    const Contraction *first = product->sums.items;
    if (c->machine->local_bytes < 4 << 20 || c->is_nested || first->period > 1 ||
        !runs_along(ctx, first->right, first->column.index, first->sum->var))
        return expr_bool(ctx, false);
    Expr *is_wide = expr_less(ctx, expr_int(ctx, product->block.n), first->column.end);
    return expr_and(ctx, expr_and(ctx, is_at_most(ctx, first->row.end, product->thin.m), is_wide),
                    is_at_most(ctx, first->sum->args[2], THIN_SUM));
}

void choose_panels(Chooser *c, Schedule *schedule)
{
    Context *ctx = c->ctx;
    Product *product = &schedule->product;
    offer_pairs(c, schedule);
    const Contraction *first = product->sums.items;
    schedule->form = FORM_PANELS;
    product->rows = in_order;
    product->columns = choose_register_tile(c, first, choose_vector_width(c, schedule->body),
                                            &product->rows.tiles);
    Blocking block = product->block = fitted(ctx, product, choose_blocking(c, schedule));
    product->short_rows = choose_short_tile(c, product);
    product->thin = fitted(
        ctx, product,
        (Blocking){smaller_of(block.m, THIN_ROWS), THIN_COLUMNS, smaller_of(block.k, THIN_DEPTH)});
    product->is_thin = is_thin(c, product);
    bool prefetches = choose_prefetching(c);
    product->prefetches_results = prefetches && !c->is_nested;
    bool is_cold = reads_interleaved(ctx, first->right) && first->row.end->high <= block.m;
    product->prefetches =
        expr_and(ctx, expr_bool(ctx, prefetches),
                 expr_less(ctx, expr_int(ctx, is_cold ? CACHED_WEIGHTS : CACHED_ELEMENTS),
                           expr_mul(ctx, first->column.end, first->sum->args[2])));
}
