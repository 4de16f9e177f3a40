/* The contract tiler, for sums with the structure of a matrix product.
 *
 * A program owns a block of the result. For each stretch of the sum it copies both operands,
 * however they are computed, into locals, and multiplies those through a tile of registers. The
 * rest of the group is the epilogue, applied as the block is stored. */
#include "schedule/scheduler.h"

/* With no more rows or columns than this, copying the other operand costs more than it saves; with
 * many, doing without is not worth timing. */
enum { FEW = 4, MANY = 64, CACHE_LINE_FLOATS = 16 };

static Expr *product_in(Expr *term)
{
    term = unnamed(term);
    if (term->op == OP_CONVERT && !type_is_float(term->type))
        term = unnamed(term->args[0]);
    return term->op == OP_MUL && term->type != TYPE_BOOL ? term : NULL;
}

bool find_contraction(Context *ctx, Ranges ranges, Expr *sum, Contraction *found)
{
    Expr *product =
        sum->op == OP_REDUCE && sum->detail == REDUCE_SUM ? product_in(sum->args[0]) : NULL;
    if (!product || product->reduces || !is_fixed(ctx, reduction_range(sum)) ||
        sum->args[2]->high <= FEW || !expr_uses(product->args[0], sum->var) ||
        !expr_uses(product->args[1], sum->var))
        return false;
    const Range *own[2] = {NULL, NULL};
    EACH (range, ranges)
        for (int side = 0; side < 2; side++)
            if (expr_uses(product->args[side], range->index) &&
                !expr_uses(product->args[!side], range->index))
                own[side] = range;
    if (!own[0] || !own[1])
        return false;
    int left = own[0] > own[1];
    *found = (Contraction){sum, product->args[left], product->args[!left], *own[left], *own[!left]};
    return true;
}

/* The sum of `left * right` over `range`. Products of small integers are added in 32 bits. */
Expr *contraction_sum(Context *ctx, const Contraction *product, Range range, Expr *left,
                      Expr *right)
{
    const Expr *term = product->sum->args[0];
    int64_t count = smaller_of(range_extent(ctx, range)->high, INT32_MAX);
    bool fits = left->type == TYPE_I32 && count > 0 && term->low > INT32_MIN / count &&
                term->high < INT32_MAX / count;
    Expr *value = expr_convert(ctx, fits ? TYPE_I32 : term->type, expr_mul(ctx, left, right));
    return expr_convert(ctx, term->type,
                        expr_reduce(ctx, REDUCE_SUM, range.index, range.start, range.end, value));
}

/* Fills the vector registers with accumulators, less those for a row of one operand and a splat. */
Spread register_tile(Scheduler *s, Type type, int width, int *rows)
{
    bool has_32 = s->machine->target == TARGET_C &&
                  (s->machine->isa == ISA_AVX512 || s->machine->isa == ISA_NEON);
    int64_t vectors = (has_32 || width == 1 ? 4 : 2) / (type_info[type].bytes / 4) /
                      (width == 16 && !has_32 ? 2 : 1);
    vectors = vectors < 1 ? 1 : vectors;
    int64_t tiles = CHOOSE(s, "tile_n", vectors, vectors == 1 ? 2 : 3);
    int64_t most = width == 1 ? 3 : 6 * vectors / tiles;
    *rows = (int)CHOOSE(s, "tile_m", most < 1 ? 1 : smaller_of(most, 16), most > 4 ? 4 : -1);
    return (Spread){1, (int)tiles, width};
}

typedef struct Tiler {
    Scheduler *s;
    LIST(Contraction) products; /* one for each of the body's first statements */
    Range row, column;          /* the axes */
    Expr *row_start, *column_start;
    Expr *rows, *columns; /* how many of this program's block are real */
    int64_t block_m, block_n, block_k;
    Spread row_spread, column_spread;
    Stmt *pass;
} Tiler;

static Range range_to(Context *ctx, const char *name, Expr *end, Spread spread)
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

const char *name_after(Context *ctx, Expr *operand, const char *suffix)
{
    Exprs loads = expr_find(ctx, operand, OP_LOAD);
    return format_text(
        ctx, "%s_%s", loads.count ? loads.items[loads.count - 1]->tensor->name : "operand", suffix);
}

