/* The contract tiler on a CPU.
 *
 * A program owns a block of the result. For each stretch of the sum it copies the right operand,
 * however that is computed, a panel at a time, and takes all the block's rows past the panel
 * through a tile of registers. Meanwhile it prefetches the next panel. The rest of the group is the
 * epilogue, applied to each tile as its last stretch ends. */
#include "schedule/scheduler.h"

/* A right operand of up to CACHED_ELEMENTS is not prefetched. */
enum { LINE_BYTES = 64, LINE_FLOATS = 16, CACHED_ELEMENTS = 1 << 16 };

/* A few rows are bound by reading the right operand, so their blocks follow its long rows, and they
 * prefetch several of their small panels ahead. Such short stretches would round a long sum badly.
 */
enum { THIN_ROWS = 32, THIN_COLUMNS = 1024, THIN_DEPTH = 16, THIN_LEAD = 4, THIN_SUM = 1 << 15 };

/* A part of a range, as a program or one turn of a loop has it. */
typedef struct Span {
    Expr *start, *length;
} Span;

/* How a range is cut: into `count` parts of `length`, but for the last. */
typedef struct Cut {
    Expr *count, *length;
} Cut;

typedef struct Tiler {
    Scheduler *s;
    const Contraction *products;
    int count;
    Var *row, *column, *depth; /* the last stands for any product's own index */
    int tile_m;
    Spread lanes; /* of a tile's columns; a panel is as wide */
    Cut m, n, k;
    int64_t most_tiles;
    Expr *is_thin;
    Expr *is_large;                 /* whether the right operand is worth prefetching */
    Expr *tile;                     /* its number in the block */
    Span rows, columns, stretch;    /* of the program, and of the present turn */
    Span panel;                     /* of the columns */
    Expr *is_first, *is_last;       /* stretch */
    Expr *next_column, *next_depth; /* where the next panel starts */
    Map copies;                     /* operand -> the load of its copy, in the three indices */
} Tiler;

static const Spread in_order = {1, 1, 1};

static Expr *at_most(Context *ctx, Expr *a, Expr *b)
{
    return expr_binary(ctx, OP_MIN, a, b);
}

static Expr *at_least(Context *ctx, Expr *a, int64_t least)
{
    return expr_binary(ctx, OP_MAX, a, expr_int(ctx, least));
}

/* Of a product in which one constant is a multiple of `divisor`. */
static Expr *divided(Context *ctx, Expr *term, int64_t divisor)
{
    if (divisor == 1)
        return term;
    if (term->op == OP_CONST)
        return expr_int(ctx, term->low / divisor);
    int side = !index_is_multiple(ctx, term->args[0], divisor);
    return expr_mul(ctx, divided(ctx, term->args[side], divisor), term->args[!side]);
}

/* Gives a value a name, for the reader. */
static Expr *let(Context *ctx, Block *block, const char *name, Expr *value)
{
    if (value->count == 0)
        return value;
    VarKind kind = !value->is_index ? VAR_LOCAL : value->indices.count ? VAR_INDEX : VAR_SIZE;
    Var *var = var_new(ctx, kind, name, value->type);
    var->low = value->low;
    var->high = value->high;
    block_add(ctx, block, (Stmt){STMT_LET, .var = var, .value = value});
    return expr_var(ctx, var);
}

/* Gives the index of a new loop, whose body `block` becomes. */
static Expr *enter_loop(Context *ctx, Block **block, const char *name, Expr *count)
{
    if (expr_is_int(count, 1))
        return expr_int(ctx, 0);
    Stmt *loop = block_add(ctx, *block, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, range_to(ctx, name, count, in_order));
    *block = &loop->body;
    return expr_var(ctx, loop->ranges.items[0].index);
}

/* Part `number` of a span. Its length is called `name`. */
static Span part_of(Context *ctx, Block *block, const char *name, Span whole, Expr *number,
                    Expr *length)
{
    Expr *before = expr_mul(ctx, number, length);
    if (length->op != OP_CONST || length->low < 1 ||
        !index_is_multiple(ctx, whole.length, length->low))
        length = at_most(ctx, expr_sub(ctx, whole.length, before), length);
    return (Span){expr_add(ctx, whole.start, before), let(ctx, block, name, length)};
}

