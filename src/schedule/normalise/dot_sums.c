/* Writes one sum of products with dot instructions. With four bytes to a word, and a right operand
 * that fits the instruction's type once `bias` is taken from it,
 *
 *     sum(k: x[i, k] * w[j, k])
 *
 * becomes
 *
 *     sum(t: dot(word(x, i, 4 * t), word(w - bias, j, 4 * t))) + bias * sum(k: x[i, k])
 */
#include "schedule/normalise/dots.h"

#include "ir/runs.h"

/* A scaled sum of up to LONGEST_WHOLE terms is written out. Up to MOST_APART words of a period each
 * get a sum of their own. */
enum { LONGEST_WHOLE = 64, MOST_APART = 4 };

/* Some of a period's words, which one sum takes. */
typedef struct Piece {
    const IntegerSum *sum;
    const Unpacking *unpacking;
    Selection selection;
    Exprs words;
    Expr **corrections; /* of the pieces so far */
} Piece;

Expr *exactly(Context *ctx, Op op, Expr *a, Expr *b)
{
    return expr_arithmetic(ctx, op, expr_convert(ctx, TYPE_I64, a), expr_convert(ctx, TYPE_I64, b),
                           WRAPS_FREELY);
}

/* Over the outer sums, and then `last` if it has an index. */
static Expr *summed(const IntegerSum *sum, Range last, Expr *term)
{
    Context *ctx = sum->s->ctx;
    term = expr_convert(ctx, TYPE_I64, term);
    for (int i = sum->outer.count; i >= 0; i--) {
        Range range = i == sum->outer.count ? last : sum->outer.items[i];
        if (range.index)
            term = expr_reduce(ctx, REDUCE_SUM, range.index, range.start, range.end, term);
    }
    return term;
}

Expr *plain_sum(const IntegerSum *sum, Expr *term)
{
    Context *ctx = sum->s->ctx;
    if (term->op != OP_CONST)
        return summed(sum, sum->depth, term);
    EACH (range, sum->outer)
        term = exactly(ctx, OP_MUL, term, at_least(ctx, range->end, 0));
    return exactly(ctx, OP_MUL, term, at_least(ctx, sum->depth.end, 0));
}

/* The words of period `step`, in a tensor from side_by_side(). */
static Exprs words_in(const Piece *piece, Expr *load, Expr *step)
{
    Context *ctx = piece->sum->s->ctx;
    Exprs words = {0};
    int count = piece->selection.members.count;
    for (int at = 0; at < count; at += piece->unpacking->multiply->k) {
        Expr *place = expr_add(ctx, expr_mul(ctx, step, expr_int(ctx, count)), expr_int(ctx, at));
        PUSH(ctx, words, load_run(ctx, at_depth(piece->sum, load, place)));
    }
    return words;
}

/* Where an instruction adds in 16 bits, as many words as cannot overflow them share one widening.
 */
static Expr *chain_of_dots(const Piece *piece, Exprs left, Exprs right, Expr *total)
{
    const Scheduler *s = piece->sum->s;
    Context *ctx = s->ctx;
    const Multiply *multiply = piece->unpacking->multiply;
    int64_t largest = piece->unpacking->largest * multiply->k;
    int64_t together = multiply->in_halves && largest ? 2 * INT16_MAX / largest : 1;
    for (int at = 0; at < left.count && at < right.count;) {
        int count = (int)smaller_of(together, left.count - at);
        if (count == 1) {
            total = expr_dot(ctx, multiply, left.items[at], right.items[at], total, largest);
            at++;
            continue;
        }
        Expr *halves = expr_number(ctx, TYPE_I32, 0);
        for (int end = at + count; at < end; at++)
            halves = expr_dot(ctx, multiply->in_halves, left.items[at], right.items[at], halves, 0);
        Machine plain = *s->machine;
        plain.lacks = ALL_FEATURES;
        total = expr_dot(ctx, machine_multiply(&plain, TYPE_I16, LAYOUT_RUNS), halves,
                         expr_number(ctx, TYPE_I32, 0x00010001), total, count * largest);
    }
    return total;
}

