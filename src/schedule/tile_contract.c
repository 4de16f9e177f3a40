/* The contract tiler, for sums with the structure of a matrix product: which form they take, a
 * CPU's dot products, and a GPU's plain form. tile_panels.c and tile_matrix.c have the others.
 *
 * A GPU's program owns a block of the result. For each stretch of the sum it copies both operands,
 * however they are computed, into locals, and multiplies those through a tile of registers. The
 * rest of the group is the epilogue, applied as the block is stored. */
#include "schedule/long_sum.h"
#include "schedule/overhang.h"

/* With no more rows or columns than FEW, copying the other operand costs more than it saves; with
 * MANY, doing without is not worth timing. Long dot products stay ahead for more rows. */
enum { FEW = 4, MANY = 64, LONG_DOT = 256, FEW_LONG_DOTS = 12, DOTS_BLOCK = 16 };

/* Fills the vector registers with accumulators, less those for a row of one operand and a splat.
 * Of 32 registers, eight rows of three leave the best tile for the edge, if there may be one. */
Spread register_tile(Scheduler *s, const Contraction *product, int width, int *rows)
{
    bool has_32 = machine_processor(s->machine)->registers >= 32;
    int64_t vectors = (has_32 || width == 1 ? 4 : 2) / (type_info[product->left->type].bytes / 4) /
                      (width == 16 && !has_32 ? 2 : 1);
    vectors = vectors < 1 ? 1 : vectors;
    Expr *columns = product->column.end;
    bool is_whole = columns->op == OP_CONST && columns->low % (vectors * width) == 0 &&
                    product->row.end->high % 6 == 0;
    int64_t tiles = vectors == 4 && width > 1 && !is_whole
                        ? CHOOSE(s, "tile_n", 3, 4)
                        : CHOOSE(s, "tile_n", vectors, vectors == 1 ? 2 : 3);
    int64_t most = width == 1 ? 3 : 6 * vectors / tiles;
    *rows = (int)CHOOSE(s, "tile_m", most < 1 ? 1 : smaller_of(most, 16), most > 4 ? 4 : -1);
    return (Spread){1, (int)tiles, width};
}

typedef struct Tiler {
    Scheduler *s;
    LIST(Contraction) products; /* one for each of the body's first statements */
    Range row, column;          /* the axes */
    Expr *row_start, *column_start;
    int64_t block_m, block_n, block_k;
    Spread row_spread, column_spread;
    Stmt *pass;
    bool has_dots;
} Tiler;

Range range_to(Context *ctx, const char *name, Expr *end, Spread spread)
{
    Range range = range_new(ctx, name, expr_int(ctx, 0), end);
    range.index->spread = spread;
    return range;
}

static Expr *element(Context *ctx, Tensor *local, Range first, Range second)
{
    return expr_load(ctx, local,
                     (Expr *[]){expr_var(ctx, first.index), expr_var(ctx, second.index)}, 0);
}

/* The locals of one stretch of the sum. Products that share an operand share its copy. */
typedef struct Stretch {
    Block *body;
    Expr *start;
    Var *depth; /* stands for any product's own index */
    Map copies;
} Stretch;

static const Spread in_order = {1, 1, 1};

