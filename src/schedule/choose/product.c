/* Which form a matrix product takes, and the tiles of all but a CPU's panels and tensor cores. */
#include "schedule/choose/choose.h"

/* With no more rows or columns than FEW, packing the other operand costs more than it saves; with
 * MANY, doing without is not worth timing. Long dot products stay ahead for more rows. */
enum { FEW = 4, MANY = 64, LONG_DOT = 256, FEW_LONG_DOTS = 12, DOTS_BLOCK = 16 };

/* Up to this many rows go through a packed operand in one sweep. */
enum { FEW_PACKED = 7 };

static bool go_together(const Contraction *a, const Contraction *b)
{
    return a->row.index == b->row.index && a->column.index == b->column.index &&
           a->sum->args[2] == b->sum->args[2] && !a->outer.index && !b->outer.index;
}

Contractions find_products(Chooser *c, Ranges axes, Block *body, ProductFinder *find)
{
    Context *ctx = c->ctx;
    Contractions sums = {0};
    Block products = {0}, others = {0};
    Exprs writes = block_accesses(ctx, *body).writes;
    EACH (stmt, *body) {
        Contraction found;
        Expr *value = (*stmt)->value;
        bool is_product = (*stmt)->kind == STMT_LET && !uses_variables(ctx, value) &&
                          find(ctx, axes, value, &found) &&
                          !accesses_conflict(&(Accesses){.writes = writes},
                                             &(Accesses){expr_find(ctx, value, OP_LOAD)});
        if (is_product && (!sums.count || go_together(sums.items, &found))) {
            PUSH(ctx, sums, found);
            block_add(ctx, &products, **stmt)->value = found.sum;
        } else {
            block_add(ctx, &others, **stmt);
        }
    }
    if (has_inner_loops(others))
        return (Contractions){0};
    EACH (stmt, others)
        PUSH(ctx, products, *stmt);
    *body = products;
    return sums;
}

static Contractions plain_products(Chooser *c, Ranges axes, Block *body)
{
    return find_products(c, axes, body, c->s->is_gpu ? find_contraction : find_nested_contraction);
}

int64_t stages_that_fit(const Chooser *c, const Product *product, int64_t depth, int padding)
{
    Context *ctx = c->ctx;
    Expr *index = expr_var(ctx, product->sums.items->sum->var);
    Map seen = {0};
    int64_t bytes = 0;
    EACH (sum, product->sums) {
        for (int side = 0; side < 2; side++) {
            Expr *operand = side ? sum->right : sum->left;
            if (map_add(ctx, &seen, expr_substitute(ctx, operand, sum->sum->var, index)))
                bytes += ((side ? product->block.n : product->block.m) + padding) * depth *
                         type_info[product->panels ? product->operand : operand->type].bytes;
        }
    }
    return bytes ? c->machine->local_bytes / bytes : 1;
}

static void choose_shared_tiles(Chooser *c, Schedule *schedule)
{
    enum { WIDTH = 4, DEPTH = 16 };
    static const char registers[] = "the accumulators take half of the registers";
    Product *product = &schedule->product;
    int workers = choose_workers(c);
    bool is_heavy =
        product->sums.count > 1 || type_info[product->sums.items[0].sum->type].bytes == 8;
    bool is_ample = machine_has(c->s->machine, HAS_AMPLE_REGISTERS);
    int along = (int)smaller_of(workers, 16);
    int rows =
        (int)CHOOSE(c, "tile_m", registers, (is_ample ? 8 : 4) / (is_heavy ? 2 : 1), 8, 4, 2);
    int columns = (int)CHOOSE(c, "tile_n", registers, is_ample && !is_heavy ? 2 : 1, 1, 2);
    product->rows = (Spread){workers / along, rows, 1};
    product->columns = (Spread){along, columns, WIDTH};
    product->block = (Blocking){spread_span(product->rows), spread_span(product->columns)};
    int usual = stages_that_fit(c, product, DEPTH, WIDTH) > 1 ? DEPTH : DEPTH / 2;
    product->block.k = CHOOSE(c, "block_k", "two K-blocks fit in shared memory", usual, 16, 8, 32);
    bool has_room = stages_that_fit(c, product, product->block.k, WIDTH) > 1;
    int64_t stages =
        CHOOSE(c, "stages", "one K-block arrives while another is multiplied", 1 + has_room, 2, 1);
    product->stages = (int)smaller_of(stages, 2);
    product->is_unrolled = is_ample && product->block.k <= 2 * (int64_t)DEPTH;
    schedule->form = FORM_SHARED_TILES;
    schedule->workers = workers;
}