static Expr *placed(Context *ctx, Expr *expr, Var *first, Expr *at, Var *second, Expr *then)
{
    return expr_substitute(ctx, expr_substitute(ctx, expr, first, at), second, then);
}

static Expr *operand_of(const Tiler *tiler, int number, bool is_left)
{
    Context *ctx = tiler->s->ctx;
    const Contraction *product = &tiler->products[number];
    return expr_substitute(ctx, is_left ? product->left : product->right, product->sum->var,
                           expr_var(ctx, tiler->depth));
}

/* Takes the multiples of a constant divisor out of a quotient or a remainder. */
static Expr *carry_digits(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    if ((expr->op != OP_QUOT && expr->op != OP_REM) || !expr->is_index ||
        expr->args[1]->op != OP_CONST)
        return expr;
    Expr *divisor = expr->args[1];
    Expr *rest = expr_int(ctx, 0);
    Expr *carried = rest;
    Exprs terms = index_terms(ctx, expr->args[0]);
    EACH (term, terms) {
        if (index_is_multiple(ctx, *term, divisor->low))
            carried = expr_add(ctx, carried, divided(ctx, *term, divisor->low));
        else
            rest = expr_add(ctx, rest, *term);
    }
    if (rest->low < 0)
        return expr;
    rest = expr_binary(ctx, expr->op, rest, divisor);
    return expr->op == OP_REM ? rest : expr_add(ctx, carried, rest);
}

/* An operand at `at` along its axis, and `deep` into the stretch. */
static Expr *operand_at(const Tiler *tiler, Expr *operand, Var *axis, Expr *at, Expr *deep)
{
    Context *ctx = tiler->s->ctx;
    operand =
        placed(ctx, operand, axis, at, tiler->depth, expr_add(ctx, tiler->stretch.start, deep));
    return axis == tiler->column ? rewrite(&(Rewriter){ctx, carry_digits}, operand) : operand;
}

static bool runs_along_depth(const Tiler *tiler, Expr *operand, Var *axis)
{
    Context *ctx = tiler->s->ctx;
    return is_contiguous_in(ctx, operand, tiler->depth) && !is_contiguous_in(ctx, operand, axis);
}

/* The left operand is read a scalar at a time, so it needs no copy if its rows are ready as they
 * lie. */
static bool is_ready(const Tiler *tiler, Expr *left)
{
    left = unnamed(left);
    return left->op == OP_LOAD && left->stored == left->type && !left->detail &&
           is_contiguous(tiler->s->ctx, left, tiler->depth);
}

/* Gives the operand at the block's `row` and the stretch's `depth`. A copy keeps its own order. */
static Expr *copy_rows(const Tiler *tiler, Block *block, Expr *operand)
{
    Context *ctx = tiler->s->ctx;
    Expr *row = expr_var(ctx, tiler->row);
    Expr *depth = expr_var(ctx, tiler->depth);
    Expr *source =
        operand_at(tiler, operand, tiler->row, expr_add(ctx, tiler->rows.start, row), depth);
    if (is_ready(tiler, operand))
        return source;
    int turn =
        !is_contiguous_in(ctx, operand, tiler->depth) && is_contiguous_in(ctx, operand, tiler->row);
    Range ranges[2];
    int64_t dims[2];
    Expr *place[2];
    ranges[turn] = range_to(ctx, tiler->row->name, tiler->rows.length, in_order);
    ranges[!turn] = range_to(ctx, tiler->depth->name, tiler->stretch.length, in_order);
    ranges[1].index->spread = (Spread){1, 2, tiler->lanes.width};
    dims[turn] = tiler->m.length->high;
    dims[!turn] = tiler->k.length->high;
    place[turn] = row;
    place[!turn] = depth;
    Tensor *local =
        local_new(ctx, name_after(ctx, operand, "block"), operand->type, 2, dims, LINE_FLOATS);
    local->is_padded = true;
    Expr *copy = expr_load(ctx, local, place, 0);
    Expr *i = expr_var(ctx, ranges[turn].index);
    Expr *k = expr_var(ctx, ranges[!turn].index);
    assign_add(ctx, block, (Ranges){ranges, 2, 2},
               placed(ctx, copy, tiler->row, i, tiler->depth, k),
               placed(ctx, source, tiler->row, i, tiler->depth, k));
    return copy;
}

