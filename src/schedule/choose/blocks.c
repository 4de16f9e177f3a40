/* The tiles of a product of blocks. */
#include "schedule/choose/choose.h"

#include "ir/long_sum.h"
#include "ir/packing.h"

/* Of a copy of the right operand, for one K-block. */
enum { STRIP_BYTES = 48 << 10 };

/* Roughly what one step of a sum reads of one column, in words. */
static int64_t words_in(Context *ctx, Expr *term, const Var *column)
{
    if (!expr_uses(term, column))
        return 0;
    Exprs reductions = {0};
    outer_reductions(ctx, term, &(Map){0}, &reductions);
    Rewriter without = {ctx};
    int64_t words = 0;
    EACH (reduction, reductions) {
        words += smaller_of((*reduction)->args[2]->high, LONGEST_CHAIN) *
                 words_in(ctx, (*reduction)->args[0], column);
        map_put(ctx, &without.done, *reduction,
                expr_var(ctx, var_new(ctx, VAR_SCALAR, "known", (*reduction)->type)));
    }
    Exprs loads = expr_find(ctx, rewrite(&without, term), OP_LOAD);
    EACH (load, loads)
        words += expr_uses(*load, column) && !(*load)->tensor->values;
    return smaller_of(words, STRIP_BYTES);
}

/* Compares the operations that all rows share with the dots of one row. */
static bool is_costly_to_unpack(Context *ctx, const Contraction *product)
{
    enum { OPERATIONS_A_DOT = 4 };
    int operations = 0, dots = 0;
    Exprs nodes = expr_nodes(ctx, product->sum);
    EACH (item, nodes) {
        const Expr *node = *item;
        dots += node->op == OP_DOT;
        operations += node->reads && node->op != OP_LOAD && op_info[node->op].cost &&
                      expr_uses(node, product->column.index) &&
                      !expr_uses(node, product->row.index);
    }
    return operations > OPERATIONS_A_DOT * dots;
}

static void choose_tile(Chooser *c, Product *product, int width)
{
    static const char reason[] = "the unpacked words and the totals fill the vector registers";
    const Contraction *first = product->sums.items;
    bool has_32 = machine_processor(c->machine)->registers >= 32;
    bool has_rows = first->row.index && first->row.end->high > 1;
    bool is_plain = words_in(c->ctx, first->sum->args[0], first->column.index) == 1;
    bool is_tall = has_rows && has_32 && !is_plain && is_costly_to_unpack(c->ctx, first);
    int64_t vectors = is_plain ? CHOOSE(c, "tile_n", reason, has_32 ? 4 : 2, 2, 1)
                               : CHOOSE(c, "tile_n", reason, has_32 && !is_tall ? 2 : 1, 1, 2, 4);
    /* A strip may not pass the padding of a packed operand. */
    vectors = smaller_of(power_of_two_above(vectors + 1) / 2, PACKED_COLUMN_STEP / width);
    product->columns = (Spread){1, (int)vectors, width};
    product->rows = in_order;
    if (has_rows)
        product->rows.tiles = (int)smaller_of(
            CHOOSE(c, "tile_m", "more rows share the cost of unpacking", is_tall ? 8 : 4, 4, 8, 2),
            first->row.end->high);
}

bool choose_blocks(Chooser *c, Schedule *schedule)
{
    Context *ctx = c->ctx;
    Block body = schedule->body;
    Product product = {find_products(c, schedule->axes, &body, find_block_product)};
    const Contraction *first = product.sums.items;
    if (!product.sums.count)
        return false;
    choose_tile(c, &product, choose_vector_width(c, body));
    product.block.n = spread_span(product.columns);
    product.block.m = 1;
    if (product.rows.tiles > 1)
        product.block.m =
            round_up(smaller_of(CHOOSE(c, "block_m", "a block's rows stay in the second cache", 128,
                                       64, 256),
                                first->row.end->high),
                     product.rows.tiles);
    int64_t bytes = 4 * product.block.n * words_in(ctx, first->sum->args[0], first->column.index);
    int64_t steps = reads_interleaved(ctx, first->sum)
                        ? LONGEST_CHAIN
                        : smaller_of(STRIP_BYTES / (bytes + 1) + 1, LONGEST_CHAIN);
    steps = power_of_two_above(steps + 1) / 2;
    product.block.k = smaller_of(
        CHOOSE(c, "block_k", "a strip stays in the caches", steps, steps > 2 ? steps / 4 : -1),
        smaller_of(at_least(ctx, first->sum->args[2], 1)->high, LONGEST_CHAIN));
    product.prefetches = expr_bool(ctx, choose_prefetching(c));
    schedule->form = FORM_BLOCKS;
    schedule->body = body;
    schedule->product = product;
    return true;
}
