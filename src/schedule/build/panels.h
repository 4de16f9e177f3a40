/* What panels.c, which has the loops of a CPU's matrix product, shares with pack.c. */
#ifndef KILN_SCHEDULE_PANELS_H
#define KILN_SCHEDULE_PANELS_H

#include "schedule/build/build.h"

/* How a range is cut: into `count` parts of `length`, but for the last. */
typedef struct Cut {
    Expr *count, *length;
} Cut;

typedef struct Panels {
    Scheduler *s;
    const Contraction *products;
    int count;
    Var *row, *column, *depth; /* the last stands for any product's own index */
    int tile_m, short_m;       /* the rows of a register tile, and of a short one or 0 */
    Spread lanes;              /* of a tile's columns; a panel is as wide */
    Cut m, n, k;
    int64_t most_tiles;             /* in a block */
    Expr *is_thin;                  /* whether the blocks are those for a few rows */
    Expr *is_long;                  /* whether there are too many K-blocks to add up in a row */
    Expr *is_large;                 /* whether the right operand is worth prefetching */
    Expr *tile;                     /* its number in the block */
    Expr *is_short;                 /* the tile */
    Span tile_rows;                 /* within the block; the last tile's may pass its end */
    Span rows, columns, k_block;    /* of the program, and of the present turn */
    Span panel;                     /* of the columns */
    Expr *number;                   /* of the K-block */
    Expr *is_first, *is_last;       /* K-block */
    Expr *next_column, *next_depth; /* where the next panel starts */
    Map copies;                     /* operand -> the load of its copy, in the three indices */
    bool has_pairs, prefetches_results;
    Expr *is_tiny; /* whether this K-block of the rows or of the panel has a tiny bf16 */
} Panels;

enum { LINE_FLOATS = LINE_BYTES / 4 };

Expr *periods_in(Context *ctx, const Contraction *product);
Expr *operand_of(const Panels *tiler, int number, bool is_left);
void pack_operands(Panels *tiler, Block *block, bool is_left);
void find_next_panel(Panels *tiler, Block *block);
void prefetch_next_panel(const Panels *tiler, Block *block, int number, Var *depth);

/* subnormals.c. For a product of bf16 pairs: whether the operands that were just packed have a
 * number that the instruction might flush; and the sum of two words' products, done in f32. */
Expr *find_tiny_operands(const Panels *tiler, Block *block, bool is_left);
Expr *sum_of_halves(Context *ctx, Range depth, Expr *left, Expr *right);

#endif
