/* Finds the dot instruction that the ranges of two operands allow, and the words that the right one
 * gives it. */
#include "schedule/normalise/dots.h"

#include <stdlib.h>

enum { SHORTEST_PERIOD = 2, LONGEST_PERIOD = 32 };

Expr *at_depth(const IntegerSum *sum, Expr *operand, Expr *position)
{
    Context *ctx = sum->s->ctx;
    Rewriter rewriter = {ctx, carry_digits};
    map_put(ctx, &rewriter.done, expr_var(ctx, sum->depth.index), position);
    return rewrite(&rewriter, operand);
}

static int64_t magnitude(Bounds bounds)
{
    return llabs(bounds.low) > llabs(bounds.high) ? llabs(bounds.low) : llabs(bounds.high);
}

/* What is taken from each number so that it bounds_fit the type. Entries of a table stay as they
 * are in signed bytes, and codes that fill a signed type are centred. */
static int64_t bias_for(const Codes *codes, Bounds values, Type type)
{
    if (codes->table && type == TYPE_I8)
        return bounds_fit(values, type) ? 0 : values.low - INT8_MIN;
    bool fills = type_info[type].is_signed && codes->width == 8 * type_info[type].bytes;
    return values.low - (fills ? type_lowest(type).integer : 0);
}

static bool is_as_fast(const Multiply *a, const Multiply *b)
{
    return a->k == b->k && a->needs == b->needs && !a->in_squares == !b->in_squares;
}

/* The first that bounds_fit, unless one that is as fast needs no bias. */
static bool find_instruction(const IntegerSum *sum, const Codes *codes, bool whole,
                             Unpacking *unpacking)
{
    const Machine *machine = sum->s->machine;
    Bounds left = bounds_by_bits(sum->s->ctx, sum->left);
    Bounds values = {codes->offset, codes->offset + (1 << codes->width) - 1};
    if (codes->table)
        values = (Bounds){codes->table->low, codes->table->high};
    const Multiply *row = NULL, *first = NULL;
    while ((row = machine_next_multiply(machine, row, LAYOUT_RUNS))) {
        if (row->total != TYPE_I32 || (row->in_squares && !(whole && sum->has_rows)))
            continue;
        int64_t bias = bias_for(codes, values, row->right);
        Bounds right = {values.low - bias, values.high - bias};
        if (!bounds_fit(left, row->operand) || !bounds_fit(right, row->right))
            continue;
        int64_t largest = magnitude(left) * magnitude(right);
        if (largest * row->k > INT32_MAX || (row->in_halves && 2 * largest > INT16_MAX))
            continue;
        if (!first || (unpacking->bias && !bias && is_as_fast(row, first))) {
            first = unpacking->multiply = row;
            unpacking->bias = bias;
            unpacking->largest = largest;
        }
    }
    return first;
}

static Tensor *table_of_bytes(Context *ctx, const Tensor *table, int64_t bias)
{
    Value *bytes = NEW_ARRAY(ctx, Value, table_length(table));
    for (int i = 0; i < table_length(table); i++)
        bytes[i].integer = (table->values[i].integer - bias) & UINT8_MAX;
    const char *name = format_text(ctx, "%s_bytes", table->name);
    return table_new(ctx, name, TYPE_U8, 1, (Expr **)table->dims, bytes);
}

static void add_words(Context *ctx, const Codes *codes, Unpacking *unpacking)
{
    int run = unpacking->multiply->k;
    Tensor *table = codes->table ? table_of_bytes(ctx, codes->table, unpacking->bias) : NULL;
    unpacking->order = order_for_words(ctx, codes, run);
    for (int at = 0; at < unpacking->order.count; at += run) {
        Expr *word = word_of_codes(ctx, codes, (Integers){unpacking->order.items + at, run, run},
                                   !table && unpacking->bias != codes->offset);
        if (table)
            word = expr_make(ctx, (Expr){OP_LOOK_UP_BYTES, TYPE_I32, .count = 1, .args = &word,
                                         .stored = TYPE_U8, .tensor = table});
        if (table && run == 2)
            word = expr_and(ctx, word, expr_number(ctx, TYPE_I32, 0x00ff00ff));
        PUSH(ctx, unpacking->words, word->op == OP_LOAD ? word : expr_named(ctx, "codes", word));
    }
}

static bool unpack_by(const IntegerSum *sum, int64_t period, bool whole, Unpacking *unpacking)
{
    Context *ctx = sum->s->ctx;
    Expr *periods = expr_ceil_div(ctx, at_least(ctx, sum->depth.end, 0), expr_int(ctx, period));
    *unpacking = (Unpacking){.period = period};
    unpacking->step = index_new(ctx, sum->depth.index->name, periods);
    Expr *start = expr_int(ctx, 0);
    if (!whole)
        start = expr_mul(ctx, expr_var(ctx, unpacking->step), expr_int(ctx, period));
    Exprs elements = {0};
    for (int64_t at = 0; at < period; at++)
        PUSH(ctx, elements, at_depth(sum, sum->right, expr_add(ctx, start, expr_int(ctx, at))));
    Codes codes;
    if (!find_codes(ctx, elements, sum->columns, &codes) ||
        !find_instruction(sum, &codes, whole, unpacking) ||
        (!whole && period % unpacking->multiply->k))
        return false;
    codes.lanes = machine_processor(sum->s->machine)->vector_bits / 32;
    add_words(ctx, &codes, unpacking);
    unpacking->has_runs = codes.has_runs;
    return true;
}

/* In instructions for each element. A load that is no run must gather its lanes. */
static double cost_of(const IntegerSum *sum, const Unpacking *unpacking)
{
    enum { GATHER = 16 };
    Context *ctx = sum->s->ctx;
    Map seen = {0};
    Exprs nodes = {0};
    EACH (word, unpacking->words)
        expr_collect(ctx, *word, &seen, &nodes);
    double cost = unpacking->words.count;
    EACH (node, nodes) {
        if (!expr_uses(*node, unpacking->step))
            continue;
        cost += (*node)->reads;
        if ((*node)->op == OP_LOAD && type_is_narrow((*node)->stored) &&
            !is_contiguous(ctx, *node, sum->columns.items[sum->columns.count - 1]))
            cost += GATHER;
    }
    return cost / (double)unpacking->period;
}

/* A longer period must pay, as it does where one word holds the elements of several. */
bool find_unpacking(const IntegerSum *sum, bool whole, Unpacking *unpacking)
{
    if (whole)
        return unpack_by(sum, sum->depth.end->low, true, unpacking);
    double least = 0;
    for (int64_t period = SHORTEST_PERIOD; period <= LONGEST_PERIOD; period *= 2) {
        Unpacking trial;
        if (period > sum->depth.end->high || !unpack_by(sum, period, false, &trial))
            continue;
        double cost = cost_of(sum, &trial);
        if (!least || cost < 0.9 * least) {
            *unpacking = trial;
            least = cost;
        }
    }
    return least > 0;
}
