/* A sum that the scheduler has marked, as products of 16 x 16 fragments on tensor cores.
 *
 * Of any fragment, a worker holds a pair of columns in each quarter: top left, bottom left, top
 * right, bottom right. The frame's copies are its tiles of rows, each with its tiles of columns, so
 * a square of four copies is one fragment of the result.
 *
 * A sum of dots has words where the others have pairs, so its fragments are 8 words deep. */
#include "lower/lowering.h"

enum { SIDE = 16, HALF = 8, ACROSS = 4, MOST_TERMS = 3 };

typedef struct Product {
    Frame *frame;
    Context *ctx;
    Expr *sum, *left, *right;
    Type type; /* of the fragments */
    int depth; /* of one, in steps of the sum */
    Var *row, *column;
    int bands, strips, steps; /* the fragments that a warp has down, across and in depth */
    Expr **terms[MOST_TERMS]; /* the left operand's fragments, by band and then step */
    Expr **units;             /* by tile of rows: what the terms were divided by; or NULL */
} Product;

static Expr *fragment_op(const Product *product, const char *name, Type type, int lanes, int count,
                         Expr **args)
{
    return expr_make(product->ctx, (Expr){OP_INTRINSIC, type, lanes, count, args, HALF,
                                          product->type, .name = name});
}

static Expr *hold(const Product *product, const char *stem, int number, Expr *value)
{
    return declare(product->frame->lowering, product->frame->scope,
                   format_text(product->ctx, "%s%d", stem, number), value, false);
}

/* (worker / unit) % count, times `scale`. */
static Expr *worker_digit(const Product *product, int unit, int count, int scale)
{
    Context *ctx = product->ctx;
    Expr *worker = expr_var(ctx, product->frame->lowering->pass->worker);
    Expr *digit = expr_binary(ctx, OP_REM, expr_binary(ctx, OP_QUOT, worker, expr_int(ctx, unit)),
                              expr_int(ctx, count));
    return expr_mul(ctx, digit, expr_int(ctx, scale));
}

/* Each eight workers point at the eight rows in memory of one quarter, whose corner they give. */
static Expr *load_fragment(const Product *product, const Expr *load, Var *axis, Expr *along,
                           Expr *depth)
{
    Context *ctx = product->ctx;
    const Frame *frame = product->frame;
    bool is_turned = !is_contiguous(ctx, load, product->sum->var);
    Expr **rows = is_turned ? &depth : &along;
    *rows = expr_add(ctx, *rows, worker_digit(product, 1, HALF, 1));
    Expr *offset = expr_substitute(ctx, load_offset(ctx, load), axis, along);
    offset = expr_substitute(ctx, offset, product->sum->var, depth);
    offset = index_simplify(ctx, translate(frame, frame->copies.items[0], offset));
    Expr *address =
        address_of(frame, load->tensor, swizzled(frame->lowering, load->tensor, offset));
    return fragment_op(product, is_turned ? "load_turned_fragment" : "load_fragment", TYPE_U32, 4,
                       1, &address);
}

/* The warps take turns at every eight rows, so a band's two halves lie apart. */
static void load_left(Product *product)
{
    Context *ctx = product->ctx;
    int apart = product->row->spread.workers;
    Expr *first = expr_add(ctx, worker_digit(product, HALF * ACROSS, apart / HALF, HALF),
                           worker_digit(product, HALF, 2, apart));
    for (int i = 0; i < product->bands * product->steps; i++) {
        Expr *row = expr_add(ctx, first, expr_int(ctx, (int64_t)(i / product->steps) * 2 * apart));
        Expr *depth = expr_add(ctx, worker_digit(product, SIDE, 2, product->depth / 2),
                               expr_int(ctx, (int64_t)(i % product->steps) * product->depth));
        product->terms[0][i] = hold(
            product, "left", i, load_fragment(product, product->left, product->row, row, depth));
    }
}

static Expr *load_right(const Product *product, int strip, int step)
{
    Context *ctx = product->ctx;
    Expr *column =
        expr_add(ctx, worker_digit(product, SIDE, 2, HALF), expr_int(ctx, (int64_t)strip * SIDE));
    Expr *depth = expr_add(ctx, worker_digit(product, HALF, 2, product->depth / 2),
                           expr_int(ctx, (int64_t)step * product->depth));
    return hold(product, "right", strip * product->steps + step,
                load_fragment(product, product->right, product->column, column, depth));
}

/* Where a quarter of a fragment is, among tiles that have `across` fragments in a row. */
static int tile_of(int band, int strip, int across, int quarter)
{
    return (2 * band + quarter % 2) * 2 * across + 2 * strip + quarter / 2;
}

static Expr *joined(const Product *product, Exprs tiles, int band, int strip, int across)
{
    Expr *quarters[4];
    for (int q = 0; q < 4; q++)
        quarters[q] = expr_splat(product->ctx, tiles.items[tile_of(band, strip, across, q)], 2);
    return fragment_op(product, "join_fragment", product->sum->type, HALF, 4, quarters);
}