/* The whole tile is filled, with zeros past any edge. */
static Tensor *stage_tile(const Tiler *tiler, const Stretch *stretch, Expr *operand, bool is_left)
{
    Scheduler *s = tiler->s;
    Context *ctx = s->ctx;
    Range axis = is_left ? tiler->row : tiler->column;
    Range outer = range_to(ctx, axis.index->name,
                           expr_int(ctx, is_left ? tiler->block_m : tiler->block_n), in_order);
    Range depth = range_to(ctx, stretch->depth->name, expr_int(ctx, tiler->block_k), in_order);
    Tensor *local = local_new(ctx, name_after(ctx, operand, "tile"), operand->type, 2,
                              (int64_t[]){tiler->block_k, outer.end->low}, 4);
    Expr *at =
        expr_add(ctx, is_left ? tiler->row_start : tiler->column_start, expr_var(ctx, outer.index));
    Expr *deep = expr_add(ctx, stretch->start, expr_var(ctx, depth.index));
    Range whole = reduction_range(tiler->products.items[0].sum);
    Expr *value = overhanging_value(ctx, operand, (Overhang){axis, at}, (Overhang){whole, deep});
    value =
        expr_select(ctx, expr_less(ctx, deep, whole.end), value, expr_number(ctx, value->type, 0));
    bool along_depth = is_contiguous_in(ctx, operand, stretch->depth);
    Range ranges[] = {along_depth ? outer : depth, along_depth ? depth : outer};
    Stmt *nest = assign_add(ctx, stretch->body, (Ranges){ranges, 2, 2},
                            element(ctx, local, depth, outer), value);
    deal_nest(s, nest, (Style){tiler->pass->workers, 1, tiler->column_spread.width});
    return local;
}

static Tensor *copy_of(const Tiler *tiler, Stretch *stretch, const Contraction *product,
                       bool is_left)
{
    Context *ctx = tiler->s->ctx;
    Expr *operand = expr_substitute(ctx, is_left ? product->left : product->right,
                                    product->sum->var, expr_var(ctx, stretch->depth));
    Tensor *local = map_get(&stretch->copies, operand);
    if (!local) {
        local = stage_tile(tiler, stretch, operand, is_left);
        map_put(ctx, &stretch->copies, operand, local);
    }
    return local;
}

static void block_ranges(const Tiler *tiler, Range ranges[2])
{
    Context *ctx = tiler->s->ctx;
    ranges[0] =
        range_to(ctx, tiler->row.index->name, expr_int(ctx, tiler->block_m), tiler->row_spread);
    ranges[1] = range_to(ctx, tiler->column.index->name, expr_int(ctx, tiler->block_n),
                         tiler->column_spread);
}

/* The accumulators are in registers, so each product goes straight into them. */
static void multiply(const Tiler *tiler, Stretch *stretch, const Contraction *product,
                     Tensor *totals)
{
    Context *ctx = tiler->s->ctx;
    Range ranges[2];
    block_ranges(tiler, ranges);
    Range depth = range_to(ctx, stretch->depth->name, expr_int(ctx, tiler->block_k), in_order);
    Expr *left = element(ctx, copy_of(tiler, stretch, product, true), depth, ranges[0]);
    Expr *right = element(ctx, copy_of(tiler, stretch, product, false), depth, ranges[1]);
    Expr *total = element(ctx, totals, ranges[0], ranges[1]);
    Expr *value =
        type_is_float(total->type)
            ? expr_ternary(ctx, OP_MAD, left, right, total)
            : expr_add(ctx, total, expr_convert(ctx, total->type, expr_mul(ctx, left, right)));
    Stmt *loop = block_add(ctx, stretch->body, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, depth);
    assign_add(ctx, &loop->body, (Ranges){ranges, 2, 2}, total, value);
}

/* A value for each element of the block, in registers, that starts at zero. */
static Tensor *add_zeros(const Tiler *tiler, const char *name, Type type)
{
    Context *ctx = tiler->s->ctx;
    Tensor *local = local_new(ctx, name, type, 2, (int64_t[]){tiler->block_m, tiler->block_n}, 0);
    Range ranges[2];
    block_ranges(tiler, ranges);
    assign_add(ctx, &tiler->pass->body, (Ranges){ranges, 2, 2},
               element(ctx, local, ranges[0], ranges[1]), expr_number(ctx, type, 0));
    return local;
}

static void end_run(const Tiler *tiler, Block *out, Tensor *totals, Tensor *parts)
{
    Context *ctx = tiler->s->ctx;
    Range ranges[2];
    block_ranges(tiler, ranges);
    Expr *total = element(ctx, totals, ranges[0], ranges[1]);
    move_to_total(ctx, &nest_add(ctx, out, (Ranges){ranges, 2, 2}, (Block){0})->body, total, total,
                  element(ctx, parts, ranges[0], ranges[1]), expr_bool(ctx, false));
}

