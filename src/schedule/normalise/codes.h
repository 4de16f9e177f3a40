/* The integers that a formula unpacks from memory, described bit by bit. Whatever shifts and masks
 * it was written with, several of them can then be unpacked at once, into the bytes of a word. */
#ifndef KILN_SCHEDULE_CODES_H
#define KILN_SCHEDULE_CODES_H

#include "schedule/scheduler.h"

/* Bit `at` of an i32, or with no source 0; either may be flipped. */
typedef struct Bit {
    Expr *source;
    int at;
    bool is_flipped;
} Bit;

/* A number: its bits, plus an offset. */
typedef struct Code {
    Bit bits[64];
    int64_t offset;
} Code;

/* Numbers that are each `offset` plus an unsigned code, or plus that code's entry in a table. */
typedef struct Codes {
    LIST(const Code *) items;
    int width; /* of the codes, in bits */
    int64_t offset;
    const Tensor *table;
    bool has_runs; /* some come from loads of runs */
    int lanes;     /* a table of this many words is one shuffle; the caller sets it */
} Codes;

typedef struct Bounds {
    int64_t low, high;
} Bounds;

/* Closer than an expression's own, where it is made of shifts and masks. */
Bounds bounds_by_bits(Context *ctx, Expr *integer);
bool bounds_fit(Bounds bounds, Type type);

/* Narrow loads that lie side by side become runs, unless an index in `across` moves along them.
 * False if the numbers need more than 16 bits. */
bool find_codes(Context *ctx, Exprs elements, Vars across, Codes *codes);

/* An order of the codes in which each `run` of them is cheapest to unpack together. It is filled up
 * to a whole run with numbers past the last. */
Integers order_for_words(Context *ctx, const Codes *codes, int run);

/* The word that holds the codes with these numbers, each with its highest bit flipped if
 * `is_centred`. A table is left to the caller. */
Expr *word_of_codes(Context *ctx, const Codes *codes, Integers members, bool is_centred);

#endif