/* An operand at one place. Only `unsafe`, if not NULL, may be outside its range. */
static Expr *operand_at(Context *ctx, Expr *operand, Vars unsafe, Var *outer, Expr *at, Var *inner,
                        Expr *depth)
{
    operand = with_checked_loads(ctx, operand, unsafe);
    return expr_substitute(ctx, expr_substitute(ctx, operand, outer, at), inner, depth);
}

/* The locals of one stretch of the sum. Products that share an operand share its copy. */
typedef struct Stretch {
    Block *body;
    Expr *start, *length;
    Var *depth; /* stands for any product's own index */
    Map copies;
} Stretch;

static Expr *rounded_up(Context *ctx, Expr *count, int64_t step)
{
    return expr_mul(ctx, expr_ceil_div(ctx, count, expr_int(ctx, step)), expr_int(ctx, step));
}

static const Spread in_order = {1, 1, 1};

/* Rows past the edge repeat the last one, so that every register tile is whole. */
static Tensor *pack_rows(const Tiler *tiler, const Stretch *stretch, Expr *operand)
{
    Context *ctx = tiler->s->ctx;
    Tensor *local = local_new(ctx, name_after(ctx, operand, "block"), operand->type, 2,
                              (int64_t[]){tiler->block_m, tiler->block_k}, CACHE_LINE_FLOATS);
    Range ranges[] = {range_to(ctx, tiler->row.index->name,
                               rounded_up(ctx, tiler->rows, tiler->row_spread.tiles), in_order),
                      range_to(ctx, stretch->depth->name, stretch->length, in_order)};
    Expr *row = expr_binary(ctx, OP_MIN, expr_var(ctx, ranges[0].index),
                            expr_sub(ctx, tiler->rows, expr_int(ctx, 1)));
    Expr *value =
        operand_at(ctx, operand, (Vars){0}, tiler->row.index, expr_add(ctx, tiler->row_start, row),
                   stretch->depth, expr_add(ctx, stretch->start, expr_var(ctx, ranges[1].index)));
    assign_add(ctx, stretch->body, (Ranges){ranges, 2, 2},
               element(ctx, local, ranges[0], ranges[1]), value);
    ranges[1].index->spread = (Spread){1, 2, tiler->column_spread.width};
    return local;
}

bool is_contiguous_in(Context *ctx, Expr *operand, Var *index)
{
    Exprs loads = expr_find(ctx, operand, OP_LOAD);
    EACH (load, loads)
        if (is_contiguous(ctx, *load, index))
            return true;
    return false;
}

static Range panel_range(const Tiler *tiler)
{
    Context *ctx = tiler->s->ctx;
    return range_to(
        ctx, "panel",
        expr_ceil_div(ctx, tiler->columns, expr_int(ctx, spread_span(tiler->column_spread))),
        in_order);
}

/* A panel is as wide as the register tile, and one run of memory. They are all filled at once, in
 * the operand's own order, unless `only` names one. */
static Tensor *pack_panels(const Tiler *tiler, const Stretch *stretch, Expr *operand, Var *only)
{
    Context *ctx = tiler->s->ctx;
    int64_t span = spread_span(tiler->column_spread);
    Tensor *local =
        local_new(ctx, name_after(ctx, operand, only ? "panel" : "panels"), operand->type, 3,
                  (int64_t[]){only ? 1 : tiler->block_n / span, tiler->block_k + 1, span}, 0);
    Range panel = panel_range(tiler);
    Range depth = range_to(ctx, stretch->depth->name, stretch->length, in_order);
    Range lane =
        range_to(ctx, tiler->column.index->name, expr_int(ctx, span), tiler->column_spread);
    Expr *number = expr_var(ctx, only ? only : panel.index);
    Expr *place[] = {only ? expr_int(ctx, 0) : number, expr_var(ctx, depth.index),
                     expr_var(ctx, lane.index)};
    Expr *column = expr_add(ctx, tiler->column_start,
                            expr_add(ctx, expr_mul(ctx, number, lane.end), place[2]));
    Expr *value =
        operand_at(ctx, operand, (Vars){(Var *[]){tiler->column.index}, 1, 1}, tiler->column.index,
                   column, stretch->depth, expr_add(ctx, stretch->start, place[1]));
    Ranges ranges = {(Range[]){depth, panel, lane}, 3, 3};
    if (only) {
        depth.index->spread.tiles = tiler->column_spread.width;
        lane.index->spread.tiles = 1;
        ranges.items[--ranges.count - 1] = lane;
    }
    assign_add(ctx, stretch->body, ranges, expr_load(ctx, local, place, 0), value);
    return local;
}