/* Gives the totals of the products that `body` starts with. */
static Tensor **add_stretches(const Tiler *tiler, Block body)
{
    Context *ctx = tiler->s->ctx;
    const Contraction *products = tiler->products.items;
    int count = tiler->products.count;
    Tensor **totals = NEW_ARRAY(ctx, Tensor *, count);
    Tensor **parts = NEW_ARRAY(ctx, Tensor *, count);
    const Expr *longest = products->sum;
    for (int i = 0; i < count; i++) {
        const Expr *sum = products[i].sum;
        const char *name = body.items[i]->var->name;
        parts[i] = totals[i] = add_zeros(tiler, format_text(ctx, "%ss", name), sum->type);
        if (is_long_sum(sum)) {
            parts[i] = add_zeros(tiler, format_text(ctx, "%s_parts", name), sum->type);
            longest = sum;
        }
    }
    SumLoops loops = add_sum_loops(ctx, &tiler->pass->body, longest, tiler->block_k);
    Stretch stretch = {loops.body, expr_mul(ctx, loops.number, expr_int(ctx, tiler->block_k)),
                       .depth = products->sum->var};
    for (int i = 0; i < count; i++) {
        multiply(tiler, &stretch, &products[i], parts[i]);
        if (parts[i] != totals[i])
            end_run(tiler, loops.after_run, totals[i], parts[i]);
    }
    return totals;
}

/* The epilogue covers the whole block, so that each worker meets its own totals. */
static void add_epilogue(const Tiler *tiler, Tensor **totals, Block body)
{
    Context *ctx = tiler->s->ctx;
    Range ranges[2];
    block_ranges(tiler, ranges);
    Expr *row = expr_add(ctx, tiler->row_start, expr_var(ctx, ranges[0].index));
    Expr *column = expr_add(ctx, tiler->column_start, expr_var(ctx, ranges[1].index));
    for (int i = 0; i < tiler->products.count; i++)
        body.items[i]->value = element(ctx, totals[i], ranges[0], ranges[1]);
    body =
        overhanging_body(ctx, body, (Overhang){tiler->row, row}, (Overhang){tiler->column, column});
    nest_add(ctx, &tiler->pass->body, (Ranges){ranges, 2, 2}, body);
}

static void choose_blocks(Tiler *tiler)
{
    Scheduler *s = tiler->s;
    int workers = choose_workers(s);
    bool is_heavy =
        tiler->products.count > 1 || type_info[tiler->products.items[0].sum->type].bytes == 8;
    int along = (int)smaller_of(workers, 16);
    tiler->row_spread =
        (Spread){workers / along, (int)CHOOSE(s, "tile_m", is_heavy ? 4 : 8, 4, 2), 1};
    tiler->column_spread = (Spread){along, (int)CHOOSE(s, "tile_n", 1, 2), 4};
    tiler->block_m = spread_span(tiler->row_spread);
    tiler->block_n = spread_span(tiler->column_spread);
    tiler->block_k = CHOOSE(s, "block_k", 16, 8, 32);
}

static bool go_together(const Contraction *a, const Contraction *b)
{
    return a->row.index == b->row.index && a->column.index == b->column.index &&
           a->sum->args[2] == b->sum->args[2] && !a->outer.index && !b->outer.index;
}

/* Moves the products to the front of the body. The others must be plain statements. */
static bool find_products(Tiler *tiler, Ranges axes, Block *body)
{
    Context *ctx = tiler->s->ctx;
    Block products = {0};
    Block others = {0};
    Exprs writes = block_accesses(ctx, *body).writes;
    EACH (stmt, *body) {
        Contraction found;
        const Contraction *first = tiler->products.items;
        Expr *value = (*stmt)->value;
        bool is_product = (*stmt)->kind == STMT_LET && !uses_variables(ctx, value) &&
                          (tiler->s->is_gpu ? find_contraction
                                            : find_nested_contraction)(ctx, axes, value, &found) &&
                          !accesses_conflict(&(Accesses){.writes = writes},
                                             &(Accesses){expr_find(ctx, value, OP_LOAD)});
        if (is_product && (!first || go_together(first, &found))) {
            PUSH(ctx, tiler->products, found);
            block_add(ctx, &products, **stmt)->value = found.sum;
        } else {
            block_add(ctx, &others, **stmt);
        }
    }
    if (has_inner_loops(others))
        return false;
    EACH (stmt, others)
        PUSH(ctx, products, *stmt);
    *body = products;
    return tiler->products.count > 0;
}