/* ---- A left operand in f32 ---- */

typedef struct Tiles {
    Expr *value;
    Exprs values;
} Tiles;

static void collect_tiles(Frame *frame, void *data)
{
    Tiles *tiles = data;
    tiles->values = values_of_copies(frame, simplify(frame, tiles->value));
}

/* The frame as it was before the columns were dealt out. */
static Frame frame_of_rows(const Product *product)
{
    Context *ctx = product->ctx;
    const Frame *frame = product->frame;
    Frame rows = frame_without_copies(frame);
    rows.lane = (Range){0};
    rows.ranges.count--;
    rows.team = ACROSS;
    rows.rank = worker_digit(product, 1, ACROSS, 1);
    for (int c = 0; c < frame->copies.count; c += 2 * product->strips)
        copy_new(ctx, &rows, frame->copies.items[c]->parent);
    return rows;
}

/* f16 has little range, so each row is divided by the power of two that brings its largest element
 * to between 2^14 and 2^15. Gives that power. */
static Expr *normalise_row(const Product *product, Frame *rows, Expr **tiles, int number)
{
    enum { EXPONENT = 0x7f800000, ONE = 0x3f800000, OCTAVE = 1 << 23, HEADROOM = 14 };
    Context *ctx = product->ctx;
    int count = 2 * product->steps;
    Expr *size = expr_unary(ctx, OP_ABS, tiles[0]);
    for (int i = 1; i < count; i++)
        size = expr_binary(ctx, OP_MAX, size, expr_unary(ctx, OP_ABS, tiles[i]));
    size = expr_make(ctx, (Expr){OP_FOLD, TYPE_F32, .count = 1, .args = &size, .detail = OP_MAX});
    size = combine_team(rows, OP_MAX, size, format_text(ctx, "size%d", number));
    Expr *bits =
        expr_and(ctx, expr_bitcast(ctx, TYPE_I32, size), expr_number(ctx, TYPE_I32, EXPONENT));
    bits = expr_sub(ctx, bits, expr_number(ctx, TYPE_I32, HEADROOM * OCTAVE));
    bits = hold(product, "unit_bits", number,
                expr_binary(ctx, OP_MAX, bits, expr_number(ctx, TYPE_I32, OCTAVE)));
    Expr *inverse = expr_sub(ctx, expr_number(ctx, TYPE_I32, 2.0 * ONE), bits);
    inverse = hold(product, "inverse", number, expr_bitcast(ctx, TYPE_F32, inverse));
    for (int i = 0; i < count; i++)
        tiles[i] = expr_mul(ctx, tiles[i], inverse);
    return expr_bitcast(ctx, TYPE_F32, bits);
}

/* Each term is what the terms before it leave over, rounded. */
static void split_left(Product *product)
{
    static const char *const names[MOST_TERMS] = {"high", "low", "lowest"};
    Context *ctx = product->ctx;
    Frame rows = frame_of_rows(product);
    Tiles tiles = {product->left};
    spread_range(&rows, reduction_range(product->sum), block_of(ctx, product->left), collect_tiles,
                 &tiles);
    if (product->type == TYPE_F16) {
        product->units = NEW_ARRAY(ctx, Expr *, rows.copies.count);
        for (int r = 0; r < rows.copies.count; r++)
            product->units[r] = normalise_row(
                product, &rows, tiles.values.items + (ptrdiff_t)r * 2 * product->steps, r);
    }
    for (int i = 0; i < product->bands * product->steps; i++) {
        Expr *rest =
            joined(product, tiles.values, i / product->steps, i % product->steps, product->steps);
        rest = hold(product, "whole", i,
                    fragment_op(product, "keep_nonzero", TYPE_F32, HALF, 1, &rest));
        for (int t = 0, terms = product->sum->var->matrix_terms; t < terms; t++) {
            const char *rounding = t + 1 < terms ? "leading_fragment" : "round_fragment";
            Expr *term = fragment_op(product, rounding, TYPE_U32, 4, 1, &rest);
            term = product->terms[t][i] = hold(product, names[t], i, term);
            rest = fragment_op(product, "subtract_fragment", TYPE_F32, HALF, 2,
                               (Expr *[]){rest, term});
        }
    }
}

/* ---- The product ---- */

/* The small terms come first. Where they meet an infinity they make NaNs that the whole operand
 * would not, so those are dropped: the leading term then brings in what is due. */