/* Gives the operand at the panel's `column` and the stretch's `depth`. The last vector is stored
 * whole, so that the tile needs no masks. */
static Expr *copy_panel(const Tiler *tiler, Block *block, Expr *operand)
{
    Context *ctx = tiler->s->ctx;
    Tensor *local = local_new(ctx, name_after(ctx, operand, "panel"), operand->type, 2,
                              (int64_t[]){tiler->k.length->high, spread_span(tiler->lanes)}, 0);
    local->is_padded = true;
    Expr *period = expr_int(ctx, tiler->products->period);
    Range column = range_to(ctx, tiler->column->name, tiler->panel.length, tiler->lanes);
    Range phase = range_to(ctx, "phase", period, in_order);
    Range depth = range_to(ctx, tiler->depth->name,
                           divided(ctx, tiler->stretch.length, period->low), in_order);
    if (runs_along_depth(tiler, operand, tiler->column)) {
        column.index->spread.tiles = 1;
        if (can_transpose(tiler->s->machine, operand->type) && period->low == 1)
            depth.index->spread.tiles = tiler->lanes.width;
    }
    Expr *j = expr_var(ctx, column.index);
    Expr *k = expr_add(ctx, expr_mul(ctx, expr_var(ctx, depth.index), period),
                       period->low > 1 ? expr_var(ctx, phase.index) : phase.start);
    Ranges ranges = {(Range[]){column, period->low > 1 ? phase : depth, depth},
                     2 + (period->low > 1), 3};
    assign_add(ctx, block, ranges, expr_load(ctx, local, (Expr *[]){k, j}, 0),
               operand_at(tiler, operand, tiler->column, expr_add(ctx, tiler->panel.start, j), k));
    return expr_load(ctx, local,
                     (Expr *[]){expr_var(ctx, tiler->depth), expr_var(ctx, tiler->column)}, 0);
}

/* Products that share an operand share its copy. */
static void copy_operands(Tiler *tiler, Block *block, bool is_left)
{
    for (int i = 0; i < tiler->count; i++) {
        Expr *operand = operand_of(tiler, i, is_left);
        if (!map_get(&tiler->copies, operand))
            map_put(tiler->s->ctx, &tiler->copies, operand,
                    (is_left ? copy_rows : copy_panel)(tiler, block, operand));
    }
}

/* After a stretch's last panel comes the next stretch, and after the last of those, the next
 * program. */
static void find_next_panel(Tiler *tiler, Block *block)
{
    Context *ctx = tiler->s->ctx;
    int64_t span = spread_span(tiler->lanes);
    Expr *column = expr_add(
        ctx, tiler->panel.start,
        expr_select(ctx, tiler->is_thin, expr_int(ctx, THIN_LEAD * span), expr_int(ctx, span)));
    Expr *has_more =
        let(ctx, block, "has_more",
            expr_less(ctx, column, expr_add(ctx, tiler->columns.start, tiler->columns.length)));
    Expr *later = expr_select(ctx, tiler->is_last, expr_int(ctx, 0),
                              expr_add(ctx, tiler->stretch.start, tiler->stretch.length));
    tiler->next_depth = let(ctx, block, format_text(ctx, "next_%s", tiler->depth->name),
                            expr_select(ctx, has_more, tiler->stretch.start, later));
    tiler->next_column = let(ctx, block, format_text(ctx, "next_%s", tiler->column->name),
                             expr_select(ctx, expr_binary(ctx, OP_OR, has_more, tiler->is_last),
                                         column, expr_sub(ctx, column, tiler->columns.length)));
}

/* Whether a load moves with both indices, and along memory with one. */
static bool is_stream(const Tiler *tiler, Expr *load)
{
    Context *ctx = tiler->s->ctx;
    const Expr *down = load_step(ctx, load, tiler->depth);
    const Expr *along = load_step(ctx, load, tiler->column);
    return down && along && !expr_is_int(down, 0) && !expr_is_int(along, 0) &&
           (expr_is_int(down, 1) || expr_is_int(along, 1)) &&
           expr_find(ctx, load, OP_LOAD).count == 1;
}

/* Adds the hints for the step that has `done` before it, among those of all the panel's tiles.
 * They walk evenly through the next panel's runs of memory; a burst would stall the tile's loads.
 */