/* Whether the product is a plain sum that both operands run along. */
static bool is_of_dots(Chooser *c, const Contraction *product, Block body)
{
    Var *depth = product->sum->var;
    bool is_plain = false;
    EACH (stmt, body)
        is_plain |= (*stmt)->value == product->sum;
    return has_vectors(c->s) && is_plain &&
           runs_along(c->ctx, product->left, depth, product->row.index) &&
           runs_along(c->ctx, product->right, depth, product->column.index);
}

/* A CPU does well without packing only by taking dot products along memory, the longer the better,
 * or with a row or two. */
static Expr *is_worth_packing(Chooser *c, const Contraction *product, bool has_dots)
{
    Context *ctx = c->ctx;
    Expr *few = expr_int(ctx, FEW);
    if (has_dots)
        few = expr_select(ctx, expr_less(ctx, product->sum->args[2], expr_int(ctx, LONG_DOT)), few,
                          expr_int(ctx, FEW_LONG_DOTS));
    Expr *is_large = c->s->is_gpu || has_dots ? expr_and(ctx, expr_less(ctx, few, product->row.end),
                                                         expr_less(ctx, few, product->column.end))
                                              : expr_less(ctx, expr_int(ctx, 2), product->row.end);
    if (reads_interleaved(ctx, product->right))
        is_large = expr_less(ctx, expr_int(ctx, FEW_PACKED), product->row.end);
    if (product->outer.index)
        return expr_and(ctx, is_large, expr_less(ctx, product->outer.start, product->outer.end));
    return is_large;
}

/* Each register holds the lanes of one dot product, and a tile of them shares its loads. */
static Dots dots_of(Chooser *c, const Contraction *product, Block body, int rows, Style style)
{
    Context *ctx = c->ctx;
    Dots dots = {index_new(ctx, product->row.index->name, product->row.end),
                 index_new(ctx, product->column.index->name, product->column.end)};
    Rewriter rename = {ctx};
    map_put(ctx, &rename.done, expr_var(ctx, product->row.index), expr_var(ctx, dots.row));
    map_put(ctx, &rename.done, expr_var(ctx, product->column.index), expr_var(ctx, dots.column));
    dots.body = with_own_indices(&rename, body);
    int sums = 0;
    EACH (stmt, body)
        sums += (*stmt)->value->reduces;
    dots.column->spread.tiles = sums > 1 || has_wide_values(ctx, body) ? FEW / 2 : FEW;
    dots.row->spread.tiles = rows;
    spread_inside(c->s, dots.body, style);
    offer_prefetching(c, dots.body, dots.column);
    return dots;
}

/* Rows that fill no tile go alone, and get their independent sums by unrolling instead. */
static void choose_dots(Chooser *c, Schedule *schedule)
{
    Product *product = &schedule->product;
    int width = choose_vector_width(c, schedule->body);
    int rows = machine_processor(c->machine)->registers / 8;
    schedule->form = FORM_DOTS;
    product->block = (Blocking){DOTS_BLOCK, DOTS_BLOCK};
    product->dots[0] = dots_of(c, product->sums.items, schedule->body, rows, (Style){1, 1, width});
    product->dots[1] = dots_of(c, product->sums.items, schedule->body, 1, (Style){1, 2, width});
}