static Expr *multiply(const Product *product, int band, Expr **right, Expr *start, int number)
{
    Context *ctx = product->ctx;
    const Frame *frame = product->frame;
    int terms = product->sum->var->matrix_terms;
    const Expr *term = product->sum->args[0];
    const char *name = term->op == OP_DOT ? term->name : "multiply_fragments";
    Expr *total =
        declare(frame->lowering, frame->scope, format_text(ctx, "fragment%d", number), start, true);
    for (int t = terms - 1; t >= 0; t--) {
        if (t == 0 && terms > 1)
            emit_set(frame, total, fragment_op(product, "keep_finite", TYPE_F32, HALF, 1, &total));
        for (int step = 0; step < product->steps; step++) {
            Expr *args[] = {product->terms[t][band * product->steps + step], right[step], total};
            emit_set(frame, total, fragment_op(product, name, total->type, HALF, 3, args));
        }
    }
    return total;
}

/* A product by a power of two is exact, so it may as well be fused with the addition of `addend`.
 * Done at once, that frees the fragment's registers for the next. */
static void bind_quarters(const Product *product, int band, int strip, Expr *total, Expr *addend)
{
    Context *ctx = product->ctx;
    for (int q = 0; q < 4; q++) {
        Copy *copy = product->frame->copies.items[tile_of(band, strip, product->strips, q)];
        Expr *args[] = {total, expr_number(ctx, TYPE_I32, q)};
        Expr *value = fragment_op(product, "quarter", product->sum->type, 2, 2, args);
        Expr *unit = product->units ? product->units[2 * band + q % 2] : NULL;
        Expr *own = addend ? translate(product->frame, copy, addend) : NULL;
        if (own)
            value = unit ? expr_ternary(ctx, OP_FMA, value, unit, own) : expr_add(ctx, own, value);
        else if (unit)
            value = expr_mul(ctx, value, unit);
        if (own)
            value = place(product->frame->lowering, product->frame->scope,
                          expr_named(ctx, format_text(ctx, "sum%d", copy->number), value));
        map_put(ctx, &copy->values, product->sum, value);
    }
}

/* `start`, unless NULL, is added to the sum: by the tensor cores, or after them if it is split. */
static void lower_product(Frame *frame, Expr *sum, Expr *start)
{
    Context *ctx = frame->lowering->ctx;
    const Range *column = &frame->ranges.items[frame->ranges.count - 1];
    Expr **factors = sum->args[0]->args;
    int depth = SIDE * 2 / type_info[factors[1]->stored].bytes;
    Product product = {frame,
                       ctx,
                       sum,
                       factors[0],
                       factors[1],
                       factors[1]->stored,
                       depth,
                       column[-1].index,
                       column->index,
                       .bands = column[-1].index->spread.tiles / 2,
                       .strips = column->index->spread.tiles / 2,
                       .steps = (int)sum->args[2]->low / depth};
    for (int t = 0; t < MOST_TERMS; t++)
        product.terms[t] = NEW_ARRAY(ctx, Expr *, product.bands * product.steps);
    bool is_split = sum->var->matrix_terms > 1;
    if (is_split)
        split_left(&product);
    else
        load_left(&product);

    Exprs starts = start && !is_split ? values_of_copies(frame, start) : (Exprs){0};
    Expr *zero = expr_splat(ctx, expr_number(ctx, sum->type, 0), HALF);
    Expr **right = NEW_ARRAY(ctx, Expr *, product.steps);
    for (int strip = 0; strip < product.strips; strip++) {
        for (int step = 0; step < product.steps; step++)
            right[step] = load_right(&product, strip, step);
        for (int band = 0; band < product.bands; band++) {
            Expr *first =
                starts.count ? joined(&product, starts, band, strip, product.strips) : zero;
            bind_quarters(&product, band, strip,
                          multiply(&product, band, right, first, strip * product.bands + band),
                          is_split ? start : NULL);
        }
    }
    /* A barrier alone does not order these reads before the bulk copy that refills their stage. */
    if (frame->lowering->arrivals)
        emit(frame, (Stmt){STMT_FENCE});
}

/* The addition in `value` whose first operand the sum may start from, or NULL. Tensor cores
 * truncate floats, so for those it must be the whole value. */
static Expr *addition_of(Context *ctx, Expr *value, const Expr *sum)
{
    Exprs additions = expr_find(ctx, value, OP_ADD);
    EACH (item, additions)
        if ((*item)->args[1] == sum && !(*item)->args[0]->reduces &&
            (*item == value || !type_is_float(sum->type)))
            return *item;
    return NULL;
}

Expr *lower_matrix_sums(Frame *frame, Expr *value)
{
    Context *ctx = frame->lowering->ctx;
    Exprs sums = value->reduces ? expr_find(ctx, value, OP_REDUCE) : (Exprs){0};
    Rewriter taken_in = {ctx};
    EACH (sum, sums) {
        if (!(*sum)->var->matrix_terms)
            continue;
        Expr *addition = addition_of(ctx, value, *sum);
        lower_product(frame, *sum, addition ? addition->args[0] : NULL);
        if (addition)
            map_put(ctx, &taken_in.done, addition, *sum);
    }
    return taken_in.done.count ? rewrite(&taken_in, value) : value;
}