/* What the bias took from the total. */
static Expr *correction(const Piece *piece, Expr *left)
{
    Context *ctx = piece->sum->s->ctx;
    Expr *bias = expr_number(ctx, TYPE_I32, (double)piece->unpacking->bias);
    if (expr_is_int(bias, 0))
        return expr_int(ctx, 0);
    if (piece->sum->left->op == OP_CONST && piece->words.count == piece->unpacking->words.count)
        return plain_sum(piece->sum, exactly(ctx, OP_MUL, piece->sum->left, bias));
    Range places = range_new(
        ctx, piece->sum->depth.index->name, expr_int(ctx, 0),
        expr_mul(ctx, piece->selection.periods, expr_int(ctx, piece->selection.members.count)));
    Expr *element = at_depth(piece->sum, left, expr_var(ctx, places.index));
    return summed(piece->sum, places, exactly(ctx, OP_MUL, element, bias));
}

static Expr *less_bias(const Piece *piece)
{
    Context *ctx = piece->sum->s->ctx;
    return expr_sub(ctx, expr_convert(ctx, TYPE_I32, piece->sum->right),
                    expr_number(ctx, TYPE_I32, (double)piece->unpacking->bias));
}

static Expr *staged_left(const Piece *piece)
{
    return side_by_side(piece->sum, piece->sum->left, piece->unpacking->multiply->operand,
                        piece->selection);
}

static Expr *written_out(Piece piece)
{
    Context *ctx = piece.sum->s->ctx;
    Expr *left = staged_left(&piece), *start = correction(&piece, left);
    Expr *zero = expr_number(ctx, TYPE_I32, 0);
    bool fits = start->low > INT32_MIN / 2 && start->high < INT32_MAX / 2;
    Expr *total = chain_of_dots(&piece, words_in(&piece, left, expr_int(ctx, 0)), piece.words,
                                fits ? expr_convert(ctx, TYPE_I32, start) : zero);
    return exactly(ctx, OP_ADD, total, fits ? zero : start);
}

/* The periods below `end` in a loop; and, if the left operand has one more, that from a copy. */
static Expr *in_a_loop(Piece piece, Expr *end)
{
    const IntegerSum *sum = piece.sum;
    Context *ctx = sum->s->ctx;
    Range steps = {piece.unpacking->step, expr_int(ctx, 0), end};
    Expr *left = staged_left(&piece), *zero = expr_number(ctx, TYPE_I32, 0);
    Exprs words = words_in(&piece, left, expr_var(ctx, steps.index));
    Expr *total = summed(sum, steps, chain_of_dots(&piece, words, piece.words, zero));
    if (piece.selection.periods != end) {
        Selection last = {piece.selection.period, piece.selection.members, end, expr_int(ctx, 1)};
        Expr *tail = side_by_side(sum, less_bias(&piece), piece.unpacking->multiply->right, last);
        total = exactly(ctx, OP_ADD, total,
                        chain_of_dots(&piece, words_in(&piece, left, end),
                                      words_in(&piece, tail, expr_int(ctx, 0)), zero));
    }
    *piece.corrections = exactly(ctx, OP_ADD, *piece.corrections, correction(&piece, left));
    return total;
}

static Expr *periods_to_cover(const IntegerSum *sum, int64_t period)
{
    Context *ctx = sum->s->ctx;
    if (index_is_multiple(ctx, sum->depth.end, period))
        return index_divided(ctx, sum->depth.end, period);
    return expr_ceil_div(ctx, at_least(ctx, sum->depth.end, 0), expr_int(ctx, period));
}

/* The weights of a convolution are few, so they are copied too, and each step is then one dot. */
static Expr *with_both_staged(Piece piece)
{
    static const int64_t in_turn[] = {0, 1, 2, 3};
    Context *ctx = piece.sum->s->ctx;
    Unpacking plain = *piece.unpacking;
    int run = plain.multiply->k;
    Expr *end = periods_to_cover(piece.sum, run);
    plain.step = index_new(ctx, plain.step->name, end);
    piece.unpacking = &plain;
    piece.selection = (Selection){run, {(int64_t *)in_turn, run, run}, expr_int(ctx, 0), end};
    Expr *right =
        side_by_side(piece.sum, less_bias(&piece), plain.multiply->right, piece.selection);
    piece.words = words_in(&piece, right, expr_var(ctx, plain.step));
    return in_a_loop(piece, end);
}