static void add_hints(const Tiler *tiler, Block *block, Expr *load, Expr *done, Exprs *hints)
{
    enum { FRACTION_BITS = 16 };
    Context *ctx = tiler->s->ctx;
    int64_t span = spread_span(tiler->lanes);
    int64_t line = smaller_of(LINE_BYTES / type_info[load->stored].bytes, span);
    bool is_turned = !is_contiguous(ctx, load, tiler->column);
    Expr *tiles =
        expr_ceil_div(ctx, at_least(ctx, tiler->m.length, 1), expr_int(ctx, tiler->tile_m));
    Expr *whole = expr_int(ctx, 1 << FRACTION_BITS);
    Expr *speed =
        let(ctx, block, "speed",
            at_most(ctx, expr_ceil_div(ctx, expr_int(ctx, span), tiles), expr_int(ctx, line)));
    Expr *pace = is_turned ? expr_binary(ctx, OP_QUOT, expr_mul(ctx, speed, whole),
                                         at_least(ctx, tiler->k.length, 1))
                           : expr_binary(ctx, OP_QUOT, whole, tiles);
    Expr *run = expr_binary(ctx, OP_SHR, expr_mul(ctx, done, let(ctx, block, "pace", pace)),
                            expr_int(ctx, FRACTION_BITS));
    Expr *ahead = placed(
        ctx, load, tiler->column, expr_add(ctx, tiler->next_column, expr_var(ctx, tiler->column)),
        tiler->depth, expr_add(ctx, tiler->next_depth, expr_var(ctx, tiler->depth)));
    if (is_turned) {
        Expr *gap = let(ctx, block, "gap",
                        expr_sub(ctx, load_step(ctx, load, tiler->column), tiler->k.length));
        PUSH(ctx, *hints,
             placed(ctx, ahead, tiler->column, expr_int(ctx, 0), tiler->depth,
                    expr_add(ctx, expr_mul(ctx, done, speed), expr_mul(ctx, run, gap))));
    }
    for (int64_t at = 0; !is_turned && at < span; at += line)
        PUSH(ctx, *hints,
             placed(ctx, ahead, tiler->column, expr_int(ctx, smaller_of(at + line, span) - 1),
                    tiler->depth, run));
}

static void store_if(Context *ctx, Block *block, Expr *condition, Stmt store)
{
    if (!expr_is_int(condition, false))
        block_add(ctx, &block_add(ctx, block, (Stmt){STMT_IF, .value = condition})->body, store);
}

/* Adds one stretch of a product to `total`, a load in the tile's row and column. Rows past the edge
 * repeat the last one, so that every tile has all its rows. */
static void multiply(const Tiler *tiler, Block *block, int number, Expr *total, Range columns,
                     Range depth)
{
    Context *ctx = tiler->s->ctx;
    Range rows = range_to(ctx, tiler->row->name, expr_int(ctx, tiler->tile_m),
                          (Spread){1, tiler->tile_m, 1});
    Expr *i = expr_var(ctx, rows.index);
    Expr *j = expr_var(ctx, columns.index);
    Expr *k = expr_var(ctx, depth.index);
    Expr *row = expr_add(ctx, expr_mul(ctx, tiler->tile, rows.end), i);
    if (!index_is_multiple(ctx, tiler->rows.length, tiler->tile_m))
        row = at_most(ctx, row, expr_sub(ctx, tiler->rows.length, expr_int(ctx, 1)));
    Expr *left = map_get(&tiler->copies, operand_of(tiler, number, true));
    Expr *right = map_get(&tiler->copies, operand_of(tiler, number, false));
    Block body = {0};
    Expr *part = let(ctx, &body, "part",
                     contraction_sum(ctx, &tiler->products[number], depth,
                                     placed(ctx, left, tiler->row, row, tiler->depth, k),
                                     placed(ctx, right, tiler->column, j, tiler->depth, k)));
    Stmt store = {STMT_ASSIGN, .target = placed(ctx, total, tiler->row, i, tiler->column, j),
                  .value = part};
    store_if(ctx, &body, tiler->is_first, store);
    store.mode = STORE_ADD;
    store_if(ctx, &body, let(ctx, block, "is_later", expr_unary(ctx, OP_NOT, tiler->is_first)),
             store);
    nest_add(ctx, block, (Ranges){(Range[]){rows, columns}, 2, 2}, body);
}