static bool choose_packing(Chooser *c, const Contraction *product, Expr *is_large)
{
    Context *ctx = c->ctx;
    Expr *many = expr_int(ctx, MANY);
    bool must_pack = holds_when_tuning(c, expr_and(ctx, expr_less(ctx, many, product->row.end),
                                                   expr_less(ctx, many, product->column.end)));
    if (expr_is_int(is_large, false) ||
        (c->is_nested ? product->outer.index != NULL : !may_assume(c, ASSUME_LARGE)))
        return false;
    if (machine_processor(c->machine)->lacks_sram && !c->is_nested &&
        runs_along(ctx, product->right, product->column.index, product->sum->var))
        return CHOOSE(c, "pack", "local memory is no faster than the cache", 0, 1);
    return CHOOSE(c, "pack", "each packed element is used many times", 1,
                  must_pack || c->is_nested ? -1 : 0);
}

/* The axes that only the left operand follows become one, as a convolution's pixels do, so that a
 * packed operand serves them all and no tile stops at the end of a short row. */
static void merge_rows(Chooser *c, Schedule *schedule, const Contraction *product)
{
    Context *ctx = c->ctx;
    Ranges rows = {0}, axes = {0};
    Expr *count = expr_int(ctx, 1);
    bool has_window = false;
    Exprs loads = expr_find(ctx, product->left, OP_LOAD);
    EACH (load, loads)
        for (int d = 0; d < (*load)->count; d++)
            has_window |= (*load)->args[d]->op != OP_VAR && (*load)->args[d]->indices.count;
    EACH (axis, schedule->axes) {
        if (expr_uses(product->left, axis->index) && !expr_uses(product->right, axis->index)) {
            PUSH(ctx, rows, *axis);
            count = expr_mul(ctx, count, at_least(ctx, axis->end, 0));
        }
    }
    if (rows.count < 2 || !has_window || c->is_nested ||
        is_contiguous_in(ctx, product->left, product->row.index))
        return;
    Range all = range_new(ctx, "pixel", expr_int(ctx, 0), count);
    Rewriter digits = {ctx};
    Expr *rest = expr_var(ctx, all.index);
    for (int i = rows.count - 1; i >= 0; i--) {
        Expr *length = at_least(ctx, rows.items[i].end, 1);
        map_put(ctx, &digits.done, expr_var(ctx, rows.items[i].index),
                i ? expr_binary(ctx, OP_REM, rest, length) : rest);
        rest = expr_binary(ctx, OP_QUOT, rest, length);
    }
    EACH (axis, schedule->axes)
        if (axis->index == product->row.index || !map_get(&digits.done, expr_var(ctx, axis->index)))
            PUSH(ctx, axes, axis->index == product->row.index ? all : *axis);
    schedule->axes = axes;
    schedule->body = block_rewrite(&digits, schedule->body);
}

static bool choose_product_form(Chooser *c, Schedule *schedule)
{
    Block ordered = schedule->body;
    Contractions sums = plain_products(c, schedule->axes, &ordered);
    if (!sums.count || c->machine->local_bytes < (c->s->is_gpu ? 4 : 16) << 10)
        return false;
    bool has_dots = is_of_dots(c, sums.items, schedule->body);
    Expr *is_large = is_worth_packing(c, sums.items, has_dots);
    schedule->product.sums = sums;
    if (!choose_packing(c, sums.items, is_large)) {
        if (has_dots)
            choose_dots(c, schedule);
        return has_dots;
    }
    /* A chain's blocks are large enough, but for its last. */
    if (!c->is_nested)
        assume(c, ASSUME_LARGE, is_large);
    c->is_idle |= holds_when_tuning(c, expr_not(c->ctx, is_large));
    schedule->body = ordered;
    if (c->s->is_gpu)
        shorten_totals(c, sums);
    if (!c->s->is_gpu)
        choose_panels(c, schedule);
    else if (!choose_tensor_cores(c, schedule))
        choose_shared_tiles(c, schedule);
    return true;
}

bool choose_product(Chooser *c, Schedule *schedule)
{
    Block body = schedule->body;
    Contractions sums = plain_products(c, schedule->axes, &body);
    Schedule trial = *schedule;
    if (!sums.count)
        return false;
    merge_rows(c, &trial, sums.items);
    if (!choose_product_form(c, &trial))
        return false;
    *schedule = trial;
    return true;
}
