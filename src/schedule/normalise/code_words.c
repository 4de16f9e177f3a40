/* Unpacks several codes at once. Bits that move from one source by one distance share a shift and a
 * mask, so the low nibbles of four neighbouring bytes are
 *
 *     word & 0x0f0f0f0f
 */
#include "schedule/normalise/codes.h"

/* The bits of a word that come from one source, and moved left by one distance to get there. */
typedef struct Move {
    Expr *source;
    int left;
    uint32_t mask;
} Move;

typedef LIST(Move) Moves;

static Bit lowest_bit(const Code *code)
{
    int p = 0;
    while (p + 1 < COUNT_OF(code->bits) && !code->bits[p].source)
        p++;
    return code->bits[p];
}

/* The first unused code that starts at this bit, or -1. */
static int code_at(const Codes *codes, const bool *is_used, const Expr *source, int at)
{
    for (int i = 0; i < codes->items.count; i++) {
        Bit bit = lowest_bit(codes->items.items[i]);
        if (!is_used[i] && bit.source == source && bit.at == at)
            return i;
    }
    return -1;
}

/* Adds the code `first`, with those that lie in the other parts of its word, if all are there. */
static void add_word(Context *ctx, const Codes *codes, int run, int first, bool *is_used,
                     Integers *order)
{
    Bit start = lowest_bit(codes->items.items[first]);
    int members[4];
    for (int c = 0; c < run; c++)
        if ((members[c] = code_at(codes, is_used, start.source, start.at + c * 32 / run)) < 0)
            return;
    for (int c = 0; c < run; c++) {
        is_used[members[c]] = true;
        PUSH(ctx, *order, members[c]);
    }
}

Integers order_for_words(Context *ctx, const Codes *codes, int run)
{
    Integers order = {0};
    int count = (int)round_up(codes->items.count, run);
    bool *is_used = NEW_ARRAY(ctx, bool, count);
    for (int i = 0; i < codes->items.count; i++)
        if (!is_used[i])
            add_word(ctx, codes, run, i, is_used, &order);
    for (int i = 0; i < count; i++)
        if (!is_used[i])
            PUSH(ctx, order, i);
    return order;
}

static Expr *bits(Context *ctx, uint32_t pattern)
{
    return expr_const(ctx, TYPE_I32, value_decode(pattern, TYPE_I32));
}

static Expr *shifted(Context *ctx, Expr *source, int left)
{
    return expr_binary(ctx, left < 0 ? OP_SHR : OP_SHL, source,
                       bits(ctx, (uint32_t)(left < 0 ? -left : left)));
}

static Expr *moved(Context *ctx, Move move)
{
    const Expr *source = move.source;
    int64_t possible = source->low < 0 ? -1 : power_of_two_above(source->high + 1) - 1;
    uint32_t landing =
        move.left < 0 ? (uint32_t)(possible >> -move.left) : (uint32_t)possible << move.left;
    Expr *value = shifted(ctx, move.source, move.left);
    return landing & ~move.mask ? expr_and(ctx, value, bits(ctx, move.mask)) : value;
}

static uint32_t bits_taken(Moves moves)
{
    uint32_t taken = 0;
    EACH (move, moves)
        taken |= move->left < 0 ? move->mask << -move->left : move->mask >> move->left;
    return taken;
}

/* `field` is the bits that are taken, moved down by `lowest`. */
static Expr *spread_by_table(Context *ctx, Moves moves, Expr *field, int lowest)
{
    Expr *length = expr_int(ctx, power_of_two_above((bits_taken(moves) >> lowest) + 1));
    Value *words = NEW_ARRAY(ctx, Value, length->low);
    for (uint32_t i = 0; i < length->low; i++) {
        uint32_t word = 0, source = i << lowest;
        EACH (move, moves)
            word |= (move->left < 0 ? source >> -move->left : source << move->left) & move->mask;
        words[i] = value_decode(word, TYPE_I32);
    }
    Expr *at = expr_convert(ctx, TYPE_I64, field);
    return expr_load(ctx, table_new(ctx, "SPREAD", TYPE_I32, 1, &length, words), &at, 0);
}

/* NULL if the copies that the multiplication adds would meet. */
static Expr *spread_by_product(Context *ctx, Moves moves, Expr *field, int lowest)
{
    uint32_t taken = bits_taken(moves) >> lowest, wanted = 0, covered = 0, factor = 0;
    EACH (move, moves) {
        int left = move->left + lowest;
        if (left < 0 || left > 31 || (covered & taken << left))
            return NULL;
        covered |= taken << left;
        wanted |= move->mask;
        factor |= 1U << left;
    }
    return expr_and(ctx, expr_mul(ctx, field, bits(ctx, factor)), bits(ctx, wanted));
}

/* Many moves from one source at once, as spread four neighbouring bits over four bytes; or NULL. */
static Expr *spread(Context *ctx, const Codes *codes, Moves moves)
{
    if (moves.count < 3)
        return NULL;
    int lowest = __builtin_ctz(bits_taken(moves));
    uint32_t taken = bits_taken(moves) >> lowest;
    Expr *field = moved(ctx, (Move){moves.items[0].source, -lowest, taken});
    return (taken < (uint32_t)codes->lanes ? spread_by_table : spread_by_product)(ctx, moves, field,
                                                                                  lowest);
}

static void add_bit(Context *ctx, Moves *moves, Bit bit, int to)
{
    EACH (move, *moves) {
        if (move->source == bit.source && move->left == to - bit.at) {
            move->mask |= 1U << to;
            return;
        }
    }
    PUSH(ctx, *moves, (Move){bit.source, to - bit.at, 1U << to});
}

static Expr *all_moved(Context *ctx, const Codes *codes, Moves moves)
{
    Expr *word = bits(ctx, 0);
    Map done = {0};
    EACH (first, moves) {
        if (!map_add(ctx, &done, first->source))
            continue;
        Moves own = {0};
        EACH (move, moves)
            if (move->source == first->source)
                PUSH(ctx, own, *move);
        Expr *together = spread(ctx, codes, own);
        for (int i = 0; i < (together ? 1 : own.count); i++)
            word = expr_binary(ctx, OP_OR, word, together ? together : moved(ctx, own.items[i]));
    }
    return word;
}

Expr *word_of_codes(Context *ctx, const Codes *codes, Integers members, bool is_centred)
{
    Moves moves = {0};
    uint32_t flips = 0;
    int width = 32 / members.count;
    for (int c = 0; c < members.count && members.items[c] < codes->items.count; c++) {
        for (int p = 0; p < width; p++) {
            Bit bit = codes->items.items[members.items[c]]->bits[p];
            flips |= (uint32_t)(bit.is_flipped != (is_centred && p == width - 1))
                     << (c * width + p);
            if (bit.source)
                add_bit(ctx, &moves, bit, c * width + p);
        }
    }
    return expr_binary(ctx, OP_XOR, all_moved(ctx, codes, moves), bits(ctx, flips));
}