/* Hints slow a tile down, so only the whole panels of a large operand get them. */
static void multiply_panel(const Tiler *tiler, Block *block, int number, Expr *total)
{
    Context *ctx = tiler->s->ctx;
    Expr *zero = expr_int(ctx, 0);
    Range depth = range_to(ctx, tiler->depth->name, tiler->stretch.length, in_order);
    Expr *done =
        expr_add(ctx, expr_mul(ctx, tiler->tile, tiler->k.length), expr_var(ctx, depth.index));
    Exprs loads = expr_find(ctx, operand_of(tiler, number, false), OP_LOAD);
    EACH (load, loads)
        if (!expr_is_int(tiler->is_large, false) && is_stream(tiler, *load))
            add_hints(tiler, block, *load, done, &depth.index->ahead);
    Expr *start = zero;
    if (depth.index->ahead.count) {
        Expr *span = expr_int(ctx, spread_span(tiler->lanes));
        Expr *hints =
            expr_and(ctx, tiler->is_large, expr_binary(ctx, OP_EQ, tiler->panel.length, span));
        start =
            expr_mul(ctx, let(ctx, block, "prefetches", expr_convert(ctx, TYPE_I64, hints)), span);
        multiply(tiler, block, number, total,
                 range_to(ctx, tiler->column->name, start, tiler->lanes), depth);
    }
    Expr *width = expr_int(ctx, tiler->lanes.width);
    Range rest = range_to(ctx, tiler->column->name,
                          expr_mul(ctx, expr_ceil_div(ctx, tiler->panel.length, width), width),
                          tiler->lanes);
    rest.start = start;
    if (!index_equal(ctx, rest.start, rest.end))
        multiply(tiler, block, number, total, rest,
                 range_to(ctx, depth.index->name, depth.end, in_order));
}

/* `body` starts with the products, whose values become `totals`. */
static void add_epilogue(const Tiler *tiler, Block *block, Exprs totals, Block body)
{
    Context *ctx = tiler->s->ctx;
    Span rows =
        part_of(ctx, block, "height", tiler->rows, tiler->tile, expr_int(ctx, tiler->tile_m));
    Range ranges[] = {range_to(ctx, tiler->row->name,
                               expr_select(ctx, tiler->is_last, rows.length, expr_int(ctx, 0)),
                               in_order),
                      range_to(ctx, tiler->column->name, tiler->panel.length, tiler->lanes)};
    Expr *i = expr_var(ctx, ranges[0].index);
    Expr *j = expr_var(ctx, ranges[1].index);
    for (int n = 0; n < totals.count; n++)
        body.items[n]->value = placed(ctx, totals.items[n], tiler->row, i, tiler->column, j);
    body = substitute_in(ctx, body, tiler->row, expr_add(ctx, rows.start, i));
    body = substitute_in(ctx, body, tiler->column, expr_add(ctx, tiler->panel.start, j));
    nest_add(ctx, block, (Ranges){ranges, 2, 2}, body);
}

/* With only one stretch, every tile's totals pass through the same place. */
static void add_stretch(Tiler *tiler, Block *block, Block body)
{
    Context *ctx = tiler->s->ctx;
    int64_t span = spread_span(tiler->lanes);
    copy_operands(tiler, block, true);
    Expr *panel = enter_loop(ctx, &block, "panel",
                             expr_ceil_div(ctx, tiler->columns.length, expr_int(ctx, span)));
    tiler->panel = part_of(ctx, block, "width", tiler->columns, panel, expr_int(ctx, span));
    copy_operands(tiler, block, false);
    find_next_panel(tiler, block);
    Expr *height = expr_int(ctx, tiler->tile_m);
    Expr *tile = tiler->tile =
        enter_loop(ctx, &block, "tile", expr_ceil_div(ctx, tiler->rows.length, height));
    Expr *slot =
        expr_add(ctx, expr_mul(ctx, panel, expr_ceil_div(ctx, tiler->m.length, height)), tile);
    slot = let(
        ctx, block, "slot",
        expr_select(ctx, expr_less(ctx, expr_int(ctx, 1), tiler->k.count), slot, expr_int(ctx, 0)));
    Exprs totals = {0};
    for (int n = 0; n < tiler->count; n++) {
        Tensor *local = local_new(
            ctx, format_text(ctx, "%ss", body.items[n]->var->name), tiler->products[n].sum->type, 3,
            (int64_t[]){tiler->k.count->high > 1 ? tiler->most_tiles : 1, tiler->tile_m, span}, 0);
        local->is_padded = true;
        Expr *place[] = {slot, expr_var(ctx, tiler->row), expr_var(ctx, tiler->column)};
        PUSH(ctx, totals, expr_load(ctx, local, place, 0));
        multiply_panel(tiler, block, n, totals.items[n]);
    }
    add_epilogue(tiler, block, totals, body);
}