/* On a GPU the whole tile is filled, with zeros past any edge. */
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
    Expr *value = operand_at(ctx, operand, (Vars){(Var *[]){axis.index, stretch->depth}, 2, 2},
                             axis.index, at, stretch->depth, deep);
    value = expr_select(ctx, expr_less(ctx, deep, tiler->products.items[0].sum->args[2]), value,
                        expr_number(ctx, value->type, 0));
    bool along_depth = is_contiguous_in(ctx, operand, stretch->depth);
    Range ranges[] = {along_depth ? outer : depth, along_depth ? depth : outer};
    Stmt *nest = assign_add(ctx, stretch->body, (Ranges){ranges, 2, 2},
                            element(ctx, local, depth, outer), value);
    deal_nest(s, nest, (Style){tiler->pass->workers, 1, tiler->column_spread.width});
    return local;
}

static Expr *operand_of(Context *ctx, const Stretch *stretch, const Contraction *product,
                        bool is_left)
{
    return expr_substitute(ctx, is_left ? product->left : product->right, product->sum->var,
                           expr_var(ctx, stretch->depth));
}

static Tensor *copy_of(const Tiler *tiler, Stretch *stretch, const Contraction *product,
                       bool is_left)
{
    Context *ctx = tiler->s->ctx;
    Expr *operand = operand_of(ctx, stretch, product, is_left);
    Tensor *local = map_get(&stretch->copies, operand);
    if (!local) {
        local = tiler->s->is_gpu ? stage_tile(tiler, stretch, operand, is_left)
                : is_left        ? pack_rows(tiler, stretch, operand)
                                 : pack_panels(tiler, stretch, operand, NULL);
        map_put(ctx, &stretch->copies, operand, local);
    }
    return local;
}

/* The part of the block that is multiplied: whole register tiles. */
static void block_ranges(const Tiler *tiler, Range ranges[2])
{
    Context *ctx = tiler->s->ctx;
    bool is_whole = tiler->s->is_gpu;
    Expr *rows = is_whole ? expr_int(ctx, tiler->block_m)
                          : rounded_up(ctx, tiler->rows, tiler->row_spread.tiles);
    Expr *columns = is_whole ? expr_int(ctx, tiler->block_n)
                             : rounded_up(ctx, tiler->columns, spread_span(tiler->column_spread));
    ranges[0] =
        range_to(ctx, tiler->row.index->name, rows, is_whole ? tiler->row_spread : in_order);
    ranges[1] = range_to(ctx, tiler->column.index->name, columns, tiler->column_spread);
}

/* An operand that must be transposed is packed a panel at a time, straight into the first cache. */
static void multiply_on_cpu(const Tiler *tiler, Stretch *stretch, const Contraction *product,
                            Tensor *totals)
{
    Context *ctx = tiler->s->ctx;
    Tensor *left = copy_of(tiler, stretch, product, true);
    Expr *operand = operand_of(ctx, stretch, product, false);
    bool transposes = is_contiguous_in(ctx, operand, stretch->depth);
    Tensor *right = transposes ? NULL : copy_of(tiler, stretch, product, false);
    Range panel = panel_range(tiler);
    Stmt *loop = block_add(ctx, stretch->body, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, panel);
    if (transposes)
        right = pack_panels(
            tiler, &(Stretch){&loop->body, stretch->start, stretch->length, stretch->depth},
            operand, panel.index);

    Expr *span = expr_int(ctx, spread_span(tiler->column_spread));
    Range ranges[] = {range_to(ctx, tiler->row.index->name,
                               rounded_up(ctx, tiler->rows, tiler->row_spread.tiles),
                               tiler->row_spread),
                      range_to(ctx, tiler->column.index->name, span, tiler->column_spread)};
    Range depth = range_to(ctx, stretch->depth->name, stretch->length, in_order);
    Expr *number = expr_var(ctx, panel.index);
    Expr *place[] = {transposes ? expr_int(ctx, 0) : number, expr_var(ctx, depth.index),
                     expr_var(ctx, ranges[1].index)};
    Expr *sum = contraction_sum(ctx, product, depth, element(ctx, left, ranges[0], depth),
                                expr_load(ctx, right, place, 0));
    Expr *column = expr_add(ctx, expr_mul(ctx, number, span), place[2]);
    Expr *total = expr_load(ctx, totals, (Expr *[]){expr_var(ctx, ranges[0].index), column}, 0);
    assign_add(ctx, &loop->body, (Ranges){ranges, 2, 2}, total, expr_add(ctx, total, sum));
}