/* Gives each value of the other axes its own programs, and brings the products up to date. */
void grid_batches(Scheduler *s, Stmt *pass, Contraction *products, int count, Ranges axes,
                  Block *body)
{
    Range own[] = {products->row, products->column};
    EACH (axis, axes)
        if (axis->index != own[0].index && axis->index != own[1].index)
            grid_each(s, pass, *axis, body);
    for (int i = 0; i < count; i++) {
        Contraction before = products[i];
        find_contraction(s->ctx, (Ranges){own, 2, 2}, body->items[i]->value, &products[i]);
        products[i].period = before.period;
        products[i].outer = before.outer;
    }
}

static void add_blocked_pass(Tiler *tiler, Ranges axes, Block body, Expr *when)
{
    Scheduler *s = tiler->s;
    Context *ctx = s->ctx;
    choose_blocks(tiler);
    tiler->pass = pass_add(s, tiler->row_spread.workers * tiler->column_spread.workers);
    pass_only_when(s, tiler->pass, when);
    grid_batches(s, tiler->pass, tiler->products.items, tiler->products.count, axes, &body);
    tiler->column_start =
        grid_tile(s, tiler->pass, tiler->column, expr_int(ctx, tiler->block_n)).start;
    tiler->row_start = grid_tile(s, tiler->pass, tiler->row, expr_int(ctx, tiler->block_m)).start;
    add_epilogue(tiler, add_stretches(tiler, body), body);
}

/* Whether the first product is a plain sum that both operands run along. */
static bool is_of_dots(const Tiler *tiler, Block body)
{
    Context *ctx = tiler->s->ctx;
    const Contraction *product = tiler->products.items;
    Var *depth = product->sum->var;
    bool is_plain = false;
    EACH (stmt, body)
        is_plain |= (*stmt)->value == product->sum;
    return has_vectors(tiler->s) && is_plain &&
           runs_along(ctx, product->left, depth, product->row.index) &&
           runs_along(ctx, product->right, depth, product->column.index);
}

/* A CPU does well without copies only by taking dot products along memory, the longer the better,
 * or with a row or two. */
static Expr *is_worth_copying(const Tiler *tiler)
{
    const Scheduler *s = tiler->s;
    const Contraction *product = tiler->products.items;
    Context *ctx = s->ctx;
    Expr *few = expr_int(ctx, FEW);
    if (tiler->has_dots)
        few = expr_select(ctx, expr_less(ctx, product->sum->args[2], expr_int(ctx, LONG_DOT)), few,
                          expr_int(ctx, FEW_LONG_DOTS));
    Expr *is_large = s->is_gpu || tiler->has_dots
                         ? expr_and(ctx, expr_less(ctx, few, product->row.end),
                                    expr_less(ctx, few, product->column.end))
                         : expr_less(ctx, expr_int(ctx, 2), product->row.end);
    if (product->outer.index)
        return expr_and(ctx, is_large, expr_less(ctx, product->outer.start, product->outer.end));
    return is_large;
}