static Expr *periods_in(Context *ctx, const Contraction *product)
{

    Expr *count = expr_int(ctx, 0);
    Exprs terms = index_terms(ctx, product->sum->args[2]);
    EACH (term, terms)
        count = expr_add(ctx, count, divided(ctx, *term, product->period));
    return count;
}

static Span span_of(Context *ctx, Expr *end)
{
    return (Span){expr_int(ctx, 0), at_least(ctx, end, 0)};
}

/* The stretches are cut in whole periods. An empty sum still has one, which gives zeros. */
static void add_stretches(Tiler *tiler, Block *block, Block body)
{
    Context *ctx = tiler->s->ctx;
    Range outer = tiler->products->outer;
    Expr *zero = expr_int(ctx, 0);
    Expr *period = expr_int(ctx, tiler->products->period);
    Span whole = span_of(ctx, periods_in(ctx, tiler->products));
    Expr *count = let(ctx, block, "stretches", at_least(ctx, tiler->k.count, 1));
    Expr *length = let(ctx, block, "block_k", tiler->k.length);
    tiler->k = (Cut){count, expr_mul(ctx, length, period)};
    Expr *before = zero;
    if (outer.index) {
        tiler->k.count = expr_mul(ctx, outer.end, count);
        before = expr_mul(ctx, expr_var(ctx, outer.index), count);
        block = &nest_add(ctx, block, (Ranges){&outer, 1, 1}, (Block){0})->body;
    }
    Expr *number = enter_loop(ctx, &block, "stretch", count);
    Span part = part_of(ctx, block, "depth", whole, number, length);
    tiler->stretch = (Span){expr_mul(ctx, part.start, period), expr_mul(ctx, part.length, period)};
    number = expr_add(ctx, before, number);
    tiler->is_first = let(ctx, block, "is_first", expr_binary(ctx, OP_EQ, number, zero));
    tiler->is_last =
        let(ctx, block, "is_last",
            expr_binary(ctx, OP_EQ, expr_add(ctx, number, expr_int(ctx, 1)), tiler->k.count));
    add_stretch(tiler, block, body);
}

/* As few parts as `most` allows, or `thin_most` for a few rows, and as even as whole steps allow.
 */
static Cut cut_evenly(Context *ctx, Expr *end, int64_t step, int64_t most, Expr *is_thin,
                      int64_t thin_most)
{
    end = at_least(ctx, end, 0);
    Expr *count = expr_select(ctx, is_thin, expr_ceil_div(ctx, end, expr_int(ctx, thin_most)),
                              expr_ceil_div(ctx, end, expr_int(ctx, most)));
    Expr *steps =
        expr_ceil_div(ctx, expr_ceil_div(ctx, end, expr_int(ctx, step)), at_least(ctx, count, 1));
    return (Cut){count,
                 at_most(ctx, expr_mul(ctx, steps, expr_int(ctx, step)),
                         expr_select(ctx, is_thin, expr_int(ctx, thin_most), expr_int(ctx, most)))};
}

/* The block's rows should stay in the second cache. The defaults suit the smallest caches now
 * common; a device's own size is offered to the tuner. */