/* The totals are in registers, so each product goes straight into them. */
static void multiply_on_gpu(const Tiler *tiler, Stretch *stretch, const Contraction *product,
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

static void add_stretches(const Tiler *tiler, Tensor **totals)
{
    Context *ctx = tiler->s->ctx;
    const Expr *sum = tiler->products.items[0].sum;
    Expr *depth = expr_binary(ctx, OP_MAX, sum->args[2], expr_int(ctx, 0));
    Expr *step = expr_int(ctx, tiler->block_k);
    Stmt *loop = block_add(ctx, &tiler->pass->body, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges,
         range_to(ctx, format_text(ctx, "%s_tile", sum->var->name), expr_ceil_div(ctx, depth, step),
                  in_order));
    Stretch stretch = {&loop->body, expr_mul(ctx, expr_var(ctx, loop->ranges.items[0].index), step),
                       .depth = sum->var};
    stretch.length = expr_binary(ctx, OP_MIN, expr_sub(ctx, depth, stretch.start), step);
    for (int i = 0; i < tiler->products.count; i++) {
        const Contraction *product = &tiler->products.items[i];
        if (tiler->s->is_gpu)
            multiply_on_gpu(tiler, &stretch, product, totals[i]);
        else
            multiply_on_cpu(tiler, &stretch, product, totals[i]);
    }
}

/* A GPU's epilogue covers the whole block, so that each worker meets its own totals. */
static void add_epilogue(const Tiler *tiler, Tensor **totals, Block body)
{
    Context *ctx = tiler->s->ctx;
    Range ranges[2];
    block_ranges(tiler, ranges);
    Expr *row = expr_add(ctx, tiler->row_start, expr_var(ctx, ranges[0].index));
    Expr *column = expr_add(ctx, tiler->column_start, expr_var(ctx, ranges[1].index));
    for (int i = 0; i < tiler->products.count; i++)
        body.items[i]->value = element(ctx, totals[i], ranges[0], ranges[1]);
    if (tiler->s->is_gpu) {
        body = within_edges(ctx, body, tiler->row, tiler->column);
    } else {
        ranges[0].end = tiler->rows;
        ranges[1].end = tiler->columns;
        ranges[1].index->spread.tiles = 2;
    }
    body = substitute_in(ctx, substitute_in(ctx, body, tiler->row.index, row), tiler->column.index,
                         column);
    nest_add(ctx, &tiler->pass->body, (Ranges){ranges, 2, 2}, body);
}

/* The left block should take half of the second cache, and a panel half of the first. The defaults
 * suit the smallest caches now common; a device's own sizes are offered to the tuner. */
static void choose_cpu_blocks(Tiler *tiler, Block body)
{
    Scheduler *s = tiler->s;
    Type type = tiler->products.items[0].left->type;
    tiler->row_spread = in_order;
    tiler->column_spread =
        register_tile(s, type, choose_vector_width(s, body), &tiler->row_spread.tiles);
    int64_t span = spread_span(tiler->column_spread);
    int64_t bytes = type_info[type].bytes;
    const int64_t *caches = s->machine->cache_bytes;
    bool is_cramped = s->machine->local_bytes < 4 << 20;
    int64_t by_cache = caches[0] ? smaller_of(caches[0] / 2 / (span * bytes), 256) : -1;
    tiler->block_k = is_cramped ? CHOOSE(s, "block_k", 128, 256, 32)
                                : CHOOSE(s, "block_k", 256, 128, by_cache < 32 ? -1 : by_cache);
    by_cache = caches[1] ? smaller_of(caches[1] / 2 / (tiler->block_k * bytes), 1024) : -1;
    int64_t rows = is_cramped ? CHOOSE(s, "block_m", 192, 96, 48, 24)
                              : CHOOSE(s, "block_m", 264, 132, 528, by_cache < 24 ? -1 : by_cache);
    int64_t columns =
        is_cramped ? CHOOSE(s, "block_n", 256, 128, 64) : CHOOSE(s, "block_n", 512, 256, 1024);
    tiler->block_m = round_up(smaller_of(rows, tiler->row.end->high), tiler->row_spread.tiles);
    tiler->block_n = round_up(smaller_of(columns, tiler->column.end->high), span);
    tiler->block_k = smaller_of(tiler->block_k, tiler->products.items[0].sum->args[2]->high);
}

static void choose_gpu_blocks(Tiler *tiler)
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
        bool is_product = (*stmt)->kind == STMT_LET && !uses_variables(ctx, (*stmt)->value) &&
                          find_contraction(ctx, axes, (*stmt)->value, &found) &&
                          !accesses_conflict(&(Accesses){.writes = writes},
                                             &(Accesses){expr_find(ctx, found.sum, OP_LOAD)});
        if (is_product && (!first || (first->row.index == found.row.index &&
                                      first->column.index == found.column.index &&
                                      first->sum->args[2] == found.sum->args[2]))) {
            PUSH(ctx, tiler->products, found);
            block_add(ctx, &products, **stmt);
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

static void add_blocked_pass(Tiler *tiler, Ranges axes, Block body, Expr *when)
{
    Scheduler *s = tiler->s;
    Context *ctx = s->ctx;
    if (s->is_gpu)
        choose_gpu_blocks(tiler);
    else
        choose_cpu_blocks(tiler, body);
    tiler->pass = pass_add(s, tiler->row_spread.workers * tiler->column_spread.workers);
    pass_only_when(s, tiler->pass, when);
    EACH (axis, axes)
        if (axis->index != tiler->row.index && axis->index != tiler->column.index)
            grid_each(s, tiler->pass, *axis, &body);
    Range columns = grid_tile(s, tiler->pass, tiler->column, expr_int(ctx, tiler->block_n));
    Range rows = grid_tile(s, tiler->pass, tiler->row, expr_int(ctx, tiler->block_m));
    tiler->row_start = rows.start;
    tiler->column_start = columns.start;
    tiler->rows = range_extent(ctx, rows);
    tiler->columns = range_extent(ctx, columns);

    Tensor **totals = NEW_ARRAY(ctx, Tensor *, tiler->products.count);
    for (int i = 0; i < tiler->products.count; i++) {
        Contraction *product = &tiler->products.items[i];
        find_contraction(ctx, (Ranges){(Range[]){tiler->row, tiler->column}, 2, 2},
                         body.items[i]->value, product);
        totals[i] = local_new(ctx, format_text(ctx, "%ss", body.items[i]->var->name),
                              product->sum->type, 2, (int64_t[]){tiler->block_m, tiler->block_n},
                              s->is_gpu ? 0 : CACHE_LINE_FLOATS);
        Range ranges[2];
        block_ranges(tiler, ranges);
        assign_add(ctx, &tiler->pass->body, (Ranges){ranges, 2, 2},
                   element(ctx, totals[i], ranges[0], ranges[1]),
                   expr_number(ctx, product->sum->type, 0));
    }
    add_stretches(tiler, totals);
    add_epilogue(tiler, totals, body);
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
    Expr *few = expr_int(ctx, FEW);
    Expr *is_large =
        expr_and(ctx, expr_less(ctx, few, tiler.row.end), expr_less(ctx, few, tiler.column.end));
    Expr *many = expr_int(ctx, MANY);
    bool must_pack = holds_when_tuning(s, expr_and(ctx, expr_less(ctx, many, tiler.row.end),
                                                   expr_less(ctx, many, tiler.column.end)));
    if (expr_is_int(is_large, false) || s->machine->local_bytes < 16 << 10 ||
        !CHOOSE(s, "pack", 1, must_pack ? -1 : 0))
        return false;
    s->is_idle = holds_when_tuning(s, expr_unary(ctx, OP_NOT, is_large));
    if (!tile_matrix(s, tiler.products.items, tiler.products.count, axes, ordered, is_large))
        add_blocked_pass(&tiler, axes, ordered, is_large);
    s->is_idle = false;
    if (!expr_is_int(is_large, true)) {
        s->is_fallback = true;
        tile_group(s, group, axes, body);
        s->is_fallback = false;
        pass_only_when(s, s->passes.items[s->passes.count - 1], expr_unary(ctx, OP_NOT, is_large));
    }
    return true;
}
