/* Integer arithmetic in lanes of 8 and 16 bits.
 *
 * Two or four neighbouring tiles are lowered together, as a Bundle. Each value is held in lanes of
 * 1, 2 or 4 bytes, and so in one to four registers. To the rest of Loop IR these are vectors of
 * i32, and the operations on them are the rows under [words] in operations.table.
 *
 * A lane holds the low bits of the true value. Sums, products and logic need no more than that, so
 * they run at the size that their user wants. Comparisons, shifts and quotients need all the bits,
 * and run at the size that the bounds of their operands ask for. Whatever has no rule is computed
 * tile by tile as usual, and then packed. */
#ifndef KILN_LOWER_NARROW_BUNDLE_H
#define KILN_LOWER_NARROW_BUNDLE_H

#include "ir/narrow.h"
#include "lower/lowering.h"

enum { MOST_REGISTERS = 4 };

/* Bytes are in order. Lanes of 4 bytes are in the order that `unpack_low` and `unpack_high` leave,
 * which only `repack` undoes, and so are those of 2 unless the bundle `keeps_order`. No registers
 * means that there is no rule. */
typedef struct Words {
    int count, bytes;
    Expr *items[MOST_REGISTERS];
} Words;

typedef struct Bundle {
    Context *ctx;
    const Frame *frame;
    Copy **copies;
    int tiles;
    bool keeps_order; /* of 16-bit lanes, which costs x86 a permutation each way */
    bool needs_order; /* some have come from memory or from tiles, or go to memory */
    Map held[3];      /* for lanes of 1, 2 and 4 bytes: expression -> Words */
    Map unclamped;    /* a clamp that only records bounds -> what it holds */
} Bundle;

typedef struct Term {
    Expr *value;
    int64_t weight;
} Term;

typedef LIST(Term) Terms;

/* registers.c. `type` is that of the lanes. */
Type lanes_type(int bytes, bool is_signed);
Expr *instruction(const Bundle *bundle, const char *row, Type type, int count, Expr **args);
Words words_empty(const Bundle *bundle, int bytes);
/* The row on each register of the operands; there are none if an operand has none. */
Words words_apply(const Bundle *bundle, const char *row, Type type, int count,
                  const Words *operands);
Words words_splat(const Bundle *bundle, Expr *scalar, int bytes);
/* A shift or a product by a scalar; one by 0 must be a shift. */
Words words_by(const Bundle *bundle, const char *row, Type type, Words words, Expr *scalar);
/* Pairs of registers made one, or each made two by the rows STEM_low and STEM_high. */
Words words_joined(const Bundle *bundle, const char *row, Type type, Words words);
Words words_split(const Bundle *bundle, const char *stem, Type type, int count,
                  const Words *operands);
/* In lanes of `type`, which are half as wide. The manner is "", "_wrapping" or "_saturating". */
Words words_halved(const Bundle *bundle, const char *manner, Type type, Words words);
/* `words` hold `expr`, and all of it if they are to be widened. */
Words words_resized(const Bundle *bundle, Words words, const Expr *expr, int bytes);

/* Stores of Loop IR, whose values are yet to be placed. */
typedef struct Writes {
    Exprs targets, values;
    Block statements; /* that they come from */
} Writes;

/* statements.c: of a body that narrow_tiles() accepts. The first gives none if the frame's tiles
 * cannot go together, and the second does each alone. */
Writes narrow_writes(const Frame *frame, Block body);
Writes tile_writes(const Frame *frame, Block body);
void emit_writes(const Frame *frame, Writes writes); /* once their values are placed */

/* formula.c: the body's assignments, each with its value as one expression. */
Block whole_formulas(Bundle *bundle, Block body);
bool is_uniform(const Bundle *bundle, const Expr *expr);

/* windows.c: the same value, with its terms in a cheaper order and its bounds tightened. */
Expr *regrouped(Bundle *bundle, Expr *expr);

/* ranges.c. Bounds are recorded by a clamp, which costs nothing since the bundle knows it. */
Expr *known_within(Bundle *bundle, Expr *expr, int64_t low, int64_t high);
Expr *tightened(Bundle *bundle, Expr *expr);
Expr *bare(Expr *expr); /* without its names, and the conversions that keep its value */
bool may_have_wrapped(const Expr *expr);
int bytes_needed(const Expr *expr);             /* 1, 2, 4 or 8 */
int number_among(Exprs list, const Expr *expr); /* the list's count if it is not there */

/* arithmetic.c: only lanes of 4 bytes may come back with no registers. */
Words words_of(Bundle *bundle, Expr *expr, int bytes);

/* order.c, for lanes of `bytes` or more. These give words of any size, like the rest below. */
Words words_of_extreme(Bundle *bundle, Expr *expr, int bytes);
Words words_of_magnitude(Bundle *bundle, Expr *expr, int bytes);
Words words_of_choice(Bundle *bundle, Expr *condition, Expr *a, Expr *b, int bytes);

/* fixed_point.c */
Words words_of_shift(Bundle *bundle, Expr *expr, int bytes);
Words words_of_quotient(Bundle *bundle, Expr *expr, int bytes);
Words words_of_long_sum(Bundle *bundle, Expr *expr);
/* A rounded Q15 product, limited to i16. */
Words words_of_saturated_product(Bundle *bundle, Expr *expr);

/* memory.c */
Words words_of_load(Bundle *bundle, Expr *load, int bytes);
/* The read of the first tile, if those of all are evenly spaced, and have no mask but a scalar;
 * else NULL. */
Expr *whole_access(const Bundle *bundle, Expr *load);
/* A register's worth of elements, from `distance` after a read's first. */
Expr *register_at(Context *ctx, const Expr *read, int64_t distance);
/* Makes `count` registers, one for each channel, into the pixels that they hold, in order. */
void interleave_channels(const Bundle *bundle, Type type, Expr **registers, int count);

#endif