/* A nest in which each register holds the lanes of one dot product, and a tile shares its loads. */
static void add_dot_tiles(Scheduler *s, Stmt *pass, Range ranges[2], Block body, int rows,
                          Style style)
{
    Context *ctx = s->ctx;
    Range own[2];
    for (int d = 0; d < 2; d++) {
        own[d] = range_new(ctx, ranges[d].index->name, ranges[d].start, ranges[d].end);
        body = substitute_in(ctx, body, ranges[d].index, expr_var(ctx, own[d].index));
    }
    int sums = 0;
    EACH (stmt, body) {
        sums += (*stmt)->value->reduces;
        (*stmt)->value = with_fresh_indices(ctx, (*stmt)->value);
    }
    own[0].index->spread.tiles = sums > 1 || has_wide_values(ctx, body) ? FEW / 2 : FEW;
    own[1].index->spread.tiles = rows;
    spread_inside(s, body, style);
    offer_prefetching(s, body, own[0].index);
    if (range_extent(ctx, own[1])->high > 0)
        nest_add(ctx, &pass->body, (Ranges){own, 2, 2}, body);
}

/* Rows that fill no tile go alone, and get their independent sums by unrolling instead. */
static void add_dots(const Tiler *tiler, Ranges axes, Block body)
{
    Scheduler *s = tiler->s;
    Context *ctx = s->ctx;
    int width = choose_vector_width(s, body);
    int rows = machine_processor(s->machine)->registers / 8;
    Stmt *pass = pass_add(s, 1);
    grid_batches(s, pass, tiler->products.items, 0, axes, &body);
    Range ranges[2];
    ranges[0] = grid_tile(s, pass, tiler->column, expr_int(ctx, DOTS_BLOCK));
    ranges[1] = grid_tile(s, pass, tiler->row, expr_int(ctx, DOTS_BLOCK));
    Expr *end = ranges[1].end;
    Expr *tiles = expr_binary(ctx, OP_FLOORDIV, range_extent(ctx, ranges[1]), expr_int(ctx, rows));
    ranges[1].end = expr_add(ctx, ranges[1].start, expr_mul(ctx, tiles, expr_int(ctx, rows)));
    add_dot_tiles(s, pass, ranges, body, rows, (Style){1, 1, width});
    ranges[1] = (Range){ranges[1].index, ranges[1].end, end};
    add_dot_tiles(s, pass, ranges, body, 1, (Style){1, 2, width});
}

/* The pass for sizes at which copies do not pay. */
static void add_direct_pass(const Tiler *tiler, const Group *group, Ranges axes, Block body)
{
    if (tiler->has_dots)
        add_dots(tiler, axes, body);
    else
        tile_group(tiler->s, group, axes, body);
}

/* Where the sizes leave it open, a second pass serves few rows or columns; only one of the two
 * runs. */
bool tile_contract(Scheduler *s, const Group *group, Ranges axes, Block body)
{
    Context *ctx = s->ctx;
    Tiler tiler = {s};
    Block ordered = body;
    if (!find_products(&tiler, axes, &ordered))
        return false;
    tiler.row = tiler.products.items[0].row;
    tiler.column = tiler.products.items[0].column;
    tiler.has_dots = is_of_dots(&tiler, body);
    Expr *is_large = is_worth_copying(&tiler);
    Expr *many = expr_int(ctx, MANY);
    bool must_pack = holds_when_tuning(s, expr_and(ctx, expr_less(ctx, many, tiler.row.end),
                                                   expr_less(ctx, many, tiler.column.end)));
    if (s->machine->local_bytes < 16 << 10)
        return false;
    if (expr_is_int(is_large, false) || !CHOOSE(s, "pack", 1, must_pack ? -1 : 0)) {
        add_direct_pass(&tiler, group, axes, body);
        return true;
    }
    s->is_idle = holds_when_tuning(s, expr_unary(ctx, OP_NOT, is_large));
    if (!s->is_gpu)
        tile_panels(s, tiler.products.items, tiler.products.count, axes, ordered, is_large);
    else if (!tile_matrix(s, tiler.products.items, tiler.products.count, axes, ordered, is_large))
        add_blocked_pass(&tiler, axes, ordered, is_large);
    s->is_idle = false;
    if (!expr_is_int(is_large, true)) {
        s->is_fallback = true;
        add_direct_pass(&tiler, group, axes, body);
        s->is_fallback = false;
        pass_only_when(s, s->passes.items[s->passes.count - 1], expr_unary(ctx, OP_NOT, is_large));
    }
    return true;
}