/* A period's first element is in range, and so is whatever that loads, such as a packed word. */
static Exprs checked_past_end(const Piece *piece)
{
    Context *ctx = piece->sum->s->ctx;
    Var *step = piece->unpacking->step;
    Expr *start = expr_mul(ctx, expr_var(ctx, step), expr_int(ctx, piece->selection.period));
    Exprs safe = expr_find(ctx, at_depth(piece->sum, piece->sum->right, start), OP_LOAD);
    Rewriter rewriter = {ctx};
    Exprs words = {0};
    EACH (word, piece->words) {
        Exprs loads = expr_find(ctx, *word, OP_LOAD);
        EACH (load, loads)
            if (!exprs_have(safe, *load))
                map_put(ctx, &rewriter.done, *load,
                        with_checked_loads(ctx, *load, (Vars){&step, 1, 1}));
        PUSH(ctx, words, rewrite(&rewriter, *word));
    }
    return words;
}

/* Runs cannot pass the end of their row, so a last period that may be partial is taken apart. */
static Expr *over_periods(Piece piece)
{
    const IntegerSum *sum = piece.sum;
    Context *ctx = sum->s->ctx;
    int64_t period = piece.selection.period;
    Expr *end = piece.selection.periods = periods_to_cover(sum, period);
    if (index_is_multiple(ctx, sum->depth.end, period))
        return in_a_loop(piece, end);
    if (piece.unpacking->has_runs && !machine_has(sum->s->machine, CAN_CUT_RUNS)) {
        end = expr_binary(ctx, OP_QUOT, at_least(ctx, sum->depth.end, 0), expr_int(ctx, period));
        piece.selection.periods = expr_add(ctx, end, expr_int(ctx, 1));
        return in_a_loop(piece, end);
    }
    piece.words = checked_past_end(&piece);
    return in_a_loop(piece, end);
}

/* A sum of single dots is a plain matrix product, and so can take any of its forms. */
static Expr *word_by_word(Piece piece)
{
    Context *ctx = piece.sum->s->ctx;
    Expr *total = expr_int(ctx, 0);
    int run = piece.unpacking->multiply->k;
    for (int i = 0; i < piece.words.count; i++) {
        Piece one = piece;
        one.words = (Exprs){piece.words.items + i, 1, 1};
        one.selection.members =
            (Integers){piece.selection.members.items + (ptrdiff_t)i * run, run, run};
        total = exactly(ctx, OP_ADD, total, over_periods(one));
    }
    return total;
}

static Expr *in_loops(Piece piece, bool is_packed)
{
    const IntegerSum *sum = piece.sum;
    bool divides = index_is_multiple(sum->s->ctx, sum->depth.end, piece.selection.period);
    if (sum->is_scaled)
        return divides ? over_periods(piece) : NULL;
    if (sum->outer.count &&
        ((piece.unpacking->has_runs && !divides) || (!is_packed && piece.words.count > 1)))
        return with_both_staged(piece);
    return !is_packed && piece.words.count <= MOST_APART ? word_by_word(piece)
                                                         : over_periods(piece);
}

static bool is_loaded_as_it_is(Expr *operand)
{
    for (operand = unnamed(operand); operand->op == OP_CONVERT;)
        operand = unnamed(operand->args[0]);
    return operand->op == OP_LOAD && !operand->tensor->values;
}

Expr *sum_by_dots(const IntegerSum *sum)
{
    Context *ctx = sum->s->ctx;
    const Expr *end = sum->depth.end;
    bool is_whole =
        sum->is_scaled && !sum->outer.count && end->op == OP_CONST && end->low <= LONGEST_WHOLE;
    bool is_packed = reads_interleaved(ctx, sum->right);
    /* One row of plain bytes does better with its lanes along the sum than by interleaving. */
    if (is_whole && !sum->has_rows && !is_packed && !sum->s->is_gpu &&
        is_loaded_as_it_is(sum->left) && is_loaded_as_it_is(sum->right))
        return NULL;
    Unpacking unpacking;
    if (!find_unpacking(sum, is_whole, &unpacking) ||
        !(sum->has_rows || is_packed || unpacking.has_runs) ||
        unpacking.largest * unpacking.order.count > INT32_MAX / 2)
        return NULL;
    Expr *corrections = expr_int(ctx, 0);
    Selection all = {unpacking.period, unpacking.order, expr_int(ctx, 0), expr_int(ctx, 1)};
    Piece piece = {sum, &unpacking, all, unpacking.words, &corrections};
    Expr *total = is_whole ? written_out(piece) : in_loops(piece, is_packed);
    /* What comes first is computed first, and so does not part a product from its epilogue. */
    return total ? exactly(ctx, OP_ADD, corrections, total) : NULL;
}