static void choose_blocks(Tiler *tiler, Block body)
{
    Scheduler *s = tiler->s;
    Context *ctx = s->ctx;
    const Contraction *first = tiler->products;
    tiler->lanes = register_tile(s, first, choose_vector_width(s, body), &tiler->tile_m);
    int64_t span = spread_span(tiler->lanes);
    int64_t bytes = type_info[first->left->type].bytes;
    bool is_cramped = s->machine->local_bytes < 4 << 20;
    int64_t depth = is_cramped ? CHOOSE(s, "block_k", 128, 256, 32)
                               : CHOOSE(s, "block_k", 2048 / bytes, 1024 / bytes, 512 / bytes);
    int64_t by_cache = smaller_of(s->machine->cache_bytes[1] / 2 / (depth * bytes), 1024);
    int64_t rows = is_cramped ? CHOOSE(s, "block_m", 192, 96, 48, 24)
                              : CHOOSE(s, "block_m", 256, 128, 512, by_cache < 24 ? -1 : by_cache);
    int64_t usual = is_ready(tiler, operand_of(tiler, 0, true)) ? 192 : 384;
    int64_t columns = CHOOSE(s, "block_n", usual, usual / 2, is_cramped ? usual / 4 : 2 * usual);
    rows = round_up(smaller_of(rows, at_least(ctx, first->row.end, 1)->high), tiler->tile_m);
    columns = round_up(smaller_of(columns, at_least(ctx, first->column.end, 1)->high), span);
    depth = smaller_of(depth, first->sum->args[2]->high);

    int64_t thin_rows = round_up(smaller_of(rows, THIN_ROWS), tiler->tile_m);
    int64_t thin_columns =
        round_up(smaller_of(THIN_COLUMNS, at_least(ctx, first->column.end, 1)->high), span);
    Expr *is_thin = expr_and(ctx, expr_binary(ctx, OP_LE, first->row.end, expr_int(ctx, thin_rows)),
                             expr_less(ctx, expr_int(ctx, columns), first->column.end));
    is_thin = expr_and(ctx, is_thin,
                       expr_binary(ctx, OP_LE, first->sum->args[2], expr_int(ctx, THIN_SUM)));
    Expr *right = operand_of(tiler, 0, false);
    if (is_cramped || first->period > 1 || !is_contiguous_in(ctx, right, tiler->column))
        is_thin = expr_bool(ctx, false);
    tiler->is_thin = is_thin;
    bool prefetches = s->machine->target == TARGET_C && CHOOSE(s, "prefetch", 1, 0);
    tiler->is_large = expr_and(ctx, expr_bool(ctx, prefetches),
                               expr_less(ctx, expr_int(ctx, CACHED_ELEMENTS),
                                         expr_mul(ctx, first->column.end, first->sum->args[2])));
    tiler->m = cut_evenly(ctx, first->row.end, tiler->tile_m, rows, expr_bool(ctx, false), rows);
    tiler->n = cut_evenly(ctx, first->column.end, span, columns, is_thin, thin_columns);
    int64_t period = first->period;
    tiler->k =
        cut_evenly(ctx, periods_in(ctx, first), period > 1 ? 1 : LINE_FLOATS,
                   depth < period ? 1 : depth / period, is_thin, smaller_of(depth, THIN_DEPTH));
    int64_t elements = rows * columns;
    if (is_thin->high && thin_rows * thin_columns > elements)
        elements = thin_rows * thin_columns;
    tiler->most_tiles = elements / (tiler->tile_m * span);
}

static Span block_along(Scheduler *s, Stmt *pass, Range axis, Cut *cut, const char *setting,
                        const char *name)
{
    Context *ctx = s->ctx;
    Expr *number = grid_index(s, pass, format_text(ctx, "%s_tile", axis.index->name), cut->count);
    cut->length = let(ctx, &pass->body, setting, cut->length);
    return part_of(ctx, &pass->body, name, span_of(ctx, axis.end), number, cut->length);
}

void tile_panels(Scheduler *s, Contraction *products, int count, Ranges axes, Block body,
                 Expr *when)
{
    Range row = products->row;
    Range column = products->column;
    Tiler tiler = {s, products, count, row.index, column.index, products->sum->var};
    choose_blocks(&tiler, body);
    Stmt *pass = pass_add(s, 1);
    pass_only_when(s, pass, when);
    grid_batches(s, pass, products, count, axes, &body);
    tiler.rows = block_along(s, pass, row, &tiler.m, "block_m", "rows");
    tiler.columns = block_along(s, pass, column, &tiler.n, "block_n", "columns");
    add_stretches(&tiler, &pass->body, body);
}
