/* The tiles of a product of blocks. */
#include "schedule/choose/choose.h"

#include "ir/long_sum.h"
#include "ir/packing.h"

/* Of a copy of the right operand, for one K-block. */
enum { STRIP_BYTES = 48 << 10 };

enum { FLOAT_CHAIN = 128 };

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
static bool is_costly_to_unpack(Context *ctx, const Contraction *product, int operations_a_dot)
{
    int operations = 0, dots = 0;
    Exprs nodes = expr_nodes(ctx, product->sum);
    EACH (item, nodes) {
        const Expr *node = *item;
        dots += node->op == OP_DOT;
        operations += node->reads && node->op != OP_LOAD && op_info[node->op].cost &&
                      expr_uses(node, product->column.index) &&
                      !expr_uses(node, product->row.index);
    }
    return dots && operations > operations_a_dot * dots;
}

static void choose_tile(Chooser *c, Product *product, int width)
{
    static const char reason[] = "the unpacked words and the totals fill the vector registers";
    const Contraction *first = product->sums.items;
    bool has_32 = machine_processor(c->machine)->registers >= 32;
    bool is_plain = words_in(c->ctx, first->sum->args[0], first->column.index) == 1;
    bool has_rows = first->row.index && first->row.end->high > 1;
    int64_t vectors =
        has_rows || is_plain
            ? CHOOSE(c, "tile_n", reason, (is_plain ? 2 : 1) * (has_32 ? 2 : 1), 1, 2, 4)
            : CHOOSE(c, "tile_n", "one row waits for memory, which serves a narrow strip best",
                     PACKED_GROUP / width > 1 ? 2 : 1, 1, 2, 4);
    /* A strip may not pass the padding of a packed operand. */
    vectors = smaller_of(power_of_two_above(vectors + 1) / 2, PACKED_COLUMN_STEP / width);
    product->columns = (Spread){1, (int)vectors, width};
    product->rows = in_order;
    product->block = (Blocking){1, spread_span(product->columns)};
    if (!has_rows)
        return;
    int64_t rows = first->row.end->high;
    product->rows.tiles = (int)smaller_of(CHOOSE(c, "tile_m", reason, 4, 6, 8, 2), rows);
    int64_t most = CHOOSE(c, "block_m", "a block's rows stay in the second cache", 128, 64, 256);
    product->block.m = round_up(smaller_of(most, rows), product->rows.tiles);
    bool is_costly = is_costly_to_unpack(c->ctx, first, has_32 ? 3 : 2);
    product->unpacks = product->rows.tiles > 1 && !is_plain &&
                       CHOOSE(c, "unpack", "storing codes pays only if they take many shifts",
                              is_costly, !is_costly);
}

/* A K-block's terms go into one accumulator, and any copy of it stays in the caches. */
static int64_t choose_depth(Chooser *c, const Product *product)
{
    Context *ctx = c->ctx;
    const Contraction *first = product->sums.items;
    int64_t most = LONGEST_CHAIN;
    for (const Expr *term = first->sum->args[0]; is_short_sum(term); term = term->args[0])
        most = divide_up(most, term->args[2]->low);
    int64_t bytes = 4 * product->block.n * words_in(ctx, first->sum->args[0], first->column.index);
    int64_t steps = most;
    if (product->unpacks || !reads_interleaved(ctx, first->sum))
        steps = power_of_two_above(smaller_of(STRIP_BYTES / (bytes + 1), most) + 1) / 2;
    const char *reason = "a strip stays in the caches";
    if (type_is_float(first->sum->type) && !first->sum->args[0]->reduces && steps > FLOAT_CHAIN) {
        steps = FLOAT_CHAIN;
        reason = "one long chain would round twice as much as a dot product's lanes";
    }
    steps = CHOOSE(c, "block_k", reason, steps < 1 ? 1 : steps, steps > 2 ? steps / 4 : -1,
                   2 * steps <= most && steps ? 2 * steps : -1);
    return smaller_of(smaller_of(steps, most), at_least(ctx, first->sum->args[2], 1)->high);
}

bool choose_blocks(Chooser *c, Schedule *schedule)
{
    Block body = schedule->body;
    Product product = {find_products(c, schedule->axes, &body, find_block_product)};
    if (!product.sums.count)
        return false;
    choose_tile(c, &product, choose_vector_width(c, body));
    product.block.k = choose_depth(c, &product);
    product.prefetches = expr_bool(c->ctx, choose_prefetching(c));
    schedule->form = FORM_BLOCKS;
    schedule->body = body;
    schedule->product = product;
    return true;
}
